//! Keeps this process's standard streams for the editor alone.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read},
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

/// The most output that one event carries.
const MAX_EVENT_BYTES: u64 = 1 << 20;

/// Puts `file` in the place of a standard stream, and returns the stream.
pub fn divert(stream: BorrowedFd, file: &File) -> io::Result<File> {
    let own = stream.try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and stay so.
    if unsafe { libc::dup2(file.as_raw_fd(), stream.as_raw_fd()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(own.into())
}

/// What guests, host programs and the simulator write to a stream. A pipe could fill and block them.
pub struct Capture {
    file: File,
    /// The start of a character whose end is yet to come.
    unfinished: Vec<u8>,
}

impl Capture {
    /// Also returns the stream as it was.
    pub fn new(stream: impl AsFd) -> io::Result<(Self, File)> {
        let named = tempfile::NamedTempFile::new()?;
        let own = divert(stream.as_fd(), &OpenOptions::new().append(true).open(named.path())?)?;
        Ok((Self { file: named.into_file(), unfinished: Vec::new() }, own))
    }

    /// Some of what has been written since the last call, unless that is nothing.
    pub fn take(&mut self) -> io::Result<Option<String>> {
        let mut bytes = std::mem::take(&mut self.unfinished);
        (&self.file).take(MAX_EVENT_BYTES).read_to_end(&mut bytes)?;
        let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) {
            self.unfinished = bytes.split_off(bytes.len() - tail.len());
        }
        Ok((!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned()))
    }
}
