//! `--perturb`: delays such as other traffic could cause, drawn from a seed.
//!
//! Each is a function of the seed, the place and the time. So there is no state to keep, and the
//! order in which the board asks does not matter.

use corefield_fabric::{Machine, MachineError};

/// What is delayed. Each has delays of its own.
#[derive(Clone, Copy)]
pub(in crate::chip) enum Delayed {
    /// Writes and replies from one node to another.
    Writes(usize, usize),
    /// Read requests from one node to another.
    Reads(usize, usize),
    /// Replies from external memory to a node.
    Link(usize),
    /// The start of a node's DMA channel.
    Dma(usize, usize),
}

#[derive(Clone, Copy)]
pub(in crate::chip) struct Perturbation {
    seed: u64,
    longest_delay: u64,
    latest_start: u64,
}

/// The output function of SplitMix64.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ value >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ value >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ value >> 31
}

impl Perturbation {
    pub fn new(machine: &Machine, seed: Option<u64>) -> Result<Option<Self>, MachineError> {
        let longest_delay = machine.integer("perturb.delay", 0..=1_000_000)?;
        let latest_start = machine.integer("perturb.start", 0..=1_000_000_000)?;
        Ok(seed.map(|seed| Self { seed: scramble(seed), longest_delay, latest_start }))
    }

    fn draw(&self, kind: u64, one: usize, other: usize, time: u64) -> u64 {
        scramble(scramble(self.seed ^ (kind << 32 | (one as u64) << 16 | other as u64)) ^ time)
    }

    /// When something happens that was due at `time`. A later `time` never gives an earlier
    /// result, so a route keeps its order.
    pub fn delay(&self, what: Delayed, time: u64) -> u64 {
        let (kind, one, other) = match what {
            Delayed::Writes(from, to) => (0, from, to),
            Delayed::Reads(from, to) => (1, from, to),
            Delayed::Link(node) => (2, node, 0),
            Delayed::Dma(node, channel) => (3, node, channel),
        };
        // A route is clear or jammed for a spell at a time. Most orders that go wrong need one
        // route to be very slow while others are quick, which middling delays would seldom give.
        let spell_length = 2 * self.longest_delay + 1;
        let during = |spell: u64| {
            let bits = self.draw(kind, one, other, spell);
            let slack = (bits >> 32) % (self.longest_delay / 8 + 1);
            if bits.is_multiple_of(3) { self.longest_delay - slack } else { slack }
        };
        let spell = time / spell_length;
        (time + during(spell)).max(spell * spell_length + during(spell.wrapping_sub(1)))
    }

    /// By how much the core of `node`, told to start at `time`, is late.
    pub fn start(&self, node: usize, time: u64) -> u64 {
        // Near ties and long leads show different faults, so the scale varies too.
        let bits = self.draw(4, node, 0, time);
        let scale = self.draw(5, 0, 0, 0) % 3 * 3;
        bits % ((self.latest_start >> scale) + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_are_bounded_keep_a_route_in_order_and_reorder_two_routes() {
        let perturbation = Perturbation { seed: 7, longest_delay: 80, latest_start: 0 };
        let [near, far] = [1, 2].map(|to| {
            Vec::from_iter((0..20_000).map(|time| perturbation.delay(Delayed::Writes(0, to), time)))
        });
        assert!(near.is_sorted() && far.is_sorted());
        assert!(near.iter().zip(0..).all(|(&late, due)| (due..=due + 80).contains(&late)));
        assert!(near.iter().zip(&far).any(|(near, far)| *near > far + 60));
        assert!(near.iter().zip(&far).any(|(near, far)| *far > near + 60));
    }
}
