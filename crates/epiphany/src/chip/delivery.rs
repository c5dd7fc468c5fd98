//! What a transaction does when it arrives.

use super::{
    Board,
    mesh::{Flight, Sender},
    node::{Halt, State},
    transaction::{Data, Tag, Transaction},
};
use crate::{
    cpu::{pipeline::Pipeline, registers::interrupt, timers::Event},
    engine::{Cause, interpreter::finish_load},
    layout::Place,
    watch::{self, Origin},
};

impl Board {
    pub(super) fn deliver(&mut self, node: usize, time: u64, transaction: Transaction) {
        self.note_lateness(node, time, &transaction);
        match transaction {
            Transaction::Write { place, data, tag, by } => {
                self.count_incoming(place, data.items.into(), time);
                self.write_place(place, data.bytes(), by);
                match tag {
                    Tag::Store | Tag::Dma => {}
                    Tag::Message => self.interrupt(node, interrupt::MESSAGE),
                    Tag::LastOfChannel(channel) => self.last_reply_arrived(node, channel.into()),
                }
            }
            Transaction::Load { place, size, from, test_set } => {
                self.count_incoming(place, 1, time);
                let value = self.load_place(place, size, test_set, self.nodes[from].asking);
                let passage =
                    self.mesh.write(Flight::single(Sender::Reply, node, from, time, size));
                self.post(from, passage.arrival, Transaction::Reply(value));
            }
            Transaction::Copy { place, size, items, to, tag, by } => {
                let mut data = Data::zeros(size, items);
                self.count_incoming(place, items.into(), time);
                self.read_place(place, data.bytes_mut(), by);
                self.send_write(node, time, to, data, tag, by);
            }
            Transaction::Reply(value) => {
                if let State::Waiting { rd, size, since } = self.nodes[node].state {
                    self.nodes[node].state = State::Ready;
                    finish_load(&mut self.nodes[node].core.cpu, rd, size, value);
                    self.stall(node, since, time, Cause::RemoteLoad);
                }
            }
            Transaction::Interrupt(interrupts) => self.interrupt(node, interrupts),
            Transaction::Halt => {
                self.catch_up(node);
                self.nodes[node].halt.get_or_insert(Halt::Debug);
            }
        }
    }

    /// Loads an item of a node; with `test_set`, also stores that if the item is zero.
    pub(super) fn load_place(
        &mut self,
        place: Place,
        size: u8,
        test_set: Option<u32>,
        by: Origin,
    ) -> u64 {
        let mut data = Data::zeros(size, 1);
        self.read_place(place, data.bytes_mut(), by);
        if let Some(value) = test_set.filter(|_| data.value() == 0) {
            self.write_place(place, &value.to_le_bytes(), by);
        }
        data.value()
    }

    /// Holds a core up from cycle `since` to cycle `until`.
    pub(super) fn stall(&mut self, node: usize, since: u64, until: u64, cause: Cause) {
        let this = &mut self.nodes[node];
        if until > since {
            let (cpu, pc) = (&mut this.core.cpu, this.asking.pc);
            let from = cpu.cycle;
            (cpu.cycle, cpu.pipeline) = (from.max(until), Pipeline::default());
            this.last_active = cpu.cycle;
            match cause {
                Cause::ExternalFetch => cpu.count(Event::ExternalFetchStall, until - since),
                Cause::RemoteLoad => {
                    let cycles = until - since;
                    this.prefetch.load_stalls += cycles;
                    if cpu.timers_watch_instructions() {
                        // The load waits in E1 for the read mesh to take it, and the instruction
                        // after it waits in RA throughout.
                        cpu.count(Event::LoadStall, cycles.min(self.mesh.read_interval));
                        cpu.count(Event::RegisterStall, cycles);
                        cpu.count(Event::ExternalLoadStall, cycles);
                    }
                }
                _ => {}
            }
            self.account(node, pc, cause, from, until);
        }
    }

    /// Latches `interrupts` at a core.
    pub(super) fn interrupt(&mut self, node: usize, mut interrupts: u32) {
        self.catch_up(node);
        if interrupts & interrupt::SYNC != 0 {
            let target = &mut self.nodes[node];
            if target.program.is_none() && target.core.view.local.load(0, 4) == 0 {
                interrupts &= !interrupt::SYNC;
                let id = target.core.cpu.id;
                self.warn("no-program", id, |board| {
                    format!("{} was started, but holds no program", board.layout.core_name(id))
                });
            } else if matches!(target.halt, Some(Halt::Exited(_))) {
                // Hosts start a finished program again without resetting its core.
                target.halt = None;
                target.core.cpu.reset();
            }
        }
        if interrupts & interrupt::SYNC != 0 {
            self.perturb_start(node);
        }
        self.emit(watch::Event::Latched { node, interrupts });
        self.nodes[node].core.cpu.ilat |= interrupts & interrupt::ALL;
    }

    /// Lets an idle core sleep on for a while before it starts.
    fn perturb_start(&mut self, node: usize) {
        let cpu = &mut self.nodes[node].core.cpu;
        if let Some(perturbation) = self.mesh.perturbation.filter(|_| !cpu.is_active()) {
            let (pc, from) = (cpu.pc, cpu.cycle);
            let to = from + perturbation.start(node, from);
            cpu.cycle = to;
            self.account(node, pc, Cause::Idle, from, to);
        }
    }
}
