//! A processor of 32-bit registers, as `gdbstub` asks for it. The target says which they are.

use std::num::NonZeroUsize;

use gdbstub::arch::{Arch, RegId, Registers};

pub enum Processor {}

impl Arch for Processor {
    type Usize = u32;
    type Registers = Words;
    type BreakpointKind = usize;
    type RegId = RegisterNumber;
}

#[derive(Clone, Copy, Debug)]
pub struct RegisterNumber(pub usize);

impl RegId for RegisterNumber {
    fn from_raw_id(number: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        Some((Self(number), NonZeroUsize::new(4)))
    }
}

/// The values of all the registers, in GDB's order, and that of the program counter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words {
    pub all: Vec<u32>,
    pub pc: u32,
}

impl Registers for Words {
    type ProgramCounter = u32;

    fn pc(&self) -> u32 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.all.iter().flat_map(|word| word.to_le_bytes()).map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.all = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        if bytes.len().is_multiple_of(4) { Ok(()) } else { Err(()) }
    }
}
