//! Running a plan on the EPU, through its public interface alone.

mod blocks;
mod chains;
mod lanes;
mod map;
mod memory;
mod placement;
mod pool;
mod product;
mod residency;
#[cfg(test)]
mod routines;
mod session;
#[cfg(test)]
mod session_tests;
mod unpack;

use std::collections::{HashMap, VecDeque};

use chains::{Chain, Waiting};
use corefield_epu::{Epu, Error, Profile, Result, Route, kernels::Mapping};
use memory::Held;
use placement::Placement;
use product::Operands;
pub(crate) use session::Session;

use crate::{
    format::{Storage, Words},
    plan::{Access, ArrayPlan, ArrayStep, BufferId, Gather, Layer, Product, Scatter, Stored},
    program::Program,
    reference::positions,
    view::View,
};

/// What one layer did.
#[derive(Default)]
pub(crate) struct LayerCounts {
    /// Prefetched weights count for the layer that uses them.
    pub profile: Profile,
    /// The layout of its widest product, with the bits of the data and the weights.
    pub product: Option<(Mapping, [u32; 2])>,
    pub stays_on_chip: bool,
}

pub(crate) struct Finished {
    pub layers: Vec<LayerCounts>,
    /// What [`ArrayPlan::host_reads`] names; nothing in a cycles-only run.
    pub results: HashMap<BufferId, Words>,
}

/// The fault that ended a run, and the layer in hand.
pub(crate) struct Stopped {
    pub layer: Option<usize>,
    pub fault: Error,
}

impl Session {
    /// Runs `plan`, which gives up the contents of its buffers. After each layer, `observe` gets its
    /// number and, if `inspect` is set, its result.
    pub fn run(
        &mut self,
        epu: &Epu,
        plan: &mut ArrayPlan,
        inspect: bool,
        mut observe: impl FnMut(usize, &Layer, Option<Words>),
    ) -> std::result::Result<Finished, Stopped> {
        let outside = |fault: Error| Stopped { layer: None, fault };
        // A new chip has already been charged for filling its pipeline; the first layer takes that on.
        let earlier = Some(epu.profile()).filter(|profile| profile.bytes(Route::DdrToOcm) > 0);
        self.admit(epu, plan).map_err(outside)?;
        let placement = Placement::new(epu, plan, self).map_err(outside)?;
        let layers = plan.layers.iter().map(|_| LayerCounts::default()).collect();
        let mut runner = Runner {
            epu,
            plan,
            placement,
            layers,
            counted: earlier.unwrap_or_default(),
            step: 0,
            inspect,
            results: HashMap::new(),
            chains: chains::find(plan, epu.config().ocm_bytes),
            waiting: None,
        };
        let mut observed = 0;
        for index in 0..plan.layers.len() {
            runner.layer(index).map_err(|fault| Stopped { layer: Some(index), fault })?;
            // A layer has no result while its steps wait for the rest of their chain.
            while observed <= index && runner.waiting.is_none() {
                observe(observed, &plan.layers[observed], runner.results.remove(&observed));
                observed += 1;
            }
        }
        let read = |buffer| Ok((buffer, runner.placement.get(buffer).read()?));
        let results = plan.host_reads().filter(|_| !epu.cycles_only()).map(read);
        let results = results.collect::<Result<_>>().map_err(outside)?;
        Ok(Finished { results, layers: runner.layers })
    }
}

struct Runner<'a> {
    epu: &'a Epu,
    plan: &'a ArrayPlan,
    placement: Placement<'a>,
    layers: Vec<LayerCounts>,
    /// The part of the chip's profile that some layer already has.
    counted: Profile,
    step: usize,
    inspect: bool,
    /// With `inspect`, the results of the layers that have not been observed yet.
    results: HashMap<usize, Words>,
    /// The chains that are still to come, and the one in hand if that goes by blocks.
    chains: VecDeque<Chain<'a>>,
    waiting: Option<Waiting<'a>>,
}

impl Runner<'_> {
    fn layer(&mut self, index: usize) -> Result<()> {
        self.epu.reset_peaks();
        self.epu.enter_layer(index);
        let (layer, mut result) = (&self.plan.layers[index], None);
        for step in &layer.steps {
            let is_chained = self.joins_chain()?;
            if !is_chained {
                self.run_step(index, step)?;
            }
            if step.writes() == layer.stored.buffer {
                result = (!is_chained).then(|| self.placement.get(step.writes()));
            }
            self.placement.release(self.step);
            self.step += 1;
        }
        if index + 1 == self.plan.layers.len() {
            self.epu.finish()?;
        }
        self.settle(index);
        result.map_or(Ok(()), |held| self.note_result(index, &held))
    }

    fn note_result(&mut self, layer: usize, result: &Held) -> Result<()> {
        self.layers[layer].stays_on_chip = result.is_on_chip();
        if self.inspect {
            self.results.insert(layer, result.peek()?);
        }
        Ok(())
    }

    fn run_step(&mut self, layer: usize, step: &ArrayStep) -> Result<()> {
        self.placement.prepare(self.step)?;
        for (owner, transfers) in self.placement.prefetch(self.step)? {
            self.credit(owner, transfers);
        }
        let (epu, get) = (self.epu, |buffer| self.placement.get(buffer));
        match step {
            ArrayStep::Map(map) => {
                let operand = |access: &Access| (get(access.buffer), access.view.clone());
                let (inputs, tables) =
                    (map.inputs.iter().map(operand).collect(), step.tables().map(get));
                map::map(
                    epu,
                    inputs,
                    map.taps.as_ref(),
                    (&map.program, tables.as_ref()),
                    operand(&map.output),
                )
            }
            ArrayStep::Product(product) => self.product(layer, product, Operands::of(product, get)),
            ArrayStep::Gather(gather) => self.gather(gather),
            ArrayStep::Scatter(scatter) => self.scatter(scatter),
            ArrayStep::Pool(own) => {
                pool::pool(epu, own, &get(own.data), own.factors.map(get), &get(own.output))
            }
            ArrayStep::Resample(own) => pool::resample(epu, own, &get(own.data), &get(own.output)),
        }
    }

    /// Gives a layer all that the chip has done since the last was given its share.
    fn settle(&mut self, layer: usize) {
        self.credit(layer, self.epu.profile() - self.counted.clone());
    }

    fn credit(&mut self, layer: usize, counts: Profile) {
        self.counted = self.counted.clone() + counts.clone();
        self.layers[layer].profile = std::mem::take(&mut self.layers[layer].profile) + counts;
    }

    fn product(&mut self, layer: usize, step: &Product, operands: Operands) -> Result<()> {
        let packed = step.packing.map(|packing| packing.bits as u32);
        let types =
            [operands.data.storage().bits(), packed.unwrap_or(operands.weights.storage().bits())];
        let (mapping, widest) = (self.multiply(step, operands)?, &mut self.layers[layer].product);
        *widest = widest.filter(|&(_, own)| own > types).or(Some((mapping, types)));
        Ok(())
    }

    fn multiply(&self, step: &Product, mut operands: Operands) -> Result<Mapping> {
        let (epu, placement) = (self.epu, &self.placement);
        match operands.residual.take() {
            Some(residual) if !residual.is_on_chip() && !placement.has_room(residual.bytes()) => {
                // An epilogue can fetch only from OCM, so the rest of the work becomes a map.
                let sums = Held::new(epu, Storage::I32, residual.len(), false)?;
                let output = std::mem::replace(&mut operands.output, sums.clone());
                let mapping = product::product(epu, step, &Program::identity(), &operands)?;
                let whole = View::dense(&[sums.len()]);
                let inputs = vec![(sums, whole.clone()), (residual, whole.clone())];
                map::map(
                    epu,
                    inputs,
                    None,
                    (&step.program, operands.tables.as_ref()),
                    (output, whole),
                )?;
                return Ok(mapping);
            }
            Some(residual) if !residual.is_on_chip() => {
                operands.residual = Some(residual.load(epu)?)
            }
            residual => operands.residual = residual,
        }
        product::product(epu, step, &step.program, &operands)
    }

    /// Run-time indices into an axis of that length, as the control program reads them.
    fn rows(&self, indices: Stored, length: usize) -> Result<Vec<usize>> {
        if !self.placement.is_given(indices.buffer) {
            self.epu.finish()?;
        }
        let codes = self.placement.get(indices.buffer).peek()?;
        let indices = codes.map(|code| i64::from(code) - i64::from(indices.format.zero));
        positions(&indices, length).map_err(Error::argument)
    }

    /// The control program reads the indices, and starts an update for each.
    fn scatter(&self, step: &Scatter) -> Result<()> {
        let (updates, output) = (self.placement.get(step.updates), self.placement.get(step.output));
        let row = |row: usize| View { offset: row * step.inner, ..View::dense(&[step.inner]) };
        let (rows, copy) =
            (self.rows(step.indices, output.len() / step.inner)?, Program::identity());
        rows.into_iter().enumerate().try_for_each(|(from, to)| {
            let target = (output.clone(), row(to));
            let mut inputs = vec![(updates.clone(), row(from))];
            inputs.extend(step.combine.is_some().then(|| target.clone()));
            map::map(self.epu, inputs, None, (step.combine.as_ref().unwrap_or(&copy), None), target)
        })
    }

    /// The control program reads the indices, and starts a copy for each.
    fn gather(&self, step: &Gather) -> Result<()> {
        let rows = self.rows(step.indices, step.dims[1])?;
        let (data, output) = (self.placement.get(step.data), self.placement.get(step.output));
        let (places, copy) =
            (View::dense(&[step.dims[0], rows.len(), step.dims[2]]), Program::identity());
        rows.iter().enumerate().try_for_each(|(place, &row)| {
            let source = (data.clone(), View::dense(&step.dims).slice(1, row, 1, 1));
            map::map(
                self.epu,
                vec![source],
                None,
                (&copy, None),
                (output.clone(), places.clone().slice(1, place, 1, 1)),
            )
        })
    }
}
