//! The mesh monitors, through which a timer counts the writes that pass its node.

use super::{
    Message,
    mesh::{Crossing, Side},
};
use crate::cpu::timers::Event;

/// The bits of MESHCONFIG that choose the two monitors' events.
pub(in crate::chip) const MONITOR_BITS: u32 = 0xFF0;

/// How often the event numbered `code` happens in `crossing`.
fn occurrences(code: u32, Crossing { from, waited, .. }: Crossing) -> u64 {
    use Side::{Core, East, North, South, West};
    match (code, from) {
        (2, _) | (3, Core) | (4, South) | (5, North) | (6, West) | (7, East) => waited,
        (8, South | East) | (9, North | West) => waited,
        (10, South) | (11, North) | (12, West) | (13, East) | (14, Core) | (15, _) => 1,
        _ => 0,
    }
}

/// What a router whose MESHCONFIG is `config` tells its tile of `crossing`.
pub(in crate::chip) fn counts(config: u32, crossing: Crossing) -> impl Iterator<Item = Message> {
    [(Event::MeshMonitor0, 8), (Event::MeshMonitor1, 4)].into_iter().filter_map(
        move |(event, shift)| {
            let times = occurrences(config >> shift & 15, crossing);
            (times > 0).then_some(Message::Count { event, times })
        },
    )
}
