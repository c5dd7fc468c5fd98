//! Operations on values. What the host has no vector instruction for is done lane by lane.

use corefield_myriad_ir::{self as ir, Binary, Comparison, Conversion, Lane, Operation, Unary};
use corefield_myriad_schedule::Core as Kind;
use cranelift_codegen::ir::{
    InstBuilder, Value,
    condcodes::{FloatCC, IntCC},
    types::{I8, I32, I64},
};

use super::{
    emitter::{Emitter, host_type},
    half::Half,
    helpers::Event,
};
use crate::engine::arithmetic::lane_of;

impl Emitter<'_> {
    /// The result of an operation, of type `kind`. `None` if it is left to the interpreter's arithmetic.
    pub fn compute(&mut self, operation: &Operation, kind: ir::Type) -> Option<Value> {
        let host = host_type(kind);
        Some(match *operation {
            Operation::Unary(operation, a) => self.unary(operation, a, kind)?,
            Operation::Binary(operation, a, b) => self.binary(operation, [a, b], kind)?,
            Operation::MulAdd(values) => {
                let [a, b, c] = values.map(|value| self.loose(value));
                let is_fused =
                    self.core.kind == Kind::Shave && self.core.loaded.parameters.is_fused;
                match kind.lane {
                    Lane::F16 => self.half(Half::MulAdd, &[a, b, c], kind)?,
                    Lane::F32 if is_fused => self.b.ins().fma(a, b, c),
                    Lane::F32 | Lane::F64 => {
                        let product = self.b.ins().fmul(a, b);
                        self.b.ins().fadd(product, c)
                    }
                    _ => return None,
                }
            }
            Operation::Compare(comparison, a, b) => self.compare(comparison, [a, b], kind)?,
            Operation::Select(values) => {
                let [condition, a, b] = values.map(|value| self.exact(value));
                self.choose(condition, a, b)
            }
            Operation::Convert(Conversion::Bits, a) => {
                let held = self.exact(a);
                self.reinterpret(held, kind)
            }
            Operation::Convert(conversion, a) => {
                let held = self.loose(a);
                self.convert(held, self.type_of(a).lane, kind, conversion == Conversion::Signed)?
            }
            Operation::Splat(a) if kind.is_vector() => {
                let held = self.exact(a);
                self.b.ins().splat(host, held)
            }
            Operation::Extract(a, lane) if self.type_of(a).is_vector() => {
                let held = self.exact(a);
                self.b.ins().extractlane(held, lane)
            }
            Operation::Insert(a, lane, b) if kind.is_vector() => {
                let [a, b] = [a, b].map(|value| self.exact(value));
                self.b.ins().insertlane(a, b, lane)
            }
            Operation::Shuffle(sources, ref choices) if self.type_of(sources[0]).is_vector() => {
                let (lanes, size) = (self.type_of(sources[0]).lanes, kind.lane.bytes());
                let place = |&choice: &u8| {
                    u32::from(choice / lanes) * 16 / size + u32::from(choice % lanes)
                };
                let sources = sources.map(|value| self.exact(value));
                let shuffled = self.shuffle(sources, size, choices.iter().map(place));
                self.reinterpret(shuffled, kind)
            }
            Operation::Sum(a) if self.type_of(a).is_vector() => self.sum(a, kind)?,
            _ => return None,
        })
    }

    fn sum(&mut self, vector: ir::Value, kind: ir::Type) -> Option<Value> {
        let (lanes, held) = (self.type_of(vector).lanes, self.loose(vector));
        if kind.lane == Lane::F16 {
            return self.half(Half::Sum(lanes), &[held], kind);
        }
        let each: Vec<_> = (0..lanes).map(|lane| self.b.ins().extractlane(held, lane)).collect();
        let is_float = kind.lane.is_float();
        each.into_iter().reduce(|sum, next| {
            if is_float { self.b.ins().fadd(sum, next) } else { self.b.ins().iadd(sum, next) }
        })
    }

    /// Applies `scalar` to two scalars, or to each pair of lanes of two vectors.
    fn by_lanes(
        &mut self,
        [a, b]: [Value; 2],
        lanes: u8,
        scalar: impl Fn(&mut Self, Value, Value) -> Value,
    ) -> Value {
        if lanes == 1 {
            return scalar(self, a, b);
        }
        (0..lanes).fold(a, |vector, lane| {
            let [x, y] = [a, b].map(|operand| self.b.ins().extractlane(operand, lane));
            let result = scalar(self, x, y);
            self.b.ins().insertlane(vector, result, lane)
        })
    }

    fn unary(&mut self, operation: Unary, a: ir::Value, kind: ir::Type) -> Option<Value> {
        let a = if operation == Unary::Sqrt { self.loose(a) } else { self.exact(a) };
        Some(match (operation, kind.lane) {
            (Unary::Negate, Lane::F16) => {
                let sign = self.uniform(host_type(kind), 0x8000);
                self.b.ins().bxor(a, sign)
            }
            (Unary::Abs, Lane::F16) => {
                let magnitude = self.uniform(host_type(kind), 0x7FFF);
                self.b.ins().band(a, magnitude)
            }
            (Unary::Sqrt, Lane::F16) => self.half(Half::Sqrt, &[a], kind)?,
            (Unary::Negate, Lane::F32 | Lane::F64) => self.b.ins().fneg(a),
            (Unary::Abs, Lane::F32 | Lane::F64) => self.b.ins().fabs(a),
            (Unary::Sqrt, Lane::F32 | Lane::F64) => self.b.ins().sqrt(a),
            _ if kind.lane.is_float() => return None,
            (Unary::Abs, _) => self.b.ins().iabs(a),
            (Unary::LeadingZeros, _) => {
                self.by_lanes([a; 2], kind.lanes, |this, x, _| this.b.ins().clz(x))
            }
            (Unary::CountOnes, _) => {
                self.by_lanes([a; 2], kind.lanes, |this, x, _| this.b.ins().popcnt(x))
            }
            _ => return None,
        })
    }

    fn binary(
        &mut self,
        operation: Binary,
        operands: [ir::Value; 2],
        kind: ir::Type,
    ) -> Option<Value> {
        use Binary::*;
        let [a, b] = operands.map(|value| self.loose(value));
        if kind.lane == Lane::F16 {
            return self.half(Half::Binary(operation), &[a, b], kind);
        }
        if kind.lane.is_float() {
            return self.float_binary(operation, a, b);
        }
        Some(match operation {
            Add => self.b.ins().iadd(a, b),
            Sub => self.b.ins().isub(a, b),
            Mul if kind.lane == Lane::I8 && kind.is_vector() => self.multiply_bytes(a, b),
            Mul => self.b.ins().imul(a, b),
            Min => self.b.ins().smin(a, b),
            Max => self.b.ins().smax(a, b),
            MinUnsigned => self.b.ins().umin(a, b),
            MaxUnsigned => self.b.ins().umax(a, b),
            And => self.b.ins().band(a, b),
            Or => self.b.ins().bor(a, b),
            Xor => self.b.ins().bxor(a, b),
            Shl | Shr | ShrUnsigned => {
                let shift = |this: &mut Self, value, count| match operation {
                    Shl => this.b.ins().ishl(value, count),
                    Shr => this.b.ins().sshr(value, count),
                    _ => this.b.ins().ushr(value, count),
                };
                match self.common_lane(operands[1]) {
                    Some(count) => shift(self, a, count),
                    None => self.by_lanes([a, b], kind.lanes, shift),
                }
            }
            MulHigh | MulHighUnsigned => self.by_lanes([a, b], kind.lanes, |this, x, y| {
                this.multiply_high(x, y, operation == MulHigh)
            }),
            Div | DivUnsigned | Rem | RemUnsigned => {
                self.by_lanes([a, b], kind.lanes, |this, x, y| {
                    this.divide(operation, x, y, operands[1])
                })
            }
        })
    }

    /// What all the lanes of a vector hold, if they are known to be the same.
    fn common_lane(&mut self, vector: ir::Value) -> Option<Value> {
        let kind = Some(self.type_of(vector)).filter(|kind| kind.is_vector())?;
        if let Some(Operation::Splat(_)) = self.definitions[vector.0 as usize] {
            let held = self.loose(vector);
            return Some(self.b.ins().extractlane(held, 0));
        }
        let bits = self.known(vector)?;
        let first = lane_of(bits, kind.lane, 0);
        let is_common = (1..kind.lanes.into()).all(|lane| lane_of(bits, kind.lane, lane) == first);
        is_common.then(|| self.constant(I32, (first % u64::from(8 * kind.lane.bytes())).into()))
    }

    fn float_binary(&mut self, operation: Binary, a: Value, b: Value) -> Option<Value> {
        Some(match operation {
            Binary::Add => self.b.ins().fadd(a, b),
            Binary::Sub => self.b.ins().fsub(a, b),
            Binary::Mul => self.b.ins().fmul(a, b),
            Binary::Div => self.b.ins().fdiv(a, b),
            Binary::Min | Binary::Max => {
                let (lesser, greater) = if operation == Binary::Min { (a, b) } else { (b, a) };
                let wins = self.b.ins().fcmp(FloatCC::LessThan, lesser, greater);
                let (better, is_nan) =
                    (self.choose(wins, a, b), self.b.ins().fcmp(FloatCC::Unordered, b, b));
                self.choose(is_nan, a, better)
            }
            _ => return None,
        })
    }

    /// x86-64 cannot multiply vectors of bytes.
    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        let low = [a, b].map(|bytes| self.b.ins().uwiden_low(bytes));
        let high = [a, b].map(|bytes| self.b.ins().uwiden_high(bytes));
        let products = [low, high].map(|[x, y]| self.b.ins().imul(x, y));
        let bytes = self.shuffle(products, 1, (0..32).step_by(2));
        self.cast(self.host(a), bytes)
    }

    fn multiply_high(&mut self, a: Value, b: Value, is_signed: bool) -> Value {
        let host = self.host(a);
        if host == I64 {
            return if is_signed { self.b.ins().smulhi(a, b) } else { self.b.ins().umulhi(a, b) };
        }
        let [a, b] = [a, b].map(|factor| self.resize(factor, I64, is_signed));
        let product = self.b.ins().imul(a, b);
        let high = self.b.ins().ushr_imm_u(product, i64::from(host.bits()));
        self.b.ins().ireduce(host, high)
    }

    /// Divides two scalars, of which the second is `divisor` or a lane of it. The host's instruction
    /// must never see a divisor of 0, nor a signed one of -1.
    fn divide(&mut self, operation: Binary, a: Value, b: Value, divisor: ir::Value) -> Value {
        let (host, is_signed) = (self.host(a), matches!(operation, Binary::Div | Binary::Rem));
        let wide = if host == I64 { I64 } else { I32 };
        let is_safe = self.known(divisor).is_some_and(|bits| {
            !self.type_of(divisor).is_vector() && bits != 0 && bits != (1 << host.bits()) - 1
        });
        if !is_safe {
            self.require(b, Event::DivisionByZero, None);
        }
        let [mut a, mut b] = [a, b].map(|operand| self.resize(operand, wide, is_signed));
        if is_signed && !is_safe {
            let is_minus_one = self.b.ins().icmp_imm_s(IntCC::Equal, b, -1);
            let (negated, one) = (self.b.ins().ineg(a), self.constant(wide, 1));
            (a, b) = (self.choose(is_minus_one, negated, a), self.choose(is_minus_one, one, b));
        }
        let result = match operation {
            Binary::Div => self.b.ins().sdiv(a, b),
            Binary::Rem => self.b.ins().srem(a, b),
            Binary::DivUnsigned => self.b.ins().udiv(a, b),
            _ => self.b.ins().urem(a, b),
        };
        self.resize(result, host, is_signed)
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        operands: [ir::Value; 2],
        kind: ir::Type,
    ) -> Option<Value> {
        let (lane, [a, b]) =
            (self.type_of(operands[0]).lane, operands.map(|value| self.loose(value)));
        let (integer, float) = match comparison {
            Comparison::Equal => (Some(IntCC::Equal), FloatCC::Equal),
            Comparison::NotEqual => (Some(IntCC::NotEqual), FloatCC::NotEqual),
            Comparison::Less => (Some(IntCC::SignedLessThan), FloatCC::LessThan),
            Comparison::LessOrEqual => {
                (Some(IntCC::SignedLessThanOrEqual), FloatCC::LessThanOrEqual)
            }
            Comparison::LessUnsigned => (Some(IntCC::UnsignedLessThan), FloatCC::LessThan),
            Comparison::LessOrEqualUnsigned => {
                (Some(IntCC::UnsignedLessThanOrEqual), FloatCC::LessThanOrEqual)
            }
            Comparison::Unordered => (None, FloatCC::Unordered),
        };
        let outcome = match lane {
            Lane::F16 => self.half(Half::Compare(comparison), &[a, b], kind)?,
            Lane::F32 | Lane::F64 => self.b.ins().fcmp(float, a, b),
            _ => self.b.ins().icmp(integer?, a, b),
        };
        Some(match self.host(outcome) {
            I8 => self.b.ins().uextend(I32, outcome),
            I32 => self.b.ins().band_imm_u(outcome, 1),
            _ => outcome,
        })
    }
}
