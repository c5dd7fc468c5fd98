//! Addresses, the frame, loads, stores and atomic operations.

use corefield_myriad_ir::{Access, Binary, Callee, Lane, Operation, Type, Value};

use super::{
    Lowerer,
    arithmetic::binary_kind,
    builder::Builder,
    shape::{Parts, container, is_mask, is_native, packed, part_types},
};
use crate::{
    link::Target,
    llvm::{Kind, Operand, Result, Ty},
};

/// A longer copy or fill calls the library.
const MOST_INLINE_ACCESSES: usize = 8;
/// The mutex that the simulator keeps for the C library.
const LIBRARY_MUTEX: u32 = u32::MAX;

pub(super) fn past(access: Access, bytes: u64) -> Access {
    Access { offset: access.offset.wrapping_add(bytes as i32), ..access }
}

/// The offsets and the types of the accesses, each of at most `widest` bytes, that cover `bytes`.
fn pieces(bytes: u64, widest: u64) -> impl Iterator<Item = (u64, Type)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let size = widest.min(1 << (bytes - offset).checked_ilog2()?);
        offset += size;
        Some((offset - size, Type::scalar(container(8 * size as u32))))
    })
}

/// Whether a scalar or a vector is moved as a pattern of bits, because its elements are of odd size.
fn is_odd(ty: &Ty) -> bool {
    matches!(*ty.scalar(), Ty::Int(bits) if !is_native(bits)) || is_mask(ty)
}

impl Builder {
    /// An access that may touch any object.
    pub fn at(&mut self, address: Value) -> Access {
        let (base, offset) = self.split_constant(address, 1);
        Access { base, offset: offset.cast_signed(), is_volatile: false, object: 0 }
    }

    pub fn frame(&mut self, offset: u32) -> Value {
        self.emit(Operation::Frame(offset), Type::I32)
    }

    pub fn align_up(&mut self, address: Value, alignment: u32) -> Value {
        let past = self.binary_with(Binary::Add, address, alignment - 1);
        self.binary_with(Binary::And, past, alignment.wrapping_neg())
    }

    pub fn load(&mut self, ty: &Ty, at: Access) -> Parts {
        if let Some(members) = ty.members() {
            return members
                .into_iter()
                .flat_map(|(offset, ty)| self.load(ty, past(at, offset)))
                .collect();
        }
        if is_odd(ty) {
            let mut words = vec![self.word(0); ty.bits().div_ceil(32) as usize];
            for (offset, piece) in pieces(ty.bits().div_ceil(8).into(), 4) {
                let piece = self.emit(Operation::Load(past(at, offset)), piece);
                let piece = self.convert(false, piece, Lane::I32);
                let piece = self.binary_with(Binary::Shl, piece, offset % 4 * 8);
                let word = &mut words[offset as usize / 4];
                *word = self.binary(Binary::Or, *word, piece);
            }
            return self.with_bit_pattern(ty, &words);
        }
        let parts = part_types(ty).into_iter().zip(0..).map(|(part, index)| {
            let at = past(at, (index * part.bytes()).into());
            let lanes = ty.length() - index as usize * usize::from(part.lanes);
            if lanes >= part.lanes.into() {
                return self.emit(Operation::Load(at), part);
            }
            (0..lanes).fold(self.constant(part, 0), |vector, lane| {
                let at = past(at, lane as u64 * u64::from(part.lane.bytes()));
                let scalar = self.emit(Operation::Load(at), Type::scalar(part.lane));
                self.insert(vector, lane, scalar)
            })
        });
        parts.collect()
    }

    pub fn store(&mut self, ty: &Ty, at: Access, mut parts: &[Value]) {
        if let Some(members) = ty.members() {
            for (offset, ty) in members {
                let own;
                (own, parts) = parts.split_at(part_types(ty).len());
                self.store(ty, past(at, offset), own);
            }
        } else if is_odd(ty) {
            let words = self.bit_pattern(ty, parts);
            for (offset, piece) in pieces(ty.bits().div_ceil(8).into(), 4) {
                let bits = self.binary_with(
                    Binary::ShrUnsigned,
                    words[offset as usize / 4],
                    offset % 4 * 8,
                );
                let bits = self.convert(false, bits, piece.lane);
                self.push(Operation::Store(past(at, offset), bits), &[]);
            }
        } else {
            for (&value, index) in parts.iter().zip(0..) {
                let part = self.ty(value);
                let at = past(at, (index * part.bytes()).into());
                let lanes = ty.length() - index as usize * usize::from(part.lanes);
                if lanes >= part.lanes.into() {
                    self.push(Operation::Store(at, value), &[]);
                    continue;
                }
                for lane in 0..lanes {
                    let at = past(at, lane as u64 * u64::from(part.lane.bytes()));
                    let scalar = self.extract(value, lane);
                    self.push(Operation::Store(at, scalar), &[]);
                }
            }
        }
    }
}

impl Lowerer<'_, '_> {
    /// Gives room to the variables whose size is fixed, and to the structures passed by value.
    pub(super) fn lay_out_frame(&mut self) -> Result<()> {
        let mut variables = Vec::new();
        for (local, (_, attributes)) in self.body.signature.parameters.iter().enumerate() {
            let alignment = attributes.alignment.max(4);
            variables.extend(attributes.by_value.as_ref().map(|ty| (local, ty.bytes(), alignment)));
        }
        for instruction in self.body.blocks.iter().take(1).flat_map(|block| &block.instructions) {
            if let (Kind::Alloca { ty, count, alignment }, Some(local)) =
                (&instruction.kind, instruction.result)
                && let Some(count) = count.as_ref().map_or(Some(1), Operand::integer)
            {
                variables.push((
                    local,
                    ty.bytes().saturating_mul((count as u32).into()),
                    *alignment,
                ));
            }
        }
        let mut end = 0;
        for (local, bytes, alignment) in variables {
            let offset = self.reserve(&mut end, bytes.max(1), alignment.into())?;
            self.slots.insert(local, offset);
            let name = self.body.names.iter().find(|&&(named, _)| named == local);
            self.names.extend(name.map(|(_, name)| (name.clone(), offset..end as u32)));
        }
        self.variables_end = end.next_multiple_of(16);
        Ok(())
    }

    /// The address of a variable of the frame.
    pub(super) fn slot(&mut self, local: usize, alignment: u32) -> Option<Value> {
        let address = self.b.frame(*self.slots.get(&local)?);
        Some(if alignment > 16 { self.b.align_up(address, alignment) } else { address })
    }

    pub(super) fn allocate(
        &mut self,
        result: Option<usize>,
        ty: &Ty,
        count: Option<&Operand>,
        alignment: u32,
    ) -> Result<Parts> {
        if let Some(address) = result.and_then(|local| self.slot(local, alignment)) {
            return Ok(vec![address]);
        }
        let count = match count {
            Some(count) => self.word(count, false)?,
            None => self.b.word(1),
        };
        let bytes = self.b.binary_with(Binary::Mul, count, ty.bytes());
        let bytes = self.b.binary_with(Binary::Add, bytes, alignment.saturating_sub(16));
        let address = self.b.emit(Operation::Allocate(bytes), Type::I32);
        Ok(vec![if alignment > 16 { self.b.align_up(address, alignment) } else { address }])
    }

    /// `getelementptr`. The constant is added last, so that an access can take it as its offset.
    pub(super) fn offset(
        &mut self,
        ty: &Ty,
        pointer: &Operand,
        indices: &[Operand],
    ) -> Result<Parts> {
        let operands: Vec<_> = [pointer].into_iter().chain(indices).collect();
        let longest = operands.iter().max_by_key(|operand| operand.ty.length()).unwrap_or(&pointer);
        let whole = Ty::Array(0, ty.clone().into());
        self.each_element(&longest.ty.with_scalar(Ty::POINTER), &operands, |this, own| {
            let (mut base, mut constant) = this.b.split_constant(own[0][0], 1);
            let mut ty = &whole;
            for (operand, parts) in indices.iter().zip(&own[1..]) {
                let index = this.b.resize(true, operand.ty.scalar().bits(), 32, parts)[0];
                let (index, fixed) = this.b.split_constant(index, 3);
                let (offset, member) = ty.member(fixed.into()).ok_or("there is no such member")?;
                let scaled = this.b.binary_with(Binary::Mul, index, member.bytes());
                base = this.b.binary(Binary::Add, base, scaled);
                (constant, ty) = (constant.wrapping_add(offset as u32), member);
            }
            Ok(vec![this.b.binary_with(Binary::Add, base, constant)])
        })
    }

    pub(super) fn pointed_at(&mut self, pointer: &Operand, is_volatile: bool) -> Result<Access> {
        let address = self.word(pointer, false)?;
        Ok(Access { is_volatile, object: self.object(pointer), ..self.b.at(address) })
    }

    /// A load, a store or an atomic operation. The cores have no atomic instructions in common, so
    /// every atomic operation holds one mutex.
    pub(super) fn access(&mut self, kind: &Kind) -> Result<Parts> {
        let is_atomic = !matches!(
            kind,
            Kind::Load { is_atomic: false, .. } | Kind::Store { is_atomic: false, .. }
        );
        if is_atomic {
            self.use_mutex("__myriad_lock");
        }
        let result = match kind {
            Kind::Load { ty, pointer, is_volatile, .. } => {
                let at = self.pointed_at(pointer, *is_volatile || is_atomic)?;
                self.b.load(ty, at)
            }
            Kind::Store { value, pointer, is_volatile, .. } => {
                let (parts, at) =
                    (self.value(value)?, self.pointed_at(pointer, *is_volatile || is_atomic)?);
                self.b.store(&value.ty, at, &parts);
                Vec::new()
            }
            Kind::Update(operation, pointer, operand) => {
                self.update(operation, pointer, operand)?
            }
            Kind::Exchange([pointer, expected, new]) => {
                let (ty, at, own) =
                    (&new.ty, self.pointed_at(pointer, true)?, self.values([expected, new])?);
                let old = self.b.load(ty, at);
                let matches = self.b.test("eq", ty.bits(), &old, &own[0]);
                let new = self.b.select_all(matches, &own[1], &old);
                self.b.store(ty, at, &new);
                [old, vec![matches]].concat()
            }
            _ => Vec::new(),
        };
        if is_atomic {
            self.use_mutex("__myriad_unlock");
        }
        Ok(result)
    }

    fn use_mutex(&mut self, service: &str) {
        if let Target::Service(index) = self.linker.resolve(self.module, service) {
            let mutex = self.b.word(LIBRARY_MUTEX);
            self.b.call(Callee::Service(index), vec![mutex], &[]);
        }
    }

    fn update(&mut self, operation: &str, pointer: &Operand, operand: &Operand) -> Result<Parts> {
        let (ty, at, parts) = (&operand.ty, self.pointed_at(pointer, true)?, self.value(operand)?);
        let old = self.b.load(ty, at);
        let new = match (operation, binary_kind(operation)) {
            ("xchg", _) => parts,
            ("nand", _) => {
                let both = self.b.arithmetic(Binary::And, ty.bits(), &old, &parts);
                self.b.arithmetic_with(Binary::Xor, ty.bits(), &both, -1)
            }
            (_, Some(kind)) if packed(ty).is_none() => self.combine(kind, ty, &old, &parts)?,
            _ => return Err(format!("the atomic operation `{operation}` is not supported")),
        };
        self.b.store(ty, at, &new);
        Ok(old)
    }

    /// `memcpy` or `memmove`, between addresses that have that alignment.
    pub(super) fn copy(
        &mut self,
        name: &str,
        [to, from]: [Access; 2],
        bytes: Value,
        alignment: u32,
    ) -> Result<()> {
        let Some(pieces) = self.inline_pieces(bytes, alignment) else {
            let [to, from] = [to, from]
                .map(|at| self.b.binary_with(Binary::Add, at.base, at.offset.cast_unsigned()));
            return self.call_library(name, &[to, from, bytes], &Ty::Void).map(drop);
        };
        let loads =
            pieces.iter().map(|&(offset, ty)| self.b.emit(Operation::Load(past(from, offset)), ty));
        for (value, &(offset, _)) in loads.collect::<Parts>().into_iter().zip(&pieces) {
            self.b.push(Operation::Store(past(to, offset), value), &[]);
        }
        Ok(())
    }

    /// `memset`.
    pub(super) fn fill(
        &mut self,
        to: Access,
        byte: Value,
        bytes: Value,
        alignment: u32,
    ) -> Result<()> {
        let (Some(pieces), Some(byte)) = (self.inline_pieces(bytes, alignment), self.b.bits(byte))
        else {
            let to = self.b.binary_with(Binary::Add, to.base, to.offset.cast_unsigned());
            return self.call_library("memset", &[to, byte, bytes], &Ty::Void).map(drop);
        };
        for (offset, ty) in pieces {
            let value = self.b.constant(ty, u128::from_le_bytes([byte as u8; 16]));
            self.b.push(Operation::Store(past(to, offset), value), &[]);
        }
        Ok(())
    }

    fn inline_pieces(&self, bytes: Value, alignment: u32) -> Option<Vec<(u64, Type)>> {
        let pieces = pieces(self.b.bits(bytes)? as u64, alignment.clamp(1, 8).into());
        let pieces: Vec<_> = pieces.take(MOST_INLINE_ACCESSES + 1).collect();
        (pieces.len() <= MOST_INLINE_ACCESSES).then_some(pieces)
    }
}
