//! AVX-512, and AVX2 with FMA.

use std::{arch::x86_64::*, ops::Range};

use super::{
    Isa, MAX_GROUP, MAX_STREAMS, MicroKernel, SimdRoutine, Vector, WideVector, avx2_kernel,
    basic_intrinsics, intrinsics, unroll,
};

#[target_feature(enable = "avx512f,avx512dq,avx512vl,avx2,fma")]
pub fn run_avx512(routine: &impl SimdRoutine) {
    routine.run::<Avx512>();
}

#[target_feature(enable = "avx2,fma")]
pub fn run_avx2(routine: &impl SimdRoutine) {
    routine.run::<Avx2>();
}

struct Avx512;

impl Isa for Avx512 {
    type F32 = F32x16;
    type F64 = F64x8;
}

struct Avx2;

impl Isa for Avx2 {
    type F32 = F32x8;
    type F64 = F64x4;
}

#[derive(Clone, Copy)]
struct F32x16(__m512);

impl Vector for F32x16 {
    type Real = f32;
    const LANES: usize = 16;
    const GROUP: usize = 8;

    basic_intrinsics!(
        _mm512_set1_ps,
        _mm512_loadu_ps,
        _mm512_storeu_ps,
        _mm512_add_ps,
        _mm512_sub_ps,
        _mm512_mul_ps
    );
    intrinsics! {
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm512_fmadd_ps(a.0, b.0, self.0)) }
        fn sub_product(self, a: Self, b: Self) -> Self { Self(_mm512_fnmadd_ps(a.0, b.0, self.0)) }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn flush(self, tiny: Self) -> Self {
            let kept = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(self.abs().0, tiny.0);
            Self(_mm512_maskz_mov_ps(kept, self.0))
        }
        fn splat_lane(self, lane: usize) -> Self {
            Self(_mm512_permutexvar_ps(_mm512_set1_epi32(lane as i32), self.0))
        }
        fn first(self) -> f32 { _mm512_cvtss_f32(self.0) }
        fn total(self) -> f32 { _mm512_reduce_add_ps(self.0) }
    }
}

#[derive(Clone, Copy)]
struct F64x8(__m512d);

impl Vector for F64x8 {
    type Real = f64;
    const LANES: usize = 8;
    const GROUP: usize = 8;

    basic_intrinsics!(
        _mm512_set1_pd,
        _mm512_loadu_pd,
        _mm512_storeu_pd,
        _mm512_add_pd,
        _mm512_sub_pd,
        _mm512_mul_pd
    );
    intrinsics! {
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm512_fmadd_pd(a.0, b.0, self.0)) }
        fn sub_product(self, a: Self, b: Self) -> Self { Self(_mm512_fnmadd_pd(a.0, b.0, self.0)) }
        fn abs(self) -> Self { Self(_mm512_abs_pd(self.0)) }
        fn flush(self, tiny: Self) -> Self {
            let kept = _mm512_cmp_pd_mask::<_CMP_NLT_UQ>(self.abs().0, tiny.0);
            Self(_mm512_maskz_mov_pd(kept, self.0))
        }
        fn splat_lane(self, lane: usize) -> Self {
            Self(_mm512_permutexvar_pd(_mm512_set1_epi64(lane as i64), self.0))
        }
        fn first(self) -> f64 { _mm512_cvtsd_f64(self.0) }
        fn total(self) -> f64 { _mm512_reduce_add_pd(self.0) }
    }
}

impl WideVector for F64x8 {
    intrinsics! {
        fn transpose(rows: &mut [Self; MAX_GROUP]) {
            // Three rounds that each deal two rows into their even and odd lanes.
            let even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
            let odd = _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15);
            unroll!(_round in 3 => {
                let old = *rows;
                unroll!(pair in 4 => {
                    let (first, second) = (old[2 * pair].0, old[2 * pair + 1].0);
                    rows[pair] = Self(_mm512_permutex2var_pd(first, even, second));
                    rows[pair + 4] = Self(_mm512_permutex2var_pd(first, odd, second));
                });
            });
        }
    }

    #[inline(always)]
    fn load_part(values: &[f64], at: usize, wanted: &Range<usize>) -> Self {
        let lanes_below = |index: usize| (1_u32 << index.saturating_sub(at).min(8)) - 1;
        let mask = lanes_below(wanted.end.min(values.len())) & !lanes_below(wanted.start);
        // SAFETY: only lanes inside the slice are read; `dispatch` vouches for the processor.
        Self(unsafe { _mm512_maskz_loadu_pd(mask as u8, values.as_ptr().wrapping_add(at)) })
    }
}

#[derive(Clone, Copy)]
struct F32x8(__m256);

impl Vector for F32x8 {
    type Real = f32;
    const LANES: usize = 8;
    const GROUP: usize = 4;
    const MICRO_KERNEL: Option<MicroKernel<f32>> = Some(avx2_kernel::subtract_product_f32);
    const STREAMS: usize = MAX_STREAMS;

    basic_intrinsics!(
        _mm256_set1_ps,
        _mm256_loadu_ps,
        _mm256_storeu_ps,
        _mm256_add_ps,
        _mm256_sub_ps,
        _mm256_mul_ps
    );
    intrinsics! {
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm256_fmadd_ps(a.0, b.0, self.0)) }
        fn sub_product(self, a: Self, b: Self) -> Self { Self(_mm256_fnmadd_ps(a.0, b.0, self.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn flush(self, tiny: Self) -> Self {
            Self(_mm256_and_ps(_mm256_cmp_ps::<_CMP_NLT_UQ>(self.abs().0, tiny.0), self.0))
        }
        fn splat_lane(self, lane: usize) -> Self {
            Self(_mm256_permutevar8x32_ps(self.0, _mm256_set1_epi32(lane as i32)))
        }
        fn first(self) -> f32 { _mm256_cvtss_f32(self.0) }
        fn total(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }
}

#[derive(Clone, Copy)]
struct F64x4(__m256d);

impl Vector for F64x4 {
    type Real = f64;
    const LANES: usize = 4;
    const GROUP: usize = 4;
    const MICRO_KERNEL: Option<MicroKernel<f64>> = Some(avx2_kernel::subtract_product_f64);
    const STREAMS: usize = MAX_STREAMS;

    basic_intrinsics!(
        _mm256_set1_pd,
        _mm256_loadu_pd,
        _mm256_storeu_pd,
        _mm256_add_pd,
        _mm256_sub_pd,
        _mm256_mul_pd
    );
    intrinsics! {
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm256_fmadd_pd(a.0, b.0, self.0)) }
        fn sub_product(self, a: Self, b: Self) -> Self { Self(_mm256_fnmadd_pd(a.0, b.0, self.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_pd(_mm256_set1_pd(-0.0), self.0)) }
        fn flush(self, tiny: Self) -> Self {
            Self(_mm256_and_pd(_mm256_cmp_pd::<_CMP_NLT_UQ>(self.abs().0, tiny.0), self.0))
        }
        fn splat_lane(self, lane: usize) -> Self {
            let low = 2 * lane as i64;
            let halves = _mm256_set1_epi64x((low + 1) << 32 | low);
            Self(_mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(self.0), halves)))
        }
        fn first(self) -> f64 { _mm256_cvtsd_f64(self.0) }
        fn total(self) -> f64 {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        }
    }
}

impl WideVector for F64x4 {
    intrinsics! {
        fn transpose(rows: &mut [Self; MAX_GROUP]) {
            let (a, b, c, d) = (rows[0].0, rows[1].0, rows[2].0, rows[3].0);
            let (ab_even, ab_odd) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
            let (cd_even, cd_odd) = (_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
            rows[0] = Self(_mm256_permute2f128_pd::<0x20>(ab_even, cd_even));
            rows[1] = Self(_mm256_permute2f128_pd::<0x20>(ab_odd, cd_odd));
            rows[2] = Self(_mm256_permute2f128_pd::<0x31>(ab_even, cd_even));
            rows[3] = Self(_mm256_permute2f128_pd::<0x31>(ab_odd, cd_odd));
        }
    }
}
