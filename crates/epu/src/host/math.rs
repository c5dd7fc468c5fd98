//! The iterative units, in integers alone so that every host gives the same bits.
//!
//! `bits` is the number of fraction bits of operands and result, at most 31.

/// ln 2 and its reciprocal, with 32 and 31 fraction bits.
const LN_2: i64 = 2977044472;
const LOG2_E: i64 = 3098164009;
/// What [`LOG2_E`] leaves out, with 16 more fraction bits.
const LOG2_E_TAIL: i64 = 23576;

/// The arctangents of 1, 1/2, 1/4, ..., where 2^40 is a whole turn.
#[rustfmt::skip]
const ARCTANGENTS: [i64; 34] = [
    137438953472, 81134951838, 42869480287, 21761217566, 10922836750, 5466743129,
    2734038620, 1367102738, 683561799, 341782203, 170891265, 85445653, 42722829,
    21361415, 10680707, 5340354, 2670177, 1335088, 667544, 333772, 166886, 83443,
    41722, 20861, 10430, 5215, 2608, 1304, 652, 326, 163, 81, 41, 20,
];
/// 2 pi, with 40 fraction bits.
const TURN: i64 = 6908435304715;
/// The reciprocal of the CORDIC's gain, with 40 fraction bits.
const INVERSE_GAIN: i64 = 667681663043;

#[inline(always)]
fn saturate(value: i64) -> i32 {
    value.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// Rounds towards zero and saturates. Division by zero saturates too, except that 0 / 0 is 0.
#[inline(always)]
pub(super) fn divide(a: i32, b: i32, bits: u32) -> i32 {
    match b {
        0 => saturate(i64::from(a) << 31),
        _ => saturate((i64::from(a) << bits) / i64::from(b)),
    }
}

/// The square root of an integer, rounded down; 0 for a negative one.
#[inline(always)]
pub(super) fn whole_sqrt(a: i32) -> i32 {
    // SAFETY: the root of a number from 0 to 2^31 is finite and fits. It is also correctly
    // rounded, and too far from the next integer to round up to it.
    unsafe { f64::from(a.max(0)).sqrt().to_int_unchecked() }
}

/// Rounded down; 0 for a negative number.
pub(super) fn sqrt(a: i32, bits: u32) -> i32 {
    saturate((i64::from(a.max(0)) << bits).isqrt())
}

/// Saturates.
#[inline(always)]
pub(super) fn exp(a: i32, bits: u32) -> i32 {
    const ONE: i64 = 1 << 31;
    /// The reciprocals of 11!, 10!, ... 0!, with 31 fraction bits.
    const TERMS: [u64; 12] = {
        let (mut terms, mut factorial, mut order) = ([0; 12], 1, 0);
        while order < 12 {
            terms[11 - order] = ((ONE + factorial / 2) / factorial) as u64;
            order += 1;
            factorial *= order as i64;
        }
        terms
    };
    // e^a = 2^whole * e^rest, with `rest` from 0 to ln 2 and 31 fraction bits. Nothing here wraps,
    // but checks for that would keep it from being vectorised.
    let a = i64::from(a);
    let exponent = a.wrapping_mul(LOG2_E).wrapping_add(a.wrapping_mul(LOG2_E_TAIL) >> 16);
    let exponent = exponent.wrapping_shr(bits);
    let (whole, rest) = (exponent >> 31, ((exponent & (ONE - 1)).wrapping_mul(LN_2) >> 32) as u64);
    let mut series = 0_u64;
    for term in TERMS {
        // Only the last sum can reach 2.
        let product = u64::from(series as u32).wrapping_mul((rest as u32).into());
        series = (product.wrapping_add(ONE as u64 / 2) >> 31).wrapping_add(term);
    }
    let kept = 31_i64.wrapping_sub(bits.into()).wrapping_sub(whole).clamp(0, 62) as u32;
    saturate(series.wrapping_add(1_u64.wrapping_shl(kept) >> 1).wrapping_shr(kept) as i64)
}

/// The natural logarithm, saturated; the least value for zero or less.
pub(super) fn log(a: i32, bits: u32) -> i32 {
    const ONE: i64 = 1 << 31;
    if a <= 0 {
        return i32::MIN;
    }
    // a = 2^whole * m, and ln m = 2 atanh z, where z = (m - 1) / (m + 1) is below 1/3.
    let whole = i64::from(a.ilog2()) - i64::from(bits);
    let mantissa = i64::from(a) << (31 - a.ilog2());
    let z = ((mantissa - ONE) << 32) / (mantissa + ONE);
    let z_squared = (z * z) >> 32;
    let series =
        (0..11).rev().fold(0, |sum, term| ((sum * z_squared) >> 32) + ONE / (2 * term + 1));
    let logarithm = whole * LN_2 + ((series * z) >> 30);
    saturate((logarithm + (1 << (31 - bits))) >> (32 - bits))
}

/// One CORDIC step, anticlockwise if `sign` is 0 and clockwise if it is -1.
#[inline(always)]
fn turn((x, y, angle): (i64, i64, i64), step: usize, sign: i64) -> (i64, i64, i64) {
    let signed = |value: i64| (value ^ sign).wrapping_sub(sign);
    (
        x.wrapping_sub(signed(y >> step)),
        y.wrapping_add(signed(x >> step)),
        angle.wrapping_sub(signed(ARCTANGENTS[step])),
    )
}

/// The cosine and sine, with 30 fraction bits, of an angle where 2^32 is a whole turn.
#[inline(always)]
pub(super) fn rotate(angle: i32) -> (i32, i32) {
    // The steps reach a quarter turn either way, so the far half starts from (-1, 0).
    let far = angle.wrapping_add(1 << 30) < 0;
    let (x, angle) = if far { (-INVERSE_GAIN, angle ^ i32::MIN) } else { (INVERSE_GAIN, angle) };
    let mut point = (x, 0, i64::from(angle) << 8);
    for step in 0..ARCTANGENTS.len() {
        point = turn(point, step, point.2 >> 63);
    }
    (((point.0 + 512) >> 10) as i32, ((point.1 + 512) >> 10) as i32)
}

/// The length of (x, y), saturated, and its angle in radians, from -pi to pi and saturated.
pub(super) fn polar(x: i32, y: i32, bits: u32) -> (i32, i32) {
    if (x, y) == (0, 0) {
        return (0, 0);
    }
    let scale = 28 + (x.unsigned_abs() | y.unsigned_abs()).leading_zeros();
    let (x, y) = (i64::from(x) << scale, i64::from(y) << scale);
    let half_turn = if y < 0 { -1 << 39 } else { 1 << 39 };
    let mut point = if x < 0 { (-x, -y, half_turn) } else { (x, y, 0) };
    for step in 0..ARCTANGENTS.len() {
        point = turn(point, step, !(point.1 >> 63));
    }
    let length = (i128::from(point.0) * i128::from(INVERSE_GAIN)) >> (39 + scale);
    let angle = (i128::from(point.2) * i128::from(TURN)) >> (79 - bits);
    [length, angle].map(|twice| saturate((twice as i64 + 1) >> 1)).into()
}
