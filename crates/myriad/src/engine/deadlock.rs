//! Telling where every task stands when a run cannot go on.

use corefield_observe::check::Side;

use super::{Core, Engine, Wait};
use crate::{
    config::CoreId,
    fault::{Fault, FaultKind},
};

impl Engine<'_> {
    /// Whether all that is under way is polling, of flags that have not changed since the last look.
    pub(super) fn only_polls_unchanged_flags(&self) -> bool {
        let is_stuck = |core: &Core<'_>| match core.polling {
            Some((_, changes)) => changes == self.changes,
            None => core.tasks.is_empty() || core.waiting.is_some(),
        };
        self.cores.iter().all(is_stuck) && self.dma.is_idle()
    }

    /// With nothing under way, any task that has not ended waits for ever.
    pub(super) fn deadlock(&self) -> Option<Fault> {
        self.cores.iter().any(|core| !core.tasks.is_empty()).then(|| {
            let message = format!("deadlock at cycle {}: every unfinished task waits", self.time());
            self.with_tasks(Fault::new(FaultKind::Deadlock, message), None)
        })
    }

    pub(super) fn over_limit(&self) -> Fault {
        let message = format!("the run passed --max-cycles {}", self.shared.config.max_cycles);
        self.with_tasks(Fault::new(FaultKind::Limit, message), None)
    }

    pub(super) fn interrupted(&self) -> Fault {
        let message = format!("interrupted at cycle {}", self.time());
        self.with_tasks(Fault::new(FaultKind::Interrupted, message), None)
    }

    /// Adds where each core that has a task stands, but for `except`.
    pub(super) fn with_tasks(&self, fault: Fault, except: Option<CoreId>) -> Fault {
        let is_listed = |core: &&Core<'_>| !core.tasks.is_empty() && Some(core.id) != except;
        self.cores.iter().filter(is_listed).fold(fault, |fault, core| {
            let polling = core.polling.map(|(flag, _)| flag).zip(core.last_line);
            let (action, text) = match (core.waiting.or(polling), core.last_line) {
                (Some((wait, line)), _) => {
                    let awaited = self.describe_wait(wait);
                    (format!("waits for {awaited}"), format!("waits at {line} for {awaited}"))
                }
                (None, Some(line)) => {
                    ("runs".to_owned(), format!("runs, and last waited at {line}"))
                }
                (None, None) => ("runs".to_owned(), "runs".to_owned()),
            };
            let mut side = Side::new(core.id.to_string(), action);
            side.cycle = Some(core.since);
            side.backtrace.extend(core.last_line.map(Into::into));
            fault.with_side(side, &text)
        })
    }

    fn describe_wait(&self, wait: Wait) -> String {
        match wait {
            Wait::Nothing => "its turn".to_owned(),
            Wait::Flag { buffer, index } => {
                format!("a change of element {index} of the buffer allocated at {buffer}")
            }
            Wait::Transfer(_) => "a DMA transfer".to_owned(),
            Wait::Send(mailbox, _) => format!("room in mailbox {mailbox}"),
            Wait::Receive(mailbox) => format!("a message in mailbox {mailbox}"),
            Wait::Task(task, core) => {
                let mut running = self.cores.iter().filter_map(|core| core.tasks.front());
                match running.any(|code| code.id == task) {
                    true => format!("the task on {core}"),
                    false => format!("a task that is queued behind another on {core}"),
                }
            }
            Wait::Lock(mutex) => {
                let (holder, line) = self.mutexes[mutex].claims[0];
                format!("mutex {mutex}, which {} locked at {line}", self.cores[holder].id)
            }
        }
    }
}
