//! Choosing blocks and partitions. The estimates only guide that choice, and are never reported.

use super::super::staging::ocm_budget;
use crate::{Config, Epu};

/// Register words left for the epilogue's own values, and for unpacking.
const SPARE_WORDS: usize = 40;
/// Cycles that a typical epilogue takes for one accumulator.
const EPILOGUE_CYCLES: usize = 8;
/// Accumulators to work on at once when more would save little.
const ENOUGH_ACCUMULATORS: usize = 64;
/// Weights from DDR come in about this many blocks, so that little waits for the first or the last.
const BLOCKS_OF_WEIGHTS: usize = 16;

/// The cycles of `[held, depth]` in the cores against `[streamed, depth]` on the bus, with the
/// number of partitions that makes them fewest.
fn mac_cycles(
    config: &Config,
    [streamed, depth, held]: [usize; 3],
    data_bytes: usize,
) -> (usize, usize) {
    let rate = if data_bytes == 1 { config.macs_8bit } else { config.macs_16bit };
    let each = depth.div_ceil(rate.min(config.broadcast_bytes_per_cycle)) + EPILOGUE_CYCLES;
    let cycles =
        |count: usize| held.div_ceil(config.cores() / count) * streamed.div_ceil(count) * each;
    config.partition_counts().map(|count| (cycles(count), count)).min().unwrap_or((0, 1))
}

/// Whether [`matmul_by_columns`](super::matmul_by_columns) looks quicker than
/// [`matmul`](super::super::matmul) for these sizes, and these bytes in an element of the data and
/// of the weights. That takes so few rows that `matmul` would leave most cores idle.
pub fn prefers_columns(
    config: &Config,
    [rows, depth, columns]: [usize; 3],
    [data_bytes, weight_bytes]: [usize; 2],
) -> bool {
    let fewest_cores = config.cores() / config.partition_counts().last().unwrap_or(1);
    let flows = (depth * weight_bytes).div_ceil(4) * columns.div_ceil(config.size);
    let own = mac_cycles(config, [rows, depth, columns], data_bytes).0;
    2 * rows <= fewest_cores
        && own.max(flows * config.row_cycles as usize)
            <= mac_cycles(config, [columns, depth, rows], data_bytes).0
}

/// A product's sizes.
pub(super) struct Sizes {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub data_bytes: usize,
    /// The weights in a word, and in a block with a multiplier of its own.
    pub per_word: usize,
    pub block: usize,
    pub parameters: usize,
    /// The bytes that pass through OCM for each row of data, each column of weights and each sum.
    pub staged: [usize; 3],
}

/// How a product is split into blocks for OCM, and each block among the registers.
pub(super) struct Schedule {
    pub rows: usize,
    pub columns: usize,
    pub partitions: usize,
    /// Weights of a column that are in registers at once.
    pub chunk: usize,
    pub accumulators: usize,
}

impl Sizes {
    pub fn schedule(&self, epu: &Epu) -> Schedule {
        let (config, [for_row, for_column, for_sum]) = (epu.config(), self.staged);
        let partitions_for =
            |rows, columns| mac_cycles(config, [rows, self.depth, columns], self.data_bytes).1;
        let tile = config.cores() / partitions_for(self.rows, self.columns);
        let fits = |rows: usize, columns: usize| {
            rows * for_row + columns * for_column + rows * columns * for_sum <= ocm_budget(epu)
        };
        // Weights cross the link once. Data that does not fit crosses it for each block of them, so
        // those are then as large as they can be.
        let (mut rows, mut columns) = (self.rows, self.columns);
        let few = (columns / BLOCKS_OF_WEIGHTS).max(1).next_multiple_of(tile).min(columns);
        if for_column + for_sum > 0 && fits(rows, few.min(tile)) {
            columns = few;
        }
        while !fits(rows, columns) && rows * columns > 1 {
            let keeps_rows = fits(rows, tile.min(columns)) || rows == 1;
            if columns > 1
                && (keeps_rows || columns * for_column > rows * (for_row + columns * for_sum))
            {
                let half = columns.div_ceil(2);
                columns = if columns > tile { (half / tile).max(1) * tile } else { half };
            } else {
                rows = rows.div_ceil(2);
            }
        }

        // Two chunks are in registers, each with up to as much again for its blocks' numbers.
        let words = epu.free_register_words().saturating_sub(SPARE_WORDS + 2 * self.parameters);
        let most = (words / 8).max(1) * self.per_word;
        let step =
            if self.block <= most && self.block < self.depth { self.block } else { self.per_word };
        let chunks = self.depth.div_ceil(most / step * step);
        Schedule {
            rows,
            columns,
            partitions: partitions_for(rows, columns),
            chunk: self.depth.div_ceil(chunks).next_multiple_of(step),
            accumulators: (words / 12).clamp(1, ENOUGH_ACCUMULATORS),
        }
    }
}
