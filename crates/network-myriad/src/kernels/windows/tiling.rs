//! The sizes of tiles and chunks.
//!
//! A SHAVE's CMX is cut in thirds: for the input, for the weights and for the sums. On both chips
//! a third is one RAM tile, so the three streams do not share a port.
//!
//! A product streams its weights past four vectors of outputs at a time. That reuses a weight less
//! than CMX would allow, but it is how the measured layers behave: they pass 60 GFLOPS nowhere, and
//! gain little from the last SHAVEs, as if DDR were saturated. [`TILE_VECTORS`] and [`MOST_TERMS`]
//! were chosen to fit GoogLeNet's times.

use std::fmt;

use super::{Combine, Windows, staging::Staging};
use crate::kernels::{Resources, even_part};

/// A product keeps the sums of this many filters for this many vectors in registers.
pub(super) const BLOCK_FILTERS: usize = 8;
pub(super) const BLOCK_VECTORS: usize = 2;
/// The vectors of outputs that share one pass over a product's weights.
const TILE_VECTORS: usize = 4;
/// A chunk's terms are added up from zero, so that fp16 does not round each to a long sum's step.
const MOST_TERMS: usize = 64;
/// Fewer outputs than this are not worth a SHAVE of their own.
const LEAST_TILE: usize = 64;

/// The lengths of a chunk of a tile. Pairs are rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub channels: usize,
    pub outputs: [usize; 2],
    pub taps: [usize; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    /// The output planes in a tile.
    pub(super) filters: usize,
    /// Those whose weights for one chunk are in CMX together.
    pub(super) filters_at_once: usize,
    pub(super) chunk: Shape,
    /// In bytes.
    pub(super) third: usize,
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} px x {} ch", self.chunk.outputs.iter().product::<usize>(), self.filters)
    }
}

impl Tiling {
    pub fn new(kernel: &Windows, resources: Resources) -> Self {
        let (storage, [down, across]) = (kernel.output.storage, kernel.slides);
        let (third, lanes) = (resources.cmx_bytes / 3 / 16 * 16, storage.lanes());
        let (room, is_across) =
            (third / storage.bytes(), kernel.combine == Combine::AcrossChannels);
        let tap_columns = even_part(across.kernel, MOST_TERMS);
        let taps = [even_part(down.kernel, MOST_TERMS / tap_columns), tap_columns];
        let columns =
            |most: usize| even_part(across.output, most).next_multiple_of(lanes).min(across.output);
        let mut chunk = if is_across {
            // With less than a block of filters, there is little to reuse, and the tile is longer.
            let vectors = TILE_VECTORS * BLOCK_FILTERS.div_ceil(kernel.filters);
            let rows = even_part(down.output, vectors / across.output.div_ceil(lanes));
            let channels = even_part(kernel.channels, MOST_TERMS / (taps[0] * taps[1]));
            Shape { channels, outputs: [rows, columns(vectors * lanes)], taps }
        } else {
            let plane = down.output * across.output;
            let all = kernel.images * kernel.filters * plane;
            let share = all.div_ceil(resources.shaves).max(LEAST_TILE / taps[1]).max(lanes);
            let rows = even_part(down.output, share.div_ceil(across.output));
            let channels = even_part(kernel.filters, share.div_ceil(plane));
            Shape { channels, outputs: [rows, columns(share)], taps }
        };

        // Each filter has its sums and a bias, and a bias for each column takes as much as one more.
        let sums = |chunk: Shape| chunk.outputs[0] * chunk.outputs[1].next_multiple_of(lanes) + 1;
        let terms = |chunk: Shape| chunk.channels * chunk.taps[0] * chunk.taps[1];
        let fits = |chunk: Shape| {
            let planes = if is_across { 2 } else { chunk.channels };
            let weights = if kernel.weights.is_some() { terms(chunk) } else { 0 };
            Staging::new(kernel, chunk).elements().max(planes * sums(chunk)).max(weights) <= room
        };
        while !fits(chunk) {
            // This ends, since the least slice has room for one output under one tap.
            let Shape { channels, outputs: [rows, columns], taps: [tap_rows, tap_columns] } =
                &mut chunk;
            match [channels, rows].into_iter().find(|size| **size > 1) {
                Some(size) => *size = size.div_ceil(2),
                None if *columns > lanes => *columns = columns.div_ceil(2).next_multiple_of(lanes),
                None if *tap_rows > 1 => *tap_rows = tap_rows.div_ceil(2),
                None if *tap_columns > 1 => *tap_columns = tap_columns.div_ceil(2),
                None => *columns = columns.div_ceil(2),
            }
        }
        let mut tiling =
            Self { filters: chunk.channels, filters_at_once: chunk.channels, chunk, third };
        if is_across {
            let whole_blocks = |most: usize| {
                if most < BLOCK_FILTERS { most } else { most / BLOCK_FILTERS * BLOCK_FILTERS }
            };
            tiling.filters_at_once = whole_blocks(room / terms(chunk));
            let most = whole_blocks(room / sums(chunk) - 1).min(kernel.filters);
            // The filters are split only to give work to SHAVEs that would have none, since each
            // part loads the same input.
            let rounds = |&filters: &usize| {
                Self { filters, ..tiling }.tiles(kernel).div_ceil(resources.shaves)
            };
            let sizes = (BLOCK_FILTERS..most).step_by(BLOCK_FILTERS).chain([most]);
            tiling.filters = sizes.min_by_key(rounds).unwrap_or(most);
        }
        tiling
    }

    pub(super) fn tiles(&self, kernel: &Windows) -> usize {
        let [rows, columns] =
            [0, 1].map(|axis| kernel.slides[axis].output.div_ceil(self.chunk.outputs[axis]));
        kernel.images * kernel.filters.div_ceil(self.filters) * rows * columns
    }
}
