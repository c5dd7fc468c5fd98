//! The figures on which the poster's findings are judged, and the rule that each must pass.
//!
//! The poster gives ratios and no raw data, so each rule is a reading of its words.

use std::ops::RangeInclusive;

use corefield_myriad::kernels::Tier;

use super::{
    MAX_ITERATIONS, MAX_WIDTH,
    experiments::{POSTER_TIER, SUBJECT, SUCCESSOR, Setup, Trial, typical},
    statistics::{Convergence, percent, spread},
};
use crate::myriad::{Residual, Split};

const NARROW: RangeInclusive<usize> = 1..=30;
const WIDE: RangeInclusive<usize> = 121..=MAX_WIDTH;
/// What counts as "around half".
const HALF: RangeInclusive<f64> = 0.4..=0.6;
/// What counts as "about 3 times".
const THREEFOLD: RangeInclusive<f64> = 2.25..=3.75;

/// What F1 is judged on: how one generator's narrow and wide systems converge.
pub(super) struct Iterations {
    pub narrow: Convergence,
    pub wide: Convergence,
}

impl Iterations {
    pub fn of(trials: &[Trial]) -> Self {
        Self { narrow: Convergence::of(trials, NARROW), wide: Convergence::of(trials, WIDE) }
    }

    /// The iterations within which this share of the narrow systems succeeds, and of the wide.
    pub fn for_success(&self, share: f64) -> [Option<usize>; 2] {
        [&self.narrow, &self.wide].map(|systems| systems.iterations_for(share))
    }

    pub fn holds(&self) -> bool {
        let [few, many] = self.for_success(0.9);
        few.is_some_and(|few| few <= 6) && many.is_none_or(|many| many > 6)
    }
}

/// A number of iterations, where `None` means that the study's limit was not enough.
pub(super) fn count_or_more(count: Option<usize>) -> String {
    count.map_or(format!("over {MAX_ITERATIONS}"), |count| count.to_string())
}

/// The figures of F2 and F3, from one generator's systems.
pub(super) fn median_shares(trials: &[Trial]) -> [f64; 2] {
    let chosen = typical(trials);
    [Trial::refinement_share, Trial::leon_share]
        .map(|share| spread(chosen.iter().map(|&index| share(&trials[index])))[1])
}

/// What F2 to F7 are judged on. The two shares are medians over the widths, and the rest are taken
/// at the largest width.
#[derive(Clone, Copy, Debug)]
pub(super) struct Figures {
    pub refinement_share: f64,
    pub leon_share: f64,
    /// Refinement on the LEON, over SPOTRF and every SPOTRS.
    pub leon_over_shaves: f64,
    /// What scheduled kernels gain on SPOTRF and every SPOTRS.
    pub headroom: f64,
    pub best_split: Option<Split>,
    /// How many times as fast Myriad 2 is.
    pub successor_gain: f64,
}

impl Figures {
    /// The findings, in the order of [`Figures::passes`] and [`Figures::shown`].
    pub const IDS: [&str; 6] = ["F2", "F3", "F4", "F5", "F6", "F7"];

    /// From the trials of the typical systems, narrowest first, and those of the splits.
    pub fn of(typical: &[Trial], splits: &[Trial]) -> Self {
        let in_setup = |setup| typical.iter().filter(move |trial| trial.setup == setup);
        let median = |share| spread(in_setup(Setup::poster()).map(share))[1];
        let widest = |machine, tier| {
            let mut trials = in_setup(Setup::new(machine, tier, Residual::Leon));
            trials.next_back().expect("every setup has a typical system")
        };
        let poster = widest(SUBJECT, POSTER_TIER);
        let shave_cycles = poster.shave_cycles() as f64;
        let [refinement_share, leon_share] =
            [Trial::refinement_share, Trial::leon_share].map(median);
        Self {
            refinement_share,
            leon_share,
            leon_over_shaves: poster.phases.refinement_on_leon() as f64 / shave_cycles,
            headroom: shave_cycles / widest(SUBJECT, Tier::Scheduled).shave_cycles() as f64,
            best_split: ranked_splits(splits, POSTER_TIER).first().map(|&(split, _)| split),
            successor_gain: poster.seconds / widest(SUCCESSOR, POSTER_TIER).seconds,
        }
    }

    pub fn passes(&self) -> [bool; 6] {
        [
            HALF.contains(&self.refinement_share),
            HALF.contains(&self.leon_share),
            self.leon_over_shaves > 1.0,
            THREEFOLD.contains(&self.headroom),
            self.best_split == Split::new(3, 5),
            self.successor_gain > 8.0,
        ]
    }

    pub fn shown(&self) -> [String; 6] {
        [
            percent(self.refinement_share),
            percent(self.leon_share),
            format!("{:.2}", self.leon_over_shaves),
            format!("{:.2}", self.headroom),
            self.best_split.map_or("none".to_owned(), |split| split.to_string()),
            format!("{:.1}", self.successor_gain),
        ]
    }
}

/// The subject's fixed splits on one tier, with the cycles of SPOTRF and every SPOTRS, best first.
pub(super) fn ranked_splits(splits: &[Trial], tier: Tier) -> Vec<(Split, u64)> {
    let mut ranked: Vec<(Split, u64)> = (splits.iter())
        .filter(|trial| trial.setup.machine == SUBJECT && trial.setup.plan.tier == tier)
        .filter_map(|trial| Some((trial.setup.plan.split?, trial.shave_cycles())))
        .collect();
    ranked.sort_by_key(|&(_, cycles)| cycles);
    ranked
}
