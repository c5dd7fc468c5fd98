//! Telling where every task stands when a run cannot go on.

use super::{Core, Engine, Wait};
use crate::fault::{Fault, FaultKind};

impl Engine<'_> {
    /// With nothing under way, any task that has not ended waits for ever.
    pub(super) fn deadlock(&self) -> Option<Fault> {
        self.cores.iter().any(|core| core.waiting.is_some()).then(|| {
            let (time, tasks) = (self.time(), self.describe_tasks());
            let message = format!("deadlock at cycle {time}: every unfinished task waits{tasks}");
            Fault::new(FaultKind::Deadlock, message)
        })
    }

    pub(super) fn over_limit(&self) -> Fault {
        let (limit, tasks) = (self.shared.config.max_cycles, self.describe_tasks());
        Fault::new(FaultKind::Limit, format!("the run passed --max-cycles {limit}{tasks}"))
    }

    fn describe_tasks(&self) -> String {
        let describe = |core: &Core<'_>| match (core.waiting, core.last_line) {
            (Some((wait, line)), _) => {
                format!("\n  {} waits at {line} for {}", core.id, self.describe_wait(wait))
            }
            (None, Some(line)) => format!("\n  {} runs, and last waited at {line}", core.id),
            (None, None) => format!("\n  {} runs", core.id),
        };
        self.cores.iter().filter(|core| !core.programs.is_empty()).map(describe).collect()
    }

    fn describe_wait(&self, wait: Wait) -> String {
        match wait {
            Wait::Nothing => "its turn".to_owned(),
            Wait::Transfer(_) => "a DMA transfer".to_owned(),
            Wait::Send(mailbox, _) => format!("room in mailbox {mailbox}"),
            Wait::Receive(mailbox) => format!("a message in mailbox {mailbox}"),
            Wait::Task(task, core) => {
                let mut running = self.cores.iter().filter_map(|core| core.programs.front());
                match running.any(|program| program.id == task) {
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
