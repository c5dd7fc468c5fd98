//! The number formats of a decoder: chosen once, on a short text of our own, and made dearer
//! whenever a step fails.

use std::collections::BTreeSet;

use corefield_fabric::interrupt;
use corefield_graph::decoding::{LanguageModel, Step};

use super::verdict::{self, Limits};
use crate::{
    Error, Precision, Settings,
    accuracy::MASK_LIMIT,
    calibrate::{Calibration, Headroom},
    format::Storage,
    graph::{Id, Operation, Primitive},
    plan::Method,
    precision::{Costs, Effects, Formats, Rungs, choose_with},
    tensor::Tensor,
};

/// The tokens in the sample text, and how many of their rows of logits weigh the effects.
const SAMPLE_TOKENS: usize = 16;
const SAMPLE_ROWS: usize = 4;
/// The share of the tolerance that the first formats aim at.
const FIRST_BUDGET: f64 = 0.5;
/// The RMS error of a logit that they aim at, so that two logits seldom move apart by
/// [`verdict::MARGIN`].
const LOGIT_ERROR: f64 = 0.01;
/// Each failure divides the budget by this, until it has done so [`MEASURED_LEVELS`] times.
const SHRINKING: f64 = 3.0;
const MEASURED_LEVELS: u32 = 4;
/// How many times the cycles of [`lasting_values`] count, as in a text of about that many tokens.
const LASTING_WEIGHT: f64 = 128.0;
/// Normalising 32 bits in fixed point is ten times as quick as in floats, and good to about 10^-5.
const LEAST_BUDGET_IN_FIXED_POINT: f64 = 2e-4;
/// The rungs are chosen as if each range were three times the sample's, as other texts' may be.
const CHOOSING_ROOM: Headroom = Headroom { in_8_bits: 0.5, in_more: 2.0 };
/// The ranges take in the float run of the step in hand, which only its own errors can pass.
const RUNNING_ROOM: Headroom = Headroom { in_8_bits: 0.0, in_more: 0.25 };

/// What was learnt from the sample text.
pub(super) struct Sample {
    pub step: Step,
    pub vocabulary: usize,
    pub limits: Limits,
    calibration: Calibration,
    /// None if the user has forced a precision.
    effects: Option<Effects>,
    budget: f64,
}

/// The formats in use.
#[derive(Clone)]
pub(super) struct Ladder {
    pub rungs: Rungs,
    /// The ranges of the sample and of every step since.
    pub calibration: Calibration,
    /// How often the rungs have been made dearer.
    level: u32,
}

/// Seeded tokens with Zipf's law for their frequencies, as tokenizers number common tokens first.
fn sample_text(vocabulary: usize, count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..count).map(|_| libm::pow(vocabulary as f64, random.f64()) as u32 - 1).collect()
}

impl Sample {
    pub fn new(model: &LanguageModel, capacity: usize, settings: &Settings) -> Result<Self, Error> {
        let past = model.empty_past();
        let first = model.step(&past, &[0], 1)?.graph;
        let vocabulary = first.values[first.outputs[0].1].len();
        let step_of = |count| model.step(&past, &sample_text(vocabulary, count), SAMPLE_ROWS);
        // A model may have fewer positions than the sample has tokens.
        let step = step_of(SAMPLE_TOKENS).or_else(|_| step_of(SAMPLE_TOKENS.min(capacity)))?;
        let (graph, values) = (&step.graph, step.all_values(model.model)?);
        let logits = graph.outputs[0].1;
        let expected = values[logits].as_ref().expect("a float run makes every output");
        verdict::check_finite(model.model, expected)?;

        let mut limits = Limits { tolerance: settings.relative_tolerance(), own_noise: None };
        if graph.after_quantisation()[logits] {
            let moved = step.dithered_values(model.model)?.swap_remove(logits);
            limits.own_noise = moved.map(|moved| verdict::error(&moved, expected));
        }
        let budget = (FIRST_BUDGET * limits.tolerance).min(LOGIT_ERROR / spread(expected));
        let is_chosen = settings.precision == Precision::Auto;
        let effects = is_chosen.then(|| Effects::measure(graph, &values, budget));
        if interrupt::requested() {
            return Err(Error::at(model.model.path.display(), "interrupted in choosing formats"));
        }
        let calibration = Calibration::of(graph, &values).with_headroom(CHOOSING_ROOM);
        Ok(Self { step, vocabulary, limits, calibration, effects, budget })
    }

    /// The formats that every text starts with.
    pub fn first_ladder(&self, precision: Precision) -> Ladder {
        let rungs = match precision {
            Precision::Eight => Rungs::uniform(Storage::I16, Method::Bytes),
            Precision::Sixteen => Rungs::uniform(Storage::I16, Method::Halves),
            Precision::ThirtyTwo => Rungs::uniform(Storage::I32, Method::Words),
            Precision::Float => Rungs::uniform(Storage::F32, Method::Float),
            _ => self.rungs_at(0, &self.calibration),
        };
        Ladder { rungs, calibration: self.calibration.clone(), level: 0 }
    }

    fn rungs_at(&self, level: u32, calibration: &Calibration) -> Rungs {
        let Some(effects) = self.effects.as_ref().filter(|_| level <= MEASURED_LEVELS) else {
            let method = if level == MEASURED_LEVELS + 1 { Method::Words } else { Method::Float };
            return Rungs::uniform(Storage::F32, method);
        };
        let (graph, budget) = (&self.step.graph, self.budget / SHRINKING.powi(level as i32));
        let formats = Formats::new(graph, Some(calibration));
        let weights = lasting_values(&self.step).map(|id| (id, LASTING_WEIGHT)).collect();
        let costs = Costs { weights, normalises_words: budget > LEAST_BUDGET_IN_FIXED_POINT };
        let choice = choose_with(&formats, effects, budget, &BTreeSet::new(), &costs).choice;
        let mut rungs = Rungs::of(graph, &choice);
        // A cache that products round to 16 bits anyway gains nothing from more, and would have to
        // be converted for every token.
        for cache in &self.step.caches {
            let mut readers =
                graph.operations.iter().filter(|own| own.inputs.contains(&cache.value));
            if readers.all(|own| {
                matches!(own.primitive, Primitive::MatMul(_))
                    && formats.method(&choice, own) <= Method::Halves
            }) {
                rungs.narrow(graph.values[cache.value].key);
            }
        }
        rungs
    }
}

/// The values whose formats cost far more than the sample shows: the caches and the products that
/// read them, which every later token pays for, and the rows of tables, whose format is the table's.
fn lasting_values(Step { graph, caches, .. }: &Step) -> impl Iterator<Item = Id> {
    let caches: BTreeSet<Id> = caches.iter().map(|cache| cache.value).collect();
    let lasts = move |own: &&Operation| match own.primitive {
        Primitive::MatMul(_) => caches.contains(&own.inputs[1]),
        Primitive::Gather(_) => graph.constant(own.inputs[0]).is_some(),
        _ => caches.contains(&own.output),
    };
    graph.operations.iter().filter(lasts).map(|own| own.output)
}

/// The RMS distance of a logit from the mean of its row, leaving out the tokens that a mask forbids.
fn spread(logits: &Tensor) -> f64 {
    let centred = verdict::centred(logits).doubles().into_owned();
    let allowed = || centred.iter().filter(|&&logit| logit > MASK_LIMIT.into());
    (allowed().map(|logit| logit * logit).sum::<f64>() / allowed().count() as f64).sqrt()
}

impl Ladder {
    /// Leaves the room that a run needs beyond the ranges seen so far.
    pub fn prepare_to_run(&mut self) {
        self.calibration = std::mem::take(&mut self.calibration).with_headroom(RUNNING_ROOM);
    }

    /// Takes the next dearer formats, and says whether there were any.
    pub fn climb(&mut self, sample: &Sample) -> bool {
        let calibration = self.calibration.clone().with_headroom(CHOOSING_ROOM);
        while sample.effects.is_some() && self.level < MEASURED_LEVELS + 2 {
            self.level += 1;
            let rungs = sample.rungs_at(self.level, &calibration);
            if rungs != self.rungs {
                self.rungs = rungs;
                return true;
            }
        }
        false
    }
}
