//! The bulk MAC: every lane's run of elements against each of several broadcast rows.
//!
//! Sums are exact, so neither their order nor how rows are shared among threads matters.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{BLOCK, Host, HostVectors, Vectors, alu::add_words, multiversion};
use crate::element::Kind;

/// Words of 16-bit pairs whose products with one byte cannot overflow 32 bits.
const EXACT_PAIR_WORDS: usize = 128;
/// The same for words of bytes.
const EXACT_BYTE_WORDS: usize = 8192;
/// The least work, in lane words, that is worth waking another thread for: about 0.2 ms of it.
const WORK_PER_THREAD: usize = 1 << 24;

/// The patches `resident` in registers, times the weights that `stream` on the bus. Elements are
/// packed into words, and both sides are padded with zeros.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    /// `words` rows of `pitch` lanes; `pitch` is a multiple of [`BLOCK`].
    pub resident: &'a [i32],
    pub resident_kind: Kind,
    pub words: usize,
    pub pitch: usize,
    /// `rows` rows of `stream_pitch` words.
    pub stream: &'a [i32],
    pub stream_kind: Kind,
    pub stream_pitch: usize,
    pub rows: usize,
}

/// A kernel's operands: `out[row][lane]` is the sum over words of `resident[word][lane]` dotted
/// with `stream[row][word]`.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub resident: &'a [i32],
    pub pitch: usize,
    pub words: usize,
    pub stream: &'a [i32],
    pub stream_pitch: usize,
}

type Kernel = dyn Fn(Operands, &mut [i32]) + Sync;

impl Host {
    /// Calls `take(row, shift, sums)` with exact parts of each row's sums, which are to be shifted
    /// left and added up.
    pub fn multiply(&self, product: Product, mut take: impl FnMut(usize, u32, &[i32])) {
        let Product { resident, words, pitch, stream, stream_pitch, rows, .. } = product;
        if rows == 0 {
            return;
        }
        let operands = Operands { resident, pitch, words, stream, stream_pitch };
        #[cfg(target_arch = "x86_64")]
        if product.resident_kind == Kind::I16 && self.vectors().0 == HostVectors::Avx2 {
            return self.multiply_halves(product, operands, take);
        }
        let mut sums = self.take_scratch(rows * pitch);
        let mut run = |all: Operands, exact_words: usize, shift: u32, kernel: &Kernel| {
            for first in (0..all.words).step_by(exact_words) {
                let (resident, stream) = (&all.resident[first * pitch..], &all.stream[first..]);
                let words = exact_words.min(all.words - first);
                let sums = &mut sums[..rows * pitch];
                self.share_rows(Operands { resident, stream, words, ..all }, 1, sums, kernel);
                sums.chunks(pitch).enumerate().for_each(|(row, sums)| take(row, shift, sums));
            }
        };
        let vectors = self.vectors();
        let pairs = move |operands: Operands, out: &mut [i32]| dot_pairs(vectors, operands, out);
        match (product.resident_kind, vectors.0) {
            (Kind::I16, _) => {
                let shifts: &[u32] = if product.stream_kind == Kind::I16 { &[0, 8] } else { &[0] };
                for &shift in shifts {
                    let (stream, stream_pitch) = stream_bytes(product, shift);
                    let operands = Operands { stream: &stream, stream_pitch, ..operands };
                    run(operands, EXACT_PAIR_WORDS, shift, &pairs);
                }
            }
            #[cfg(target_arch = "x86_64")]
            (resident_kind, HostVectors::Avx512) => {
                let signs = [resident_kind, product.stream_kind].map(|kind| kind == Kind::I8);
                // SAFETY: a `Vectors` names only instructions that were detected on this host.
                run(operands, EXACT_BYTE_WORDS, 0, &move |operands, out| unsafe {
                    super::x86::dot_bytes_avx512(operands, signs, out);
                });
            }
            (resident_kind, _) => {
                let mut widened = self.take_scratch(2 * words * pitch);
                let resident = &resident[..words * pitch];
                widen_resident(vectors, resident_kind == Kind::I8, &mut widened, resident, pitch);
                let (stream, stream_pitch) = stream_bytes(product, 0);
                let (resident, stream, words) = (&*widened, &*stream, 2 * words);
                let operands = Operands { resident, pitch, words, stream, stream_pitch };
                run(operands, EXACT_BYTE_WORDS, 0, &pairs);
                self.return_scratch(widened);
            }
        }
        self.return_scratch(sums);
    }

    #[cfg(target_arch = "x86_64")]
    fn multiply_halves(
        &self,
        product: Product,
        mut all: Operands,
        mut take: impl FnMut(usize, u32, &[i32]),
    ) {
        use super::halves::{MOST_WORDS, dot_halves};
        let widened = (product.stream_kind != Kind::I16).then(|| stream_bytes(product, 0));
        let greatest = if widened.is_some() { 1 << 8 } else { 1 << 15 };
        let (stream, stream_pitch) =
            widened.as_ref().map_or((all.stream, all.stream_pitch), |own| (&own.0, own.1));
        all.stream_pitch = stream_pitch;
        let mut scratch = self.take_scratch(2 * product.rows * all.pitch);
        for first in (0..all.words).step_by(MOST_WORDS) {
            let (resident, stream) = (&all.resident[first * all.pitch..], &stream[first..]);
            let own =
                Operands { resident, stream, words: MOST_WORDS.min(all.words - first), ..all };
            let parts = &mut scratch[..2 * product.rows * all.pitch];
            // SAFETY: the caller has found AVX2 among the instructions that were detected on this host.
            self.share_rows(own, 2, parts, &move |own, out| unsafe {
                dot_halves(own, greatest, out)
            });
            for (index, part) in parts.chunks(all.pitch).enumerate() {
                take(index / 2, 16 * (index as u32 % 2), part);
            }
        }
        self.return_scratch(scratch);
    }

    /// `out` has `parts` rows for each streamed row.
    fn share_rows(&self, operands: Operands, parts: usize, out: &mut [i32], kernel: &Kernel) {
        let shares = (out.len() / parts * operands.words / WORK_PER_THREAD).min(self.threads);
        let Some(pool) = (shares > 1).then(|| self.pool()).flatten() else {
            return kernel(operands, out);
        };
        let shares = shares.min(pool.current_num_threads() + 1);
        let width = parts * operands.pitch;
        let rows = (out.len() / width).div_ceil(shares);
        pool.in_place_scope(|scope| {
            for (share, out) in out.chunks_mut(rows * width).enumerate().rev() {
                let stream = &operands.stream[share * rows * operands.stream_pitch..];
                let operands = Operands { stream, ..operands };
                match share {
                    0 => kernel(operands, out),
                    _ => scope.spawn(move |_| kernel(operands, out)),
                }
            }
        });
    }
}

/// One byte of each streamed element, widened to 16 bits, and the new pitch.
fn stream_bytes(product: Product, shift: u32) -> (Vec<i32>, usize) {
    fn widen<T: bytemuck::Pod>(stream: &[i32], byte: impl Fn(T) -> i16) -> Vec<i32> {
        let elements: &[T] = cast_slice(stream);
        let mut words = vec![0; elements.len() / 2];
        cast_slice_mut(&mut words).iter_mut().zip(elements).for_each(|(to, &x)| *to = byte(x));
        words
    }
    let stream = &product.stream[..product.rows * product.stream_pitch];
    let words = match (product.stream_kind, shift) {
        (Kind::I8, _) => widen::<i8>(stream, i16::from),
        (Kind::U8, _) => widen::<u8>(stream, i16::from),
        (_, 0) => widen::<i16>(stream, |element| element & 0xFF),
        _ => widen::<i16>(stream, |element| element >> 8),
    };
    (words, product.stream_pitch * 2 / product.stream_kind.bytes())
}

multiversion! {
    /// Turns each row of words of four bytes into two rows of words of two 16-bit elements.
    fn widen_resident(signed: bool, out: &mut [i32], resident: &[i32], pitch: usize) {
        let keep = if signed { 0xFFFF } else { 0xFF };
        for (out, row) in out.chunks_mut(2 * pitch).zip(resident.chunks(pitch)) {
            let (first, second) = out.split_at_mut(pitch);
            for ((first, second), &word) in first.iter_mut().zip(second).zip(row) {
                let byte = |index: u32| ((word << (24 - 8 * index)) >> 24) & keep;
                (*first, *second) = (byte(0) | byte(1) << 16, byte(2) | byte(3) << 16);
            }
        }
    }
}

/// The kernel for words of two 16-bit elements.
fn dot_pairs(vectors: Vectors, operands: Operands, out: &mut [i32]) {
    match vectors.0 {
        // SAFETY: a `Vectors` names only instructions that were detected on this host.
        #[cfg(target_arch = "x86_64")]
        HostVectors::Avx512 => unsafe { super::x86::dot_pairs_avx512(operands, out) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        HostVectors::Avx2 => unsafe { super::x86::dot_pairs_avx2(operands, out) },
        _ => dot_pairs_portable(operands, out),
    }
}

fn dot_pairs_portable(operands: Operands, out: &mut [i32]) {
    let Operands { resident, pitch, words, stream, stream_pitch } = operands;
    debug_assert!(pitch.is_multiple_of(BLOCK));
    let halves = |word: i32| (i32::from(word as i16), word >> 16);
    for (row, out) in out.chunks_mut(pitch).enumerate() {
        out.fill(0);
        let weights = &stream[row * stream_pitch..][..words];
        for (lanes, &weights) in resident.chunks(pitch).zip(weights) {
            let (first, second) = halves(weights);
            for (sum, &word) in out.iter_mut().zip(lanes) {
                let (low, high) = halves(word);
                *sum = sum
                    .wrapping_add(low.wrapping_mul(first))
                    .wrapping_add(high.wrapping_mul(second));
            }
        }
    }
}

multiversion! {
    /// Adds `sums`, shifted left, to accumulators of one word or of two.
    fn accumulate(low: &mut [i32], high: Option<&mut [i32]>, sums: &[i32], shift: u32) {
        let Some(high) = high else {
            let add = |(low, &sum): (&mut i32, &i32)| *low = low.wrapping_add(sum.wrapping_shl(shift));
            return low.iter_mut().zip(sums).for_each(add);
        };
        for ((low, high), &sum) in low.iter_mut().zip(high).zip(sums) {
            let upper = sum.wrapping_shr(32_u32.wrapping_sub(shift).min(31));
            (*low, *high) = add_words([*low, *high], [sum.wrapping_shl(shift), upper]);
        }
    }
}
