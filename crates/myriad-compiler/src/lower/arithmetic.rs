//! LLVM's instructions that compute on scalars and vectors.

use corefield_myriad_ir::{Binary, Comparison, Lane, Unary, Value};

use super::{
    Lowerer,
    shape::{Parts, container, is_mask, packed},
};
use crate::llvm::{Operand, Result, Term, Ty};

pub(super) fn binary_kind(opcode: &str) -> Option<Binary> {
    Some(match opcode {
        "add" | "fadd" => Binary::Add,
        "sub" | "fsub" => Binary::Sub,
        "mul" | "fmul" => Binary::Mul,
        "sdiv" | "fdiv" => Binary::Div,
        "udiv" => Binary::DivUnsigned,
        "srem" | "frem" => Binary::Rem,
        "urem" => Binary::RemUnsigned,
        "shl" => Binary::Shl,
        "ashr" => Binary::Shr,
        "lshr" => Binary::ShrUnsigned,
        "and" => Binary::And,
        "or" => Binary::Or,
        "xor" => Binary::Xor,
        "smin" | "min" | "fmin" => Binary::Min,
        "smax" | "max" | "fmax" => Binary::Max,
        "umin" => Binary::MinUnsigned,
        "umax" => Binary::MaxUnsigned,
        _ => return None,
    })
}

fn is_division(kind: Binary) -> bool {
    matches!(kind, Binary::Div | Binary::DivUnsigned | Binary::Rem | Binary::RemUnsigned)
}

impl Lowerer<'_, '_> {
    /// Applies `scalar` to the operands' elements, one position at a time, and gives a value of the
    /// type `result`. A scalar operand serves every position.
    pub(super) fn each_element(
        &mut self,
        result: &Ty,
        operands: &[&Operand],
        mut scalar: impl FnMut(&mut Self, &[Parts]) -> Result<Parts>,
    ) -> Result<Parts> {
        let values = self.values(operands.iter().copied())?;
        let mut elements = Vec::new();
        for index in 0..result.length() {
            let own = operands.iter().zip(&values);
            let own = own.map(|(operand, parts)| {
                self.b.element(&operand.ty, parts, index % operand.ty.length())
            });
            let own: Vec<_> = own.collect();
            elements.push(scalar(self, &own)?);
        }
        Ok(if packed(result).is_some() {
            self.b.assemble(result, &elements)
        } else {
            elements.concat()
        })
    }

    /// As `each_element`, for an operation that also works on a whole value of a packed vector. The
    /// result has the first operand's type.
    pub(super) fn each_register(
        &mut self,
        operands: &[&Operand],
        mut apply: impl FnMut(&mut Self, &[Parts]) -> Result<Parts>,
    ) -> Result<Parts> {
        let ty = &operands[0].ty;
        if packed(ty).is_none() || is_mask(ty) {
            return self.each_element(ty, operands, apply);
        }
        let values = self.values(operands.iter().copied())?;
        let registers = (0..values[0].len()).map(|index| {
            let own: Vec<_> = values.iter().map(|parts| vec![parts[index % parts.len()]]).collect();
            Ok(apply(self, &own)?[0])
        });
        registers.collect()
    }

    /// Arithmetic on scalars of the type `ty`, or on one value each of two packed vectors of them.
    pub(super) fn combine(
        &mut self,
        kind: Binary,
        ty: &Ty,
        a: &[Value],
        b: &[Value],
    ) -> Result<Parts> {
        match *ty {
            Ty::Float(lane) if kind == Binary::Rem => {
                self.call_maths("fmod", lane, &[a[0], b[0]], None)
            }
            Ty::Float(_) => Ok(vec![self.b.binary(kind, a[0], b[0])]),
            Ty::Int(bits @ 65..) if is_division(kind) => self.divide_words(kind, bits, a, b),
            _ => Ok(self.b.arithmetic(kind, ty.bits(), a, b)),
        }
    }

    pub(super) fn binary(&mut self, opcode: &str, a: &Operand, b: &Operand) -> Result<Parts> {
        let (kind, ty) = (binary_kind(opcode).ok_or("this operation is not supported")?, &a.ty);
        if is_mask(ty) && matches!(kind, Binary::And | Binary::Or | Binary::Xor) {
            let (a, b) = (self.value(a)?, self.value(b)?);
            return Ok(self.join_masks(ty.length(), &[a, b], |this, own| {
                this.b.binary(kind, own[0], own[1])
            }));
        }
        let combine =
            |this: &mut Self, own: &[Parts]| this.combine(kind, ty.scalar(), &own[0], &own[1]);
        // A spare lane might hold a zero, by which integers must not be divided.
        let has_spare_lanes =
            packed(ty).is_some_and(|part| ty.length() % usize::from(part.lanes) != 0);
        if opcode == "frem" || (has_spare_lanes && is_division(kind) && opcode != "fdiv") {
            return self.each_element(ty, &[a, b], combine);
        }
        self.each_register(&[a, b], combine)
    }

    /// Logic on vectors of conditions, in the lanes that one of them was compared in.
    fn join_masks(
        &mut self,
        length: usize,
        masks: &[Parts],
        join: impl Fn(&mut Self, &[Value]) -> Value,
    ) -> Parts {
        let compared = masks.iter().find_map(|mask| self.b.compared(mask, length));
        let lane = compared.map_or(Lane::I8, |wide| self.b.ty(wide[0]).lane);
        let masks: Vec<_> =
            masks.iter().map(|mask| self.b.widen_mask(mask, length, lane)).collect();
        let column = |index: usize| masks.iter().map(|mask| mask[index]).collect::<Vec<_>>();
        let joined = (0..masks[0].len()).map(|index| join(self, &column(index))).collect();
        self.b.mask(joined, length)
    }

    pub(super) fn negate(&mut self, a: &Operand) -> Result<Parts> {
        Ok(self.value(a)?.into_iter().map(|part| self.b.unary(Unary::Negate, part)).collect())
    }

    pub(super) fn compare(&mut self, predicate: &str, a: &Operand, b: &Operand) -> Result<Parts> {
        let ty = &a.ty;
        let test = |this: &mut Self, own: &[Parts]| {
            Ok(vec![match *ty.scalar() {
                Ty::Int(bits) => this.b.test(predicate, bits, &own[0], &own[1]),
                _ => this.b.test_floats(predicate, own[0][0], own[1][0]),
            }])
        };
        if packed(ty).is_none() || is_mask(ty) {
            return self.each_element(&ty.with_scalar(Ty::Int(1)), &[a, b], test);
        }
        let wide = self.each_register(&[a, b], test)?;
        Ok(self.b.mask(wide, ty.length()))
    }

    pub(super) fn select(&mut self, [condition, a, b]: &[Operand; 3]) -> Result<Parts> {
        let ty = &a.ty;
        let part = packed(ty);
        if is_mask(&condition.ty) && part.is_none() {
            let select =
                |this: &mut Self, own: &[Parts]| Ok(this.b.select_all(own[0][0], &own[1], &own[2]));
            return self.each_element(ty, &[condition, a, b], select);
        }
        let own = self.values([condition, a, b])?;
        let Some(part) = part.filter(|_| is_mask(&condition.ty)) else {
            return Ok(self.b.select_all(own[0][0], &own[1], &own[2]));
        };
        if is_mask(ty) {
            return Ok(self
                .join_masks(ty.length(), &own, |this, own| this.b.select(own[0], own[1], own[2])));
        }
        let mask = self.b.widen_mask(&own[0], ty.length(), part.lane);
        Ok((0..mask.len())
            .map(|index| self.b.select(mask[index], own[1][index], own[2][index]))
            .collect())
    }

    pub(super) fn cast(&mut self, opcode: &str, a: &Operand, to: &Ty) -> Result<Parts> {
        let (from, length) = (&a.ty, to.length());
        if opcode == "bitcast" || from == to {
            let parts = self.value(a)?;
            return Ok(self.b.bitcast(from, to, &parts));
        }
        let is_signed = !matches!(opcode, "zext" | "fptoui" | "uitofp" | "ptrtoint" | "inttoptr");
        let (Some(_), Some(part), false) = (packed(from), packed(to), is_mask(to)) else {
            let convert = |this: &mut Self, own: &[Parts]| {
                this.convert(is_signed, from.scalar(), to.scalar(), &own[0])
            };
            return self.each_element(to, &[a], convert);
        };
        let mut parts = self.value(a)?;
        if is_mask(from) {
            parts = self.b.widen_mask(&parts, length, part.lane);
            for part in parts.iter_mut().filter(|_| !is_signed) {
                *part = self.b.binary_with(Binary::And, *part, 1u32);
            }
        }
        Ok(self.b.convert_packed(is_signed, &parts, length, part.lane))
    }

    /// Converts a scalar's value to another type.
    fn convert(&mut self, is_signed: bool, from: &Ty, to: &Ty, parts: &[Value]) -> Result<Parts> {
        Ok(match (from, to) {
            (&Ty::Int(from), &Ty::Int(to)) => self.b.resize(is_signed, from, to, parts),
            (&Ty::Int(bits @ ..=64), &Ty::Float(lane)) => {
                let number = if is_signed { self.b.spread_sign(bits, parts)[0] } else { parts[0] };
                vec![self.b.convert(is_signed, number, lane)]
            }
            (Ty::Float(_), &Ty::Int(bits @ ..=64)) => {
                let number = self.b.convert(is_signed, parts[0], container(bits));
                self.b.trim(bits, vec![number])
            }
            (Ty::Float(_), &Ty::Float(lane)) => vec![self.b.convert(true, parts[0], lane)],
            _ => {
                return Err(
                    "converting between floats and integers of over 64 bits is not supported"
                        .into(),
                );
            }
        })
    }

    pub(super) fn extract_element(&mut self, vector: &Operand, index: &Operand) -> Result<Parts> {
        let (ty, parts) = (&vector.ty, self.value(vector)?);
        if let Some(index) = index.integer() {
            return Ok(self.b.element(ty, &parts, index as usize % ty.length()));
        }
        let (index, elements) = (self.word(index, false)?, self.b.elements(ty, &parts));
        let mut chosen = elements[0].clone();
        for (position, element) in (0..).zip(&elements).skip(1) {
            let is_here = self.b.compare_with(Comparison::Equal, index, position);
            chosen = self.b.select_all(is_here, element, &chosen);
        }
        Ok(chosen)
    }

    pub(super) fn insert_element(
        &mut self,
        [vector, element, index]: &[Operand; 3],
    ) -> Result<Parts> {
        let (ty, mut parts, element) = (&vector.ty, self.value(vector)?, self.value(element)?);
        if let Some(index) = index.integer() {
            self.b.set_element(ty, &mut parts, index as usize % ty.length(), &element);
            return Ok(parts);
        }
        let (index, mut elements) = (self.word(index, false)?, self.b.elements(ty, &parts));
        for (position, old) in (0..).zip(&mut elements) {
            let is_here = self.b.compare_with(Comparison::Equal, index, position);
            *old = self.b.select_all(is_here, &element, old);
        }
        Ok(self.b.assemble(ty, &elements))
    }

    pub(super) fn shuffle(&mut self, [a, b, order]: &[Operand; 3]) -> Result<Parts> {
        let (from, length) = (&a.ty, a.ty.length());
        let to = order.ty.with_scalar(from.scalar().clone());
        let chosen = |index: &Operand| {
            index.integer().filter(|_| !matches!(index.term, Term::Undefined { .. }))
        };
        let indices = match &order.term {
            Term::Members(indices) => indices.iter().map(chosen).collect(),
            _ => vec![Some(0); to.length()],
        };
        let (a, b) = (self.value(a)?, self.value(b)?);
        if let (Some(_), Some(part)) = (packed(from), packed(&to)) {
            let lanes = [self.b.picks(&a, length), self.b.picks(&b, length)].concat();
            let picks: Vec<_> = indices.iter().map(|&index| *lanes.get(index? as usize)?).collect();
            return Ok(self.b.gather(part, &picks));
        }
        let elements = indices.iter().map(|index| {
            let index = index.unwrap_or(0) as usize;
            self.b.element(from, if index < length { &a } else { &b }, index % length)
        });
        let elements: Vec<_> = elements.collect();
        Ok(self.b.assemble(&to, &elements))
    }
}
