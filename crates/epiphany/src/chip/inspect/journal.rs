//! A journal of system calls, so that a run can be replayed without touching the world again.

use std::path::PathBuf;

use super::Controls;
use crate::{
    Error,
    system::{Errno, FileStatus, System as Real},
};

/// The result of a call, and the bytes that it gave.
type Answer = Result<(u32, Vec<u8>), Errno>;

/// The console and files of a board's guests, with the journal of their use if one is kept.
pub(crate) struct System {
    real: Real,
    /// Where standard input comes from, if the debugger supplies it.
    input: Option<Real>,
    journal: Option<Vec<Answer>>,
    /// How many calls this run has made. Those in the journal are answered from it.
    calls: usize,
}

impl System {
    pub fn new(granted: &[PathBuf]) -> Result<Self, Error> {
        Ok(Self { real: Real::new(granted)?, input: None, journal: None, calls: 0 })
    }

    /// The journal's answer to the next call, if it has one.
    fn replayed(&mut self) -> Option<Answer> {
        self.calls += 1;
        self.journal.as_ref()?.get(self.calls - 1).cloned()
    }

    fn plain(&mut self, call: impl FnOnce(&mut Real) -> Result<u32, Errno>) -> Result<u32, Errno> {
        Ok(self.answer(|real| Ok((call(real)?, Vec::new())))?.0)
    }

    fn answer(&mut self, call: impl FnOnce(&mut Real) -> Answer) -> Answer {
        self.replayed().unwrap_or_else(|| {
            let answer = call(&mut self.real);
            self.journal.iter_mut().for_each(|journal| journal.push(answer.clone()));
            answer
        })
    }

    fn status(
        &mut self,
        call: impl FnOnce(&mut Real) -> Result<FileStatus, Errno>,
    ) -> Result<FileStatus, Errno> {
        let (size, mode) =
            self.answer(|real| call(real).map(|it| (it.size, it.mode.to_le_bytes().to_vec())))?;
        Ok(FileStatus { size, mode: u32::from_le_bytes(mode.try_into().unwrap_or_default()) })
    }

    pub fn open(&mut self, node: usize, path: &[u8], flags: u32) -> Result<u32, Errno> {
        self.plain(|real| real.open(node, path, flags))
    }

    pub fn close(&mut self, node: usize, file: u32) -> Result<u32, Errno> {
        self.plain(|real| real.close(node, file))
    }

    pub fn read(&mut self, node: usize, file: u32, buffer: &mut [u8]) -> Result<u32, Errno> {
        let mut input = self.input.take();
        let answer = self.answer(|real| {
            let count =
                input.as_mut().filter(|_| file == 0).unwrap_or(real).read(node, file, buffer)?;
            Ok((count, buffer[..count as usize].to_vec()))
        });
        self.input = input;
        let (_, bytes) = answer?;
        let count = bytes.len().min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        Ok(count as u32)
    }

    pub fn write(&mut self, node: usize, file: u32, bytes: &[u8]) -> Result<u32, Errno> {
        self.plain(|real| real.write(node, file, bytes))
    }

    pub fn seek(&mut self, node: usize, file: u32, offset: i32, whence: u32) -> Result<u32, Errno> {
        self.plain(|real| real.seek(node, file, offset, whence))
    }

    pub fn unlink(&mut self, path: &[u8]) -> Result<u32, Errno> {
        self.plain(|real| real.unlink(path))
    }

    pub fn link(&mut self, old: &[u8], new: &[u8]) -> Result<u32, Errno> {
        self.plain(|real| real.link(old, new))
    }

    pub fn file_status(&mut self, node: usize, file: u32) -> Result<FileStatus, Errno> {
        self.status(|real| real.file_status(node, file))
    }

    pub fn path_status(&mut self, path: &[u8]) -> Result<FileStatus, Errno> {
        self.status(|real| real.path_status(path))
    }

    pub fn capture(&mut self, input: &[u8]) {
        self.real.capture(input);
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        self.real.take_output()
    }

    pub fn close_files_of(&mut self, node: usize) {
        self.real.close_files_of(node);
    }
}

impl Controls<'_> {
    /// Gives the guests these bytes as their standard input.
    pub fn set_input(self, bytes: &[u8]) -> Result<(), Error> {
        self.0.system.input.insert(Real::new(&[])?).capture(bytes);
        Ok(())
    }

    /// Keeps a journal of system calls from now on.
    pub fn keep_journal(self) {
        self.0.system.journal.get_or_insert_default();
    }

    /// Takes over the journal and the open files of an `earlier` run of the same programs. Until
    /// this run has caught up, its output is dropped and its input is repeated.
    pub fn replay(self, earlier: &mut super::Board) {
        std::mem::swap(&mut self.0.system, &mut earlier.system);
        self.0.system.calls = 0;
    }

    /// Drops the rest of the journal, because the run will now take another course.
    pub fn forget_future(self) {
        let system = &mut self.0.system;
        system.journal.iter_mut().for_each(|journal| journal.truncate(system.calls));
    }
}
