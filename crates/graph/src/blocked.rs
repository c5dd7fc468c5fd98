//! Weights of 2, 4 or 8 bits that stay packed, with a scale and a zero point for each block.

use std::borrow::Cow;

use crate::{
    tensor::{DType, Data, Scaled, Tensor},
    view::View,
};

/// Real numbers, read as `[outer, length, inner]` and quantised in blocks along the middle axis.
///
/// The elements along that axis form a *line*, and the lines are stored in the order
/// `[outer, inner]`. A code stands for `(code - zero) * scale`. Clones share their elements.
#[derive(Clone, Debug)]
pub struct Blocked {
    /// Unsigned codes in `uint8`s, the first in the low bits. Each line starts on a byte.
    pub bytes: Tensor,
    pub bits: usize,
    pub dims: [usize; 3],
    /// The codes in a block. A line's last block may have fewer.
    pub block: usize,
    /// One for each block of each line. All are finite.
    pub scales: Tensor,
    /// As many as the scales, or one for all.
    pub zeros: Tensor,
}

/// The parts of a [`Blocked`] as slices.
pub struct Lines<'a> {
    pub bytes: &'a [u8],
    /// The bytes from one line to the next.
    pub pitch: usize,
    pub scales: Cow<'a, [f32]>,
    pub zeros: Cow<'a, [f32]>,
    of: &'a Blocked,
}

impl Blocked {
    /// Packs `codes`, an integer tensor of 4 or 8 bits. `scales` and `zeros` are in the lines' order.
    pub fn pack(
        codes: &Tensor,
        dims: [usize; 3],
        block: usize,
        scales: Vec<f32>,
        mut zeros: Vec<f32>,
    ) -> Self {
        let (bits, lowest) =
            (if codes.dtype.has_4_bits() { 4 } else { 8 }, *codes.dtype.range().start());
        let by_line = View::dense(&dims).permute(&[0, 2, 1]);
        let unsigned: Vec<u8> = match &*codes.viewed(&by_line).data {
            Data::Unsigned(own) => own.to_vec(),
            Data::Signed(own) => own.iter().map(|&code| (i64::from(code) - lowest) as u8).collect(),
            _ => by_line.read(&codes.ints()).iter().map(|code| (code - lowest) as u8).collect(),
        };
        zeros.iter_mut().for_each(|zero| *zero -= lowest as f32);
        if zeros.iter().all(|&zero| zero == zeros[0]) {
            zeros.truncate(1);
        }
        let (scales, zeros) =
            (Tensor::float(&[scales.len()], scales), Tensor::float(&[zeros.len()], zeros));
        Self { bytes: pack_lines(&unsigned, dims[1], bits), bits, dims, block, scales, zeros }
    }

    /// The same numbers as `scaled`, which [`Scaled::packs_in`] these `dims`, with one block to a line.
    pub fn of_channels(scaled: &Scaled, dims: [usize; 3]) -> Self {
        let ([outer, length, inner], count) = (dims, scaled.scales.len());
        let first = |line: usize| line / inner * length * inner + line % inner;
        let channels = || (0..outer * inner).map(|line| first(line) / scaled.inner % count);
        let scales = channels().map(|channel| scaled.scales[channel]).collect();
        let zeros = channels().map(|channel| scaled.zeros[channel] as f32).collect();
        Self::pack(&scaled.codes, dims, length, scales, zeros)
    }

    /// The same numbers in rows of `length`, if each row is several whole lines of whole blocks.
    pub fn joined(&self, length: usize) -> Option<Self> {
        let [outer, own, inner] = self.dims;
        let is_whole = own.is_multiple_of(self.block) && (own * self.bits).is_multiple_of(8);
        (inner == 1 && is_whole && length.is_multiple_of(own))
            .then(|| Self { dims: [outer * own / length, length, 1], ..self.clone() })
    }

    pub fn into_tensor(self, dtype: DType, shape: &[usize]) -> Tensor {
        Tensor::new(dtype, shape, Data::Blocked(self))
    }

    pub fn line_count(&self) -> usize {
        self.dims[0] * self.dims[2]
    }

    /// The blocks in a line.
    pub fn blocks(&self) -> usize {
        self.dims[1].div_ceil(self.block)
    }

    pub fn lines(&self) -> Lines<'_> {
        let Data::Unsigned(bytes) = &*self.bytes.data else { unreachable!("codes are in bytes") };
        let (scales, zeros) = (self.scales.floats(), self.zeros.floats());
        Lines { bytes, pitch: bytes.len() / self.line_count(), scales, zeros, of: self }
    }

    /// The real numbers, in row-major order.
    pub fn floats(&self) -> Vec<f32> {
        let ([outer, length, inner], lines) = (self.dims, self.lines());
        let mut values = vec![0.0; outer * length * inner];
        values.chunks_mut(length).enumerate().for_each(|(line, own)| lines.expand(line, own));
        match inner {
            1 => values,
            _ => View::dense(&[outer, inner, length]).permute(&[0, 2, 1]).read(&values),
        }
    }

    /// What `view` selects, if that only transposes a matrix of lines.
    pub fn transposed_by(&self, view: &View) -> Option<Self> {
        let [outer, length, inner] = self.dims;
        let (matrix, dims) = match (outer, inner) {
            (_, 1) => ([outer, length], [1, length, outer]),
            (1, _) => ([length, inner], [inner, length, 1]),
            _ => return None,
        };
        let transposes = View::dense(&matrix).permute(&[1, 0]).simplified() == view.simplified();
        transposes.then(|| Self { dims, ..self.clone() })
    }
}

impl Scaled {
    /// Whether the codes have 4 bits, and no scale changes along a line of those `dims`.
    pub fn packs_in(&self, [outer, length, inner]: [usize; 3]) -> bool {
        let count = self.scales.len();
        let is_steady = count == 1
            || self.inner.is_multiple_of(length * inner)
            || inner.is_multiple_of(count * self.inner);
        self.codes.dtype.has_4_bits() && outer * length * inner > 0 && is_steady
    }
}

impl Lines<'_> {
    /// The first codes of a line, one to a byte.
    pub fn unpack(&self, line: usize, codes: &mut [u8]) {
        unpack(&self.bytes[line * self.pitch..][..self.pitch], self.of.bits, codes);
    }

    /// The scale and the zero point of each block of a line.
    pub fn grids(&self, line: usize) -> impl Iterator<Item = (f32, f32)> + Clone {
        let (blocks, last) = (self.of.blocks(), self.zeros.len() - 1);
        (line * blocks..(line + 1) * blocks)
            .map(move |block| (self.scales[block], self.zeros[block.min(last)]))
    }

    /// The real numbers of a whole line.
    pub fn expand(&self, line: usize, values: &mut [f32]) {
        let mut codes = vec![0; values.len()];
        self.unpack(line, &mut codes);
        let blocks = values.chunks_mut(self.of.block).zip(codes.chunks(self.of.block));
        for ((values, codes), (scale, zero)) in blocks.zip(self.grids(line)) {
            let pairs = values.iter_mut().zip(codes);
            pairs.for_each(|(value, &code)| *value = (f32::from(code) - zero) * scale);
        }
    }
}

/// Fills `codes` with the first numbers of that many bits in `bytes`.
pub fn unpack(bytes: &[u8], bits: usize, codes: &mut [u8]) {
    fn by<const COUNT: usize>(bytes: &[u8], codes: &mut [u8]) {
        let split = |byte: u8| -> [u8; COUNT] {
            std::array::from_fn(|at| byte >> (at * 8 / COUNT) & u8::MAX >> (8 - 8 / COUNT))
        };
        let (whole, rest) = codes.as_chunks_mut::<COUNT>();
        whole.iter_mut().zip(bytes).for_each(|(codes, &byte)| *codes = split(byte));
        if !rest.is_empty() {
            rest.copy_from_slice(&split(bytes[whole.len()])[..rest.len()]);
        }
    }
    match bits {
        2 => by::<4>(bytes, codes),
        4 => by::<2>(bytes, codes),
        _ => by::<1>(bytes, codes),
    }
}

/// Lines of `length` codes, packed as a [`Blocked`] holds them.
pub fn pack_lines(codes: &[u8], length: usize, bits: usize) -> Tensor {
    let join = |own: &[u8]| own.iter().rev().fold(0, |byte, &code| byte << bits | u32::from(code));
    let bytes = codes.chunks(length).flat_map(|line| line.chunks(8 / bits));
    let bytes: Vec<u8> = bytes.map(|own| join(own) as u8).collect();
    Tensor::new(DType::U8, &[bytes.len()], Data::Unsigned(bytes))
}
