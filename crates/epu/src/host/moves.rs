//! Moving elements between memory, where they are packed, and lanes, where each takes a word.

use bytemuck::{cast_slice, cast_slice_mut};

use super::multiversion;
use crate::{
    Element,
    element::{Kind, with_kind},
    memory::Segment,
};

/// Rows of elements in a tensor's storage, and how far apart they are in the lanes.
#[derive(Clone, Copy)]
pub(crate) struct Rectangle {
    pub offset: usize,
    pub rows: usize,
    pub cols: usize,
    pub row_stride: usize,
    pub col_stride: usize,
    pub lane_pitch: usize,
}

impl From<Segment> for Rectangle {
    #[inline]
    fn from(Segment { offset, len, stride, .. }: Segment) -> Self {
        Self { offset, rows: 1, cols: len, row_stride: 0, col_stride: stride, lane_pitch: 0 }
    }
}

/// Converts a row in whole vectors. The last overlaps the one before, so no lane is left to scalar
/// code, which matters for rows as short as a tile's.
#[inline(always)]
fn convert_row<A: Copy, B>(to: &mut [B], from: &[A], convert: impl Fn(A) -> B + Copy) {
    #[inline(always)]
    fn chunks<const N: usize, A: Copy, B>(to: &mut [B], from: &[A], convert: impl Fn(A) -> B) {
        let last = to.len() - N;
        let mut start = 0;
        loop {
            let chunk: [A; N] = from[start..start + N].try_into().expect("the range is N long");
            for (to, from) in to[start..start + N].iter_mut().zip(chunk) {
                *to = convert(from);
            }
            if start == last {
                break;
            }
            start = last.min(start + N);
        }
    }
    match to.len() {
        16.. => chunks::<16, A, B>(to, from, convert),
        8.. => chunks::<8, A, B>(to, from, convert),
        4.. => chunks::<4, A, B>(to, from, convert),
        _ => to.iter_mut().zip(from).for_each(|(to, &from)| *to = convert(from)),
    }
}

/// Fills `to` from every `stride`-th element of `from`.
#[inline(always)]
fn gather_row<A: Copy, B: Copy>(
    to: &mut [B],
    from: &[A],
    stride: usize,
    convert: impl Fn(A) -> B + Copy,
) {
    let Some((last, rest)) = to.split_last_mut() else { return };
    match stride {
        0 => to.fill(convert(from[0])),
        1 => convert_row(to, from, convert),
        2 => {
            *last = convert(from[2 * rest.len()]);
            convert_row(
                rest,
                from.as_chunks::<2>().0,
                #[inline(always)]
                |pair| convert(pair[0]),
            );
        }
        _ => {
            let from = &from[..=rest.len() * stride];
            to.iter_mut().zip(from.iter().step_by(stride)).for_each(|(to, &x)| *to = convert(x));
        }
    }
}

/// Fills `to` from every `stride`-th element of `from`.
#[inline(always)]
pub(crate) fn copy_strided<T: Copy>(to: &mut [T], from: &[T], stride: usize) {
    gather_row(to, from, stride, |element| element);
}

multiversion! {
    /// Reads a rectangle of `memory` into `lanes`.
    fn widen(kind: Kind, lanes: &mut [i32], memory: &[u8], area: &Rectangle) {
        with_kind!(kind, T => {
            let memory: &[T] = cast_slice(memory);
            let Rectangle { offset, rows, cols, row_stride, col_stride, lane_pitch } = *area;
            for row in 0..rows {
                let to = &mut lanes[row * lane_pitch..][..cols];
                gather_row(to, &memory[offset + row * row_stride..], col_stride, T::to_bits);
            }
        })
    }
}

multiversion! {
    /// Writes `lanes` to a rectangle of `memory`, only where `mask`, laid out alike, is set.
    fn narrow(kind: Kind, memory: &mut [u8], lanes: &[i32], mask: Option<&[i32]>, area: &Rectangle) {
        with_kind!(kind, T => {
            let memory: &mut [T] = cast_slice_mut(memory);
            let Rectangle { offset, rows, cols, row_stride, col_stride, lane_pitch } = *area;
            for row in 0..rows {
                let from = &lanes[row * lane_pitch..][..cols];
                let to = &mut memory[offset + row * row_stride..];
                if col_stride == 1 && mask.is_none() {
                    convert_row(&mut to[..cols], from, T::from_bits);
                    continue;
                }
                for (col, &bits) in from.iter().enumerate() {
                    if mask.is_none_or(|mask| mask[row * lane_pitch + col] != 0) {
                        to[col * col_stride] = T::from_bits(bits);
                    }
                }
            }
        })
    }
}

multiversion! {
    /// Packs consecutive rows, each of `words.len()` elements, so that a word has one from each.
    fn interleave(element_bytes: usize, words: &mut [i32], rows: &[u8]) {
        let len = words.len();
        if element_bytes == 1 {
            let [a, b, c, d] = [0, 1, 2, 3].map(|row| &rows[row * len..][..len]);
            for lane in 0..len {
                let [a, b, c, d] = [a[lane], b[lane], c[lane], d[lane]].map(u32::from);
                words[lane] = (a | b << 8 | c << 16 | d << 24) as i32;
            }
        } else {
            let (low, high) = cast_slice::<u8, u16>(rows).split_at(len);
            for ((word, &low), &high) in words.iter_mut().zip(low).zip(high) {
                *word = (u32::from(low) | u32::from(high) << 16) as i32;
            }
        }
    }
}

multiversion! {
    fn fill(lanes: &mut [i32], value: i32) {
        lanes.fill(value);
    }
}
