//! The Epiphany in the profiler's terms.

use corefield_observe::profile::{self, Block, Engine, Kind, Plan};

use super::CHANNELS;
use crate::{Layout, engine::Cause};

/// The parts of the picture that are not cores.
const LINK: &str = "eLink";
pub(super) const EXTERNAL: &str = "external memory";

/// The part of [`Cause::SlowLoad`] that falls on MOVFS, which has another remedy.
pub(super) const SPECIAL_READ: usize = Cause::COUNT;
/// The cause that the profiler adds, for a core with no program to run.
pub(crate) const IDLE: usize = CAUSES.len();

/// In the order of [`Cause`], whose `Idle` stands here for a program that sleeps.
const CAUSES: [(&str, Kind, &str); SPECIAL_READ + 1] = [
    (
        "issue",
        Kind::Compute,
        "Execute fewer instructions there, or pair floating-point ones with loads and integer work.",
    ),
    (
        "operand not ready",
        Kind::Stall,
        "Unroll the loop and use more accumulators, so that no result is needed at once.",
    ),
    ("slow load", Kind::Stall, "Load words or doublewords, not bytes or halfwords."),
    ("taken branch", Kind::Stall, "Unroll the loop, inline the call, or use a hardware loop."),
    ("bank conflict", Kind::Stall, "Put code, data and DMA buffers in different banks."),
    (
        "external fetch",
        Kind::Stall,
        "That code is not in the core's memory. Link with internal.ldf, or call it less often.",
    ),
    (
        "remote load",
        Kind::Stall,
        "Reads through the mesh are slow. Have the owner write the data here, or fetch it by DMA.",
    ),
    ("mesh full", Kind::Stall, "Store doublewords, or leave the copying to DMA."),
    ("polling", Kind::Wait, "Work while waiting, as with two buffers, or synchronise less often."),
    ("asleep", Kind::Wait, "Work while waiting for the interrupt, or synchronise less often."),
    (
        "special register",
        Kind::Stall,
        "Read them less often. The compiler reads CONFIG to change the FPU's mode, as for a cast.",
    ),
];

pub(super) fn plan(layout: &Layout, clock_mhz: f64) -> Plan {
    let (rows, cols) = (layout.chip().rows(), layout.chip().cols());
    let mut plan = Plan::new("epiphany", clock_mhz);
    plan.causes = CAUSES.map(|(name, kind, advice)| profile::Cause::new(name, kind, advice)).into();
    for node in 0..(rows * cols) as usize {
        let (row, col) = (node as u32 / cols, node as u32 % cols);
        plan.cores.push(Block::new(core_name(layout, node), row, col));
        let channel = |channel| Engine::new(format!("DMA {channel}"), Some(node));
        plan.engines.extend((0..CHANNELS).map(channel));
    }
    if !layout.flat {
        let width = cols.div_ceil(16);
        let part = |name, place| Block::new(name, 0, cols + place * width).spanning(rows, width);
        plan.parts = vec![part(LINK, 0), part(EXTERNAL, 1)];
    }
    plan
}

/// By its row and column on the chip, as in `PROGRAM@ROW,COL`.
pub(super) fn core_name(layout: &Layout, node: usize) -> String {
    let cols = layout.chip().cols() as usize;
    format!("core ({},{})", node / cols, node % cols)
}

/// The blocks at the ends of a link. With no node it leaves the mesh, and with neither the chip.
pub(crate) fn link_ends(layout: &Layout, from: Option<usize>, to: Option<usize>) -> [String; 2] {
    let name = |node: Option<usize>| node.map_or(LINK.to_owned(), |node| core_name(layout, node));
    [name(from), if from.is_some() { name(to) } else { EXTERNAL.to_owned() }]
}
