//! The part of the debugger that runs with the target, and decides where it stops.
//!
//! A run passes a sequence of *points*: the start of each turn, and each instruction. It is the same
//! sequence every time, so to go backwards is to run again from the start and stop earlier. That
//! takes two passes: a [`Search`] notes the last place at which a forward run could have stopped,
//! and a seek goes there. Both let translated code run until they are near.

mod breakpoint_table;
mod monitor;
mod resume;
mod search;
mod stepper;
mod watches;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
    mpsc::{Receiver, Sender},
};

use breakpoint_table::BreakpointTable;
use corefield_debug_target::Target;
use search::Search;
use stepper::Stepper;

use crate::{
    Error, Result, refuse,
    stack::Frame,
    stop::{Reason, Stop},
    values::Value,
    view::{StatementCache, View},
};

/// Work that a front end sends to the run's thread, to be done on the paused target.
pub type RemoteCall = Box<dyn FnOnce(&mut Driver, &mut dyn Target) + Send>;

/// The driver's end of its connection with a [`Debugger`](crate::Debugger).
pub struct Channels {
    pub calls: Receiver<RemoteCall>,
    /// Set after each call is sent, and cheap to test while running.
    pub has_call: Arc<AtomicBool>,
    pub stops: Sender<Result<Stop>>,
}

/// A point of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The target's cycle.
    cycle: u64,
    /// The id of the core whose turn it is, or 0 for the messages and DMA, which come first.
    core: u32,
    /// For a message or DMA, its number within this cycle. For a core, [`Point::rank`], which is
    /// the same whether or not the run has been followed through the whole cycle.
    turn: u64,
    /// How many instructions a parked core has caught up on during another core's turn.
    instruction: u64,
}

impl Position {
    const END: Self = Self { cycle: u64::MAX, core: 0, turn: 0, instruction: 0 };
}

/// What kind of point the run is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Point {
    Turn,
    Instruction,
}

impl Point {
    /// Orders a core's points. After each count of `instructions` come a turn that finishes one,
    /// a turn that starts the next, and that instruction.
    fn rank(self, instructions: u64, is_within_instruction: bool) -> u64 {
        3 * instructions + u64::from(!is_within_instruction) + u64::from(self == Self::Instruction)
    }
}

enum Mode {
    Stopped,
    /// The host has yet to load anything.
    AwaitingProgram,
    /// Going forwards until a breakpoint, or the end of a core's step.
    Forwards(Option<Stepper>),
    /// Going to a point that is known, past any breakpoints, and there to make this stop.
    Seeking(Position, Stop),
    /// Going to the first instruction that a core begins at or after a cycle.
    SeekingCycle(u32, u64),
    Searching(Box<Search>),
}

/// What follows once the present run has been abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterRun {
    Replay,
    Afresh,
    Leave,
}

/// A change that the user made to the target, which every replay makes too.
struct Edit {
    position: Position,
    address: u32,
    bytes: Vec<u8>,
}

pub struct Driver {
    channels: Channels,
    pub can_reverse: bool,
    cache: StatementCache,
    pub table: BreakpointTable,
    mode: Mode,
    after_run: Option<AfterRun>,
    position: Position,
    /// The kind of the present point, and the core whose turn or instruction it is.
    point: (Point, u32),
    /// The point that is about to be passed again, after a pause.
    repeats: Option<Point>,
    sees_instructions: bool,
    /// Whether the target must be looked at before the run goes on.
    wants_pause: bool,
    /// The stop that the present request has come to.
    arrival: Option<Stop>,
    pub last_stop: Stop,
    /// Breakpoints that other cores have passed during this step.
    passed: u32,
    /// In order of position. This run has made the first `edits_made`.
    edits: Vec<Edit>,
    edits_made: usize,
    has_seen_end: bool,
    /// Whether any run has come to its end. It can be read once a host has taken the driver.
    pub has_ended: Arc<AtomicBool>,
}

impl Driver {
    pub fn new(channels: Channels, can_reverse: bool) -> Self {
        let start = Stop::new(Reason::Start, None);
        Self {
            channels,
            can_reverse,
            cache: StatementCache::default(),
            table: BreakpointTable::default(),
            mode: match can_reverse {
                true => Mode::Seeking(Position::default(), start.clone()),
                false => Mode::AwaitingProgram,
            },
            after_run: None,
            position: Position::default(),
            point: (Point::Turn, 0),
            repeats: None,
            sees_instructions: false,
            wants_pause: false,
            arrival: None,
            last_stop: start,
            passed: 0,
            edits: Vec::new(),
            edits_made: 0,
            has_seen_end: false,
            has_ended: Arc::default(),
        }
    }

    pub fn view<'a>(&'a self, target: &'a dyn Target) -> View<'a> {
        let mut view = View::new(target, &self.cache);
        view.focus = self.last_stop.core.zip(self.last_stop.statement.as_ref());
        view
    }

    /// Writes memory or registers at a global address. What followed this point is forgotten.
    pub fn write(&mut self, target: &mut dyn Target, address: u32, bytes: Vec<u8>) -> Result {
        if !matches!(self.mode, Mode::Stopped) {
            refuse!("stop the run before changing anything");
        } else if self.position == Position::END {
            refuse!("the run is over, so nothing can be changed");
        }
        target.write(address, &bytes).map_err(Error::new)?;
        target.truncate_journal();
        self.edits.truncate(self.edits_made);
        self.edits.push(Edit { position: self.position, address, bytes });
        (self.edits_made, self.has_seen_end) = (self.edits.len(), false);
        self.table.is_stale = true;
        Ok(())
    }

    /// The value of an expression, which may be an assignment.
    pub fn evaluate(
        &mut self,
        target: &mut dyn Target,
        text: &str,
        frame: &Frame,
    ) -> Result<Value> {
        let (value, assignment) = self.view(target).evaluate_or_assign(text, frame)?;
        if let Some((address, bytes)) = assignment {
            self.write(target, address, bytes)?;
        }
        Ok(value)
    }

    /// Makes the user's changes that are due at this point.
    fn repeat_edits(&mut self, target: &mut dyn Target) {
        while let Some(edit) = self.next_edit().filter(|edit| edit.position <= self.position) {
            // It succeeded the first time.
            let _ = target.write(edit.address, &edit.bytes);
            self.edits_made += 1;
            self.table.is_stale = true;
        }
    }

    fn next_edit(&self) -> Option<&Edit> {
        self.edits.get(self.edits_made)
    }

    /// Abandons this run.
    pub fn leave(&mut self, target: &mut dyn Target, after_run: AfterRun) {
        self.after_run = Some(after_run);
        target.abandon();
    }

    /// Whether the run has not come to this end before.
    pub fn take_first_end(&mut self) -> bool {
        !std::mem::replace(&mut self.has_seen_end, true)
    }

    /// Gets ready for a new target, and says what is to become of the old one.
    pub fn rewind(&mut self) -> AfterRun {
        let after_run = self.after_run.take().unwrap_or(AfterRun::Leave);
        if after_run == AfterRun::Afresh {
            (self.edits, self.has_seen_end) = (Vec::new(), false);
        }
        (self.position, self.repeats, self.edits_made) = (Position::default(), None, 0);
        (self.arrival, self.wants_pause, self.sees_instructions) = (None, false, false);
        self.table.disarm();
        // Calls may have been left waiting when the last run was abandoned.
        self.channels.has_call.store(true, Relaxed);
        after_run
    }

    fn stop(&mut self, target: &dyn Target, mut stop: Stop) {
        let cores = target.used_cores();
        stop.core = stop.core.or(self.last_stop.core).or(cores.first().copied());
        stop.passed = std::mem::take(&mut self.passed);
        self.table.count(&stop.hits);
        (self.mode, self.last_stop) = (Mode::Stopped, stop.clone());
        // If the front end has gone, the wait for its next call shows that.
        let _ = self.channels.stops.send(Ok(stop));
    }

    /// Serves the calls that are waiting. A stopped run waits for more, until one resumes it.
    fn serve(&mut self, target: &mut dyn Target) {
        while self.after_run.is_none() {
            let call = match self.mode {
                Mode::Stopped => self.channels.calls.recv().ok(),
                _ => match self.channels.calls.try_recv() {
                    Ok(call) => Some(call),
                    Err(_) => return,
                },
            };
            match call {
                Some(call) => call(self, target),
                None => self.leave(target, AfterRun::Leave),
            }
        }
    }
}
