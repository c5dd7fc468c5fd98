//! From an address to a symbol, a source line, a backtrace or a variable.

use corefield_observe::Frame;

use super::{
    DebugInfo, Line, Memory, Program, Section, StackFrame, Storage, Symbol, dwarf::Variable,
};

/// The most calls that a report shows.
const MAX_REPORTED_FRAMES: usize = 64;

impl Program {
    /// The tables of lines, scopes, variables and types, which are read on first use.
    #[doc(hidden)]
    pub fn debug_info(&self) -> &DebugInfo {
        self.0.debug_info.get_or_init(|| DebugInfo::new(&self.0))
    }

    /// Whether both are the same load of the same file.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn sections(&self) -> &[Section] {
        &self.0.sections
    }

    pub(crate) fn symbols(&self) -> &[Symbol] {
        &self.0.symbols
    }

    /// The function or object that `address` lies in, or else the label before it.
    pub(crate) fn symbol_holding(&self, address: u32) -> Option<&Symbol> {
        let holds = |symbol: &&Symbol| {
            let section = || symbol.section.and_then(|index| self.sections().get(index));
            symbol.address <= address
                && (symbol.size == 0 || address - symbol.address < symbol.size)
                && section().is_some_and(|it| address.wrapping_sub(it.address) < it.size)
        };
        let holding = self.symbols().iter().filter(holds);
        holding.max_by_key(|symbol| (symbol.size != 0, symbol.address, symbol.is_global))
    }

    /// The symbol that `address` lies in, with the offset if there is one: `main+0x1c`.
    #[doc(hidden)]
    pub fn symbol_at(&self, address: u32) -> Option<String> {
        let symbol = self.symbol_holding(address)?;
        Some(match address - symbol.address {
            0 => symbol.name.clone(),
            offset => format!("{}+{offset:#x}", symbol.name),
        })
    }

    /// What is known of `pc`, ready to follow it in a message: ` in main+0x1c (a.c:7)`.
    pub(crate) fn locate(&self, pc: u32) -> String {
        let line = self.debug_info().lines.at(pc);
        let symbol = self.symbol_at(pc).map(|symbol| format!(" in {symbol}"));
        symbol.into_iter().chain(line.map(|line| format!(" ({line})"))).collect()
    }

    /// The place of the instruction at `pc`, and then of each call that was inlined around it.
    /// There is always one. For a caller, pass the address of its call, or the return address
    /// less 2.
    #[doc(hidden)]
    pub fn frames(&self, pc: u32) -> Vec<Frame> {
        let frame = |function: Option<String>, line: Option<&Line>| Frame {
            function,
            file: line.map(|line| line.file.to_string()),
            line: line.map(|line| line.number),
            pc: Some(pc),
        };
        let info = self.debug_info();
        let (mut frames, mut line) = (Vec::new(), info.lines.at(pc));
        for scope in info.scopes_at(pc).iter().rev().filter(|scope| scope.function.is_some()) {
            frames.push(frame(scope.function.clone(), line));
            line = scope.called.as_ref();
        }
        if frames.is_empty() {
            frames.push(frame(self.symbol_holding(pc).map(|symbol| symbol.name.clone()), line));
        }
        frames
    }

    /// The places of the calls in progress, from `innermost` out to `main`, inlined ones included.
    #[doc(hidden)]
    pub fn backtrace(&self, innermost: StackFrame, memory: Memory) -> Vec<Frame> {
        let stack = self.unwind(innermost, memory, MAX_REPORTED_FRAMES);
        stack.iter().flat_map(|frame| self.frames(frame.site())).collect()
    }

    /// The part of a global or static variable that `size` bytes at `address` are:
    /// `queue.slots[3]`, or without DWARF `queue+0x14`.
    #[doc(hidden)]
    pub fn variable_at(&self, address: u32, size: u32) -> Option<String> {
        let info = self.debug_info();
        let part = |(start, variable)| info.part_name(variable, address.checked_sub(start)?, size);
        info.statics().find_map(part).or_else(|| self.symbol_at(address))
    }

    /// The part of a local variable that `size` bytes at `address` are, in a call that has come
    /// to `pc`, and that was entered with `entry_sp` in the stack pointer.
    #[doc(hidden)]
    pub fn local_at(&self, address: u32, size: u32, pc: u32, entry_sp: u32) -> Option<String> {
        self.local_in(&StackFrame::bare(pc, entry_sp), address, size)
    }

    /// The part of a local variable of `frame` that `size` bytes at `address` are.
    #[doc(hidden)]
    pub fn local_in(&self, frame: &StackFrame, address: u32, size: u32) -> Option<String> {
        let info = self.debug_info();
        let part = |variable: &Variable| match info.storage(variable, frame, &|_| None) {
            Storage::Memory(start) => info.part_name(variable, address.checked_sub(start)?, size),
            _ => None,
        };
        info.scopes_at(frame.site()).iter().rev().flat_map(|scope| &scope.variables).find_map(part)
    }
}
