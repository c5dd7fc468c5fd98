//! The work that the cores did, and the traffic that it made.

use corefield_observe::profile::{Level, Link, Roofline};

use super::plan::{EXTERNAL, LINK, core_name};
use crate::{
    Board,
    engine::Tally,
    isa::{Instruction, Op},
    layout::globalise,
};

/// The most that a core's load/store unit, or its port on the mesh, moves in a cycle.
const PORT_BYTES: f64 = 8.0;
/// A program with fewer floating-point operations than one for this many instructions is judged
/// by its instructions.
const INSTRUCTIONS_PER_FLOP: u64 = 100;

#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    instructions: u64,
    flops: u64,
    /// Moved by loads and stores.
    bytes: u64,
    /// Written from one core to another.
    pub mesh_bytes: u64,
}

impl Work {
    pub fn add(&mut self, board: &Board, node: usize, tally: &Tally) {
        for (&pc, cost) in &tally.costs {
            if let Op::Load(access) | Op::Store(access) = operation(board, node, pc) {
                self.bytes += cost.executed * u64::from(access.size);
            }
            self.instructions += cost.executed;
            self.flops += cost.flops;
        }
    }

    /// The limits are those of the `cores` that ran. Each can issue two instructions a cycle, one
    /// of them a fused multiply-add.
    pub fn roofline(&self, board: &Board, cores: usize, links: &[Link]) -> Roofline {
        let (unit, operations) = match self.flops > self.instructions / INSTRUCTIONS_PER_FLOP {
            true => ("FLOP", self.flops),
            false => ("op", self.instructions),
        };
        let (ports, (.., link_peak)) = (PORT_BYTES * cores as f64, board.link_traffic());
        let link_bytes = links.iter().find(|link| link.to == EXTERNAL).map_or(0, |link| link.bytes);
        let levels = vec![
            Level::new("loads and stores", self.bytes, ports),
            Level::new("the mesh", self.mesh_bytes, ports),
            Level::new(EXTERNAL, link_bytes, link_peak),
        ];
        Roofline::new(unit, operations, 2.0 * cores as f64, levels)
    }
}

/// What the instruction at `pc` in the core of `node` does.
pub(super) fn operation(board: &Board, node: usize, pc: u32) -> Op {
    let (address, mut word) = (globalise(pc, board.core(node).cpu.id), [0; 4]);
    let _ = board.peek(address, &mut word) || board.peek(address, &mut word[..2]);
    Instruction::decode(u32::from_le_bytes(word)).op
}

pub(super) fn links(board: &Board) -> Vec<Link> {
    let name = |node| core_name(board.layout(), node);
    let on_chip = board.mesh_traffic().into_iter().map(|link| {
        let to = link.to.map_or(LINK.to_owned(), name);
        Link::new(link.network, &name(link.from), &to, link.bytes, link.busy)
    });
    let (bytes, busy, _) = board.link_traffic();
    on_chip.chain([Link::new("off-chip link", LINK, EXTERNAL, bytes, busy)]).collect()
}
