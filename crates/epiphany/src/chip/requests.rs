//! The part of an instruction that reaches beyond its core.

use super::{
    Board,
    network::{Flight, Item, Message, Sender, Tag},
    tile::{Halt, State},
};
use crate::{
    Disassembly, Error,
    cpu::{
        Exception,
        registers::{MESHCONFIG, interrupt, status},
    },
    engine::{
        Cause,
        interpreter::{Request, finish_load},
    },
    layout::{Place, globalise},
    observers::{AccessKind, Agent, Signal},
};

/// Values of CTRLMODE.
const MULTICAST_MODE: u32 = 0b0011;
const MESSAGE_MODE: u32 = 0b1100;

impl Board {
    /// Deals with the request of a core whose moment has come.
    #[inline(never)]
    pub(super) fn take_request(&mut self, node: usize, request: Request) -> Result<(), Error> {
        self.hand_over_log(node, |_| true);
        let tile = &mut self.tiles[node];
        let pc = tile.asking.pc;
        if tile.far_polls.count(pc, request)
            && tile.halt.is_none()
            && self.try_to_park(node, request)
        {
            return Ok(());
        }
        self.tiles[node].state = State::Ready;
        self.serve(node, pc, request)
    }

    /// Carries out the request of the instruction at `pc`.
    fn serve(&mut self, node: usize, pc: u32, request: Request) -> Result<(), Error> {
        let r = &self.tiles[node].core.cpu.r;
        match request {
            Request::Fetch(address) => return self.fetch(node, pc, address),
            Request::Load { address, size, rd } => {
                return self.serve_load(node, pc, address, size, rd, None);
            }
            Request::TestSet { address, rd } => {
                return self.serve_load(node, pc, address, 4, rd, Some(r[usize::from(rd)]));
            }
            Request::Store { address, size, value } => {
                return self.serve_store(node, pc, address, Item { size, value });
            }
            Request::Trap(number) => {
                return self
                    .acting_as(Agent::System(node as u16), |board| board.trap(node, pc, number));
            }
            Request::Wand => {
                self.tiles[node].core.cpu.status |= status::WAND;
                let group = self.signal_group(node);
                if group.iter().all(|&other| self.is_at_wand(other)) {
                    self.emit(|observer| observer.signal(Signal::Barrier(&group)));
                    self.signal(group, Message::Interrupt(interrupt::WAND));
                }
            }
            Request::Sync => {
                let mut group = self.signal_group(node);
                group.retain(|&other| {
                    self.prepare_read(other, 0, 4);
                    self.tiles[other].memory().load(0, 4) != 0
                });
                self.emit(|observer| observer.signal(Signal::Start(node, &group)));
                self.signal(group, Message::Interrupt(interrupt::SYNC));
            }
            Request::Breakpoint => self.tiles[node].halt = Some(Halt::Debug),
            Request::BreakpointAll => {
                self.tiles[node].halt = Some(Halt::Debug);
                self.signal(self.signal_group(node), Message::Halt);
            }
            Request::BadLoop => {
                let problem = "this hardware loop may not work on silicon, where LS must be a \
                    multiple of 8, LE 4 more than one, and the body at least eight 32-bit instructions";
                self.warn_at(node, self.tiles[node].core.cpu.ls, "hardware-loop", problem);
            }
            Request::Illegal => {
                let insn =
                    Disassembly::new(pc, self.tiles[node].core.view.fetch(pc).unwrap_or_default());
                let problem = format!("illegal instruction {:#06x} ({insn})", insn.word());
                return Err(self.fault(node, pc, "illegal-instruction", &problem));
            }
            Request::Unaligned { address, size } => {
                let problem = format!("unaligned access: {size} bytes at {address:#010x}");
                return Err(self.fault(node, pc, "unaligned", &problem));
            }
        }
        Ok(())
    }

    fn serve_load(
        &mut self,
        node: usize,
        pc: u32,
        address: u32,
        size: u8,
        rd: u8,
        test_set: Option<u32>,
    ) -> Result<(), Error> {
        let (id, time) = (self.tiles[node].core.cpu.id, self.tiles[node].core.cpu.cycle);
        let Some(place) = self.layout.place(globalise(address, id), size.into()) else {
            return match self.remap(node, pc, address) {
                Some(address) => self.serve_load(node, pc, address, size, rd, test_set),
                None => self.unmapped(node, pc, "load from", address),
            };
        };
        if test_set.is_some()
            && !self.layout.flat
            && (address >> 20 == 0 || place == Place::External)
        {
            self.warn_at(
                node,
                pc,
                "testset",
                "on silicon, TESTSET needs the global address of a word in a core",
            );
        }
        let by = self.tiles[node].asking;
        let flight = |to| Flight { sender: Sender::Core, from: node, to, time, size };
        let value = match place {
            Place::External => {
                self.emit_access(AccessKind::Read, by, address, size.into());
                let value = self.external.load(address, size);
                if let Some(new) = test_set.filter(|_| value == 0) {
                    self.write_external(address, &new.to_le_bytes(), by);
                }
                if !self.layout.flat {
                    let arrival = self.network.mesh.read_external(flight(node)).arrival;
                    self.stall(node, time, arrival, Cause::RemoteLoad);
                }
                value
            }
            _ if address >> 20 == 0 => self.load_item(node, address, size, test_set, by),
            Place::Sram { node: other, offset } | Place::Register { node: other, offset } => {
                let arrival = self.network.mesh.read(flight(other)).arrival;
                self.tiles[node].state = State::Waiting { rd, size, since: time };
                let from = node as u16;
                self.post(other, arrival, Message::Load { offset, size, from, test_set });
                return Ok(());
            }
        };
        finish_load(&mut self.tiles[node].core.cpu, rd, size, value);
        Ok(())
    }

    fn serve_store(&mut self, node: usize, pc: u32, address: u32, item: Item) -> Result<(), Error> {
        let cpu = &self.tiles[node].core.cpu;
        let (time, mode, by) = (cpu.cycle, cpu.control_mode(), self.tiles[node].asking);
        let sent = if address >> 20 == 0 {
            let place = self.layout.place(globalise(address, cpu.id), item.size.into());
            place.inspect(|_| self.write_item(node, address, item, by)).and(Some(time))
        } else if mode == MULTICAST_MODE {
            self.multicast(node, time, address, item, by);
            Some(time)
        } else {
            let tag = if mode == MESSAGE_MODE { Tag::Message } else { Tag::Plain };
            self.send_write((node, time), address, item, tag, by)
        };
        let Some(sent) = sent else {
            return match self.remap(node, pc, address) {
                Some(address) => self.serve_store(node, pc, address, item),
                None => self.unmapped(node, pc, "store to", address),
            };
        };
        self.finish_store(node, time, sent);
        Ok(())
    }

    /// Holds up a core whose store of cycle `time` has left only in cycle `sent`.
    pub(super) fn finish_store(&mut self, node: usize, time: u64, sent: u64) {
        self.scheduler.note_store(node, sent > time);
        self.stall(node, time, sent, Cause::MeshFull);
    }

    fn is_at_wand(&mut self, node: usize) -> bool {
        self.tiles[node].wand_bit_at(self.scheduler.horizon(node)).unwrap_or_else(|| {
            self.settle(node);
            self.tiles[node].core.cpu.status & status::WAND != 0
        })
    }

    /// The external memory that an unmapped address reaches on a board, if any, with a warning.
    #[cold]
    fn remap(&mut self, node: usize, pc: u32, address: u32) -> Option<u32> {
        let remapped = self.layout.remap(address)?;
        let problem = format!(
            "{address:#010x} is an offset into external memory, and its address is {remapped:#010x}; \
             the access goes there, but only on a board whose FPGA remaps addresses"
        );
        self.warn_at(node, pc, "remapped", &problem);
        Some(remapped)
    }

    fn unmapped(&mut self, node: usize, pc: u32, action: &str, address: u32) -> Result<(), Error> {
        let cpu = &mut self.tiles[node].core.cpu;
        if cpu.handles_exceptions() {
            cpu.raise(Exception::Unmapped);
            return Ok(());
        }
        let problem = format!(
            "{action} unmapped address {address:#010x}, which is {}",
            self.layout.describe(address)
        );
        Err(self.fault(node, pc, "unmapped", &problem))
    }

    /// The nodes that a WAND, SYNC or MBKPT of `node` reaches. MESHCONFIG can fence them in.
    pub(super) fn signal_group(&self, node: usize) -> Vec<usize> {
        let (mut group, mut seen) = (vec![node], vec![false; self.tiles.len()]);
        seen[node] = true;
        let mut next = 0;
        while let Some(member) = group.get(next).map(|&member| &self.tiles[member]) {
            let fences = member.register(MESHCONFIG) >> 12;
            // West, east, north, south.
            for (side, step) in [-1, 1, -64, 64].into_iter().enumerate() {
                if let Some(other) = self.layout.node(member.core.cpu.id.wrapping_add_signed(step))
                    && fences >> side & 1 == 0
                    && !std::mem::replace(&mut seen[other], true)
                {
                    group.push(other);
                }
            }
            next += 1;
        }
        group
    }

    fn signal(&mut self, group: Vec<usize>, message: Message) {
        for node in group {
            self.post(node, self.cycles() + self.parameters.signal_latency, message);
        }
    }
}
