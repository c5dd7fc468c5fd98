//! The Epiphany's registers and instructions, as the debugger names them.

use corefield_debug_target::{Architecture, Register};

use crate::{
    cpu::registers::*,
    isa::{self, names},
    layout::OFFSET_MASK,
    program::Epiphany,
};

/// The special registers, in the order in which the vendor's GDB numbers them.
#[rustfmt::skip]
const SPECIAL_REGISTERS: [&str; 42] = [
    "config", "status", "pc", "debugstatus", "lc", "ls", "le", "iret", "imask", "ilat", "ilatst",
    "ilatcl", "ipend", "fstatus", "debugcmd", "resetcore", "ctimer0", "ctimer1", "memstatus",
    "memprotect", "dma0config", "dma0stride", "dma0count", "dma0srcaddr", "dma0dstaddr",
    "dma0auto0", "dma0auto1", "dma0status", "dma1config", "dma1stride", "dma1count", "dma1srcaddr",
    "dma1dstaddr", "dma1auto0", "dma1auto1", "dma1status", "meshconfig", "coreid", "multicast",
    "cmeshroute", "xmeshroute", "rmeshroute",
];

/// Those before the DMA registers.
const EVERYDAY_SPECIAL_REGISTERS: usize = 20;
/// The registers that the assembler has no name for.
const ROUTES: [(&str, u32); 3] =
    [("cmeshroute", 0xF0710), ("xmeshroute", 0xF0714), ("rmeshroute", 0xF0718)];

impl Architecture for Epiphany {
    fn offset_bits(&self) -> u32 {
        OFFSET_MASK.count_ones()
    }

    fn register_names(&self, all: bool) -> Vec<String> {
        let count = if all { SPECIAL_REGISTERS.len() } else { EVERYDAY_SPECIAL_REGISTERS };
        let special = SPECIAL_REGISTERS[..count].iter().map(|&name| name.to_owned());
        (0..64).map(names::register_name).chain(special).collect()
    }

    fn register(&self, name: &str) -> Option<Register> {
        let number = names::parse_register(name);
        let route = || Some(ROUTES.iter().find(|(known, _)| *known == name)?.1);
        let general = number.map(|number| GENERAL_BASE + 4 * u32::from(number));
        let address = general.or_else(|| names::parse_special(name)).or_else(route)?;
        let is_pointer = matches!(name, "pc" | "lr" | "iret" | "ls" | "le" | "sp" | "fp");
        Some(Register { address, number, is_pointer })
    }

    fn disassemble(&self, code: &[u8], address: u32) -> Option<(usize, String, Option<u32>)> {
        let instruction = isa::disassemble(code, address).next()?;
        Some((instruction.size() as usize, instruction.to_string(), instruction.target()))
    }
}
