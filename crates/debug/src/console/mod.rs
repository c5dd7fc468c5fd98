//! The debugger's commands, which are GDB's where it has the same. All three front ends take them.

mod breaks;
mod cores;
mod data;
mod execution;
mod source;
mod table;

use corefield_debug_target::Target;
use corefield_program::Line;

use crate::{
    Debugger, Result,
    driver::Driver,
    refuse,
    stack::Frame,
    stop::{Resume, Stop},
    view::View,
};

/// What a command leaves for the front end to do.
pub enum Outcome {
    /// To show this.
    Text(String),
    /// To resume in this way so many times, or until something else stops the run.
    Resume(Resume, u32),
    /// To go back to the start, and then continue.
    Rerun,
    Quit,
}

/// What commands remember.
#[derive(Clone, Default)]
pub struct Console {
    /// The selected core and frame.
    pub core: u32,
    pub frame: usize,
    /// The line with which `list` goes on.
    listed: Option<Line>,
    /// The expressions to show at each stop, with their formats.
    displays: Vec<(String, String)>,
    /// Whether the last step was by instruction.
    shows_instruction: bool,
    /// The breakpoint that `until` has set, which lasts until the next stop.
    goal: Option<u32>,
}

/// One command, at work on the paused target.
struct Context<'a> {
    console: &'a mut Console,
    driver: &'a mut Driver,
    target: &'a mut dyn Target,
    /// What follows a slash after the command's name.
    format: &'a str,
    argument: &'a str,
}

impl Console {
    /// Carries out one line.
    pub fn execute(&mut self, debugger: &Debugger, line: &str) -> Result<Outcome> {
        let line = line.trim();
        let end = line.find(|it: char| !it.is_alphabetic() && it != '-').unwrap_or(line.len());
        let (name, rest) = line.split_at(if end == 0 { line.len() } else { end });
        let (format, argument) = match rest.trim_start().strip_prefix('/') {
            Some(both) if table::takes_format(name) => split_word(both),
            _ => ("", rest.trim()),
        };
        let action = table::find(name)?.action;
        self.work(debugger, format, argument, move |context| {
            // The run that it asked for may have been refused.
            context.drop_goal();
            action(context)
        })
    }

    /// Selects the core of a `stop`, and says what has happened and where.
    pub fn arrive(&mut self, debugger: &Debugger, stop: Stop) -> Result<String> {
        self.work(debugger, "", "", move |context| context.arrive(&stop))
    }

    fn work<T: Send + 'static>(
        &mut self,
        debugger: &Debugger,
        format: &str,
        argument: &str,
        action: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mut console, format, argument) =
            (self.clone(), format.to_owned(), argument.to_owned());
        let result;
        (*self, result) = debugger.ask(move |driver, target| {
            let (format, argument) = (&format, &argument);
            let result =
                action(&mut Context { console: &mut console, driver, target, format, argument });
            Ok((console, result))
        })?;
        result
    }
}

/// Whether an empty line at the prompt repeats `line`.
pub fn repeats(line: &str) -> bool {
    table::find(split_word(line).0).is_ok_and(|command| command.repeats)
}

impl Context<'_> {
    fn view(&self) -> View<'_> {
        self.driver.view(self.target)
    }

    /// The selected frame.
    fn frame(&self) -> Result<Frame> {
        self.view().frame(self.console.core, self.console.frame)
    }

    /// The argument, which must be given.
    fn required(&self, what: &str) -> Result<&str> {
        if self.argument.is_empty() {
            refuse!("this command needs {what}");
        }
        Ok(self.argument)
    }

    /// The argument as a count, which is 1 if there is none.
    fn count(&self) -> Result<u32> {
        if self.argument.is_empty() { Ok(1) } else { number(self.argument) }
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    match text.parse() {
        Ok(number) => Ok(number),
        Err(_) => refuse!("expected a whole number, not `{text}`"),
    }
}

/// The first word, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}

/// These lines, or else the one that says why there are none.
fn lines(all: impl IntoIterator<Item = String>, otherwise: &str) -> Result<Outcome> {
    let all: Vec<String> = all.into_iter().collect();
    Ok(Outcome::Text(if all.is_empty() { otherwise.to_owned() } else { all.join("\n") }))
}
