//! Unpacking weights on the array, a few output channels at a time, for the bus to take.

use std::ops::Range;

use corefield_epu::{
    Epu, Error, Ocm, Result, Tensor, Var,
    kernels::{Inlet, pipeline},
};

use super::{memory::Held, product::Operands};
use crate::{
    format::Storage,
    graph::Conv,
    packing::{Order, Packing, widening_shift},
    plan::Geometry,
    view::View,
};

/// A product's weights, packed for [`crate::packing::Unpacking::Ahead`].
pub(super) struct Unpacker<'a> {
    epu: &'a Epu,
    geometry: Geometry,
    bits: usize,
    block: usize,
    order: Order,
    storage: Storage,
    /// `[1, lines, blocks, words]`.
    words: Tensor<i32>,
    /// The gains and the offsets, as far as there are any. Each is `[1, lines, blocks, 1]`.
    grids: Vec<Tensor<i16>>,
}

impl<'a> Unpacker<'a> {
    pub fn new(
        epu: &'a Epu,
        geometry: Geometry,
        (Packing { bits, block, .. }, order, storage): (Packing, Order, Storage),
        operands: &Operands,
    ) -> Result<Self> {
        let lines = match order {
            Order::Dense => 1,
            Order::ByChannel(count) => geometry.channels() * count,
            Order::Across => geometry.depth(),
        };
        let misfit = || Error::argument("the plan gives packed weights buffers of the wrong types");
        let Held::I32(words) = &operands.weights else { return Err(misfit()) };
        let each = block * bits / 32;
        let blocks = words.len() / (lines * each);
        let grid = |held: &Held| match held {
            Held::I16(own) => own.reshape([1, lines, blocks, 1]),
            _ => Err(misfit()),
        };
        let grids = operands.grids.iter().flatten().map(grid).collect::<Result<_>>()?;
        let words = words.reshape([1, lines, blocks, each])?;
        Ok(Self { epu, geometry, bits, block, order, storage, words, grids })
    }

    /// Calls `multiply` with each range of output channels and its weights, which have the shape of
    /// filters or else of a transposed matrix.
    pub fn for_each(
        &self,
        mut multiply: impl FnMut(Range<usize>, Held) -> Result<()>,
    ) -> Result<()> {
        let channels = self.geometry.channels();
        let Some(count) = self.channels_at_once() else {
            return multiply(0..channels, self.through_ddr()?.view(&self.view(&(0..channels)))?);
        };
        let part = |index: usize| index * count..channels.min((index + 1) * count);
        let regions: Vec<_> =
            (0..channels.div_ceil(count)).map(|at| self.region(&part(at))).collect();
        self.for_regions(&regions, |at, all| multiply(part(at), all.view(&self.view(&part(at)))?))
    }

    /// Unpacks each of `regions` in turn into one working buffer, and gives that to `take`.
    fn for_regions(
        &self,
        regions: &[[Range<usize>; 2]],
        mut take: impl FnMut(usize, Held) -> Result<()>,
    ) -> Result<()> {
        let (epu, each) = (self.epu, self.words.shape()[3]);
        let most =
            regions.iter().map(|[lines, blocks]| lines.len() * blocks.len()).max().unwrap_or(0);
        let working: Ocm<i32> =
            epu.allocate([1, 1, 1, most * self.block * self.storage.bytes() / 4])?;
        let mut codes = Inlet::new(epu, most * each);
        let mut grids = [Inlet::new(epu, most), Inlet::new(epu, most)];
        let request = |&index: &usize| {
            let [lines, blocks] = &regions[index];
            let region = |width: usize| [0..1, lines.clone(), blocks.clone(), 0..width];
            let words = codes.request(&self.words.region(region(each))?)?;
            let grid = |(inlet, all): (&mut Inlet<i16>, &Tensor<i16>)| {
                inlet.request(&all.region(region(1))?)?.expand(words.shape())
            };
            let grids = grids.iter_mut().zip(&self.grids).map(grid).collect::<Result<Vec<_>>>()?;
            Ok((words, grids))
        };
        pipeline(0..regions.len(), request, |index, (words, grids)| {
            self.unpack(&words, &grids, &working)?;
            let all = match self.storage {
                Storage::I8 => Held::I8(working.unpacked()?.anywhere()),
                _ => Held::I16(working.unpacked()?.anywhere()),
            };
            take(index, all)
        })
    }

    /// How many blocks take half of the free OCM, packed and unpacked.
    fn blocks_at_once(&self) -> usize {
        let each = self.block * self.storage.bytes() + 2 * (self.block * self.bits / 8 + 4);
        self.epu.largest_free_ocm() / 2 / each
    }

    /// As many channels as there is room for, in whole groups. None if there is room for none.
    fn channels_at_once(&self) -> Option<usize> {
        let (channels, groups) = (self.geometry.channels(), self.geometry.groups_and_taps().0);
        let least = if groups > 1 { channels / groups } else { 1 };
        let fewer = |&count: &usize| (count > least).then(|| (count / least).div_ceil(2) * least);
        std::iter::successors(Some(channels), fewer).find(|&count| {
            let [lines, blocks] = self.region(&(0..count));
            // A range of channels may start in the middle of a block.
            lines.len() * (blocks.len() + 1).min(self.words.shape()[2]) <= self.blocks_at_once()
        })
    }

    /// Unpacks all the weights into DDR, for an OCM that is too small to do better.
    fn through_ddr(&self) -> Result<Held> {
        let ([_, lines, blocks, _], most) = (self.words.shape(), self.blocks_at_once().max(1));
        let pieces = |count: usize, step: usize| {
            (0..count).step_by(step).map(move |first| first..count.min(first + step))
        };
        let regions = pieces(lines, (most / blocks).max(1))
            .flat_map(|lines| pieces(blocks, most).map(move |blocks| [lines.clone(), blocks]));
        let regions: Vec<_> = regions.collect();
        let whole = Held::new(self.epu, self.storage, lines * blocks * self.block, false)?;
        self.for_regions(&regions, |index, working| {
            let [lines, own] = &regions[index];
            let part = View::dense(&[lines.len() * own.len() * self.block]);
            let place =
                View { offset: (lines.start * blocks + own.start) * self.block, ..part.clone() };
            working.view(&part)?.transfer_to(self.epu, &whole.view(&place)?).map(drop)
        })?;
        Ok(whole)
    }

    /// The lines, and the blocks of each, that hold the weights of some `channels`.
    fn region(&self, channels: &Range<usize>) -> [Range<usize>; 2] {
        let ([_, lines, blocks, _], Range { start, end }) = (self.words.shape(), channels.clone());
        let along = |each: usize| start * each / self.block..(end * each).div_ceil(self.block);
        match self.order {
            Order::Dense => [0..1, along(self.geometry.depth())],
            Order::ByChannel(count) => [start * count..end * count, 0..blocks],
            Order::Across => [0..lines, along(1)],
        }
    }

    /// Where the weights of some `channels` are, once their region is unpacked.
    fn view(&self, channels: &Range<usize>) -> View {
        let (depth, taps) = (self.geometry.depth(), self.geometry.groups_and_taps().1);
        let pitch = self.region(channels)[1].len() * self.block;
        let (offset, strides) = match self.order {
            Order::Dense => (channels.start * depth % self.block, [depth, taps, 1]),
            Order::ByChannel(1) => (0, [pitch, taps, 1]),
            Order::ByChannel(count) => (0, [count * pitch, 1, pitch]),
            Order::Across => (channels.start % self.block, [1, taps * pitch, pitch]),
        };
        let [channel, input, tap] = strides.map(|stride| stride as isize);
        match self.geometry {
            Geometry::Conv(Conv { slides: [down, across], .. }) => View {
                offset,
                dims: vec![channels.len(), depth / taps, down.kernel, across.kernel],
                strides: vec![channel, input, across.kernel as isize * tap, tap],
            },
            Geometry::MatMul(_) => {
                View { offset, dims: vec![channels.len(), depth], strides: vec![channel, input] }
            }
        }
    }

    /// Each core takes a word of codes, and writes their weights as several words of `working`.
    fn unpack(&self, words: &Ocm<i32>, grids: &[Ocm<i16>], working: &Ocm<i32>) -> Result<()> {
        let (epu, bits, width) = (self.epu, self.bits as i32, self.storage.bits() as i32);
        let (count, length) = ((width / bits) as usize, words.len());
        let target = |index| working.strided(index, [1, 1, 1, length], [0, 0, 0, count]);
        let targets = (0..count).map(target).collect::<Result<Vec<_>>>()?;
        let fetch = |&run: &_| {
            let grids = grids.iter().map(|all| epu.fetch_run(all, run, 0).map(Var::widen));
            Ok((epu.fetch_run(words, run, 0)?, grids.collect::<Result<Vec<Var>>>()?))
        };
        pipeline(epu.runs(length), fetch, |run, (word, grid)| {
            let Some(gain) = grid.first() else {
                // Adding 0x78 and flipping the top bit takes 8 off each byte, with no borrow.
                return targets.iter().zip([word.clone(), word >> 4]).try_for_each(
                    |(target, codes)| {
                        let bytes =
                            ((codes & 0x0F0F_0F0F) + 0x7878_7878) ^ 0x8080_8080_u32.cast_signed();
                        epu.write_run(target, run, &bytes)
                    },
                );
            };
            let shift = widening_shift(self.bits, self.storage);
            let offset = grid.get(1).map_or_else(|| epu.splat(0), |offset| offset << (bits - 1))
                + (1 << (shift - 1));
            let placed = |index: i32| {
                let code = (&word << (32 - bits * (index + 1))) >> (32 - bits);
                (((code * gain + &offset) >> shift) & ((1 << width) - 1)) << (index * width % 32)
            };
            for (target, first) in targets.iter().zip((0..).step_by(32 / width as usize)) {
                let whole =
                    (first + 1..first + 32 / width).map(placed).fold(placed(first), |a, b| a | b);
                epu.write_run(target, run, &whole)?;
            }
            Ok(())
        })
    }
}
