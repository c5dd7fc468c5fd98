//! The poster's findings, each with our figure, a verdict and what that rests on.

use corefield_myriad::kernels::Tier;
use serde::Serialize;

use super::{
    MAX_ITERATIONS, MAX_WIDTH,
    experiments::{Measurements, POSTER_TIER, SUBJECT, SUCCESSOR, Setup, Trial},
    figures::{Figures, Iterations, count_or_more, median_shares, ranked_splits},
    statistics::{Convergence, percent, spread},
    unknowns::what_it_needs,
};
use crate::myriad::{Residual, Split};

/// Whether our figure agrees with the poster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// It passes the finding's rule, and no parameter was fitted to it.
    Reproduced,
    /// It passes, but `myriad1` was fitted to it, so that is no evidence for the model.
    Fitted,
    /// It does not pass.
    NotReproduced,
}

impl Verdict {
    /// The verdict in words.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reproduced => "reproduced",
            Self::Fitted => "fitted",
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

/// A finding's text, before it is judged.
struct Description {
    claim: &'static str,
    rule: &'static str,
    figure: String,
    why: String,
}

impl Description {
    fn judged(self, id: &'static str, verdict: Verdict) -> Finding {
        let Self { claim, rule, figure, why } = self;
        Finding { id, claim, rule, figure, verdict, why }
    }
}

pub(super) fn judge(measured: &Measurements) -> Vec<Finding> {
    type Describe = fn(&Measurements) -> Description;
    let timed: [(Describe, Verdict); 6] = [
        (refinement_share, Verdict::Fitted),
        (leon_share, Verdict::Fitted),
        (limit, Verdict::Reproduced),
        (headroom, Verdict::Reproduced),
        (three_and_five, Verdict::Reproduced),
        (successor, Verdict::Reproduced),
    ];
    let (passes, mut findings) = (measured.figures().passes(), vec![iterations(measured)]);
    for (at, (describe, mut verdict)) in timed.into_iter().enumerate() {
        let mut description = describe(measured);
        if !passes[at] {
            verdict = Verdict::NotReproduced;
            description.why = format!("{} {}", description.why, what_it_needs(measured, at));
        }
        findings.push(description.judged(Figures::IDS[at], verdict));
    }
    findings
}

/// The poster does not name its random matrices, so any usual generator may have been its own.
fn iterations(measured: &Measurements) -> Finding {
    let (mut counts, mut holding) = (Vec::new(), Vec::new());
    for (generator, trials) in measured.by_generator() {
        let iterations = Iterations::of(trials);
        let [few, many] = iterations.for_success(0.9).map(count_or_more);
        counts.push(format!("{few} and {many} with {}", generator.name()));
        holding.extend(iterations.holds().then_some(generator.name()));
    }
    let (verdict, names) = match holding.is_empty() {
        true => (Verdict::NotReproduced, String::new()),
        false => (Verdict::Reproduced, format!(": {}", holding.join(", "))),
    };
    let description = Description {
        claim: "Larger matrices need more iterations (more than 6)",
        rule: "For a usual generator, 90 % success takes at most 6 iterations at widths 1-30, and \
               more at 121-150",
        figure: format!("It holds for {} of {} generators{names}", holding.len(), counts.len()),
        why: format!(
            "The two counts are {}. They follow the condition number, so they belong to the \
             generator, which the poster does not name. No timing enters into them.",
            counts.join("; ")
        ),
    };
    description.judged("F1", verdict)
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

fn refinement_share(measured: &Measurements) -> Description {
    let widest = measured.widest(Setup::poster());
    let phases = widest.phases;
    let by_generator: Vec<String> = (measured.by_generator())
        .map(|(it, trials)| format!("{} {}", percent(median_shares(trials)[0]), it.name()))
        .collect();
    Description {
        claim: "Refinement's share of the time hovers around 50 %",
        rule: "The median over the widths is from 40 to 60 %",
        figure: share_figure(measured, Trial::refinement_share),
        why: format!(
            "{} The share hardly depends on the fitted parameter. It follows the number of \
             corrections, which is {} at width {}, where scaling and rounding A take {} of the solve. \
             By generator: {}.",
            on_each_tier(measured, Trial::refinement_share),
            widest.iterations(),
            widest.width,
            percent(phases.prepare as f64 / phases.total() as f64),
            by_generator.join(", "),
        ),
    }
}

fn leon_share(measured: &Measurements) -> Description {
    Description {
        claim: "Half of the refinement time is spent on the LEON",
        rule: "The median over the widths is from 40 to 60 %",
        figure: share_figure(measured, Trial::leon_share),
        why: format!(
            "{} A residual and a solve both take n² multiply-adds, so equal halves need the SHAVEs \
             together to be no faster than the LEON. The fit puts that down to the time that a SHAVE \
             takes to start each task.",
            on_each_tier(measured, Trial::leon_share),
        ),
    }
}

fn limit(measured: &Measurements) -> Description {
    let widest = measured.widest(Setup::poster());
    let share = widest.phases.refinement_on_leon() as f64 / widest.phases.total() as f64;
    Description {
        claim: "Refinement on the LEON is what limits performance",
        rule: "At the largest width it takes longer than all the SHAVEs' work together",
        figure: format!(
            "{} of a solve at width {}, against {} for SPOTRF and every SPOTRS",
            percent(share),
            widest.width,
            percent(widest.shave_cycles() as f64 / widest.phases.total() as f64)
        ),
        why: format!(
            "SHAVEs of infinite speed would make that solve only {:.2} times as fast. With F2 and \
             F3 at a half, this can hold only because the LEON's share grows with the width.",
            widest.phases.total() as f64 / (widest.phases.total() - widest.shave_cycles()) as f64
        ),
    }
}

fn headroom(measured: &Measurements) -> Description {
    let [naive, intrinsics, scheduled] =
        Tier::ALL.map(|tier| measured.widest(Setup::new(SUBJECT, tier, Residual::Leon)));
    let gain = intrinsics.shave_cycles() as f64 / scheduled.shave_cycles() as f64;
    Description {
        claim: "The SHAVE side could run about 3 times faster; the LEON side has little room",
        rule: "Scheduled kernels make SPOTRF and SPOTRS 2.25 to 3.75 times as fast as intrinsics",
        figure: format!(
            "{gain:.2} times at width {}, and {:.2} times for the whole solve",
            scheduled.width,
            intrinsics.seconds / scheduled.seconds
        ),
        why: format!(
            "SPOTRF alone gains {:.1} times. A tile task is short beside the time to start it, \
             which no kernel changes. Over naive kernels the gain is \
             {:.1} times. The model has one version of the LEON's code, so it cannot test the second \
             half of the claim.",
            intrinsics.phases.factor as f64 / scheduled.phases.factor as f64,
            naive.shave_cycles() as f64 / scheduled.shave_cycles() as f64
        ),
    }
}

fn three_and_five(measured: &Measurements) -> Description {
    let ranking = |tier| ranked_splits(&measured.splits, tier);
    let winner = |tier| ranking(tier).first().map(|(split, _)| format!("{split} {tier}"));
    let winners: Vec<String> = Tier::ALL.into_iter().filter_map(winner).collect();
    let trials = ranking(POSTER_TIER);
    let rank = trials.iter().position(|&(split, _)| Some(split) == Split::new(3, 5));
    let shared = measured.widest(Setup::poster()).shave_cycles() as f64;
    let excess = |cycles: u64, base: f64| format!("{:+.1} %", 100.0 * (cycles as f64 / base - 1.0));
    let figure = match rank {
        Some(0) if trials.len() > 1 => format!(
            "3+5 is the best of {} splits, and the next, {}, takes {}",
            trials.len(),
            trials[1].0,
            excess(trials[1].1, trials[0].1 as f64),
        ),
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
    Description {
        claim: "A fragment names a SHAVE allocation of 3 + 5",
        rule: "3 for triangular tasks and 5 for updates is the fastest fixed split",
        figure,
        why: format!(
            "The poster's sentence is lost, so the two groups and the rule are our guess.\
             {against_sharing}"
        ),
    }
}

fn successor(measured: &Measurements) -> Description {
    let old = measured.widest(Setup::poster());
    let new = measured.widest(Setup::new(SUCCESSOR, POSTER_TIER, Residual::Leon));
    let gain = old.seconds / new.seconds;
    let clock = |trial: &Trial| trial.phases.total() as f64 / trial.seconds;
    let ratio = |cycles: fn(&Trial) -> u64| cycles(old) as f64 / cycles(new) as f64;
    Description {
        claim: "Myriad 2 is expected to give more than 8 times the speed",
        rule: "The whole solve at the largest width is more than 8 times as fast",
        figure: format!("{gain:.1} times at width {}", new.width),
        why: format!(
            "The clock gives {:.2}. In cycles the residuals gain {:.1}, from two LEON4s, \
             and SPOTRF and SPOTRS {:.2}. The poster's figure was an expectation, and ours rests on \
             the time that a Myriad 2 takes to start a task, which nobody has published.",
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
