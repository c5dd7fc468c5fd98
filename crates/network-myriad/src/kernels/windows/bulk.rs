//! The data of [`Block::issue`], computed with the host's own vectors.
//!
//! Each sum takes its terms in the same order and is rounded at the same points, so the bits are
//! the same. Rounding an fp32 sum or product of fp16 numbers to fp16 gives what fp16 arithmetic
//! would, because fp32 has more than twice the digits.

use std::{arch::x86_64::*, array};

use corefield_graph::graph::Clamp;
use corefield_myriad::{Lane, OwnSlice};

use super::{block::Block, tiling::BLOCK_VECTORS};

/// The filters whose sums fit in the host's registers together.
const AT_ONCE: usize = 4;
const VECTOR_BYTES: usize = 16;

impl<T: Lane, const N: usize> Block<'_, T, N> {
    const IS_HALF: bool = N == 8;

    /// Tells whether it could. Integers and fused multiply-adds are left to the operations.
    pub fn compute_in_bulk(&self, cmx: &mut OwnSlice, is_fused: bool) -> bool {
        let is_possible = T::IS_FLOAT
            && (Self::IS_HALF || !is_fused)
            && is_x86_feature_detected!("avx")
            && is_x86_feature_detected!("f16c");
        if is_possible {
            // SAFETY: the host has both features.
            unsafe { self.compute(cmx) }
        }
        is_possible
    }

    #[target_feature(enable = "avx,f16c")]
    fn compute(&self, cmx: &mut OwnSlice) {
        let Self { kernel, filters, vectors, offsets, pitch, ending, .. } = *self;
        let size = size_of::<T>();
        let widen = |bits: __m128i| match Self::IS_HALF {
            true => _mm256_cvtph_ps(bits),
            false => _mm256_zextps128_ps256(_mm_castsi128_ps(bits)),
        };
        let narrow = |lanes: __m256| match Self::IS_HALF {
            true => _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(lanes),
            false => _mm_castps_si128(_mm256_castps256_ps128(lanes)),
        };
        let round = |lanes: __m256| if Self::IS_HALF { widen(narrow(lanes)) } else { lanes };
        let load = |bytes: &[u8], at: usize| {
            let words: [i64; 2] = bytemuck::pod_read_unaligned(&bytes[at * size..][..VECTOR_BYTES]);
            widen(_mm_set_epi64x(words[1], words[0]))
        };
        let splat = |bytes: &[u8]| match Self::IS_HALF {
            true => widen(_mm_set1_epi16(i16::from_ne_bytes([bytes[0], bytes[1]]))),
            false => _mm256_set1_ps(bytemuck::pod_read_unaligned(&bytes[..4])),
        };
        let Clamp { low, high } = if ending.is_last { kernel.clamp } else { Clamp::NONE };
        let (low, high) = (_mm256_set1_ps(low as f32), _mm256_set1_ps(high as f32));

        for first in (0..filters).step_by(AT_ONCE) {
            // A short block repeats its last filter or vector, and drops those sums.
            let inputs = [cmx.bytes(self.inputs[0]), cmx.bytes(self.inputs[1])];
            let weights: [&[u8]; AT_ONCE] = array::from_fn(|own| {
                let row = offsets.len() * size;
                &cmx.bytes(self.weights)[(first + own).min(filters - 1) * row..][..row]
            });
            let mut sums = [[_mm256_setzero_ps(); BLOCK_VECTORS]; AT_ONCE];
            for (term, &offset) in offsets.iter().enumerate() {
                let x = [load(inputs[0], offset), load(inputs[1], offset)];
                let mut add = |own: usize| {
                    let (weight, [a, b]) = (splat(&weights[own][term * size..]), sums[own]);
                    let products =
                        [round(_mm256_mul_ps(weight, x[0])), round(_mm256_mul_ps(weight, x[1]))];
                    sums[own] = [
                        round(_mm256_add_ps(a, products[0])),
                        round(_mm256_add_ps(b, products[1])),
                    ];
                };
                // Written out, so that the sums stay in registers at every level of optimisation.
                add(0);
                add(1);
                add(2);
                add(3);
            }
            for (filter, sums) in (first..filters).zip(sums) {
                for (vector, mut sum) in sums.into_iter().enumerate().take(vectors) {
                    let (at, bias) = (filter * pitch + vector * N, cmx.bytes(self.biases[vector]));
                    let earlier = match (ending.is_first, kernel.has_column_bias) {
                        (false, _) => Some(load(cmx.bytes(self.sums), at)),
                        (true, _) if kernel.bias.is_none() => None,
                        (true, true) => Some(load(bias, 0)),
                        (true, false) => Some(splat(&bias[filter * size..])),
                    };
                    if let Some(earlier) = earlier {
                        sum = round(_mm256_add_ps(earlier, sum));
                    }
                    let bits = narrow(_mm256_min_ps(round(high), _mm256_max_ps(round(low), sum)));
                    let words = [_mm_cvtsi128_si64(bits), _mm_extract_epi64::<1>(bits)];
                    cmx.bytes_mut(self.sums)[at * size..][..VECTOR_BYTES]
                        .copy_from_slice(bytemuck::bytes_of(&words));
                }
            }
        }
    }
}
