//! The part of the debugger that runs with the board, and decides where it stops.
//!
//! A run passes a sequence of *points*: the start of each turn, and each instruction. It is the same
//! sequence every time, so to go backwards is to run again from the start and stop earlier. That
//! takes two passes: a [`Search`] notes the last place at which a forward run could have stopped,
//! and a seek goes there. Both let translated code run until they are near.

mod monitor;
mod motions;
mod search;
mod traps;
mod walk;
mod watches;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
    mpsc::{Receiver, Sender},
};

use corefield_epiphany::{Board, debug::Controls};
use search::Search;
use traps::Traps;
use walk::Walk;

use crate::{
    Error, Result,
    breakpoints::Breakpoint,
    refuse,
    stack::Frame,
    stop::{Reason, Stop},
    values::Value,
    view::{Library, View},
};

/// Work that a face wants done on the paused board.
pub type Job = Box<dyn FnOnce(&mut Driver, &mut Board) + Send>;

/// The driver's end of its connection with a [`Debugger`](crate::Debugger).
pub struct Link {
    pub jobs: Receiver<Job>,
    /// Set after each job is sent, and cheap to test while running.
    pub has_job: Arc<AtomicBool>,
    pub stops: Sender<Result<Stop>>,
}

/// A point of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The board's cycle.
    cycle: u64,
    /// The id of the core whose turn it is, or 0 for the messages and DMA, which come first.
    core: u32,
    /// For those, their count in this cycle. For a core, it is [`Point::rank`], which is the same
    /// whether or not the run has been followed through the whole cycle.
    turn: u64,
    /// The count of instructions that another core has run in that turn, as it wakes.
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
    /// The place of this among a core's points, after that many `instructions`.
    fn rank(self, instructions: u64, is_within_instruction: bool) -> u64 {
        3 * instructions + u64::from(!is_within_instruction) + u64::from(self == Self::Instruction)
    }
}

enum Mode {
    Stopped,
    /// The host has yet to load anything.
    AwaitingProgram,
    /// Going forwards until a breakpoint, or the end of a core's step.
    Forwards(Option<Walk>),
    /// Going to a point that is known, past any breakpoints, and there to make this stop.
    Seeking(Position, Stop),
    /// Going to the first instruction that a core begins at or after a cycle.
    SeekingCycle(u32, u64),
    Searching(Box<Search>),
}

/// What follows once the present run has been abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    Replay,
    Afresh,
    Leave,
}

/// A change that the user made to the board, which every replay makes too.
struct Edit {
    position: Position,
    address: u32,
    bytes: Vec<u8>,
}

pub struct Driver {
    link: Link,
    pub can_reverse: bool,
    library: Library,
    traps: Traps,
    mode: Mode,
    sequel: Option<Sequel>,
    position: Position,
    /// The kind of the present point, and the core whose turn or instruction it is.
    point: (Point, u32),
    /// The point that is about to be passed again, after a pause.
    repeats: Option<Point>,
    sees_instructions: bool,
    /// Whether the board must be looked at before the run goes on.
    wants_pause: bool,
    /// The stop that the present motion has come to.
    arrival: Option<Stop>,
    last_stop: Stop,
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
    pub fn new(link: Link, can_reverse: bool) -> Self {
        let start = Stop::new(Reason::Start, None);
        Self {
            link,
            can_reverse,
            library: Library::default(),
            traps: Traps::default(),
            mode: match can_reverse {
                true => Mode::Seeking(Position::default(), start.clone()),
                false => Mode::AwaitingProgram,
            },
            sequel: None,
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

    pub fn view<'a>(&'a self, board: &'a Board) -> View<'a> {
        let mut view = View::new(board, &self.library);
        view.focus = self.last_stop.core.zip(self.last_stop.statement.as_ref());
        view
    }

    /// The latest stop.
    pub fn last_stop(&self) -> &Stop {
        &self.last_stop
    }

    /// The breakpoints and watchpoints, by number.
    pub fn breakpoints(&self) -> &std::collections::BTreeMap<u32, Breakpoint> {
        &self.traps.all
    }

    /// Sets a breakpoint or watchpoint, and returns its number.
    pub fn add(&mut self, breakpoint: Breakpoint) -> u32 {
        self.traps.add(breakpoint)
    }

    /// Changes the breakpoint with this number, which is deleted unless `change` returns true.
    pub fn change(&mut self, id: u32, change: impl FnOnce(&mut Breakpoint) -> bool) -> Result {
        self.traps.change(id, change)
    }

    /// Writes memory or registers at a global address. What followed this point is forgotten.
    pub fn write(&mut self, board: &mut Board, address: u32, bytes: Vec<u8>) -> Result {
        if !matches!(self.mode, Mode::Stopped) {
            refuse!("stop the run before changing anything");
        } else if self.position == Position::END {
            refuse!("the run is over, so nothing can be changed");
        }
        board.write(address, &bytes).map_err(Error::new)?;
        Controls(board).forget_future();
        self.edits.truncate(self.edits_made);
        self.edits.push(Edit { position: self.position, address, bytes });
        (self.edits_made, self.has_seen_end) = (self.edits.len(), false);
        self.traps.is_stale = true;
        Ok(())
    }

    /// The value of an expression, which may be an assignment.
    pub fn evaluate(&mut self, board: &mut Board, text: &str, frame: &Frame) -> Result<Value> {
        let (value, assignment) = self.view(board).evaluate_or_assign(text, frame)?;
        if let Some((address, bytes)) = assignment {
            self.write(board, address, bytes)?;
        }
        Ok(value)
    }

    /// Makes the user's changes that are due at this point.
    fn repeat_edits(&mut self, board: &mut Board) {
        while let Some(edit) = self.next_edit().filter(|edit| edit.position <= self.position) {
            // It succeeded the first time.
            let _ = board.write(edit.address, &edit.bytes);
            self.edits_made += 1;
            self.traps.is_stale = true;
        }
    }

    fn next_edit(&self) -> Option<&Edit> {
        self.edits.get(self.edits_made)
    }

    /// Abandons this run.
    pub fn leave(&mut self, board: &mut Board, sequel: Sequel) {
        self.sequel = Some(sequel);
        Controls(board).abandon();
    }

    /// Whether the run has not come to this end before.
    pub fn take_first_end(&mut self) -> bool {
        !std::mem::replace(&mut self.has_seen_end, true)
    }

    /// Gets ready for a new board, and says what is to become of the old one.
    pub fn rewind(&mut self) -> Sequel {
        let sequel = self.sequel.take().unwrap_or(Sequel::Leave);
        if sequel == Sequel::Afresh {
            (self.edits, self.has_seen_end) = (Vec::new(), false);
        }
        (self.position, self.repeats, self.edits_made) = (Position::default(), None, 0);
        (self.arrival, self.wants_pause, self.sees_instructions) = (None, false, false);
        self.traps.disarm();
        // Jobs may have been left waiting when the last run was abandoned.
        self.link.has_job.store(true, Relaxed);
        sequel
    }

    fn stop(&mut self, board: &Board, mut stop: Stop) {
        let cores = self.view(board).board.cores();
        stop.core = stop.core.or(self.last_stop.core).or(cores.first().copied());
        stop.passed = std::mem::take(&mut self.passed);
        self.traps.count(&stop.hits);
        (self.mode, self.last_stop) = (Mode::Stopped, stop.clone());
        // If the face has gone, the wait for its next job shows that.
        let _ = self.link.stops.send(Ok(stop));
    }

    /// Does the face's jobs: those that are waiting, or if stopped, until one sets the run going.
    fn serve(&mut self, board: &mut Board) {
        while self.sequel.is_none() {
            let job = match self.mode {
                Mode::Stopped => self.link.jobs.recv().ok(),
                _ => match self.link.jobs.try_recv() {
                    Ok(job) => Some(job),
                    Err(_) => return,
                },
            };
            match job {
                Some(job) => job(self, board),
                None => self.leave(board, Sequel::Leave),
            }
        }
    }
}
