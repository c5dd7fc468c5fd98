//! The places and the first values of variables.

use corefield_myriad_ir::{Global, GlobalId, LineId, Placement, Symbol};

use super::{Linker, Target};
use crate::llvm::{Kind, Operand, Result, Term, Ty, Variable};

/// No memory of a Myriad is larger.
const MOST_BYTES: u64 = 1 << 31;
const TOO_HARD: &str =
    "this initial value is not an address plus a constant, so it is not supported";

pub(super) fn blank(name: &str) -> Global {
    Global {
        name: name.into(),
        line: None,
        placement: Placement::Ddr,
        bytes: 0,
        alignment: 4,
        contents: Some(Vec::new()),
        relocations: Vec::new(),
        is_constant: false,
    }
}

fn placement(variable: &Variable) -> Placement {
    if variable.is_thread_local
        || variable.is_work_group_local
        || variable.section.starts_with(".shave")
    {
        Placement::EachCore
    } else if variable.section.starts_with(".cmx") {
        Placement::Cmx
    } else {
        Placement::Ddr
    }
}

/// Sets bytes of a variable. Zeros at its end are not stored.
fn write(global: &mut Global, offset: u64, bytes: &[u8]) {
    if let Some(contents) = &mut global.contents
        && bytes.iter().any(|&byte| byte != 0)
    {
        let range = offset as usize..offset as usize + bytes.len();
        contents.resize(contents.len().max(range.end), 0);
        contents[range].iter_mut().zip(bytes).for_each(|(old, new)| *old |= new);
    }
}

impl Linker<'_> {
    pub(super) fn variable(&mut self, index: usize, name: &str, line: LineId) -> Result<Global> {
        let module = self.module(index);
        let variable = module.variable(&module.definitions[name])?;
        let ty = &variable.value.ty;
        if ty.bytes() > MOST_BYTES {
            return Err(format!("`{name}` takes {} bytes, which no memory holds", ty.bytes()));
        }
        let mut global = Global {
            line: Some(line),
            placement: placement(&variable),
            bytes: ty.bytes() as u32,
            alignment: variable.alignment.unwrap_or(ty.alignment() as u32),
            contents: (!variable.is_work_group_local).then(Vec::new),
            is_constant: variable.is_constant,
            ..blank(name)
        };
        self.initialise(index, &mut global, 0, &variable.value)?;
        Ok(global)
    }

    fn initialise(
        &mut self,
        module: usize,
        global: &mut Global,
        at: u64,
        value: &Operand,
    ) -> Result<()> {
        let size = value.ty.bits().div_ceil(8) as usize;
        match &value.term {
            Term::Zero | Term::Undefined { .. } => {}
            Term::Bytes(bytes) => write(global, at, bytes),
            Term::Wide(words) => {
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                write(global, at, &bytes[..size]);
            }
            Term::Members(bits) if value.ty.scalar() == &Ty::Int(1) => {
                for (index, bit) in bits.iter().enumerate() {
                    let byte = u8::from(bit.integer() != Some(0)) << (index % 8);
                    write(global, at + index as u64 / 8, &[byte]);
                }
            }
            Term::Members(members) => {
                for (index, member) in members.iter().enumerate() {
                    let (offset, _) = value.ty.member(index as u64).ok_or(TOO_HARD)?;
                    self.initialise(module, global, at + offset, member)?;
                }
            }
            _ => {
                let (symbol, number) = self.evaluate(module, value)?;
                if size > 16 || (symbol.is_some() && size < 4) {
                    return Err(TOO_HARD.into());
                }
                global.relocations.extend(symbol.map(|symbol| (at as u32, symbol)));
                let bits = number.cast_unsigned() & u128::MAX >> (128 - value.ty.bits());
                write(global, at, &bits.to_le_bytes()[..size]);
            }
        }
        Ok(())
    }

    /// A constant, as a number to which a symbol's address may be added.
    pub(super) fn evaluate(
        &mut self,
        module: usize,
        value: &Operand,
    ) -> Result<(Option<Symbol>, i128)> {
        let expression = match &value.term {
            Term::Expression(expression) => expression,
            Term::Global(name) => {
                return match self.resolve(module, name) {
                    Target::Symbol(symbol, offset) => Ok((Some(symbol), offset.into())),
                    Target::Null => Ok((None, 0)),
                    Target::Service(_) => {
                        Err(format!("`{name}` can be called, but has no address"))
                    }
                };
            }
            _ => return Ok((None, value.integer().ok_or(TOO_HARD)?)),
        };
        match &**expression {
            Kind::Cast(_, operand, _) => self.evaluate(module, operand),
            Kind::Binary(opcode, a, b) => {
                match (*opcode, self.evaluate(module, a)?, self.evaluate(module, b)?) {
                    ("add", (symbol, a), (None, b)) | ("add", (None, a), (symbol, b)) => {
                        Ok((symbol, a.wrapping_add(b)))
                    }
                    ("sub", (symbol, a), (None, b)) => Ok((symbol, a.wrapping_sub(b))),
                    ("sub", (first, a), (second, b)) if first == second => {
                        Ok((None, a.wrapping_sub(b)))
                    }
                    _ => Err(TOO_HARD.into()),
                }
            }
            Kind::Offset(ty, pointer, indices) => {
                let (symbol, mut offset) = self.evaluate(module, pointer)?;
                let mut ty = &Ty::Array(0, ty.clone().into());
                for index in indices {
                    let (None, index) = self.evaluate(module, index)? else {
                        return Err(TOO_HARD.into());
                    };
                    let (step, member) = ty.member(index as u64).ok_or(TOO_HARD)?;
                    (offset, ty) = (offset + i128::from(step as i32), member);
                }
                Ok((symbol, offset))
            }
            _ => Err(TOO_HARD.into()),
        }
    }

    /// The array of the constructors or of the destructors, if the name is that of one. The
    /// functions are in the order in which they run, and a null pointer follows them.
    pub(super) fn function_list(&mut self, name: &str) -> Option<Target> {
        let (list, runs_backwards) = match name {
            "__constructors" => ("llvm.global_ctors", false),
            "__destructors" => ("llvm.global_dtors", true),
            _ => return None,
        };
        let key = (usize::MAX, name.to_owned());
        if let Some(&target) = self.targets.get(&key) {
            return Some(target);
        }
        let mut functions = Vec::new();
        for (index, module) in self.modules.clone().iter().enumerate() {
            let variable = module.definitions.get(list).and_then(|list| module.variable(list).ok());
            let Some(Term::Members(entries)) = variable.map(|list| list.value.term) else {
                continue;
            };
            for entry in entries {
                if let Term::Members(fields) = entry.term
                    && let [priority, function, ..] = fields.as_slice()
                    && let Ok((Some(symbol), _)) = self.evaluate(index, function)
                {
                    functions.push((priority.integer(), symbol));
                }
            }
        }
        functions.sort_by_key(|&(priority, _)| priority);
        if runs_backwards {
            functions.reverse();
        }
        let relocations: Vec<_> =
            (0..).step_by(4).zip(functions.iter().map(|entry| entry.1)).collect();
        let bytes = 4 * relocations.len() as u32 + 4;
        let id = GlobalId(self.program.globals.len() as u32);
        self.program.globals.push(Global { bytes, relocations, is_constant: true, ..blank(name) });
        Some(*self.targets.entry(key).or_insert(Target::Symbol(Symbol::Global(id), 0)))
    }
}
