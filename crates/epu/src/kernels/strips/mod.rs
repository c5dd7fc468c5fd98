//! Windows that stay within a channel, as in pooling and depthwise convolution.
//!
//! Such a window does so little with each element that flows would be its limit if every output
//! fetched its own taps. So each core takes a *strip* of outputs, a few columns wide, and works down
//! it. It fetches each row of its own columns once, packed, and keeps it for all the windows that
//! cover it. The columns beside its strip come from its neighbours. Small maps leave no cores idle,
//! because the strips of several channels lie on the array at once.

mod layout;

use std::{collections::VecDeque, ops::Range};

pub(super) use layout::{Columns, Cycles, Problem, Strips};

use super::{
    packing::{Flows, Packer},
    staging::{ahead, pairs, pieces},
};
use crate::{Epu, Mask, Mosaic, Result, Side, Var, Window};

/// What a kernel does with the rows that pass. Channels are counted within a block.
pub(super) trait Worker {
    /// Begins on some channels, of which each core will make `outputs` outputs.
    fn start(&mut self, _channels: Range<usize>, _outputs: usize) -> Result<()> {
        Ok(())
    }

    /// What to keep of a row's words.
    fn keep(&mut self, words: Vec<Var>, _columns: &Columns) -> Vec<Var> {
        words
    }

    /// One output in each core, within the range of the output's type.
    fn output(&mut self, under: Under) -> Result<Var>;
}

/// What lies under each core's window.
pub(super) struct Under<'a> {
    /// What was kept of each of its rows.
    pub rows: &'a [&'a [Var]],
    /// Which of a core's outputs along the row this is.
    pub column: usize,
    pub columns: &'a Columns,
    /// The outputs that the cores are making.
    pub channels: Range<usize>,
    pub mosaic: Mosaic,
}

/// Passes the words at the edges of the strips between neighbours.
struct Exchange<'a> {
    epu: &'a Epu,
    columns: &'a Columns,
    /// The cores along a row of a channel.
    cores: usize,
    padding: i32,
    /// For each distance, the cores whose neighbour there has the same row of the same channel.
    inside: Vec<(isize, Mask)>,
}

impl<'a> Exchange<'a> {
    fn new(epu: &'a Epu, columns: &'a Columns, cores: usize, padding: i32) -> Self {
        let mut distances: Vec<isize> = columns.words.iter().map(|&(hops, _)| hops).collect();
        distances.dedup();
        distances.retain(|hops| (1..cores).contains(&hops.unsigned_abs()));
        let mut inside = Vec::new();
        if cores < epu.config().size && !distances.is_empty() {
            let count = cores as i32;
            let place =
                if cores.is_power_of_two() { epu.col() & (count - 1) } else { epu.col() % count };
            let mask = |hops: i32| if hops < 0 { place.ge(-hops) } else { place.lt(count - hops) };
            inside.extend(distances.into_iter().map(|hops| (hops, mask(hops as i32))));
        }
        Self { epu, columns, cores, padding, inside }
    }

    /// A row's words, given those that each core has fetched.
    fn complete(&self, own: Vec<Var>) -> Vec<Var> {
        let words = &self.columns.words;
        let first = words.partition_point(|&(hops, _)| hops < 0);
        let numbers = &words[first..first + own.len()];
        let receive = |&(hops, word): &(isize, usize)| {
            if hops.unsigned_abs() >= self.cores {
                return self.epu.splat(self.padding);
            }
            let (side, source) = (if hops < 0 { Side::West } else { Side::East }, (0, word));
            let source = &own[numbers.partition_point(|&number| number < source)];
            let received = source.shifted(side, hops.unsigned_abs(), self.padding);
            match self.inside.iter().find(|&&(distance, _)| distance == hops) {
                Some((_, inside)) => inside.select(&received, self.padding),
                None => received,
            }
        };
        let mut row: Vec<Var> = words.iter().filter(|&&(hops, _)| hops != 0).map(receive).collect();
        row.splice(first..first, own);
        row
    }
}

impl Strips {
    /// Works through one block, over which `window` slides.
    pub fn run(
        &self,
        epu: &Epu,
        flows: &dyn Flows,
        window: &Window,
        worker: &mut dyn Worker,
    ) -> Result<()> {
        let ([from, to], [height, width]) = (flows.packings(), self.each);
        let columns = &Columns::new(window, width, from.slots());
        let exchange = Exchange::new(epu, columns, self.tile[1], from.repeated(flows.padding()));
        let rows_under = |output: usize| {
            (0..window.size[0]).map(move |tap| output * window.stride[0] + tap * window.dilation[0])
        };
        let mut rows: Vec<usize> = (0..height).flat_map(rows_under).collect();
        rows.sort_unstable();
        rows.dedup();

        let groups = pieces(flows.shapes()[1][1], epu.config().cores() / self.pitch);
        let inputs = self.mosaic().stride([height * window.stride[0], columns.own]);
        let fetch = |(channels, &row): (Range<usize>, &usize)| -> Result<Vec<Var>> {
            let word = |word: usize| {
                let (row, column) = (row as isize - window.before[0] as isize, word * from.slots());
                let count = from.slots().min(columns.own - column);
                flows.fetch(channels.clone(), inputs.offset([row, column as isize]).packed(count))
            };
            columns.fetched().map(word).collect()
        };
        let fetches = pairs(groups.clone(), rows.iter()).map(fetch);
        let mut next_row = ahead(fetches, layout::rows_ahead(window));

        let outputs = self.mosaic().stride(self.each);
        for channels in groups {
            let (mut held, mut coming) = (VecDeque::new(), rows.iter().copied().peekable());
            for row in 0..height {
                held.retain(|&(own, _)| own >= row * window.stride[0]);
                while let Some(own) =
                    coming.next_if(|&own| Some(own) <= rows_under(row).next_back())
                {
                    let words = next_row()?;
                    if own == 0 {
                        worker.start(channels.clone(), height * width)?;
                    }
                    held.push_back((own, worker.keep(exchange.complete(words), columns)));
                }
                let kept = |row: usize| &held[held.partition_point(|&(own, _)| own < row)].1[..];
                let rows: &Vec<&[Var]> = &rows_under(row).map(kept).collect();
                for word in pieces(width, to.slots()) {
                    let at = |column: usize| outputs.offset([row as isize, column as isize]);
                    let (place, mut packer) =
                        (at(word.start).packed(word.len()), Packer::new(to, word.len()));
                    for column in word.clone() {
                        let (own, mosaic) = (channels.clone(), at(column));
                        let value = worker.output(Under {
                            rows,
                            column,
                            columns,
                            channels: own,
                            mosaic,
                        })?;
                        let full = if word.len() == 1 { Some(value) } else { packer.push(&value) };
                        full.map_or(Ok(()), |full| flows.write(channels.clone(), place, &full))?;
                    }
                }
            }
        }
        Ok(())
    }
}
