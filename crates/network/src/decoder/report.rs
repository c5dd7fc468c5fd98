//! What one step gave, and what it cost.

use corefield_epu::{Epu, Profile};
use corefield_graph::report::{Row, Total};

use crate::{Report, columns, plan::Layer, run::LayerCounts};

/// The results of one [`Decoder::step`](super::Decoder::step).
#[non_exhaustive]
pub struct DecodedStep {
    /// The logits of the last position, one for each token of the vocabulary.
    pub logits: Vec<f32>,
    /// The chip's counts for this step alone.
    pub profile: Profile,
    /// The error of the logits' worst part against the float run, as a share of 1, with the mean
    /// taken off both. A cycles-only run in a forced precision has none.
    pub error: Option<f64>,
    /// How many choices of number formats the step was run in. It is 1 unless the first failed.
    pub plans: usize,
    /// The counts of the runs that failed, and of filling the cache again after them. They are on
    /// the chip's clock, but not in `profile`.
    pub discarded: Profile,
    pub(super) layers: Vec<RunLayer>,
    machine: (String, f64),
}

/// A layer that has run, with all that its row of the report is made from.
pub(super) struct RunLayer {
    /// Only its names and its shape.
    pub row: Row,
    pub layer: Layer,
    pub counts: LayerCounts,
}

impl DecodedStep {
    pub(super) fn new(epu: &Epu, logits: Vec<f32>, layers: Vec<RunLayer>) -> Self {
        let config = epu.config();
        let profile =
            layers.iter().fold(Profile::default(), |sum, own| sum + own.counts.profile.clone());
        let (machine, discarded) = ((config.name.clone(), config.clock_mhz), Profile::default());
        Self { logits, profile, error: None, plans: 1, discarded, layers, machine }
    }

    /// What each layer did in this step.
    pub fn report(&self) -> Report {
        let row = |own: &RunLayer| columns::fill(own.row.clone(), &own.layer, &own.counts);
        let (counts, (machine, clock_mhz)) = (self.profile.clone(), self.machine.clone());
        let (cycles, seconds, cells) = (counts.cycles(), counts.seconds(), columns::cells(&counts));
        let total = Total { machine, clock_mhz, cycles, seconds, cells, counts };
        Report::new(self.layers.iter().map(row).collect(), total)
    }
}
