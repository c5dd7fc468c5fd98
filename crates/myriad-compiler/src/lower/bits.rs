//! LLVM's intrinsics on integers: counting and moving bits, overflow and saturation.

use corefield_myriad_ir::{
    Binary::{self, Add, And, Mul, Or, RemUnsigned, Shl, Shr, ShrUnsigned, Sub, Xor},
    Comparison, Lane, Unary, Value,
};

use super::{
    builder::{Builder, bits_of, ones},
    shape::{Parts, is_native},
};

impl Builder {
    /// The intrinsic of that name on a scalar or on one value of a packed vector, if it is known.
    pub fn integer_intrinsic(
        &mut self,
        name: &str,
        bits: u32,
        operands: &[Parts],
    ) -> Option<Parts> {
        let a = operands.first()?;
        let b = operands.get(1).unwrap_or(a);
        Some(match name {
            "smin" => self.arithmetic(Binary::Min, bits, a, b),
            "smax" => self.arithmetic(Binary::Max, bits, a, b),
            "umin" => self.arithmetic(Binary::MinUnsigned, bits, a, b),
            "umax" => self.arithmetic(Binary::MaxUnsigned, bits, a, b),
            "abs" if is_native(bits) => vec![self.unary(Unary::Abs, a[0])],
            "abs" => {
                let zero = self.integer(bits, a, 0);
                let negated = self.arithmetic(Sub, bits, &zero, a);
                self.arithmetic(Binary::Max, bits, a, &negated)
            }
            "ctpop" => self.count_ones(bits, a),
            "ctlz" => self.leading_zeros(bits, a),
            "cttz" => {
                let inverse = self.arithmetic_with(Xor, bits, a, -1);
                let less = self.arithmetic_with(Sub, bits, a, 1);
                let below = self.arithmetic(And, bits, &inverse, &less);
                self.count_ones(bits, &below)
            }
            "bswap" => self.reverse(bits, a, 8),
            "bitreverse" => self.reverse(bits, a, 1),
            "fshl" | "fshr" => self.funnel(name == "fshl", bits, [a, b, operands.get(2)?]),
            "uadd.sat" | "usub.sat" | "sadd.sat" | "ssub.sat" => {
                self.saturating(&name[..4], bits, a, b)
            }
            _ => return None,
        })
    }

    fn count_ones(&mut self, bits: u32, a: &[Value]) -> Parts {
        let mut total = self.integer(bits, a, 0);
        for &word in a {
            let count = self.unary(Unary::CountOnes, word);
            total[0] = self.binary(Add, total[0], count);
        }
        total
    }

    fn leading_zeros(&mut self, bits: u32, a: &[Value]) -> Parts {
        let mut count = self.unary(Unary::LeadingZeros, a[0]);
        for &word in &a[1..] {
            let here = self.unary(Unary::LeadingZeros, word);
            let further = self.binary_with(Add, count, 32u32);
            let is_zero = self.compare_with(Comparison::Equal, word, 0);
            count = self.select(is_zero, further, here);
        }
        let mut total = self.integer(bits, a, 0);
        total[0] = self.binary_with(Sub, count, bits.wrapping_neg() % bits_of(self.ty(count).lane));
        total
    }

    /// Reverses the order of the groups of `unit` bits.
    fn reverse(&mut self, bits: u32, a: &[Value], unit: u32) -> Parts {
        if is_native(bits) {
            let mut value = a[0];
            for step in (unit.ilog2()..bits.ilog2()).map(|power| 1u32 << power) {
                let mask =
                    if 2 * step == bits { ones(bits) } else { ones(bits) / ((1 << step) + 1) };
                let low = self.binary_with(And, value, mask);
                let up = self.binary_with(Shl, low, step);
                let high = self.binary_with(ShrUnsigned, value, step);
                let down = self.binary_with(And, high, mask);
                value = self.binary(Or, up, down);
            }
            return vec![value];
        }
        let mut result = self.integer(bits, a, 0);
        for offset in (0..bits).step_by(unit as usize) {
            let group = self.arithmetic_with(ShrUnsigned, bits, a, offset.into());
            let group = self.arithmetic_with(And, bits, &group, (1 << unit) - 1);
            let group = self.arithmetic_with(Shl, bits, &group, (bits - unit - offset).into());
            result = self.arithmetic(Or, bits, &result, &group);
        }
        result
    }

    /// Shifts two integers as one, and keeps the upper for a left shift and the lower for a right.
    fn funnel(&mut self, is_left: bool, bits: u32, [high, low, count]: [&Parts; 3]) -> Parts {
        let mut count = count.clone();
        count[0] = self.binary_with(RemUnsigned, count[0], bits);
        let mut rest = self.integer(bits, high, bits.into());
        rest[0] = self.binary(Sub, rest[0], count[0]);
        let (left, right) = if is_left { (&count, &rest) } else { (&rest, &count) };
        let upper = self.arithmetic(Shl, bits, high, left);
        let lower = self.arithmetic(ShrUnsigned, bits, low, right);
        let joined = self.arithmetic(Or, bits, &upper, &lower);
        // A native shift by the whole width does nothing, which is right for a rotation.
        if (high == low && is_native(bits)) || self.known(count[0]).is_some_and(|count| count != 0)
        {
            return joined;
        }
        let is_still = self.compare_with(Comparison::Equal, count[0], 0);
        self.select_all(is_still, if is_left { high } else { low }, &joined)
    }

    /// The wrapped result of `uadd`, `ssub` or the like, and whether it overflowed.
    pub fn overflowing(
        &mut self,
        name: &str,
        bits: u32,
        a: &[Value],
        b: &[Value],
    ) -> (Parts, Value) {
        let (is_signed, is_sum) = (name.starts_with('s'), name.ends_with("add"));
        if name.ends_with("mul") {
            return self.overflowing_product(is_signed, bits, a, b);
        }
        let result = self.arithmetic(if is_sum { Add } else { Sub }, bits, a, b);
        let overflows = match (is_signed, is_sum) {
            (false, true) => self.test("ult", bits, &result, a),
            (false, false) => self.test("ult", bits, a, b),
            (true, _) => {
                let changed = self.arithmetic(Xor, bits, a, &result);
                let other = self.arithmetic(Xor, bits, b, if is_sum { &result } else { a });
                let both = self.arithmetic(And, bits, &changed, &other);
                self.test_with("slt", bits, &both, 0)
            }
        };
        (result, overflows)
    }

    fn overflowing_product(
        &mut self,
        is_signed: bool,
        bits: u32,
        a: &[Value],
        b: &[Value],
    ) -> (Parts, Value) {
        if bits == 32 && self.ty(a[0]).lane == Lane::I32 {
            let low = self.binary(Mul, a[0], b[0]);
            let high = self.binary(
                if is_signed { Binary::MulHigh } else { Binary::MulHighUnsigned },
                a[0],
                b[0],
            );
            let expected = if is_signed { self.binary_with(Shr, low, 31u32) } else { self.word(0) };
            return (vec![low], self.compare(Comparison::NotEqual, high, expected));
        }
        let [a, b] = [a, b].map(|factor| self.resize(is_signed, bits, 2 * bits, factor));
        let full = self.arithmetic(Mul, 2 * bits, &a, &b);
        let result = self.resize(false, 2 * bits, bits, &full);
        let restored = self.resize(is_signed, bits, 2 * bits, &result);
        (result, self.test("ne", 2 * bits, &full, &restored))
    }

    fn saturating(&mut self, name: &str, bits: u32, a: &[Value], b: &[Value]) -> Parts {
        if name.starts_with('u') {
            let room =
                if name == "uadd" { self.arithmetic_with(Xor, bits, a, -1) } else { a.to_vec() };
            let step = self.arithmetic(Binary::MinUnsigned, bits, b, &room);
            return self.arithmetic(if name == "uadd" { Add } else { Sub }, bits, a, &step);
        }
        let (result, overflows) = self.overflowing(name, bits, a, b);
        let all = self.integer(bits, a, -1);
        let largest = self.arithmetic_with(ShrUnsigned, bits, &all, 1);
        let sign = self.arithmetic_with(Shr, bits, a, i128::from(bits) - 1);
        let limit = self.arithmetic(Xor, bits, &largest, &sign);
        self.select_all(overflows, &limit, &result)
    }
}
