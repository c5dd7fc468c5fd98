//! What names mean in a frame: variables, functions, constants, registers and types.

use corefield_debug_target::Register;
use corefield_program::{DebugInfo, Storage, Type, Variable};

use super::{Place, Scalar, Value, signed, unsigned};
use crate::{Result, refuse, stack::Frame, view::View};

impl<'a> View<'a> {
    /// The address of a general register.
    pub(super) fn general_register(self, number: u8) -> Option<u32> {
        Some(self.target.architecture().register(&format!("r{number}"))?.address)
    }

    /// A general register of `frame` and those after it.
    fn in_register(self, frame: &Frame, number: u8, len: u32) -> Place {
        let saved =
            || frame.physical.register_bytes(number, len.min(256) as usize).map(Place::Bytes);
        let live = self.general_register(number).filter(|_| frame.is_live).map(Place::Register);
        live.or_else(saved).unwrap_or(Place::OptimisedOut)
    }

    fn info(self, frame: &Frame) -> Option<&'a DebugInfo> {
        Some(self.target.image(frame.core)?.debug_info())
    }

    fn variable(self, variable: &Variable, frame: &Frame) -> Value {
        let memory = |address| self.word(frame.core, address);
        let place = match self.info(frame).map(|it| it.storage(variable, &frame.physical, &memory))
        {
            Some(Storage::Memory(address)) => Place::Memory(address),
            Some(Storage::Register(number)) => self.in_register(frame, number, variable.ty.size()),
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
        let Register { address, number, is_pointer } = self.target.architecture().register(name)?;
        let ty = match number {
            _ if is_pointer => Type::Pointer(Type::Void.into()),
            Some(_) => signed(4),
            None => unsigned(4),
        };
        let place = match number {
            Some(number) => self.in_register(frame, number, 4),
            _ if name == "pc" && !frame.is_live => {
                Place::Bytes(frame.physical.pc.to_le_bytes().into())
            }
            _ => Place::Register(address),
        };
        Some(Value { ty, core: frame.core, place })
    }

    fn dollar(self, name: &str, frame: &Frame) -> Result<Value> {
        let position = self.target.position(frame.core).unwrap_or_default();
        let (ty, number) = match name {
            "cycle" => (unsigned(8), self.target.progress(frame.core).cycle),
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
        let (Some(program), Some(info)) = (self.target.image(core), self.info(frame)) else {
            refuse!("{} has no program, so `{name}` means nothing there", self.core_name(core));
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
