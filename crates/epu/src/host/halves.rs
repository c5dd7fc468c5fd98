//! The bulk MAC for 16-bit patches on AVX2, with one multiplication for most pairs of elements.
//!
//! The host adds 16-bit products in 32 bits, which two of them can overflow. But a sum cannot
//! overflow while the sizes of its patch elements, added up and times the greatest possible weight,
//! stay under 2^31. Real data is far below its format's ends, so that holds for long stretches. The
//! kernel finds those stretches for each block of lanes, and empties its sums after each. Patches
//! whose stretches would be short are taken a byte at a time.

use std::arch::x86_64::{
    __m256i, _mm_cvtsi32_si128, _mm256_abs_epi16, _mm256_add_epi32, _mm256_and_si256,
    _mm256_cmpgt_epi32, _mm256_madd_epi16, _mm256_max_epi32, _mm256_movemask_epi8,
    _mm256_set1_epi16, _mm256_set1_epi32, _mm256_sll_epi32, _mm256_sra_epi32, _mm256_srai_epi16,
    _mm256_srli_epi32,
};

use bytemuck::{cast, cast_slice_mut};

use super::{BLOCK, dot::Operands};

/// The most words for which each of a sum's two parts fits 32 bits.
pub(super) const MOST_WORDS: usize = 1 << 14;
/// With shorter stretches than this on average, two passes over bytes are quicker.
const LEAST_STRETCH: usize = 4;
const ROWS: usize = 4;

/// One word of each lane in a block.
type Lanes = [__m256i; 2];

/// Fills `out` with two rows of `pitch` lanes for each streamed row: a sum is the first plus 2^16
/// times the second. No streamed element is larger in size than `greatest`.
#[target_feature(enable = "avx2")]
pub(super) fn dot_halves(operands: Operands, greatest: i32, out: &mut [i32]) {
    let Operands { resident, pitch, words, .. } = operands;
    let (limit, mut panel, mut ends) = (i32::MAX / greatest, Vec::new(), Vec::new());
    out.fill(0);
    for lane in (0..pitch).step_by(BLOCK) {
        // Side by side, the block's words stay in the first-level cache for all rows.
        let rows = resident.chunks_exact(pitch).take(words);
        let block = rows.map(|row| cast::<[i32; BLOCK], Lanes>(row[lane..].as_chunks().0[0]));
        panel.clear();
        panel.extend(block.clone());
        if find_stretches(&panel, limit, &mut ends) && LEAST_STRETCH * (ends.len() - 1) <= words {
            add_block(operands, (&panel, &ends, 0), lane, out);
            continue;
        }
        for shift in [0, 8] {
            let byte = |x| match shift {
                0 => _mm256_and_si256(x, _mm256_set1_epi16(0xFF)),
                _ => _mm256_srai_epi16::<8>(x),
            };
            panel.clear();
            panel.extend(block.clone().map(|[a, b]| [byte(a), byte(b)]));
            find_stretches(&panel, limit, &mut ends);
            add_block(operands, (&panel, &ends, shift), lane, out);
        }
    }
}

/// Cuts `panel` into stretches in which no lane's sizes add up to more than `limit`, and says whether
/// it could.
#[target_feature(enable = "avx2")]
fn find_stretches(panel: &[Lanes], limit: i32, ends: &mut Vec<usize>) -> bool {
    // The size of -2^15 is right only as an unsigned number.
    let sizes = |word: __m256i| {
        let both = _mm256_abs_epi16(word);
        let low = _mm256_and_si256(both, _mm256_set1_epi32(0xFFFF));
        _mm256_add_epi32(low, _mm256_srli_epi32::<16>(both))
    };
    let is_over = |[a, b]: Lanes| {
        let over = _mm256_cmpgt_epi32(_mm256_max_epi32(a, b), _mm256_set1_epi32(limit));
        _mm256_movemask_epi8(over) != 0
    };
    let mut sums = [_mm256_set1_epi32(0); 2];
    ends.clear();
    for (word, &[a, b]) in panel.iter().enumerate() {
        let own = [sizes(a), sizes(b)];
        sums = [_mm256_add_epi32(sums[0], own[0]), _mm256_add_epi32(sums[1], own[1])];
        if is_over(sums) {
            if is_over(own) {
                return false;
            }
            ends.push(word);
            sums = own;
        }
    }
    ends.push(panel.len());
    true
}

/// A block's words, the ends of their stretches, and how far their sums are to be shifted left.
type Panel<'a> = (&'a [Lanes], &'a [usize], i32);

#[target_feature(enable = "avx2")]
fn add_block(operands: Operands, panel: Panel, lane: usize, out: &mut [i32]) {
    let rows = out.len() / (2 * operands.pitch);
    for row in (0..rows - rows % ROWS).step_by(ROWS) {
        add_rows::<ROWS>(operands, panel, (row, lane), out);
    }
    for row in rows - rows % ROWS..rows {
        add_rows::<1>(operands, panel, (row, lane), out);
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn add_rows<const COUNT: usize>(
    Operands { pitch, stream, stream_pitch, .. }: Operands,
    (panel, ends, shift): Panel,
    (row, lane): (usize, usize),
    out: &mut [i32],
) {
    let zero = _mm256_set1_epi32(0);
    let mut rows = [&stream[..0]; COUNT];
    for (index, weights) in rows.iter_mut().enumerate() {
        *weights = &stream[(row + index) * stream_pitch..][..panel.len()];
    }
    let (up, down) = (_mm_cvtsi32_si128(shift), _mm_cvtsi32_si128(16 - shift));
    let (mut parts, mut start) = ([[[zero; 2]; 2]; COUNT], 0);
    for &end in ends {
        let mut sums = [[zero; 2]; COUNT];
        for word in start..end.min(panel.len()) {
            let values = panel[word];
            for (sums, weights) in sums.iter_mut().zip(rows) {
                let weights = _mm256_set1_epi32(weights[word]);
                sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(values[0], weights));
                sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(values[1], weights));
            }
        }
        for ([low, high], sums) in parts.iter_mut().zip(sums) {
            for half in 0..2 {
                let bits = _mm256_sll_epi32(sums[half], up);
                let bits = _mm256_and_si256(bits, _mm256_set1_epi32(0xFFFF));
                low[half] = _mm256_add_epi32(low[half], bits);
                high[half] = _mm256_add_epi32(high[half], _mm256_sra_epi32(sums[half], down));
            }
        }
        start = end;
    }
    for (index, part) in parts.as_flattened().iter().enumerate() {
        let place = &mut out[(2 * row + index) * pitch + lane..][..BLOCK];
        for (place, &part) in cast_slice_mut::<i32, [i32; 8]>(place).iter_mut().zip(part) {
            *place = cast(_mm256_add_epi32(cast(*place), part));
        }
    }
}
