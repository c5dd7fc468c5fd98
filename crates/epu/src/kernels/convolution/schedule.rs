//! Choosing blocks and partitions. The estimates only guide that choice, and are never reported.

use std::ops::Range;

use super::super::staging::{pairs, piece_lengths, pieces, window_span};
use crate::{Config, Window};

/// Register words left for the epilogue's own values.
const EPILOGUE_WORDS: usize = 32;
/// Cycles that a typical epilogue takes for one accumulator.
const EPILOGUE_CYCLES: usize = 8;
/// Accumulators to work on at once when more would save no flows.
const ENOUGH_ACCUMULATORS: usize = 64;

/// A convolution's sizes. Channels and filters are those of one group.
pub(super) struct Sizes<'a> {
    pub config: &'a Config,
    pub window: Window,
    pub batches: usize,
    pub groups: usize,
    pub channels: usize,
    pub filters: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub parameters: usize,
    pub element_bytes: usize,
    pub accumulator_words: usize,
    /// For the input, weights, parameters and output: an element's bytes if it is in DDR, or 0.
    pub ddr_bytes: [usize; 4],
    pub free_words: usize,
    pub free_ocm: usize,
}

/// The size of a block. A block of several groups holds all of their filters.
#[derive(Clone, Copy)]
pub(super) struct BlockSize {
    groups: usize,
    filters: usize,
    output: [usize; 2],
}

/// How a convolution is split into blocks for OCM, and each block among the registers.
pub(super) struct Schedule {
    pub block: BlockSize,
    pub partitions: usize,
    /// Elements of a patch that are in registers at once.
    pub chunk: usize,
    /// Accumulators in registers at once.
    pub accumulators: usize,
    /// Whether the weights stay in OCM while the input passes, rather than the other way round.
    weights_stay: bool,
    pub cycles: f64,
}

#[derive(Clone)]
pub(super) struct Block {
    pub batch: usize,
    pub groups: Range<usize>,
    pub filters: Range<usize>,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Sizes<'_> {
    pub fn patch(&self) -> usize {
        self.channels * self.window.size[0] * self.window.size[1]
    }

    /// The elements in a block of the input, weights, parameters and output.
    pub fn elements(&self, block: BlockSize) -> [usize; 4] {
        let span =
            |axis: usize| window_span(&self.window, axis, block.output[axis]).min(self.input[axis]);
        let filters = block.groups * block.filters;
        [
            block.groups * self.channels * span(0) * span(1),
            filters * self.patch(),
            filters * self.parameters,
            filters * block.output[0] * block.output[1],
        ]
    }

    /// The schedule that looks quickest, or if none fits the smallest, whose run reports that.
    pub fn schedule(&self) -> Schedule {
        let ([rows, cols], filters) = (self.output, self.filters);
        let by_channel = (piece_lengths(self.groups).map(|groups| (groups, filters)))
            .chain(piece_lengths(filters).skip(1).map(|filters| (1, filters)));
        let by_place = (piece_lengths(rows).map(|rows| [rows, cols]))
            .chain(piece_lengths(cols).skip(1).map(|cols| [1, cols]));
        let candidates = pairs(by_channel, by_place).map(|((groups, filters), output)| BlockSize {
            groups,
            filters,
            output,
        });
        let all_in_ocm = self.ddr_bytes == [0; 4];
        let partition_counts: Vec<usize> = self.config.partition_counts().collect();
        let mut best: Option<Schedule> = None;
        for block in candidates
            .take(if all_in_ocm { 1 } else { usize::MAX })
            .filter(|&block| self.fits(block))
        {
            for &partitions in &partition_counts {
                let schedule = self.estimate(block, partitions);
                // Fewer blocks and partitions come first, and are simpler, so they win near ties.
                if best.as_ref().is_none_or(|best| schedule.cycles < 0.99 * best.cycles) {
                    best = Some(schedule);
                }
            }
        }
        best.unwrap_or_else(|| {
            self.estimate(BlockSize { groups: 1, filters: 1, output: [1, 1] }, 1)
        })
    }

    /// How many blocks there are along groups, filters, and batches and positions together.
    fn counts(&self, block: BlockSize) -> [usize; 3] {
        let places =
            self.output[0].div_ceil(block.output[0]) * self.output[1].div_ceil(block.output[1]);
        [
            self.groups.div_ceil(block.groups),
            self.filters.div_ceil(block.filters),
            self.batches * places,
        ]
    }

    fn fits(&self, block: BlockSize) -> bool {
        let [groups, filters, places] = self.counts(block);
        let blocks =
            [groups * places, groups * filters, groups * filters, groups * filters * places];
        let elements = self.elements(block);
        let bytes =
            |operand: usize| elements[operand] * self.ddr_bytes[operand] * blocks[operand].min(2);
        (0..4).map(bytes).sum::<usize>() <= self.free_ocm
    }

    /// Shares the registers between two chunks of patches and the accumulators.
    fn share_registers(&self) -> (usize, usize) {
        let spare = (self.free_words / 4).min(EPILOGUE_WORDS) + self.parameters + 2;
        let words = self.free_words.saturating_sub(spare);
        let (patch, per_word) = (self.patch(), 4 / self.element_bytes);
        let (chunk, most) = if patch.div_ceil(per_word) <= words / 3 {
            (patch, ENOUGH_ACCUMULATORS)
        } else {
            let chunks = patch.div_ceil((words / 8).max(1) * 2 * per_word);
            (patch.div_ceil(chunks).next_multiple_of(2 * per_word), usize::MAX)
        };
        let left = words.saturating_sub(2 * chunk.div_ceil(per_word));
        (chunk, (left / self.accumulator_words).clamp(1, most))
    }

    fn estimate(&self, block: BlockSize, partitions: usize) -> Schedule {
        let (config, patch) = (self.config, self.patch());
        let (chunk, accumulators) = self.share_registers();
        let positions = block.output[0] * block.output[1];
        let tiles = positions.div_ceil(config.cores() / partitions) as f64;
        let flow = (positions.div_ceil(config.size) as f64).max(tiles) * config.row_cycles as f64;
        let sums = block.filters.div_ceil(partitions);
        let rate = if self.element_bytes == 1 { config.macs_8bit } else { config.macs_16bit };
        let per_sum = patch.div_ceil(rate.min(config.broadcast_bytes_per_cycle)) + EPILOGUE_CYCLES;
        let fetches = if chunk < patch { sums.div_ceil(accumulators) } else { 1 };
        let words = |elements: usize| (elements * self.element_bytes).div_ceil(4) as f64;
        let busiest = (tiles * (sums * per_sum) as f64)
            .max(flow * words(patch) * fetches as f64)
            .max(flow * block.filters as f64);
        let per_block = block.groups as f64 * busiest + words(chunk) * flow / tiles;

        let [groups, filters, places] = self.counts(block).map(|count| count as f64);
        let speed = config.ddr_bytes_per_cycle as f64 * config.ddr_efficiency;
        let elements = self.elements(block);
        let [input, weights, parameters, output] =
            [0, 1, 2, 3].map(|operand| match elements[operand] * self.ddr_bytes[operand] {
                0 => 0.0,
                bytes => bytes as f64 / speed + config.ddr_latency_cycles as f64,
            });
        let weights = weights + parameters;
        let input_passes =
            input * places * if places > 1.0 { filters } else { 1.0 } + weights * filters;
        let weights_pass =
            weights * filters * if filters > 1.0 { places } else { 1.0 } + input * places;
        let blocks = groups * filters * places;
        let transfers = groups * input_passes.min(weights_pass) + blocks * output;
        // The first block's loads and the last block's store overlap with no compute.
        let ends = input + weights + output;
        let cycles = (ends + blocks * per_block).max(transfers + per_block);
        Schedule {
            block,
            partitions,
            chunk,
            accumulators,
            weights_stay: input_passes <= weights_pass,
            cycles,
        }
    }

    pub fn blocks(&self, schedule: &Schedule) -> impl Iterator<Item = Block> + use<> {
        let BlockSize { groups, filters, output } = schedule.block;
        let filters = pieces(self.filters, filters);
        let places = pairs(pieces(self.output[0], output[0]), pieces(self.output[1], output[1]));
        let places = pairs(0..self.batches, places);
        // Exactly one of the two orders is taken.
        let stay = if schedule.weights_stay { usize::MAX } else { 0 };
        let pass = pairs(places.clone(), filters.clone()).map(|(place, filters)| (filters, place));
        let within_group = pairs(filters, places).take(stay).chain(pass.take(usize::MAX - stay));
        pairs(pieces(self.groups, groups), within_group).map(
            |(groups, (filters, (batch, (rows, cols))))| Block {
                batch,
                groups,
                filters,
                rows,
                cols,
            },
        )
    }
}
