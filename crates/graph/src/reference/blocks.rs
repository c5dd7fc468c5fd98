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
            2 => x86::add_row::<2>,
            4 => x86::add_row::<4>,
            _ => x86::add_row::<8>,
        };
        // SAFETY: the host has just been found to have AVX2 and FMA.
        return unsafe { add(row, weights, lines, sums) };
    }
    0
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    use super::{Blocked, Lines};

    /// Takes a line eight words at a time, a word to a lane. No word may straddle two blocks.
    /// Loads run on past a line's end, so the last few lines are left undone.
    #[target_feature(enable = "avx2,fma")]
    pub fn add_row<const BITS: i32>(
        row: &[f32],
        weights: &Blocked,
        lines: &Lines,
        sums: &mut [f32],
    ) -> usize {
        let (per_word, blocks) = (32 / BITS as usize, weights.blocks());
        let groups = row.len().div_ceil(8 * per_word);
        let mut terms = vec![[0.0_f32; 8]; groups * per_word];
        for (at, &x) in row.iter().enumerate() {
            terms[at / (8 * per_word) * per_word + at % per_word][at / per_word % 8] = x;
        }
        // For each group of words, its first block, and each word's block counted from there.
        let block_of = |word: usize| (word * per_word / weights.block).min(blocks - 1);
        let places = (0..groups).map(|group| {
            let first = block_of(8 * group);
            (
                first,
                cast([0, 1, 2, 3, 4, 5, 6, 7].map(|at| (block_of(8 * group + at) - first) as i32)),
            )
        });
        let places: Vec<(usize, __m256i)> = places.collect();
        let (mask, same_zero) =
            (_mm256_set1_epi32((1 << BITS) - 1), _mm256_set1_ps(lines.zeros[0]));
        for (line, sum) in sums.iter_mut().enumerate() {
            let grids = line * blocks..(line + 1) * blocks + 7;
            let (Some(bytes), Some(scales)) = (
                lines.bytes[line * lines.pitch..].get(..32 * groups),
                lines.scales.get(grids.clone()),
            ) else {
                return line;
            };
            let (zeros, mut total) = (lines.zeros.get(grids), _mm256_setzero_ps());
            let parts = bytes.chunks_exact(32).zip(terms.chunks_exact(per_word)).zip(&places);
            for ((bytes, terms), &(first, lanes)) in parts {
                let spread = |all: &[f32]| {
                    let eight = pod_read_unaligned(bytemuck::cast_slice(&all[first..][..8]));
                    _mm256_permutevar8x32_ps(eight, lanes)
                };
                let zero = if let Some(zeros) = zeros { spread(zeros) } else { same_zero };
                let mut words: __m256i = pod_read_unaligned(bytes);
                let mut partial = [_mm256_setzero_ps(); 2];
                for (at, &terms) in terms.iter().enumerate() {
                    let codes = _mm256_cvtepi32_ps(_mm256_and_si256(words, mask));
                    let sum = &mut partial[at % 2];
                    *sum = _mm256_fmadd_ps(_mm256_sub_ps(codes, zero), cast(terms), *sum);
                    words = _mm256_srli_epi32::<BITS>(words);
                }
                total =
                    _mm256_fmadd_ps(_mm256_add_ps(partial[0], partial[1]), spread(scales), total);
            }
            *sum += cast::<__m256, [f32; 8]>(total).iter().sum::<f32>();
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
