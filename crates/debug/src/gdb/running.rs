//! Resuming for GDB, and telling it why the run has stopped.
//!
//! To get a thread past a breakpoint, GDB lifts the breakpoint, sets one on the next instruction
//! and resumes that thread alone. Here the other cores run too, or the run would change, and none
//! may pass the lifted breakpoint meanwhile. So when one comes to a breakpoint, the run stops, GDB
//! hears that its own thread has arrived, and the other's hit is held until GDB next resumes.

use corefield_fabric::interrupt;
use gdbstub::{
    common::{Signal, Tid},
    stub::MultiThreadStopReason as Why,
    target::ext::{base::reverse_exec::ReplayLogPosition, breakpoints::WatchKind},
};

use super::target::GdbTarget;
use crate::{
    Result,
    breakpoints::{BreakOn, Breakpoint, Location, Trigger},
    stop::{Direction, Reason, Resume, Stop},
};

/// A thread that GDB believes to be running alone.
pub struct LoneThread {
    core: u32,
    /// How many instructions it had executed.
    instructions: u64,
    /// The breakpoint that stands in for the lifted one.
    guard: u32,
}

/// What GDB is waiting for.
#[derive(Default)]
pub struct PendingResume {
    /// Its answer, if that is known without moving.
    answer: Option<Why<u32>>,
    lone: Option<LoneThread>,
    is_interrupted: bool,
    /// A core that has come to a breakpoint of which GDB has not heard.
    held: Option<u32>,
}

pub fn tid(core: u32) -> Tid {
    Tid::new(core as usize).unwrap_or(Tid::MIN)
}

/// The signal that a process would get for this kind of failure.
fn signal(kind: &str) -> Signal {
    match kind {
        "illegal-instruction" | "trap" => Signal::SIGILL,
        "unaligned" => Signal::SIGBUS,
        "unmapped" => Signal::SIGSEGV,
        "cycle-limit" => Signal::SIGXCPU,
        _ => Signal::SIGABRT,
    }
}

impl GdbTarget {
    /// Whether GDB has a breakpoint at the next instruction of `core`.
    fn is_at_breakpoint(&self, core: u32) -> Result<bool> {
        let pc = self.debugger.look(move |view| Ok(view.target.progress(core).pc))?;
        Ok(self.breakpoints.iter().any(|&(address, _)| address == pc))
    }

    /// Resumes the run. GDB may believe that only the `alone` core is running.
    pub(super) fn start_run(&mut self, request: Resume, alone: Option<u32>) -> Result {
        let is_forwards = matches!(
            request,
            Resume::Continue(Direction::Forwards) | Resume::Step(Direction::Forwards, ..)
        );
        let held = std::mem::take(&mut self.pending).held;
        let stop = self.debugger.stop.clone();
        self.pending.answer = match (stop.as_ref().map(|stop| &stop.reason), held) {
            (Some(Reason::Failed { kind, .. }), _) if is_forwards => {
                Some(Why::Terminated(signal(kind)))
            }
            (Some(&Reason::Exited(status)), _) if is_forwards => Some(Why::Exited(status as u8)),
            (_, Some(core)) if is_forwards && alone.is_none() && self.is_at_breakpoint(core)? => {
                Some(Why::SwBreak(tid(core)))
            }
            _ => None,
        };
        if self.pending.answer.is_some() {
            return Ok(());
        }
        if let Some(core) = alone.filter(|_| request == Resume::Continue(Direction::Forwards)) {
            self.pending.lone = Some(self.debugger.ask(move |driver, target| {
                let start = driver.view(target).target.progress(core);
                let guard =
                    driver.table.add(Breakpoint::new(BreakOn::Code(Location::Address(start.pc))));
                Ok(LoneThread { core, instructions: start.instructions, guard })
            })?);
        }
        if let (Err(_), Resume::Step(_, core, _)) = (self.debugger.resume(request), request) {
            // The core has exited, and stays where it is.
            self.pending.answer =
                Some(Why::SignalWithThread { tid: tid(core), signal: Signal::SIGTRAP });
        }
        Ok(())
    }

    pub(super) fn interrupt(&mut self) {
        self.pending.is_interrupted = true;
        self.debugger.interrupt();
    }

    /// Waits a moment for a stop that GDB is to hear of.
    pub(super) fn poll(&mut self) -> Result<Option<Why<u32>>> {
        if let Some(answer) = self.pending.answer.take() {
            return Ok(Some(answer));
        }
        let Some(mut stop) = self.debugger.poll()? else { return Ok(None) };
        if let Some(LoneThread { core, instructions, guard }) = self.pending.lone {
            stop.hits.retain(|hit| hit.id != guard);
            if stop.reason == Reason::Hit && stop.hits.iter().all(|hit| hit.watched.is_none()) {
                let has_moved = self
                    .debugger
                    .look(move |view| Ok(view.target.progress(core).instructions > instructions))?;
                if has_moved && self.is_at_breakpoint(core)? {
                    self.pending.held = stop.core.filter(|&other| other != core);
                } else if self.pending.is_interrupted {
                    stop.reason = Reason::Interrupted;
                } else {
                    return self
                        .debugger
                        .resume(Resume::Continue(Direction::Forwards))
                        .and(Ok(None));
                }
            }
            stop.core = Some(core);
            self.debugger.ask(move |driver, _| driver.table.change(guard, |_| false))?;
        }
        Ok(Some(explain(&stop)))
    }

    /// Lets the run go to its end, now that GDB has left.
    pub(super) fn run_alone(&mut self) -> Result {
        self.debugger.ask(|driver, _| {
            let ids: Vec<u32> = driver.table.all.keys().copied().collect();
            ids.into_iter().try_for_each(|id| driver.table.change(id, |_| false))
        })?;
        while !self.debugger.wait(interrupt::requested)?.is_end() && !interrupt::requested() {
            self.debugger.resume(Resume::Continue(Direction::Forwards))?;
        }
        Ok(())
    }
}

fn explain(stop: &Stop) -> Why<u32> {
    let tid = tid(stop.core.unwrap_or_default());
    let signal = match (&stop.reason, stop.hits.iter().find_map(|hit| hit.watched)) {
        (&Reason::Exited(status), _) => return Why::Exited(status as u8),
        (Reason::Failed { kind, .. }, _) => signal(kind),
        (_, Some(watched)) => {
            let kind = match watched.trigger {
                Trigger::Change => WatchKind::Write,
                Trigger::Read => WatchKind::Read,
                Trigger::Access => WatchKind::ReadWrite,
            };
            return Why::Watch { tid, kind, addr: watched.address };
        }
        (Reason::Hit, _) => return Why::SwBreak(tid),
        (Reason::Start, _) => {
            return Why::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::Begin };
        }
        (Reason::Interrupted, _) => Signal::SIGINT,
        _ => Signal::SIGTRAP,
    };
    Why::SignalWithThread { tid, signal }
}
