//! The host's console and files, as the system calls of simulated programs use them.
//!
//! A call returns what newlib expects of it. `node` numbers the calling core, and each core has
//! descriptors of its own. A journal of the calls lets a debugger repeat a run without touching
//! the files again.

mod errno;
mod files;

use std::{io, path::PathBuf};

pub use errno::Errno;
pub use files::FileStatus;
use files::Files;

/// A granted folder that cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("--dir {}: {}", .0.display(), .1)]
pub struct FolderError(PathBuf, io::Error);

/// The result of a call, and the bytes that it gave.
type Answer = Result<(u32, Vec<u8>), Errno>;

/// The console and files of a board's guests, with the journal of their use if one is kept.
pub struct System {
    files: Files,
    /// Where standard input comes from, if the debugger supplies it.
    input: Option<Files>,
    journal: Option<Vec<Answer>>,
    /// How many calls this run has made. Those in the journal are answered from it.
    calls: usize,
}

impl System {
    /// Lets guests use what lies under the `granted` folders.
    pub fn new(granted: &[PathBuf]) -> Result<Self, FolderError> {
        Ok(Self { files: Files::new(granted)?, input: None, journal: None, calls: 0 })
    }

    /// The journal's answer to the next call, if it has one.
    fn replayed(&mut self) -> Option<Answer> {
        self.calls += 1;
        self.journal.as_ref()?.get(self.calls - 1).cloned()
    }

    fn plain(&mut self, call: impl FnOnce(&mut Files) -> Result<u32, Errno>) -> Result<u32, Errno> {
        Ok(self.answer(|files| Ok((call(files)?, Vec::new())))?.0)
    }

    fn answer(&mut self, call: impl FnOnce(&mut Files) -> Answer) -> Answer {
        self.replayed().unwrap_or_else(|| {
            let answer = call(&mut self.files);
            self.journal.iter_mut().for_each(|journal| journal.push(answer.clone()));
            answer
        })
    }

    fn status(
        &mut self,
        call: impl FnOnce(&mut Files) -> Result<FileStatus, Errno>,
    ) -> Result<FileStatus, Errno> {
        let (size, mode) =
            self.answer(|files| call(files).map(|it| (it.size, it.mode.to_le_bytes().to_vec())))?;
        Ok(FileStatus { size, mode: u32::from_le_bytes(mode.try_into().unwrap_or_default()) })
    }

    /// Opens a file, with newlib's `flags`.
    pub fn open(&mut self, node: usize, path: &[u8], flags: u32) -> Result<u32, Errno> {
        self.plain(|files| files.open(node, path, flags))
    }

    /// Closes a descriptor.
    pub fn close(&mut self, node: usize, file: u32) -> Result<u32, Errno> {
        self.plain(|files| files.close(node, file))
    }

    /// Reads a file, or at most a line of the console.
    pub fn read(&mut self, node: usize, file: u32, buffer: &mut [u8]) -> Result<u32, Errno> {
        let mut input = self.input.take();
        let answer = self.answer(|files| {
            let count =
                input.as_mut().filter(|_| file == 0).unwrap_or(files).read(node, file, buffer)?;
            Ok((count, buffer[..count as usize].to_vec()))
        });
        self.input = input;
        let (_, bytes) = answer?;
        let count = bytes.len().min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        Ok(count as u32)
    }

    /// Writes all of `bytes`.
    pub fn write(&mut self, node: usize, file: u32, bytes: &[u8]) -> Result<u32, Errno> {
        self.plain(|files| files.write(node, file, bytes))
    }

    /// Moves a file's position, as `lseek` does.
    pub fn seek(&mut self, node: usize, file: u32, offset: i32, whence: u32) -> Result<u32, Errno> {
        self.plain(|files| files.seek(node, file, offset, whence))
    }

    /// Removes a file.
    pub fn unlink(&mut self, path: &[u8]) -> Result<u32, Errno> {
        self.plain(|files| files.unlink(path))
    }

    /// Makes a hard link.
    pub fn link(&mut self, old: &[u8], new: &[u8]) -> Result<u32, Errno> {
        self.plain(|files| files.link(old, new))
    }

    /// The type and size of an open file.
    pub fn file_status(&mut self, node: usize, file: u32) -> Result<FileStatus, Errno> {
        self.status(|files| files.file_status(node, file))
    }

    /// The type and size of the file at `path`.
    pub fn path_status(&mut self, path: &[u8]) -> Result<FileStatus, Errno> {
        self.status(|files| files.path_status(path))
    }

    /// Takes the console from the process: guests read `input`, and their output is kept.
    pub fn capture(&mut self, input: &[u8]) {
        self.files.capture(input);
    }

    /// The output that has been kept since the last call of this.
    pub fn take_output(&mut self) -> Vec<u8> {
        self.files.take_output()
    }

    /// Closes all of a core's files.
    pub fn close_files_of(&mut self, node: usize) {
        self.files.close_files_of(node);
    }

    /// Gives the guests these bytes as their standard input, and leaves their output as it is.
    pub fn set_input(&mut self, bytes: &[u8]) {
        self.input.insert(Files::default()).capture(bytes);
    }

    /// Keeps a journal of the calls that follow.
    pub fn keep_journal(&mut self) {
        self.journal.get_or_insert_default();
    }

    /// Takes over the journal and the open files of an `earlier` run of the same programs. Until
    /// this run has caught up, its output is dropped and its input is repeated.
    pub fn replay(&mut self, earlier: &mut Self) {
        std::mem::swap(self, earlier);
        self.calls = 0;
    }

    /// Drops the rest of the journal, because the run is to take another course.
    pub fn truncate_journal(&mut self) {
        self.journal.iter_mut().for_each(|journal| journal.truncate(self.calls));
    }
}
