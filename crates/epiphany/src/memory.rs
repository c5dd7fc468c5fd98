//! Simulated memory, and the marks that make a write to it special.

use std::{
    cell::Cell,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    ptr::{self, NonNull},
    sync::Arc,
};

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

/// Zeroed pages from the operating system, which cost nothing until they are written.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
    file: Option<OwnedFd>,
}

// SAFETY: a mapping only owns its pages, and gives out nothing but their address.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn private(len: usize) -> io::Result<Self> {
        Self::map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, None)
    }

    /// Pages that another process can map as well, through [`Mapping::file`].
    pub fn shared(len: usize) -> io::Result<Self> {
        let file = nameless_file()?;
        file.set_len(len as u64)?;
        Self::map(len, libc::MAP_SHARED, Some(file.into()))
    }

    fn map(len: usize, flags: libc::c_int, file: Option<OwnedFd>) -> io::Result<Self> {
        let fd = file.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: with no address given, the call cannot disturb an existing mapping.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, fd, 0) };
        match NonNull::new(start.cast()) {
            Some(pointer) if start != libc::MAP_FAILED => Ok(Self { start: pointer, len, file }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Read-only pages that hold `code` and can be executed.
    pub fn executable(code: &[u8]) -> io::Result<Self> {
        let mapping = Self::private(code.len())?;
        // SAFETY: the mapping is new, writable and as long as `code`.
        let status = unsafe {
            ptr::copy_nonoverlapping(code.as_ptr(), mapping.start(), code.len());
            #[cfg(not(target_arch = "x86_64"))]
            __clear_cache(mapping.start(), mapping.start().add(code.len()));
            libc::mprotect(mapping.start().cast(), code.len(), libc::PROT_READ | libc::PROT_EXEC)
        };
        if status == 0 { Ok(mapping) } else { Err(io::Error::last_os_error()) }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn file(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe extern "C" {
    /// Makes newly written code visible to the host's instruction fetch.
    fn __clear_cache(start: *mut u8, end: *mut u8);
}

#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<std::fs::File> {
    use std::os::fd::FromRawFd;
    // SAFETY: the name is a valid C string, and a descriptor just created has no other owner.
    unsafe {
        match libc::memfd_create(c"corefield-board".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            fd => Ok(std::fs::File::from_raw_fd(fd)),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<std::fs::File> {
    Err(io::Error::other("sharing the board's memory with a host program needs Linux"))
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `mmap` returned, and its users hold the mapping alive.
        unsafe { libc::munmap(self.start().cast(), self.len) };
    }
}

/// The two tables of stamps, which say in which slice a core last used each word of its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stamps {
    Loads,
    Stores,
}

impl Stamps {
    /// How far the table lies from the data of a memory of `size` bytes.
    #[inline]
    pub fn distance(self, size: u32) -> usize {
        2 * size as usize + self as usize * (size as usize / 4)
    }
}

/// One memory of the board: `size` bytes of data, then one byte of [`mark`]s for each. A core's own
/// memory is followed by its [`Stamps`], with a byte for each word.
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
    /// A bit for each 512 bytes, going round, in which this handle has ever set a mark.
    marked: Cell<u64>,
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
        Self {
            data,
            base,
            size,
            stamped: base == 0,
            marked: Cell::new(0),
            _mapping: Arc::clone(mapping),
        }
    }

    /// The bytes of its mapping that a memory takes.
    pub fn extent(base: u32, size: u32) -> usize {
        2 * size as usize + if base == 0 { size as usize / 2 } else { 0 }
    }

    /// The data, for translated code.
    pub fn data(&self) -> *mut u8 {
        self.data
    }

    #[inline]
    pub fn contains(&self, address: u32, len: u32) -> bool {
        u64::from(address.wrapping_sub(self.base)) + u64::from(len) <= self.size.into()
    }

    /// A pointer to `len` bytes of data, whose marks lie `size` bytes further on.
    #[inline]
    fn at(&self, address: u32, len: usize) -> *mut u8 {
        let offset = address.wrapping_sub(self.base) as usize;
        assert!(offset + len <= self.size as usize);
        self.data.wrapping_add(offset)
    }

    fn marks_at(&self, address: u32, len: usize) -> *mut u8 {
        self.at(address, len).wrapping_add(self.size as usize)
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

    /// Writes `bytes`, whatever their marks.
    pub fn write(&self, address: u32, bytes: &[u8]) {
        // SAFETY: `at` checked the range, and no reference points into the mapping.
        unsafe {
            self.at(address, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    /// The marks of 1, 2, 4 or 8 bytes, combined.
    #[inline]
    pub fn item_marks(&self, address: u32, size: u8) -> u8 {
        // SAFETY: `marks_at` checked the range.
        let marks = unsafe { read(self.marks_at(address, size.into()), size) };
        if marks == 0 { 0 } else { marks.to_le_bytes().into_iter().fold(0, |all, mark| all | mark) }
    }

    /// Whether an aligned item of a core's own memory has any mark. This mostly spares the host
    /// the cache line that holds them.
    #[inline]
    pub fn is_marked(&self, address: u32, size: u8) -> bool {
        self.marked.get().rotate_right(address >> 9) & 1 != 0 && self.item_marks(address, size) != 0
    }

    /// The marks of `len` bytes, combined.
    pub fn marks(&self, address: u32, len: usize) -> u8 {
        let marks = self.marks_at(address, len);
        // SAFETY: `marks_at` checked the range.
        (0..len).fold(0, |all, index| all | unsafe { marks.add(index).read() })
    }

    /// A pointer to the stamps of the words that hold `len` bytes, and the number of those words.
    #[inline]
    fn stamps_at(&self, table: Stamps, address: u32, len: usize) -> (*mut u8, usize) {
        let (start, end) = (address as usize, address as usize + len);
        assert!(self.stamped && end <= self.size as usize);
        (self.data.wrapping_add(table.distance(self.size) + start / 4), end.div_ceil(4) - start / 4)
    }

    /// Stamps the words that hold 1 to 8 bytes, which may be at most two.
    #[inline]
    pub fn stamp(&self, table: Stamps, address: u32, len: u8, stamp: u8) {
        let (first, words) = self.stamps_at(table, address, len.max(1).into());
        // SAFETY: `stamps_at` checked the range, which holds at least one word.
        unsafe {
            first.write(stamp);
            first.add(words - 1).write(stamp);
        }
    }

    /// The highest stamp of the words that hold `len` bytes.
    #[inline]
    pub fn latest_stamp(&self, table: Stamps, address: u32, len: usize) -> u8 {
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
        let (loads, _) = self.stamps_at(Stamps::Loads, address, size.into());
        let (stores, last) = (self.size as usize / 4, usize::from(size / 8));
        // SAFETY: `stamps_at` checked the range, and the table of stores follows that of loads.
        let at = |index: usize| unsafe { loads.add(index).read() };
        at(0).max(at(last)).max(at(stores)).max(at(stores + last))
    }

    pub fn clear_stamps(&self) {
        for table in [Stamps::Loads, Stamps::Stores] {
            let (first, words) = self.stamps_at(table, 0, self.size as usize);
            // SAFETY: `stamps_at` checked the range.
            unsafe { first.write_bytes(0, words) };
        }
    }

    /// Sets or clears `mark` on `len` bytes.
    pub fn set_mark(&self, address: u32, len: usize, mark: u8, on: bool) {
        let marks = self.marks_at(address, len);
        for index in 0..len {
            self.marked.update(|pages| pages | 1u64.rotate_left((address + index as u32) >> 9));
            // SAFETY: `marks_at` checked the range.
            unsafe { *marks.add(index) = *marks.add(index) & !mark | if on { mark } else { 0 } };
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
