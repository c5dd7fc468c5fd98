//! Choosing strips and blocks. The estimates only guide that choice, and are never reported.

use super::super::{
    packing::Packing,
    staging::{ocm_budget, pairs, piece_lengths, window_span},
};
use crate::{Epu, Mosaic, Shape, Window};

/// Register words left for the epilogue's own values.
const EPILOGUE_WORDS: usize = 40;
/// The most register words for rows. Longer rows save next to nothing.
const MOST_WORDS: usize = 4096;

/// A window over each channel of a tensor, and what a kernel does with it.
pub struct Problem {
    pub window: Window,
    pub input: Shape,
    pub output: Shape,
    /// Of the input and of the output.
    pub packings: [Packing; 2],
    /// The bytes of each operand if it is in DDR, or 0: an element of the input and of the output,
    /// a channel's weights and its parameters, and a position's factor.
    pub ddr_bytes: [usize; 5],
    /// Whether each channel needs a partition, to get weights of its own.
    pub is_partitioned: bool,
    /// Whether a row is kept as a word for each output, rather than packed.
    pub unpacks: bool,
    pub cycles: Cycles,
}

/// The array's cycles for each part of the work.
pub struct Cycles {
    /// Starting on some channels.
    pub start: usize,
    /// For each row of the input, and each output of a core along it.
    pub row: usize,
    pub output: usize,
}

/// How the outputs are shared among the cores.
#[derive(Clone, Copy)]
pub struct Strips {
    /// The rows and columns of cores for one channel.
    pub tile: [usize; 2],
    /// The cores from one channel to the next.
    pub pitch: usize,
    /// The rows and columns of outputs that each core makes.
    pub each: [usize; 2],
    /// The part of the output that passes through OCM at once.
    pub block: Shape,
    pub cycles: f64,
}

impl Strips {
    pub(super) fn mosaic(&self) -> Mosaic {
        Mosaic::new(self.tile).pitch(self.pitch)
    }
}

/// Where a core finds the columns under its windows.
pub struct Columns {
    /// The columns of the input that each core fetches.
    pub(super) own: usize,
    /// The words of a row: how many cores to the east each comes from, and its number there.
    pub(super) words: Vec<(isize, usize)>,
    /// For each of a core's outputs along a row, the word and the slot of each tap.
    pub taps: Vec<Vec<(usize, usize)>>,
}

impl Columns {
    pub(super) fn new(window: &Window, outputs: usize, slots: usize) -> Self {
        let own = outputs * window.stride[1];
        let locate = |output: usize, tap: usize| {
            let padded = output * window.stride[1] + tap * window.dilation[1];
            let column = padded as isize - window.before[1] as isize;
            let within = column.rem_euclid(own as isize) as usize;
            ((column.div_euclid(own as isize), within / slots), within % slots)
        };
        let all = pairs(0..outputs, 0..window.size[1]).map(|(output, tap)| locate(output, tap).0);
        // A word that a core takes from a neighbour is one that it must itself pass on.
        let mut words: Vec<_> = all.flat_map(|word| [word, (0, word.1)]).collect();
        words.sort_unstable();
        words.dedup();
        let numbered = |(word, slot)| (words.partition_point(|&own| own < word), slot);
        let of_output =
            |output| (0..window.size[1]).map(|tap| numbered(locate(output, tap))).collect();
        Self { own, taps: (0..outputs).map(of_output).collect(), words }
    }

    /// The numbers of the words that each core fetches.
    pub(super) fn fetched(&self) -> impl Iterator<Item = usize> + Clone {
        self.words.iter().filter(|&&(hops, _)| hops == 0).map(|&(_, word)| word)
    }
}

/// The rows that are fetched ahead of their use.
pub(super) fn rows_ahead(window: &Window) -> usize {
    window.size[0] + window.stride[0].min(window.size[0])
}

/// One way to share a row among cores.
struct Across {
    cores: usize,
    outputs: usize,
    fetched: usize,
    exchange_cycles: usize,
}

impl Problem {
    /// The elements in a block of the input.
    pub fn input_elements(&self, [_, channels, rows, _]: Shape) -> usize {
        channels * window_span(&self.window, 0, rows).min(self.input[2]) * self.input[3]
    }

    /// The bytes that a block moves to or from DDR, in each of its transfers.
    fn transfers(&self, block: Shape) -> [usize; 5] {
        let [input, output, weights, parameters, factor] = self.ddr_bytes;
        let outputs = block[1] * block[2] * block[3];
        [
            self.input_elements(block) * input,
            outputs * output,
            block[1] * weights,
            block[1] * parameters,
            block[2] * block[3] * factor,
        ]
    }

    /// The cycles of the whole, if each `block` keeps the array busy for `busy`.
    pub fn total_cycles(&self, epu: &Epu, block: Shape, busy: usize) -> f64 {
        let config = epu.config();
        let speed = config.ddr_bytes_per_cycle as f64 * config.ddr_efficiency;
        let cycles = |bytes: usize| bytes as f64 / speed + config.ddr_latency_cycles as f64;
        let link: f64 =
            self.transfers(block).into_iter().filter(|&bytes| bytes > 0).map(cycles).sum();
        let count: usize = (0..3).map(|axis| self.output[axis].div_ceil(block[axis])).product();
        // The first block's loads and the last block's store overlap with no compute.
        link.min(busy as f64) + count as f64 * link.max(busy as f64)
    }

    /// The ways to share a row that fit the registers. The cores of a row must lie in one row of
    /// the array, and hold all of its input between them.
    fn ways_across(&self, epu: &Epu) -> Vec<Across> {
        let (window, size, slots) = (&self.window, epu.config().size, self.packings[0].slots());
        let free = epu.free_register_words().saturating_sub(EPILOGUE_WORDS).min(MOST_WORDS);
        let way = |cores: usize| {
            let outputs =
                self.output[3].max(self.input[3].div_ceil(window.stride[1])).div_ceil(cores);
            if outputs.max(window.size[1]) > slots * free {
                return None;
            }
            let columns = Columns::new(window, outputs, slots);
            let (fetched, all) = (columns.fetched().count(), columns.words.len());
            let (kept, passing) = if self.unpacks { (outputs, all * slots) } else { (all, all) };
            let words =
                rows_ahead(window) * fetched + window_span(window, 0, 1) * kept + all + passing;
            let cycles = |&(hops, _): &(isize, usize)| match hops.unsigned_abs() {
                0 => 0,
                hops if hops >= cores => 1,
                hops => hops + usize::from(cores < size),
            };
            let exchange_cycles = columns.words.iter().map(cycles).sum();
            (words <= free).then_some(Across { cores, outputs, fetched, exchange_cycles })
        };
        (1..=size).rev().filter(|&cores| size.is_multiple_of(cores)).filter_map(way).collect()
    }

    fn estimate(&self, epu: &Epu, block: Shape, across: &Across, pitch: usize) -> Strips {
        let (config, window) = (epu.config(), &self.window);
        let rows = block[2].div_ceil(pitch / across.cores);
        let (tile, each) = ([block[2].div_ceil(rows), across.cores], [rows, across.outputs]);
        let mut strips = Strips { tile, pitch, each, block, cycles: 0.0 };
        let at_once = (config.cores() / pitch).min(block[1]);
        let flow = strips.mosaic().array_rows(at_once, config) * config.row_cycles as usize;
        let rows_in = window_span(window, 0, rows).min(rows * window.size[0]);
        let (outputs, words_out) =
            (rows * across.outputs, rows * across.outputs.div_ceil(self.packings[1].slots()));
        let array = self.cycles.start
            + rows_in * (across.exchange_cycles + across.outputs * self.cycles.row)
            + outputs * (self.cycles.output + 1);
        let busiest = array.max(rows_in * across.fetched * flow).max(words_out * flow);
        // The first outputs wait for their rows, and the last rows are followed by their outputs.
        let ends = window.size[0] * across.fetched * flow + array / rows + 24;
        strips.cycles = self.total_cycles(epu, block, block[1].div_ceil(at_once) * busiest + ends);
        strips
    }

    /// The strips that look quickest, if any fit the chip.
    pub fn strips(&self, epu: &Epu) -> Option<Strips> {
        let ([_, channels, rows, cols], config) = (self.output, epu.config());
        if self.output.contains(&0) || self.input.contains(&0) {
            return None;
        }
        let (ways, budget) = (self.ways_across(epu), ocm_budget(epu));
        let blocks = pairs(piece_lengths(rows), piece_lengths(channels))
            .map(|(rows, channels)| [1, channels, rows, cols])
            .take(if self.ddr_bytes == [0; 5] { 1 } else { usize::MAX })
            .filter(|&block| 2 * self.transfers(block).iter().sum::<usize>() <= budget);
        let partitions: Vec<usize> =
            config.partition_counts().map(|count| config.cores() / count).collect();
        let mut best: Option<Strips> = None;
        for (block, across) in pairs(blocks, ways.iter()) {
            let mut consider = |pitch: usize| {
                let strips = self.estimate(epu, block, across, pitch);
                // Fewer blocks and more exchanges come first. They move less, so they win near ties.
                if best.is_none_or(|best| strips.cycles < 0.97 * best.cycles) {
                    best = Some(strips);
                }
            };
            if self.is_partitioned {
                partitions.iter().copied().for_each(consider);
            } else {
                let pitches =
                    piece_lengths(block[2]).map(|rows| block[2].div_ceil(rows) * across.cores);
                pitches.filter(|&pitch| pitch <= config.cores()).for_each(&mut consider);
            }
        }
        best
    }
}
