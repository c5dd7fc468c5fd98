//! Keeps this process's standard streams for the editor alone.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read},
};

/// The most output that one event carries.
const MAX_EVENT_BYTES: u64 = 1 << 20;

/// What guests, host programs and the simulator write to a stream. A pipe could fill and block them.
pub struct Capture {
    file: File,
    /// The start of a character whose end is yet to come.
    unfinished: Vec<u8>,
}

impl Capture {
    /// Captures the stream that `redirect` points at a file.
    pub fn new(redirect: fn(File) -> rustix::io::Result<()>) -> io::Result<Self> {
        let named = tempfile::NamedTempFile::new()?;
        redirect(OpenOptions::new().append(true).open(named.path())?)?;
        Ok(Self { file: named.into_file(), unfinished: Vec::new() })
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
