//! Backtraces: from a core's registers and memory to the frames of its callers.
//!
//! GCC's call frame information is exact in a function's body, but says nothing of its epilogue.
//! There, and in code that has none, an [`Unwinder`] finds the caller by reading instructions.

use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, DebugFrame, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection,
};

use crate::{Image, dwarf::Reader};

/// The most frames in a backtrace.
const MAX_FRAMES: usize = 4096;

/// A processor's calling convention. General registers are numbered as in its DWARF.
#[derive(Debug)]
pub struct Abi {
    /// The register that holds the stack pointer.
    pub stack_pointer: u8,
    /// The register in which a call leaves its return address.
    pub link_register: u8,
    /// The register in which a function returns a number.
    pub result: u8,
    /// The DWARF number of the register in which an interrupt leaves its return address.
    pub interrupt_return: u16,
    /// The registers that a function leaves as it found them, one bit each.
    pub preserved: u64,
    /// A function's canonical frame address is this far above the stack pointer on entry.
    pub cfa_above_sp: u32,
    /// The functions at which a backtrace ends.
    pub outermost: &'static [&'static str],
}

/// What a backtrace needs to know of a processor.
pub trait Unwinder {
    /// The calling convention.
    fn abi(&self) -> &Abi;

    /// Whether `address` is just after a call instruction.
    fn follows_call(&self, address: u32, memory: Memory) -> bool;

    /// The caller, if the code leads straight out of `function`, by a return or a tail call.
    fn finish_epilogue(
        &self,
        frame: &StackFrame,
        function: &Range<u32>,
        memory: Memory,
    ) -> Option<StackFrame>;

    /// The caller of code without call frame information, whose function may have a known `entry`.
    fn analyse_code(
        &self,
        frame: &StackFrame,
        entry: Option<u32>,
        memory: Memory,
    ) -> Option<StackFrame>;
}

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
    /// The general registers whose values are known.
    pub registers: [Option<u32>; 64],
    /// Where an interrupt handler would return to, if that is known.
    pub interrupt_return: Option<u32>,
}

impl StackFrame {
    /// The innermost frame of a core with these general registers and return address of interrupts.
    pub fn new(registers: &[u32; 64], pc: u32, interrupt_return: u32) -> Self {
        let registers = registers.map(Some);
        Self {
            pc,
            cfa: None,
            is_calling: false,
            registers,
            interrupt_return: Some(interrupt_return),
        }
    }

    /// A frame of which only this much is known: enough to find the variables on the stack.
    pub fn bare(pc: u32, entry_sp: u32, abi: &Abi) -> Self {
        let cfa = Some(entry_sp.wrapping_add(abi.cfa_above_sp));
        Self { pc, cfa, is_calling: false, registers: [None; 64], interrupt_return: None }
    }

    /// An address within the instruction that the frame is executing: the call, for a caller.
    pub fn lookup_pc(&self) -> u32 {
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

    /// Forgets the registers that a call may destroy.
    pub fn forget_scratch_registers(&mut self, abi: &Abi) {
        for (number, register) in self.registers.iter_mut().enumerate() {
            *register =
                register.filter(|_| (abi.preserved | 1 << abi.stack_pointer) >> number & 1 != 0);
        }
    }

    /// The caller's frame, given the registers as they are when this one returns.
    pub fn returned(mut self, from_interrupt: bool, abi: &Abi) -> Option<Self> {
        self.pc = if from_interrupt {
            self.interrupt_return.take()?
        } else {
            self.register(abi.link_register)?
        };
        (self.is_calling, self.cfa) = (!from_interrupt, None);
        if self.is_calling {
            self.forget_scratch_registers(abi);
        }
        Some(self)
    }
}

/// The code that each entry of `.debug_frame` describes, in order of address, and its offset.
#[derive(Debug, Default)]
pub(crate) struct CallFrames(Vec<(Range<u32>, usize)>);

fn section(image: &Image) -> Option<DebugFrame<Reader<'_>>> {
    let mut section = DebugFrame::new(image.section_data(".debug_frame")?, LittleEndian);
    section.set_address_size(4);
    Some(section)
}

impl CallFrames {
    fn new(image: &Image) -> Self {
        let Some(section) = section(image) else { return Self::default() };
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

impl Image {
    /// The calls in progress, from `innermost` out to `main`; at most `limit` of them.
    pub fn unwind(
        &self,
        unwinder: &dyn Unwinder,
        innermost: StackFrame,
        memory: Memory,
        limit: usize,
    ) -> Vec<StackFrame> {
        let abi = unwinder.abi();
        let (mut frames, mut next) = (Vec::<StackFrame>::new(), Some(innermost));
        while let Some(mut frame) = next.take().filter(|_| frames.len() < limit.min(MAX_FRAMES)) {
            let caller = self.caller(unwinder, &frame, memory);
            let sp = caller.as_ref().and_then(|caller| caller.register(abi.stack_pointer));
            frame.cfa = sp.map(|sp| sp.wrapping_add(abi.cfa_above_sp));
            let name = self.symbol_holding(frame.lookup_pc()).map(|symbol| symbol.name.as_str());
            let outermost = name.is_some_and(|name| abi.outermost.contains(&name));
            next = caller.filter(|caller| {
                let repeats = caller.pc == frame.pc && sp == frame.register(abi.stack_pointer);
                let is_real = !caller.is_calling || unwinder.follows_call(caller.pc, memory);
                !outermost && !repeats && sp >= frame.register(abi.stack_pointer) && is_real
            });
            frames.push(frame);
        }
        frames
    }

    /// The frame that `frame` returns to, even from `main`.
    fn caller(
        &self,
        unwinder: &dyn Unwinder,
        frame: &StackFrame,
        memory: Memory,
    ) -> Option<StackFrame> {
        let entries = self.call_frames.get_or_init(|| CallFrames::new(self));
        match entries.at(frame.lookup_pc()) {
            Some((function, offset)) => unwinder
                .finish_epilogue(frame, function, memory)
                .or_else(|| self.described_caller(unwinder.abi(), frame, *offset, memory)),
            None => {
                let symbol =
                    self.symbol_holding(frame.lookup_pc()).filter(|symbol| symbol.size > 0);
                unwinder.analyse_code(frame, symbol.map(|symbol| symbol.address), memory)
            }
        }
    }

    fn described_caller(
        &self,
        abi: &Abi,
        frame: &StackFrame,
        offset: usize,
        memory: Memory,
    ) -> Option<StackFrame> {
        let (section, bases) = (section(self)?, BaseAddresses::default());
        let entry = section.fde_from_offset(&bases, offset.into(), DebugFrame::cie_from_offset);
        let mut context = UnwindContext::new();
        let mut table = entry.ok()?.rows(&section, &bases, &mut context).ok()?;
        let (mut found, mut is_handler) = (None, false);
        while let Ok(Some(row)) = table.next_row() {
            is_handler |= row.register(gimli::Register(abi.interrupt_return)).is_some();
            if row.contains(frame.lookup_pc().into()) {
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
                None if register.0 == abi.interrupt_return => caller.interrupt_return = restored,
                None => {}
            }
        }
        caller.registers[usize::from(abi.stack_pointer)] = Some(cfa.wrapping_sub(abi.cfa_above_sp));
        caller.returned(is_handler, abi)
    }
}
