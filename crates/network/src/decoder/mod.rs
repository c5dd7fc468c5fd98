//! Running a language model a token at a time, with its cache of keys and values on the chip.
//!
//! Each step is imported and lowered for its true length of context. That is cheap, because the
//! weights are encoded once and stay in a session. The step is also run in floating point, with a
//! cache of its own. That run widens the ranges that the formats' scales come from, and it is the
//! judge of the chip's logits: a step that fails is run again in dearer formats.

mod formats;
mod memory;
mod report;
mod verdict;

use std::ops::Range;

use corefield_epu::{Epu, ErrorKind};
use corefield_fabric::interrupt;
use corefield_graph::{
    decoding::{HeadShape, LanguageModel, Step},
    report::Row,
    workload::{Notify, warn},
};
use formats::{Ladder, Sample};
use memory::Memory;
pub use report::DecodedStep;
use report::RunLayer;

use crate::{
    Error, Event, Model, Precision, Settings, accuracy::Verdict, graph::Primitive, lower::Refusal,
    precision::Formats, run::Stopped, tensor::Tensor, trial,
};

/// A longer prompt is taken in pieces of this many tokens, since attention's scores grow with the
/// square of a piece. The MACs set the pace well below this, so reading the weights again costs
/// little.
const MOST_TOKENS_AT_ONCE: usize = 512;

/// What a decoder needs to know besides its model.
#[derive(Clone, Copy, Debug, Default)]
pub struct DecoderShape {
    /// The heads of keys and of values in a layer, for a model that leaves that dimension open.
    pub key_value_heads: Option<usize>,
    /// The elements of a head, likewise.
    pub head_size: Option<usize>,
    /// The most tokens that will be fed in: the prompt, and those generated after it.
    pub capacity: usize,
}

/// A language model on the EPU, which takes tokens and gives the logits of the next.
///
/// ```no_run
/// use corefield_epu::Epu;
/// use corefield_network::{Decoder, DecoderShape, Model, Settings};
///
/// let (epu, model) = (Epu::open("q16")?, Model::load("smollm2/model.onnx".as_ref())?);
/// let shape = DecoderShape { capacity: 64, ..DecoderShape::default() };
/// let mut decoder = Decoder::new(&epu, &model, shape, &Settings::default())?;
/// let prompt = decoder.step(&[504, 3575, 282], |_| {})?;
/// println!("{} cycles to the first token", prompt.profile.cycles());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Decoder<'a> {
    epu: &'a Epu,
    model: LanguageModel<'a>,
    capacity: usize,
    precision: Precision,
    /// Whether the chip leaves its data out, so that the logits are the float run's.
    cycles_only: bool,
    sample: Sample,
    ladder: Ladder,
    memory: Memory,
    /// The tokens of the steps that have succeeded.
    context: Vec<u32>,
    /// The float run's caches. The chip's hold as many positions.
    past: Vec<Tensor>,
    /// That number of positions.
    filled: usize,
    has_warned: bool,
}

/// Why a run gave no usable logits.
enum Failure {
    /// Dearer formats may mend it.
    Formats(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// What the chip and the float run made of some tokens.
#[derive(Default)]
struct Fed {
    layers: Vec<RunLayer>,
    /// The chip's logits and the float run's, if they were asked for.
    logits: Option<(Tensor, Tensor)>,
}

impl<'a> Decoder<'a> {
    /// Finds the model's cache and chooses its number formats. `settings` give the precision, the
    /// tolerance, and whether only cycles are wanted.
    pub fn new(
        epu: &'a Epu,
        model: &'a Model,
        DecoderShape { key_value_heads, head_size, capacity }: DecoderShape,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let (precision, heads) = (settings.precision, HeadShape { key_value_heads, head_size });
        let model = LanguageModel::new(model, heads, precision)?;
        refuse_early(&model, capacity, precision)?;
        let sample = Sample::new(&model, capacity.max(1), settings)?;
        // Without a forced precision, the logits decide the formats and so the cycles.
        let is_fixed = precision != Precision::Auto && sample.step.graph.assumed.is_empty();
        Ok(Self {
            epu,
            capacity,
            precision,
            cycles_only: settings.cycles_only && is_fixed,
            ladder: sample.first_ladder(precision),
            memory: Memory::default(),
            context: Vec::new(),
            past: model.empty_past(),
            filled: 0,
            has_warned: false,
            sample,
            model,
        })
    }

    /// How many tokens the model has logits for.
    pub fn vocabulary(&self) -> usize {
        self.sample.vocabulary
    }

    /// How many tokens have been fed in.
    pub fn context(&self) -> usize {
        self.context.len()
    }

    /// The bytes of keys and values that the chip holds for those tokens.
    pub fn cache_bytes(&self) -> usize {
        self.memory.bytes_per_position() * self.context.len()
    }

    /// The bytes of encoded weights that the chip holds, once a step has run.
    pub fn weight_bytes(&self) -> usize {
        self.memory.weight_bytes
    }

    /// Starts a new text, which gets the logits that a new decoder would give. The weights stay on
    /// the chip.
    pub fn reset(&mut self) {
        self.context.clear();
        self.empty_caches();
        (self.ladder, self.has_warned) = (self.sample.first_ladder(self.precision), false);
    }

    fn empty_caches(&mut self) {
        self.memory.forget_caches();
        (self.past, self.filled) = (self.model.empty_past(), 0);
    }

    /// Feeds in `tokens`, which are usually a prompt at first and then one token at a time.
    ///
    /// Unless the precision is forced, the logits less their mean are within the tolerance of the
    /// float run's, and their best token is the float run's or lies within 0.05 of it there. After
    /// an error the context is what it was before.
    pub fn step(
        &mut self,
        tokens: &[u32],
        mut notify: impl FnMut(Event),
    ) -> Result<DecodedStep, Error> {
        self.check(tokens)?;
        let (start, was_cycles_only) = (self.context.len(), self.epu.cycles_only());
        self.context.extend(tokens);
        self.epu.set_cycles_only(self.cycles_only);
        let step = self.climb(start, &mut notify);
        self.epu.set_cycles_only(was_cycles_only);
        if step.is_err() {
            self.context.truncate(start);
            self.empty_caches();
        }
        step
    }

    fn check(&self, tokens: &[u32]) -> Result<(), Error> {
        let (wanted, vocabulary) = (self.context.len() + tokens.len(), self.vocabulary());
        let problem = if tokens.is_empty() {
            "a step was expected to have at least one token".to_owned()
        } else if wanted > self.capacity {
            format!("the cache has room for {} tokens, and this step needs {wanted}", self.capacity)
        } else if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            format!("tokens from 0 to {} were expected, but one is {token}", vocabulary - 1)
        } else {
            return Ok(());
        };
        Err(self.error(problem))
    }

    fn error(&self, problem: String) -> Error {
        Error::at(self.model.model.path.display(), problem)
    }

    /// Runs the context from `start` on, in ever dearer formats until its logits pass.
    fn climb(&mut self, start: usize, notify: Notify) -> Result<DecodedStep, Error> {
        let before = self.epu.profile();
        for plans in 1.. {
            let is_clean = plans == 1 && self.filled == start;
            let error = match self.attempt(start, notify) {
                Ok(mut step) => {
                    if !is_clean {
                        step.discarded = self.epu.profile() - before - step.profile.clone();
                    }
                    step.plans = plans;
                    return Ok(step);
                }
                Err(Failure::Formats(error)) if !interrupt::requested() => error,
                Err(Failure::Formats(error) | Failure::Other(error)) => return Err(error),
            };
            if !self.ladder.climb(&self.sample) {
                return Err(error);
            }
            let message =
                format!("{error}; this token and those after it get dearer number formats");
            warn(notify, "replanned", &message);
            // The error may lie in the keys and values of any earlier token.
            self.empty_caches();
        }
        unreachable!("the ladder has an end")
    }

    fn attempt(&mut self, start: usize, notify: Notify) -> Result<DecodedStep, Failure> {
        self.feed(self.filled..start, false, notify)?;
        let Fed { layers, logits } = self.feed(start..self.context.len(), true, notify)?;
        let (found, expected) = logits.expect("logits were asked for");
        let mut step = DecodedStep::new(self.epu, found.floats().into_owned(), layers);
        if self.cycles_only {
            return Ok(step);
        }
        let error = *step.error.insert(verdict::error(&found, &expected));
        let Some(fault) = self.sample.limits.fault(&step.logits, &expected.floats(), error) else {
            return Ok(step);
        };
        let fault = format!("after {} tokens, {fault}", self.context.len());
        if self.precision == Precision::Auto {
            return Err(Failure::Formats(self.error(fault)));
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            let advice = "; without --precision, formats are chosen that keep the promise";
            warn(notify, "inaccurate", &(fault + advice));
        }
        Ok(step)
    }

    /// Runs those tokens of the context, which follow the ones in the caches.
    fn feed(&mut self, tokens: Range<usize>, logits: bool, notify: Notify) -> Result<Fed, Failure> {
        let mut fed = Fed::default();
        for first in tokens.clone().step_by(MOST_TOKENS_AT_ONCE) {
            let end = tokens.end.min(first + MOST_TOKENS_AT_ONCE);
            let rows = usize::from(logits && end == tokens.end);
            let step = self.model.step(&self.past, &self.context[first..end], rows)?;
            if let Some(cache) = step.caches.iter().find(|cache| cache.dims[1] != end) {
                let kept = cache.dims[1];
                let problem =
                    format!("its cache was expected to hold all {end} tokens, not {kept}");
                return Err(self.error(problem).into());
            }
            let calibration = &mut self.ladder.calibration;
            let (expected, present) =
                step.run_in_floats(self.model.model, &self.past, |values| {
                    calibration.add(&step.graph, values);
                })?;
            expected[..rows]
                .iter()
                .try_for_each(|own| verdict::check_finite(self.model.model, own))?;
            (self.past, self.filled) = (present, end);
            self.ladder.prepare_to_run();
            let found = self.run_on_chip(&step, &mut fed.layers, notify)?;
            let found = found.unwrap_or_else(|| expected.clone());
            let assumed = found[rows..].iter().zip(&step.graph.assumed);
            if assumed.into_iter().any(|(own, assumed)| Verdict::exact(own, assumed).worst > 0.0) {
                let problem = "a shape or a condition is not the float run's".to_owned();
                return Err(Failure::Formats(self.error(problem)));
            }
            fed.logits = found.into_iter().zip(expected).take(rows).next();
        }
        Ok(fed)
    }

    /// Adds the step's layers to `layers`, and gives its outputs unless only cycles are counted.
    fn run_on_chip(
        &mut self,
        step: &Step,
        layers: &mut Vec<RunLayer>,
        notify: Notify,
    ) -> Result<Option<Vec<Tensor>>, Failure> {
        let (epu, model, graph) = (self.epu, self.model.model, &step.graph);
        let in_model = |problem: String| Error::at(model.path.display(), problem);
        let formats = Formats::new(graph, Some(&self.ladder.calibration));
        let choice = self.ladder.rungs.choice(graph);
        let plan = self.memory.plan(step, (&formats, &choice), self.capacity);
        let mut plan = plan.map_err(|refusal| {
            Failure::Formats(match refusal {
                Refusal::Unfit { node, problem } => model.error_at(node, problem),
                Refusal::NeedsCalibration => in_model("a tensor has no range".to_owned()),
            })
        })?;
        let has_logits = !graph.own_outputs().is_empty();
        self.memory.make_room(&plan, has_logits, self.capacity).map_err(in_model)?;
        plan.bind(graph, &step.inputs).map_err(in_model)?;

        let (total, mut start) = (plan.layers.len(), epu.profile().cycles());
        epu.name_layers(plan.layers.iter().map(|layer| model.label(layer.nodes[0])));
        let finished = self.memory.run(epu, &mut plan, |index, layer| {
            epu.name_phase(model.label(layer.nodes[0]), start);
            start = epu.profile().cycles();
            notify(Event::Running { done: index + 1, total });
        });
        let finished = finished.map_err(|Stopped { layer, fault }| {
            // An inaccurate index may be out of range, which does not stop the chip.
            let may_mend = fault.kind() == ErrorKind::Argument && epu.check().is_ok();
            let error = match layer {
                Some(layer) => model.error_at(plan.layers[layer].nodes[0], fault),
                None => in_model(fault.to_string()),
            };
            if may_mend { Failure::Formats(error) } else { Failure::Other(error) }
        })?;
        let output = |(&(_, id), port): (&(String, usize), &Option<_>)| match *port {
            Some(port) => Some(trial::decode(id, port, &finished, &formats)),
            None => graph.constant(id).cloned(),
        };
        let outputs = (!self.cycles_only)
            .then(|| graph.outputs.iter().zip(&plan.outputs).flat_map(output).collect());
        for (mut layer, counts) in plan.layers.into_iter().zip(finished.layers) {
            layer.steps = Vec::new();
            layers.push(RunLayer {
                row: Row::of(model, graph, &layer.nodes, layer.value),
                layer,
                counts,
            });
        }
        Ok(outputs)
    }
}

/// Refuses a model that cannot fit in DDR in its cheapest formats, before any work on its weights.
fn refuse_early(model: &LanguageModel, capacity: usize, precision: Precision) -> Result<(), Error> {
    let Step { graph, caches, .. } = model.step(&model.empty_past(), &[0], 1)?;
    let products =
        graph.operations.iter().filter(|own| matches!(own.primitive, Primitive::MatMul(_)));
    let weights: usize =
        products.flat_map(|own| graph.constant(own.inputs[1])).map(Tensor::len).sum();
    let position: usize = caches.iter().map(|cache| cache.dims[0] * cache.dims[2]).sum();
    let width = if matches!(precision, Precision::ThirtyTwo | Precision::Float) { 4 } else { 2 };
    // No weight has under 4 bits.
    memory::check_fit(weights / 2, (width * position).saturating_mul(capacity), capacity)
        .map_err(|problem| Error::at(model.model.path.display(), problem))
}
