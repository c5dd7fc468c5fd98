//! From an address to a symbol, a source line or a variable.

use crate::{DebugInfo, Image, Line, StackFrame, Storage, Symbol, Variable};

impl Image {
    /// The tables of lines, scopes, variables and types, which are read on first use.
    pub fn debug_info(&self) -> &DebugInfo {
        self.debug_info.get_or_init(|| DebugInfo::new(self))
    }

    /// The function or object that `address` lies in, or else the label before it.
    pub fn symbol_holding(&self, address: u32) -> Option<&Symbol> {
        let holds = |symbol: &&Symbol| {
            let section = || symbol.section.and_then(|index| self.sections.get(index));
            symbol.address <= address
                && (symbol.size == 0 || address - symbol.address < symbol.size)
                && section().is_some_and(|it| address.wrapping_sub(it.address) < it.size)
        };
        let holding = self.symbols.iter().filter(holds);
        holding.max_by_key(|symbol| (symbol.size != 0, symbol.address, symbol.is_global))
    }

    /// The symbol that `address` lies in, with the offset if there is one: `main+0x1c`.
    pub fn symbol_at(&self, address: u32) -> Option<String> {
        let symbol = self.symbol_holding(address)?;
        Some(match address - symbol.address {
            0 => symbol.name.clone(),
            offset => format!("{}+{offset:#x}", symbol.name),
        })
    }

    /// What is known of `pc`, ready to follow it in a message: ` in main+0x1c (a.c:7)`.
    pub fn locate(&self, pc: u32) -> String {
        let line = self.debug_info().lines.at(pc);
        let symbol = self.symbol_at(pc).map(|symbol| format!(" in {symbol}"));
        symbol.into_iter().chain(line.map(|line| format!(" ({line})"))).collect()
    }

    /// The function and line of the instruction at `pc`, and then of each call that was inlined
    /// around it. There is always one.
    pub fn call_chain_at(&self, pc: u32) -> Vec<(Option<String>, Option<&Line>)> {
        let info = self.debug_info();
        let (mut found, mut line) = (Vec::new(), info.lines.at(pc));
        for scope in info.scopes_at(pc).iter().rev().filter(|scope| scope.function.is_some()) {
            found.push((scope.function.clone(), line));
            line = scope.called.as_ref();
        }
        if found.is_empty() {
            found.push((self.symbol_holding(pc).map(|symbol| symbol.name.clone()), line));
        }
        found
    }

    /// The part of a global or static variable that `size` bytes at `address` are:
    /// `queue.slots[3]`, or without DWARF `queue+0x14`.
    pub fn variable_at(&self, address: u32, size: u32) -> Option<String> {
        let info = self.debug_info();
        let part = |(start, variable)| info.part_name(variable, address.checked_sub(start)?, size);
        info.statics().find_map(part).or_else(|| self.symbol_at(address))
    }

    /// The part of a local variable of `frame` that `size` bytes at `address` are.
    pub fn local_in(&self, frame: &StackFrame, address: u32, size: u32) -> Option<String> {
        let info = self.debug_info();
        let part = |variable: &Variable| match info.storage(variable, frame, &|_| None) {
            Storage::Memory(start) => info.part_name(variable, address.checked_sub(start)?, size),
            _ => None,
        };
        info.scopes_at(frame.lookup_pc())
            .iter()
            .rev()
            .flat_map(|scope| &scope.variables)
            .find_map(part)
    }
}
