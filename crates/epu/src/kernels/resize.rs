//! Resizing: each core works out where its output lies in the input, and gathers from there.

use std::ops::Range;

use super::{
    Inlet, Outlet, blocks, expect_shape, pipeline,
    staging::{fit_block, pairs, staged_bytes, volume},
};
use crate::{Element, Epu, Error, Order, Region, Result, Rounding, Shape, Tensor, Tile, Var};

const MAX_SIDE: usize = 1 << 22;
/// Fraction bits of an interpolation weight, and of a value between the two interpolations.
const WEIGHT_BITS: i32 = 24;
const GUARD_BITS: i32 = 14;

/// How an output is made from the inputs around its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest, with halves going up. For [`Sampling::Asymmetric`], the one at or before it.
    Nearest,
    /// The four around it, weighted; within 0.51 of exact. For elements of 8 or 16 bits.
    Bilinear,
}

/// Where output `x` of `m` lies among `n` inputs. The names are ONNX's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// `(x + 1/2) n / m - 1/2`.
    HalfPixel,
    /// `x (n - 1) / (m - 1)`.
    AlignCorners,
    /// `x n / m`.
    Asymmetric,
}

/// Along one axis, output `x` lies at `(x * step + start) / scale`.
#[derive(Clone, Copy)]
struct Axis {
    step: i64,
    start: i64,
    scale: i64,
    inputs: usize,
}

impl Axis {
    fn new(
        inputs: usize,
        outputs: usize,
        interpolation: Interpolation,
        sampling: Sampling,
    ) -> Self {
        let (n, m) = (inputs as i64, outputs as i64);
        let (step, start, scale) = match sampling {
            Sampling::HalfPixel => (2 * n, n - m, 2 * m),
            Sampling::AlignCorners => (2 * (n - 1), 0, 2 * (m - 1).max(1)),
            Sampling::Asymmetric => (n, 0, m),
        };
        let rounds = interpolation == Interpolation::Nearest && sampling != Sampling::Asymmetric;
        Self { step, start: start + if rounds { scale / 2 } else { 0 }, scale, inputs }
    }

    /// The whole part of an output's place, and what is left over in units of `1 / scale`.
    fn place(self, output: usize) -> (i64, i64) {
        let scaled = output as i64 * self.step + self.start;
        (scaled.div_euclid(self.scale), scaled.rem_euclid(self.scale))
    }

    fn inputs_for(self, outputs: &Range<usize>) -> Range<usize> {
        let inside = |place: i64| place.clamp(0, self.inputs as i64 - 1) as usize;
        inside(self.place(outputs.start).0)..inside(self.place(outputs.end - 1).0 + 1) + 1
    }

    fn most_inputs_for(self, outputs: usize) -> usize {
        self.inputs.min(((outputs as i64 - 1) * self.step / self.scale) as usize + 3)
    }

    /// For cores that stand for the outputs `first + coordinate`: the place among the `held` inputs
    /// of the one at or before, and the remainder.
    fn locate(self, coordinate: &Var, first: usize, held: &Range<usize>) -> (Var, Var) {
        let (whole, rest) = self.place(first);
        let scaled = coordinate * self.step as i32 + rest as i32;
        let further = &scaled / self.scale as i32;
        let rest = scaled - &further * self.scale as i32;
        (further + (whole - held.start as i64) as i32, rest)
    }
}

/// Resizes each channel of `input` to the rows and columns of `output`.
#[track_caller]
pub fn resize<T: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<T>,
    interpolation: Interpolation,
    sampling: Sampling,
) -> Result<()> {
    let _scope = epu.scope("resize");
    let ([batches, channels, height, width], [.., rows, cols]) = (input.shape(), output.shape());
    expect_shape("the output", output.shape(), [batches, channels, rows, cols])?;
    if [height, width, rows, cols].iter().any(|side| !(1..=MAX_SIDE).contains(side)) {
        return Err(Error::argument(format!("resizing takes sides from 1 to {MAX_SIDE}")));
    }
    if interpolation == Interpolation::Bilinear && size_of::<T>() > 2 {
        return Err(Error::argument("bilinear resizing takes elements of 8 or 16 bits"));
    }
    let axes =
        [(height, rows), (width, cols)].map(|(n, m)| Axis::new(n, m, interpolation, sampling));
    let read = |[batches, channels, rows, cols]: Shape| {
        batches * channels * axes[0].most_inputs_for(rows) * axes[1].most_inputs_for(cols)
    };
    let bytes = |block| read(block) * staged_bytes(input) + volume(block) * staged_bytes(output);
    let block = fit_block(epu, output.shape(), epu.config().size, bytes);
    let (mut inlet, mut outlet) = (Inlet::new(epu, read(block)), Outlet::new(epu, volume(block)));
    let request = |[batches, channels, rows, cols]: &Region| {
        let held = [axes[0].inputs_for(rows), axes[1].inputs_for(cols)];
        let region = [batches.clone(), channels.clone(), held[0].clone(), held[1].clone()];
        Ok((inlet.request(&input.region(region)?)?, held))
    };
    let coordinates = [epu.row(), epu.col()];
    pipeline(blocks(output.shape(), block), request, |region, (source, held)| {
        let part = output.region(region.clone())?;
        let target = outlet.open(&part)?;
        let [batches, channels, rows, cols] = part.shape();
        for tile in epu.tiles([1, 1, rows, cols], Order::ChannelRowCol) {
            let firsts = [region[2].start + tile.row, region[3].start + tile.col];
            let located =
                [0, 1].map(|axis| axes[axis].locate(&coordinates[axis], firsts[axis], &held[axis]));
            let taps = Taps::new(located, axes, [held[0].len(), held[1].len()], interpolation);
            let gather = |&(batch, channel): &(usize, usize)| -> Result<Vec<Var<T>>> {
                let plane = source.slice(0, batch..batch + 1)?.slice(1, channel..channel + 1)?;
                taps.indices.iter().map(|index| epu.gather(&plane, index)).collect()
            };
            pipeline(pairs(0..batches, 0..channels), gather, |(batch, channel), values| {
                epu.write(&target, Tile { batch, channel, ..tile }, &taps.blend(values))
            })?;
        }
        outlet.close(&target, &part)
    })
}

/// What each core gathers from every channel, and how it weighs them.
struct Taps {
    indices: Vec<Var>,
    /// Of the later row and the later column; none for the nearest.
    weights: Option<[Var; 2]>,
}

impl Taps {
    fn new(
        located: [(Var, Var); 2],
        axes: [Axis; 2],
        held: [usize; 2],
        interpolation: Interpolation,
    ) -> Self {
        let blends = interpolation == Interpolation::Bilinear;
        // Clamping repeats the edge, and keeps cores past a ragged edge within the block.
        let [rows, cols] = [0, 1].map(|axis| {
            let (before, last) = (&located[axis].0, held[axis] as i32 - 1);
            let mut places = vec![before.clamp(0, last)];
            places.extend(blends.then(|| (before + 1).clamp(0, last)));
            places
        });
        let rows: Vec<Var> = rows.into_iter().map(|row| row * held[1] as i32).collect();
        let weight =
            |axis: usize| located[axis].1.fixed_div(axes[axis].scale as i32, WEIGHT_BITS as u32);
        Self {
            indices: pairs(rows.iter(), cols.iter()).map(|(row, col)| row + col).collect(),
            weights: blends.then(|| [0, 1].map(weight)),
        }
    }

    fn blend<T: Element>(&self, mut values: Vec<Var<T>>) -> Var<T> {
        let Some([down, across]) = &self.weights else { return values.swap_remove(0) };
        let values: Vec<Var> = values.into_iter().map(Var::widen).collect();
        let [top, bottom] = [0, 2].map(|left| {
            let rise = &values[left + 1] - &values[left];
            (&values[left] << GUARD_BITS)
                + rise.mul_shift(across, WEIGHT_BITS - GUARD_BITS, Rounding::HalfUp)
        });
        let value = (bottom - &top).mul_shift(down, WEIGHT_BITS, Rounding::HalfUp) + top;
        value.mul_shift(1, GUARD_BITS, Rounding::HalfUp).cast()
    }
}
