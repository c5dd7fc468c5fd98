//! The study's data, as the tables behind its CSV files.

use super::{
    Finding, MAX_ITERATIONS, MAX_WIDTH,
    experiments::{Measurements, Trial},
    figures::{Figures, Iterations, count_or_more, median_shares},
    statistics::Convergence,
    systems::Generator,
    table::{Table, row},
};

/// The columns that describe one solve.
const TRIAL_COLUMNS: [&str; 19] = [
    "width",
    "machine",
    "tier",
    "residual",
    "split",
    "outcome",
    "iterations",
    "backward_error",
    "prepare_cycles",
    "factor_cycles",
    "first_solve_cycles",
    "leon_residual_cycles",
    "shave_residual_cycles",
    "correction_cycles",
    "vector_cycles",
    "refinement_share",
    "leon_share_of_refinement",
    "seconds",
    "derived_joules",
];

/// The name of each table, and of its CSV file.
pub const TABLES: [&str; 11] = [
    "findings",
    "probability",
    "systems",
    "timing",
    "splits",
    "leon-speed",
    "real-life",
    "real-life-errors",
    "published",
    "generators",
    "unknowns",
];

/// Each table with the name of its file.
pub(super) fn tables(measured: &Measurements, findings: &[Finding]) -> Vec<(&'static str, Table)> {
    let solves = |first: &[&'static str], rows: Vec<(Vec<String>, &Trial)>| {
        let rows = rows.into_iter().map(|(start, trial)| [start, cells(measured, trial)].concat());
        Table::new(&[first, &TRIAL_COLUMNS].concat(), rows)
    };
    let runs = measured.by_generator().chain([(Generator::Gram, &measured.float_float[..])]);
    let random = runs.flat_map(|(generator, trials)| {
        trials.iter().enumerate().map(move |(index, trial)| (row![generator.name(), index], trial))
    });
    let real = (measured.real.iter())
        .flat_map(|(name, trials)| trials.iter().map(move |trial| (row![name], trial)));
    let speeds = measured.leon_speeds.iter().map(|(cycles, trial)| (row![cycles], trial));
    let plain =
        |trials: &[Trial]| solves(&[], trials.iter().map(|trial| (Vec::new(), trial)).collect());
    let tables: [Table; TABLES.len()] = [
        findings_table(findings),
        probability(measured),
        solves(&["generator", "system"], random.collect()),
        plain(&measured.typical),
        plain(&measured.splits),
        solves(&["multiply_add_cycles"], speeds.collect()),
        solves(&["matrix"], real.collect()),
        errors(measured),
        published(measured),
        generators(measured),
        unknowns(measured),
    ];
    TABLES.into_iter().zip(tables).collect()
}

pub(super) fn split_name(trial: &Trial) -> String {
    trial.setup.plan.split.map_or("shared".to_owned(), |split| split.to_string())
}

fn cells(measured: &Measurements, trial: &Trial) -> Vec<String> {
    let (plan, phases) = (trial.setup.plan, trial.phases);
    let share = |value: f64| if value.is_finite() { format!("{value:.4}") } else { String::new() };
    row![
        trial.width,
        measured.machines[trial.setup.machine].name(),
        plan.tier,
        plan.residual,
        split_name(trial),
        trial.outcome.name(),
        trial.iterations(),
        trial.errors.last().map_or(String::new(), |error| format!("{error:.3e}")),
        phases.prepare,
        phases.factor,
        phases.first_solve,
        phases.leon_residual,
        phases.shave_residual,
        phases.corrections,
        phases.vectors,
        share(trial.refinement_share()),
        share(trial.leon_share()),
        format!("{:.5e}", trial.seconds),
        format!("{:.5e}", trial.joules),
    ]
}

fn findings_table(findings: &[Finding]) -> Table {
    let cells = |Finding { id, claim, rule, figure, verdict, why }: &Finding| {
        row![id, claim, rule, figure, verdict.name(), why]
    };
    Table::new(
        &["finding", "claim", "rule", "figure", "verdict", "why"],
        findings.iter().map(cells),
    )
}

fn probability(measured: &Measurements) -> Table {
    let rows = (1..=MAX_WIDTH).flat_map(|width| {
        let systems = Convergence::of(&measured.random, width..=width);
        (1..=MAX_ITERATIONS).map(move |iterations| {
            let probability = format!("{:.4}", systems.probability(iterations));
            row![width, iterations, systems.systems, systems.count(iterations), probability]
        })
    });
    Table::new(&["width", "iterations", "systems", "converged", "probability"], rows)
}

pub(super) fn generators(measured: &Measurements) -> Table {
    let rows = measured.by_generator().map(|(generator, trials)| {
        let ([matrix, entries], it) = (generator.recipe(), Iterations::of(trials));
        let [narrow, wide] = it.for_success(0.9).map(count_or_more);
        let within = |iterations| format!("{:.2}", it.wide.probability(iterations));
        let [refinement_share, leon_share] = median_shares(trials).map(|it| format!("{it:.4}"));
        let holds = if it.holds() { "yes" } else { "no" };
        row![
            generator.name(),
            matrix,
            entries,
            trials.len(),
            narrow,
            wide,
            within(6),
            within(MAX_ITERATIONS),
            holds,
            refinement_share,
            leon_share,
        ]
    });
    let header = [
        "generator",
        "matrix",
        "entries",
        "systems",
        "narrow_iterations",
        "wide_iterations",
        "wide_within_6",
        "wide_within_100",
        "f1_holds",
        "refinement_share",
        "leon_share_of_refinement",
    ];
    Table::new(&header, rows)
}

fn unknowns(measured: &Measurements) -> Table {
    let rows = measured.variations.iter().map(|(variation, figures)| {
        let passes = Figures::IDS.iter().zip(figures.passes()).filter(|&(_, passes)| passes);
        row![
            measured.machines[variation.machine].name(),
            variation.settings.join(" "),
            format!("{:.4}", figures.refinement_share),
            format!("{:.4}", figures.leon_share),
            format!("{:.3}", figures.leon_over_shaves),
            format!("{:.3}", figures.headroom),
            figures.best_split.map_or(String::new(), |split| split.to_string()),
            format!("{:.2}", figures.successor_gain),
            passes.map(|(id, _)| *id).collect::<Vec<_>>().join(" "),
        ]
    });
    let header = [
        "machine",
        "settings",
        "refinement_share",
        "leon_share_of_refinement",
        "leon_over_shaves",
        "scheduled_gain",
        "best_split",
        "myriad2_gain",
        "findings_that_hold",
    ];
    Table::new(&header, rows)
}

fn errors(measured: &Measurements) -> Table {
    let mut rows = Vec::new();
    for (name, trials) in &measured.real {
        for trial in trials {
            let machine = measured.machines[trial.setup.machine].name();
            rows.extend(trial.errors.iter().enumerate().map(|(iteration, error)| {
                row![name, machine, trial.setup.plan.residual, iteration, format!("{error:.3e}")]
            }));
        }
    }
    Table::new(&["matrix", "machine", "residual", "iteration", "backward_error"], rows)
}

pub(super) fn published(measured: &Measurements) -> Table {
    let rows = measured.published.iter().map(|it| {
        row![it.what, it.unit, it.published, format!("{:.1}", it.ours), it.source, it.remark]
    });
    Table::new(&["measurement", "unit", "published", "ours", "source", "remark"], rows)
}
