//! The poster's findings, each judged by a fixed rule.
//!
//! The poster gives ratios and no raw data, so each rule is a reading of its words. No parameter of
//! the built-in machines was fitted to any of them.

use std::ops::RangeInclusive;

use corefield_myriad::kernels::Tier;
use serde::Serialize;

use super::{
    MAX_ITERATIONS, MAX_WIDTH,
    experiments::{Measurements, POSTER_TIER, SUBJECT, SUCCESSOR, Setup, Trial},
    statistics::{Convergence, percent, spread},
};
use crate::myriad::{Residual, Split};

const NARROW: RangeInclusive<usize> = 1..=30;
const WIDE: RangeInclusive<usize> = 121..=MAX_WIDTH;
/// What counts as "around half".
const HALF: RangeInclusive<f64> = 0.4..=0.6;
/// What counts as "about 3 times".
const THREEFOLD: RangeInclusive<f64> = 2.25..=3.75;

/// Whether our figure agrees with the poster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// It passes the finding's rule.
    Reproduced,
    /// It does not.
    NotReproduced,
}

impl Verdict {
    fn of(holds: bool) -> Self {
        if holds { Self::Reproduced } else { Self::NotReproduced }
    }

    /// The verdict in words.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reproduced => "reproduced",
            Self::NotReproduced => "not reproduced",
        }
    }
}

/// One of the poster's findings, and what the study made of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `F1` to `F7`.
    pub id: &'static str,
    /// What the poster says.
    pub claim: &'static str,
    /// The test that our figure must pass.
    pub rule: &'static str,
    /// What we measured.
    pub figure: String,
    /// Whether it passed.
    pub verdict: Verdict,
    /// What the outcome rests on.
    pub why: String,
}

pub(super) fn judge(measured: &Measurements) -> Vec<Finding> {
    [iterations, refinement_share, leon_share, limit, headroom, three_and_five, successor]
        .map(|finding| finding(measured))
        .into()
}

fn iterations(measured: &Measurements) -> Finding {
    let [narrow, wide] = [NARROW, WIDE].map(|widths| Convergence::of(&measured.random, widths));
    let [few, many] = [&narrow, &wide].map(|systems| systems.iterations_for(0.9));
    let control = Convergence::of(&measured.control, WIDE).iterations_for(0.9);
    let shown = |count: Option<usize>| {
        count.map_or(format!("over {MAX_ITERATIONS}"), |count| count.to_string())
    };
    Finding {
        id: "F1",
        claim: "Larger matrices need more iterations (more than 6)",
        rule: "90 % success takes at most 6 iterations at widths 1-30, and more at 121-150",
        figure: format!(
            "90 % success takes {} iterations at widths 1-30 and {} at 121-150",
            shown(few),
            shown(many)
        ),
        verdict: Verdict::of(few.is_some_and(|few| few <= 6) && many.is_none_or(|many| many > 6)),
        why: format!(
            "Within 6 iterations {} of the narrow systems succeed and {} of the wide, which need {} \
             for 50 % and {} for 95 %. The count follows the condition number, so it belongs to the generator, which \
             the poster does not name: with G Gᵀ + n I the wide systems take {}.",
            percent(narrow.probability(6)),
            percent(wide.probability(6)),
            shown(wide.iterations_for(0.5)),
            shown(wide.iterations_for(0.95)),
            shown(control),
        ),
    }
}

/// The least, median and greatest of a share, over the typical systems of all widths.
fn share_on(measured: &Measurements, tier: Tier, share: fn(&Trial) -> f64) -> [f64; 3] {
    spread(measured.by_width(Setup::new(SUBJECT, tier, Residual::Leon)).map(share))
}

fn share_figure(measured: &Measurements, share: fn(&Trial) -> f64) -> String {
    let [least, median, greatest] = share_on(measured, POSTER_TIER, share).map(percent);
    format!("{median}, the median over the widths, which range from {least} to {greatest}")
}

fn on_each_tier(measured: &Measurements, share: fn(&Trial) -> f64) -> String {
    let part = |tier| format!("{} {tier}", percent(share_on(measured, tier, share)[1]));
    format!("By tier: {}.", Tier::ALL.map(part).join(", "))
}

fn refinement_share(measured: &Measurements) -> Finding {
    let widest = measured.widest(Setup::poster());
    let phases = widest.phases;
    Finding {
        id: "F2",
        claim: "Refinement's share of the time hovers around 50 %",
        rule: "The median over the widths is from 40 to 60 %",
        figure: share_figure(measured, Trial::refinement_share),
        verdict: Verdict::of(
            HALF.contains(&share_on(measured, POSTER_TIER, Trial::refinement_share)[1]),
        ),
        why: format!(
            "{} At width {}, the {} residuals on the LEON take {:.1} times as long as the whole \
             factorisation. The share rests on the LEON's assumed speed and on the iteration count.",
            on_each_tier(measured, Trial::refinement_share),
            widest.width,
            widest.errors.len(),
            phases.leon_residual as f64 / phases.factor as f64,
        ),
    }
}

fn leon_share(measured: &Measurements) -> Finding {
    let fitting = measured.leon_speeds.iter().find(|(_, trial)| HALF.contains(&trial.leon_share()));
    let remedy = match (fitting, measured.leon_speeds.first()) {
        (Some((cycles, _)), _) => format!(
            "At the largest width a LEON with a multiply-add of {cycles} cycles gives about half, \
             but to choose it for that reason would be a fit."
        ),
        (None, Some((cycles, trial))) => format!(
            "At the largest width even a LEON with a multiply-add of {cycles} cycles has {}.",
            percent(trial.leon_share())
        ),
        (None, None) => String::new(),
    };
    Finding {
        id: "F3",
        claim: "Half of the refinement time is spent on the LEON",
        rule: "The median over the widths is from 40 to 60 %",
        figure: share_figure(measured, Trial::leon_share),
        verdict: Verdict::of(HALF.contains(&share_on(measured, POSTER_TIER, Trial::leon_share)[1])),
        why: format!(
            "{} A residual and a solve both take n² multiply-adds, so equal halves need the SHAVEs \
             together to be no faster than the LEON. {remedy}",
            on_each_tier(measured, Trial::leon_share),
        ),
    }
}

fn limit(measured: &Measurements) -> Finding {
    let widest = measured.widest(Setup::poster());
    let share = widest.phases.refinement_on_leon() as f64 / widest.phases.total() as f64;
    Finding {
        id: "F4",
        claim: "Refinement on the LEON is what limits performance",
        rule: "At the largest width it takes longer than all the SHAVEs' work together",
        figure: format!(
            "{} of a solve at width {}, against {} for SPOTRF and every SPOTRS",
            percent(share),
            widest.width,
            percent(widest.shave_cycles() as f64 / widest.phases.total() as f64)
        ),
        verdict: Verdict::of(widest.phases.refinement_on_leon() > widest.shave_cycles()),
        why: format!(
            "SHAVEs of infinite speed would make that solve only {:.2} times as fast. This rests on \
             the LEON's assumed speed.",
            widest.phases.total() as f64 / (widest.phases.total() - widest.shave_cycles()) as f64
        ),
    }
}

fn headroom(measured: &Measurements) -> Finding {
    let [naive, intrinsics, scheduled] =
        Tier::ALL.map(|tier| measured.widest(Setup::new(SUBJECT, tier, Residual::Leon)));
    let gain = intrinsics.shave_cycles() as f64 / scheduled.shave_cycles() as f64;
    Finding {
        id: "F5",
        claim: "The SHAVE side could run about 3 times faster; the LEON side has little room",
        rule: "Scheduled kernels make SPOTRF and SPOTRS 2.25 to 3.75 times as fast as intrinsics",
        figure: format!(
            "{gain:.1} times at width {}, and {:.2} times for the whole solve",
            scheduled.width,
            intrinsics.seconds / scheduled.seconds
        ),
        verdict: Verdict::of(THREEFOLD.contains(&gain)),
        why: format!(
            "SPOTRF alone gains {:.1} times. The tasks of SPOTRS are so small that the SHAVEs mostly \
             wait, for each other and for the LEON's scheduler. Over naive kernels the gain is \
             {:.1} times. The model has one version of the LEON's code, so it cannot test the second \
             half of the claim.",
            intrinsics.phases.factor as f64 / scheduled.phases.factor as f64,
            naive.shave_cycles() as f64 / scheduled.shave_cycles() as f64
        ),
    }
}

fn three_and_five(measured: &Measurements) -> Finding {
    let ranking = |tier: Tier| {
        let mut trials: Vec<(Split, u64)> = (measured.splits.iter())
            .filter(|trial| trial.setup.machine == SUBJECT && trial.setup.plan.tier == tier)
            .filter_map(|trial| Some((trial.setup.plan.split?, trial.shave_cycles())))
            .collect();
        trials.sort_by_key(|&(_, cycles)| cycles);
        trials
    };
    let winner = |tier| ranking(tier).first().map(|(split, _)| format!("{split} {tier}"));
    let winners: Vec<String> = Tier::ALL.into_iter().filter_map(winner).collect();
    let trials = ranking(POSTER_TIER);
    let rank = trials.iter().position(|&(split, _)| Some(split) == Split::new(3, 5));
    let shared = measured.widest(Setup::poster()).shave_cycles() as f64;
    let excess = |cycles: u64, base: f64| format!("{:+.1} %", 100.0 * (cycles as f64 / base - 1.0));
    let figure = match rank {
        Some(rank) => format!(
            "3+5 comes number {} of {} splits, at {} against the best, {}",
            rank + 1,
            trials.len(),
            excess(trials[rank].1, trials[0].1 as f64),
            trials[0].0,
        ),
        None => "This chip does not have 8 SHAVEs".to_owned(),
    };
    let against_sharing = trials.first().map_or(String::new(), |&(_, best)| {
        format!(
            " The best by tier: {}. The best here takes {} against letting any SHAVE take any task.",
            winners.join(", "),
            excess(best, shared)
        )
    });
    Finding {
        id: "F6",
        claim: "A fragment names a SHAVE allocation of 3 + 5",
        rule: "3 for triangular tasks and 5 for updates is the fastest fixed split",
        figure,
        verdict: Verdict::of(rank == Some(0)),
        why: format!(
            "The poster's sentence is lost, so the two groups and the rule are our guess.\
             {against_sharing}"
        ),
    }
}

fn successor(measured: &Measurements) -> Finding {
    let old = measured.widest(Setup::poster());
    let new = measured.widest(Setup::new(SUCCESSOR, POSTER_TIER, Residual::Leon));
    let gain = old.seconds / new.seconds;
    let clock = |trial: &Trial| trial.phases.total() as f64 / trial.seconds;
    let ratio = |cycles: fn(&Trial) -> u64| cycles(old) as f64 / cycles(new) as f64;
    Finding {
        id: "F7",
        claim: "Myriad 2 is expected to give more than 8 times the speed",
        rule: "The whole solve at the largest width is more than 8 times as fast",
        figure: format!("{gain:.1} times at width {}", new.width),
        verdict: Verdict::of(gain > 8.0),
        why: format!(
            "The clock gives {:.2}. In cycles the residuals gain {:.1}, from two LEONs and their \
             assumed speed, and SPOTRF and SPOTRS only {:.2}. The poster's figure was an \
             expectation, and ours rests on an assumption.",
            clock(new) / clock(old),
            ratio(|trial| trial.phases.leon_residual),
            ratio(Trial::shave_cycles),
        ),
    }
}

/// What residuals on the SHAVEs gain, in a sentence or two.
pub(super) fn float_float_gain(measured: &Measurements) -> String {
    let on = |machine| {
        let [leon, shaves] = [Residual::Leon, Residual::FloatFloat]
            .map(|residual| measured.widest(Setup::new(machine, Tier::Scheduled, residual)));
        let each = |trial: &Trial| {
            let cycles = trial.phases.leon_residual + trial.phases.shave_residual;
            cycles as f64 / trial.errors.len() as f64
        };
        format!(
            "on {} a residual is {:.1} times as fast and the solve {:.2} times",
            measured.machines[machine].name(),
            each(leon) / each(shaves),
            leon.seconds / shaves.seconds
        )
    };
    let converged = |trials| Convergence::of(trials, 1..=MAX_WIDTH).count(MAX_ITERATIONS);
    format!(
        "With float-float residuals on the SHAVEs, at width {} and on the scheduled tier:\n\
         {};\n{}.\n\
         Of {} random systems, {} meet the limit with them and {} with the LEON's.",
        measured.widest(Setup::poster()).width,
        on(SUBJECT),
        on(SUCCESSOR),
        measured.random.len(),
        converged(&measured.float_float),
        converged(&measured.random),
    )
}
