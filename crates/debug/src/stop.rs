//! The ways to set a run going, and the reasons for which it stops.

use corefield_debug_target::Accessor;

use crate::{breakpoints::Trigger, statements::Statement, view::View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forwards,
    Backwards,
}

/// How far one core is to go. All the others run meanwhile, as they would without a debugger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// To another line, even in a function that it calls.
    Line,
    /// To another line of this function or its caller.
    LineOverCalls,
    Instruction,
    InstructionOverCalls,
    /// Out of the frame with this number.
    Out(usize),
}

/// A request to set a stopped run going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    Continue(Direction),
    Step(Direction, u32, StepKind),
    /// To the first instruction that a core begins at or after a cycle, past any breakpoints.
    ToCycle(u32, u64),
    /// Back to the instruction that made an access.
    ToAccess(Accessor),
    /// Back to the start, to run afresh.
    Restart,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Nothing has run yet.
    Start,
    /// Breakpoints or watchpoints have triggered, which the stop's `hits` list.
    Hit,
    /// The step, or other request, has come to its end.
    Arrived,
    /// A step out of a function is over, and the function has returned this.
    Returned(String),
    Interrupted,
    /// The program itself has a BKPT instruction here.
    Bkpt,
    /// The core that was stepping has exited.
    CoreExited(i32),
    /// The run is over, with this status.
    Exited(i32),
    /// The run is over because of a fault, a deadlock or a limit.
    Failed {
        kind: String,
        message: String,
    },
}

/// A breakpoint or watchpoint that has triggered.
#[derive(Clone, Debug)]
pub struct Hit {
    pub id: u32,
    /// What happened, in a line or two.
    pub text: String,
    pub watched: Option<Watched>,
}

#[derive(Clone, Copy, Debug)]
pub struct Watched {
    /// The watchpoint's own address and kind.
    pub address: u32,
    pub trigger: Trigger,
    pub by: Accessor,
}

#[derive(Clone, Debug)]
pub struct Stop {
    pub reason: Reason,
    /// The core most concerned.
    pub core: Option<u32>,
    /// The statement that this core is about to begin, if that is why it has stopped.
    pub statement: Option<Statement>,
    pub hits: Vec<Hit>,
    /// How many breakpoints other cores have passed during a step.
    pub passed: u32,
}

impl Stop {
    pub fn new(reason: Reason, core: Option<u32>) -> Self {
        Self { reason, core, statement: None, hits: Vec::new(), passed: 0 }
    }

    /// Why the run has stopped, if its hits and its place do not say.
    pub fn summary(&self, view: View) -> Option<String> {
        Some(match &self.reason {
            Reason::Hit | Reason::Arrived => return None,
            Reason::Start => match view.target.used_cores().len() {
                1 => "Stopped at the start, on 1 core.".to_owned(),
                count => format!("Stopped at the start, on {count} cores."),
            },
            Reason::Returned(value) => format!("The function returned {value}."),
            Reason::Interrupted => "Interrupted.".to_owned(),
            Reason::Bkpt => "The program executed BKPT.".to_owned(),
            Reason::CoreExited(status) => {
                format!(
                    "The program on {} exited with status {status}.",
                    view.core_name(self.core?)
                )
            }
            Reason::Exited(status) => format!("The run ended with status {status}."),
            Reason::Failed { kind, .. } => format!("The run failed ({kind})."),
        })
    }

    /// Whether the run can go no further forwards.
    pub fn is_end(&self) -> bool {
        matches!(self.reason, Reason::Exited(_) | Reason::Failed { .. })
    }
}
