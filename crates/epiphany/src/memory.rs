//! Simulated memory, and the marks that make a write to it special.

use std::sync::Arc;

use corefield_native::Mapping;

/// Reasons for which a write to a byte needs more than storing it.
pub(crate) mod mark {
    /// The byte is part of code that was translated.
    pub const CODE: u8 = 1;
    /// Another core is parked until the byte changes.
    pub const WATCHED: u8 = 2;
    /// The byte is on a page that MEMPROTECT makes read-only.
    pub const PROTECTED: u8 = 4;
    /// The byte is code that the checker may read at any time, so it is never stored ahead of time.
    pub const CHECKED: u8 = 8;
}

/// The bits of an item of `size` bytes.
#[inline(always)]
pub(crate) fn item_mask(size: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(size))
}

/// The tables that have a byte for each word of a memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WordTable {
    /// The marks of its bytes, combined. Translated code tests this and not the marks,
    /// since it takes a quarter of the room in the host's cache.
    Marked,
    /// The stamps, which say in which slice a core last loaded the word, and last stored to it.
    Loads,
    Stores,
}

impl WordTable {
    /// How far the table lies from the data of a memory of `size` bytes.
    #[inline]
    pub fn distance(self, size: u32) -> usize {
        size as usize + self as usize * (size as usize / 4)
    }
}

/// One memory of the board: `size` bytes of data, then its [`WordTable`]s, and then one byte of
/// [`mark`]s for each of data. Only a core's own memory has the tables of stamps.
///
/// A host process may write the data at any time, so no reference to it is ever formed. Every
/// method checks its range and panics outside it; callers decode addresses first.
#[derive(Clone)]
pub(crate) struct Ram {
    data: *mut u8,
    /// The address at which the core that uses it sees the first byte.
    pub base: u32,
    pub size: u32,
    stamped: bool,
    _mapping: Arc<Mapping>,
}

// SAFETY: it keeps its mapping alive. Only flat memory has two handles that write, on a board with
// one core, which never runs on two threads at once. A `MemoryView` reads while no core is running.
unsafe impl Send for Ram {}

impl Ram {
    /// The memory whose data starts `position` bytes into `mapping`. A core's own has `base` 0.
    pub fn new(mapping: &Arc<Mapping>, position: usize, base: u32, size: u32) -> Self {
        assert!(position + Self::extent(base, size) <= mapping.len && size.is_multiple_of(8));
        let data = mapping.start().wrapping_add(position);
        Self { data, base, size, stamped: base == 0, _mapping: Arc::clone(mapping) }
    }

    /// The bytes of its mapping that a memory takes.
    pub fn extent(base: u32, size: u32) -> usize {
        WordTable::Loads.distance(size)
            + size as usize
            + if base == 0 { size as usize / 2 } else { 0 }
    }

    /// The data, for translated code.
    pub fn data(&self) -> *mut u8 {
        self.data
    }

    #[inline]
    pub fn contains(&self, address: u32, len: u32) -> bool {
        u64::from(address.wrapping_sub(self.base)) + u64::from(len) <= self.size.into()
    }

    /// A pointer to `len` bytes of data.
    #[inline]
    fn at(&self, address: u32, len: usize) -> *mut u8 {
        let offset = address.wrapping_sub(self.base) as usize;
        assert!(offset + len <= self.size as usize);
        self.data.wrapping_add(offset)
    }

    fn marks_at(&self, address: u32, len: usize) -> *mut u8 {
        self.at(address, len).wrapping_add(Self::extent(self.base, self.size) - self.size as usize)
    }

    /// Reads 1, 2, 4 or 8 bytes.
    #[inline]
    pub fn load(&self, address: u32, size: u8) -> u64 {
        // SAFETY: `at` checked the range.
        unsafe { read(self.at(address, size.into()), size) }
    }

    /// The same for an aligned item, with no branch on its size.
    #[inline(always)]
    pub fn load_aligned(&self, address: u32, size: u8) -> u64 {
        self.load(address & !7, 8) >> (address % 8 * 8) & item_mask(size)
    }

    /// Writes 1, 2, 4 or 8 bytes, whatever their marks.
    #[inline]
    pub fn store(&self, address: u32, size: u8, value: u64) {
        let pointer = self.at(address, size.into());
        // SAFETY: `at` checked the range, and no arm writes more than `size` bytes.
        unsafe {
            match size {
                8 => pointer.cast::<u64>().write_unaligned(value.to_le()),
                4 => pointer.cast::<u32>().write_unaligned((value as u32).to_le()),
                2 => pointer.cast::<u16>().write_unaligned((value as u16).to_le()),
                1 => pointer.write(value as u8),
                _ => unreachable!("an item is 1, 2, 4 or 8 bytes"),
            }
        }
    }

    pub fn read(&self, address: u32, bytes: &mut [u8]) {
        // SAFETY: `at` checked the range, and no reference points into the mapping.
        unsafe {
            self.at(address, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len())
        }
    }

    /// Whether it holds `bytes` at `address`.
    pub fn holds(&self, address: u32, bytes: &[u8]) -> bool {
        let mut copy = [0; 256];
        bytes.chunks(copy.len()).zip((address..).step_by(copy.len())).all(|(part, address)| {
            self.read(address, &mut copy[..part.len()]);
            copy[..part.len()] == *part
        })
    }

    /// Writes `bytes`, whatever their marks.
    pub fn write(&self, address: u32, bytes: &[u8]) {
        // SAFETY: `at` checked the range, and no reference points into the mapping.
        unsafe {
            self.at(address, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    /// Writes `len` bytes of another memory, from its address `from` on, whatever their marks.
    pub fn copy_from(&self, address: u32, other: &Self, from: u32, len: usize) {
        // SAFETY: `at` checked both ranges, and no reference points into the mapping.
        unsafe { self.at(address, len).copy_from(other.at(from, len), len) }
    }

    /// The marks of 1, 2, 4 or 8 bytes, combined.
    #[inline]
    pub fn item_marks(&self, address: u32, size: u8) -> u8 {
        // SAFETY: `marks_at` checked the range.
        let marks = unsafe { read(self.marks_at(address, size.into()), size) };
        if marks == 0 { 0 } else { marks.to_le_bytes().into_iter().fold(0, |all, mark| all | mark) }
    }

    /// The entry in [`WordTable::Marked`] of the first of `len` bytes.
    #[inline(always)]
    fn marked_at(&self, address: u32, len: usize) -> *mut u8 {
        let offset = self.at(address, len).addr() - self.data.addr();
        self.data.wrapping_add(WordTable::Marked.distance(self.size) + offset / 4)
    }

    /// The marks of the word that holds the byte at `address`, combined.
    #[inline(always)]
    pub fn word_marks(&self, address: u32) -> u8 {
        // SAFETY: `marked_at` checks the range.
        unsafe { self.marked_at(address, 1).read() }
    }

    /// Whether the words that hold an aligned item have any mark.
    #[inline(always)]
    pub fn is_marked(&self, address: u32, size: u8) -> bool {
        let first = self.marked_at(address, size.into());
        // SAFETY: `marked_at` checked the range, of which a doubleword has two entries.
        unsafe { first.read() | first.add(usize::from(size / 8)).read() != 0 }
    }

    /// The marks of `len` bytes, combined.
    pub fn marks(&self, address: u32, len: usize) -> u8 {
        let marks = self.marks_at(address, len);
        // SAFETY: `marks_at` checked the range.
        (0..len).fold(0, |all, index| all | unsafe { marks.add(index).read() })
    }

    /// A pointer to the stamps of the words that hold `len` bytes, and the number of those words.
    #[inline]
    fn stamps_at(&self, table: WordTable, address: u32, len: usize) -> (*mut u8, usize) {
        let (start, end) = (address as usize, address as usize + len);
        assert!(self.stamped && end <= self.size as usize);
        (self.data.wrapping_add(table.distance(self.size) + start / 4), end.div_ceil(4) - start / 4)
    }

    /// Stamps the words that hold 1 to 8 bytes, which may be at most two.
    #[inline]
    pub fn stamp(&self, table: WordTable, address: u32, len: u8, stamp: u8) {
        let (first, words) = self.stamps_at(table, address, len.max(1).into());
        // SAFETY: `stamps_at` checked the range, which holds at least one word.
        unsafe {
            first.write(stamp);
            first.add(words - 1).write(stamp);
        }
    }

    /// The highest stamp of the words that hold `len` bytes.
    #[inline]
    pub fn latest_stamp(&self, table: WordTable, address: u32, len: usize) -> u8 {
        let (first, words) = self.stamps_at(table, address, len);
        // SAFETY: `stamps_at` checked the range.
        let at = |index: usize| unsafe { first.add(index).read() };
        match words {
            1 | 2 => at(0).max(at(words - 1)),
            _ => (0..words).map(at).max().unwrap_or(0),
        }
    }

    /// The highest stamp of an aligned item, in either table.
    #[inline(always)]
    pub fn latest_item_stamp(&self, address: u32, size: u8) -> u8 {
        let (loads, _) = self.stamps_at(WordTable::Loads, address, size.into());
        let (stores, last) = (self.size as usize / 4, usize::from(size / 8));
        // SAFETY: `stamps_at` checked the range, and the table of stores follows that of loads.
        let at = |index: usize| unsafe { loads.add(index).read() };
        at(0).max(at(last)).max(at(stores)).max(at(stores + last))
    }

    pub fn clear_stamps(&self) {
        for table in [WordTable::Loads, WordTable::Stores] {
            let (first, words) = self.stamps_at(table, 0, self.size as usize);
            // SAFETY: `stamps_at` checked the range.
            unsafe { first.write_bytes(0, words) };
        }
    }

    /// Sets or clears `mark` on `len` bytes.
    pub fn set_mark(&self, address: u32, len: usize, mark: u8, on: bool) {
        let marks = self.marks_at(address, len);
        for index in 0..len {
            // SAFETY: `marks_at` checked the range.
            unsafe { *marks.add(index) = *marks.add(index) & !mark | if on { mark } else { 0 } };
        }
        let start = address as usize;
        for word in (start & !3..start + len).step_by(4).map(|word| word as u32) {
            // SAFETY: `marked_at` checks the range.
            unsafe { self.marked_at(word, 4).write(self.item_marks(word, 4)) };
        }
    }
}

/// # Safety
/// `pointer` must be valid for `size` bytes.
#[inline]
unsafe fn read(pointer: *const u8, size: u8) -> u64 {
    // SAFETY: no arm reads more than `size` bytes.
    unsafe {
        match size {
            8 => u64::from_le(pointer.cast::<u64>().read_unaligned()),
            4 => u32::from_le(pointer.cast::<u32>().read_unaligned()).into(),
            2 => u16::from_le(pointer.cast::<u16>().read_unaligned()).into(),
            1 => pointer.read().into(),
            _ => unreachable!("an item is 1, 2, 4 or 8 bytes"),
        }
    }
}
