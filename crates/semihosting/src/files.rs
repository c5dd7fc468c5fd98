//! The console and the files that guests may use.
//!
//! A guest reaches only what lies under a folder that the user granted. `cap-std` resolves each
//! path within its folder, so neither `..` nor a symbolic link leads out.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::OsStr,
    io::{self, BufRead, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStrExt,
    path::{self, Path, PathBuf},
};

use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use crate::{Errno, FolderError};

/// Descriptors 0 to 2 are the console.
const FIRST_FILE: u32 = 3;
const MAX_FILES_PER_CORE: u32 = 64;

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

#[derive(Default)]
struct Captured {
    input: VecDeque<u8>,
    output: Vec<u8>,
}

#[derive(Default)]
pub struct Files {
    /// Each granted folder, with its absolute path.
    folders: Vec<(PathBuf, Dir)>,
    /// Open files, by node and descriptor.
    files: BTreeMap<(usize, u32), File>,
    /// The console, if it is not the process's own.
    captured: Option<Captured>,
}

impl Files {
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

    pub fn capture(&mut self, input: &[u8]) {
        self.captured.get_or_insert_default().input.extend(input);
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        self.captured
            .as_mut()
            .map(|captured| std::mem::take(&mut captured.output))
            .unwrap_or_default()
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
        let mut descriptors = FIRST_FILE..FIRST_FILE + MAX_FILES_PER_CORE;
        let descriptor = descriptors
            .find(|&free| !self.files.contains_key(&(node, free)))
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
        let (folder, path) = self.resolve(path)?;
        let file = folder.open_with(path, &options)?.into_std();
        corefield_fabric::note_input(&file);
        self.files.insert((node, descriptor), File::from_std(file));
        Ok(descriptor)
    }

    pub fn close(&mut self, node: usize, descriptor: u32) -> Result<u32, Errno> {
        let known = descriptor < FIRST_FILE || self.files.remove(&(node, descriptor)).is_some();
        if known { Ok(0) } else { Err(Errno::BAD_FILE) }
    }

    pub fn close_files_of(&mut self, node: usize) {
        self.files.retain(|&(owner, _), _| owner != node);
    }

    pub fn read(&mut self, node: usize, descriptor: u32, buffer: &mut [u8]) -> Result<u32, Errno> {
        let count = match (descriptor, &mut self.captured) {
            (0, Some(captured)) => read_line(&mut captured.input, buffer),
            (0, None) => read_line(&mut io::stdin().lock(), buffer),
            _ => self.file(node, descriptor)?.read(buffer),
        };
        Ok(count? as u32)
    }

    pub fn write(&mut self, node: usize, descriptor: u32, bytes: &[u8]) -> Result<u32, Errno> {
        match (descriptor, &mut self.captured) {
            (1 | 2, Some(captured)) => captured.output.extend(bytes),
            (1, None) => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?,
            (2, None) => io::stderr().write_all(bytes)?,
            _ => self.file(node, descriptor)?.write_all(bytes)?,
        }
        Ok(bytes.len() as u32)
    }

    pub fn seek(
        &mut self,
        node: usize,
        descriptor: u32,
        offset: i32,
        whence: u32,
    ) -> Result<u32, Errno> {
        let from = match whence {
            _ if descriptor < FIRST_FILE => return Err(Errno::NOT_SEEKABLE),
            0 if offset >= 0 => SeekFrom::Start(offset as u64),
            1 => SeekFrom::Current(offset.into()),
            2 => SeekFrom::End(offset.into()),
            _ => return Err(Errno::INVALID),
        };
        let position = self.file(node, descriptor)?.seek(from)?;
        i32::try_from(position).map_or(Err(Errno::INVALID), |position| Ok(position as u32))
    }

    pub fn unlink(&self, path: &[u8]) -> Result<u32, Errno> {
        let (folder, path) = self.resolve(path)?;
        Ok(folder.remove_file(path).and(Ok(0))?)
    }

    pub fn link(&self, old: &[u8], new: &[u8]) -> Result<u32, Errno> {
        let ((old_folder, old), (new_folder, new)) = (self.resolve(old)?, self.resolve(new)?);
        Ok(old_folder.hard_link(old, new_folder, new).and(Ok(0))?)
    }

    /// The console always looks like a terminal, so that cycle counts do not depend on redirection.
    pub fn file_status(&mut self, node: usize, descriptor: u32) -> Result<FileStatus, Errno> {
        if descriptor < FIRST_FILE {
            return Ok(FileStatus { mode: 0o020_620, size: 0 });
        }
        Ok(self.file(node, descriptor)?.metadata()?.into())
    }

    pub fn path_status(&self, path: &[u8]) -> Result<FileStatus, Errno> {
        let (folder, path) = self.resolve(path)?;
        Ok(folder.metadata(path)?.into())
    }
}

/// Reads up to the end of a line, so that the result does not depend on how a pipe was filled.
fn read_line(input: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let mut line = Vec::new();
    input.take(buffer.len() as u64).read_until(b'\n', &mut line)?;
    buffer[..line.len()].copy_from_slice(&line);
    Ok(line.len())
}
