//! Each command's names, help and action.

use super::{Context, Outcome, lines, split_word};
use crate::{
    Result,
    breakpoints::Trigger,
    refuse,
    stop::{
        Direction::{Backwards, Forwards},
        Resume, StepKind,
    },
};

type Action = fn(&mut Context) -> Result<Outcome>;

pub struct Command {
    /// Its name, and then any others.
    names: &'static str,
    arguments: &'static str,
    help: &'static str,
    pub action: Action,
    /// Whether an empty line repeats it.
    pub repeats: bool,
}

type Text = &'static str;

const fn once(names: Text, arguments: Text, help: Text, action: Action) -> Command {
    Command { names, arguments, help, action, repeats: false }
}

const fn again(names: Text, arguments: Text, help: Text, action: Action) -> Command {
    Command { repeats: true, ..once(names, arguments, help, action) }
}

const BREAK: &str = "PLACE [core CORE] [if EXPR]";
const WATCH: &str = "EXPR [core CORE|all] [if EXPR]";

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    once("break b", BREAK, "Stop at a FUNCTION, FILE:LINE, LINE or *ADDRESS", |it| it.break_at(false)),
    once("tbreak", BREAK, "The same, once", |it| it.break_at(true)),
    once("watch", WATCH, "Stop when a core, DMA or the host changes it", |it| it.watch(Trigger::Change)),
    once("rwatch", WATCH, "Stop when it is read", |it| it.watch(Trigger::Read)),
    once("awatch", WATCH, "Stop when it is read or written", |it| it.watch(Trigger::Access)),
    once("condition", "N [EXPR]", "Change a breakpoint's condition", |it| it.condition()),
    once("delete d", "[N...]", "Delete these breakpoints, or all", |it| it.switch(None)),
    once("disable", "[N...]", "Turn them off", |it| it.switch(Some(false))),
    once("enable", "[N...]", "Turn them on", |it| it.switch(Some(true))),

    once("run r", "", "Run from the beginning", |it| it.rerun()),
    once("start", "", "Run from the beginning to main", |it| it.start()),
    again("continue c", "[N]", "Go on", |it| it.go(Resume::Continue(Forwards))),
    again("step s", "[N]", "Go to the next line, into calls", |it| it.step(Forwards, StepKind::Line)),
    again("next n", "[N]", "Go to the next line, over calls", |it| it.step(Forwards, StepKind::LineOverCalls)),
    again("stepi si", "[N]", "Execute one instruction", |it| it.step(Forwards, StepKind::Instruction)),
    again("nexti ni", "[N]", "The same, over calls", |it| it.step(Forwards, StepKind::InstructionOverCalls)),
    again("finish", "", "Go on until the frame returns", |it| it.step(Forwards, StepKind::Out(it.console.frame))),
    once("until advance", "PLACE", "Go on until this core comes there", |it| it.until()),

    again("reverse-continue rc", "[N]", "Go back to the last breakpoint or watchpoint", |it| it.go(Resume::Continue(Backwards))),
    again("reverse-step rs", "[N]", "Go back a line, into calls", |it| it.step(Backwards, StepKind::Line)),
    again("reverse-next rn", "[N]", "Go back a line, over calls", |it| it.step(Backwards, StepKind::LineOverCalls)),
    again("reverse-stepi rsi", "[N]", "Go back an instruction", |it| it.step(Backwards, StepKind::Instruction)),
    again("reverse-nexti rni", "[N]", "The same, over calls", |it| it.step(Backwards, StepKind::InstructionOverCalls)),
    again("reverse-finish", "", "Go back to the frame's call", |it| it.step(Backwards, StepKind::Out(it.console.frame))),
    once("origin", "", "Go back to the instruction that set off the watchpoint", |it| it.origin()),
    once("goto", "CYCLE", "Go to a cycle of this core, forwards or back", |it| it.go_to_cycle()),

    once("cores", "", "List the cores and what they are doing", |it| it.cores()),
    once("core thread", "[CORE]", "Select a core: 0x809, 0,1 or 1", |it| it.select_core()),
    once("backtrace bt where", "[all]", "Show the calls in progress, on this core or all", |it| it.backtrace()),
    once("frame f", "[N]", "Select a frame", |it| it.frame_number()),
    again("up", "[N]", "Select the caller", |it| it.select_frame(it.console.frame.saturating_add(it.count()? as usize))),
    again("down", "[N]", "Select the callee", |it| it.select_frame(it.console.frame.saturating_sub(it.count()? as usize))),

    once("print p", "[/FORMAT] EXPR", "Show a C expression; FORMAT is x, d, u, o, t, c, f or a", |it| it.print()),
    once("each", "[/FORMAT] EXPR", "Show it on every core", |it| it.each()),
    once("set", "EXPR = EXPR", "Change a variable, memory or a $register", |it| it.set()),
    once("display", "[/FORMAT] EXPR", "Show it at every stop", |it| it.display()),
    once("undisplay", "[N]", "Stop showing one, or all", |it| it.undisplay()),
    once("x", "[/COUNT FORMAT SIZE] ADDRESS", "Show memory, as in x/4xw; also x/s and x/i", |it| it.examine()),
    once("ptype whatis", "EXPR|TYPE", "Show a type", |it| it.show_type()),
    once("info i", "WHAT", "Show locals, args, globals, registers, breakpoints or cores", info),
    again("list l", "[PLACE]", "Show source", |it| it.list()),
    once("disassemble", "[PLACE]", "Show instructions", |it| it.disassemble()),

    once("help h", "[COMMAND]", "Show this", help),
    once("quit q exit", "", "End the run and leave", |_| Ok(Outcome::Quit)),
];

const TOPICS: [(&str, Action); 7] = [
    ("args", |it| it.locals(true)),
    ("breakpoints", |it| it.breakpoints()),
    ("cores threads", |it| it.cores()),
    ("globals", |it| it.globals()),
    ("locals", |it| it.locals(false)),
    ("registers", |it| it.registers()),
    ("watchpoints", |it| it.breakpoints()),
];

impl Command {
    fn name(&self) -> &'static str {
        split_word(self.names).0
    }
}

/// The command with this name, or the only one that begins so.
pub fn find(name: &str) -> Result<&'static Command> {
    if let Some(command) = COMMANDS.iter().find(|it| it.names.split(' ').any(|own| own == name)) {
        return Ok(command);
    }
    let fitting: Vec<_> = COMMANDS.iter().filter(|it| it.name().starts_with(name)).collect();
    match fitting[..] {
        [command] => Ok(command),
        // As in GDB.
        _ if name == "cont" => find("continue"),
        [] => refuse!("there is no command `{name}`; try `help`"),
        _ => {
            let names: Vec<_> = fitting.iter().map(|it| it.name()).collect();
            refuse!("`{name}` could be {}", names.join(", "))
        }
    }
}

/// Whether a slash after this command begins a format, and not a path.
pub fn takes_format(name: &str) -> bool {
    find(name).is_ok_and(|command| command.arguments.starts_with("[/"))
}

fn info(context: &mut Context) -> Result<Outcome> {
    let topic;
    (topic, context.argument) = split_word(context.argument);
    let fits = |names: &str| !topic.is_empty() && names.split(' ').any(|it| it.starts_with(topic));
    match TOPICS.iter().find(|(names, _)| fits(names)) {
        Some((_, action)) => action(context),
        None => refuse!("`info` shows locals, args, globals, registers, breakpoints or cores"),
    }
}

fn help(context: &mut Context) -> Result<Outcome> {
    let line = |it: &Command| {
        format!("{:<40} {}", format!("{} {}", it.names.replace(' ', ", "), it.arguments), it.help)
    };
    match context.argument {
        "" => lines(COMMANDS.iter().map(line), ""),
        name => Ok(Outcome::Text(line(find(name)?))),
    }
}
