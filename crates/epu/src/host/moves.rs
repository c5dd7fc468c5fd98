//! Moving elements between memory, where they are packed, and lanes, where each takes a word.

use std::ops::{BitAnd, BitOr, Not};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{BLOCK, Host, multiversion};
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

/// Runs `$body` for chunks of `$N` from `$at` that cover `0..$len`, with the first of the sizes that
/// fits. The last chunk overlaps the one before, so no lane is left to scalar code, which matters
/// for rows as short as a tile's.
macro_rules! in_chunks {
    ($len:expr, $N:ident, $at:ident => $body:block, [$($size:literal),*]) => {
        match $len {
            $(len @ $size.. => {
                const $N: usize = $size;
                let mut $at = 0;
                loop {
                    $body
                    if $at == len - $N {
                        break;
                    }
                    $at = ($at + $N).min(len - $N);
                }
            })*
            _ => {}
        }
    };
}

#[inline(always)]
fn chunk<const N: usize, T: Copy>(elements: &[T], at: usize) -> [T; N] {
    elements[at..at + N].try_into().expect("the range is N long")
}

#[inline(always)]
fn convert_row<A: Copy, B>(to: &mut [B], from: &[A], convert: impl Fn(A) -> B) {
    let from = &from[..to.len()];
    in_chunks!(to.len(), N, at => {
        let from = chunk::<N, A>(from, at);
        for (index, to) in to[at..at + N].iter_mut().enumerate() {
            *to = convert(from[index]);
        }
    }, [16, 8, 4, 1]);
}

/// Converts a rectangle, given each side's pitch. Rows are short, so it goes down the columns.
#[inline(always)]
fn convert_rows<A: Copy, B>(
    (to, to_pitch): (&mut [B], usize),
    (from, from_pitch): (&[A], usize),
    [rows, cols]: [usize; 2],
    convert: impl Fn(A) -> B,
) {
    if rows <= 1 {
        return convert_row(&mut to[..rows * cols], from, convert);
    }
    // One check serves all rows, which are too short to pay for one each.
    let span = |pitch: usize| (rows - 1).saturating_mul(pitch).saturating_add(cols);
    let (to, from) = (to[..span(to_pitch)].as_mut_ptr(), from[..span(from_pitch)].as_ptr());
    in_chunks!(cols, N, at => {
        let (mut to, mut from) = (to.wrapping_add(at), from.wrapping_add(at));
        for _ in 0..rows {
            // SAFETY: `at + N` is at most `cols`, so in each row both chunks lie within the spans.
            let (target, source) = unsafe { (&mut *to.cast::<[B; N]>(), *from.cast::<[A; N]>()) };
            for (index, to) in target.iter_mut().enumerate() {
                *to = convert(source[index]);
            }
            (to, from) = (to.wrapping_add(to_pitch), from.wrapping_add(from_pitch));
        }
    }, [16, 8, 4, 1]);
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
    match stride {
        1 if size_of_val(to) > 32 => to.copy_from_slice(&from[..to.len()]),
        _ => gather_row(to, from, stride, |element| element),
    }
}

multiversion! {
    /// Reads a rectangle of `memory` into `lanes`.
    fn widen(kind: Kind, lanes: &mut [i32], memory: &[u8], area: &Rectangle) {
        with_kind!(kind, T => {
            let memory: &[T] = cast_slice(memory);
            let Rectangle { offset, rows, cols, row_stride, col_stride, lane_pitch } = *area;
            if col_stride == 1 {
                return convert_rows((lanes, lane_pitch), (&memory[offset..], row_stride), [rows, cols], T::to_bits);
            }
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
            if col_stride == 1 && mask.is_none() {
                return convert_rows((&mut memory[offset..], row_stride), (lanes, lane_pitch), [rows, cols], T::from_bits);
            }
            for row in 0..rows {
                let from = &lanes[row * lane_pitch..][..cols];
                let to = &mut memory[offset + row * row_stride..];
                for (col, &bits) in from.iter().enumerate() {
                    if mask.is_none_or(|mask| mask[row * lane_pitch + col] != 0) {
                        to[col * col_stride] = T::from_bits(bits);
                    }
                }
            }
        })
    }
}

/// One tap of a window in consecutive channels, each of which is gathered into a row.
pub(crate) struct Tap<'a> {
    /// The part of a row that is not padding, in channel 0.
    pub segments: &'a [Segment],
    pub padding: i32,
    /// How far past channel 0 the first of these channels is.
    pub first_offset: usize,
    pub channel_stride: usize,
    pub channels: usize,
    /// A multiple of [`BLOCK`].
    pub row_len: usize,
    pub row_pitch: usize,
}

#[inline(always)]
fn gather_tap_of<E>(rows: &mut [E], memory: &[E], tap: &Tap)
where
    E: Element + BitAnd<Output = E> + BitOr<Output = E> + Not<Output = E>,
{
    let (padding, segments) = (E::from_bits(tap.padding), tap.segments);
    // With a stride of 1 and an output as wide as the input, a row is one stretch of memory with
    // holes in it, and a masked copy beats many short ones.
    let in_step = |first: &&Segment| {
        segments
            .iter()
            .all(|next| next.stride == 1 && next.offset + first.at == first.offset + next.at)
    };
    let first = segments.first().filter(in_step).filter(|_| tap.channels > 1);
    let mut mask = Vec::new();
    if first.is_some() {
        mask.resize(tap.row_len, E::from_bits(0));
        for segment in segments {
            mask[segment.at..][..segment.len].fill(E::from_bits(-1));
        }
    }
    for channel in 0..tap.channels {
        let row = &mut rows[channel * tap.row_pitch..][..tap.row_len];
        let offset = tap.first_offset + channel * tap.channel_stride;
        // In the first and the last channel, the holes may lie outside the memory.
        let start = first.and_then(|first| (offset + first.offset).checked_sub(first.at));
        if let Some(from) = start.and_then(|start| memory.get(start..start + tap.row_len)) {
            in_chunks!(tap.row_len, N, at => {
                let (from, mask) = (chunk::<N, E>(from, at), chunk::<N, E>(&mask, at));
                for (index, to) in row[at..at + N].iter_mut().enumerate() {
                    *to = from[index] & mask[index] | padding & !mask[index];
                }
            }, [64, 32, 16]);
            continue;
        }
        row.fill(padding);
        for segment in segments {
            let to = &mut row[segment.at..][..segment.len];
            copy_strided(to, &memory[offset + segment.offset..], segment.stride);
        }
    }
}

multiversion! {
    fn gather_tap(element_bytes: usize, rows: &mut [u8], memory: &[u8], tap: &Tap) {
        match element_bytes {
            1 => gather_tap_of(rows, memory, tap),
            _ => gather_tap_of::<u16>(cast_slice_mut(rows), cast_slice(memory), tap),
        }
    }
}

multiversion! {
    /// Packs each four rows of bytes, or two of 16 bits, into a row of words. Rows are `len` long,
    /// a multiple of [`BLOCK`].
    fn interleave(element_bytes: usize, words: &mut [i32], rows: &[u8], len: usize) {
        for (words, rows) in words.chunks_exact_mut(len).zip(rows.chunks_exact(4 * len)) {
            for (block, words) in words.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
                let at = |row: usize| row * len + block * BLOCK;
                if element_bytes == 1 {
                    let (a, b) = (chunk::<BLOCK, u8>(rows, at(0)), chunk::<BLOCK, u8>(rows, at(1)));
                    let (c, d) = (chunk::<BLOCK, u8>(rows, at(2)), chunk::<BLOCK, u8>(rows, at(3)));
                    for (lane, word) in words.iter_mut().enumerate() {
                        *word = i32::from_le_bytes([a[lane], b[lane], c[lane], d[lane]]);
                    }
                } else {
                    let rows: &[u16] = cast_slice(rows);
                    let (low, high) = (chunk::<BLOCK, u16>(rows, at(0)), chunk::<BLOCK, u16>(rows, at(1)));
                    for (lane, word) in words.iter_mut().enumerate() {
                        *word = i32::from(low[lane]) | i32::from(high[lane]) << 16;
                    }
                }
            }
        }
    }
}

impl Host {
    /// Packs `count` neighbouring columns of a matrix, from `first` on, each into a row of words.
    /// Reading along the matrix's own rows and transposing whole words is far kinder to the cache.
    pub fn pack_columns(
        &self,
        element_bytes: usize,
        out: &mut [i32],
        memory: &[u8],
        first: Segment,
        count: usize,
    ) {
        let (words, width) =
            ((first.len * element_bytes).div_ceil(4), count.next_multiple_of(BLOCK));
        let (mut rows, mut packed) =
            (self.take_scratch(words * width), self.take_scratch(words * width));
        let bytes = cast_slice_mut::<i32, u8>(&mut rows[..words * width]);
        for (row, to) in bytes.chunks_mut(width * element_bytes).enumerate() {
            if row < first.len {
                let from = &memory[(first.offset + row * first.stride) * element_bytes..];
                copy_strided(&mut to[..count * element_bytes], from, 1);
            } else {
                to.fill(0);
            }
        }
        interleave(self.vectors(), element_bytes, &mut packed[..words * width], bytes, width);
        for (column, out) in out.chunks_mut(words).take(count).enumerate() {
            copy_strided(out, &packed[column..], width);
        }
        self.return_scratch(rows);
        self.return_scratch(packed);
    }
}

multiversion! {
    /// Gives each partition of `len` lanes the next element of `segment`, or zeros once none is left.
    fn fill_partitions(kind: Kind, lanes: &mut [i32], len: usize, memory: &[u8], segment: &Segment) {
        with_kind!(kind, T => {
            let (memory, mut rest, mut part) = (cast_slice::<u8, T>(memory), lanes, 0);
            while let Some(lanes) = rest.split_off_mut(..len) {
                let element = || memory[segment.offset + part * segment.stride].to_bits();
                let value = if part < segment.len { element() } else { 0 };
                in_chunks!(len, N, at => { lanes[at..at + N].fill(value) }, [16, 1]);
                part += 1;
            }
        })
    }
}

multiversion! {
    fn fill(lanes: &mut [i32], value: i32) {
        lanes.fill(value);
    }
}
