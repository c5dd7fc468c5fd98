//! Gathers a task's loads and stores into a few long accesses for the race detector.
//!
//! Between two steps nothing orders a task against the others, so only its first read and its first
//! write of each byte matter, and neighbouring ones from one line count as one.

use corefield_observe::check::{At, Site, Wait};

use super::{
    Checker, Marks,
    marks::{FRESH, STORED, Shadow, TOUCHED, WIDTH, code_of, origin_of},
};
use crate::fault::Line;

/// A loop that polls reads no more than this many places in a turn.
const MOST_POLLED: usize = 16;

/// Who does something, when and where.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub core: usize,
    pub cycle: u64,
    pub line: Line,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    writes: bool,
    site: u32,
    address: u32,
    end: u32,
    /// The place of its last part in program order.
    order: u32,
    cycle: u64,
}

impl Checker {
    /// A load of up to a register's width.
    #[inline]
    pub fn load(&mut self, moment: Moment, address: usize, len: usize) -> Marks {
        let state = self.shadow.get(address);
        let touched = Shadow::repeat(TOUCHED, len);
        if state & touched != touched {
            self.shadow.set(address, len, state | touched);
            self.log(moment, false, address, len);
        }
        match state & Shadow::repeat(FRESH, len) {
            0 => Marks::NONE,
            codes => self.marks_of(moment, address, codes),
        }
    }

    #[cold]
    fn marks_of(&mut self, moment: Moment, address: usize, codes: u128) -> Marks {
        let mut marks = Marks::NONE;
        for (byte, code) in
            codes.to_le_bytes().into_iter().enumerate().filter(|&(_, code)| code != 0)
        {
            let origin = match code {
                FRESH => {
                    let at = self.at(moment);
                    self.new_origin(at, "reads", address + byte)
                }
                code => origin_of(code),
            };
            marks = marks | Marks::of_byte(byte, origin);
        }
        marks
    }

    /// A store of up to a register's width.
    #[inline]
    pub fn store(&mut self, moment: Moment, address: usize, len: usize, marks: Marks) {
        let (state, stored) = (self.shadow.get(address), Shadow::repeat(TOUCHED | STORED, len));
        if state & stored != stored {
            self.log(moment, true, address, len);
        }
        let codes = marks.origin(u32::MAX).map_or(0, |origin| {
            let code = |byte| if marks.has(byte) { code_of(origin) } else { 0 };
            u128::from_le_bytes(std::array::from_fn::<_, WIDTH, _>(code))
        });
        self.shadow.set(address, len, stored | codes);
        self.last_store = Some((moment, address, len));
    }

    fn log(&mut self, moment: Moment, writes: bool, address: usize, len: usize) {
        let (site, address) = (self.site(moment.line).0 as u32, address as u32);
        let (end, order) = (address + len as u32, self.logged);
        self.logged = order.saturating_add(1);
        // Loops often walk two or three buffers side by side.
        let goes_on =
            |last: &&mut Access| (last.site, last.writes, last.end) == (site, writes, address);
        match self.log.iter_mut().rev().take(4).find(goes_on) {
            Some(last) => (last.end, last.order) = (end, order),
            None => {
                self.log.push(Access { writes, site, address, end, order, cycle: moment.cycle })
            }
        }
    }

    /// Hands the detector what `core` has done since its last step. If it now `pauses`, its last
    /// reads may turn out to poll.
    pub fn flush(&mut self, core: usize, pauses: bool) {
        if self.log.is_empty() {
            return;
        }
        let mut log = std::mem::take(&mut self.log);
        self.find_polls(core, &log, pauses);
        log.sort_unstable_by_key(|access| (access.site, access.writes, access.address));
        log.dedup_by(|next, last| {
            let goes_on =
                (last.site, last.writes) == (next.site, next.writes) && next.address <= last.end;
            if goes_on {
                (last.end, last.order) = (last.end.max(next.end), last.order.max(next.order));
                last.cycle = last.cycle.min(next.cycle);
            }
            goes_on
        });
        // A flag is read before the data that it guards, and written after it.
        log.sort_unstable_by_key(|access| (!self.polls[access.site as usize], access.order));
        for access in log.drain(..) {
            let (address, len) = (access.address as usize, (access.end - access.address) as usize);
            self.shadow.0.keep_bits(address..address + len, FRESH);
            let site = Site(access.site.into());
            let at = At { actor: self.cores[core].actor, cycle: access.cycle, site };
            self.touch(at, access.writes, address, len);
            if let Some(line) = self.cores[core].line_in_tile.get_mut(address >> self.tile_shift) {
                *line = Some((site, address));
            }
        }
        // Its first write of a flag may have come before the data.
        if let Some((moment, address, len)) = self.last_store.take() {
            let at = self.at(moment);
            self.touch(at, true, address, len);
        }
        (self.log, self.logged) = (log, 0);
    }

    /// A line polls if it reads a place, the task pauses without having written, and it reads again.
    fn find_polls(&mut self, core: usize, log: &[Access], pauses: bool) {
        let suspects = &mut self.cores[core].read_before_pause;
        for read in log.iter().take(MOST_POLLED).take_while(|access| !access.writes) {
            self.polls[read.site as usize] |= suspects.contains(&(read.site, read.address));
        }
        suspects.clear();
        let last_reads = log.iter().rev().take_while(|access| pauses && !access.writes);
        suspects.extend(last_reads.take(MOST_POLLED).map(|read| (read.site, read.address)));
    }

    /// One access, by any actor.
    pub(super) fn touch(&mut self, at: At, writes: bool, address: usize, len: usize) {
        let (address, len) = (address as u32, len as u32);
        if writes {
            self.detector.write(at, address, len, &mut Wait::No);
        } else {
            let mut wait = if self.polls[at.site.0 as usize] { Wait::Flag } else { Wait::No };
            self.detector.read(at, address, len, &mut wait);
        }
        if self.detector.has_conflicts() {
            self.note_races();
        }
    }
}
