//! Pages from the operating system, for simulated memories and for translated code.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    ptr,
};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

const WRITABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Zeroed pages from the operating system, which cost nothing until they are written.
pub struct Mapping {
    start: *mut u8,
    /// In bytes.
    pub len: usize,
    file: Option<OwnedFd>,
}

// SAFETY: a mapping only owns its pages, and gives out nothing but their address.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Pages of this process alone.
    pub fn private(len: usize) -> io::Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: with no address given, the call cannot disturb an existing mapping.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, WRITABLE, flags) }?;
        Ok(Self { start: start.cast(), len, file: None })
    }

    /// Pages that another process can map as well, through [`Mapping::file`].
    pub fn shared(len: usize) -> io::Result<Self> {
        let file = nameless_file()?;
        rustix::fs::ftruncate(&file, len as u64)?;
        // SAFETY: as for a private mapping.
        let start =
            unsafe { mm::mmap(ptr::null_mut(), len, WRITABLE, MapFlags::SHARED, &file, 0) }?;
        Ok(Self { start: start.cast(), len, file: Some(file) })
    }

    /// Read-only pages that hold `code` and can be executed.
    pub fn executable(code: &[u8]) -> io::Result<Self> {
        let mapping = Self::private(code.len())?;
        let access = MprotectFlags::READ | MprotectFlags::EXEC;
        // SAFETY: the mapping is new, writable and as long as `code`.
        unsafe {
            ptr::copy_nonoverlapping(code.as_ptr(), mapping.start, code.len());
            #[cfg(not(target_arch = "x86_64"))]
            __clear_cache(mapping.start, mapping.start.add(code.len()));
            mm::mprotect(mapping.start.cast(), code.len(), access)?;
        }
        Ok(mapping)
    }

    /// The first byte.
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// The file behind shared pages.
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
fn nameless_file() -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create("corefield-board", rustix::fs::MemfdFlags::CLOEXEC)?)
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<OwnedFd> {
    Err(io::Error::other("sharing the board's memory with a host program needs Linux"))
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `mmap` returned, and its users hold the mapping alive.
        _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}
