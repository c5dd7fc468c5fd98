//! Matrix products with packed weights, of which only a few lines are ever expanded at once.

use super::products::multiply;
use crate::{
    blocked::{Blocked, Lines},
    graph::MatMul,
    tensor::Tensor,
    view::View,
};

/// The most weights that are expanded at once for a product of many rows.
const BAND_WEIGHTS: usize = 1 << 17;
/// With more rows than this, it is quicker to expand each weight once.
const FEW_ROWS: usize = 16;

impl MatMul {
    /// The right operand, if it is packed with a line for each column.
    pub fn packed_columns<'a>(&self, right: &'a Tensor) -> Option<&'a Blocked> {
        right.blocked().filter(|weights| self.batch == 1 && weights.dims == self.column_lines())
    }

    /// The `dims` of a [`Blocked`] right operand that has a line for each column.
    pub fn column_lines(&self) -> [usize; 3] {
        let Self { depth, columns, .. } = *self;
        if self.transposed { [columns, depth, 1] } else { [1, depth, columns] }
    }
}

/// `left` times weights that have a line for each column, plus `bias`.
pub(super) fn multiply_packed(
    &MatMul { rows, depth, columns, .. }: &MatMul,
    left: &Tensor,
    weights: &Blocked,
    bias: &Tensor,
) -> Vec<f32> {
    let (lines, mut sums) = (weights.lines(), bias.floats().repeat(rows));
    if rows <= FEW_ROWS {
        for (row, sums) in left.floats().chunks(depth).zip(sums.chunks_mut(columns)) {
            let done = add_row_quickly(row, weights, &lines, sums);
            add_row(row, &lines, done, &mut sums[done..]);
        }
        return sums;
    }
    for (first, band) in bands(weights) {
        let count = band.shape[0];
        let part = multiply(
            &MatMul { batch: 1, rows, depth, columns: count, transposed: true },
            left,
            &band,
            &Tensor::float(&[count], sums[first..][..count].to_vec()),
        );
        for (sums, part) in sums.chunks_mut(columns).zip(part.chunks(count)) {
            sums[first..][..count].copy_from_slice(part);
        }
    }
    sums
}

/// The gradient for the left operand of such a product.
pub fn multiply_packed_backwards(
    &MatMul { rows, depth, columns, .. }: &MatMul,
    weights: &Blocked,
    gradient: &[f32],
) -> Vec<f32> {
    let (mut sums, none) = (vec![0.0; rows * depth], Tensor::float(&[depth], vec![0.0; depth]));
    for (first, band) in bands(weights) {
        let count = band.shape[0];
        let own = View::dense(&[rows, columns]).slice(1, first, count, 1).read(gradient);
        let shape = MatMul { batch: 1, rows, depth: count, columns: depth, transposed: false };
        let part = multiply(&shape, &Tensor::float(&[rows, count], own), &band, &none);
        sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
    }
    sums
}

/// The lines as matrices of floats, each with the number of its first line.
fn bands(weights: &Blocked) -> impl Iterator<Item = (usize, Tensor)> {
    let (lines, length, all) = (weights.lines(), weights.dims[1], weights.line_count());
    let most = (BAND_WEIGHTS / length).max(64);
    (0..all).step_by(most).map(move |first| {
        let count = most.min(all - first);
        let mut values = vec![0.0; count * length];
        (first..).zip(values.chunks_mut(length)).for_each(|(line, own)| lines.expand(line, own));
        (first, Tensor::float(&[count, length], values))
    })
}

/// Adds to `sums` the products of `row` with the lines from `first` on.
fn add_row(row: &[f32], lines: &Lines, first: usize, sums: &mut [f32]) {
    let mut weights = vec![0.0; row.len()];
    for (line, sum) in (first..).zip(sums) {
        lines.expand(line, &mut weights);
        *sum += row.iter().zip(&weights).map(|(&x, &w)| f64::from(x * w)).sum::<f64>() as f32;
    }
}

/// The same for as many of the first lines as the host has vector code for. Says how many.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn add_row_quickly(row: &[f32], weights: &Blocked, lines: &Lines, sums: &mut [f32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && (weights.blocks() == 1 || weights.block.is_multiple_of(32 / weights.bits))
    {
        let add = match weights.bits {
            2 => x86::add_row::<2, 16>,
            4 => x86::add_row::<4, 8>,
            _ => x86::add_row::<8, 4>,
        };
        // SAFETY: the host has just been found to have AVX2 and FMA.
        return unsafe { add(row, weights, lines, sums) };
    }
    0
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Blocked, Lines};

    /// Eight words of a line, a word to a lane.
    #[derive(Clone, Copy)]
    struct Group<const CODES: usize> {
        /// What each of a word's codes is multiplied by.
        terms: [[f32; 8]; CODES],
        /// The first word's block, and each word's block counted from there.
        first: usize,
        blocks: [i32; 8],
    }

    /// The first 32 bytes of `numbers`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn load<T: Copy + Into<f64>>(numbers: &[T]) -> __m256i {
        assert!(size_of_val(numbers) >= 32);
        // SAFETY: the bytes are there, numbers have no padding, and the load needs no alignment.
        unsafe { _mm256_lddqu_si256(numbers.as_ptr().cast()) }
    }

    /// Takes a line a [`Group`] at a time. A word has `CODES` codes, all of one block. Loads run on
    /// past a line's end, so the last few lines are left undone.
    #[target_feature(enable = "avx2,fma")]
    pub fn add_row<const BITS: i32, const CODES: usize>(
        row: &[f32],
        weights: &Blocked,
        lines: &Lines,
        sums: &mut [f32],
    ) -> usize {
        let blocks = weights.blocks();
        let block_of = |word: usize| (word * CODES / weights.block).min(blocks - 1);
        let group = |(index, row): (usize, &[f32])| {
            let (first, mut terms) = (block_of(8 * index), [[0.0; 8]; CODES]);
            row.iter().enumerate().for_each(|(at, &x)| terms[at % CODES][at / CODES] = x);
            let blocks = std::array::from_fn(|word| (block_of(8 * index + word) - first) as i32);
            Group { terms, first, blocks }
        };
        let groups: Vec<Group<CODES>> = row.chunks(8 * CODES).enumerate().map(group).collect();
        let (mask, same_zero) =
            (_mm256_set1_epi32((1 << BITS) - 1), _mm256_set1_ps(lines.zeros[0]));
        for (line, sum) in sums.iter_mut().enumerate() {
            let grids = line * blocks..(line + 1) * blocks + 7;
            let bytes = lines.bytes[line * lines.pitch..].get(..32 * groups.len());
            let Some((bytes, scales)) = bytes.zip(lines.scales.get(grids.clone())) else {
                return line;
            };
            let (zeros, mut total) = (lines.zeros.get(grids), _mm256_setzero_ps());
            for (bytes, group) in bytes.as_chunks::<32>().0.iter().zip(&groups) {
                _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(2048).cast());
                let (first, places) = (group.first, load(&group.blocks));
                let zero = match zeros {
                    Some(zeros) => _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(
                        load(&zeros[first..]),
                        places,
                    )),
                    None => same_zero,
                };
                let scale = _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(
                    load(&scales[first..]),
                    places,
                ));
                let (mut words, mut partial) = (load(bytes), [_mm256_setzero_ps(); 2]);
                for pair in group.terms.as_chunks::<2>().0 {
                    for (sum, terms) in partial.iter_mut().zip(pair) {
                        let codes = _mm256_cvtepi32_ps(_mm256_and_si256(words, mask));
                        *sum = _mm256_fmadd_ps(
                            _mm256_sub_ps(codes, zero),
                            _mm256_castsi256_ps(load(terms)),
                            *sum,
                        );
                        words = _mm256_srli_epi32::<BITS>(words);
                    }
                }
                total = _mm256_fmadd_ps(_mm256_add_ps(partial[0], partial[1]), scale, total);
            }
            let four = _mm_add_ps(_mm256_castps256_ps128(total), _mm256_extractf128_ps::<1>(total));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            *sum += _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
        }
        sums.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{blocked::pack_lines, reference::multiply_backwards, tensor::DType};

    #[test]
    fn packed_products_equal_those_of_the_expanded_weights() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (rows, depth, columns) = (
                [1, 2, FEW_ROWS + 1][random.usize(..3)],
                random.usize(1..300),
                random.usize(1..40),
            );
            let (bits, block) =
                (2 << random.usize(..3), [4, 16, 20, 32, 128, 512][random.usize(..6)]);
            let codes: Vec<u8> =
                (0..columns * depth).map(|_| random.u8(..) >> (8 - bits)).collect();
            let count = columns * depth.div_ceil(block);
            let zero_count = if random.bool() { 1 } else { count };
            let mut floats = |count: usize, reach: f32| {
                Tensor::float(&[count], (0..count).map(|_| reach * (random.f32() - 0.3)).collect())
            };
            let (scales, zeros) = (floats(count, 0.1), floats(zero_count, 8.0));
            let (left, bias) = (floats(rows * depth, 2.0), floats(columns, 1.0));
            let (bytes, dims) = (pack_lines(&codes, depth, bits), [columns, depth, 1]);
            let weights = Blocked { bytes, bits, dims, block, scales, zeros };
            let shape = MatMul { batch: 1, rows, depth, columns, transposed: true };
            let found = multiply_packed(&shape, &left, &weights, &bias);
            let back = multiply_packed_backwards(&shape, &weights, &found);
            let expanded = weights.into_tensor(DType::F32, &[columns, depth]).floats().into_owned();
            let (plain_back, _) =
                multiply_backwards(shape, &left.floats(), &expanded, &found, false);
            let plain = multiply(&shape, &left, &Tensor::float(&[columns, depth], expanded), &bias);
            for (found, plain) in [(found, plain), (back, plain_back)] {
                let peak = plain.iter().fold(1.0, |peak, x| x.abs().max(peak));
                assert!(
                    found.iter().zip(plain).all(|(a, b)| (a - b).abs() < 1e-4 * peak),
                    "{shape:?}"
                );
            }
        }
    }
}
