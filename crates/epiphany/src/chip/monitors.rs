//! The mesh monitors, through which a timer counts the writes that pass its node.

use super::{
    Board,
    mesh::{Crossing, Side},
};
use crate::cpu::{registers::MESHCONFIG, timers::Event};

/// The bits of MESHCONFIG that choose the two monitors' events.
pub(super) const MONITOR_BITS: u32 = 0xFF0;

/// How often the event numbered `code` happens in `crossing`.
fn occurrences(code: u32, Crossing { from, items, waited, .. }: Crossing) -> u64 {
    use Side::{Core, East, North, South, West};
    match (code, from) {
        (2, _) | (3, Core) | (4, South) | (5, North) | (6, West) | (7, East) => waited,
        (8, South | East) | (9, North | West) => waited,
        (10, South) | (11, North) | (12, West) | (13, East) | (14, Core) | (15, _) => items,
        _ => 0,
    }
}

impl Board {
    #[inline]
    pub(super) fn update_monitors(&mut self) {
        while let Some(crossing) = self.mesh.crossings.as_mut().and_then(Vec::pop) {
            for (event, shift) in [(Event::MeshMonitor0, 8), (Event::MeshMonitor1, 4)] {
                let times = occurrences(
                    self.nodes[crossing.node].register(MESHCONFIG) >> shift & 15,
                    crossing,
                );
                if times > 0 {
                    self.catch_up(crossing.node);
                    self.nodes[crossing.node].core.cpu.count(event, times);
                    self.reschedule(crossing.node);
                }
            }
        }
    }
}
