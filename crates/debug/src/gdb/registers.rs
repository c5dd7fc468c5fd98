//! The Epiphany's registers, as the vendor's GDB numbers them: r0 to r63, and then the special ones.

use std::num::NonZeroUsize;

use corefield_epiphany::debug::register_address;
use gdbstub::arch::{Arch, RegId, Registers};

use crate::values::SPECIAL_REGISTERS;

const GENERAL: usize = 64;
const COUNT: usize = GENERAL + SPECIAL_REGISTERS.len();
const PC: usize = GENERAL + 2;

pub enum Epiphany {}

impl Arch for Epiphany {
    type Usize = u32;
    type Registers = Words;
    type BreakpointKind = usize;
    type RegId = Register;
}

/// A register's address within its core.
#[derive(Clone, Copy, Debug)]
pub struct Register(pub u32);

impl Register {
    fn numbered(number: usize) -> Option<Self> {
        let address = match number.checked_sub(GENERAL) {
            Some(special) => register_address(SPECIAL_REGISTERS.get(special)?),
            None => register_address(&format!("r{number}")),
        };
        address.map(Self)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(Self::numbered)
    }
}

impl RegId for Register {
    fn from_raw_id(number: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        Some((Self::numbered(number)?, NonZeroUsize::new(4)))
    }
}

/// The values of all the registers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words(pub Vec<u32>);

impl Registers for Words {
    type ProgramCounter = u32;

    fn pc(&self) -> u32 {
        self.0.get(PC).copied().unwrap_or(0)
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.0.iter().flat_map(|word| word.to_le_bytes()).map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        if bytes.len() == 4 * COUNT { Ok(()) } else { Err(()) }
    }
}
