//! What names mean in a frame: variables, functions, constants, registers and types.

use corefield_epiphany::debug::{DebugInfo, Storage, Type, Variable, register_address};

use super::{Place, Scalar, Value, signed, unsigned};
use crate::{Result, refuse, stack::Frame, view::View};

/// The special registers, in the order in which the vendor's GDB numbers them.
#[rustfmt::skip]
pub const SPECIAL_REGISTERS: [&str; 42] = [
    "config", "status", "pc", "debugstatus", "lc", "ls", "le", "iret", "imask", "ilat", "ilatst",
    "ilatcl", "ipend", "fstatus", "debugcmd", "resetcore", "ctimer0", "ctimer1", "memstatus",
    "memprotect", "dma0config", "dma0stride", "dma0count", "dma0srcaddr", "dma0dstaddr",
    "dma0auto0", "dma0auto1", "dma0status", "dma1config", "dma1stride", "dma1count", "dma1srcaddr",
    "dma1dstaddr", "dma1auto0", "dma1auto1", "dma1status", "meshconfig", "coreid", "multicast",
    "cmeshroute", "xmeshroute", "rmeshroute",
];

/// The names of r0 to r63.
pub fn general_registers() -> impl Iterator<Item = String> {
    (0..64).map(|number| match number {
        11 => "fp".to_owned(),
        13 => "sp".to_owned(),
        14 => "lr".to_owned(),
        _ => format!("r{number}"),
    })
}

/// A general register of `frame` and those after it.
fn in_register(frame: &Frame, number: u8, len: u32) -> Place {
    match register_address(&format!("r{number}")).filter(|_| frame.is_live) {
        Some(address) => Place::Register(address),
        None => {
            let bytes = frame.machine.register_bytes(number, len.min(256) as usize);
            bytes.map_or(Place::OptimisedOut, Place::Bytes)
        }
    }
}

impl<'a> View<'a> {
    fn info(self, frame: &Frame) -> Option<&'a DebugInfo> {
        Some(self.board.program(frame.core)?.debug_info())
    }

    fn variable(self, variable: &Variable, frame: &Frame) -> Value {
        let memory = |address| self.board.word(frame.core, address);
        let place = match self.info(frame).map(|it| it.storage(variable, &frame.machine, &memory)) {
            Some(Storage::Memory(address)) => Place::Memory(address),
            Some(Storage::Register(number)) => in_register(frame, number, variable.ty.size()),
            Some(Storage::Bytes(bytes)) => Place::Bytes(bytes),
            _ => Place::OptimisedOut,
        };
        Value { ty: variable.ty.clone(), core: frame.core, place }
    }

    /// The parameters of a frame, or else its local variables, apart from those that are hidden.
    pub fn locals(self, frame: &Frame, parameters: bool) -> Vec<(String, Value)> {
        let all: Vec<_> = frame.scopes(self).into_iter().flat_map(|it| &it.variables).collect();
        let is_shown = |&(index, it): &(usize, &&Variable)| {
            it.is_parameter == parameters
                && all[index + 1..].iter().all(|inner| inner.name != it.name)
        };
        let shown = all.iter().enumerate().filter(is_shown);
        shown.map(|(_, it)| (it.name.clone(), self.variable(it, frame))).collect()
    }

    /// The global variables of the frame's source file, or else of the one that has `main`.
    pub fn globals(self, frame: &Frame) -> Vec<(String, Value)> {
        let Some(info) = self.info(frame) else { return Vec::new() };
        let main = || info.scopes.iter().find(|it| it.function.as_deref() == Some("main"));
        let own = frame.scopes(self).first().copied().filter(|it| it.defined.is_some());
        let unit = own.or_else(main).map(|scope| scope.unit);
        let globals = info.globals.iter().filter(|it| Some(it.unit) == unit);
        globals.map(|it| (it.name.clone(), self.variable(it, frame))).collect()
    }

    /// The register with this name, without its `$`.
    pub fn register(self, name: &str, frame: &Frame) -> Option<Value> {
        let (address, first) = (register_address(name)?, register_address("r0")?);
        let ty = match name {
            "pc" | "lr" | "iret" | "ls" | "le" | "sp" | "fp" => Type::Pointer(Type::Void.into()),
            _ if address < first + 4 * 64 => signed(4),
            _ => unsigned(4),
        };
        let place = match (address - first) / 4 {
            number @ ..64 => in_register(frame, number as u8, 4),
            _ if name == "pc" && !frame.is_live => {
                Place::Bytes(frame.machine.pc.to_le_bytes().into())
            }
            _ => Place::Register(address),
        };
        Some(Value { ty, core: frame.core, place })
    }

    fn dollar(self, name: &str, frame: &Frame) -> Result<Value> {
        let position = self.board.0.layout().chip().position(frame.core).unwrap_or_default();
        let (ty, number) = match name {
            "cycle" => (unsigned(8), self.board.progress(frame.core).cycle),
            "row" => (signed(4), position.0.into()),
            "col" => (signed(4), position.1.into()),
            _ => match self.register(name, frame) {
                Some(register) => return Ok(register),
                None => refuse!("there is no register `${name}`"),
            },
        };
        Ok(Value::from_scalar(ty, frame.core, Scalar::Integer(number.into())))
    }

    pub(super) fn named_value(self, name: &str, frame: &Frame) -> Result<Value> {
        if let Some(name) = name.strip_prefix('$') {
            return self.dollar(name, frame);
        }
        let (core, scopes) = (frame.core, frame.scopes(self));
        let (Some(program), Some(info)) = (self.board.program(core), self.info(frame)) else {
            refuse!("{} has no program, so `{name}` means nothing there", self.board.name(core));
        };
        let local = scopes.iter().rev().flat_map(|it| &it.variables).find(|it| it.name == name);
        let global = || {
            let unit = scopes.first().map(|scope| scope.unit);
            let named = info.globals.iter().filter(|it| it.name == name);
            named.min_by_key(|it| (Some(it.unit) != unit, it.fixed_address().is_none()))
        };
        if let Some(variable) = local.or_else(global) {
            return Ok(self.variable(variable, frame));
        }
        let mut functions = info.scopes.iter().filter(|it| it.called.is_none());
        if let Some(function) = functions.find(|it| it.function.as_deref() == Some(name)) {
            let parameters = function.variables.iter().filter(|it| it.is_parameter);
            let parameters: Vec<String> = parameters.map(|it| it.ty.to_string()).collect();
            let ty = Type::Function(function.result.clone().into(), parameters.join(", ").into());
            return Ok(Value { ty, core, place: Place::Memory(function.entry) });
        }
        for ty in &info.named_types {
            if let Type::Enum(_, _, constants) = ty.plain()
                && let Some((_, value)) = constants.iter().find(|(own, _)| own == name)
            {
                return Ok(Value::from_scalar(ty.clone(), core, Scalar::Integer((*value).into())));
            }
        }
        // With no type to go by, a label is a word of data or else code, and a number is itself.
        let Some(address) = program.symbol(name).or_else(|| program.symbol(&format!("_{name}")))
        else {
            refuse!("there is no variable `{name}` here");
        };
        let is_code =
            |(start, code): (u32, &[u8])| (address.wrapping_sub(start) as usize) < code.len();
        Ok(if !program.labels().any(|(_, label)| label == address) {
            Value::from_scalar(unsigned(4), core, Scalar::Integer(address.into()))
        } else if program.code().into_iter().any(is_code) {
            let ty = Type::Function(Type::Void.into(), "".into());
            Value { ty, core, place: Place::Memory(address) }
        } else {
            Value { ty: signed(4), core, place: Place::Memory(address) }
        })
    }

    /// The type with this name, unless a local variable hides it.
    pub(super) fn named_type(self, name: &str, frame: &Frame) -> Option<Type> {
        let named = self.info(frame)?.named_types.iter().filter(|ty| match ty {
            Type::Alias(own, _) | Type::Enum(own, ..) | Type::Record { name: own, .. } => {
                **own == *name
            }
            _ => false,
        });
        // One file may only declare what another defines.
        let found = named.min_by_key(|ty| ty.size() == 0)?;
        let mut locals = frame.scopes(self).into_iter().flat_map(|it| &it.variables);
        locals.all(|it| it.name != name).then(|| found.clone())
    }
}
