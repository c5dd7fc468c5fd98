//! Fetching code from another core or from external memory.
//!
//! One line is on its way at a time. As soon as it has come the next is asked for, so that wait
//! overlaps the line's own instructions and their loads. After a jump the unwanted line must still
//! come before the target is asked for.

use super::{
    Board,
    network::{Flight, Sender},
    tile::Prefetch,
};
use crate::{
    Error,
    cpu::timers::Event,
    engine::{Cause, FetchBuffer},
    layout::{Place, globalise},
};

impl Board {
    /// Gives the core of `node` the line at `address`, for the instruction at `pc`.
    pub(super) fn fetch(&mut self, node: usize, pc: u32, address: u32) -> Result<(), Error> {
        let this = &self.tiles[node];
        let (time, ahead) = (this.core.cpu.cycle, this.prefetch);
        let in_sequence =
            address == ahead.address && this.core.view.fetched != FetchBuffer::default();
        if address % 2 == 1 {
            return Err(self.fault(node, pc, "unaligned", "jump to an odd address"));
        }
        let Some((line, journey)) = self.read_line(node, address, time) else {
            let problem = format!(
                "no code to run at {address:#010x}, which is {}",
                self.layout.describe(address)
            );
            return Err(self.fault(node, pc, "unmapped", &problem));
        };
        // The line ahead lies beside the last one, and is taken to need as long as this one.
        let ahead_comes = ahead.since.map_or(0, |since| since + journey);
        let wait = ahead_comes.saturating_sub(time);
        let arrival = time + wait + if in_sequence { 0 } else { journey };
        if !in_sequence && wait > 0 {
            self.read_line(node, ahead.address, time);
        }
        let this = &mut self.tiles[node];
        this.core.view.fetched.fill(address, line);
        this.prefetch =
            Prefetch { address: address.wrapping_add(8), since: Some(arrival), load_stalls: 0 };
        // A cycle in which both a line and a load were awaited counts as both kinds of stall.
        if ahead.since.is_some() && (in_sequence || wait > 0) {
            let overlap = ahead.load_stalls.min(journey.saturating_sub(wait));
            this.core.cpu.count(Event::ExternalFetchStall, overlap);
        }
        self.stall(node, time, arrival, Cause::ExternalFetch);
        Ok(())
    }

    /// A line of code, and the cycles that it takes to come if it is asked for at `time`.
    fn read_line(&mut self, node: usize, address: u32, time: u64) -> Option<(u64, u64)> {
        let flight = |to| Flight { sender: Sender::Core, from: node, to, time, size: 8 };
        let (line, arrival) =
            match self.layout.place(globalise(address, self.tiles[node].core.cpu.id), 8)? {
                Place::External => (
                    self.external.load(address, 8),
                    self.network.mesh.read_external(flight(node)).arrival,
                ),
                Place::Sram { node: other, offset } => {
                    self.prepare_read(other, offset, 8);
                    let mesh = &mut self.network.mesh;
                    let arrival = mesh.read(flight(other)).arrival + mesh.quiet_write(other, node);
                    (self.tiles[other].memory().load(offset, 8), arrival)
                }
                Place::Register { .. } => return None,
            };
        Some((line, arrival - time))
    }
}
