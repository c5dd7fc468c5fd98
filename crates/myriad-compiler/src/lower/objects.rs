//! Finds the one object, if there is one, into which each pointer points.

use corefield_myriad_ir::Symbol;
use rustc_hash::FxHashMap;

use super::Lowerer;
use crate::{
    link::Target,
    llvm::{Kind, Operand, Term, Ty},
};

/// The object of a pointer that may point anywhere.
const UNKNOWN: u32 = 0;

/// An object is numbered after its local, or after all the locals if it is a static variable.
#[derive(Default)]
pub(super) struct Objects {
    /// `None` for a pointer of which nothing has been learnt yet.
    of_locals: Vec<Option<u32>>,
    of_symbols: FxHashMap<Symbol, u32>,
}

impl Lowerer<'_, '_> {
    pub(super) fn trace_pointers(&mut self) {
        self.objects.of_locals = vec![Some(UNKNOWN); self.body.locals];
        for (local, (_, attributes)) in self.body.signature.parameters.iter().enumerate() {
            if attributes.is_restrict || attributes.by_value.is_some() {
                self.objects.of_locals[local] = Some(local as u32 + 1);
            }
        }
        // Each pointer that is made from others, with those others.
        let mut derived: Vec<(usize, Vec<&Operand>)> = Vec::new();
        for instruction in self.body.blocks.iter().flat_map(|block| &block.instructions) {
            let Some(result) = instruction.result else { continue };
            let sources = match &instruction.kind {
                Kind::Alloca { .. } => {
                    self.objects.of_locals[result] = Some(result as u32 + 1);
                    continue;
                }
                Kind::Offset(_, pointer, _) | Kind::Cast("addrspacecast", pointer, _) => {
                    vec![pointer]
                }
                Kind::Select([_, a, b]) if a.ty == Ty::POINTER => vec![a, b],
                Kind::Phi(Ty::Int(32), incoming) => {
                    incoming.iter().map(|(value, _)| value).collect()
                }
                _ => continue,
            };
            self.objects.of_locals[result] = None;
            derived.push((result, sources));
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (result, sources) in &derived {
                let known = sources.iter().filter_map(|source| self.origin(source));
                let object = known.reduce(|a, b| if a == b { a } else { UNKNOWN });
                changed |=
                    std::mem::replace(&mut self.objects.of_locals[*result], object) != object;
            }
        }
    }

    fn origin(&mut self, pointer: &Operand) -> Option<u32> {
        match &pointer.term {
            Term::Local(local) => self.objects.of_locals[*local],
            Term::Global(name) => match self.linker.resolve_quietly(self.module, name) {
                Some(Target::Symbol(symbol, _)) => {
                    let next = (self.body.locals + self.objects.of_symbols.len()) as u32 + 1;
                    Some(*self.objects.of_symbols.entry(symbol).or_insert(next))
                }
                _ => Some(UNKNOWN),
            },
            Term::Expression(kind) => match &**kind {
                Kind::Offset(_, pointer, _) | Kind::Cast("addrspacecast", pointer, _) => {
                    self.origin(pointer)
                }
                _ => Some(UNKNOWN),
            },
            _ => Some(UNKNOWN),
        }
    }

    /// The number for an access through this pointer.
    pub(super) fn object(&mut self, pointer: &Operand) -> u32 {
        self.origin(pointer).unwrap_or(UNKNOWN)
    }
}
