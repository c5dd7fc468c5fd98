//! Comparisons and intrinsics on floats. Each function also takes one value of a packed vector.

use corefield_myriad_ir::{
    Binary::{self, And, Or},
    Comparison, Lane, Operation, Unary, Value,
};

use super::builder::{Builder, bits_of, integers, ones};

impl Builder {
    /// Compares floats by one of LLVM's predicates.
    pub fn test_floats(&mut self, predicate: &str, a: Value, b: Value) -> Value {
        let opposite = match predicate {
            "oeq" => return self.compare(Comparison::Equal, a, b),
            "une" => return self.compare(Comparison::NotEqual, a, b),
            "olt" => return self.compare(Comparison::Less, a, b),
            "ole" => return self.compare(Comparison::LessOrEqual, a, b),
            "ogt" => return self.compare(Comparison::Less, b, a),
            "oge" => return self.compare(Comparison::LessOrEqual, b, a),
            "uno" => return self.compare(Comparison::Unordered, a, b),
            "false" => return self.compare(Comparison::Less, a, a),
            "one" => {
                let [less, greater] = ["olt", "ogt"].map(|part| self.test_floats(part, a, b));
                return self.binary(Or, less, greater);
            }
            "ord" => "uno",
            "ueq" => "one",
            "ult" => "oge",
            "ule" => "ogt",
            "ugt" => "ole",
            "uge" => "olt",
            _ => "false",
        };
        let opposite = self.test_floats(opposite, a, b);
        self.not(opposite)
    }

    /// The intrinsic of that name, if it needs no call.
    pub fn float_intrinsic(&mut self, name: &str, operands: &[Value]) -> Option<Value> {
        let ty = self.ty(*operands.first()?);
        Some(match (name, operands) {
            ("fabs", &[a]) => self.unary(Unary::Abs, a),
            ("sqrt", &[a]) => self.unary(Unary::Sqrt, a),
            ("canonicalize" | "arithmetic.fence", &[a]) => a,
            ("minnum" | "minimumnum", &[a, b]) => self.binary(Binary::Min, a, b),
            ("maxnum" | "maximumnum", &[a, b]) => self.binary(Binary::Max, a, b),
            ("fmuladd", &[a, b, c]) => self.emit(Operation::MulAdd([a, b, c]), ty),
            // A SHAVE has no fp64, for which the library's integer code is faster.
            ("rint" | "nearbyint" | "roundeven" | "trunc" | "floor" | "ceil" | "round", &[a])
                if ty.lane != Lane::F64 =>
            {
                let whole = self.round(name, a);
                self.float_intrinsic("copysign", &[whole, a])?
            }
            ("copysign", &[a, b]) => {
                let [a, b] = [a, b].map(|float| self.reinterpret(float, integers(ty)));
                let magnitude = self.binary_with(And, a, ones(bits_of(ty.lane) - 1));
                let sign = self.binary_with(And, b, 1u128 << (bits_of(ty.lane) - 1));
                let joined = self.binary(Or, magnitude, sign);
                self.reinterpret(joined, ty)
            }
            ("minimum" | "maximum", &[a, b]) => {
                let (pick, merge) =
                    if name == "minimum" { (Binary::Min, Or) } else { (Binary::Max, And) };
                // Equal numbers differ at most in the sign of zero.
                let [x, y] = [a, b].map(|float| self.reinterpret(float, integers(ty)));
                let merged = self.binary(merge, x, y);
                let (merged, picked) = (self.reinterpret(merged, ty), self.binary(pick, a, b));
                let are_equal = self.compare(Comparison::Equal, a, b);
                let ordered = self.select(are_equal, merged, picked);
                let (has_nan, nan) =
                    (self.compare(Comparison::Unordered, a, b), self.binary(Binary::Add, a, b));
                self.select(has_nan, nan, ordered)
            }
            _ => return None,
        })
    }

    /// Rounds an fp16 or an fp32 to a whole number, whose sign the caller must set.
    fn round(&mut self, name: &str, a: Value) -> Value {
        let ty = self.ty(a);
        // From `limit` up, every float is whole, so adding it to a smaller one rounds that.
        let numbers: [f32; 4] =
            [if ty.lane == Lane::F16 { 1024.0 } else { 8388608.0 }, 1.0, 0.5, 0.0];
        let [limit, one, half, zero] = numbers.map(|number| match ty.lane {
            Lane::F16 => self.constant(ty, half::f16::from_f32(number).to_bits().into()),
            _ => self.constant(ty, number.to_bits().into()),
        });
        let size = self.unary(Unary::Abs, a);
        let sum = self.binary(Binary::Add, size, limit);
        let (small, is_small) =
            (self.binary(Binary::Sub, sum, limit), self.compare(Comparison::Less, size, limit));
        let nearest = self.select(is_small, small, size);
        let is_above = self.compare(Comparison::Less, size, nearest);
        let excess = self.select(is_above, one, zero);
        let below = self.binary(Binary::Sub, nearest, excess);
        let fraction = self.binary(Binary::Sub, size, below);
        let goes_out = match name {
            "trunc" => return below,
            "round" => self.compare(Comparison::LessOrEqual, half, fraction),
            "floor" | "ceil" => {
                let outward =
                    self.test_floats(if name == "floor" { "olt" } else { "ogt" }, a, zero);
                let has_fraction = self.compare(Comparison::Less, zero, fraction);
                self.binary(And, outward, has_fraction)
            }
            _ => return nearest,
        };
        let step = self.select(goes_out, one, zero);
        self.binary(Binary::Add, below, step)
    }

    /// Whether a scalar is in one of the classes that `llvm.is.fpclass` numbers.
    pub fn is_in_classes(&mut self, a: Value, classes: u128) -> Value {
        let ty = self.ty(a);
        let fraction = match ty.lane {
            Lane::F16 => 10,
            Lane::F32 => 23,
            _ => 52,
        };
        let (sign, normal) = (1u128 << (bits_of(ty.lane) - 1), 1u128 << fraction);
        let (infinity, quiet) = (sign - normal, sign - normal / 2);
        // Each class is a range of magnitudes, with the bits that stand for its two signs.
        let ranges = [
            (0, 1, 6, 5),
            (1, normal, 7, 4),
            (normal, infinity, 8, 3),
            (infinity, infinity + 1, 9, 2),
            (infinity + 1, quiet, 0, 0),
            (quiet, sign, 1, 1),
        ];
        let bits = self.reinterpret(a, integers(ty));
        let magnitude = self.binary_with(And, bits, sign - 1);
        let mut result = self.word(0);
        for (start, end, positive, negative) in ranges {
            let distance = match (classes >> positive & 1, classes >> negative & 1) {
                (1, 1) => self.binary_with(Binary::Sub, magnitude, start),
                (1, _) => self.binary_with(Binary::Sub, bits, start),
                (_, 1) => self.binary_with(Binary::Sub, bits, sign + start),
                _ => continue,
            };
            let is_inside = self.compare_with(Comparison::LessUnsigned, distance, end - start);
            result = self.binary(Or, result, is_inside);
        }
        result
    }
}
