//! Convolutions, matrix products, pools and folds: all that slides a window over planes.
//!
//! A tile is some rows and columns of some output planes, and its sums stay in CMX until they are
//! whole. Their terms come in *chunks*: some channels of the input under some taps of the window.
//! A vector holds neighbouring outputs of one row, so a row wastes the rest of its last vector.

mod block;
#[cfg(target_arch = "x86_64")]
mod bulk;
mod staging;
mod tiling;

use std::{marker::PhantomData, ops::Range};

use corefield_graph::{
    graph::{Clamp, Fold, Slide},
    view::View,
};
use corefield_myriad::{Buffer, Lane, Routines, Shave};
pub(super) use tiling::Tiling;

use self::{
    block::{Block, Ending},
    staging::Staging,
    tiling::{BLOCK_FILTERS, BLOCK_VECTORS, Shape},
};
use super::{Ddr, Tiled, dma::Descriptors, parts, take_part};
use crate::storage::Stored;

/// What becomes of the elements under a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Combine {
    /// Each output plane is a weighted sum over all the channels of its image.
    AcrossChannels,
    /// Each output plane is a weighted sum over its own channel.
    Depthwise,
    /// Each output plane is a fold over its own channel. A maximum may ignore NaN, or keep it.
    Fold { fold: Fold, keeps_nan: bool },
}

/// From `[images, channels, rows, columns]` to `[images, filters, rows, columns]`. All its tensors
/// have one element type.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    pub combine: Combine,
    pub images: usize,
    pub channels: usize,
    pub filters: usize,
    pub slides: [Slide; 2],
    pub data: Stored,
    /// `[sets, filters, channels or 1, rows, columns]`. The images take the sets in turn.
    pub weights: Option<Stored>,
    pub weight_sets: usize,
    /// `[sets, filters]`, or with `has_column_bias` one for each column.
    pub bias: Option<Stored>,
    pub has_column_bias: bool,
    /// Multiplies each result of a fold, before the clamp.
    pub factor: f64,
    pub clamp: Clamp,
    pub output: Stored,
}

impl Windows {
    /// The multiply-adds that it needs, without those wasted on the ends of rows.
    pub fn macs(&self) -> u64 {
        let channels = match self.combine {
            Combine::AcrossChannels => self.channels,
            Combine::Depthwise => 1,
            Combine::Fold { .. } => 0,
        };
        let sizes = self.slides.iter().flat_map(|slide| [slide.output, slide.kernel]);
        sizes.chain([self.images, self.filters, channels]).map(|size| size as u64).product()
    }

    /// The padding, which changes no result.
    fn neutral(&self) -> f64 {
        match self.combine {
            Combine::Fold { fold: Fold::Max, .. } => f64::NEG_INFINITY,
            Combine::Fold { fold: Fold::Min, .. } => f64::INFINITY,
            _ => 0.0,
        }
    }

    pub(super) fn tiled<T, const N: usize>(self, tiling: Tiling) -> TiledWindows<T, N> {
        let (routines, passes) = Default::default();
        TiledWindows { kernel: self, tiling, routines, passes, lane: PhantomData }
    }
}

/// All that decides the operations of a routine, within one kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Routine {
    Fill(usize),
    Deinterleave(Shape),
    Block { chunk: Shape, filters: usize, vectors: usize, ending: Ending },
    Planes { chunk: Shape, ending: Ending },
}

/// The kernel for vectors of `N` lanes of `T`.
pub(super) struct TiledWindows<T, const N: usize> {
    kernel: Windows,
    tiling: Tiling,
    routines: Routines<Routine>,
    /// The routines that call the blocks of a chunk: for its shape, the first and the last of its
    /// filters and the number in the tile, and its ending.
    passes: Routines<(Shape, [usize; 3], Ending)>,
    lane: PhantomData<T>,
}

/// One tile, and its buffers in CMX.
struct Tile<T> {
    image: usize,
    filters: Range<usize>,
    /// Its rows and its columns.
    outputs: [Range<usize>; 2],
    /// The vectors in one of its rows.
    across: usize,
    input: Buffer<T>,
    weights: Buffer<T>,
    bias: Buffer<T>,
    /// `[filters, rows, vectors]`.
    sums: Buffer<T>,
}

/// One chunk of a tile's terms.
struct Chunk {
    channels: Range<usize>,
    taps: [Range<usize>; 2],
    ending: Ending,
}

impl<T: Lane, const N: usize> Tiled for TiledWindows<T, N> {
    fn tiles(&self) -> usize {
        self.tiling.tiles(&self.kernel)
    }

    async fn run_tile(&self, shave: &mut Shave, ddr: &Ddr, cmx: Buffer<u8>, mut number: usize) {
        let (kernel, Tiling { filters, chunk: most, .. }) = (&self.kernel, self.tiling);
        let [down, across] = kernel.slides;
        let columns = take_part(&mut number, across.output, most.outputs[1]);
        let rows = take_part(&mut number, down.output, most.outputs[0]);
        let filters = take_part(&mut number, kernel.filters, filters);
        let third = |index: usize| {
            cmx.slice(index * self.tiling.third..(index + 1) * self.tiling.third).cast::<T>()
        };
        let vectors = columns.len().div_ceil(N);
        let sums = filters.len() * rows.len() * vectors * N;
        let tile = Tile {
            image: number,
            filters,
            outputs: [rows, columns],
            across: vectors,
            input: third(0),
            weights: third(1),
            sums: third(2).slice(..sums),
            bias: third(2).slice(sums..),
        };

        let is_across = kernel.combine == Combine::AcrossChannels;
        let channels = if is_across { 0..kernel.channels } else { tile.filters.clone() };
        for own in parts(channels.clone(), most.channels) {
            for tap_rows in parts(0..down.kernel, most.taps[0]) {
                for tap_columns in parts(0..across.kernel, most.taps[1]) {
                    let ending = Ending {
                        is_first: (own.start, tap_rows.start, tap_columns.start)
                            == (channels.start, 0, 0),
                        is_last: (own.end, tap_rows.end, tap_columns.end)
                            == (channels.end, down.kernel, across.kernel),
                    };
                    let chunk = Chunk {
                        channels: own.clone(),
                        taps: [tap_rows.clone(), tap_columns],
                        ending,
                    };
                    self.add_chunk(shave, ddr, &tile, &chunk).await;
                }
            }
        }

        let ([rows, columns], filters) = (&tile.outputs, &tile.filters);
        let all = View::dense(&[kernel.images, kernel.filters, down.output, across.output]);
        let to = cut(all, [&(tile.image..tile.image + 1), filters, rows, columns]);
        let from =
            View::dense(&[1, filters.len(), rows.len(), vectors * N]).slice(3, 0, columns.len(), 1);
        let mut stores = Descriptors::default();
        stores.add(size_of::<T>(), (tile.sums.cast(), from), (kernel.output.locate(ddr), to));
        stores.run(shave).await;
    }
}

fn cut<const RANK: usize>(view: View, ranges: [&Range<usize>; RANK]) -> View {
    let ranges = ranges.into_iter().enumerate();
    ranges.fold(view, |view, (axis, range)| view.slice(axis, range.start, range.len(), 1))
}

/// Adds the descriptors that bring a view of `from` to the start of `to`, without gaps.
#[track_caller]
fn fetch<T: Lane>(loads: &mut Descriptors, from: Buffer<u8>, view: View, to: Buffer<T>) {
    let dense = View::dense(&view.dims);
    loads.add(size_of::<T>(), (from, view), (to.cast(), dense));
}

impl<T: Lane, const N: usize> TiledWindows<T, N> {
    /// Loads the chunk's input once, and streams the weights of the tile's filters past it.
    async fn add_chunk(&self, shave: &mut Shave, ddr: &Ddr, tile: &Tile<T>, chunk: &Chunk) {
        let kernel = &self.kernel;
        let shape = Shape {
            channels: chunk.channels.len(),
            outputs: tile.outputs.each_ref().map(Range::len),
            taps: chunk.taps.each_ref().map(Range::len),
        };
        let (staging, mut loads) = (Staging::new(kernel, shape), Descriptors::default());
        self.fetch_input(shave, ddr, &mut loads, tile, chunk, &staging);
        let set = tile.image % kernel.weight_sets;
        if let Some(bias) = kernel.bias.filter(|_| chunk.ending.is_first) {
            let (offset, count) = match kernel.has_column_bias {
                true => (tile.outputs[1].start, tile.outputs[1].len()),
                false => (set * kernel.filters + tile.filters.start, tile.filters.len()),
            };
            fetch(
                &mut loads,
                bias.locate(ddr),
                View { offset, ..View::dense(&[count]) },
                tile.bias,
            );
        }

        let (is_across, mut input) = (kernel.combine == Combine::AcrossChannels, None);
        let offsets = staging.offsets(if is_across { shape.channels } else { 1 });
        for filters in parts(tile.filters.clone(), self.tiling.filters_at_once) {
            if let Some(weights) = kernel.weights {
                let (depth, channels) =
                    if is_across { (kernel.channels, &chunk.channels) } else { (1, &(0..1)) };
                let ([down, across], [tap_rows, tap_columns]) = (kernel.slides, &chunk.taps);
                let all = View::dense(&[
                    kernel.weight_sets,
                    kernel.filters,
                    depth,
                    down.kernel,
                    across.kernel,
                ]);
                let view = cut(all, [&(set..set + 1), &filters, channels, tap_rows, tap_columns]);
                fetch(&mut loads, weights.locate(ddr), view, tile.weights);
            }
            std::mem::take(&mut loads).run(shave).await;
            let input =
                *input.get_or_insert_with(|| self.deinterleave(shave, tile.input, &staging));
            if is_across {
                let own = filters.start - tile.filters.start..filters.end - tile.filters.start;
                let (ending, all) = (chunk.ending, tile.filters.len());
                let key = (shape, [own.start, own.end, all], ending);
                let work = |shave: &mut Shave| {
                    self.multiply(shave, tile, own, (input, &staging, &offsets), ending);
                };
                shave.routine(&self.passes, key, [], work, |_| false);
            } else {
                let routine = Routine::Planes { chunk: shape, ending: chunk.ending };
                let work = |shave: &mut Shave| {
                    self.fold_planes(shave, tile, (input, &staging, &offsets), chunk.ending);
                };
                shave.routine(&self.routines, routine, [], work, |_| false);
            }
        }
    }

    /// Adds a chunk's products for some of the tile's filters, whose weights are in CMX.
    fn multiply(
        &self,
        shave: &mut Shave,
        tile: &Tile<T>,
        filters: Range<usize>,
        (input, staging, offsets): (Buffer<T>, &Staging, &[usize]),
        ending: Ending,
    ) {
        let (kernel, is_fused) = (&self.kernel, shave.is_fused());
        let plane = tile.outputs[0].len() * tile.across;
        for own in parts(filters.clone(), BLOCK_FILTERS) {
            for vectors in parts(0..plane, BLOCK_VECTORS) {
                let both = [vectors.start, vectors.end - 1];
                let bias_at = |vector: usize| match kernel.has_column_bias {
                    true => vector % tile.across * N,
                    false => own.start,
                };
                let block = Block::<T, N> {
                    kernel,
                    filters: own.len(),
                    vectors: vectors.len(),
                    offsets,
                    inputs: both.map(|at| {
                        input.slice(staging.corner(at / tile.across, at % tile.across * N)..)
                    }),
                    weights: tile.weights.slice((own.start - filters.start) * offsets.len()..),
                    biases: both.map(|at| tile.bias.slice(bias_at(at)..)),
                    sums: tile.sums.slice((own.start * plane + vectors.start) * N..),
                    pitch: plane * N,
                    ending,
                };
                let Block {
                    filters, vectors, inputs: [a, b], weights, biases: [c, d], sums, ..
                } = block;
                let routine = Routine::Block { chunk: staging.shape, filters, vectors, ending };
                let buffers = [a, b, weights, c, d, sums].map(Buffer::cast);
                shave.routine(
                    &self.routines,
                    routine,
                    buffers,
                    |shave| block.issue(shave),
                    |cmx| block.compute_in_bulk(cmx, is_fused),
                );
            }
        }
    }
}
