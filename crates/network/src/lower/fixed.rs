//! Real arithmetic in a lane program, with the scale of each intermediate tracked while planning.

use crate::{
    format::{Format, Storage, multiplier},
    graph::{Clamp, Round},
    program::{Float, Opcode, Program, Term},
};

/// Intermediates stay within this, so that two can be added.
const LIMIT: i32 = (1 << 30) - 1;
/// An intermediate has at least this many steps to each of the result's. Where that leaves too
/// few bits for the largest value possible, such values saturate.
const GUARD: f64 = 64.0;

/// The real number `term * scale`, where `|term|` is at most `reach`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Real {
    pub term: Term,
    pub scale: f64,
    pub reach: f64,
}

impl Real {
    /// A constant, exactly. Infinities become the largest `f32`.
    pub fn number(value: f64) -> Self {
        if value == 0.0 || value.is_nan() {
            return Self { term: Term::Number(0), scale: 1.0, reach: 0.0 };
        }
        let scale = value.abs().min(f32::MAX.into());
        Self { term: Term::Number(value.signum() as i32), scale, reach: 1.0 }
    }

    /// The same integer, standing for a number `factor` times as large. `factor` is positive.
    pub fn times(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, ..self }
    }

    fn magnitude(self) -> f64 {
        self.reach * self.scale
    }
}

impl Program {
    /// The real number that `code` stands for.
    pub(super) fn real(&mut self, code: Term, format: Format) -> Real {
        let term = self.apply(Opcode::Sub, code, format.zero);
        Real { term, scale: format.scale, reach: format.reach() }
    }

    /// `x` in steps of `scale`, rounded, and saturated to 32 bits.
    pub(super) fn rescale(&mut self, x: Real, scale: f64) -> Real {
        let ratio = x.scale / scale;
        let term = match x.term {
            Term::Number(number) => Term::Number((f64::from(number) * ratio).round() as i32),
            term => {
                let (factor, shift) = multiplier(ratio);
                self.apply(Opcode::MulShift(shift), term, factor)
            }
        };
        Real { term, scale, reach: (x.reach * ratio).ceil().min(f64::from(i32::MAX)) }
    }

    /// `a` and `b` on one scale, fine enough for a result in steps of `step`.
    pub(super) fn align(&mut self, a: Real, b: Real, step: f64) -> (Real, Real) {
        let mut scale = a.scale;
        if a.scale != b.scale || a.reach.max(b.reach) > f64::from(LIMIT) {
            let finest = Format::fixed_point(Storage::I32, 29, a.magnitude().max(b.magnitude()));
            scale = finest.scale.min(step / GUARD);
        }
        let [a, b] = [a, b].map(|x| {
            let x = self.rescale(x, scale);
            match x.term {
                _ if x.reach <= f64::from(LIMIT) => x,
                Term::Number(number) => Real { term: number.clamp(-LIMIT, LIMIT).into(), ..x },
                term => Real { term: self.clamp(term, -LIMIT, LIMIT), reach: LIMIT.into(), ..x },
            }
        });
        (a, b)
    }

    /// The sum, difference, minimum or maximum, for a result in steps of `step`.
    pub(super) fn combine(&mut self, opcode: Opcode, a: Real, b: Real, step: f64) -> Real {
        if opcode == Opcode::Add && b.reach == 0.0 {
            return a;
        }
        let (a, b) = self.align(a, b, step);
        Real { term: self.apply(opcode, a.term, b.term), scale: a.scale, reach: a.reach + b.reach }
    }

    /// The product, for a result in steps of `step`.
    pub(super) fn multiply(&mut self, a: Real, b: Real, step: f64) -> Real {
        let (scale, reach) = (a.scale * b.scale, a.reach * b.reach);
        let to_fit = libm::log2(reach / f64::from(LIMIT)).ceil();
        let shift = to_fit.min(libm::log2(step / GUARD / scale).floor()).clamp(0.0, 62.0);
        let term = self.apply(Opcode::MulShift(shift as u32), a.term, b.term);
        let factor = libm::exp2(shift);
        Real { term, scale: scale * factor, reach: (reach / factor).ceil().min(i32::MAX.into()) }
    }

    /// The quotient, for a result in steps of `step`. A zero divisor counts as its least step.
    pub(super) fn divide(&mut self, a: Real, b: Real, step: f64) -> Real {
        // A constant is held as 1, which would leave too few bits.
        let a = if a.reach <= 1.0 { self.rescale(a, a.scale / f64::from(1 << 20)) } else { a };
        let scale = a.scale / b.scale;
        let bits = libm::log2(scale * GUARD / step).ceil().clamp(0.0, 31.0);
        let divisor = self.push(Opcode::IfEqual, &[b.term, 0.into(), 1.into(), b.term]);
        let term = self.apply(Opcode::Div(bits as u32), a.term, divisor);
        Real { term, scale: scale / libm::exp2(bits), reach: i32::MAX.into() }
    }

    /// `x` as a whole number.
    pub(super) fn whole(&mut self, x: Real, direction: Round) -> Real {
        let bits = 29_i32.saturating_sub(libm::ilogb(x.magnitude())).clamp(0, 24);
        if direction == Round::Nearest || bits == 0 {
            return self.rescale(x, 1.0);
        }
        let mut fine = self.rescale(x, libm::ldexp(1.0, -bits)).term;
        if direction != Round::Down {
            let raised = self.apply(Opcode::Add, fine, (1 << bits) - 1);
            fine = match direction {
                Round::Up => raised,
                _ => self.push(Opcode::IfLess, &[fine, 0.into(), raised, fine]),
            };
        }
        Real {
            term: self.apply(Opcode::ShiftRight, fine, bits),
            scale: 1.0,
            reach: x.magnitude().ceil(),
        }
    }

    /// The code of `x` in `format`, within `clamp`.
    pub(super) fn encode(&mut self, x: Real, format: Format, clamp: Clamp) -> Term {
        let steps = self.rescale(x, format.scale);
        let [low, high] = [clamp.low, clamp.high].map(|limit| format.code(limit) - format.zero);
        let within = match steps.term {
            Term::Number(number) => return (number.max(low).min(high) + format.zero).into(),
            term if f64::from(low) <= -steps.reach && steps.reach <= f64::from(high) => term,
            term => self.clamp(term, low, high),
        };
        self.apply(Opcode::Add, within, format.zero)
    }

    /// A code of format `from` as one of format `to`.
    pub(super) fn convert(&mut self, code: Term, from: Format, to: Format) -> Term {
        if from == to {
            return code;
        }
        if from == Format::FLOAT || to == Format::FLOAT {
            return self.write([code], |[code]| Float::decode(code, from).encode(to));
        }
        let real = self.real(code, from);
        self.encode(real, to, Clamp::NONE)
    }
}
