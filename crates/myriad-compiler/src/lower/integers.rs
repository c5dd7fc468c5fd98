//! Arithmetic on integers of any width. Each function also takes one value of a packed vector.

use corefield_myriad_ir::{Binary, Comparison, Lane, Type, Value};

use super::{
    builder::{Builder, I64, bits_of, ones},
    shape::{Parts, container, is_native},
};

impl Builder {
    /// Clears the bits above an integer's.
    pub fn trim(&mut self, bits: u32, mut parts: Parts) -> Parts {
        let own = if bits > 64 { (bits - 1) % 32 + 1 } else { bits };
        if let Some(top) = parts.last_mut() {
            *top = self.binary_with(Binary::And, *top, ones(own));
        }
        parts
    }

    /// Fills the bits above an integer's with its sign.
    pub fn spread_sign(&mut self, bits: u32, parts: &[Value]) -> Parts {
        let mut parts = parts.to_vec();
        if let Some(top) = parts.last_mut() {
            let unused = bits.wrapping_neg() % bits_of(self.ty(*top).lane);
            let shifted = self.binary_with(Binary::Shl, *top, unused);
            *top = self.binary_with(Binary::Shr, shifted, unused);
        }
        parts
    }

    /// A number in the shape of `like`.
    pub fn integer(&mut self, bits: u32, like: &[Value], number: i128) -> Parts {
        let parts = like.iter().zip(0..).map(|(&part, index)| {
            self.constant(self.ty(part), (number >> (32 * index).min(127)).cast_unsigned())
        });
        let parts = parts.collect();
        self.trim(bits, parts)
    }

    /// The 32-bit words of a scalar integer, lowest first.
    pub fn words(&mut self, parts: &[Value]) -> Parts {
        match *parts {
            [long] if self.ty(long) == I64 => {
                let high = self.binary_with(Binary::ShrUnsigned, long, 32u32);
                [long, high].map(|half| self.convert(false, half, Lane::I32)).into()
            }
            [short] => vec![self.convert(false, short, Lane::I32)],
            _ => parts.to_vec(),
        }
    }

    /// The integer that is the low `bits` bits of enough words.
    pub fn join_words(&mut self, bits: u32, words: &[Value]) -> Parts {
        let parts = match bits {
            ..=32 => vec![self.convert(false, words[0], container(bits))],
            33..=64 => {
                let [low, high] =
                    [words[0], words[1]].map(|word| self.convert(false, word, Lane::I64));
                let high = self.binary_with(Binary::Shl, high, 32u32);
                vec![self.binary(Binary::Or, high, low)]
            }
            _ => words[..bits.div_ceil(32) as usize].to_vec(),
        };
        self.trim(bits, parts)
    }

    /// `count` words from the bit `offset` of a number, which has zeros below it and `fill` above.
    pub fn window(
        &mut self,
        words: &[Value],
        offset: i64,
        count: usize,
        fill: Option<Value>,
    ) -> Parts {
        let zero = self.word(0);
        let word = |index: i64| match usize::try_from(index) {
            Ok(index) => words.get(index).copied().or(fill).unwrap_or(zero),
            Err(_) => zero,
        };
        let (first, shift) = (offset.div_euclid(32), offset.rem_euclid(32) as u32);
        let moved = (first..first + count as i64).map(|index| {
            if shift == 0 {
                return word(index);
            }
            let low = self.binary_with(Binary::ShrUnsigned, word(index), shift);
            let high = self.binary_with(Binary::Shl, word(index + 1), 32 - shift);
            self.binary(Binary::Or, low, high)
        });
        moved.collect()
    }

    /// Extends or truncates a scalar.
    pub fn resize(&mut self, is_signed: bool, from: u32, to: u32, parts: &[Value]) -> Parts {
        if from == to {
            return parts.to_vec();
        }
        let is_signed = is_signed && to > from;
        let parts = if is_signed { self.spread_sign(from, parts) } else { parts.to_vec() };
        if from <= 64 && to <= 64 {
            let value = self.convert(is_signed, parts[0], container(to));
            return if is_signed || to < from { self.trim(to, vec![value]) } else { vec![value] };
        }
        let parts =
            if from <= 32 { vec![self.convert(is_signed, parts[0], Lane::I32)] } else { parts };
        let words = self.words(&parts);
        let sign = is_signed.then(|| self.binary_with(Binary::Shr, words[words.len() - 1], 31u32));
        let words = self.window(&words, 0, to.div_ceil(32) as usize, sign);
        self.join_words(to, &words)
    }

    /// Any arithmetic but the division of integers of more than 64 bits.
    pub fn arithmetic(&mut self, kind: Binary, bits: u32, a: &[Value], b: &[Value]) -> Parts {
        use Binary::{
            Add, And, Div, Max, MaxUnsigned, Min, MinUnsigned, Mul, Or, Rem, Shl, Shr, ShrUnsigned,
            Sub, Xor,
        };
        let result = match kind {
            And | Or | Xor => {
                return a.iter().zip(b).map(|(&a, &b)| self.binary(kind, a, b)).collect();
            }
            Min | Max | MinUnsigned | MaxUnsigned if !is_native(bits) => {
                let less =
                    self.test(if matches!(kind, Min | Max) { "slt" } else { "ult" }, bits, a, b);
                let (a, b) = if matches!(kind, Min | MinUnsigned) { (a, b) } else { (b, a) };
                return self.select_all(less, a, b);
            }
            Add | Sub if bits > 64 => self.add_words(kind, a, b),
            Mul if bits > 64 => self.multiply_words(a, b),
            Shl | Shr | ShrUnsigned if bits > 64 => self.shift_words(kind, bits, a, b[0]),
            Div | Rem | Shr => {
                let a = self.spread_sign(bits, a)[0];
                let b = if kind == Shr { b[0] } else { self.spread_sign(bits, b)[0] };
                vec![self.binary(kind, a, b)]
            }
            _ => vec![self.binary(kind, a[0], b[0])],
        };
        self.trim(bits, result)
    }

    /// An operation whose second operand is a constant.
    pub fn arithmetic_with(&mut self, kind: Binary, bits: u32, a: &[Value], number: i128) -> Parts {
        let b = self.integer(bits, a, number);
        self.arithmetic(kind, bits, a, &b)
    }

    fn add_words(&mut self, kind: Binary, a: &[Value], b: &[Value]) -> Parts {
        let mut carry = self.word(0);
        let sums = a.iter().zip(b).map(|(&a, &b)| {
            let partial = self.binary(kind, a, b);
            let total = self.binary(kind, partial, carry);
            let tests = if kind == Binary::Add {
                [(partial, a), (total, partial)]
            } else {
                [(a, b), (partial, carry)]
            };
            let [first, second] = tests.map(|(x, y)| self.compare(Comparison::LessUnsigned, x, y));
            carry = self.binary(Binary::Or, first, second);
            total
        });
        sums.collect()
    }

    fn multiply_words(&mut self, a: &[Value], b: &[Value]) -> Parts {
        let mut total = vec![self.word(0); a.len()];
        for (index, &factor) in b.iter().enumerate() {
            for (kind, start) in [(Binary::Mul, index), (Binary::MulHighUnsigned, index + 1)] {
                let words = &a[..a.len() - start];
                let row: Parts =
                    words.iter().map(|&word| self.binary(kind, word, factor)).collect();
                let sum = self.add_words(Binary::Add, &total[start..], &row);
                total[start..].copy_from_slice(&sum);
            }
        }
        total
    }

    /// Shifts by each power of two that the count holds.
    fn shift_words(&mut self, kind: Binary, bits: u32, a: &[Value], count: Value) -> Parts {
        let is_signed = kind == Binary::Shr;
        let mut words = if is_signed { self.spread_sign(bits, a) } else { a.to_vec() };
        let sign = is_signed.then(|| self.binary_with(Binary::Shr, words[a.len() - 1], 31u32));
        let direction = if kind == Binary::Shl { -1 } else { 1 };
        if let Some(count) = self.bits(count) {
            return self.window(&words, direction * count as i64, a.len(), sign);
        }
        for step in (0..=bits.ilog2()).map(|power| 1u32 << power) {
            let moved = self.window(&words, direction * i64::from(step), a.len(), sign);
            let is_taken = self.binary_with(Binary::And, count, step);
            let is_taken = self.compare_with(Comparison::NotEqual, is_taken, 0);
            words = self.select_all(is_taken, &moved, &words);
        }
        words
    }

    /// Compares integers by one of LLVM's predicates.
    pub fn test(&mut self, predicate: &str, bits: u32, a: &[Value], b: &[Value]) -> Value {
        use Comparison::{Equal, Less, LessOrEqual, LessOrEqualUnsigned, LessUnsigned, NotEqual};
        let is_signed = predicate.starts_with('s');
        let [mut a, mut b] =
            [a, b].map(|x| if is_signed { self.spread_sign(bits, x) } else { x.to_vec() });
        if predicate.contains('g') {
            std::mem::swap(&mut a, &mut b);
        }
        // Only the top word has a sign, and only the lowest settles a tie.
        let kind = |index: usize| {
            let or_equal = index == 0 && predicate.ends_with('e');
            match (predicate, is_signed && index == a.len() - 1, or_equal) {
                ("eq", ..) => Equal,
                ("ne", ..) => NotEqual,
                (_, true, true) => LessOrEqual,
                (_, true, false) => Less,
                (_, false, true) => LessOrEqualUnsigned,
                (_, false, false) => LessUnsigned,
            }
        };
        let mut result = self.compare(kind(0), a[0], b[0]);
        for index in 1..a.len() {
            let is_tied = self.compare(Equal, a[index], b[index]);
            let here = self.compare(kind(index), a[index], b[index]);
            result = self.select(is_tied, result, here);
        }
        result
    }

    pub fn test_with(&mut self, predicate: &str, bits: u32, a: &[Value], number: i128) -> Value {
        let b = self.integer(bits, a, number);
        self.test(predicate, bits, a, &b)
    }

    /// Divides by shifts, or by multiplying with a reciprocal as Granlund and Montgomery describe.
    pub fn divide_by_constant(
        &mut self,
        is_signed: bool,
        a: Value,
        divisor: u128,
    ) -> Option<Value> {
        use Binary::{Add, MulHigh, MulHighUnsigned, Shr, ShrUnsigned, Sub};
        let width = bits_of(self.ty(a).lane);
        let log = divisor.next_power_of_two().ilog2();
        if is_signed && divisor >> (width - 1) != 0 {
            return None;
        }
        if divisor.is_power_of_two() {
            if !is_signed {
                return Some(self.binary_with(ShrUnsigned, a, log));
            }
            let sign = self.binary_with(Shr, a, width - 1);
            let bias = self.binary_with(ShrUnsigned, sign, width - log);
            let biased = self.binary(Add, a, bias);
            return Some(self.binary_with(Shr, biased, log));
        }
        if self.ty(a) != Type::I32 {
            return None;
        }
        let reciprocal = (1u128 << (31 + log)).div_ceil(divisor);
        if is_signed {
            let high = self.binary_with(MulHigh, a, reciprocal);
            let high = self.binary(Add, high, a);
            let floor = self.binary_with(Shr, high, log - 1);
            let sign = self.binary_with(Shr, a, 31u32);
            return Some(self.binary(Sub, floor, sign));
        }
        let high = if reciprocal * divisor - (1 << (31 + log)) <= 1 << (log - 1) {
            self.binary_with(MulHighUnsigned, a, reciprocal)
        } else {
            // The reciprocal needs 33 bits, so its top bit is added separately.
            let high = self.binary_with(MulHighUnsigned, a, (1u128 << (32 + log)) / divisor + 1);
            let rest = self.binary(Sub, a, high);
            let half = self.binary_with(ShrUnsigned, rest, 1u32);
            self.binary(Add, half, high)
        };
        Some(self.binary_with(ShrUnsigned, high, log - 1))
    }
}
