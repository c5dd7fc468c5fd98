//! A core's view of memory: what it reaches directly, and the code it has fetched from afar.

use std::sync::Arc;

use super::{Outbox, Tracking, UndoLog, interpreter::NearMemory};
use crate::{
    cpu::Cpu,
    isa,
    memory::{Ram, WordTable, item_mask, mark},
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

pub(crate) struct View {
    pub local: Ram,
    /// The external memory, on a machine where it is as near as local memory.
    pub flat: Option<Ram>,
    pub fetched: FetchBuffer,
    /// Whether a store has changed translated code.
    pub code_changed: bool,
    pub outbox: Outbox,
    pub undo: UndoLog,
    /// The addresses of the debugger's breakpoints, in order. No translation holds one.
    pub breakpoints: Arc<[u32]>,
}

impl View {
    pub fn new(local: Ram, flat: Option<Ram>, outbox: Outbox) -> Self {
        let (fetched, undo, breakpoints) = Default::default();
        Self { local, flat, fetched, code_changed: false, outbox, undo, breakpoints }
    }

    #[inline]
    pub fn has_breakpoint(&self, pc: u32) -> bool {
        self.breakpoints.binary_search(&pc).is_ok()
    }

    /// Notes that what the core does depends on these bytes of near memory.
    #[inline]
    pub fn note_load(&self, address: u32, len: u8) {
        if self.undo.tracking == Tracking::Stamps {
            self.local.stamp(WordTable::Loads, address, len, self.undo.stamp);
        }
    }

    /// The near memory that holds `len` bytes at `address`.
    #[inline]
    pub fn near(&self, address: u32, len: u32) -> Option<&Ram> {
        if self.local.contains(address, len) {
            return Some(&self.local);
        }
        self.flat.as_ref().filter(|flat| flat.contains(address, len))
    }

    /// The instruction at `pc`, if it is in near memory.
    #[inline(always)]
    pub fn near_code(&self, pc: u32) -> Option<u32> {
        match self.read(pc, 4) {
            Some(word) => Some(word as u32),
            None => self.last_halfword(pc),
        }
    }

    /// The same for a place that has no room for a long instruction.
    #[inline(never)]
    fn last_halfword(&self, pc: u32) -> Option<u32> {
        Some(self.read(pc, 2)? as u32).filter(|&half| isa::length(half) == 2)
    }

    /// Reads up to two words of near memory on the core's behalf.
    #[inline(always)]
    pub fn read(&self, address: u32, size: u8) -> Option<u64> {
        let value = self.near(address, size.into())?.load(address, size);
        self.note_load(address, size);
        Some(value)
    }

    /// The instruction at `pc`, or the address that must be fetched first. An odd `pc` gives
    /// itself.
    #[inline(always)]
    pub fn fetch(&self, pc: u32) -> Result<u32, u32> {
        self.fetch_through(&self.fetched, pc)
    }

    /// [`View::fetch`] with another buffer.
    #[inline(always)]
    pub fn fetch_through(&self, buffer: &FetchBuffer, pc: u32) -> Result<u32, u32> {
        if pc % 2 == 1 {
            return Err(pc);
        }
        match self.near_code(pc) {
            Some(word) => Ok(word),
            None => buffer.fetch(pc),
        }
    }
}

/// Whether a core can itself store `new` over `old`, in an item with these marks.
///
/// The mark on code does not count. Only the JIT sets it, and the engines must agree.
#[inline]
pub(super) fn may_store(marks: u8, old: u64, new: u64) -> bool {
    marks & mark::PROTECTED == 0 && (marks & mark::WATCHED == 0 || old == new)
}

impl NearMemory for View {
    #[inline]
    fn load(&mut self, address: u32, size: u8) -> Option<u64> {
        self.read(address, size)
    }

    #[inline]
    fn store(&mut self, address: u32, size: u8, value: u64) -> bool {
        let Some(ram) = self.near(address, size.into()) else {
            return false;
        };
        let marks = ram.item_marks(address, size);
        if marks != 0 {
            let (old, new) = (ram.load(address, size), value & item_mask(size));
            if !may_store(marks, old, new) {
                self.note_load(address, size);
                return false;
            }
            self.code_changed |= old != new;
        }
        self.undo.note_store(&self.local, address, size);
        self.near(address, size.into()).inspect(|ram| ram.store(address, size, value)).is_some()
    }

    #[inline]
    fn post(&mut self, cpu: &Cpu, pc: u32, address: u32, size: u8, value: u64) -> bool {
        self.outbox.post(cpu, pc, address, size, value)
    }
}
