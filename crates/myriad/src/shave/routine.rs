//! Subroutines that are scheduled once.
//!
//! A routine starts and ends with an empty pipeline, and its operations do not depend on its data.
//! So every call with the same arguments takes the same cycles, and asks the same of each unit and
//! of each RAM tile. The first call issues the operations and notes those counts. A later call may
//! add the counts again, and have the host compute the data in bulk, or not at all if only cycles
//! are wanted. No call takes that shortcut while a checker or a profiler watches.

use std::{cell::RefCell, hash::Hash, ops::Range, slice};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Shave;
use crate::{Buffer, register::Tag};

/// What a SHAVE has done, or the difference between two such readings.
#[derive(Clone)]
struct Counts {
    cycles: u64,
    issued: [u64; 5],
    flops: u64,
    accesses: u64,
    /// The words asked of each RAM tile of its own slice.
    traffic: SmallVec<[u32; 4]>,
}

/// Where a buffer lies in a SHAVE's slice, as far as that can change a routine's traffic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Placement {
    WithinTile(u32),
    AcrossTiles { offset: u32 },
}

type Call<K> = (K, SmallVec<[Placement; 6]>);

/// The counts of the routines that have run, for any SHAVE of one chip.
#[doc(hidden)]
pub struct Routines<K>(RefCell<FxHashMap<Call<K>, Counts>>);

impl<K> Default for Routines<K> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

/// A SHAVE's slice of CMX, for the host to compute in.
#[doc(hidden)]
pub struct OwnSlice<'a> {
    start: usize,
    bytes: &'a mut [u8],
}

impl OwnSlice<'_> {
    #[inline]
    fn range<T>(&self, buffer: Buffer<T>) -> Range<usize> {
        let start = buffer.address - self.start;
        start..start + buffer.len * size_of::<T>()
    }

    /// The contents of a buffer, which must lie in the slice.
    #[inline]
    pub fn bytes<T>(&self, buffer: Buffer<T>) -> &[u8] {
        &self.bytes[self.range(buffer)]
    }

    /// The same, to be written.
    #[inline]
    pub fn bytes_mut<T>(&mut self, buffer: Buffer<T>) -> &mut [u8] {
        let range = self.range(buffer);
        &mut self.bytes[range]
    }
}

impl Shave {
    /// Calls a routine that keeps to this SHAVE's own slice and to its 32 vector registers.
    ///
    /// `key` must decide all that `operations` issues, and all its addresses but for the starts of
    /// `buffers`. `in_bulk` must leave the same bytes as `operations` would, or else change nothing
    /// and return false. A test must show both, against a chip on which
    /// [`Myriad::count_all_registers`](crate::Myriad::count_all_registers) turns the shortcut off.
    #[doc(hidden)]
    #[track_caller]
    pub fn routine<K: Hash + Eq, const COUNT: usize>(
        &mut self,
        known: &Routines<K>,
        key: K,
        buffers: [Buffer<u8>; COUNT],
        operations: impl FnOnce(&mut Self),
        in_bulk: impl FnOnce(&mut OwnSlice) -> bool,
    ) {
        self.call_or_return();
        let config = &self.shared.config;
        let (may_repeat, is_cycles_only) =
            (!config.is_observed && !config.counts_all_registers, config.is_cycles_only);
        let call = (key, buffers.iter().map(|&buffer| self.placement(buffer)).collect());
        let mut known = known.0.borrow_mut();
        match known.get(&call).filter(|_| may_repeat) {
            Some(counts) if is_cycles_only || in_bulk(&mut self.own_slice()) => self.repeat(counts),
            _ => {
                let before = self.counts();
                self.within_registers(operations);
                self.drain();
                known.insert(call, self.counts().since(&before));
            }
        }
        self.call_or_return();
    }

    /// A branch, after which no unit is busy.
    #[track_caller]
    fn call_or_return(&mut self) {
        self.branch(0, Tag::CONSTANT.taint, 0);
        self.drain();
    }

    fn drain(&mut self) {
        let units = self.slots.iter().map(|slot| slot.free);
        let all_free = units.fold(self.load_store_free.div_ceil(2), u64::max);
        self.processor.clock = self.processor.clock.max(all_free);
    }

    fn placement(&self, buffer: Buffer<u8>) -> Placement {
        let (offset, shift) =
            (buffer.address - self.slice_start, self.shared.config.cmx.tile_shift);
        match (offset + buffer.len.saturating_sub(1)) >> shift == offset >> shift {
            true => Placement::WithinTile((offset >> shift) as u32),
            false => Placement::AcrossTiles { offset: offset as u32 },
        }
    }

    fn own_tiles(&self) -> Range<usize> {
        let shift = self.shared.config.cmx.tile_shift;
        self.slice_start >> shift..(self.slice_start + self.slice_bytes) >> shift
    }

    fn own_slice(&mut self) -> OwnSlice<'_> {
        let first = self.shared.hardware.memory.as_ptr().wrapping_add(self.slice_start);
        // SAFETY: all of CMX lies within the memory, which is made of cells. Only the task being
        // polled can reach them, through this SHAVE, which stays borrowed while the bytes are.
        let bytes = unsafe { slice::from_raw_parts_mut(first, self.slice_bytes) };
        OwnSlice { start: self.slice_start, bytes }
    }

    fn counts(&self) -> Counts {
        Counts {
            cycles: self.processor.clock,
            issued: self.slots.map(|slot| slot.issued),
            flops: self.flops,
            accesses: self.processor.accesses,
            traffic: self.processor.tile_traffic[self.own_tiles()].into(),
        }
    }

    fn repeat(&mut self, counts: &Counts) {
        self.processor.clock += counts.cycles;
        self.slots.iter_mut().zip(counts.issued).for_each(|(slot, own)| slot.issued += own);
        self.flops += counts.flops;
        self.processor.accesses += counts.accesses;
        for (tile, &words) in self.own_tiles().zip(&counts.traffic) {
            let traffic = &mut self.processor.tile_traffic[tile];
            *traffic = traffic.wrapping_add(words);
        }
    }
}

impl Counts {
    fn since(mut self, earlier: &Self) -> Self {
        self.cycles -= earlier.cycles;
        self.issued.iter_mut().zip(earlier.issued).for_each(|(own, earlier)| *own -= earlier);
        self.flops -= earlier.flops;
        self.accesses -= earlier.accesses;
        let traffic = self.traffic.iter_mut().zip(&earlier.traffic);
        traffic.for_each(|(own, &earlier)| *own = own.wrapping_sub(earlier));
        self
    }
}
