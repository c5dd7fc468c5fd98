//! Gives S-records, which hold only bytes, the symbols of the ELF file that they were made from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Image, Program, elf, read_limited};
use crate::Error;

/// The most files of a folder that are looked at, and the most ELF files among them that are tried.
const MAX_ENTRIES: usize = 4096;
const MAX_CANDIDATES: usize = 64;

impl Program {
    /// For S-records, the same program with the symbols of whichever of `files` it was made from.
    /// Any other program, and one that comes from none of them, stays as it is.
    pub fn with_symbols(self, files: &[PathBuf]) -> Result<Self, Error> {
        for file in files {
            if let Some(program) = self.with_twin(read_elf(file)?) {
                return Ok(program);
            }
        }
        Ok(self)
    }

    /// Whether these are S-records that were made from the ELF file `file`.
    pub fn was_made_from(&self, file: &Path) -> Result<bool, Error> {
        Ok(self.with_twin(read_elf(file)?).is_some())
    }

    /// Tries the files named like `path` first, and then the other `.elf` files beside it.
    pub(super) fn with_symbols_from_beside(self, path: &Path) -> Self {
        if !self.0.is_srec {
            return self;
        }
        let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
        let is_namesake = |file: &Path| file.file_stem() == path.file_stem();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        files.retain(|file| is_namesake(file) || file.extension().is_some_and(|end| end == "elf"));
        files.sort_by_cached_key(|file| (!is_namesake(file), file.clone()));
        let files = files.iter().filter(|file| file.is_file()).take(MAX_CANDIDATES);
        let mut twins = files.filter_map(|file| self.with_twin(read_elf(file).ok()?));
        twins.next().unwrap_or_else(|| self.clone())
    }

    /// Converters may leave out padding and whole sections of data, but they change no byte.
    fn with_twin(&self, twin: Image) -> Option<Self> {
        let twin = Self::new(twin);
        let byte = |program: &Self, address| program.bytes(address, 1).map(|byte| byte[0]);
        let holds = |program: &Self, start: u32, bytes: &[u8]| {
            program.bytes(start, bytes.len() as u32) == Some(bytes)
                || bytes.iter().enumerate().all(|(offset, &own)| {
                    byte(program, start.wrapping_add(offset as u32)) == Some(own)
                })
        };
        let is_twin = self.0.is_srec
            && self.segments().iter().all(|segment| holds(&twin, segment.address, &segment.data))
            && twin.code().into_iter().all(|(start, code)| holds(self, start, code));
        let twin = std::sync::Arc::into_inner(twin.0).filter(|_| is_twin)?;
        let Image { name, segments, entry, narrow_time, .. } = &*self.0;
        Some(Self::new(Image {
            name: name.clone(),
            segments: segments.clone(),
            entry: *entry,
            is_srec: true,
            narrow_time: *narrow_time,
            ..twin
        }))
    }
}

fn read_elf(path: &Path) -> Result<Image, Error> {
    let name = path.display().to_string();
    let bytes = corefield_fabric::open_input(path)
        .and_then(read_limited)
        .map_err(|cause| Error::input(&name, cause))?;
    if !bytes.starts_with(elf::MAGIC) {
        return Err(Error::input(name, "symbols come from an ELF file, and this is none"));
    }
    elf::parse(&name, bytes)
}
