//! The host's console and files, as the system calls of simulated programs use them.
//!
//! A call returns what newlib expects of it. `node` numbers the calling core, and each core has
//! descriptors of its own. A journal of the calls lets a debugger repeat a run without touching
//! the files again.
//!
//! A guest reaches only what lies under a folder that the user granted. `cap-std` resolves each
//! path within its folder, so neither `..` nor a symbolic link leads out.

mod errno;

use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
    ffi::OsStr,
    io::{self, BufRead, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStrExt,
    path::{self, Path, PathBuf},
};

use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt};
pub use errno::Errno;
use rustix::fs::OFlags;

/// Descriptors 0 to 2 are the console.
const FIRST_FILE: u32 = 3;
const MAX_FILES_PER_CORE: u32 = 64;

/// A granted folder that cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("--dir {}: {}", .0.display(), .1)]
pub struct FolderError(PathBuf, io::Error);

/// What a guest learns of a file.
#[derive(Clone, Copy)]
pub struct FileStatus {
    /// Its type and permissions, as in `st_mode`.
    pub mode: u32,
    /// In bytes.
    pub size: u32,
}

impl From<Metadata> for FileStatus {
    fn from(metadata: Metadata) -> Self {
        let mode = if metadata.is_dir() { 0o040_755 } else { 0o100_644 };
        Self { mode, size: metadata.len().min(i32::MAX as u64) as u32 }
    }
}

/// The console and files of one chip's guests.
#[derive(Default)]
pub struct System {
    /// Each granted folder, with its absolute path.
    folders: Vec<(PathBuf, Dir)>,
    /// Open files, by node and descriptor.
    files: BTreeMap<(usize, u32), File>,
    /// The console's input and output, where they are not the process's own.
    input: Option<VecDeque<u8>>,
    output: Option<Vec<u8>>,
    /// The result of each call, if a journal is kept.
    journal: Option<Vec<Box<dyn Any + Send + Sync>>>,
    /// How many calls this run has made.
    calls: usize,
}

impl System {
    /// Lets guests use what lies under the `granted` folders.
    pub fn new(granted: &[PathBuf]) -> Result<Self, FolderError> {
        let open = |folder: &PathBuf| {
            let both = || {
                Ok((
                    path::absolute(folder)?,
                    Dir::open_ambient_dir(folder, cap_std::ambient_authority())?,
                ))
            };
            both().map_err(|cause| FolderError(folder.clone(), cause))
        };
        Ok(Self { folders: granted.iter().map(open).collect::<Result<_, _>>()?, ..Self::default() })
    }

    /// Takes the console from the process: guests read `input`, and their output is kept.
    pub fn capture(&mut self, input: &[u8]) {
        self.input.get_or_insert_default().extend(input);
        self.output.get_or_insert_default();
    }

    /// Gives the guests these bytes as their standard input, and leaves their output as it is.
    pub fn set_input(&mut self, bytes: &[u8]) {
        self.input = Some(bytes.to_vec().into());
    }

    /// The output that has been kept since the last call of this.
    pub fn take_output(&mut self) -> Vec<u8> {
        self.output.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Keeps a journal, and takes over that of an `earlier` run of the same programs, with its
    /// open files. Until this run has caught up, its output is dropped and its input is repeated.
    pub fn keep_journal(&mut self, earlier: Option<Self>) {
        if let Some(earlier) = earlier {
            *self = Self { calls: 0, ..earlier };
        }
        self.journal.get_or_insert_default();
    }

    /// Drops the rest of the journal, because the run is to take another course.
    pub fn truncate_journal(&mut self) {
        self.journal.iter_mut().for_each(|journal| journal.truncate(self.calls));
    }

    /// Makes a call, unless the journal has its result already.
    fn journalled<T: Any + Clone + Send + Sync>(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        self.calls += 1;
        if let Some(known) = self.journal.as_ref().and_then(|journal| journal.get(self.calls - 1)) {
            return known.downcast_ref().cloned().unwrap_or(Err(Errno::INVALID));
        }
        let result = call(self);
        self.journal.iter_mut().for_each(|journal| journal.push(Box::new(result.clone())));
        result
    }

    /// The folder of a guest's path, and the path within it. A path means what it does on the
    /// host if that lies in a granted folder; any other relative path starts from the first.
    fn resolve(&self, path: &[u8]) -> Result<(&Dir, PathBuf), Errno> {
        let path = Path::new(OsStr::from_bytes(path));
        let absolute = path::absolute(path)?;
        let on_host = self
            .folders
            .iter()
            .find_map(|(root, folder)| Some((folder, absolute.strip_prefix(root).ok()?)));
        let in_first = || Some((&self.folders.first()?.1, path)).filter(|_| path.is_relative());
        let (folder, within) = on_host.or_else(in_first).ok_or(Errno::NOT_GRANTED)?;
        Ok((folder, Path::new(".").join(within)))
    }

    fn file(&mut self, node: usize, descriptor: u32) -> Result<&mut File, Errno> {
        self.files.get_mut(&(node, descriptor)).ok_or(Errno::BAD_FILE)
    }

    /// Opens a file, with newlib's `flags`.
    pub fn open(&mut self, node: usize, path: &[u8], flags: u32) -> Result<u32, Errno> {
        self.journalled(|this| {
            let mut descriptors = FIRST_FILE..FIRST_FILE + MAX_FILES_PER_CORE;
            let descriptor = descriptors
                .find(|&free| !this.files.contains_key(&(node, free)))
                .ok_or(Errno::TOO_MANY_FILES)?;
            let host_flags = [
                (0x8, OFlags::APPEND),
                (0x200, OFlags::CREATE),
                (0x400, OFlags::TRUNC),
                (0x800, OFlags::EXCL),
            ]
            .into_iter()
            .filter(|&(bit, _)| flags & bit != 0)
            .fold(0, |all, (_, flag)| all | flag.bits() as i32);
            let mut options = OpenOptions::new();
            options.read(flags & 3 != 1).write(flags & 3 != 0).custom_flags(host_flags).mode(0o666);
            let (folder, path) = this.resolve(path)?;
            let file = folder.open_with(path, &options)?.into_std();
            corefield_fabric::note_input(&file);
            this.files.insert((node, descriptor), File::from_std(file));
            Ok(descriptor)
        })
    }

    /// Closes a descriptor.
    pub fn close(&mut self, node: usize, descriptor: u32) -> Result<u32, Errno> {
        self.journalled(|this| {
            let known = descriptor < FIRST_FILE || this.files.remove(&(node, descriptor)).is_some();
            if known { Ok(0) } else { Err(Errno::BAD_FILE) }
        })
    }

    /// Closes all of a core's files.
    pub fn close_files_of(&mut self, node: usize) {
        self.files.retain(|&(owner, _), _| owner != node);
    }

    /// Reads a file, or at most a line of the console.
    pub fn read(&mut self, node: usize, descriptor: u32, buffer: &mut [u8]) -> Result<u32, Errno> {
        let bytes = self.journalled(|this| {
            let count = match (descriptor, &mut this.input) {
                (0, Some(input)) => read_line(input, buffer),
                (0, None) => read_line(&mut io::stdin().lock(), buffer),
                _ => this.file(node, descriptor)?.read(buffer),
            };
            Ok(buffer[..count?].to_vec())
        })?;
        Ok(bytes.as_slice().read(buffer)? as u32)
    }

    /// Writes all of `bytes`.
    pub fn write(&mut self, node: usize, descriptor: u32, bytes: &[u8]) -> Result<u32, Errno> {
        self.journalled(|this| {
            match (descriptor, &mut this.output) {
                (1 | 2, Some(output)) => output.extend(bytes),
                (1, None) => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?,
                (2, None) => io::stderr().write_all(bytes)?,
                _ => this.file(node, descriptor)?.write_all(bytes)?,
            }
            Ok(bytes.len() as u32)
        })
    }

    /// Moves a file's position, as `lseek` does.
    pub fn seek(
        &mut self,
        node: usize,
        descriptor: u32,
        offset: i32,
        whence: u32,
    ) -> Result<u32, Errno> {
        self.journalled(|this| {
            let from = match whence {
                _ if descriptor < FIRST_FILE => return Err(Errno::NOT_SEEKABLE),
                0 if offset >= 0 => SeekFrom::Start(offset as u64),
                1 => SeekFrom::Current(offset.into()),
                2 => SeekFrom::End(offset.into()),
                _ => return Err(Errno::INVALID),
            };
            let position = this.file(node, descriptor)?.seek(from)?;
            i32::try_from(position).map_or(Err(Errno::INVALID), |position| Ok(position as u32))
        })
    }

    /// Removes a file.
    pub fn unlink(&mut self, path: &[u8]) -> Result<u32, Errno> {
        self.journalled(|this| {
            let (folder, path) = this.resolve(path)?;
            Ok(folder.remove_file(path).and(Ok(0))?)
        })
    }

    /// Makes a hard link.
    pub fn link(&mut self, old: &[u8], new: &[u8]) -> Result<u32, Errno> {
        self.journalled(|this| {
            let ((old_folder, old), (new_folder, new)) = (this.resolve(old)?, this.resolve(new)?);
            Ok(old_folder.hard_link(old, new_folder, new).and(Ok(0))?)
        })
    }

    /// The type and size of an open file. The console always looks like a terminal, so that
    /// cycle counts do not depend on redirection.
    pub fn file_status(&mut self, node: usize, descriptor: u32) -> Result<FileStatus, Errno> {
        self.journalled(|this| {
            if descriptor < FIRST_FILE {
                return Ok(FileStatus { mode: 0o020_620, size: 0 });
            }
            Ok(this.file(node, descriptor)?.metadata()?.into())
        })
    }

    /// The type and size of the file at `path`.
    pub fn path_status(&mut self, path: &[u8]) -> Result<FileStatus, Errno> {
        self.journalled(|this| {
            let (folder, path) = this.resolve(path)?;
            Ok(folder.metadata(path)?.into())
        })
    }
}

/// Reads up to the end of a line, so that the result does not depend on how a pipe was filled.
fn read_line(input: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let mut line = Vec::new();
    input.take(buffer.len() as u64).read_until(b'\n', &mut line)?;
    buffer[..line.len()].copy_from_slice(&line);
    Ok(line.len())
}
