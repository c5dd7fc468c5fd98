//! The Debug Adapter Protocol, through which editors drive the debugger.
//!
//! A thread's id is its core's. Memory references are global addresses, and instruction
//! references are the addresses that the cores use.

mod breaks;
mod memory;
mod streams;
mod variables;
mod wire;

use std::{
    fs::File,
    io::{self, Read, Write},
    time::Duration,
};

use corefield_debug_target::Target;
use rustix::stdio::{self, dup2_stderr, dup2_stdin, dup2_stdout};
use serde_json::{Value, json};
use streams::Capture;
use wire::{Fields, Outbox};

use crate::{
    Debugger, Error, Result,
    console::{Console, Outcome},
    debugger::POLL_INTERVAL,
    driver::Driver,
    inbox::{Inbox, Received},
    refuse,
    stop::{
        Direction::{self, Backwards, Forwards},
        Reason, Resume, StepKind, Stop,
    },
};

/// The most events of output that are sent before the editor is heard again.
const MAX_EVENTS: usize = 256;

/// Starts the run that the arguments of a `launch` request describe.
pub type Launcher<'a> = &'a mut dyn FnMut(&Value) -> Result<Debugger>;

/// Serves one editor, until it disconnects or closes `input`.
pub fn serve(
    input: impl Read + Send + 'static,
    mut output: impl Write,
    launcher: Launcher,
) -> Result {
    serve_streams(input, &mut output, launcher, Vec::new())
}

/// Serves the editor on this process's standard input and output. Whatever else the process or its
/// children print meanwhile goes to the editor's console, and their input is empty.
pub fn serve_process(launcher: Launcher) -> Result {
    let own = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    let [input, output, errors] = own.map(|stream| stream.try_clone_to_owned().map(File::from));
    dup2_stdin(File::open("/dev/null")?).map_err(io::Error::from)?;
    let captures =
        vec![("stdout", Capture::new(dup2_stdout)?), ("stderr", Capture::new(dup2_stderr)?)];
    let outcome = serve_streams(input?, &mut output?, launcher, captures);
    dup2_stderr(errors?).map_err(io::Error::from)?;
    outcome
}

fn serve_streams<'a>(
    input: impl Read + Send + 'static,
    output: &'a mut dyn Write,
    launcher: Launcher<'a>,
    captures: Vec<(&'static str, Capture)>,
) -> Result {
    let inbox = Inbox::new(input, wire::read)?;
    let mut adapter = Adapter {
        outbox: Outbox::new(output),
        launcher,
        captures,
        debugger: None,
        state: State::default(),
        console: Console::default(),
        phase: Phase::Loading,
        stops_on_entry: false,
        threads: Vec::new(),
        pending_event: None,
    };
    loop {
        let is_running = adapter.follow()?;
        match inbox.take(if is_running { Duration::ZERO } else { 5 * POLL_INTERVAL })? {
            Received::Message(request) if request["type"] == "request" => {
                let command = request["command"].as_str().unwrap_or_default();
                let answer = adapter.answer(command, &request["arguments"]);
                adapter.pass_on_output()?;
                adapter.outbox.respond(&request, answer)?;
                if command == "disconnect" {
                    return Ok(());
                }
            }
            Received::Message(_) | Received::NoneYet => {}
            Received::Closed => return Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The run has yet to make its first stop.
    Loading,
    /// The editor is setting its breakpoints.
    Configuring,
    Debugging,
}

/// An event that is to follow the present response.
enum PendingEvent {
    Stopped(Stop),
    Continued,
    Ended(i32),
}

/// What requests remember on the run's own thread.
#[derive(Default)]
struct State {
    /// 1 if the editor counts lines from 0, and otherwise 0.
    line_bias: u32,
    /// The core that the editor last asked about, whose memory a local address means.
    core: u32,
    handles: variables::Handles,
    breaks: breaks::Groups,
}

/// One request, at work on the paused target.
struct Request<'a> {
    state: &'a mut State,
    driver: &'a mut Driver,
    target: &'a mut dyn Target,
    arguments: &'a Value,
}

type Action = fn(&mut Request) -> Result<Value>;

impl Request<'_> {
    fn view(&self) -> crate::view::View<'_> {
        self.driver.view(self.target)
    }
}

struct Adapter<'a> {
    outbox: Outbox<'a>,
    launcher: Launcher<'a>,
    /// Each with the editor's name for its stream.
    captures: Vec<(&'static str, Capture)>,
    debugger: Option<Debugger>,
    state: State,
    console: Console,
    phase: Phase,
    stops_on_entry: bool,
    /// The cores that the editor has been told of.
    threads: Vec<u32>,
    pending_event: Option<PendingEvent>,
}

fn capabilities() -> Value {
    let supported = [
        "ConfigurationDoneRequest",
        "FunctionBreakpoints",
        "ConditionalBreakpoints",
        "InstructionBreakpoints",
        "DataBreakpoints",
        "EvaluateForHovers",
        "SetVariable",
        "StepBack",
        "SteppingGranularity",
        "ReadMemoryRequest",
        "WriteMemoryRequest",
        "DisassembleRequest",
        "ExceptionInfoRequest",
        "DelayedStackTraceLoading",
        "ValueFormattingOptions",
    ];
    supported.iter().map(|name| (format!("supports{name}"), true)).collect()
}

impl Adapter<'_> {
    fn debugger(&mut self) -> Result<&mut Debugger> {
        self.debugger.as_mut().ok_or_else(|| Error::new("no program has been launched"))
    }

    fn answer(&mut self, command: &str, arguments: &Value) -> Result<Value> {
        let by_instruction = arguments["granularity"] == "instruction";
        let over =
            if by_instruction { StepKind::InstructionOverCalls } else { StepKind::LineOverCalls };
        let action: Action = match command {
            "initialize" => {
                self.state.line_bias = (arguments["linesStartAt1"] == false).into();
                return Ok(capabilities());
            }
            "launch" => return self.launch(arguments),
            "attach" => refuse!("corefield starts the run itself; use a `launch` request"),
            "configurationDone" => return self.begin(),
            "disconnect" | "setExceptionBreakpoints" => return Ok(json!({})),
            "continue" => return self.go(Resume::Continue(Forwards)),
            "reverseContinue" => return self.go(Resume::Continue(Backwards)),
            "next" => return self.step(Forwards, over, arguments),
            "stepBack" => return self.step(Backwards, over, arguments),
            "stepIn" if by_instruction => {
                return self.step(Forwards, StepKind::Instruction, arguments);
            }
            "stepIn" => return self.step(Forwards, StepKind::Line, arguments),
            "stepOut" => return self.step(Forwards, StepKind::Out(0), arguments),
            "pause" => return self.debugger().map(|it| it.interrupt()).and(Ok(json!({}))),
            "exceptionInfo" => return self.exception(),
            "evaluate" => match arguments.text("expression")?.strip_prefix('`') {
                Some(line) => return self.command(line, arguments),
                None => |it| it.evaluate(),
            },
            "threads" if self.debugger.is_none() => return Ok(json!({"threads": []})),
            "threads" => |it| it.threads(),
            "stackTrace" => |it| it.stack_trace(),
            "scopes" => |it| it.scopes(),
            "variables" => |it| it.variables(),
            "setVariable" => |it| it.set_variable(),
            "setBreakpoints" => |it| it.set_line_breakpoints(),
            "setFunctionBreakpoints" => |it| it.set_function_breakpoints(),
            "setInstructionBreakpoints" => |it| it.set_instruction_breakpoints(),
            "dataBreakpointInfo" => |it| it.data_breakpoint_info(),
            "setDataBreakpoints" => |it| it.set_data_breakpoints(),
            "readMemory" => |it| it.read_memory(),
            "writeMemory" => |it| it.write_memory(),
            "disassemble" => |it| it.disassemble(),
            _ => refuse!("corefield does not serve the request `{command}`"),
        };
        self.ask(action, arguments)
    }

    /// Does `action` on the run's own thread.
    fn ask(&mut self, action: Action, arguments: &Value) -> Result<Value> {
        self.debugger()?;
        let (mut state, arguments) = (std::mem::take(&mut self.state), arguments.clone());
        let answer;
        (self.state, answer) = self.debugger()?.ask(move |driver, target| {
            let answer =
                action(&mut Request { state: &mut state, driver, target, arguments: &arguments });
            Ok((state, answer))
        })?;
        answer
    }

    fn launch(&mut self, arguments: &Value) -> Result<Value> {
        if self.debugger.is_some() {
            refuse!("a program has been launched already");
        }
        let mut debugger = (self.launcher)(arguments)?;
        self.pending_event = debugger.stop.take().map(PendingEvent::Stopped);
        (self.debugger, self.phase) = (Some(debugger), Phase::Loading);
        self.state.breaks.are_ignored = arguments["noDebug"] == true;
        self.stops_on_entry = arguments["stopOnEntry"] == true && !self.state.breaks.are_ignored;
        Ok(json!({}))
    }

    fn begin(&mut self) -> Result<Value> {
        if self.phase != Phase::Configuring {
            refuse!("`configurationDone` answers the `initialized` event, which follows a launch");
        }
        self.phase = Phase::Debugging;
        match self.debugger()?.stop.clone() {
            Some(stop) if self.stops_on_entry || stop.is_end() => {
                self.pending_event = Some(PendingEvent::Stopped(stop))
            }
            _ => return self.go(Resume::Continue(Forwards)),
        }
        Ok(json!({}))
    }

    fn step(&mut self, direction: Direction, kind: StepKind, arguments: &Value) -> Result<Value> {
        let core = arguments.number("threadId")?;
        if !self.threads.contains(&core) {
            refuse!("there is no thread {core}");
        }
        self.go(Resume::Step(direction, core, kind))
    }

    fn go(&mut self, request: Resume) -> Result<Value> {
        let is_onwards = matches!(request, Resume::Continue(Forwards) | Resume::Step(Forwards, ..));
        if is_onwards && self.debugger()?.stop.as_ref().is_some_and(Stop::is_end) {
            self.pending_event = Some(PendingEvent::Ended(1));
        } else {
            self.debugger()?.resume(request)?;
        }
        self.state.handles = Default::default();
        Ok(json!({"allThreadsContinued": true}))
    }

    /// One of the terminal's commands, typed in the editor's console.
    fn command(&mut self, line: &str, arguments: &Value) -> Result<Value> {
        let frame = arguments.number("frameId").and_then(|id| self.state.handles.frame(id));
        let mut console = self.console.clone();
        (console.core, console.frame) = frame.unwrap_or((self.state.core, 0));
        let outcome = console.execute(self.debugger()?, line);
        self.console = console;
        let text = match outcome? {
            Outcome::Text(text) => text,
            Outcome::Resume(request, 1) => {
                self.go(request)?;
                self.pending_event.get_or_insert(PendingEvent::Continued);
                String::new()
            }
            _ => refuse!("use the editor's own controls for that"),
        };
        Ok(json!({"result": text, "variablesReference": 0}))
    }

    fn exception(&mut self) -> Result<Value> {
        match self.debugger()?.stop.as_ref().map(|stop| &stop.reason) {
            Some(Reason::Failed { kind, message }) => {
                Ok(json!({"exceptionId": kind, "description": message, "breakMode": "always"}))
            }
            _ => refuse!("the run has not failed"),
        }
    }

    fn pass_on_output(&mut self) -> Result {
        let is_running = self.debugger.as_ref().is_some_and(|it| it.stop.is_none());
        for (category, capture) in &mut self.captures {
            // A guest that is running may print without end.
            for _ in 0..if is_running { 1 } else { MAX_EVENTS } {
                let Some(text) = capture.take()? else { break };
                self.outbox.print(category, &text)?;
            }
        }
        Ok(())
    }

    /// Waits a moment for the run, tells the editor what has happened, and says if it is going.
    fn follow(&mut self) -> Result<bool> {
        let running =
            self.debugger.as_mut().filter(|it| it.stop.is_none() && self.pending_event.is_none());
        let was_running = running.is_some();
        let mut news = running.map(Debugger::poll).transpose().map(Option::flatten);
        if was_running {
            news = news.and_then(|stop| self.announce_bound().map(|()| stop));
        }
        self.pass_on_output()?;
        let told = news.and_then(|stop| {
            match stop.map(PendingEvent::Stopped).or(self.pending_event.take()) {
                Some(PendingEvent::Stopped(stop)) => self.report(stop),
                Some(PendingEvent::Continued) => self.outbox.event(
                    "continued",
                    json!({"threadId": self.state.core, "allThreadsContinued": true}),
                ),
                Some(PendingEvent::Ended(status)) => self.end(status),
                None => Ok(()),
            }
        });
        if let Err(error) = told {
            self.outbox.print("stderr", &format!("error: {error}\n"))?;
            self.end(1)?;
        }
        Ok(self.debugger.as_ref().is_some_and(|it| it.stop.is_none()))
    }

    /// Tells the editor of the pending breakpoints whose code the host has loaded.
    fn announce_bound(&mut self) -> Result {
        if self.state.breaks.pending.is_empty() {
            return Ok(());
        }
        let bound = self.ask(|it| it.take_bound(), &Value::Null)?;
        bound.as_array().into_iter().flatten().try_for_each(|breakpoint| {
            self.outbox.event("breakpoint", json!({"reason": "changed", "breakpoint": breakpoint}))
        })
    }

    fn end(&mut self, status: i32) -> Result {
        (self.debugger, self.state.breaks) = Default::default();
        self.pass_on_output()?;
        self.outbox.event("exited", json!({"exitCode": status}))?;
        self.outbox.event("terminated", json!({}))
    }

    fn report(&mut self, stop: Stop) -> Result {
        self.debugger()?.stop = Some(stop.clone());
        self.state.core = stop.core.unwrap_or_default();
        let only_runs = self.state.breaks.are_ignored;
        match stop.reason {
            Reason::Exited(status) => return self.end(status),
            // The run has printed its own error.
            Reason::Failed { .. } if only_runs => return self.end(1),
            Reason::Bkpt if only_runs => refuse!("a core has halted at BKPT, with no debugger"),
            _ => {}
        }
        let copy = stop.clone();
        let (cores, summary) = self
            .debugger()?
            .look(move |view| Ok((view.target.used_cores(), copy.summary(view))))?;
        let known = std::mem::replace(&mut self.threads, cores.clone());
        if self.phase == Phase::Loading {
            self.phase = Phase::Configuring;
            return self.outbox.event("initialized", json!({}));
        }
        for core in cores.into_iter().filter(|core| !known.contains(core)) {
            self.outbox.event("thread", json!({"reason": "started", "threadId": core}))?;
        }
        let mut console = self.console.clone();
        // This ends an `until`; the editor shows the place itself.
        console.arrive(self.debugger()?, stop.clone())?;
        self.console = console;
        let reason = match stop.reason {
            Reason::Failed { .. } => "exception",
            _ if stop.hits.iter().any(|hit| hit.watched.is_some()) => "data breakpoint",
            _ if !stop.hits.is_empty() => "breakpoint",
            Reason::Start => "entry",
            Reason::Interrupted => "pause",
            Reason::Bkpt => "breakpoint",
            _ => "step",
        };
        for text in stop.hits.iter().map(|hit| &hit.text).chain(&summary) {
            self.outbox.print("console", &format!("{text}\n"))?;
        }
        let mut body = json!({
            "reason": reason,
            "threadId": self.state.core,
            "allThreadsStopped": true,
            "hitBreakpointIds": stop.hits.iter().map(|hit| hit.id).collect::<Vec<_>>(),
        });
        if let Reason::Failed { message, .. } = stop.reason {
            body["text"] = message.into();
        }
        self.outbox.event("stopped", body)
    }
}
