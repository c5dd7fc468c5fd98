//! Which of a program's 32-bit addresses exist, and which it may write.
//!
//! DDR begins at [`DDR_START`], and CMX ends there. A table has an entry for each granule of 16 bytes
//! in the whole space, and an access is judged by the entry of its first byte. A variable in DDR ends
//! at an exact byte. Elsewhere an access may run on into the next granule, so the loader leaves a gap
//! there, and the chip has 16 spare bytes after DDR. Only addresses in CMX and DDR are ever entered in
//! the table. That is what keeps a program from the host's memory.

use std::{cell::RefCell, collections::BTreeMap, io, ops::Range};

use corefield_myriad::compiled::Parameters;

use crate::zeroed::Zeroed;

pub(crate) const DDR_START: u32 = 0x8000_0000;
/// An address shifted right by this is its place in the table.
pub(crate) const GRANULE_SHIFT: u32 = 4;
pub(crate) const GRANULE: u32 = 1 << GRANULE_SHIFT;
/// An entry is 0 for no memory. Otherwise it has [`OPEN`] if any access may begin in its granule, or
/// else in [`ROOM`] the bytes from the granule's start to the end of its variable. From [`BANK_SHIFT`]
/// up it has one more than the number of its bank. The banks are the tiles of CMX, and then DDR.
pub(crate) const ROOM: u16 = 31;
pub(crate) const OPEN: u16 = 32;
pub(crate) const WRITABLE: u16 = 64;
pub(crate) const BANK_SHIFT: u32 = 7;
/// A message calls an address below this a null pointer, and one this close to a variable near it.
const NEAR: u32 = 1 << 16;

/// Something that a message can name.
struct Object {
    end: u32,
    description: String,
}

pub(crate) struct AddressSpace {
    /// The address of CMX.
    pub origin: u32,
    parameters: Parameters,
    pub table: Zeroed<u16>,
    /// By their first address.
    objects: RefCell<BTreeMap<u32, Object>>,
}

impl AddressSpace {
    /// A space in which only CMX can be read, and nothing written.
    pub fn new(parameters: Parameters) -> io::Result<Self> {
        let origin = DDR_START - parameters.cmx_bytes;
        let table = Zeroed::new(1 << (u32::BITS - GRANULE_SHIFT))?;
        let space = Self { origin, parameters, table, objects: RefCell::default() };
        space.map(origin..DDR_START, false);
        Ok(space)
    }

    /// The bank of DDR, which follows those of the tiles.
    pub fn ddr_bank(&self) -> usize {
        (self.parameters.cmx_bytes >> self.parameters.tile_shift) as usize
    }

    /// The banks of a slice of CMX.
    pub fn banks_of(&self, slice: usize) -> Range<usize> {
        let tiles = (self.parameters.slice_bytes >> self.parameters.tile_shift) as usize;
        slice * tiles..(slice + 1) * tiles
    }

    /// Lets the program read these addresses, and perhaps write them.
    pub fn map(&self, addresses: Range<u32>, is_writable: bool) {
        let end_of_ddr = u64::from(DDR_START) + u64::from(self.parameters.ddr_bytes);
        assert!(addresses.start >= self.origin && u64::from(addresses.end) <= end_of_ddr);
        let (ddr_bank, flags) = (self.ddr_bank(), if is_writable { OPEN | WRITABLE } else { OPEN });
        for granule in addresses.start >> GRANULE_SHIFT..addresses.end.div_ceil(GRANULE) {
            let tile = ((granule << GRANULE_SHIFT) - self.origin) >> self.parameters.tile_shift;
            let bank = ddr_bank.min(tile as usize) as u16;
            self.table[granule as usize].set((bank + 1) << BANK_SHIFT | flags);
        }
    }

    /// Makes the mapped addresses, which begin a granule, end at their exact byte.
    pub fn close(&self, addresses: Range<u32>) {
        for start in addresses.clone().step_by(GRANULE as usize).rev().take(2) {
            if let Ok(room @ ..=ROOM) = u16::try_from(addresses.end - start) {
                self.table[(start >> GRANULE_SHIFT) as usize].update(|entry| entry & !OPEN | room);
            }
        }
    }

    /// Says what lies at these addresses, as in "the constant `table`".
    pub fn label(&self, addresses: Range<u32>, description: String) {
        let object = Object { end: addresses.end, description };
        self.objects.borrow_mut().insert(addresses.start, object);
    }

    /// The same addresses, counted from the start of CMX as the chip counts them.
    pub fn physical(&self, addresses: &Range<u32>) -> Range<u32> {
        addresses.start - self.origin..addresses.end - self.origin
    }

    /// The table's entry for an address.
    #[inline]
    pub fn entry(&self, address: u32) -> u16 {
        self.table[(address >> GRANULE_SHIFT) as usize].get()
    }

    /// The bytes that an access from this address may have. 16 stands for any number up to that.
    #[inline]
    fn room(&self, address: u32, writes: bool) -> u32 {
        match self.entry(address) {
            entry if writes && entry & WRITABLE == 0 => 0,
            entry if entry & OPEN != 0 => GRANULE,
            entry => u32::from(entry & ROOM).saturating_sub(address % GRANULE),
        }
    }

    /// Whether an access of up to 16 bytes is allowed.
    #[inline]
    pub fn allows(&self, address: u32, bytes: u32, writes: bool) -> bool {
        bytes <= self.room(address, writes)
    }

    /// Checks every byte of an access, and gives its place on the chip or else the complaint.
    pub fn check(&self, address: u32, len: u32, writes: bool) -> Result<u32, String> {
        let (mut at, mut left) = (address, len);
        while left > 0 {
            let part = left.min(GRANULE - at % GRANULE);
            if !self.allows(at, part, writes) {
                return Err(self.complaint(address, len, writes, at + self.room(at, writes)));
            }
            // The last granule is never mapped, so the sum cannot wrap.
            (at, left) = (at + part, left - part);
        }
        Ok(if len == 0 { 0 } else { address - self.origin })
    }

    /// Why an access is refused, at the first address of it that is `bad`.
    fn complaint(&self, address: u32, len: u32, writes: bool, bad: u32) -> String {
        let verb = if writes { "writes" } else { "reads" };
        let bytes = if len == 1 { "1 byte".to_owned() } else { format!("{len} bytes") };
        let reach =
            if bad == address { String::new() } else { format!(" and so reaches {bad:#010x}") };
        format!("it {verb} {bytes} at {address:#010x}{reach}, {}", self.describe(bad))
    }

    /// Where an address lies, as a clause that follows it.
    fn describe(&self, address: u32) -> String {
        if address < NEAR {
            return "through a null pointer".to_owned();
        }
        let objects = self.objects.borrow();
        let below = objects.range(..=address).next_back().map(|(_, object)| object);
        if let Some(object) = below.filter(|object| address < object.end) {
            return format!("which is in {}", object.description);
        }
        let after = below.map(|object| (address - object.end, "past the end of", object));
        let above = objects.range(address..).next();
        let before = above.map(|(start, object)| (start - address, "before the start of", object));
        match after.into_iter().chain(before).min_by_key(|&(distance, ..)| distance) {
            Some((0, side, object)) => format!("which is just {side} {}", object.description),
            Some((distance @ ..NEAR, side, object)) => {
                format!("which is {distance} bytes {side} {}", object.description)
            }
            _ => "where the program has no memory".to_owned(),
        }
    }
}
