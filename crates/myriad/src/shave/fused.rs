//! `sum + a * b` with one rounding, from the host's own instruction.
//!
//! A call to the C library here, even on a path never taken, would make the compiler save the
//! SHAVE's state around every multiply-add.

use wide::f32x4;

/// Proof that the host can fuse.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostFma(());

impl HostFma {
    /// `None` on an x86-64 host without FMA.
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if !std::arch::is_x86_feature_detected!("fma") {
            return None;
        }
        Some(Self(()))
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn add_product(self, sum: f32x4, a: f32x4, b: f32x4) -> f32x4 {
        use std::arch::{asm, x86_64::__m128};

        let vector = bytemuck::cast::<f32x4, __m128>;
        let mut sum = vector(sum);
        // SAFETY: a `HostFma` exists only on a host with FMA, and the instruction touches nothing but
        // its three registers.
        unsafe {
            asm!(
                "vfmadd231ps {}, {}, {}",
                inout(xmm_reg) sum,
                in(xmm_reg) vector(a),
                in(xmm_reg) vector(b),
                options(nomem, nostack, preserves_flags),
            );
        }
        bytemuck::cast(sum)
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    pub fn add_product(self, sum: f32x4, a: f32x4, b: f32x4) -> f32x4 {
        let (sum, a, b) = (sum.to_array(), a.to_array(), b.to_array());
        f32x4::new(std::array::from_fn(|lane| a[lane].mul_add(b[lane], sum[lane])))
    }
}
