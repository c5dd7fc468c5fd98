//! The micro-kernel for AVX2, in assembly.
//!
//! A block of 12 vectors, a column of 3 and a broadcast factor fill all 16 registers. Given an
//! unrolled loop, the compiler loads the next step's operands early, and spills the block.

use std::arch::asm;

use crate::native::block::Prefetcher;

/// Defines a [`MicroKernel`](super::MicroKernel). A column of a strip is 96 bytes in both precisions.
macro_rules! micro_kernel {
    ($name:ident, $real:ty, $broadcast:literal, $fma:literal, $subtract:literal) => {
        #[target_feature(enable = "avx2,fma")]
        #[inline]
        pub unsafe fn $name(
            c: *mut $real,
            [a, b]: [*const $real; 2],
            depth: usize,
            prefetcher: Prefetcher,
        ) {
            debug_assert!(depth > 0 && depth.is_multiple_of(4));
            // SAFETY: the code reads `depth` columns of `a` and `b`, and updates the 12 vectors at
            // `c`, for all of which the caller vouches. Every register that it changes is declared.
            unsafe {
                asm!(
                    // The block is in ymm0 to ymm11, in the order of its vectors in memory.
                    ".irp i, 0,1,2,3,4,5,6,7,8,9,10,11",
                    "vxorps xmm\\i, xmm\\i, xmm\\i",
                    ".endr",
                    ".irp line, 0,1,2,3,4,5",
                    "prefetcht0 [{c} + 64*\\line]",
                    ".endr",
                    ".p2align 5",
                    "2:",
                    "prefetcht1 [{next}]",
                    "add {next}, {stride}",
                    ".irp k, 0,1,2,3",
                    "vmovups ymm12, [{a} + 96*\\k]",
                    "vmovups ymm13, [{a} + 96*\\k + 32]",
                    "vmovups ymm14, [{a} + 96*\\k + 64]",
                    micro_kernel!(@column $broadcast, $fma, 0, 0, 1, 2),
                    micro_kernel!(@column $broadcast, $fma, 1, 3, 4, 5),
                    micro_kernel!(@column $broadcast, $fma, 2, 6, 7, 8),
                    micro_kernel!(@column $broadcast, $fma, 3, 9, 10, 11),
                    ".endr",
                    "add {a}, 4*96",
                    "add {b}, 4*96",
                    "sub {depth}, 4",
                    "jnz 2b",
                    ".irp i, 0,1,2,3,4,5,6,7,8,9,10,11",
                    "vmovups ymm12, [{c} + 32*\\i]",
                    concat!($subtract, " ymm12, ymm12, ymm\\i"),
                    "vmovups [{c} + 32*\\i], ymm12",
                    ".endr",
                    a = inout(reg) a => _,
                    b = inout(reg) b => _,
                    c = in(reg) c,
                    depth = inout(reg) depth => _,
                    next = inout(reg) prefetcher.next => _,
                    stride = in(reg) prefetcher.stride,
                    size = const size_of::<$real>(),
                    out("ymm0") _, out("ymm1") _, out("ymm2") _, out("ymm3") _,
                    out("ymm4") _, out("ymm5") _, out("ymm6") _, out("ymm7") _,
                    out("ymm8") _, out("ymm9") _, out("ymm10") _, out("ymm11") _,
                    out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
                    options(nostack),
                );
            }
        }
    };
    // Adds to column `j` of the block, which is in the three registers named.
    (@column $broadcast:literal, $fma:literal, $j:literal, $x:literal, $y:literal, $z:literal) => {
        concat!(
            $broadcast, " ymm15, [{b} + 96*\\k + {size}*", $j, "]\n",
            $fma, " ymm", $x, ", ymm12, ymm15\n",
            $fma, " ymm", $y, ", ymm13, ymm15\n",
            $fma, " ymm", $z, ", ymm14, ymm15",
        )
    };
}

micro_kernel!(subtract_product_f32, f32, "vbroadcastss", "vfmadd231ps", "vsubps");
micro_kernel!(subtract_product_f64, f64, "vbroadcastsd", "vfmadd231pd", "vsubpd");
