//! Telling where every task stands when a run cannot go on.

use corefield_observe::{Frame, check::Side};

use super::{Action, Core, Engine, Wait};
use crate::{
    compiled::Spin,
    config::CoreId,
    fault::{Fault, FaultKind},
};

/// The most frames of a call stack that the record keeps.
const MOST_FRAMES: usize = 32;

impl Core<'_> {
    fn spin(&self) -> Option<Spin> {
        if let Some((Wait::Turn { spin, .. }, _)) = self.polling { spin } else { None }
    }
}

impl Engine<'_> {
    /// Whether all that is under way is endless loops, and polling of flags that have not changed
    /// since the last look.
    pub(super) fn only_polls_unchanged_flags(&self) -> bool {
        let may_write = |core: &Core<'_>| core.spin() == Some(Spin::Endless { writes: true });
        let sees_no_change =
            |changes| changes == self.shared.changes.get() && !self.cores.iter().any(may_write);
        let is_stuck = |core: &Core<'_>| match (core.spin(), core.polling) {
            (Some(Spin::Endless { .. }), _) => true,
            (Some(Spin::Polls { changes }), _) | (None, Some((_, changes))) => {
                sees_no_change(changes)
            }
            (None, None) => core.tasks.is_empty() || (core.waiting.is_some() && !core.is_passive),
        };
        self.cores.iter().all(is_stuck) && self.dma.is_idle()
    }

    /// With nothing under way, any task that has not ended waits for ever.
    pub(super) fn deadlock(&self) -> Option<Fault> {
        self.cores.iter().any(|core| !core.tasks.is_empty()).then(|| {
            let loops = |core: &Core<'_>| matches!(core.spin(), Some(Spin::Endless { .. }));
            let (kind, name, state) = match self.cores.iter().any(loops) {
                true => (FaultKind::EndlessLoop, "endless loop", "loops for ever or waits"),
                false => (FaultKind::Deadlock, "deadlock", "waits"),
            };
            let message = format!("{name} at cycle {}: every unfinished task {state}", self.time());
            self.with_tasks(Fault::new(kind, message), None)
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
            let stack = self.shared.call_stack(core.id);
            // Compiled code has run ahead, and its line must be the one that goes with its stack.
            let last_line = match core.actions.back() {
                Some(&Action::Wait(_, line)) if !stack.is_empty() => Some(line),
                _ => core.last_line,
            };
            let polling = core.polling.map(|(flag, _)| flag).zip(last_line);
            let (action, text) = match (core.waiting.or(polling), last_line) {
                (Some((Wait::Turn { spin: Some(Spin::Endless { .. }), .. }, line)), _) => {
                    ("loops for ever".to_owned(), format!("loops for ever at {line}"))
                }
                (Some((wait, line)), _) => {
                    let awaited = self.describe_wait(wait);
                    (format!("waits for {awaited}"), format!("waits at {line} for {awaited}"))
                }
                (None, Some(line)) if !stack.is_empty() => {
                    ("runs".to_owned(), format!("runs at {line}"))
                }
                (None, Some(line)) => {
                    ("runs".to_owned(), format!("runs, and last waited at {line}"))
                }
                (None, None) => ("runs".to_owned(), "runs".to_owned()),
            };
            let mut side = Side::new(core.id.to_string(), action);
            side.cycle = Some(core.since);
            side.backtrace.extend(stack.iter().take(MOST_FRAMES).cloned());
            let shown = last_line.map(Frame::from);
            let is_shown = |frame: &Frame| {
                shown.as_ref().is_some_and(|at| (&at.file, at.line) == (&frame.file, frame.line))
            };
            side.library_frames = stack.iter().position(is_shown).unwrap_or(0);
            side.backtrace.extend(shown.filter(|_| stack.is_empty()));
            fault.with_side(side, &text).with_stack(&stack)
        })
    }

    fn describe_wait(&self, wait: Wait) -> String {
        match wait {
            Wait::Nothing | Wait::Exit => "its turn".to_owned(),
            Wait::Turn { .. } => "a change in the memory that its loop reads".to_owned(),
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
