//! Arithmetic on fp16, for which Cranelift has no instructions.
//!
//! On x86-64 with F16C, translated code calls a short routine with its operands in vector
//! registers. Each computes in fp32, which has more than twice the digits, so that rounding its result
//! gives what rounding once would. Other hosts use the interpreter's arithmetic.

use corefield_myriad_ir::{self as ir, Binary, Comparison};
use cranelift_codegen::ir::{Value, types::I8X16};

use super::emitter::Emitter;

#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) enum Half {
    Binary(Binary),
    Compare(Comparison),
    MulAdd,
    Sqrt,
    /// Of so many lanes.
    Sum(u8),
    /// Four lanes, to fp32 and from it.
    Widen,
    Narrow,
}

impl Emitter<'_> {
    /// The result of an operation on scalars or vectors, if the host has a routine for it.
    pub fn half(&mut self, operation: Half, operands: &[Value], result: ir::Type) -> Option<Value> {
        let callee = self.pointer(routine(operation)?);
        let operands: Vec<_> =
            operands.iter().map(|&operand| self.low_part(operand, I8X16)).collect();
        let vector = self.call_host(callee, &operands, Some(I8X16))?;
        Some(self.reinterpret(vector, result))
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn routine(_: Half) -> Option<*const ()> {
    None
}

#[cfg(target_arch = "x86_64")]
fn routine(operation: Half) -> Option<*const ()> {
    use std::arch::x86_64::{_CMP_EQ_OQ, _CMP_LE_OQ, _CMP_LT_OQ, _CMP_NEQ_UQ, _CMP_UNORD_Q};

    use f16c::*;
    (is_x86_feature_detected!("avx") && is_x86_feature_detected!("f16c")).then_some(())?;
    Some(match operation {
        Half::Binary(Binary::Add) => add as _,
        Half::Binary(Binary::Sub) => sub as _,
        Half::Binary(Binary::Mul) => mul as _,
        Half::Binary(Binary::Div) => div as _,
        Half::Binary(Binary::Min) => min as _,
        Half::Binary(Binary::Max) => max as _,
        Half::Compare(Comparison::Equal) => compare::<_CMP_EQ_OQ> as _,
        Half::Compare(Comparison::NotEqual) => compare::<_CMP_NEQ_UQ> as _,
        Half::Compare(Comparison::Less) => compare::<_CMP_LT_OQ> as _,
        Half::Compare(Comparison::LessOrEqual) => compare::<_CMP_LE_OQ> as _,
        Half::Compare(Comparison::Unordered) => compare::<_CMP_UNORD_Q> as _,
        Half::MulAdd => mul_add as _,
        Half::Sqrt => sqrt as _,
        Half::Sum(2) => sum::<2> as _,
        Half::Sum(4) => sum::<4> as _,
        Half::Sum(8) => sum::<8> as _,
        Half::Widen => to_singles as _,
        Half::Narrow => from_singles as _,
        _ => return None,
    })
}

/// The C convention of x86-64 passes these vectors in registers, as Cranelift does.
#[cfg(target_arch = "x86_64")]
#[allow(improper_ctypes_definitions)]
mod f16c {
    use std::arch::x86_64::*;

    const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

    /// Rounds eight lanes, and makes each NaN the interpreter's.
    #[inline]
    #[target_feature(enable = "avx,f16c")]
    fn narrow(lanes: __m256) -> __m128i {
        let halves = _mm256_cvtps_ph::<NEAREST>(lanes);
        let magnitudes = _mm_and_si128(halves, _mm_set1_epi16(0x7FFF));
        let is_nan = _mm_cmpgt_epi16(magnitudes, _mm_set1_epi16(0x7C00));
        _mm_blendv_epi8(halves, _mm_set1_epi16(0x7E00), is_nan)
    }

    /// `other` where `b` is NaN, and otherwise `chosen`.
    #[inline]
    #[target_feature(enable = "avx,f16c")]
    fn unless_nan(b: __m256, chosen: __m256, other: __m256) -> __m256 {
        _mm256_blendv_ps(chosen, other, _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b))
    }

    macro_rules! routines {
        ($($name:ident($($operand:ident),+) = $result:expr;)+) => {$(
            #[target_feature(enable = "avx,f16c")]
            pub extern "C" fn $name($($operand: __m128i),+) -> __m128i {
                $(let $operand = _mm256_cvtph_ps($operand);)+
                narrow($result)
            }
        )+};
    }

    routines! {
        add(a, b) = _mm256_add_ps(a, b);
        sub(a, b) = _mm256_sub_ps(a, b);
        mul(a, b) = _mm256_mul_ps(a, b);
        div(a, b) = _mm256_div_ps(a, b);
        min(a, b) = unless_nan(b, _mm256_min_ps(a, b), a);
        max(a, b) = unless_nan(b, _mm256_max_ps(a, b), a);
        sqrt(a) = _mm256_sqrt_ps(a);
        mul_add(a, b, c) = _mm256_add_ps(_mm256_cvtph_ps(_mm256_cvtps_ph::<NEAREST>(_mm256_mul_ps(a, b))), c);
    }

    #[target_feature(enable = "avx,f16c")]
    pub extern "C" fn compare<const TEST: i32>(a: __m128i, b: __m128i) -> __m128i {
        let masks =
            _mm256_castps_si256(_mm256_cmp_ps::<TEST>(_mm256_cvtph_ps(a), _mm256_cvtph_ps(b)));
        _mm_packs_epi32(_mm256_castsi256_si128(masks), _mm256_extractf128_si256::<1>(masks))
    }

    #[target_feature(enable = "avx,f16c")]
    pub extern "C" fn sum<const LANES: usize>(mut lanes: __m128i) -> __m128i {
        let mut sum = _mm_cvtph_ps(lanes);
        for _ in 1..LANES {
            lanes = _mm_srli_si128::<2>(lanes);
            sum = _mm_cvtph_ps(_mm_cvtps_ph::<NEAREST>(_mm_add_ps(sum, _mm_cvtph_ps(lanes))));
        }
        from_singles(sum)
    }

    #[target_feature(enable = "avx,f16c")]
    pub extern "C" fn to_singles(halves: __m128i) -> __m128 {
        _mm_cvtph_ps(halves)
    }

    #[target_feature(enable = "avx,f16c")]
    pub extern "C" fn from_singles(singles: __m128) -> __m128i {
        narrow(_mm256_zextps128_ps256(singles))
    }
}
