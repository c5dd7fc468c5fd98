//! The debugger's own command line.

use std::io::{self, BufRead, Read, Write};

use corefield_fabric::interrupt;
use rustyline::{Config, DefaultEditor, error::ReadlineError};

use crate::{
    Debugger, Error, Result,
    console::{self, Console, Outcome},
    refuse,
    stop::{Direction, Reason, Resume, Stop},
};

const PROMPT: &str = "(corefield) ";
const MAX_LINE_BYTES: u64 = 4096;

/// Carries out the commands in `script`, and writes each with its answer to `transcript`.
///
/// A command that fails is answered with its error, and makes the result `false`.
pub fn serve(debugger: Debugger, mut script: impl BufRead, transcript: impl Write) -> Result<bool> {
    let mut session = Session::new(debugger, transcript, interrupt::requested)?;
    while !interrupt::requested() {
        let mut bytes = Vec::new();
        match (&mut script).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            MAX_LINE_BYTES => refuse!("a command has at most {MAX_LINE_BYTES} characters"),
            _ => {}
        }
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() && !line.starts_with('#') {
            session.say(&format!("{PROMPT}{line}"))?;
            if !session.execute(line)? {
                break;
            }
        }
    }
    Ok(!session.has_failed)
}

/// Takes commands from the user at this process's terminal. Ctrl-C stops the run.
pub fn interact(debugger: Debugger) -> Result {
    let _hold = interrupt::hold();
    let take_interrupt = || {
        let is_requested = interrupt::requested();
        if is_requested {
            interrupt::set(false);
        }
        is_requested
    };
    let mut session = Session::new(debugger, io::stdout(), take_interrupt)?;
    session.say("Type `help` for the commands, or `start` to run to main.")?;
    let config = Config::builder().auto_add_history(true).bracketed_paste(false).build();
    let (mut editor, mut last) =
        (DefaultEditor::with_config(config).map_err(Error::new)?, String::new());
    while let Some(line) = read_line(&mut editor)? {
        if !line.trim().is_empty() {
            last = line.trim().to_owned();
        } else if last.is_empty() || !console::repeats(&last) {
            continue;
        } else if last.starts_with('l') {
            // A listing goes on from where it ended.
            last = "list".to_owned();
        }
        if !session.execute(&last)? {
            break;
        }
    }
    take_interrupt();
    Ok(())
}

/// The next line, or `None` at the end of the input. A Ctrl-C from before it is forgotten.
fn read_line(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut stdout = io::stdout();
    let Some((columns, _)) = editor.dimensions() else {
        // Only the keyboard is a terminal, as under `tee`.
        write!(stdout, "{PROMPT}").and_then(|()| stdout.flush())?;
        return Ok(io::stdin().lines().next().transpose()?.inspect(|_| interrupt::set(false)));
    };
    // A guest may have left a line unfinished. This moves to a fresh one only if it has.
    write!(stdout, "{}\r", " ".repeat(columns.into())).and_then(|()| stdout.flush())?;
    interrupt::set(false);
    loop {
        match editor.readline(PROMPT) {
            Err(ReadlineError::Interrupted) => {}
            // A key that is not UTF-8 costs the line, and not the session.
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {}
            Err(ReadlineError::Eof) => return Ok(None),
            line => return line.map(Some).map_err(Error::new),
        }
    }
}

struct Session<W> {
    debugger: Debugger,
    console: Console,
    output: W,
    is_interrupted: fn() -> bool,
    has_failed: bool,
}

impl<W: Write> Session<W> {
    fn new(mut debugger: Debugger, output: W, is_interrupted: fn() -> bool) -> Result<Self> {
        let (stop, mut console) = (debugger.wait(is_interrupted)?, Console::default());
        let text = console.arrive(&debugger, stop)?;
        let mut this = Self { debugger, console, output, is_interrupted, has_failed: false };
        this.say(&text)?;
        Ok(this)
    }

    fn say(&mut self, text: &str) -> Result {
        if !text.is_empty() {
            // Names come from the program's file, and must not command the terminal.
            let text = text.replace(|it: char| it.is_control() && !"\t\n".contains(it), "?");
            writeln!(self.output, "{text}")?;
        }
        Ok(self.output.flush()?)
    }

    /// Carries out a command, and says whether to take another.
    fn execute(&mut self, line: &str) -> Result<bool> {
        let answer = match self.console.execute(&self.debugger, line) {
            Ok(Outcome::Quit) => return Ok(false),
            Ok(Outcome::Text(text)) => Ok(text),
            Ok(Outcome::Resume(request, count)) => self.resume_repeatedly(request, count),
            Ok(Outcome::Rerun) => self
                .resume(Resume::Restart)
                .and_then(|_| self.resume_repeatedly(Resume::Continue(Direction::Forwards), 1)),
            Err(error) => Err(error),
        };
        self.has_failed |= answer.is_err();
        self.say(&answer.unwrap_or_else(|error| format!("error: {error}")))?;
        Ok(true)
    }

    fn resume(&mut self, request: Resume) -> Result<Stop> {
        self.debugger.resume(request)?;
        self.debugger.wait(self.is_interrupted)
    }

    /// Resumes `count` times, unless something else stops the run, and says where it is.
    fn resume_repeatedly(&mut self, request: Resume, count: u32) -> Result<String> {
        let mut stop = self.resume(request)?;
        for _ in 1..count {
            let is_as_asked = match request {
                Resume::Continue(_) => stop.reason == Reason::Hit,
                _ => {
                    matches!(stop.reason, Reason::Arrived | Reason::Returned(_))
                        && stop.hits.is_empty()
                }
            };
            if !is_as_asked || (self.is_interrupted)() {
                break;
            }
            let passed = stop.passed;
            stop = self.resume(request)?;
            stop.passed = stop.passed.saturating_add(passed);
        }
        self.console.arrive(&self.debugger, stop)
    }
}
