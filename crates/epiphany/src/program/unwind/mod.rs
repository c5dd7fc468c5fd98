//! Backtraces: from a core's registers and memory to the frames of its callers.
//!
//! GCC's call frame information is exact in a function's body, but says nothing of its epilogue.
//! There, and in code that has none, [`code`] works out the caller by reading the instructions.

mod code;

use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, DebugFrame, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection,
};

use super::{Origin, Program, dwarf::Reader, elf};
use crate::isa::{LR, SP};

/// The most frames in a backtrace.
const MAX_FRAMES: usize = 4096;
/// The DWARF number of IRET, where an interrupt handler's return address is.
const DWARF_IRET: gimli::Register = gimli::Register(73);
/// The registers that a function leaves as it found them: r4 to r11, r15 and r28 to r43.
const PRESERVED: u64 = 0xFFF_F000_8FF0;
/// A function's canonical frame address is this far above the stack pointer on entry.
pub(super) const CFA_ABOVE_SP: u32 = 8;

/// Reads the word at a multiple of 4, as the core would see it; `None` where there is no memory.
pub type Memory<'a> = &'a dyn Fn(u32) -> Option<u32>;

/// One call in progress.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackFrame {
    /// The next instruction to execute in it.
    pub pc: u32,
    /// Its canonical frame address, which stays the same throughout the call, if known.
    pub cfa: Option<u32>,
    /// Whether it waits for a call to return, and so is neither innermost nor interrupted.
    pub is_calling: bool,
    registers: [Option<u32>; 64],
    iret: Option<u32>,
}

impl StackFrame {
    /// The innermost frame of a core with these general registers, PC and IRET.
    pub fn new(registers: &[u32; 64], pc: u32, iret: u32) -> Self {
        let registers = registers.map(Some);
        Self { pc, cfa: None, is_calling: false, registers, iret: Some(iret) }
    }

    /// A frame of which only this much is known: enough to find the variables on the stack.
    pub(super) fn bare(pc: u32, entry_sp: u32) -> Self {
        let cfa = Some(entry_sp.wrapping_add(CFA_ABOVE_SP));
        Self { pc, cfa, is_calling: false, registers: [None; 64], iret: None }
    }

    /// An address within the instruction that the frame is executing: the call, for a caller.
    pub fn site(&self) -> u32 {
        self.pc.wrapping_sub(2 * u32::from(self.is_calling))
    }

    /// A general register, unless a call has destroyed it.
    pub fn register(&self, number: u8) -> Option<u32> {
        *self.registers.get(usize::from(number))?
    }

    /// `len` bytes from the registers that start with `first`.
    pub fn register_bytes(&self, first: u8, len: usize) -> Option<Vec<u8>> {
        let registers = self.registers.get(usize::from(first)..)?;
        (0..len).map(|at| Some((*registers.get(at / 4)?)?.to_le_bytes()[at % 4])).collect()
    }

    fn forget_scratch_registers(&mut self) {
        for (number, register) in self.registers.iter_mut().enumerate() {
            *register = register.filter(|_| (PRESERVED | 1 << SP) >> number & 1 != 0);
        }
    }

    /// The caller's frame, given the registers as they are when this one returns.
    fn returned(mut self, from_interrupt: bool) -> Option<Self> {
        self.pc = if from_interrupt { self.iret.take()? } else { self.register(LR)? };
        (self.is_calling, self.cfa) = (!from_interrupt, None);
        if self.is_calling {
            self.forget_scratch_registers();
        }
        Some(self)
    }
}

/// The code that each entry of `.debug_frame` describes, in order of address, and its offset.
#[derive(Debug, Default)]
pub(crate) struct CallFrames(Vec<(Range<u32>, usize)>);

fn section(origin: &Origin) -> Option<DebugFrame<Reader<'_>>> {
    let Origin::Elf(bytes) = origin else { return None };
    let mut section = DebugFrame::new(elf::section_data(bytes, ".debug_frame")?, LittleEndian);
    section.set_address_size(4);
    Some(section)
}

impl CallFrames {
    fn new(origin: &Origin) -> Self {
        let Some(section) = section(origin) else { return Self::default() };
        let bases = BaseAddresses::default();
        let (mut entries, mut all) = (section.entries(&bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            // What the linker has discarded is said to be at address zero.
            if let gimli::CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(DebugFrame::cie_from_offset)
                && entry.initial_address() != 0
            {
                let code = entry.initial_address() as u32..entry.end_address() as u32;
                all.push((code, entry.offset()));
            }
        }
        all.sort_by_key(|(code, _)| code.start);
        Self(all)
    }

    fn at(&self, pc: u32) -> Option<&(Range<u32>, usize)> {
        let after = self.0.partition_point(|(code, _)| code.start <= pc);
        self.0[..after].last().filter(|(code, _)| code.contains(&pc))
    }
}

impl Program {
    /// The calls in progress, from `innermost` out to `main`; at most `limit` of them.
    #[doc(hidden)]
    pub fn unwind(&self, innermost: StackFrame, memory: Memory, limit: usize) -> Vec<StackFrame> {
        let (mut frames, mut next) = (Vec::<StackFrame>::new(), Some(innermost));
        while let Some(mut frame) = next.take().filter(|_| frames.len() < limit.min(MAX_FRAMES)) {
            let caller = self.caller(&frame, memory);
            let sp = caller.as_ref().and_then(|caller| caller.register(SP));
            frame.cfa = sp.map(|sp| sp.wrapping_add(CFA_ABOVE_SP));
            let name = self.symbol_holding(frame.site()).map(|symbol| symbol.name.as_str());
            let outermost = matches!(name, Some("main" | "_main" | "_epiphany_start" | "_start"));
            next = caller.filter(|caller| {
                let repeats = caller.pc == frame.pc && sp == frame.register(SP);
                let is_real = !caller.is_calling || code::follows_call(caller.pc, memory);
                !outermost && !repeats && sp >= frame.register(SP) && is_real
            });
            frames.push(frame);
        }
        frames
    }

    /// The frame that `frame` returns to, even from `main`.
    #[doc(hidden)]
    pub fn caller(&self, frame: &StackFrame, memory: Memory) -> Option<StackFrame> {
        let entries = self.0.call_frames.get_or_init(|| CallFrames::new(&self.0.origin));
        match entries.at(frame.site()) {
            Some((function, offset)) => code::finish_epilogue(frame, function, memory)
                .or_else(|| self.described_caller(frame, *offset, memory)),
            None => code::find_return(frame, memory).or_else(|| {
                let symbol = self.symbol_holding(frame.site()).filter(|symbol| symbol.size > 0)?;
                code::undo_prologue(frame, symbol.address, memory)
            }),
        }
    }

    fn described_caller(
        &self,
        frame: &StackFrame,
        offset: usize,
        memory: Memory,
    ) -> Option<StackFrame> {
        let (section, bases) = (section(&self.0.origin)?, BaseAddresses::default());
        let entry = section.fde_from_offset(&bases, offset.into(), DebugFrame::cie_from_offset);
        let mut context = UnwindContext::new();
        let mut table = entry.ok()?.rows(&section, &bases, &mut context).ok()?;
        let (mut found, mut is_handler) = (None, false);
        while let Ok(Some(row)) = table.next_row() {
            is_handler |= row.register(DWARF_IRET).is_some();
            if row.contains(frame.site().into()) {
                found = Some(row.clone());
            }
        }
        let row = found?;
        let value = |register: gimli::Register| frame.register(register.0.try_into().ok()?);
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let cfa = value(register)?.wrapping_add(offset as u32);
        let mut caller = frame.clone();
        for (register, rule) in row.registers() {
            let restored = match *rule {
                RegisterRule::Offset(offset) => memory(cfa.wrapping_add(offset as u32) & !3),
                RegisterRule::Register(other) => value(other),
                RegisterRule::SameValue => continue,
                _ => None,
            };
            match caller.registers.get_mut(usize::from(register.0)) {
                Some(slot) => *slot = restored,
                None if *register == DWARF_IRET => caller.iret = restored,
                None => {}
            }
        }
        caller.registers[usize::from(SP)] = Some(cfa.wrapping_sub(CFA_ABOVE_SP));
        caller.returned(is_handler)
    }
}
