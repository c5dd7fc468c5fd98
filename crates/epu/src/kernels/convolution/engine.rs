//! Running a scheduled convolution.

use std::{ops::Range, rc::Rc};

use super::{
    super::{
        Inlet, Outlet, pipeline,
        staging::{ocm_budget, pairs, pieces, staged_bytes, window_part},
    },
    Convolution, Cores, Mapping, Place, Sums,
    schedule::{Block, Schedule, Sizes},
};
use crate::{
    Accumulator, Element, Epu, Multiplicand, Ocm, Patches, Region, Result, Run, Tensor, Var, Window,
};

type Epilogue<'a, O> = dyn FnMut(Sums) -> Result<Var<O>> + 'a;

/// A convolution whose shapes have been checked.
pub(super) struct Convolver<'a, A, W, O> {
    pub epu: &'a Epu,
    pub input: &'a Tensor<A>,
    pub weights: &'a Tensor<W>,
    pub output: &'a Tensor<O>,
    pub convolution: &'a Convolution<A>,
    /// Which matrix of the caller's output this is, if it is a matrix product.
    pub matrix: Option<[usize; 2]>,
}

/// A block's operands in OCM.
struct Operands<A, W> {
    input: Ocm<A>,
    window: Window,
    weights: Ocm<W>,
    parameters: Option<Ocm<i32>>,
}

/// One pass of the bus over one chunk of patches. Its indices are relative to the block.
struct Pass {
    group: usize,
    positions: Range<usize>,
    filters: Range<usize>,
    elements: Range<usize>,
}

impl<A: Multiplicand, W: Multiplicand, O: Element> Convolver<'_, A, W, O> {
    fn sizes(&self) -> Sizes<'_> {
        let Convolution { window, groups, ref products, .. } = *self.convolution;
        let [batches, channels, height, width] = self.input.shape();
        let [_, filters, rows, cols] = self.output.shape();
        let parameters = products.parameters.as_ref();
        let staged = [
            staged_bytes(self.input),
            staged_bytes(self.weights),
            parameters.map_or(0, staged_bytes),
            staged_bytes(self.output),
        ];
        Sizes {
            config: self.epu.config(),
            window,
            batches,
            groups,
            channels: channels / groups,
            filters: filters / groups,
            input: [height, width],
            output: [rows, cols],
            parameters: parameters.map_or(0, |parameters| parameters.shape()[3]),
            element_bytes: size_of::<A>(),
            accumulator_words: if products.wide { 2 } else { 1 },
            ddr_bytes: staged.map(|both_buffers| both_buffers / 2),
            free_words: self.epu.free_register_words(),
            free_ocm: ocm_budget(self.epu),
        }
    }

    /// About how many cycles [`run`](Self::run) would take.
    pub fn estimate(&self) -> f64 {
        self.sizes().schedule().cycles
    }

    pub fn run(&self, epilogue: &mut Epilogue<O>) -> Result<Mapping> {
        if self.output.is_empty() {
            return Ok(Mapping::default());
        }
        let (epu, sizes) = (self.epu, self.sizes());
        let schedule = sizes.schedule();
        let capacities = sizes.elements(schedule.block);
        let mut inputs = Inlet::new(epu, capacities[0]);
        let mut weights = Inlet::new(epu, capacities[1]);
        let mut parameters = Inlet::new(epu, capacities[2]);
        let mut outlet = Outlet::new(epu, capacities[3]);
        let filters_of = |Block { groups, filters, .. }: &Block| {
            groups.start * sizes.filters + filters.start
                ..(groups.end - 1) * sizes.filters + filters.end
        };
        let request = |block: &Block| {
            let ([rows, cols], window) =
                window_part(&sizes.window, sizes.input, [&block.rows, &block.cols]);
            let channels = block.groups.start * sizes.channels..block.groups.end * sizes.channels;
            let region = [block.batch..block.batch + 1, channels, rows, cols];
            let all_parameters = self.convolution.products.parameters.as_ref();
            Ok(Operands {
                input: inputs.request(&self.input.region(region)?)?,
                window,
                weights: weights.request(&self.weights.slice(0, filters_of(block))?)?,
                parameters: all_parameters
                    .map(|all| parameters.request(&all.slice(2, filters_of(block))?))
                    .transpose()?,
            })
        };
        let mut blocks = 0;
        pipeline(sizes.blocks(&schedule), request, |block, operands| {
            let (filters, groups) = (filters_of(&block), block.groups.len());
            let region = [block.batch..block.batch + 1, filters, block.rows, block.cols];
            let part = self.output.region(region.clone())?;
            let target = outlet.open(&part)?;
            self.run_block(&schedule, groups, &operands, (&target, region), epilogue)?;
            blocks += 1;
            outlet.close(&target, &part)
        })?;
        let partitions = schedule.partitions;
        Ok(Mapping { partitions, positions: epu.config().cores() / partitions, blocks })
    }

    fn run_block(
        &self,
        schedule: &Schedule,
        groups: usize,
        operands: &Operands<A, W>,
        (target, region): (&Ocm<O>, Region),
        epilogue: &mut Epilogue<O>,
    ) -> Result<()> {
        let (epu, partitions, products) =
            (self.epu, schedule.partitions, &self.convolution.products);
        let [_, filters, rows, cols] = target.shape();
        let (filters, positions) = (filters / groups, rows * cols);
        let channels = operands.input.shape()[1] / groups;
        let patch = operands.weights.len() / operands.weights.shape()[0];
        let (region, axes) = match (self.matrix, region) {
            (Some([i, j]), [_, cols, _, rows]) => ([i..i + 1, j..j + 1, rows, cols], [0, 3, 1, 2]),
            (None, region) => (region, [0, 1, 2, 3]),
        };

        let tiles = pairs(0..groups, pieces(positions, epu.config().cores() / partitions));
        let passes = pairs(
            pieces(filters, schedule.accumulators * partitions),
            pieces(patch, schedule.chunk),
        );
        let all_passes = pairs(tiles, passes).map(|((group, positions), (own, elements))| {
            let filters = group * filters + own.start..group * filters + own.end;
            Pass { group, positions, filters, elements }
        });

        // A whole patch stays in registers for all of its group's filters.
        let mut resident: Option<Rc<Patches<A>>> = None;
        let fetch = |pass: &Pass| {
            let stays = pass.elements.len() == patch && pass.filters.start > pass.group * filters;
            if let Some(patches) = resident.clone().filter(|_| stays) {
                return Ok(patches);
            }
            let input =
                operands.input.slice(1, pass.group * channels..(pass.group + 1) * channels)?;
            let run = Run::new(pass.positions.clone()).partitions(partitions);
            let (elements, padding) = (pass.elements.clone(), self.convolution.padding_value);
            let patches = epu.fetch_patches(&input, &operands.window, run, elements, padding)?;
            Ok(Rc::clone(resident.insert(Rc::new(patches))))
        };

        let (mut sums, mut patch_sum) = (Vec::<Accumulator>::new(), None);
        let mut parameters = Vec::new();
        pipeline(all_passes, fetch, |Pass { positions: places, filters, elements, .. }, patches| {
            // Each filter has `len` numbers. Row `i` is the range `within` of filter `first + i`.
            let rows = |first: usize, count: usize, within: &Range<usize>, len: usize| {
                let run = Run::new(first * len + within.start..first * len + within.end);
                run.rows(count, len).partitions(partitions)
            };
            epu.stage_run(&operands.weights, rows(filters.start, filters.len(), &elements, patch))?;
            if elements.start == 0 {
                let zero =
                    |_| if products.wide { epu.wide_accumulator() } else { epu.accumulator() };
                sums.extend((0..filters.len().div_ceil(partitions)).map(zero));
                patch_sum = products.patch_sums.then(|| epu.accumulator());
            }
            let mut count = 0;
            if let Some(all) = operands.parameters.as_ref().filter(|_| elements.end == patch) {
                count = all.shape()[3];
                epu.stage_run(all, rows(filters.start, filters.len(), &(0..count), count))?;
            }
            epu.mac(&mut sums, &patches)?;
            if let Some(patch_sum) = &mut patch_sum {
                epu.add_patches(patch_sum, &patches)?;
            }
            if elements.end < patch {
                return Ok(());
            }
            let patch_sum = patch_sum.take().map(Accumulator::into_low);
            for (total, first) in sums.drain(..).zip(filters.clone().step_by(partitions)) {
                for _ in 0..count {
                    parameters.push(epu.pop()?);
                }
                let run = rows(first, partitions.min(filters.end - first), &places, positions);
                let place = Place { epu, region: &region, cores: Cores::Run { axes, run } };
                let sums =
                    Sums { total, parameters: &parameters, patch_sum: patch_sum.as_ref(), place };
                epu.write_run(target, run, &epilogue(sums)?)?;
                parameters.clear();
            }
            Ok(())
        })
    }
}
