//! What can go wrong in a program, and how a task is stopped when it does.

use std::{
    cell::Cell,
    error::Error,
    fmt::{self, Display},
    panic::{self, AssertUnwindSafe},
};

use corefield_fabric::Finding;
use corefield_observe::{
    Frame,
    check::{Kind, Report, Side},
};

/// A message lists this many of a call stack's innermost frames, and this many of its outermost.
const FRAMES_SHOWN: (usize, usize) = (10, 3);

/// A line of the kernel's source.
pub(crate) type Line = corefield_fabric::SourceLine;

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// An allocation does not fit its CMX slice.
    CmxOverflow,
    /// An allocation does not fit DDR.
    DdrOverflow,
    /// A load, a store or a slice passes the end of its buffer.
    OutOfBounds,
    /// A DMA descriptor passes the end of a buffer or of a source.
    DmaOutOfBounds,
    /// Every unfinished task waits for something that cannot happen.
    Deadlock,
    /// The run passed its cycle limit, or a task never let the others run.
    Limit,
    /// The program asked for something that the chip does not have or allow.
    Misuse,
    /// The user asked for the run to stop.
    Interrupted,
    /// Compiled code reaches for memory that is not there or not its to write, or calls no function.
    BadAccess,
    /// Compiled code needs more stack than its core has.
    StackOverflow,
    /// Compiled code divides an integer by zero.
    DivisionByZero,
    /// Compiled code aborts, or reaches a place that it must not.
    Trap,
    /// Compiled code is in a loop that it cannot leave, and nothing else is under way.
    EndlessLoop,
    /// The host cannot take what the program writes to its standard output.
    Output,
}

impl FaultKind {
    /// The word that stands for this kind in a run record.
    pub fn name(self) -> &'static str {
        match self {
            Self::CmxOverflow => "cmx-overflow",
            Self::DdrOverflow => "ddr-overflow",
            Self::OutOfBounds => "out-of-bounds",
            Self::DmaOutOfBounds => "dma-out-of-bounds",
            Self::Deadlock => "deadlock",
            Self::Limit => "cycle-limit",
            Self::Misuse => "misuse",
            Self::Interrupted => "interrupted",
            Self::BadAccess => "bad-access",
            // `stack-overflow` is a finding of the checker, which does not end a run.
            Self::StackOverflow => "out-of-stack",
            Self::DivisionByZero => "division-by-zero",
            Self::Trap => "trap",
            Self::EndlessLoop => "endless-loop",
            Self::Output => "output",
        }
    }
}

/// An error in the simulated program. Its text names the core, the cycle and the source line.
#[derive(Clone, PartialEq, Eq)]
pub struct Fault {
    kind: FaultKind,
    message: String,
    /// Where each core stood, if the message lists that.
    sides: Vec<Side>,
}

thread_local! {
    /// Whether [`catch`] is on this thread's stack.
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

impl Fault {
    /// A fault that has no line.
    #[doc(hidden)]
    pub fn new(kind: FaultKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), sides: Vec::new() }
    }

    /// Adds a core, and `text` on where it stands.
    pub(crate) fn with_side(mut self, side: Side, text: &str) -> Self {
        self.message += &format!("\n  {} {text}", side.actor);
        self.sides.push(side);
        self
    }

    /// Adds a call stack, which has its innermost frame first.
    pub(crate) fn with_stack(mut self, frames: &[Frame]) -> Self {
        let left_out = FRAMES_SHOWN.0..frames.len().saturating_sub(FRAMES_SHOWN.1);
        for (depth, Frame { function, file, line, .. }) in frames.iter().enumerate() {
            if !left_out.contains(&depth) {
                let [function, file] = [function, file].map(|text| text.as_deref().unwrap_or("?"));
                self.message += &format!("\n    in {function} at {file}:{}", line.unwrap_or(0));
            } else if depth == left_out.start {
                self.message += &format!("\n    ... {} more calls", left_out.len());
            }
        }
        self
    }

    /// This fault in a run record, with the fields that the checker's findings have.
    pub(crate) fn finding(&self) -> Finding {
        let mut finding = Finding::new(self.kind.name(), self);
        if !self.sides.is_empty() {
            let report =
                Report::new(Kind::Deadlock, self.message.lines().next().unwrap_or_default());
            finding.details =
                self.sides.iter().cloned().fold(report, Report::side).finding().details;
        }
        finding
    }

    /// A fault of the kernel's statement at `line`.
    #[doc(hidden)]
    pub fn at(kind: FaultKind, line: Line, message: impl Display) -> Self {
        Self::new(kind, format_args!("{message}\n  at {line}"))
    }

    /// Names the core and the time.
    pub(crate) fn on(self, core: impl Display, cycle: u64) -> Self {
        Self::new(self.kind, format_args!("{core}, cycle {cycle}: {}", self.message))
    }

    /// What went wrong.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// Ends the running task. Unwinding spares kernels a `?` after every load.
    #[doc(hidden)]
    pub fn raise(self) -> ! {
        assert!(CATCHING.get(), "{self}");
        panic::resume_unwind(Box::new(self))
    }
}

/// Stops the running task with a fault at the caller's line.
#[cold]
#[inline(never)]
#[track_caller]
pub(crate) fn raise(kind: FaultKind, message: fmt::Arguments<'_>) -> ! {
    Fault::at(kind, Line::caller(), message).raise()
}

/// Runs `work`, turning a raised fault into an error. Any other panic goes on.
pub(crate) fn catch<R>(work: impl FnOnce() -> R) -> Result<R, Fault> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|payload| match payload.downcast() {
        Ok(fault) => *fault,
        Err(other) => panic::resume_unwind(other),
    })
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shows the message as it is, so that `unwrap` prints something readable.
impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.name(), self.message)
    }
}

impl Error for Fault {}
