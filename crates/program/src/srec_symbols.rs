//! Gives S-records, which hold only bytes, the symbols of the ELF file that they were made from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{ElfMachine, Error, Image, elf, read_file};

/// The most files of a folder that are looked at, and the most ELF files among them that are tried.
const MAX_ENTRIES: usize = 4096;
const MAX_CANDIDATES: usize = 64;

impl Image {
    /// If these are S-records made from the ELF file `file`, the same program with its symbols.
    pub fn with_symbols_of(
        &self,
        file: &Path,
        machine: &ElfMachine,
    ) -> Result<Option<Self>, Error> {
        let (name, bytes) = (file.display().to_string(), read_file(file)?);
        if !elf::is_elf(&bytes) {
            return Err(Error::new(name, "symbols come from an ELF file, and this is none"));
        }
        let elf = elf::parse(&name, bytes, machine)?;
        // Converters may leave out padding and whole sections of data, but they change no byte.
        let is_source = self.is_srec
            && self.segments.iter().all(|segment| elf.holds(segment.address, &segment.data))
            && elf.code().into_iter().all(|(start, code)| self.holds(start, code));
        Ok(is_source.then(|| Self {
            name: self.name.clone(),
            segments: self.segments.clone(),
            entry: self.entry,
            is_srec: true,
            ..elf
        }))
    }

    /// Looks for the symbols of S-records that were read from `path`: first in the files that are
    /// named like it, and then in the other `.elf` files of its folder.
    pub fn with_symbols_beside(self, path: &Path, machine: &ElfMachine) -> Self {
        if !self.is_srec {
            return self;
        }
        let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
        let is_namesake = |file: &Path| file.file_stem() == path.file_stem();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        files.retain(|file| is_namesake(file) || file.extension().is_some_and(|end| end == "elf"));
        files.sort_by_cached_key(|file| (!is_namesake(file), file.clone()));
        let mut files = files.iter().filter(|file| file.is_file()).take(MAX_CANDIDATES);
        files.find_map(|file| self.with_symbols_of(file, machine).ok()?).unwrap_or(self)
    }

    /// Whether the program has `bytes` at `start`, in one segment or across several.
    fn holds(&self, start: u32, bytes: &[u8]) -> bool {
        let has_byte = |(offset, byte)| self.bytes(start.wrapping_add(offset), 1) == Some(byte);
        self.bytes(start, bytes.len() as u32) == Some(bytes)
            || (0..).zip(bytes.chunks(1)).all(has_byte)
    }
}
