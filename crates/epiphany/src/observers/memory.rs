//! A read-only view of memory. Code is decoded from here and not from the program's file, because
//! programs load overlays and hosts write code.

use crate::{
    Layout,
    isa::{self, Instruction},
    layout::{Place, globalise},
    memory::Ram,
};

#[derive(Clone)]
pub(crate) struct MemoryView {
    layout: Layout,
    locals: Vec<Ram>,
    external: Ram,
}

impl MemoryView {
    pub fn new(layout: Layout, locals: Vec<Ram>, external: Ram) -> Self {
        Self { layout, locals, external }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Reads at a global address. Returns false if the bytes are not all in one memory.
    pub fn peek(&self, address: u32, bytes: &mut [u8]) -> bool {
        match self.layout.place(address, bytes.len()) {
            Some(Place::Sram { node, offset }) => self.locals[node].read(offset, bytes),
            Some(Place::External) => self.external.read(address, bytes),
            _ => return false,
        }
        true
    }

    /// The instruction at `pc` for the core with this id.
    pub fn fetch(&self, id: u32, pc: u32) -> Option<Instruction> {
        let half = |pc: u32| {
            let mut bytes = [0; 2];
            self.peek(globalise(pc, id), &mut bytes).then(|| u32::from(u16::from_le_bytes(bytes)))
        };
        let low = half(pc)?;
        let high = if isa::length(low) == 4 { half(pc.wrapping_add(2))? } else { 0 };
        Some(Instruction::decode(high << 16 | low))
    }

    /// The nodes of the work group that the loader has described in the memory of `node`.
    pub fn work_group(&self, node: usize) -> Vec<usize> {
        let [first, rows, cols] = [0x30, 0x3C, 0x40].map(|at| self.locals[node].load(at, 4) as u32);
        let is_member = |&(_, id): &(usize, u32)| {
            (id / 64).wrapping_sub(first / 64) < rows && (id % 64).wrapping_sub(first % 64) < cols
        };
        self.layout.chip().cores().enumerate().filter(is_member).map(|(node, _)| node).collect()
    }
}
