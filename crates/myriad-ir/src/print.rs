//! Programs as text, for those who work on the compiler and the engines.

use std::fmt::{self, Display, Formatter};

use crate::{Access, Callee, Edge, Function, Operation, Program, Terminator, Type, Value};

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let kind = if self.lane.is_float() { 'f' } else { 'i' };
        write!(f, "{kind}{}", 8 * self.lane.bytes())?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "block{}({})", self.block.0, list(&self.arguments))
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let volatile = if self.is_volatile { " volatile" } else { "" };
        write!(f, "[{}{:+}]{volatile} object {}", self.base, self.offset, self.object)
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Constant(bits) => write!(f, "{bits:#x}"),
            Self::Address(symbol, offset) => write!(f, "Address {symbol:?}{offset:+}"),
            Self::Frame(offset) => write!(f, "Frame {offset}"),
            Self::Allocate(bytes) => write!(f, "Allocate {bytes}"),
            Self::SaveStack => write!(f, "SaveStack"),
            Self::RestoreStack(saved) => write!(f, "RestoreStack {saved}"),
            Self::Unary(kind, a) => write!(f, "{kind:?} {a}"),
            Self::Binary(kind, a, b) => write!(f, "{kind:?} {a}, {b}"),
            Self::MulAdd(values) => write!(f, "MulAdd {}", list(values)),
            Self::Compare(kind, a, b) => write!(f, "{kind:?} {a}, {b}"),
            Self::Select(values) => write!(f, "Select {}", list(values)),
            Self::Convert(kind, a) => write!(f, "Convert {kind:?} {a}"),
            Self::Splat(a) => write!(f, "Splat {a}"),
            Self::Extract(a, lane) => write!(f, "Extract {a}[{lane}]"),
            Self::Insert(a, lane, b) => write!(f, "Insert {a}[{lane}], {b}"),
            Self::Shuffle(values, lanes) => write!(f, "Shuffle {} {lanes:?}", list(values)),
            Self::Sum(a) => write!(f, "Sum {a}"),
            Self::Load(access) => write!(f, "Load {access}"),
            Self::Store(access, value) => write!(f, "Store {access}, {value}"),
            Self::Call(callee, arguments) => {
                match callee {
                    Callee::Function(id) => write!(f, "Call function{}", id.0),
                    Callee::Pointer(pointer) => write!(f, "Call *{pointer}"),
                    Callee::Service(index) => write!(f, "Call service{index}"),
                }?;
                write!(f, "({})", list(arguments))
            }
        }
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Jump(edge) => write!(f, "Jump {edge}"),
            Self::Branch(test, edges) => write!(f, "Branch {test}, {}", list(edges)),
            Self::Table(index, edges) => write!(f, "Table {index}, {}", list(edges)),
            Self::Return(values) => write!(f, "Return {}", list(values)),
            Self::Trap(reason) => write!(f, "Trap {reason:?}"),
        }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let typed = |values: &[Value]| {
            list(values.iter().map(|value| format!("{value}: {}", self.types[value.0 as usize])))
        };
        writeln!(f, "{} -> ({}), frame {}", self.name, list(&self.results), self.frame_bytes)?;
        for (index, block) in self.blocks.iter().enumerate() {
            let pipelined = if block.is_pipelined { " pipelined" } else { "" };
            writeln!(f, "  block{index}({}){pipelined}:", typed(&block.parameters))?;
            for instruction in &block.instructions {
                let equals = if instruction.results.is_empty() { "" } else { " = " };
                writeln!(
                    f,
                    "    {}{equals}{}",
                    typed(&instruction.results),
                    instruction.operation
                )?;
            }
            writeln!(f, "    {}", block.terminator)?;
        }
        Ok(())
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (index, name) in self.services.iter().enumerate() {
            writeln!(f, "service{index} {name}")?;
        }
        for (index, global) in self.globals.iter().enumerate() {
            let (name, bytes) = (&global.name, global.bytes);
            writeln!(f, "global{index} {name}, {bytes} bytes in {:?}", global.placement)?;
        }
        for (index, function) in self.functions.iter().enumerate() {
            write!(f, "\nfunction{index} {function}")?;
        }
        Ok(())
    }
}
