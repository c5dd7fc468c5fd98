//! Summaries of many trials.

use std::ops::RangeInclusive;

use super::{MAX_ITERATIONS, experiments::Trial};

/// How many iterations a set of systems needed.
pub(super) struct Convergence {
    pub systems: usize,
    /// How many reached double precision within each number of iterations, from 0.
    within: [usize; MAX_ITERATIONS + 1],
}

impl Convergence {
    /// Of the trials whose width is in `widths`.
    pub fn of(trials: &[Trial], widths: RangeInclusive<usize>) -> Self {
        let (mut systems, mut within) = (0, [0; MAX_ITERATIONS + 1]);
        for trial in trials.iter().filter(|trial| widths.contains(&trial.width)) {
            systems += 1;
            let passed = trial.needed().unwrap_or(MAX_ITERATIONS + 1);
            within[passed..].iter_mut().for_each(|count| *count += 1);
        }
        Self { systems, within }
    }

    pub fn count(&self, iterations: usize) -> usize {
        self.within[iterations]
    }

    pub fn probability(&self, iterations: usize) -> f64 {
        self.within[iterations] as f64 / self.systems as f64
    }

    /// The fewest iterations that succeed with probability `level`, if any number does.
    pub fn iterations_for(&self, level: f64) -> Option<usize> {
        (0..=MAX_ITERATIONS).find(|&iterations| self.probability(iterations) >= level)
    }
}

/// The least, the median and the greatest of some values; NaN if there are none.
pub(super) fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f64::total_cmp);
    let places = [0, values.len() / 2, values.len().saturating_sub(1)];
    places.map(|at| values.get(at).copied().unwrap_or(f64::NAN))
}

pub(super) fn percent(fraction: f64) -> String {
    format!("{:.1} %", 100.0 * fraction)
}
