//! The arithmetic of the floating-point unit, bit for bit.
//!
//! Denormal inputs read as zero. A result is rounded as if the exponent had no lower limit, and
//! becomes zero if it is then below the smallest normal number. FMADD and FMSUB round once.

use super::registers::{config, status};
use crate::isa::Fpu;

pub(crate) const SIGN: u32 = 1 << 31;
pub(crate) const QUIET: u32 = 1 << 22;
pub(crate) const DEFAULT_NAN: u32 = 0x7FC0_0000;
/// The bits of an `f64`'s fraction that an `f32` lacks.
pub(crate) const EXTRA_BITS: u64 = (1 << 29) - 1;

/// The result of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub value: u32,
    /// The sticky bits of STATUS that it sets: BIS, BVS or BUS.
    pub raised: u32,
}

impl From<u32> for Outcome {
    fn from(value: u32) -> Self {
        Self { value, raised: 0 }
    }
}

/// Computes `op` on the contents of `rd`, `rn` and `rm`, in the mode that `config` selects.
pub(crate) fn compute(op: Fpu, config: u32, rd: u32, rn: u32, rm: u32) -> Outcome {
    let truncate = config & config::TRUNCATE != 0;
    if config & config::INTEGER != 0 && op.is_binary() {
        return Outcome::from(match op {
            Fpu::Add => rn.wrapping_add(rm),
            Fpu::Sub => rn.wrapping_sub(rm),
            Fpu::MulAdd => rd.wrapping_add(rn.wrapping_mul(rm)),
            Fpu::MulSub => rd.wrapping_sub(rn.wrapping_mul(rm)),
            _ => rn.wrapping_mul(rm),
        });
    }
    let (d, n, m) = (widen(rd), widen(rn), widen(rm));
    // A product of two f32 values is exact in f64.
    let result = match op {
        Fpu::Add => sum(n, m),
        Fpu::Sub => sum(n, -m),
        Fpu::Mul => n * m,
        Fpu::MulAdd => sum(d, n * m),
        Fpu::MulSub => sum(d, -(n * m)),
        Fpu::Abs => n.abs(),
        Fpu::Float => f64::from(rn as i32),
        Fpu::Fix if n.is_nan() => return Outcome { value: u32::MAX, raised: status::BIS },
        Fpu::Fix => {
            return Outcome::from(if truncate { n } else { n.round_ties_even() } as i32 as u32);
        }
    };
    if !result.is_nan() {
        return round(result, truncate);
    }
    let operands = &[rn, rm, rd][..1 + usize::from(op.is_binary()) + usize::from(op.accumulates())];
    let nan = operands.iter().find(|&&bits| f32::from_bits(bits).is_nan());
    let value = nan.map_or(DEFAULT_NAN, |bits| bits | QUIET);
    Outcome { value: if op == Fpu::Abs { value & !SIGN } else { value }, raised: status::BIS }
}

fn widen(bits: u32) -> f64 {
    let denormal = f32::from_bits(bits).is_subnormal();
    f32::from_bits(if denormal { bits & SIGN } else { bits }).into()
}

/// `a + b` rounded to odd, so that rounding it again to `f32` gives the correctly rounded sum.
fn sum(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    if error == 0.0 || !sum.is_finite() {
        return sum;
    }
    let rounded_away = (error < 0.0) != (sum < 0.0);
    f64::from_bits((sum.to_bits() - u64::from(rounded_away)) | 1)
}

fn round(exact: f64, truncate: bool) -> Outcome {
    if exact == 0.0 || exact.is_infinite() {
        return Outcome::from((exact as f32).to_bits());
    }
    let bits = exact.to_bits();
    let carry = if truncate { 0 } else { EXTRA_BITS / 2 + (bits >> 29 & 1) };
    let rounded = f64::from_bits((bits + carry) & !EXTRA_BITS);
    let sign = if exact < 0.0 { SIGN } else { 0 };
    if rounded.abs() < f32::MIN_POSITIVE.into() {
        Outcome { value: sign, raised: status::BUS }
    } else if rounded.abs() > f32::MAX.into() {
        let limit = if truncate { f32::MAX } else { f32::INFINITY };
        Outcome { value: sign | limit.to_bits(), raised: status::BVS }
    } else {
        Outcome::from((rounded as f32).to_bits())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(op: Fpu, config: u32, rd: f32, rn: f32, rm: f32) -> (u32, u32) {
        let outcome = compute(op, config, rd.to_bits(), rn.to_bits(), rm.to_bits());
        (outcome.value, outcome.raised)
    }

    #[test]
    fn special_cases_follow_the_manual() {
        let tiny = f32::from_bits(1);
        assert_eq!(run(Fpu::Mul, 0, 0.0, -tiny, 1e38), (SIGN, 0));
        assert_eq!(run(Fpu::Mul, 0, 0.0, -1e-30, 1e-10), (SIGN, status::BUS));
        assert_eq!(run(Fpu::Mul, 0, 0.0, 1e30, 1e30), (0x7F80_0000, status::BVS));
        assert_eq!(run(Fpu::Mul, 1, 0.0, 1e30, 1e30), (0x7F7F_FFFF, status::BVS));
        assert_eq!(run(Fpu::Add, 1, 0.0, f32::INFINITY, 1.0), (0x7F80_0000, 0));
        assert_eq!(run(Fpu::Mul, 0, 0.0, f32::INFINITY, 0.0), (DEFAULT_NAN, status::BIS));
        assert_eq!(
            run(Fpu::Add, 0, 0.0, 1.0, f32::from_bits(0x7F80_0001)),
            (0x7FC0_0001, status::BIS)
        );
        assert_eq!(run(Fpu::Fix, 0, 0.0, 3e9, 0.0).0, 0x7FFF_FFFF);
        assert_eq!(run(Fpu::Fix, 0, 0.0, -3e9, 0.0).0, 0x8000_0000);
        assert_eq!(run(Fpu::Fix, 0, 0.0, f32::NAN, 0.0).0, u32::MAX);
        assert_eq!(run(Fpu::Fix, 0, 0.0, 2.5, 0.0).0, 2);
        assert_eq!(run(Fpu::Fix, 0, 0.0, 2.75, 0.0).0, 3);
        assert_eq!(run(Fpu::Fix, 1, 0.0, -2.75, 0.0).0, -2i32 as u32);
        assert_eq!(compute(Fpu::Float, 1, 0, 0x7FFF_FFFF, 0).value, 0x4EFF_FFFF);
        assert_eq!(compute(Fpu::Float, 0, 0, 0x7FFF_FFFF, 0).value, 0x4F00_0000);
    }

    /// `rd + rn * rm` on the host's own FPU, with denormals flushed.
    #[cfg(target_arch = "x86_64")]
    fn host_fma(truncate: bool, mut rd: f32, rn: f32, rm: f32) -> f32 {
        let (mut saved, mode) = (0u32, if truncate { 0xFFC0u32 } else { 0x9FC0 });
        // SAFETY: the caller has checked for FMA, and MXCSR is restored within the block.
        unsafe {
            std::arch::asm!(
                "stmxcsr [{saved}]", "ldmxcsr [{mode}]", "vfmadd231ss {d}, {n}, {m}",
                "ldmxcsr [{saved}]",
                saved = in(reg) &raw mut saved, mode = in(reg) &raw const mode,
                d = inout(xmm_reg) rd, n = in(xmm_reg) rn, m = in(xmm_reg) rm,
            );
        }
        rd
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn both_rounding_modes_match_the_host_fpu() {
        assert!(is_x86_feature_detected!("fma"), "this test needs a host with FMA");
        let mut random = fastrand::Rng::with_seed(1);
        // Sparse fractions give ties and cancellation; close exponents make the terms interact.
        let mut operand = || {
            let fraction = random.u32(..) & [u32::MAX, 0x0060_0003, 0x007F_F800][random.usize(..3)];
            let exponent =
                [random.u32(..255), random.u32(112..142), random.u32(..3)][random.usize(..3)];
            f32::from_bits(random.u32(..2) << 31 | exponent << 23 | fraction & 0x007F_FFFF)
        };
        for round in 0..2_000_000 {
            let (config, d, n, m) = (round % 2, operand(), operand(), operand());
            let host = |d, n, m| host_fma(config == 1, d, n, m).to_bits();
            for (op, expected) in [
                (Fpu::Add, host(n, 1.0, m)),
                (Fpu::Sub, host(n, -1.0, m)),
                (Fpu::Mul, host(-0.0, n, m)),
                (Fpu::MulAdd, host(d, n, m)),
                (Fpu::MulSub, host(d, -n, m)),
            ] {
                assert_eq!(
                    run(op, config, d, n, m).0,
                    expected,
                    "{op:?} {config} {d:e} {n:e} {m:e}"
                );
            }
        }
    }
}
