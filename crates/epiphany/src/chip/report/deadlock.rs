//! The report of a deadlock: where each core waits, for what, and who could have ended the wait.

use std::collections::BTreeMap;

use corefield_observe::{
    Frame,
    check::{Kind, Report, Side},
};
use serde_json::Value;

use super::{CoreState, DEADLOCK, MAX_LINES};
use crate::{
    Board,
    chip::tile::State,
    cpu::registers::status,
    layout::{OFFSET_MASK, globalise},
    observers::Agent,
    program::{Flow, StackFrame},
};

/// The most frames that are searched for a flag on the stack.
const MAX_FRAMES: usize = 64;

/// The cores that wait at one place, for one thing.
struct Waiters {
    nodes: Vec<usize>,
    backtrace: Vec<Frame>,
    /// As the program has it; none at a WAND barrier.
    address: Option<u32>,
}

impl Board {
    /// What each waiting core waits for, with its backtrace and the last write there. With
    /// `host_reads`, the host waits too, on that address.
    pub fn describe_waits(&self, host_reads: Option<u32>) -> String {
        self.deadlock_report(host_reads).body()
    }

    /// The same, as the fields of a finding in the run record.
    #[doc(hidden)]
    pub fn wait_details(&self, host_reads: Option<u32>) -> BTreeMap<String, Value> {
        self.deadlock_report(host_reads).finding().details
    }

    fn deadlock_report(&self, host_reads: Option<u32>) -> Report {
        let (mut report, all) = (Report::new(Kind::Deadlock, DEADLOCK), self.waiters());
        if let Some(address) = host_reads {
            let mut side = Side::new("the host", "polls");
            (side.address, side.variable) = (Some(address), self.name_at(address, 0));
            side.backtrace = self.with_checker(|it| it.host_backtrace()).unwrap_or_default();
            report = self.with_wait(report, side, address);
        }
        for waiters in all.iter().take(MAX_LINES) {
            let (node, many) = (waiters.nodes[0], waiters.nodes.len() > 1);
            let verb = if many { "wait" } else { "waits" };
            let object =
                if waiters.address.is_some() { "for a change of" } else { "at a WAND barrier" };
            let mut side = Side::new(self.name_nodes(&waiters.nodes), format!("{verb} {object}"));
            side.backtrace.clone_from(&waiters.backtrace);
            let Some(address) = waiters.address else {
                let is_missing =
                    |&other: &usize| self.tiles[other].core.cpu.status & status::WAND == 0;
                let missing: Vec<usize> =
                    self.signal_group(node).into_iter().filter(is_missing).collect();
                let help =
                    "WAND waits for every core of the chip, unless MESHCONFIG fences a group in";
                report = match missing.is_empty() {
                    true => report.side(side).help("all have come, so unmask the WAND interrupt"),
                    false => self.with_missing(report.side(side), missing).help(help),
                };
                continue;
            };
            let address = globalise(address, self.tiles[node].core.cpu.id);
            (side.address, side.variable) = (Some(address), self.name_at(address, node));
            report = self.with_wait(report, side, address);
        }
        let at_barrier = all.iter().filter(|waiters| {
            waiters.address.is_some() && self.waits_at_software_barrier(waiters.nodes[0])
        });
        let arrived: Vec<usize> = at_barrier.flat_map(|waiters| waiters.nodes.clone()).collect();
        if let Some(&first) = arrived.first() {
            let group = self.memory.work_group(first).into_iter();
            let missing: Vec<usize> = group.filter(|node| !arrived.contains(node)).collect();
            report = match missing.is_empty() {
                true => report
                    .help("all have come; set the barrier's flags up before any core uses them"),
                false => self
                    .with_missing(report, missing)
                    .help("every core of the group must pass each barrier"),
            };
        }
        report
    }

    /// Whether a core polls in a function, other than `main`, that signals and then at once waits.
    fn waits_at_software_barrier(&self, node: usize) -> bool {
        let cpu = &self.tiles[node].core.cpu;
        let Some(program) = self.program(node) else { return false };
        let function = |pc| program.frames(pc).swap_remove(0).function;
        let own = function(cpu.pc);
        own.as_deref().is_some_and(|name| !["main", "_main"].contains(&name))
            && Flow::around(program, cpu.pc)
                .is_some_and(|flow| flow.stores_before_polls().any(|pc| function(pc) == own))
    }

    fn waiters(&self) -> Vec<Waiters> {
        let mut all: Vec<Waiters> = Vec::new();
        for (index, node) in self.tiles.iter().enumerate() {
            let address = match (node.core_state(), node.state) {
                (CoreState::Polling, State::Parked(it)) => it.spin.polled,
                _ if node.waits_at_barrier() => None,
                _ => continue,
            };
            let backtrace = self.backtrace(index);
            // Cores stop at different instructions of one loop.
            let lines = |frames: &[Frame]| -> Vec<_> {
                frames.iter().map(|frame| (frame.function.clone(), frame.line)).collect()
            };
            let is_alike = |other: &&mut Waiters| {
                other.address == address && lines(&other.backtrace) == lines(&backtrace)
            };
            match all.iter_mut().find(is_alike) {
                Some(alike) => alike.nodes.push(index),
                None => all.push(Waiters { nodes: vec![index], backtrace, address }),
            }
        }
        all
    }

    /// Calls `work` with the innermost frame of a core and a way to read its memory.
    fn with_stack<T>(
        &self,
        node: usize,
        work: impl FnOnce(StackFrame, &dyn Fn(u32) -> Option<u32>) -> T,
    ) -> T {
        let cpu = &self.tiles[node].core.cpu;
        // An idle core has gone past its IDLE.
        let pc = if cpu.is_active() { cpu.pc } else { cpu.pc.wrapping_sub(2) };
        work(StackFrame::new(&cpu.r, pc, cpu.iret), &|address| {
            self.peek_word(globalise(address, cpu.id))
        })
    }

    fn backtrace(&self, node: usize) -> Vec<Frame> {
        self.with_stack(node, |frame, memory| match self.program(node) {
            Some(program) => program.backtrace(frame, memory),
            None => vec![Frame { pc: Some(frame.pc), ..Frame::default() }],
        })
    }

    fn peek_word(&self, address: u32) -> Option<u32> {
        let mut bytes = [0; 4];
        self.peek(address, &mut bytes).then(|| u32::from_le_bytes(bytes))
    }

    /// The variable at a global address. External memory is named by the program of `user`.
    fn name_at(&self, address: u32, user: usize) -> Option<String> {
        let holder = self.layout.node(address >> 20);
        let (node, own) = holder.map_or((user, address), |node| (node, address & OFFSET_MASK));
        let program = self.program(node)?;
        program.variable_at(own, 1).or_else(|| {
            let frames =
                self.with_stack(node, |frame, memory| program.unwind(frame, memory, MAX_FRAMES));
            frames.iter().find_map(|frame| program.local_in(frame, own, 1))
        })
    }

    /// Adds a party that waits on a global address, with what is there and who put it there.
    fn with_wait(&self, report: Report, waiter: Side, address: u32) -> Report {
        let (object, variable) = (waiter.object(), waiter.variable.clone());
        let report = report.side(waiter);
        let Some(word) = self.peek_word(address & !3) else {
            return report.note(format!("{address:#010x} is {}", self.layout.describe(address)));
        };
        let holds = format!("the word at {object} holds {word:#x}");
        match self.last_writer(address) {
            Ok(mut writer) => {
                writer.variable = variable;
                report.side(writer).note(holds)
            }
            Err(true) => report.note(format!("{holds}; nobody else has written it")),
            Err(false) => report.note(format!("{holds}; --check shows who last wrote it")),
        }
    }

    /// Failing the last write to a global address, whether it is certain that none came from outside.
    fn last_writer(&self, address: u32) -> Result<Side, bool> {
        if let Some(writer) = self.with_checker(|checker| checker.last_writer(address)) {
            return writer.ok_or(true);
        }
        let tile = self.layout.node(address >> 20).map(|node| &self.tiles[node]);
        let write =
            tile.map_or(&self.external_writers, |tile| &tile.writers).last_write(address)?;
        let name = |node: u16| self.name_nodes(&[node.into()]);
        let actor = match write.by.agent {
            Agent::Core(node) | Agent::System(node) => name(node),
            Agent::Dma(node, channel) => format!("DMA channel {channel} of {}", name(node)),
            Agent::Host => "the host".to_owned(),
            Agent::Loader | Agent::Eraser => return Err(true),
        };
        let mut side = Side::new(actor, "last wrote");
        (side.cycle, side.address) = (Some(write.landed), Some(address));
        if let Agent::Core(node) = write.by.agent {
            let frames = self.program(node.into()).map(|program| program.frames(write.by.pc));
            side.backtrace = frames.unwrap_or_default();
        }
        Ok(side)
    }

    fn with_missing(&self, report: Report, mut missing: Vec<usize>) -> Report {
        missing.sort_unstable();
        let ids: Vec<u32> = missing.iter().map(|&node| self.tiles[node].core.cpu.id).collect();
        let verb = if missing.len() == 1 { "has" } else { "have" };
        let note = format!("{} {verb} not arrived at the barrier", self.name_nodes(&missing));
        report.note(note).detail("not_arrived", ids)
    }

    fn name_nodes(&self, nodes: &[usize]) -> String {
        self.name_cores(&nodes.iter().map(|&node| self.tiles[node].core.cpu.id).collect::<Vec<_>>())
    }
}
