//! What a message does when it arrives.

use super::{
    Board,
    network::{Flight, Item, Message, Sender, Tag},
    tile::{Halt, Parked, State, Wait},
};
use crate::{
    cpu::registers::interrupt,
    engine::{Cause, interpreter::finish_load},
    observers::{Origin, Signal},
};

impl Board {
    #[inline(always)]
    pub(super) fn deliver_next(&mut self) {
        match *self.network.in_flight.pop() {
            (node, Message::Write { offset, size, value, tag, by }) => {
                let node = usize::from(node);
                if self.tiles[node].bursts.any() && !self.write_spares_bursts(node, offset) {
                    self.end_bursts(node);
                }
                self.count_incoming(node, offset);
                self.write_item(node, offset, Item { size, value }, by);
                match tag {
                    Tag::Plain => {}
                    Tag::Message => self.interrupt(node, interrupt::MESSAGE),
                    Tag::LastOfChannel(channel) => self.last_reply_arrived(node, channel.into()),
                }
            }
            (node, message) => self.deliver_other(node.into(), message),
        }
    }

    #[inline(never)]
    fn deliver_other(&mut self, node: usize, message: Message) {
        self.end_bursts(node);
        let now = self.cycles();
        match message {
            Message::Write { .. } => unreachable!("the caller deals with writes"),
            Message::Load { offset, size, from, test_set } => {
                let to = usize::from(from);
                self.count_incoming(node, offset);
                let value = self.load_item(node, offset, size, test_set, self.tiles[to].asking);
                let flight = Flight { sender: Sender::Reply, from: node, to, time: now, size };
                self.send(flight, Message::Reply(value));
            }
            Message::Copy { offset, size, to, tag, by } => {
                self.count_incoming(node, offset);
                let value = self.read_item(node, offset, size, by);
                self.send_write((node, now), to, Item { size, value }, tag, by);
            }
            Message::Reply(value) => {
                if let State::Waiting { rd, size, since } = self.tiles[node].state {
                    self.tiles[node].state = State::Ready;
                    finish_load(&mut self.tiles[node].core.cpu, rd, size, value);
                    self.stall(node, since, now, Cause::RemoteLoad);
                    self.reschedule_core(node);
                }
            }
            Message::Interrupt(interrupts) => self.interrupt(node, interrupts),
            Message::Halt => {
                self.catch_up(node);
                self.tiles[node].halt.get_or_insert(Halt::Debug);
                self.reschedule_core(node);
            }
            Message::Wake => {
                if let State::Parked(Parked { request: Some(_), .. }) = self.tiles[node].state {
                    self.unpark(node, true);
                    self.reschedule_core(node);
                }
            }
            Message::Count { event, times } => {
                self.catch_up(node);
                self.tiles[node].core.cpu.count(event, times);
                self.reschedule_core(node);
            }
        }
    }

    /// Counts an access that has come through the mesh against its bank. Call it beforehand.
    #[inline(always)]
    fn count_incoming(&mut self, node: usize, offset: u32) {
        if self.tiles[node].banks.count_incoming(offset) {
            self.sample_banks(node);
        }
    }

    /// Charges a core for the conflicts at its banks since the last sample.
    #[cold]
    pub(super) fn sample_banks(&mut self, node: usize) {
        self.settle(node);
        let wait = self.tiles[node].sample_banks(&mut self.engine.rules, self.scheduler.now());
        self.account(node, wait);
        self.reschedule_core(node);
    }

    /// Loads an item of a node. With `test_set`, it also stores that if the item is zero.
    pub(super) fn load_item(
        &mut self,
        node: usize,
        offset: u32,
        size: u8,
        test_set: Option<u32>,
        by: Origin,
    ) -> u64 {
        let value = self.read_item(node, offset, size, by);
        if let Some(new) = test_set.filter(|_| value == 0) {
            self.write_item(node, offset, Item { size: 4, value: new.into() }, by);
        }
        value
    }

    /// Holds a core up from cycle `since` to cycle `until`.
    #[inline]
    pub(super) fn stall(&mut self, node: usize, since: u64, until: u64, cause: Cause) {
        if until > since {
            let wait = self.tiles[node].stall(since, until, cause, self.network.mesh.read_interval);
            self.account(node, wait);
        }
    }

    /// Accounts for cycles that the board has added to a core's clock.
    #[inline]
    pub(super) fn account(&mut self, node: usize, Wait { pc, cause, from, to }: Wait) {
        if self.observers.is_some() && to > from {
            self.tiles[node].core.charge(pc, cause, to - from);
            self.emit_stall(node, pc, cause, from..to);
        }
    }

    /// Brings a core to the present, from behind or from ahead, so that it can be changed or
    /// looked at.
    pub(super) fn catch_up(&mut self, node: usize) {
        self.settle(node);
        self.unpark(node, false);
        let wait = self.tiles[node].rest_until(self.scheduler.horizon(node));
        self.account(node, wait);
        self.reschedule_core(node);
    }

    /// Latches `interrupts` at a core.
    pub(super) fn interrupt(&mut self, node: usize, mut interrupts: u32) {
        self.catch_up(node);
        if interrupts & interrupt::SYNC != 0 {
            let target = &mut self.tiles[node];
            if target.program.is_none() && target.memory().load(0, 4) == 0 {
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
        self.emit_at(node, move |observer| observer.signal(Signal::Interrupt(node, interrupts)));
        self.tiles[node].core.cpu.ilat |= interrupts & interrupt::ALL;
        self.reschedule_core(node);
    }

    /// Lets an idle core sleep on for a while before it starts.
    fn perturb_start(&mut self, node: usize) {
        let cpu = &mut self.tiles[node].core.cpu;
        if let Some(perturbation) = self.network.mesh.perturbation.filter(|_| !cpu.is_active()) {
            let (pc, from) = (cpu.pc, cpu.cycle);
            cpu.cycle += perturbation.start(node, from);
            let to = cpu.cycle;
            self.account(node, Wait { pc, cause: Cause::Idle, from, to });
        }
    }
}
