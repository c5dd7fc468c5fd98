//! Running until something that a host polls is written, so that the host need not keep looking.

use std::ops::Range;

use super::{Activity, Board};
use crate::{Error, layout::Place, memory::mark};

impl Board {
    /// [`Board::advance`], but it ends with the cycle of any write that may change one of `spans`,
    /// which are global addresses. `None` if the board cannot tell, and has not run.
    #[doc(hidden)]
    pub fn advance_until_write(
        &mut self,
        spans: &[Range<u32>],
        cycles: u64,
    ) -> Option<Result<Activity, Error>> {
        let place = |span: &Range<u32>| self.layout.place(span.start, span.len());
        let is_memory = |span| matches!(place(span), Some(Place::Sram { .. } | Place::External));
        if self.has_probe() || self.layout.flat || !spans.iter().all(is_memory) {
            return None;
        }
        for span in spans {
            if let Some(Place::Sram { node, offset }) = place(span) {
                self.tiles[node].memory().set_mark(offset, span.len(), mark::WATCHED, true);
            }
        }
        self.awaited.extend_from_slice(spans);
        let outcome = self.advance(cycles);
        self.awaited.clear();
        self.scheduler.is_cut_short = false;
        Some(outcome)
    }

    /// Ends the run with this cycle, if the host waits for any of `len` bytes at a global address.
    #[cold]
    pub(super) fn tell_awaiting_host(&mut self, address: u32, len: usize) {
        let end = address.saturating_add(len as u32);
        if self.awaited.iter().any(|span| span.start < end && address < span.end) {
            self.scheduler.cut_short();
        }
    }
}
