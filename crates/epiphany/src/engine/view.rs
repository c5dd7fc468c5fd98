//! A core's view of memory: what it reaches directly, and the code it has fetched from afar.

use super::{Outbox, interpreter::NearMemory};
use crate::{
    cpu::Cpu,
    isa,
    memory::{Ram, mark},
};

/// The lines of code most recently fetched through the mesh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FetchBuffer {
    address: u32,
    len: u32,
    bytes: u128,
}

impl FetchBuffer {
    /// Adds the 8-byte line at `address`, keeping the one before it if that is held.
    pub fn fill(&mut self, address: u32, line: u64) {
        *self = if self.len != 0 && self.address.wrapping_add(self.len) == address {
            let previous = self.bytes >> (8 * (self.len - 8));
            Self {
                address: address.wrapping_sub(8),
                len: 16,
                bytes: u128::from(line) << 64 | previous,
            }
        } else {
            Self { address, len: 8, bytes: line.into() }
        };
    }

    /// The instruction at `pc`, or the address of the line that is missing.
    fn fetch(&self, pc: u32) -> Result<u32, u32> {
        let offset = pc.wrapping_sub(self.address);
        if offset >= self.len {
            return Err(pc & !7);
        }
        let word = (self.bytes >> (8 * offset)) as u32;
        if offset + isa::length(word) <= self.len { Ok(word) } else { Err(pc.wrapping_add(2)) }
    }
}

#[derive(Clone)]
pub(crate) struct View {
    pub local: Ram,
    /// The external memory, on a machine where it is as near as local memory.
    pub flat: Option<Ram>,
    pub fetched: FetchBuffer,
    /// Whether a store has changed translated code.
    pub code_changed: bool,
    pub outbox: Outbox,
}

impl View {
    /// The near memory that holds `len` bytes at `address`.
    #[inline]
    pub fn near(&self, address: u32, len: u32) -> Option<&Ram> {
        if self.local.contains(address, len) {
            return Some(&self.local);
        }
        self.flat.as_ref().filter(|flat| flat.contains(address, len))
    }

    /// The instruction at `pc`, if it is in near memory.
    #[inline]
    pub fn near_code(&self, pc: u32) -> Option<u32> {
        match self.near(pc, 4) {
            Some(ram) => Some(ram.load(pc, 4) as u32),
            None => {
                Some(self.near(pc, 2)?.load(pc, 2) as u32).filter(|&half| isa::length(half) == 2)
            }
        }
    }

    /// The instruction at `pc`, or the address that must be fetched first. An odd `pc` gives
    /// itself.
    #[inline]
    pub fn fetch(&self, pc: u32) -> Result<u32, u32> {
        self.fetch_through(&self.fetched, pc)
    }

    /// [`View::fetch`] with another buffer.
    #[inline(always)]
    pub fn fetch_through(&self, buffer: &FetchBuffer, pc: u32) -> Result<u32, u32> {
        if pc % 2 == 1 {
            return Err(pc);
        }
        self.near_code(pc).map_or_else(|| buffer.fetch(pc), Ok)
    }
}

impl NearMemory for View {
    #[inline]
    fn load(&mut self, address: u32, size: u8) -> Option<u64> {
        Some(self.near(address, size.into())?.load(address, size))
    }

    #[inline]
    fn store(&mut self, address: u32, size: u8, value: u64) -> bool {
        let Some(ram) = self.near(address, size.into()) else {
            return false;
        };
        match ram.item_marks(address, size) {
            0 => ram.store(address, size, value),
            // Only the JIT sets this mark, so it must not cost a trip to the board: that would
            // make the two engines schedule cores differently.
            mark::CODE => {
                let old = ram.load(address, size);
                ram.store(address, size, value);
                self.code_changed |= ram.load(address, size) != old;
            }
            _ => return false,
        }
        true
    }

    #[inline]
    fn post(&mut self, cpu: &Cpu, pc: u32, address: u32, size: u8, value: u64) -> bool {
        self.outbox.post(cpu, pc, address, size, value)
    }
}
