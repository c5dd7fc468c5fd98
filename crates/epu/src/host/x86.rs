//! The bulk MAC's inner loops for x86-64: a few rows by a few vectors of sums stay in registers.

use std::arch::x86_64::{
    __m256i, __m512i, _mm256_add_epi32, _mm256_madd_epi16, _mm256_set1_epi32, _mm512_dpbusd_epi32,
    _mm512_dpwssd_epi32, _mm512_set1_epi32, _mm512_xor_si512,
};

use bytemuck::{cast, cast_slice};

use super::dot::Operands;

/// Defines `$name`, which fills `out` in blocks of up to four rows by `$most` vectors. Resident
/// words are passed through `$load` and each step is `$step`.
macro_rules! kernel {
    ($name:ident, $features:literal, $vector:ty, $lanes:literal, [$most:literal $(, $fewer:literal)*],
     $splat:ident, $load:expr, $step:expr) => {
        #[target_feature(enable = $features)]
        fn $name(operands: Operands, flip: i32, out: &mut [i32]) {
            #[target_feature(enable = $features)]
            fn block<const ROWS: usize, const VECTORS: usize>(
                operands: Operands,
                flip: i32,
                (row, lane): (usize, usize),
                out: &mut [i32],
            ) {
                let Operands { resident, pitch, words, stream, stream_pitch } = operands;
                let mut rows = [&stream[..0]; ROWS];
                for (index, weights) in rows.iter_mut().enumerate() {
                    *weights = &stream[(row + index) * stream_pitch..][..words];
                }
                let flip = $splat(flip);
                let mut sums = [[$splat(0); VECTORS]; ROWS];
                for (word, lanes) in (0..words).zip(resident.chunks_exact(pitch)) {
                    let lanes = lanes[lane..][..VECTORS * $lanes].as_chunks::<$lanes>().0;
                    let mut values = [$splat(0); VECTORS];
                    for (value, &lanes) in values.iter_mut().zip(lanes) {
                        *value = $load(cast::<[i32; $lanes], $vector>(lanes), flip);
                    }
                    for (sums, weights) in sums.iter_mut().zip(rows) {
                        let weights = $splat(weights[word]);
                        for (sum, value) in sums.iter_mut().zip(values) {
                            *sum = $step(*sum, value, weights);
                        }
                    }
                }
                for (index, sums) in sums.into_iter().enumerate() {
                    let out = &mut out[(row + index) * pitch + lane..][..VECTORS * $lanes];
                    out.copy_from_slice(cast_slice(&sums));
                }
            }

            #[target_feature(enable = $features)]
            fn column<const VECTORS: usize>(
                operands: Operands,
                flip: i32,
                lane: usize,
                out: &mut [i32],
            ) {
                let rows = out.len() / operands.pitch;
                for row in (0..rows - rows % 4).step_by(4) {
                    block::<4, VECTORS>(operands, flip, (row, lane), out);
                }
                for row in rows - rows % 4..rows {
                    block::<1, VECTORS>(operands, flip, (row, lane), out);
                }
            }

            for lane in (0..operands.pitch).step_by($most * $lanes) {
                match (operands.pitch - lane) / $lanes {
                    $($fewer => column::<$fewer>(operands, flip, lane, out),)*
                    _ => column::<$most>(operands, flip, lane, out),
                }
            }
        }
    };
}

#[rustfmt::skip]
kernel!(signed_stream, "avx512f,avx512vnni", __m512i, 16, [4, 3, 2, 1], _mm512_set1_epi32,
    _mm512_xor_si512, _mm512_dpbusd_epi32);
#[rustfmt::skip]
kernel!(unsigned_stream, "avx512f,avx512vnni", __m512i, 16, [4, 3, 2, 1], _mm512_set1_epi32,
    _mm512_xor_si512, |sum, value, weights| _mm512_dpbusd_epi32(sum, weights, value));
#[rustfmt::skip]
kernel!(pairs_512, "avx512f,avx512vnni", __m512i, 16, [4, 3, 2, 1], _mm512_set1_epi32,
    |value, _| value, _mm512_dpwssd_epi32);
#[rustfmt::skip]
kernel!(pairs_256, "avx2", __m256i, 8, [2], _mm256_set1_epi32,
    |value, _| value, |sum, value, weights| _mm256_add_epi32(sum, _mm256_madd_epi16(value, weights)));

#[target_feature(enable = "avx2")]
pub(super) fn dot_pairs_avx2(operands: Operands, out: &mut [i32]) {
    pairs_256(operands, 0, out);
}

#[target_feature(enable = "avx512f,avx512vnni")]
pub(super) fn dot_pairs_avx512(operands: Operands, out: &mut [i32]) {
    pairs_512(operands, 0, out);
}

/// The kernel for words of four bytes; `signs` says whether each side's bytes are signed.
///
/// VNNI multiplies unsigned bytes by signed ones. Where both sides are alike, the resident bytes
/// are moved by 128 to the other kind, and 128 times the row's sum puts the result right.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub(super) fn dot_bytes_avx512(operands: Operands, signs: [bool; 2], out: &mut [i32]) {
    let [resident_signed, stream_signed] = signs;
    let flip = if resident_signed == stream_signed { 0x8080_8080_u32 as i32 } else { 0 };
    if stream_signed {
        signed_stream(operands, flip, out);
    } else {
        unsigned_stream(operands, flip, out);
    }
    if flip == 0 {
        return;
    }
    for (row, out) in out.chunks_mut(operands.pitch).enumerate() {
        let words = &operands.stream[row * operands.stream_pitch..][..operands.words];
        let bytes = cast_slice::<i32, u8>(words).iter();
        let correction = if stream_signed {
            bytes.fold(0, |sum: i32, &byte| sum.wrapping_sub((byte as i8).into()))
        } else {
            bytes.fold(0, |sum: i32, &byte| sum.wrapping_add(byte.into()))
        };
        out.iter_mut().for_each(|sum| *sum = sum.wrapping_add(correction.wrapping_mul(128)));
    }
}
