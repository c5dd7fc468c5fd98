//! Gathers a task's loads and stores into a few long accesses for the race detector.
//!
//! Between two of its signals or waits, nothing orders a task against the others. So only its first
//! read and its first write of each byte in that stretch matter, and neighbouring ones from one line
//! count as one. A filter with a byte for each byte of memory picks those out.

use std::ops::Range;

use corefield_observe::check::{At, Location, WRITTEN};

use super::{Checker, Taint, taint::WIDTH};
use crate::fault::Line;

/// A loop that polls reads no more than this many places in a turn.
const MOST_POLLED: usize = 16;

/// The filter's bits: in this stretch the task has touched the byte, has stored to it, and has found
/// that shadow memory counts it as written.
const TOUCHED: u8 = 1;
const STORED: u8 = 2;
const CLEAN: u8 = 4;

/// Who makes an access, when and where.
#[derive(Clone, Copy)]
pub(crate) struct Issued {
    pub core: usize,
    pub cycle: u64,
    pub line: Line,
}

/// Consecutive bytes that one line has read or written.
#[derive(Clone, Copy)]
pub(super) struct Run {
    writes: bool,
    location: Location,
    address: u32,
    end: u32,
    /// The position of its last part in program order.
    order: u32,
    cycle: u64,
}

impl Run {
    /// Its location and its direction as one number, which is quick to sort by.
    fn kind(&self) -> u64 {
        self.location.0 << 1 | u64::from(self.writes)
    }
}

impl Checker {
    #[inline(always)]
    fn filter_at(&self, address: u32) -> u128 {
        let mut bytes = [0; WIDTH];
        self.filter.read(address as usize, &mut bytes);
        u128::from_le_bytes(bytes)
    }

    /// Stores only `len` bytes, since a wider store would hold up the next, overlapping, load.
    #[inline(always)]
    fn set_filter(&self, address: u32, len: u32, bits: u128) {
        let (address, bytes) = (address as usize, bits.to_le_bytes());
        match len as usize {
            4 => self.filter.write(address, &bytes[..4]),
            8 => self.filter.write(address, &bytes[..8]),
            WIDTH => self.filter.write(address, &bytes),
            len => self.filter.write(address, &bytes[..len]),
        }
    }

    /// Makes the next access to these bytes ask shadow memory whether they are written.
    pub(super) fn forget_cleanness(&self, addresses: Range<usize>) {
        self.filter.clear_bits(addresses, CLEAN);
    }

    /// A load of up to a register's width. Returns the taint of its value.
    #[inline(always)]
    pub fn load(&mut self, issued: Issued, address: u32, len: u32) -> Taint {
        let (state, all) = (self.filter_at(address), repeat(TOUCHED | CLEAN, len));
        if state & all == all {
            return Taint::NONE;
        }
        self.set_filter(address, len, state | all);
        if !state & repeat(TOUCHED, len) != 0 {
            self.log(issued, false, address, len);
        }
        match self.detector.shadow.is_written(address, len) {
            true => Taint::NONE,
            false => self.taint_of(issued, address, len),
        }
    }

    #[cold]
    fn taint_of(&mut self, issued: Issued, address: u32, len: u32) -> Taint {
        self.set_filter(address, len, self.filter_at(address) & !repeat(CLEAN, len));
        let at = self.at(issued);
        let unwritten = self.unwritten(at, "reads", address, len).into_iter();
        unwritten.fold(Taint::NONE, |taint, (byte, tag)| taint | Taint::of_byte(byte, tag))
    }

    /// A store of up to a register's width, of a value with this taint.
    #[inline(always)]
    pub fn store(&mut self, issued: Issued, address: u32, len: u32, taint: Taint) {
        self.last_store = Some((issued, address, len));
        let (state, all) = (self.filter_at(address), repeat(TOUCHED | STORED | CLEAN, len));
        if state & all != all {
            self.set_filter(address, len, all);
            if !state & repeat(STORED, len) != 0 {
                self.log(issued, true, address, len);
            }
            if !state & repeat(CLEAN, len) != 0 && !self.detector.shadow.is_written(address, len) {
                self.detector.shadow.fill(address, len, WRITTEN);
            }
        }
        if let Some(tag) = taint.origin(u32::MAX) {
            self.set_filter(address, len, repeat(TOUCHED | STORED, len));
            let tainted = (0..len).filter(|&byte| taint.has(byte as usize));
            tainted.for_each(|byte| self.detector.shadow.fill(address + byte, 1, tag));
        }
    }

    #[inline(always)]
    fn log(&mut self, Issued { line, cycle, .. }: Issued, writes: bool, address: u32, len: u32) {
        let (end, order) = (address + len, self.logged);
        self.logged = order.saturating_add(1);
        // Loops often walk two or three buffers side by side.
        let goes_on = |run: &&mut Run| {
            (run.end, run.writes) == (address, writes)
                && self.lines[run.location.0 as usize] == line
        };
        if let Some(run) = self.log.iter_mut().rev().take(4).find(goes_on) {
            return (run.end, run.order) = (end, order);
        }
        let location = self.location(line);
        self.log.push(Run { writes, location, address, end, order, cycle });
    }

    /// Ends a stretch, and hands the detector what `core` has done in it. If the core now `pauses`,
    /// its last reads may turn out to poll.
    pub fn flush(&mut self, core: usize, pauses: bool) {
        if self.log.is_empty() {
            return;
        }
        let mut log = std::mem::take(&mut self.log);
        self.find_polls(core, &log, pauses);
        log.sort_unstable_by_key(|run| (run.kind() << 32) | u64::from(run.address));
        log.dedup_by(|next, last| {
            let goes_on = last.kind() == next.kind() && next.address <= last.end;
            if goes_on {
                (last.end, last.order) = (last.end.max(next.end), last.order.max(next.order));
                last.cycle = last.cycle.min(next.cycle);
            }
            goes_on
        });
        // A flag is read before the data that it guards, and written after it.
        log.sort_unstable_by_key(|run| (!self.polls.contains(&run.location), run.order));
        for Run { writes, location, address, end, cycle, .. } in log.drain(..) {
            self.filter.fill(address as usize..end as usize, 0);
            let at = At { actor: self.cores[core].actor, cycle, location };
            self.check_races(at, writes, address, end - address);
            let tile = (address >> self.tile_shift) as usize;
            if let Some(last) = self.cores[core].last_in_tile.get_mut(tile) {
                *last = Some((location, address));
            }
        }
        // Its first write of a flag may have come before the data.
        if let Some((issued, address, len)) = self.last_store.take() {
            let at = self.at(issued);
            self.check_races(at, true, address, len);
        }
        (self.log, self.logged) = (log, 0);
    }

    /// A line polls if it reads a place, the task pauses without having written, and it reads again.
    fn find_polls(&mut self, core: usize, log: &[Run], pauses: bool) {
        let recent = &mut self.cores[core].reads_before_pause;
        for read in log.iter().take(MOST_POLLED).take_while(|run| !run.writes) {
            if recent.repeats(&(read.location, read.address), &()) {
                self.polls.declare(read.location);
            }
        }
        recent.forget();
        let last_reads = log.iter().rev().take_while(|run| pauses && !run.writes).take(MOST_POLLED);
        last_reads.for_each(|read| _ = recent.0.insert((read.location, read.address), ()));
    }
}

/// `bits` in each of the first `len` bytes.
#[inline(always)]
fn repeat(bits: u8, len: u32) -> u128 {
    u128::from_le_bytes([bits; WIDTH]) >> (8 * (WIDTH as u32 - len))
}
