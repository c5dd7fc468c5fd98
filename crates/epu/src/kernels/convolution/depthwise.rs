//! Depthwise convolution by strips. Each channel has a partition, to which the bus brings its weights.

use std::ops::Range;

use super::{
    super::{
        Inlet, Outlet, blocks,
        packing::{Operands, Packing},
        pipeline,
        staging::{staged_bytes, volume, window_block},
        strips::{Cycles, Problem, Strips, Under, Worker},
    },
    Cores, Mapping, Place, Products, Sums,
    engine::Convolver,
};
use crate::{Accumulator, Element, Epu, Multiplicand, Ocm, Region, Result, Run, Tap, Var};

/// Cycles that a typical epilogue takes for one output.
const EPILOGUE_CYCLES: usize = 7;

impl<A: Multiplicand, W: Multiplicand, O: Element> Convolver<'_, A, W, O> {
    /// The strips for this convolution, if it is depthwise and they look quicker than patches.
    pub fn strips(&self) -> Option<(Problem, Strips)> {
        let (input, output, config) = (self.input.shape(), self.output.shape(), self.epu.config());
        let (window, products) = (self.convolution.window, &self.convolution.products);
        if [input[1], output[1]] != [self.convolution.groups; 2] {
            return None;
        }
        let (packing, parameters) = (Packing::of::<A>(), products.parameters.as_ref());
        let count = parameters.map_or(0, |all| all.shape()[3]);
        // On average, the taps of a row reach into most of a word more than they fill.
        let slots = window.size[0]
            * (window.size[1] * packing.slots())
                .min((window.size[1] - 1) * window.dilation[1] + packing.slots());
        let rate = if packing.bytes == 1 { config.macs_8bit } else { config.macs_16bit };
        let macs = slots.div_ceil(rate.min(config.broadcast_bytes_per_cycle));
        let problem = Problem {
            window,
            input,
            output,
            packings: [packing, Packing::of::<O>()],
            ddr_bytes: [
                staged_bytes(self.input),
                staged_bytes(self.output),
                staged_bytes(self.weights) * window.size[0] * window.size[1],
                parameters.map_or(0, staged_bytes) * count,
                0,
            ]
            .map(|both_buffers| both_buffers / 2),
            is_partitioned: true,
            unpacks: false,
            cycles: Cycles {
                start: count + 4,
                row: 0,
                output: macs * (1 + usize::from(products.patch_sums))
                    + EPILOGUE_CYCLES
                    + 3 * usize::from(products.wide),
            },
        };
        let has_room = count <= 8 && !self.output.is_empty();
        let strips =
            problem.strips(self.epu).filter(|own| has_room && own.cycles < self.estimate())?;
        Some((problem, strips))
    }

    pub fn run_strips(
        &self,
        problem: &Problem,
        strips: &Strips,
        epilogue: &mut dyn FnMut(Sums) -> Result<Var<O>>,
    ) -> Result<Mapping> {
        let (epu, block, products) = (self.epu, strips.block, &self.convolution.products);
        let (all_parameters, [.., height, width]) = (products.parameters.as_ref(), problem.input);
        let mut inputs = Inlet::new(epu, problem.input_elements(block));
        let mut weights = Inlet::new(epu, block[1] * self.weights.len() / problem.input[1]);
        let mut parameters =
            Inlet::new(epu, block[1] * all_parameters.map_or(0, |all| all.shape()[3]));
        let mut outlet = Outlet::new(epu, volume(block));
        let request = |[batch, channels, rows, cols]: &Region| {
            let ([rows, cols], window) =
                window_block(&problem.window, [height, width], [rows, cols])?;
            Ok((
                inputs.request(&self.input.region([
                    batch.clone(),
                    channels.clone(),
                    rows,
                    cols,
                ])?)?,
                window,
                weights.request(&self.weights.slice(0, channels.clone())?)?,
                all_parameters
                    .map(|all| parameters.request(&all.slice(2, channels.clone())?))
                    .transpose()?,
            ))
        };
        let (partitions, all) =
            (epu.config().cores() / strips.pitch, blocks(problem.output, block));
        pipeline(all.clone(), request, |region, (source, window, weights, parameters)| {
            let part = self.output.region(region.clone())?;
            let target = outlet.open(&part)?;
            let stage_weights = |channels: Range<usize>, outputs: usize| {
                let [rows, cols] = window.size;
                let (count, len) = (channels.len(), outputs * rows * cols);
                let repeated = weights.slice(0, channels)?.expand([count, outputs, rows, cols])?;
                epu.stage_run(&repeated, Run::new(0..len).rows(count, len).partitions(partitions))
            };
            let mut worker = Depthwise {
                epu,
                products,
                partitions,
                region,
                stage_weights: &stage_weights,
                mac: Epu::mac_taps::<A>,
                add: Epu::add_taps::<A>,
                all_parameters: parameters,
                parameters: Vec::new(),
                epilogue: &mut |sums| epilogue(sums).map(Var::widen),
            };
            let padding = self.convolution.padding_value;
            let operands = Operands { epu, source: &source, target: &target, padding };
            strips.run(epu, &operands, &window, &mut worker)?;
            outlet.close(&target, &part)
        })?;
        Ok(Mapping { partitions, positions: strips.pitch, blocks: all.count() })
    }
}

/// The work on one block, with its types erased.
struct Depthwise<'a> {
    epu: &'a Epu,
    products: &'a Products,
    partitions: usize,
    region: Region,
    /// Queues some channels' weights on the bus, once for each of so many outputs.
    stage_weights: &'a dyn Fn(Range<usize>, usize) -> Result<()>,
    mac: fn(&Epu, &mut Accumulator, &[Tap], usize) -> Result<()>,
    add: fn(&Epu, &mut Accumulator, &[Tap]) -> Result<()>,
    all_parameters: Option<Ocm<i32>>,
    /// Those of the channels in hand, which stay in registers.
    parameters: Vec<Var>,
    epilogue: &'a mut dyn FnMut(Sums) -> Result<Var>,
}

impl Worker for Depthwise<'_> {
    fn start(&mut self, channels: Range<usize>, outputs: usize) -> Result<()> {
        let count = self.all_parameters.as_ref().map_or(0, |all| all.shape()[3]);
        if let Some(all) = &self.all_parameters {
            let first = Run::new(channels.start * count..(channels.start + 1) * count);
            self.epu
                .stage_run(all, first.rows(channels.len(), count).partitions(self.partitions))?;
        }
        (self.stage_weights)(channels, outputs)?;
        self.parameters.clear();
        for _ in 0..count {
            self.parameters.push(self.epu.pop()?);
        }
        Ok(())
    }

    fn output(&mut self, Under { rows, column, columns, channels, mosaic }: Under) -> Result<Var> {
        let (epu, along) = (self.epu, &columns.taps[column]);
        let mut taps: Vec<Tap> = Vec::with_capacity(rows.len() * along.len());
        for row in rows {
            taps.extend(along.iter().map(|&(word, slot)| (&row[word], slot)));
        }
        let mut region = self.region.clone();
        region[1] = region[1].start + channels.start..region[1].start + channels.end;
        let mut total = if self.products.wide { epu.wide_accumulator() } else { epu.accumulator() };
        (self.mac)(epu, &mut total, &taps, mosaic.elements(region.each_ref().map(Range::len)))?;
        let mut patch_sum = self.products.patch_sums.then(|| epu.accumulator());
        patch_sum.iter_mut().try_for_each(|sum| (self.add)(epu, sum, &taps))?;
        let patch_sum = patch_sum.map(Accumulator::into_low);
        let place = Place { epu, region: &region, cores: Cores::Mosaic(mosaic) };
        let parameters = &self.parameters;
        (self.epilogue)(Sums { total, parameters, patch_sum: patch_sum.as_ref(), place })
    }
}
