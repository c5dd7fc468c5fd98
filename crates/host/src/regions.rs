//! Named shared regions: `e_shm_alloc` and its relatives.
//!
//! The table lives in external memory, where the cores search it, and is the only state. Its layout
//! is `e_shmtable_t`'s. A heap follows it.

use rustix::io::Errno;

use crate::{board::Parallella, error::Failure};

const TABLE_OFFSET: u32 = 0x0100_0000;
const AREA_SIZE: u32 = 4 << 20;
const TABLE_SIZE: u32 = 19_000;
/// The eSDK's allocator keeps this much before each region. Leaving it gives the same addresses.
const GAP: u32 = 8;
const MAGIC: u32 = 0xabcd_ef00;

const ENTRIES: usize = 64;
const ENTRY_SIZE: usize = 296;

/// Offsets in the table.
mod table {
    pub const MAGIC: usize = 0;
    pub const INITIALIZED: usize = 4;
    pub const ENTRIES: usize = 8;
    pub const FREE_SPACE: usize = 18_952;
    pub const DEVICE_ADDRESS: usize = 18_968;
    pub const HOST_ADDRESS: usize = 18_976;
}

/// Offsets in an entry.
mod entry {
    pub const POINTER: usize = 0;
    pub const NAME: usize = 8;
    pub const SIZE: usize = 264;
    pub const DEVICE_ADDRESS: usize = 272;
    pub const OFFSET: usize = 280;
    pub const REFERENCES: usize = 288;
    pub const VALID: usize = 292;
}

/// A region's offset from the table, and its size.
pub(crate) type Place = [u32; 2];

/// A copy of the table. An entry is known by its offset.
pub(crate) struct Table {
    address: u32,
    bytes: Vec<u8>,
}

impl Table {
    /// Lets `change` work on the board's table, which is first built if it is not there.
    pub fn update<T>(
        board: &mut Parallella,
        change: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (base, size) = board.external_memory();
        if size < TABLE_OFFSET + AREA_SIZE {
            return Err(Failure::Refused("named regions need 20 MiB of external memory".into()));
        }
        let address = base + TABLE_OFFSET;
        let mut table = Self { address, bytes: board.read(address, TABLE_SIZE)? };
        if table.get(table::MAGIC) != MAGIC {
            board.write(address, &vec![0; AREA_SIZE as usize])?;
            table = Self::empty(address);
        }
        let outcome = change(&mut table);
        let used = table.places().map(|[_, size]| size).fold(TABLE_SIZE, u32::saturating_add);
        table.set(table::FREE_SPACE, AREA_SIZE.saturating_sub(used));
        board.write(address, &table.bytes)?;
        outcome
    }

    fn empty(address: u32) -> Self {
        let mut table = Self { address, bytes: vec![0; TABLE_SIZE as usize] };
        table.set(table::MAGIC, MAGIC);
        table.set(table::INITIALIZED, 1);
        table.set(table::DEVICE_ADDRESS, address);
        table.set(table::HOST_ADDRESS, address);
        table
    }

    pub fn allocate(&mut self, name: &[u8], size: u32) -> Result<Place, Failure> {
        if size == 0 || name.len() >= entry::SIZE - entry::NAME {
            return Err(Failure::Errno(Errno::INVAL));
        }
        if self.find(name).is_ok() {
            return Err(Failure::Errno(Errno::EXIST));
        }
        let free_entry = Self::entries().find(|&entry| self.place(entry).is_none());
        let (entry, offset) =
            free_entry.zip(self.first_fit(size)).ok_or(Failure::Errno(Errno::NOMEM))?;
        self.bytes[entry..][..ENTRY_SIZE].fill(0);
        self.bytes[entry + entry::NAME..][..name.len()].copy_from_slice(name);
        for (field, value) in [
            (entry::POINTER, self.address + offset),
            (entry::SIZE, size),
            (entry::DEVICE_ADDRESS, self.address + offset),
            (entry::OFFSET, offset),
            (entry::REFERENCES, 1),
            (entry::VALID, 1),
        ] {
            self.set(entry + field, value);
        }
        Ok([offset, size])
    }

    pub fn attach(&mut self, name: &[u8]) -> Result<Place, Failure> {
        let (entry, place) = self.find(name)?;
        self.set(entry + entry::REFERENCES, self.get(entry + entry::REFERENCES).saturating_add(1));
        Ok(place)
    }

    pub fn release(&mut self, name: &[u8]) -> Result<(), Failure> {
        let (entry, _) = self.find(name)?;
        let references = self.get(entry + entry::REFERENCES).saturating_sub(1);
        self.set(entry + entry::REFERENCES, references);
        self.set(entry + entry::VALID, (references > 0).into());
        Ok(())
    }

    fn first_fit(&self, size: u32) -> Option<u32> {
        let mut taken: Vec<_> = self.places().collect();
        taken.sort_unstable();
        let mut start = TABLE_SIZE + GAP;
        for [offset, taken_size] in taken {
            if start.checked_add(size)?.checked_add(GAP)? <= offset {
                break;
            }
            start = start.max((offset + taken_size).next_multiple_of(8) + GAP);
        }
        (start.checked_add(size)? <= AREA_SIZE).then_some(start)
    }

    fn entries() -> impl Iterator<Item = usize> {
        (0..ENTRIES).map(|index| table::ENTRIES + index * ENTRY_SIZE)
    }

    /// `None` for an entry that is free, or that a core has overwritten with nonsense.
    fn place(&self, entry: usize) -> Option<Place> {
        let (offset, size) = (self.get(entry + entry::OFFSET), self.get(entry + entry::SIZE));
        (self.get(entry + entry::VALID) == 1 && offset.checked_add(size)? <= AREA_SIZE)
            .then_some([offset, size])
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        Self::entries().filter_map(|entry| self.place(entry))
    }

    fn find(&self, name: &[u8]) -> Result<(usize, Place), Failure> {
        let name_of = |entry: usize| {
            self.bytes[entry + entry::NAME..entry + entry::SIZE].split(|&byte| byte == 0).next()
        };
        let mut named = Self::entries().filter(|&entry| name_of(entry) == Some(name));
        named
            .find_map(|entry| Some((entry, self.place(entry)?)))
            .ok_or(Failure::Errno(Errno::NOENT))
    }

    fn get(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.bytes[offset..].as_chunks().0[0])
    }

    fn set(&mut self, offset: usize, value: u32) {
        self.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errno<T: std::fmt::Debug>(result: Result<T, Failure>) -> Errno {
        match result {
            Err(Failure::Errno(number)) => number,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn regions_are_placed_first_fit_and_freed_by_their_last_user() {
        let mut table = Table::empty(0x8f00_0000);
        assert_eq!(table.allocate(b"a", 100).unwrap(), [0x4a40, 100]);
        assert_eq!(table.allocate(b"b", 8).unwrap(), [0x4a40 + 104 + 8, 8]);
        assert_eq!(table.attach(b"a").unwrap(), [0x4a40, 100]);
        table.release(b"a").unwrap();
        assert_eq!(errno(table.allocate(b"a", 4)), Errno::EXIST);
        table.release(b"a").unwrap();
        assert_eq!(errno(table.attach(b"a")), Errno::NOENT);
        assert_eq!(table.allocate(b"too big for the hole", 105).unwrap()[0], 0x4a40 + 128);
        assert_eq!(table.allocate(b"fits", 104).unwrap()[0], 0x4a40);
    }

    #[test]
    fn limits_give_the_esdks_errors() {
        let mut table = Table::empty(0x8f00_0000);
        assert_eq!(errno(table.allocate(b"none", 0)), Errno::INVAL);
        assert_eq!(errno(table.allocate(b"all", AREA_SIZE)), Errno::NOMEM);
        assert_eq!(errno(table.allocate(b"more", u32::MAX)), Errno::NOMEM);
        for name in 1..=64 {
            table.allocate(&[name], 1).unwrap();
        }
        assert_eq!(errno(table.allocate(b"65th", 1)), Errno::NOMEM);
    }
}
