//! Arithmetic, compares and conversions that a core has an operation for.

use corefield_myriad_ir::{Binary, Lane, Operation, Type, Unary, Value};
use smallvec::{SmallVec, smallvec};

use super::{Lowering, Part, Parts};
use crate::{
    code::{Class, Effect, File, Op},
    target::Kind,
};

fn operands(operation: &Operation) -> SmallVec<[Value; 3]> {
    match *operation {
        Operation::Unary(_, a) | Operation::Convert(_, a) => smallvec![a],
        Operation::Binary(_, a, b) | Operation::Compare(_, a, b) => smallvec![a, b],
        Operation::MulAdd(all) | Operation::Select(all) => all.into(),
        _ => SmallVec::new(),
    }
}

impl Lowering<'_> {
    /// Lowers an operation that works lane by lane. The LEON does one lane at a time.
    pub(super) fn compute(&mut self, operation: &Operation, ty: Type) -> Parts {
        let values = operands(operation);
        let from = values.last().map_or(ty, |&value| self.type_of(value));
        let operands: SmallVec<[Parts; 3]> = values.iter().map(|&v| self.parts_of(v)).collect();
        if !(self.target.is_leon() && ty.is_vector()) {
            return self.legalise(operation, from, ty, &operands);
        }
        let (from, to) = (Type::scalar(from.lane), Type::scalar(ty.lane));
        let one_lane = |lane: usize| {
            let pick = |parts: &Parts| smallvec![parts[lane % parts.len()]];
            let operands: SmallVec<[Parts; 3]> = operands.iter().map(pick).collect();
            self.legalise(operation, from, to, &operands)[0]
        };
        (0..usize::from(ty.lanes)).map(one_lane).collect()
    }

    /// Lowers an operation on operands of type `from`, expanding it if the core lacks that type.
    pub(super) fn legalise(
        &mut self,
        operation: &Operation,
        from: Type,
        to: Type,
        operands: &[Parts],
    ) -> Parts {
        let all: SmallVec<[Part; 6]> = operands.iter().flatten().copied().collect();
        match (operation, from.lane, self.target.is_leon()) {
            (Operation::Select(_), ..) => {
                let pairs = operands[1].iter().zip(&operands[2]);
                pairs.map(|(&a, &b)| self.select(all[0], a, b)).collect()
            }
            (Operation::Convert(..), ..) => self.convert(from, to, &all),
            (_, Lane::I64, _) => self.long(operation, &all),
            (_, Lane::F64, false) => self.soft_double(operation, to, &all),
            (_, Lane::F16, true) => self.soft_half(operation, to, &all),
            _ => smallvec![self.native(operation, from, to, &all)],
        }
    }

    pub(super) fn native(
        &mut self,
        operation: &Operation,
        ty: Type,
        to: Type,
        all: &[Part],
    ) -> Part {
        match *operation {
            Operation::Compare(..) => {
                let result = self.compare(ty, all, self.target.layout(to).0);
                self.as_number(result)
            }
            Operation::MulAdd(_) if self.target.is_leon() => {
                let product = self.float("mul", Kind::Float, ty, &all[..2], 1);
                self.float("add", Kind::Float, ty, &[product, all[2]], 1)
            }
            Operation::MulAdd(_) => self.float("mac", Kind::Float, ty, all, 2),
            Operation::Binary(binary, ..) => self.binary(binary, ty, all),
            Operation::Unary(unary, _) => self.unary(unary, ty, all[0]),
            _ => self.emit("move", Kind::Move, ty, all),
        }
    }

    pub(super) fn binary(&mut self, binary: Binary, ty: Type, all: &[Part]) -> Part {
        use Binary::*;
        let (name, kind) = match binary {
            Add => ("add", Kind::Integer),
            Sub => ("sub", Kind::Integer),
            Mul => ("mul", Kind::IntegerMultiply),
            MulHigh | MulHighUnsigned => ("mulhigh", Kind::IntegerMultiply),
            Div | DivUnsigned | Rem | RemUnsigned => ("div", Kind::IntegerDivide),
            Min | MinUnsigned => ("min", Kind::Move),
            Max | MaxUnsigned => ("max", Kind::Move),
            And => ("and", Kind::Integer),
            Or => ("or", Kind::Integer),
            Xor => ("xor", Kind::Integer),
            Shl | Shr | ShrUnsigned => ("shift", Kind::Integer),
        };
        match (kind, ty.lane.is_float()) {
            (Kind::Move, _) if self.target.is_leon() => {
                let flags = self.compare(ty, all, Class::FLAGS);
                self.select(flags, all[0], all[1])
            }
            (Kind::Move, _) => self.emit(name, kind, ty, all),
            (Kind::IntegerDivide, true) => self.float(name, Kind::Divide, ty, all, 1),
            (_, true) => self.float(name, Kind::Float, ty, all, 1),
            (Kind::IntegerDivide, false) => self.divide(binary, ty, all),
            (_, false) => {
                let result = self.emit(name, kind, ty, all);
                let has_registers = !all.iter().any(|part| part.is_immediate());
                if binary == Add && self.target.is_leon() && has_registers {
                    self.addresses.additions.insert(result, [all[0], all[1]]);
                }
                result
            }
        }
    }

    /// A compiler divides by a constant with a multiplication and shifts.
    fn divide(&mut self, binary: Binary, ty: Type, all: &[Part]) -> Part {
        let quotient = if let Part::Bits(divisor, class, true) = all[1] {
            let reciprocal = Part::Bits(!divisor, class, true);
            let mut value = match divisor.is_power_of_two() {
                true => self.emit("shift", Kind::Integer, ty, &all[..1]),
                false => self.emit("mulhigh", Kind::IntegerMultiply, ty, &[all[0], reciprocal]),
            };
            if matches!(binary, Binary::Div | Binary::Rem) {
                value = self.emit("add", Kind::Integer, ty, &[value, all[0]]);
            }
            self.emit("shift", Kind::Integer, ty, &[value])
        } else {
            self.emit("div", Kind::IntegerDivide, ty, all)
        };
        if matches!(binary, Binary::Div | Binary::DivUnsigned) {
            return quotient;
        }
        let product = self.emit("mul", Kind::IntegerMultiply, ty, &[quotient, all[1]]);
        self.emit("sub", Kind::Integer, ty, &[all[0], product])
    }

    fn unary(&mut self, unary: Unary, ty: Type, a: Part) -> Part {
        let is_leon = self.target.is_leon();
        match unary {
            Unary::Negate => {
                let result = self.emit("negate", Kind::Move, ty, &[a]);
                if !is_leon {
                    self.sources.insert(result, self.source(a));
                }
                result
            }
            Unary::Abs if is_leon && !ty.lane.is_float() => self.sequence("abs", 3, &[a]),
            Unary::Abs => self.emit("abs", Kind::Move, ty, &[a]),
            Unary::LeadingZeros | Unary::CountOnes if is_leon => self.sequence("count", 15, &[a]),
            Unary::LeadingZeros | Unary::CountOnes => self.emit("count", Kind::Integer, ty, &[a]),
            Unary::Sqrt => self.float("sqrt", Kind::Root, ty, &[a], 1),
        }
    }

    /// What a SHAVE's arithmetic reads for `part`, since it negates and broadcasts for nothing.
    pub(super) fn source(&self, part: Part) -> Part {
        self.sources.get(&part).copied().unwrap_or(part)
    }

    fn float(
        &mut self,
        name: &'static str,
        kind: Kind,
        ty: Type,
        all: &[Part],
        flops: u32,
    ) -> Part {
        let op = Op { flops: flops * u32::from(ty.lanes), ..self.op(name, kind, ty) };
        let sources: SmallVec<[Part; 3]> = all.iter().map(|&part| self.source(part)).collect();
        self.define(op, &sources, self.target.layout(ty).0)
    }

    /// A compare, which gives a SHAVE a value of that class and the LEON its flags.
    pub(super) fn compare(&mut self, ty: Type, all: &[Part], class: Class) -> Part {
        let (kind, class) = match self.target.is_leon() {
            true if ty.lane.is_float() => (Kind::Float, Class::FLAGS),
            true => (Kind::Move, Class::FLAGS),
            false => (Kind::Move, class),
        };
        self.define(self.op("compare", kind, ty), all, class)
    }

    /// The result of a compare as 0 or 1. The LEON pays for that only if the number is used.
    pub(super) fn as_number(&mut self, compared: Part) -> Part {
        if !self.target.is_leon() {
            return compared;
        }
        let number = self.sequence("set", 2, &[compared]);
        self.flags.insert(number, compared);
        number
    }

    /// What a branch or a select reads to test `condition`.
    pub(super) fn test(&mut self, condition: Part) -> Part {
        if !self.target.is_leon() || self.class_of(condition) == Class::FLAGS {
            return condition;
        }
        let known = self.flags.get(&condition).copied();
        known.unwrap_or_else(|| self.compare(Type::I32, &[condition], Class::FLAGS))
    }

    /// The LEON has no conditional move. It branches, with a move in the delay slot.
    fn select(&mut self, condition: Part, a: Part, b: Part) -> Part {
        let mut condition = self.test(condition);
        if self.target.is_leon() {
            let skip = Op { latency: 1, ..self.op("skip", Kind::Branch, Type::I32) };
            condition = self.define(skip, &[condition], Class::FLAGS);
        }
        self.define(self.op("select", Kind::Move, Type::I32), &[condition, a, b], self.class_of(a))
    }

    /// A conversion between two types that the core has.
    pub(super) fn convert_natively(&mut self, from: Type, to: Type, a: Part) -> Part {
        let (is_float, becomes_float) = (from.lane.is_float(), to.lane.is_float());
        let is_wide_enough = to.bytes() <= from.bytes() || self.addresses.loaded.contains(&a);
        if !is_float && !becomes_float && !to.is_vector() && is_wide_enough {
            return a;
        }
        if !self.target.is_leon() || !(is_float || becomes_float) {
            return self.emit("convert", Kind::Move, to, &[a]);
        }
        let single = Class { file: File::Float, width: 1 };
        let a = if is_float { a } else { self.through_stack(&[a], single, 1)[0] };
        let class = if becomes_float { self.target.layout(to).0 } else { single };
        let converted = self.define(self.op("convert", Kind::Float, to), &[a], class);
        if becomes_float {
            converted
        } else {
            self.through_stack(&[converted], Class::SCALAR, 1)[0]
        }
    }

    /// The LEON can move bits between its integers and its floats only by way of memory.
    pub(super) fn through_stack(&mut self, parts: &[Part], class: Class, count: usize) -> Parts {
        let mut stored = Parts::new();
        for &part in parts {
            let store = self.target.store("store", self.class_of(part).bytes(), self.line);
            // This result takes no register, and only makes the loads follow the store.
            stored.push(self.define(Op { effect: Effect::None, ..store }, &[part], Class::FLAGS));
        }
        let load = self.target.load("load", class.bytes(), self.line);
        (0..count).map(|_| self.define(load.clone(), &stored, class)).collect()
    }
}
