//! The bulk MAC on packed weights: each lane's codes, in blocks, against a few broadcast rows.
//!
//! Sums are exact, so the vector code and the plain loop give the same bits.

use std::ops::Range;

use super::{BLOCK, Host, HostVectors};

/// The most codes that are summed in 32 bits before they are scaled. Far more would fit; this keeps
/// the words in hand within the host's first cache.
const SPAN: usize = 64;

/// Words of codes in every lane, with their blocks' multipliers and zero points. Each of the three
/// is laid out as rows of `pitch` words, a multiple of [`BLOCK`].
#[derive(Clone, Copy)]
pub(crate) struct LaneCodes<'a> {
    pub words: &'a [i32],
    pub pitch: usize,
    pub bits: usize,
    /// The codes in a lane.
    pub len: usize,
    /// The codes in a block, and how many of the first block come before these.
    pub block: usize,
    pub skipped: usize,
    /// Of 16 bits, or of 32 if they `are_wide`.
    pub multipliers: Option<&'a [i32]>,
    pub are_wide: bool,
    /// A byte each. With them the codes are unsigned, and without them signed.
    pub zeros: Option<&'a [i32]>,
}

impl LaneCodes<'_> {
    /// Each block's number, with each stretch of up to [`SPAN`] of its codes.
    fn spans(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Self { len, block, skipped, .. } = *self;
        (0..(skipped + len).div_ceil(block)).flat_map(move |index| {
            let (start, end) =
                ((index * block).saturating_sub(skipped), len.min((index + 1) * block - skipped));
            (start..end).step_by(SPAN).map(move |first| (index, first..end.min(first + SPAN)))
        })
    }

    /// Field `index` of a lane's fields of that many bits, in the top bits of a word.
    fn field(&self, words: &[i32], lane: usize, index: usize, bits: usize) -> i32 {
        words[index * bits / 32 * self.pitch + lane] << (32 - bits - index * bits % 32)
    }

    fn weight(&self, lane: usize, index: usize) -> i64 {
        let (block, unused) = ((self.skipped + index) / self.block, 32 - self.bits);
        let code = self.field(self.words, lane, index, self.bits);
        let centred = self.zeros.map_or(code >> unused, |zeros| {
            (code as u32 >> unused) as i32 - (self.field(zeros, lane, block, 8) as u32 >> 24) as i32
        });
        let bits = if self.are_wide { 32 } else { 16 };
        let multiplier =
            self.multipliers.map_or(1, |all| self.field(all, lane, block, bits) >> (32 - bits));
        i64::from(centred) * i64::from(multiplier)
    }
}

impl Host {
    /// For each row of `codes.len` numbers in `rows`, a row of `codes.pitch` sums.
    pub fn multiply_codes(&self, codes: &LaneCodes, rows: &[i16]) -> Vec<i64> {
        debug_assert!(codes.pitch.is_multiple_of(BLOCK));
        let mut sums = vec![0_i64; rows.len() / codes.len * codes.pitch];
        #[cfg(target_arch = "x86_64")]
        if self.vectors().0 >= HostVectors::Avx2 {
            let add = match codes.bits {
                2 => x86::multiply::<2>,
                4 => x86::multiply::<4>,
                _ => x86::multiply::<8>,
            };
            // SAFETY: a `Vectors` names only instructions that were detected on this host.
            unsafe { add(codes, rows, &mut sums) };
            return sums;
        }
        let mut weights = vec![0; codes.len];
        for lane in 0..codes.pitch {
            weights.iter_mut().enumerate().for_each(|(at, own)| *own = codes.weight(lane, at));
            for (row, sums) in rows.chunks(codes.len).zip(sums.chunks_mut(codes.pitch)) {
                let terms = row.iter().zip(&weights).map(|(&x, weight)| i64::from(x) * weight);
                sums[lane] = terms.fold(0, i64::wrapping_add);
            }
        }
        sums
    }

    /// Packs the `len` bytes at each of `count` places, `stride` apart, into a lane of words. The
    /// words are in rows of `pitch`, and all that is left over holds zeros.
    pub fn bytes_to_lanes(
        &self,
        (lanes, pitch): (&mut [i32], usize),
        memory: &[u8],
        [count, stride, len]: [usize; 3],
    ) {
        let (mut done_lanes, mut done_words) = (0, 0);
        #[cfg(target_arch = "x86_64")]
        if self.vectors().0 >= HostVectors::Avx2 && len >= 16 {
            (done_lanes, done_words) = (count - count % 16, len / 4);
            // SAFETY: a `Vectors` names only instructions that were detected on this host.
            unsafe { x86::transpose((lanes, pitch), memory, [done_lanes, stride, done_words]) };
        }
        for (word, lanes) in lanes.chunks_mut(pitch).take(len.div_ceil(4)).enumerate() {
            lanes[count..].fill(0);
            for lane in if word < done_words { done_lanes } else { 0 }..count {
                let own = &memory[lane * stride..][4 * word..len];
                lanes[lane] = match own.first_chunk() {
                    Some(&whole) => i32::from_le_bytes(whole),
                    None => own.iter().rfold(0, |word, &byte| word << 8 | i32::from(byte)),
                };
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{LaneCodes, SPAN};

    /// The first 32 bytes of `numbers`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn load<T: Copy + Into<i64>>(numbers: &[T]) -> __m256i {
        assert!(size_of_val(numbers) >= 32);
        // SAFETY: the bytes are there, integers have no padding, and the load needs no alignment.
        unsafe { _mm256_lddqu_si256(numbers.as_ptr().cast()) }
    }

    /// Adds `terms` to the first four of `sums`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn add_to(sums: &mut [i64], terms: __m256i) {
        let total = _mm256_add_epi64(load(sums), terms);
        // SAFETY: `load` has checked that the four are there, and the store needs no alignment.
        unsafe { _mm256_storeu_si256(sums.as_mut_ptr().cast(), total) }
    }

    /// Moves `words`, at least 4, of each of `count` rows, a multiple of 16. It takes 16 rows at once
    /// so that each line of the cache is written whole, and fetches the next 16 meanwhile.
    #[target_feature(enable = "avx2")]
    pub fn transpose(
        (lanes, pitch): (&mut [i32], usize),
        memory: &[u8],
        [count, stride, words]: [usize; 3],
    ) {
        if count == 0 {
            return;
        }
        assert!(words >= 4 && (count - 1) * stride + 4 * words <= memory.len());
        assert!(count.is_multiple_of(16) && (words - 1) * pitch + count <= lanes.len());
        let (from, to) = (memory.as_ptr(), lanes.as_mut_ptr());
        for first in (0..count).step_by(16) {
            // The last four words overlap those before.
            for word in (0..words).step_by(4).map(|word| word.min(words - 4)) {
                for row in [0, 1, 2, 3].map(|at| first + 16 + word % 16 + at) {
                    _mm_prefetch::<_MM_HINT_T0>(
                        from.wrapping_add(row * stride + word / 16 * 64).cast(),
                    );
                }
                for lane in [first, first + 8] {
                    // SAFETY: rows are below `count` and words below `words`, and the assertions keep
                    // all of those within both slices. The loads and stores need no alignment.
                    unsafe {
                        let start = from.add(lane * stride + 4 * word);
                        let [a, b, c, d] = [
                            start,
                            start.add(stride),
                            start.add(2 * stride),
                            start.add(3 * stride),
                        ];
                        let a = _mm256_loadu2_m128i(a.add(4 * stride).cast(), a.cast());
                        let b = _mm256_loadu2_m128i(b.add(4 * stride).cast(), b.cast());
                        let c = _mm256_loadu2_m128i(c.add(4 * stride).cast(), c.cast());
                        let d = _mm256_loadu2_m128i(d.add(4 * stride).cast(), d.cast());
                        let (low, high) =
                            (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
                        let (next, last) =
                            (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
                        let place = to.add(word * pitch + lane);
                        _mm256_storeu_si256(place.cast(), _mm256_unpacklo_epi64(low, next));
                        _mm256_storeu_si256(
                            place.add(pitch).cast(),
                            _mm256_unpackhi_epi64(low, next),
                        );
                        _mm256_storeu_si256(
                            place.add(2 * pitch).cast(),
                            _mm256_unpacklo_epi64(high, last),
                        );
                        _mm256_storeu_si256(
                            place.add(3 * pitch).cast(),
                            _mm256_unpackhi_epi64(high, last),
                        );
                    }
                }
            }
        }
    }

    #[target_feature(enable = "avx2")]
    pub fn multiply<const BITS: i32>(codes: &LaneCodes, rows: &[i16], sums: &mut [i64]) {
        let (len, pitch) = (codes.len, codes.pitch);
        for (rows, sums) in rows.chunks(4 * len).zip(sums.chunks_mut(4 * pitch)) {
            match rows.len() / len {
                1 => add_rows::<BITS, 1>(codes, rows, sums),
                2 => add_rows::<BITS, 2>(codes, rows, sums),
                3 => add_rows::<BITS, 3>(codes, rows, sums),
                _ => add_rows::<BITS, 4>(codes, rows, sums),
            }
        }
        // Each eight sums were made as the even four and then the odd four.
        for eight in sums.as_chunks_mut::<8>().0 {
            *eight = [0, 4, 1, 5, 2, 6, 3, 7].map(|at| eight[at]);
        }
    }

    /// Masking a word leaves a code in each half, so the data is paired in the same way. Codes are
    /// taken as unsigned, and the zero point times the sum of the data is taken off afterwards.
    #[target_feature(enable = "avx2")]
    fn add_rows<const BITS: i32, const ROWS: usize>(
        codes: &LaneCodes,
        rows: &[i16],
        sums: &mut [i64],
    ) {
        let (per_word, steps, pitch) = (32 / BITS as usize, 16 / BITS as usize, codes.pitch);
        let signs =
            if codes.zeros.is_some() { 0 } else { (u32::MAX / ((1 << BITS) - 1)) << (BITS - 1) };
        let (flip, mask) = (_mm256_set1_epi32(signs as i32), _mm256_set1_epi16((1 << BITS) - 1));
        for (block, span) in codes.spans() {
            let (mut pairs, mut totals) = ([[0_i32; ROWS]; SPAN / 2], [0; ROWS]);
            for (row, total) in totals.iter_mut().enumerate() {
                for (at, &x) in rows[row * codes.len..][span.clone()].iter().enumerate() {
                    let half = i32::from(x as u16) << (at % per_word / steps * 16);
                    pairs[at / per_word * steps + at % steps][row] |= half;
                    *total += i32::from(x);
                }
            }
            let words =
                &codes.words[span.start / per_word * pitch..span.end.div_ceil(per_word) * pitch];
            let multipliers = codes
                .multipliers
                .map(|all| &all[if codes.are_wide { block } else { block / 2 } * pitch..][..pitch]);
            let zeros = codes.zeros.map(|all| &all[block / 4 * pitch..][..pitch]);
            for lane in (0..pitch).step_by(16) {
                let mut dots = [[_mm256_setzero_si256(); 2]; ROWS];
                let (mut rest, mut terms) = (words, &pairs[..]);
                while let Some((row, pairs)) = rest.split_off(..pitch).zip(terms.split_off(..steps))
                {
                    let own = &row[lane..][..16];
                    let (first, second) = (load(own), load(&own[8..]));
                    let mut both = [_mm256_xor_si256(first, flip), _mm256_xor_si256(second, flip)];
                    for pairs in pairs {
                        for (side, word) in both.iter_mut().enumerate() {
                            let two = _mm256_and_si256(*word, mask);
                            *word = _mm256_srli_epi16::<BITS>(*word);
                            for (dots, &pair) in dots.iter_mut().zip(pairs) {
                                let term = _mm256_madd_epi16(two, _mm256_set1_epi32(pair));
                                dots[side] = _mm256_add_epi32(dots[side], term);
                            }
                        }
                    }
                }
                for (side, first) in [lane, lane + 8].into_iter().enumerate() {
                    let even = match multipliers {
                        None => _mm256_set1_epi32(1),
                        Some(row) if codes.are_wide => load(&row[first..]),
                        Some(row) if block % 2 == 1 => _mm256_srai_epi32::<16>(load(&row[first..])),
                        Some(row) => {
                            _mm256_srai_epi32::<16>(_mm256_slli_epi32::<16>(load(&row[first..])))
                        }
                    };
                    let odd = _mm256_srli_epi64::<32>(even);
                    for (row, dots) in dots.iter().enumerate() {
                        let excess = match zeros {
                            None => _mm256_set1_epi32(totals[row] << (BITS - 1)),
                            Some(zeros) => {
                                let shift = _mm_cvtsi32_si128(8 * (block % 4) as i32);
                                let low = _mm256_srl_epi32(load(&zeros[first..]), shift);
                                let zero = _mm256_and_si256(low, _mm256_set1_epi32(255));
                                _mm256_mullo_epi32(zero, _mm256_set1_epi32(totals[row]))
                            }
                        };
                        let dot = _mm256_sub_epi32(dots[side], excess);
                        let place = &mut sums[row * pitch + first..][..8];
                        add_to(place, _mm256_mul_epi32(dot, even));
                        add_to(
                            &mut place[4..],
                            _mm256_mul_epi32(_mm256_srli_epi64::<32>(dot), odd),
                        );
                    }
                }
            }
        }
    }
}
