//! Sums of products, in one word or two.

use super::{Cost, Operand, Register, Source, Var};
use crate::{
    Class, Element, Epu, Integer, Rounding,
    error::Line,
    host::{self, Addend, Binary, Ternary},
    observers::Rule,
};

/// A wrapping sum in every core, of 32 bits or of 64. Only active cores add to it.
pub struct Accumulator {
    pub(crate) low: Register,
    pub(crate) high: Option<Register>,
}

impl Epu {
    /// A 32-bit accumulator at zero: wide enough for 8-bit MACs.
    #[track_caller]
    pub fn accumulator(&self) -> Accumulator {
        Accumulator { low: self.splat(0).register, high: None }
    }

    /// A 64-bit accumulator at zero, in two register words.
    #[track_caller]
    pub fn wide_accumulator(&self) -> Accumulator {
        Accumulator { low: self.splat(0).register, high: Some(self.splat(0).register) }
    }
}

impl Accumulator {
    /// Adds `a * b`. Factors of 8 or 16 bits take one cycle of the MAC units; 32-bit ones use the ALU.
    /// For a run of them at the full rate, see [`Epu::mac`].
    #[track_caller]
    pub fn mac<T: Integer>(&mut self, a: &Var<T>, b: impl Operand<T>) {
        let site = Line::caller();
        let (operands, bytes) = ([a.source(), b.source()], T::KIND.bytes());
        if bytes == 4 {
            return self.add_product(operands, self.alu_cost(), site);
        }
        self.add_product(operands, Cost::Included, site);
        let state = &self.low.state;
        state.charge(Class::Mac, 1, site);
        state.count_moves(3, 0);
        state.counts.macs[bytes - 1].add(state.config.cores() as u64);
    }

    /// Adds `value`.
    #[track_caller]
    pub fn add(&mut self, value: impl Operand<i32>) {
        let site = Line::caller();
        if self.high.is_some() {
            return self.add_wide(
                Addend::Product,
                [value.source(), Source::immediate(1)],
                Cost::WideAlu,
                site,
            );
        }
        let sum = self.low.binary(Binary::Add, value.source(), Cost::Alu, site);
        self.low.update(sum, site);
    }

    /// Adds the 64-bit number with these two words. A 32-bit accumulator takes only `low`.
    #[track_caller]
    pub fn add_words(&mut self, low: impl Operand<i32>, high: impl Operand<i32>) {
        match self.high {
            Some(_) => {
                let operands = [low.source(), high.source()];
                self.add_wide(Addend::Words, operands, Cost::WideAlu, Line::caller());
            }
            None => self.add(low),
        }
    }

    /// `self * multiplier / 2^shift` with an exact product, rounded once and saturated to 32 bits.
    /// `shift` is clamped to 0..=62, or to 0..=94 for a 64-bit accumulator.
    #[track_caller]
    pub fn mul_shift(
        &self,
        multiplier: impl Operand<i32>,
        shift: impl Operand<i32>,
        rounding: Rounding,
    ) -> Var {
        self.scale(multiplier.source(), shift.source(), rounding, Line::caller())
    }

    /// The low 32 bits. Free.
    pub fn into_low(self) -> Var {
        Var::new(self.low)
    }

    /// The low 32 bits and the high.
    #[track_caller]
    pub fn into_words(self) -> (Var, Var) {
        let site = Line::caller();
        let sign = || self.low.binary(Binary::ShiftRight, Source::immediate(31), Cost::Alu, site);
        let high = self.high.unwrap_or_else(sign);
        (Var::new(self.low), Var::new(high))
    }

    pub(crate) fn words(&mut self) -> impl Iterator<Item = &mut Register> {
        std::iter::once(&mut self.low).chain(&mut self.high)
    }

    fn alu_cost(&self) -> Cost {
        if self.high.is_some() { Cost::WideAlu } else { Cost::Alu }
    }

    fn scale(&self, multiplier: Source, shift: Source, rounding: Rounding, site: Line) -> Var {
        Var::new(match &self.high {
            None => self.low.ternary(Ternary::MultiplyShift(rounding), [multiplier, shift], site),
            Some(high) => {
                let sources =
                    [Source::register(&self.low), Source::register(high), multiplier, shift];
                let vectors = self.low.state.host.vectors();
                self.low.state.compute(sources, Rule::All, Cost::WideAlu, site, |out, operands| {
                    host::wide_scale(vectors, rounding, out, operands);
                })
            }
        })
    }

    fn add_product(&mut self, [a, b]: [Source; 2], cost: Cost, site: Line) {
        if self.high.is_some() {
            return self.add_wide(Addend::Product, [a, b], cost, site);
        }
        let (state, vectors) = (&self.low.state, self.low.state.host.vectors());
        let sum = state.compute(
            [Source::register(&self.low), a, b],
            Rule::Ternary(Ternary::MultiplyAdd),
            cost,
            site,
            |out, operands| {
                host::ternary(vectors, Ternary::MultiplyAdd, out, operands);
            },
        );
        self.low.update(sum, site);
    }

    fn add_wide(&mut self, addend: Addend, [a, b]: [Source; 2], cost: Cost, site: Line) {
        let Self { low, high: Some(high) } = self else { return };
        let vectors = low.state.host.vectors();
        let [new_low, new_high] = [(0, cost), (32, Cost::Included)].map(|(first_bit, cost)| {
            let sources = [Source::register(low), Source::register(high), a, b];
            low.state.compute(sources, Rule::All, cost, site, |out, operands| {
                host::wide_add(vectors, addend, first_bit, out, operands);
            })
        });
        low.update(new_low, site);
        high.update(new_high, site);
    }
}

/// A 32-bit accumulator that starts from this value's stored integer. Free.
impl<T: Element> From<Var<T>> for Accumulator {
    fn from(value: Var<T>) -> Self {
        Self { low: value.register, high: None }
    }
}
