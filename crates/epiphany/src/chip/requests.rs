//! The part of an instruction that reaches beyond its core.

use super::{
    Board,
    mesh::{Flight, Sender},
    node::{Halt, State},
    transaction::{Data, Tag, Transaction},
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
    watch::{Agent, Event},
};

/// Values of CTRLMODE.
const MULTICAST_MODE: u32 = 0b0011;
const MESSAGE_MODE: u32 = 0b1100;

impl Board {
    /// Carries out the request of the instruction at `pc`.
    pub(super) fn serve(&mut self, node: usize, pc: u32, request: Request) -> Result<(), Error> {
        let r = &self.nodes[node].core.cpu.r;
        match request {
            Request::Fetch(address) => return self.fetch(node, pc, address),
            Request::Load { address, size, rd } => {
                return self.load_item(node, pc, address, size, rd, None);
            }
            Request::TestSet { address, rd } => {
                return self.load_item(node, pc, address, 4, rd, Some(r[usize::from(rd)]));
            }
            Request::Store { address, size, value } => {
                return self.store(node, pc, address, Data::item(size, value));
            }
            Request::Trap(number) => {
                return self
                    .acting_as(Agent::System(node as u16), |board| board.trap(node, pc, number));
            }
            Request::Wand => {
                self.nodes[node].core.cpu.status |= status::WAND;
                let group = self.signal_group(node);
                if group.iter().all(|&other| self.nodes[other].core.cpu.status & status::WAND != 0)
                {
                    self.emit(Event::Barrier { nodes: &group });
                    self.signal(group, Transaction::Interrupt(interrupt::WAND));
                }
            }
            Request::Sync => {
                let mut group = self.signal_group(node);
                group.retain(|&other| self.nodes[other].core.view.local.load(0, 4) != 0);
                self.emit(Event::Sync { node, nodes: &group });
                self.signal(group, Transaction::Interrupt(interrupt::SYNC));
            }
            Request::Breakpoint => self.nodes[node].halt = Some(Halt::Debug),
            Request::BreakpointAll => {
                self.nodes[node].halt = Some(Halt::Debug);
                self.signal(self.signal_group(node), Transaction::Halt);
            }
            Request::Illegal => {
                let insn =
                    Disassembly::new(pc, self.nodes[node].core.view.fetch(pc).unwrap_or_default());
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

    fn load_item(
        &mut self,
        node: usize,
        pc: u32,
        address: u32,
        size: u8,
        rd: u8,
        test_set: Option<u32>,
    ) -> Result<(), Error> {
        let (id, time) = (self.nodes[node].core.cpu.id, self.nodes[node].core.cpu.cycle);
        let Some(place) = self.layout.place(globalise(address, id), size.into()) else {
            return self.unmapped(node, pc, "load from", address);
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
        let (by, flight) =
            (self.nodes[node].asking, |to| Flight::single(Sender::Core, node, to, time, size));
        let value = match place {
            Place::External => {
                self.emit(Event::Read { by, address, len: size.into() });
                let value = self.external.load(address, size);
                if let Some(new) = test_set.filter(|_| value == 0) {
                    self.write_external(address, &new.to_le_bytes(), by);
                }
                if !self.layout.flat {
                    let arrival = self.mesh.read_external(flight(node)).arrival;
                    self.stall(node, time, arrival, Cause::RemoteLoad);
                }
                value
            }
            _ if address >> 20 == 0 => self.load_place(place, size, test_set, by),
            Place::Sram { node: other, .. } | Place::Register { node: other, .. } => {
                let arrival = self.mesh.read(flight(other)).arrival;
                self.nodes[node].state = State::Waiting { rd, size, since: time };
                self.post(other, arrival, Transaction::Load { place, size, from: node, test_set });
                return Ok(());
            }
        };
        finish_load(&mut self.nodes[node].core.cpu, rd, size, value);
        Ok(())
    }

    fn store(&mut self, node: usize, pc: u32, address: u32, data: Data) -> Result<(), Error> {
        let cpu = &self.nodes[node].core.cpu;
        let (time, mode, by) = (cpu.cycle, cpu.control_mode(), self.nodes[node].asking);
        let sent = if address >> 20 == 0 {
            let place = self.layout.place(globalise(address, cpu.id), data.size.into());
            place.inspect(|&place| self.write_place(place, data.bytes(), by)).and(Some(time))
        } else if mode == MULTICAST_MODE {
            self.multicast(node, time, address, data, by);
            Some(time)
        } else {
            self.send_write(
                node,
                time,
                address,
                data,
                if mode == MESSAGE_MODE { Tag::Message } else { Tag::Store },
                by,
            )
        };
        let Some(sent) = sent else {
            return self.unmapped(node, pc, "store to", address);
        };
        self.stall(node, time, sent, Cause::MeshFull);
        Ok(())
    }

    fn unmapped(&mut self, node: usize, pc: u32, action: &str, address: u32) -> Result<(), Error> {
        let cpu = &mut self.nodes[node].core.cpu;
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
        let (mut group, mut seen) = (vec![node], vec![false; self.nodes.len()]);
        seen[node] = true;
        let mut next = 0;
        while let Some(member) = group.get(next).map(|&member| &self.nodes[member]) {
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

    fn signal(&mut self, group: Vec<usize>, transaction: Transaction) {
        for node in group {
            self.post(node, self.now + self.parameters.signal_latency, transaction);
        }
    }
}
