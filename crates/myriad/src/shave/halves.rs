//! The fp16 multiply-add on eight lanes, from the host's own conversions.

use wide::f32x4;

/// `sum + a * b` with both steps rounded to fp16, or `None` on a host without F16C.
#[inline(always)]
pub(super) fn add_product(sum: f32x4, a: f32x4, b: f32x4) -> Option<f32x4> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") && is_x86_feature_detected!("f16c") {
        use std::arch::x86_64::*;

        use bytemuck::cast;

        #[target_feature(enable = "avx,f16c")]
        fn on_host(sum: __m128i, a: __m128i, b: __m128i) -> __m128i {
            let narrow = |lanes| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(lanes);
            let product = narrow(_mm256_mul_ps(_mm256_cvtph_ps(a), _mm256_cvtph_ps(b)));
            narrow(_mm256_add_ps(_mm256_cvtph_ps(sum), _mm256_cvtph_ps(product)))
        }
        // SAFETY: the host has both features.
        return Some(cast(unsafe { on_host(cast(sum), cast(a), cast(b)) }));
    }
    let _ = (sum, a, b);
    None
}
