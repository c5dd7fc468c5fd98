//! The inner loops, which keep a block of sums in registers through one chunk.

use std::array;

use corefield_graph::graph::{Clamp, Fold};
use corefield_myriad::{Buffer, Lane, Reg, Shave};

use super::{
    Combine, Tile, TiledWindows, Windows,
    staging::Staging,
    tiling::{BLOCK_FILTERS, BLOCK_VECTORS},
};
use crate::kernels::parts;

/// The vectors that go through a depthwise window together, each hiding the others' latencies.
const TOGETHER: usize = 8;

/// A chunk's place in its tile, which decides what is done with its sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ending {
    /// The bias is added, where later chunks add the sums so far.
    pub is_first: bool,
    /// The factor and the clamp are applied.
    pub is_last: bool,
}

/// One chunk of a product, for some filters and one or two vectors. Each buffer starts at the
/// block's own part of it.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T, const N: usize> {
    pub kernel: &'a Windows,
    pub filters: usize,
    pub vectors: usize,
    /// Where each term's input lies.
    pub offsets: &'a [usize],
    pub inputs: [Buffer<T>; BLOCK_VECTORS],
    /// `[filters, terms]`.
    pub weights: Buffer<T>,
    pub biases: [Buffer<T>; BLOCK_VECTORS],
    pub sums: Buffer<T>,
    /// The elements from one filter's sums to the next one's.
    pub pitch: usize,
    pub ending: Ending,
}

impl<T: Lane, const N: usize> Block<'_, T, N> {
    /// The loop is software-pipelined: each turn loads the operands of the next.
    pub fn issue(&self, shave: &mut Shave) {
        let Self { filters, vectors, offsets, inputs, weights, .. } = *self;
        let zero = Reg::<T, N>::splat(T::narrow(0.0));
        let mut sums = [[zero; BLOCK_FILTERS]; BLOCK_VECTORS];
        let (mut next, mut factors) = ([zero; BLOCK_VECTORS], [zero; BLOCK_FILTERS]);
        let weight = |shave: &mut Shave, filter: usize, term: usize| {
            shave.load::<T, 1>(weights, filter * offsets.len() + term).broadcast(0)
        };
        for vector in 0..vectors {
            next[vector] = shave.load(inputs[vector], offsets[0]);
        }
        for (filter, factor) in factors[..filters].iter_mut().enumerate() {
            *factor = weight(shave, filter, 0);
        }
        for following in 1..=offsets.len() {
            let (x, offset) = (next, offsets.get(following));
            if let Some(&offset) = offset {
                for vector in 0..vectors {
                    next[vector] = shave.load(inputs[vector], offset);
                }
            }
            for (filter, factor) in factors[..filters].iter_mut().enumerate() {
                for (sums, &x) in sums.iter_mut().zip(&x[..vectors]) {
                    sums[filter] = shave.add_product(sums[filter], *factor, x);
                }
                if offset.is_some() {
                    *factor = weight(shave, filter, following);
                }
            }
            shave.loop_back();
        }
        for (vector, sums) in sums[..vectors].iter_mut().enumerate() {
            let bias = |shave: &mut Shave, filter: usize| match self.kernel.has_column_bias {
                true => shave.load(self.biases[vector], 0),
                false => shave.load::<T, 1>(self.biases[vector], filter).broadcast(0),
            };
            let to = (self.sums.slice(vector * N..), self.pitch);
            finish(shave, self.kernel, self.ending, &mut sums[..filters], to, bias);
        }
    }

    /// Other hosts issue every operation.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn compute_in_bulk(&self, _: &mut corefield_myriad::OwnSlice, _: bool) -> bool {
        false
    }
}

/// Joins a term to the result so far.
#[inline(always)]
fn join<T: Lane, const N: usize>(
    shave: &mut Shave,
    combine: Combine,
    so_far: Reg<T, N>,
    term: Reg<T, N>,
) -> Reg<T, N> {
    let Combine::Fold { fold: fold @ (Fold::Max | Fold::Min), keeps_nan } = combine else {
        return shave.add(so_far, term);
    };
    // Both give their second operand if either is NaN.
    let best = if fold == Fold::Max { shave.max(term, so_far) } else { shave.min(term, so_far) };
    if !(keeps_nan && T::IS_FLOAT) {
        return best;
    }
    let [zero, below] = [0.0, -1.0].map(|number| Reg::splat(T::narrow(number)));
    let raised = shave.max(zero, term);
    let is_number = shave.less(below, raised);
    shave.select(is_number, best, term)
}

/// Joins a chunk's results to the tile's, which lie `pitch` apart. Each stage is done for all the
/// results before the next, so that none waits for the one before it.
#[inline(always)]
fn finish<T: Lane, const N: usize>(
    shave: &mut Shave,
    kernel: &Windows,
    Ending { is_first, is_last }: Ending,
    results: &mut [Reg<T, N>],
    (sums, pitch): (Buffer<T>, usize),
    bias: impl Fn(&mut Shave, usize) -> Reg<T, N>,
) {
    if !is_first || kernel.bias.is_some() {
        let mut earlier = [results[0]; TOGETHER];
        for (index, earlier) in earlier[..results.len()].iter_mut().enumerate() {
            *earlier = if is_first { bias(shave, index) } else { shave.load(sums, index * pitch) };
        }
        for (result, earlier) in results.iter_mut().zip(earlier) {
            *result = join(shave, kernel.combine, earlier, *result);
        }
    }
    let Clamp { low, high } = kernel.clamp;
    let [factor, least, most] = [kernel.factor, low, high].map(|own| Reg::splat(T::narrow(own)));
    if is_last && kernel.factor != 1.0 {
        results.iter_mut().for_each(|result| *result = shave.mul(*result, factor));
    }
    if is_last && low > f64::NEG_INFINITY {
        results.iter_mut().for_each(|result| *result = shave.max(least, *result));
    }
    if is_last && high < f64::INFINITY {
        results.iter_mut().for_each(|result| *result = shave.min(most, *result));
    }
    for (index, &result) in results.iter().enumerate() {
        shave.store(sums, index * pitch, result);
    }
}

impl<T: Lane, const N: usize> TiledWindows<T, N> {
    /// One chunk of a tile in which each output plane has its own input plane.
    pub(super) fn fold_planes(
        &self,
        shave: &mut Shave,
        tile: &Tile<T>,
        (input, staging, offsets): (Buffer<T>, &Staging, &[usize]),
        ending: Ending,
    ) {
        let (kernel, per_plane) = (&self.kernel, tile.outputs[0].len() * tile.across);
        let neutral = Reg::<T, N>::splat(T::narrow(kernel.neutral()));
        for group in parts(0..tile.filters.len() * per_plane, TOGETHER) {
            let planes: [usize; TOGETHER] = array::from_fn(|at| (group.start + at) / per_plane);
            let corners: [usize; TOGETHER] = array::from_fn(|at| {
                let vector = (group.start + at) % per_plane;
                planes[at] * staging.plane()
                    + staging.corner(vector / tile.across, vector % tile.across * N)
            });
            let [mut results, mut terms, mut factors] = [[neutral; TOGETHER]; 3];
            for (tap, offset) in offsets.iter().enumerate() {
                for at in 0..group.len() {
                    terms[at] = shave.load(input, corners[at] + offset);
                    if kernel.weights.is_some() {
                        let weight = planes[at] * offsets.len() + tap;
                        factors[at] = shave.load::<T, 1>(tile.weights, weight).broadcast(0);
                    }
                }
                for at in 0..group.len() {
                    results[at] = match kernel.weights {
                        Some(_) => shave.add_product(results[at], factors[at], terms[at]),
                        None => join(shave, kernel.combine, results[at], terms[at]),
                    };
                }
                shave.loop_back();
            }
            let bias = |shave: &mut Shave, at: usize| {
                shave.load::<T, 1>(tile.bias, planes[at]).broadcast(0)
            };
            let to = (tile.sums.slice(group.start * N..), N);
            finish(shave, kernel, ending, &mut results[..group.len()], to, bias);
        }
    }
}
