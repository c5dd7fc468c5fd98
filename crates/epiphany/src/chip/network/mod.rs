//! The network: the three meshes, the link to external memory, and the messages that are in flight.
//!
//! It knows nothing of what is in a tile. It is told of each transaction at the time of sending,
//! says when that arrives, and keeps the message until then.

mod link;
mod mesh;
mod message;
pub(super) mod monitors;
mod perturb;
mod queue;
mod traffic;

use corefield_fabric::{Machine, MachineError, RunOptions};
use mesh::Mesh;
pub(super) use mesh::{Flight, Sender, TICKS, ticks};
pub(super) use message::{Item, Message, Tag};
pub(super) use perturb::Delayed;
use queue::Queue;
pub(super) use traffic::Load;

use crate::{Group, observers::Origin};

pub(super) struct Network {
    pub mesh: Mesh,
    pub in_flight: Queue,
}

impl Network {
    pub fn new(machine: &Machine, chip: Group, options: &RunOptions) -> Result<Self, MachineError> {
        Ok(Self { mesh: Mesh::new(machine, chip, options)?, in_flight: Queue::default() })
    }

    /// Sends a plain write, which a core or its DMA makes in cycle `now`, over a mesh that
    /// [is plain](Mesh::is_plain). Returns when the sender is free again.
    #[inline(always)]
    pub fn send_plain(
        &mut self,
        now: u64,
        flight: Flight,
        offset: u32,
        value: u64,
        by: Origin,
    ) -> u64 {
        let (passage, size) = (self.mesh.write::<true>(flight, now), flight.size);
        let message = Message::Write { offset, size, value, tag: Tag::Plain, by };
        self.in_flight.push(now, passage.arrival, flight.to, message);
        passage.sent
    }
}
