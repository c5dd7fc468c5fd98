//! Calling translated code with the host's FPU reading denormals as zero, as the Epiphany's does.
//!
//! That spares the code a test of each operand. Only x86-64 has such a mode for inputs alone.

use std::sync::LazyLock;

use super::region::{Budget, Function};
use crate::cpu::Cpu;

/// Whether [`call`] has that effect. Some emulators of the host ignore the mode.
pub(super) static READS_DENORMALS_AS_ZERO: LazyLock<bool> = LazyLock::new(probe);

/// MXCSR as it is by default, with the bit for "denormals are zeros".
#[cfg(target_arch = "x86_64")]
static MODE: u32 = 0x1F80 | 1 << 6;

#[cfg(target_arch = "x86_64")]
fn probe() -> bool {
    let (mut saved, mut product) = (0u32, f32::from_bits(1));
    // SAFETY: the block accesses only `saved` and `MODE`, and leaves MXCSR as it found it.
    unsafe {
        std::arch::asm!(
            "stmxcsr [{saved}]", "ldmxcsr [{mode}]", "mulss {product}, {large}", "ldmxcsr [{saved}]",
            saved = in(reg) &raw mut saved, mode = in(reg) &raw const MODE,
            product = inout(xmm_reg) product, large = in(xmm_reg) f32::MAX,
        );
    }
    product.to_bits() == 0
}

#[cfg(not(target_arch = "x86_64"))]
fn probe() -> bool {
    false
}

/// Calls `function` in that mode, where the host has it.
///
/// # Safety
/// It must be safe to call `function` with these arguments.
#[inline]
pub(super) unsafe fn call(
    function: Function,
    (cpu, data, budget, entry): (*mut Cpu, *mut u8, *mut Budget, u32),
) -> u32 {
    #[cfg(target_arch = "x86_64")]
    {
        let mut saved = 0u32;
        let exit: u32;
        // SAFETY: this is a call by the System V convention, under which r12 survives it. No Rust
        // code runs in the other mode, since MXCSR is put back within the block.
        unsafe {
            std::arch::asm!(
                "stmxcsr [r12]", "ldmxcsr [{mode}]", "call {function}", "ldmxcsr [r12]",
                mode = in(reg) &raw const MODE, function = in(reg) function,
                in("r12") &raw mut saved, in("rdi") cpu, in("rsi") data, in("rdx") budget,
                in("ecx") entry, lateout("eax") exit, clobber_abi("sysv64"),
            );
        }
        exit
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller vouches for it.
    unsafe {
        function(cpu, data, budget, entry)
    }
}
