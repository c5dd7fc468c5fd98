//! Whether a host has used a mapped pointer.
//!
//! The library keeps the `.base` pointers in mappings of their own, which it never touches. The
//! kernel enters a page there only when the program first uses it, even as a system call's buffer.

use std::{fs, io};

/// The board's shared memory, as it shows in another process's list of mappings.
#[derive(Clone, Copy)]
pub(crate) struct SharedFile {
    pub inode: u64,
    /// The library's own mapping is this long. The others are shorter.
    pub size: u64,
}

impl SharedFile {
    pub fn is_touched_by(self, process: i32) -> io::Result<bool> {
        let mappings = fs::read(format!("/proc/{process}/smaps"))?;
        Ok(self.is_touched_in(&String::from_utf8_lossy(&mappings)))
    }

    fn is_touched_in(self, mappings: &str) -> bool {
        let mut is_public = false;
        mappings.lines().any(|line| {
            if let Some(resident) = line.strip_prefix("Rss:") {
                return is_public && resident.trim() != "0 kB";
            }
            // A mapping's first line starts with its address, and the rest with a capital.
            if !line.starts_with(|letter: char| letter.is_ascii_uppercase()) {
                is_public = self.is_public_mapping(line).unwrap_or(false);
            }
            false
        })
    }

    fn is_public_mapping(self, line: &str) -> Option<bool> {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let size = u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?;
        let inode: u64 = fields.nth(3)?.parse().ok()?;
        Some(inode == self.inode && size < self.size && fields.next()?.starts_with("/memfd:"))
    }
}
