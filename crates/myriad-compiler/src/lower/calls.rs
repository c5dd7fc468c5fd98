//! Parameters and calls.
//!
//! A structure is passed as its address, and the callee copies it. Variadic arguments are stored in
//! the caller's frame, each at a multiple of 4 bytes, or of 8 if its type asks for 8 or more. A
//! structure among them is the address of a copy that the caller makes.

use corefield_myriad_ir::{Access, Binary, BlockId, Callee, Lane, Symbol, Type, Value};

use super::{
    Lowerer,
    memory::past,
    shape::{self, Parts, container, part_types},
};
use crate::{
    link::Target,
    llvm::{Attributes, Call, Operand, Result, Term, Ty},
};

struct Argument<'a> {
    ty: Ty,
    parts: Parts,
    attributes: Option<&'a Attributes>,
}

/// The size and the alignment of a variadic argument's place.
fn place_of(ty: &Ty) -> (u64, u64) {
    (ty.bytes().next_multiple_of(4), ty.alignment().clamp(4, 8))
}

impl Lowerer<'_, '_> {
    pub(super) fn receive_parameters(&mut self) -> Result<()> {
        let signature = &self.body.signature;
        for (local, (ty, attributes)) in signature.parameters.iter().enumerate() {
            let mut parts = self.b.values(&part_types(ty));
            self.b.block(BlockId(0)).parameters.extend(&parts);
            if let (Some(structure), Some(copy)) =
                (&attributes.by_value, self.slot(local, attributes.alignment))
            {
                self.copy_structure(structure, copy, parts[0], attributes.alignment)?;
                parts = vec![copy];
            }
            self.locals[local] = Some(parts);
        }
        if signature.is_variadic {
            let pointer = self.b.values(&[Type::I32])[0];
            self.b.block(BlockId(0)).parameters.push(pointer);
            self.further_arguments = Some(pointer);
        }
        Ok(())
    }

    fn copy_structure(&mut self, ty: &Ty, to: Value, from: Value, alignment: u32) -> Result<()> {
        let (ends, bytes) =
            ([to, from].map(|address| self.b.at(address)), self.b.word(ty.bytes() as u32));
        self.copy("memcpy", ends, bytes, alignment)
    }

    pub(super) fn next_argument(&mut self, list: &Operand, ty: &Ty) -> Result<Parts> {
        let (list, (bytes, alignment)) = (self.pointed_at(list, false)?, place_of(ty));
        let mut address = self.b.load(&Ty::POINTER, list)[0];
        if alignment > 4 {
            address = self.b.align_up(address, alignment as u32);
        }
        let next = self.b.binary_with(Binary::Add, address, bytes);
        self.b.store(&Ty::POINTER, list, &[next]);
        let at = self.b.at(address);
        Ok(self.b.load(ty, at))
    }

    /// Stores variadic arguments, and gives their address.
    fn store_arguments(&mut self, arguments: &[Argument]) -> Result<Value> {
        let (mut end, mut places) = (self.variables_end, Vec::new());
        for argument in arguments {
            let (bytes, alignment) = place_of(&argument.ty);
            places.push(self.reserve(&mut end, bytes, alignment)?);
        }
        let start = self.b.frame(self.variables_end as u32);
        let area = self.b.at(start);
        for (argument, place) in arguments.iter().zip(places) {
            let mut parts = argument.parts.clone();
            if let Some(Attributes { by_value: Some(structure), alignment, .. }) =
                argument.attributes
            {
                let copy = self.reserve(&mut end, structure.bytes(), 16)?;
                let copy = self.b.frame(copy);
                self.copy_structure(structure, copy, parts[0], *alignment)?;
                parts = vec![copy];
            }
            self.b.store(&argument.ty, past(area, u64::from(place) - self.variables_end), &parts);
        }
        Ok(start)
    }

    pub(super) fn call(&mut self, call: &Call) -> Result<Parts> {
        let target = match call.callee.term {
            Term::Global(name) if name.starts_with("llvm.") => {
                return self.intrinsic(&name[5..], call);
            }
            Term::Global(name) => self.linker.resolve(self.module, name),
            _ => Target::Null,
        };
        let arguments =
            self.values(&call.arguments)?.into_iter().zip(&call.arguments).zip(&call.attributes);
        let arguments: Vec<_> = arguments
            .map(|((parts, operand), attributes)| Argument {
                ty: operand.ty.clone(),
                parts,
                attributes: Some(attributes),
            })
            .collect();
        if let Some(result) = self.call_function(target, &arguments, &call.result)? {
            return Ok(result);
        }
        let callee = match target {
            Target::Service(index) => Callee::Service(index),
            _ => Callee::Pointer(self.word(&call.callee, false)?),
        };
        let (named, further) = arguments.split_at(call.named.unwrap_or(arguments.len()));
        let mut values: Parts = named.iter().flat_map(|argument| argument.parts.clone()).collect();
        if call.named.is_some() {
            values.push(self.store_arguments(further)?);
        }
        Ok(self.b.call(callee, values, &part_types(&call.result)))
    }

    /// Calls the target if it is a function. Old C calls functions through prototypes that do not
    /// match them, so the arguments and the result are fitted to the definition.
    fn call_function(
        &mut self,
        target: Target,
        arguments: &[Argument],
        result: &Ty,
    ) -> Result<Option<Parts>> {
        let Target::Symbol(Symbol::Function(id), 0) = target else { return Ok(None) };
        let (signature, mut values) = (self.linker.signature(id), Vec::new());
        for (index, (ty, _)) in signature.parameters.iter().enumerate() {
            values.extend(match arguments.get(index) {
                Some(argument) => self.fit(&argument.ty, ty, &argument.parts),
                None => self.b.zero(ty),
            });
        }
        if signature.is_variadic {
            values.push(
                self.store_arguments(arguments.get(signature.parameters.len()..).unwrap_or(&[]))?,
            );
        }
        let returned = self.b.call(Callee::Function(id), values, &part_types(&signature.result));
        Ok(Some(self.fit(&signature.result, result, &returned)))
    }

    fn fit(&mut self, from: &Ty, to: &Ty, parts: &[Value]) -> Parts {
        match (from, to) {
            (&Ty::Int(from), &Ty::Int(to)) => self.b.resize(from > 1, from, to, parts),
            _ => self.b.bitcast(from, to, parts),
        }
    }

    /// Calls a function of the C library with scalars.
    pub(super) fn call_library(
        &mut self,
        name: &str,
        values: &[Value],
        result: &Ty,
    ) -> Result<Parts> {
        let arguments = values.iter().map(|&value| {
            let lane = self.b.ty(value).lane;
            let ty = if lane.is_float() { Ty::Float(lane) } else { Ty::Int(8 * lane.bytes()) };
            Argument { ty, parts: vec![value], attributes: None }
        });
        let arguments: Vec<_> = arguments.collect();
        let target = self.linker.resolve(self.module, name);
        // The linker has reported a function that is missing.
        Ok(self.call_function(target, &arguments, result)?.unwrap_or_else(|| self.b.zero(result)))
    }

    /// Calls the variant of a function of `math.h` for floats of that lane. It returns such a float,
    /// or an integer of `integer_bits`.
    pub(super) fn call_maths(
        &mut self,
        name: &str,
        lane: Lane,
        values: &[Value],
        integer_bits: Option<u32>,
    ) -> Result<Parts> {
        // fp16 has no functions of its own. An fp32 sum would round an fp16 product a second time.
        let working = match lane {
            Lane::F16 if name == "fma" => Lane::F64,
            Lane::F16 => Lane::F32,
            lane => lane,
        };
        let widened = values.iter().map(|&value| {
            if self.b.ty(value).lane == lane { self.b.convert(true, value, working) } else { value }
        });
        let (values, suffix): (Parts, _) =
            (widened.collect(), if working == Lane::F32 { "f" } else { "" });
        let ty = integer_bits.map_or(Ty::Float(working), Ty::Int);
        let result = self.call_library(&format!("{name}{suffix}"), &values, &ty)?;
        Ok(vec![self.b.convert(true, result[0], integer_bits.map_or(lane, container))])
    }

    /// Room in the frame that holds until the next call.
    pub(super) fn scratch(&mut self, bytes: u64) -> Result<Access> {
        let offset = self.reserve(&mut { self.variables_end }, bytes, 16)?;
        let address = self.b.frame(offset);
        Ok(self.b.at(address))
    }

    /// Divides integers of more than 64 bits, in the library.
    pub(super) fn divide_words(
        &mut self,
        kind: Binary,
        bits: u32,
        a: &[Value],
        b: &[Value],
    ) -> Result<Parts> {
        let is_signed = matches!(kind, Binary::Div | Binary::Rem);
        let ty = Ty::Array(a.len() as u64, Ty::Int(32).into());
        let room = self.scratch(3 * ty.bytes())?;
        for (index, parts) in [(0, a), (1, b)] {
            let parts = if is_signed { self.b.spread_sign(bits, parts) } else { parts.to_vec() };
            self.b.store(&ty, past(room, index * ty.bytes()), &parts);
        }
        let arguments = [room.base, self.b.word(a.len() as u32), self.b.word(is_signed.into())];
        self.call_library("__divide_words", &arguments, &Ty::Void)?;
        let is_remainder = matches!(kind, Binary::Rem | Binary::RemUnsigned);
        let result = self.b.load(&ty, past(room, if is_remainder { 2 * ty.bytes() } else { 0 }));
        Ok(self.b.trim(bits, result))
    }

    /// Assembly without instructions leaves an output as the input that is tied to it.
    pub(super) fn empty_assembly(
        &mut self,
        ty: &Ty,
        constraints: &str,
        arguments: &[Operand],
    ) -> Result<Parts> {
        let mut result = self.b.zero(ty);
        // For each output, its place in the result, or else the argument that points at it.
        let mut outputs: Vec<std::result::Result<u64, &Operand>> = Vec::new();
        let mut arguments = arguments.iter();
        for constraint in constraints.split(',').filter(|constraint| !constraint.starts_with('~')) {
            if constraint.starts_with('=') && !constraint.contains('*') {
                outputs.push(Ok(outputs.iter().flatten().count() as u64));
                continue;
            }
            let Some(argument) = arguments.next() else { break };
            if constraint.starts_with('=') {
                outputs.push(Err(argument));
                continue;
            }
            let tie = constraint.split('|').find_map(|choice| choice.parse::<usize>().ok());
            match tie.and_then(|output| outputs.get(output)) {
                Some(&Ok(index)) => {
                    let path = if ty.members().is_some() { vec![index] } else { Vec::new() };
                    let (member, range) =
                        shape::member(ty, &path).ok_or("there is no such output")?;
                    let parts = self.value(argument)?;
                    result.splice(range, self.fit(&argument.ty, member, &parts));
                }
                Some(&Err(pointer)) => {
                    let (parts, at) = (self.value(argument)?, self.pointed_at(pointer, false)?);
                    self.b.store(&argument.ty, at, &parts);
                }
                None => {}
            }
        }
        Ok(result)
    }
}
