//! Calling translated code with the host's FPU set to behave as the Epiphany's does.
//!
//! An x86-64 host can read denormals as zero, flush a result that is tiny after rounding, note that
//! it did so, and round toward zero. Translated code then has only infinity and NaN to test for.

use std::sync::LazyLock;

use super::region::{Budget, Function};
use crate::cpu::Cpu;

/// The mode of the host's FPU in which a region runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum HostMode {
    Default,
    /// Denormal operands and results are zero.
    Flushing,
    /// The same, and results are rounded toward zero.
    FlushingAndTruncating,
}

/// Whether the host has the other modes. Some emulators of x86-64 ignore them, or get them wrong.
pub(super) static CAN_FLUSH: LazyLock<bool> = LazyLock::new(probe);

#[cfg(target_arch = "x86_64")]
mod mxcsr {
    /// The default, with "denormals are zeros" and "flush to zero".
    pub const FLUSHING: u32 = 0x1F80 | 1 << 6 | 1 << 15;
    pub const TOWARD_ZERO: u32 = 3 << 13;
    pub const UNDERFLOWED: u32 = 1 << 4;
}

#[cfg(target_arch = "x86_64")]
fn probe() -> bool {
    let multiply = |rounding: u32, factors: [u32; 2]| {
        let mut registers = [0, mxcsr::FLUSHING | rounding];
        let [mut product, factor] = factors.map(f32::from_bits);
        // SAFETY: the block accesses only `registers`, and leaves MXCSR as it found it.
        unsafe {
            std::arch::asm!(
                "stmxcsr [{at}]", "ldmxcsr [{at} + 4]", "mulss {product}, {factor}",
                "stmxcsr [{at} + 4]", "ldmxcsr [{at}]",
                at = in(reg) &raw mut registers,
                product = inout(xmm_reg) product, factor = in(xmm_reg) factor,
            );
        }
        (product.to_bits(), registers[1] & mxcsr::UNDERFLOWED != 0)
    };
    let (smallest, just_under_smallest) = (0x0080_0000, [0x0080_0001, 0x3F7F_FFFE]);
    is_x86_feature_detected!("fma")
        && multiply(0, [1, f32::MAX.to_bits()]) == (0, false)
        && multiply(0, [smallest, 0.5f32.to_bits()]) == (0, true)
        && multiply(0, just_under_smallest) == (smallest, false)
        && multiply(mxcsr::TOWARD_ZERO, just_under_smallest) == (0, true)
}

#[cfg(not(target_arch = "x86_64"))]
fn probe() -> bool {
    false
}

/// Calls `function` in `mode`. Returns its result, and whether the host has flushed any to zero.
///
/// # Safety
/// It must be safe to call `function` with these arguments.
#[inline]
pub(super) unsafe fn call(
    function: Function,
    mode: HostMode,
    (cpu, data, budget, entry): (*mut Cpu, *mut u8, *mut Budget, u32),
) -> (u32, bool) {
    #[cfg(target_arch = "x86_64")]
    if mode != HostMode::Default {
        let rounding = if mode == HostMode::Flushing { 0 } else { mxcsr::TOWARD_ZERO };
        let mut registers = [0, mxcsr::FLUSHING | rounding];
        let exit: u32;
        // SAFETY: this is a call by the System V convention, under which r12 survives it. No Rust
        // code runs in the other mode, since MXCSR is put back within the block.
        unsafe {
            std::arch::asm!(
                "stmxcsr [r12]", "ldmxcsr [r12 + 4]", "call {function}",
                "stmxcsr [r12 + 4]", "ldmxcsr [r12]",
                function = in(reg) function,
                in("r12") &raw mut registers, in("rdi") cpu, in("rsi") data, in("rdx") budget,
                in("ecx") entry, lateout("eax") exit, clobber_abi("sysv64"),
            );
        }
        return (exit, registers[1] & mxcsr::UNDERFLOWED != 0);
    }
    debug_assert_eq!(mode, HostMode::Default);
    // SAFETY: the caller vouches for it.
    (unsafe { function(cpu, data, budget, entry) }, false)
}
