//! The study's page: one HTML file with no script and no outside resource.

use corefield_myriad::kernels::Tier;
use corefield_refine::backward_error_limit;
use corefield_report::{
    document, escape,
    plot::{Axis, Series, bars, heat_map, lines},
};

use super::{
    Finding, MAX_ITERATIONS, MAX_WIDTH, Study, Verdict, data,
    experiments::{Measurements, POSTER_TIER, RESIDUALS, SUBJECT, SUCCESSOR, Setup, Trial},
    figures::{Figures, Iterations},
    findings,
    statistics::Convergence,
    table::{Table, row},
};
use crate::myriad::Residual;

const TITLE: &str = "Precision refinement on the Myriad";
const POSTER_HALF: Option<(f64, &str)> = Some((50.0, "the poster"));

pub(super) fn render(study: &Study, tables: &[(&str, Table)]) -> String {
    let measured = &study.measurements;
    let link = |(name, _): &(&str, Table)| format!("<a href=\"{name}.csv\">{name}.csv</a>");
    let machine = |at: usize| {
        let (name, keys) = (measured.machines[at].name(), measured.machines[at].to_string());
        format!(
            "<details><summary>{}</summary><pre>{}</pre></details>\n",
            escape(name),
            escape(&keys)
        )
    };
    let sections = [
        ("The poster's findings", verdicts(&study.findings)),
        ("The fit, and other values of the unknowns", unknowns(measured)),
        ("Reaching double precision", probability(measured)),
        ("Real-life systems", real_life(measured)),
        ("Where the time goes", shares(measured)),
        ("Tiers", tiers(measured)),
        ("Splits of the SHAVEs", splits(measured)),
        ("Myriad 2, and energy", successor(measured)),
        ("Past the poster: residuals on the SHAVEs", float_float(measured)),
        ("The model beside published measurements", data::published(measured).to_html()),
        (
            "Data and machines",
            format!("<p>{}</p>\n", tables.iter().map(link).collect::<Vec<_>>().join(", "))
                + &machine(SUBJECT)
                + &machine(SUCCESSOR),
        ),
    ];
    let body = format!(
        "<h1>{TITLE}</h1>\n{}{}",
        paragraph(&format!(
            "The experiments of Tomasz Szydzik's poster, \"Precision Refinement for Media-Processor \
             SoCs: fp32 → fp64 on Myriad\", repeated on corefield's model of {}. Every system is \
             solved on the simulated chip by plain refinement: an fp32 Cholesky factor on the \
             SHAVEs, fp64 residuals on the LEON, and no fallback. Accuracy is computed; time is \
             modelled, and most timing parameters are assumed. One parameter of myriad1, the time that \
             a SHAVE takes to start a task, was fitted to F2 and F3. F4 to F7 follow from it, but they \
             are not blind predictions: we had seen them when we put that cost on the SHAVE.",
            measured.machines[SUBJECT].name()
        )),
        sections.map(|(title, body)| format!("<h2>{title}</h2>\n{body}")).concat(),
    );
    document(TITLE, "<meta name=\"corefield-study-format\" content=\"1\">\n", &body)
}

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", escape(text))
}

fn side_by_side(figures: &[String]) -> String {
    format!("<div class=\"plots\">\n{}</div>\n", figures.concat())
}

fn width_axis() -> Axis {
    Axis::linear("width", MAX_WIDTH as f64)
}

/// A plot against width, scaled to its data and its mark.
fn by_width(
    title: &str,
    unit: &'static str,
    series: &[Series],
    mark: Option<(f64, &str)>,
) -> String {
    let level = Series::new("mark", mark.map(|(level, _)| (0, level)));
    let axis = Axis::around(unit, &[series, &[level]].concat());
    lines(title, (width_axis(), axis), series, mark)
}

/// How many times faster `new` is than `old` at each width, by `time`.
fn gain(
    measured: &Measurements,
    name: &str,
    [old, new]: [Setup; 2],
    time: fn(&Trial) -> f64,
) -> Series {
    let pairs = measured.by_width(old).zip(measured.by_width(new));
    let converged = pairs.filter(|(old, new)| old.needed().and(new.needed()).is_some());
    Series::new(name, converged.map(|(old, new)| (old.width, time(old) / time(new))))
}

fn verdicts(findings: &[Finding]) -> String {
    let line = |finding: &Finding| {
        let class = match finding.verdict {
            Verdict::Reproduced => "yes",
            Verdict::Fitted => "",
            Verdict::NotReproduced => "no",
        };
        let [claim, rule, figure, why] =
            [finding.claim, finding.rule, &finding.figure, &finding.why].map(escape);
        format!(
            "<tr><td>{}</td><td>{claim}<small>Rule: {rule}</small></td><td>{figure}</td>\
             <td class=\"{class}\">{}</td><td>{why}</td></tr>\n",
            finding.id,
            finding.verdict.name(),
        )
    };
    paragraph(&format!(
        "Times are judged on the {POSTER_TIER} tier. The poster does not say which tier it timed, \
         but its SHAVE code still had room to be three times as fast. A SHAVE is started afresh \
         for each tile task."
    )) + &format!(
        "<div class=\"scroll\"><table><thead><tr><th></th><th>The poster</th><th>Our figure</th>\
         <th>Verdict</th><th>Why</th></tr></thead><tbody>\n{}</tbody></table></div>\n",
        findings.iter().map(line).collect::<String>()
    )
}

fn unknowns(measured: &Measurements) -> String {
    let line = |machine: &str, settings: &str, figures: Figures| {
        let cell = |(text, passes): (String, bool)| {
            let (class, mark) = if passes { ("yes", "✓") } else { ("no", "✗") };
            format!("<td class=\"{class}\">{mark} {}</td>", escape(&text))
        };
        let cells: String = figures.shown().into_iter().zip(figures.passes()).map(cell).collect();
        format!("<tr><td>{}</td><td>{}</td>{cells}</tr>\n", escape(machine), escape(settings))
    };
    let mut rows = line("both", "as given", measured.figures());
    for (variation, figures) in &measured.variations {
        let machine = measured.machines[variation.machine].name();
        rows += &line(machine, &variation.settings.join(", "), *figures);
    }
    paragraph(
        "The built-in shave.task_start_cycles is the multiple of 500 that brings F2 and F3 closest \
         to 50 %. It may be from 0 to 84,000 cycles, which is the shortest layer of GoogLeNet on a \
         real Myriad 2. Each row times every fifth width again with other values on one chip, and \
         marks the figures that pass their rules.",
    ) + &format!(
        "<div class=\"scroll\"><table><thead><tr><th>Chip</th><th>Values</th>\
         <th>F2: refinement's share</th><th>F3: the LEON's share</th><th>F4: LEON over SHAVEs</th>\
         <th>F5: gain of scheduling</th><th>F6: best split</th><th>F7: gain of Myriad 2</th></tr>\
         </thead><tbody>\n{rows}</tbody></table></div>\n"
    )
}

fn probability(measured: &Measurements) -> String {
    let curve = |name: String, systems: Convergence| {
        Series::new(name, (1..=MAX_ITERATIONS).map(|count| (count, systems.probability(count))))
    };
    let band = |first: usize| {
        let systems = Convergence::of(&measured.random, first..=first + 29);
        curve(format!("widths {first}-{}", first + 29), systems)
    };
    let curves: Vec<Series> = (1..=MAX_WIDTH).step_by(30).map(band).collect();
    let wide = measured
        .by_generator()
        .map(|(generator, trials)| curve(generator.name().to_owned(), Iterations::of(trials).wide));
    let widths: Vec<Convergence> =
        (1..=MAX_WIDTH).map(|width| Convergence::of(&measured.random, width..=width)).collect();
    let iterations = |high: usize| Axis::log("iterations", 1.0, high as f64);
    paragraph(&format!(
        "{} random systems from seed {}, with widths from 1 to {MAX_WIDTH} in turn. The generator is \
         A = G Gᵀ, where G is square with entries uniform in [-1, 1), and b = A x for an x of the \
         same kind. Double precision is reached when the backward error is at most √n · 2⁻⁵³, as in \
         LAPACK's dsposv. A system whose fp32 factorisation breaks down counts as a failure. The \
         table sets other usual generators beside this one, gram. Its counts are the iterations for \
         90 % success, at widths 1-30 (narrow) and 121-150 (wide). Its shares are those of F2 and F3, \
         whose verdicts are taken on gram.",
        measured.random.len(),
        measured.seed,
    )) + &data::generators(measured).to_html()
        + &side_by_side(&[
            lines(
                "Probability of double precision, by iterations",
                (iterations(MAX_ITERATIONS), Axis::linear("probability", 1.0)),
                &curves,
                None,
            ),
            heat_map(
                "Probability of double precision, by width and iterations",
                (width_axis(), iterations(MAX_ITERATIONS + 1)),
                |width, count| widths[width - 1].probability(count),
            ),
            lines(
                "Probability of double precision at widths 121-150, by generator",
                (iterations(MAX_ITERATIONS), Axis::linear("probability", 1.0)),
                &wide.collect::<Vec<_>>(),
                Some((0.9, "90 %")),
            ),
        ])
}

fn real_life(measured: &Measurements) -> String {
    let (mut rows, mut plots) = (Vec::new(), Vec::new());
    for (name, trials) in &measured.real {
        rows.extend(trials.iter().map(|trial| {
            let error = trial.errors.last().map_or(String::new(), |error| format!("{error:.1e}"));
            row![
                name,
                trial.width,
                measured.machines[trial.setup.machine].name(),
                trial.setup.plan.residual,
                trial.outcome.name(),
                trial.iterations(),
                error,
                format!("{:.3}", trial.seconds * 1e3),
                format!("{:.3}", trial.joules * 1e3),
            ]
        }));
        let shown = || trials.iter().filter(|trial| trial.setup.machine == SUBJECT);
        let Some(last) = shown().map(Trial::iterations).max().filter(|&last| last > 0) else {
            continue;
        };
        let history = |trial: &Trial| {
            let name = format!("{} residuals", trial.setup.plan.residual);
            Series::new(name, trial.errors.iter().copied().enumerate())
        };
        let axes = (
            Axis::linear("iterations", last.max(5) as f64),
            Axis::log("backward error", 1e-18, 1e-4),
        );
        let limit = Some((backward_error_limit(trials[0].width), "double precision"));
        plots.push(lines(name, axes, &shown().map(history).collect::<Vec<_>>(), limit));
    }
    let header = [
        "matrix",
        "width",
        "machine",
        "residuals",
        "outcome",
        "iterations",
        "backward error",
        "ms",
        "mJ (derived)",
    ];
    paragraph(
        "The truss bridge is the stiffness matrix of a plane steel Pratt truss of 37 panels, on a \
         hinge and a roller, loaded at every deck joint. For a matrix from a file, b is A times ones. \
         These run on the scheduled tier.",
    ) + &Table::new(&header, rows).to_html()
        + &side_by_side(&plots)
}

/// The phases of the widest typical system in each of `setups`.
fn phase_bars(measured: &Measurements, title: &str, setups: &[(String, Setup)]) -> String {
    let parts =
        ["LEON: scale and round", "SPOTRF", "SPOTRS", "LEON: refinement", "SHAVE residuals"];
    let bar = |(name, setup): &(String, Setup)| {
        let Trial { phases, seconds, .. } = measured.widest(*setup);
        let solves = phases.first_solve + phases.corrections;
        let cycles = [
            phases.prepare,
            phases.factor,
            solves,
            phases.refinement_on_leon(),
            phases.shave_residual,
        ];
        (
            name.clone(),
            cycles.map(|part| 1e3 * seconds * part as f64 / phases.total() as f64).into(),
        )
    };
    let title = format!("{title}, at width {}", measured.widest(Setup::poster()).width);
    bars(&title, "milliseconds", &parts, &setups.iter().map(bar).collect::<Vec<_>>())
}

fn on_leon(tier: Tier) -> Setup {
    Setup::new(SUBJECT, tier, Residual::Leon)
}

fn shares(measured: &Measurements) -> String {
    let percent = Axis::linear("per cent", 100.0);
    let plot = |title, share: fn(&Trial) -> f64| {
        let point = |trial: &Trial| (trial.width, 100.0 * share(trial));
        let series =
            Tier::ALL.map(|tier| Series::new(tier, measured.by_width(on_leon(tier)).map(point)));
        lines(title, (width_axis(), percent.clone()), &series, POSTER_HALF)
    };
    let by_speed = |name, share: fn(&Trial) -> f64| {
        let speeds = measured.leon_speeds.iter();
        Series::new(name, speeds.map(|(cycles, trial)| (*cycles, 100.0 * share(trial))))
    };
    paragraph(
        "Times are those of the typical system of each width: the median, by iterations, of those \
         that converged. A curve jumps where that count changes. Refinement is everything after the \
         first solve. The LEON's share of it is the time in which the LEON does fp64 and the SHAVEs \
         are idle; its scheduling is counted with the SHAVEs.",
    ) + &side_by_side(&[
        plot("Refinement's share of the time", Trial::refinement_share),
        plot("The LEON's share of refinement", Trial::leon_share),
        lines(
            "Both shares at the largest width, by the LEON's speed",
            (Axis::linear("latencies of two loads, a multiply and an add", 32.0), percent),
            &[
                by_speed("refinement's share", Trial::refinement_share),
                by_speed("the LEON's share of it", Trial::leon_share),
            ],
            POSTER_HALF,
        ),
        phase_bars(
            measured,
            "A solve on each tier",
            &Tier::ALL.map(|tier| (tier.to_string(), on_leon(tier))),
        ),
    ])
}

fn tiers(measured: &Measurements) -> String {
    let plot = |title, time: fn(&Trial) -> f64| {
        let over_naive =
            |tier: Tier| gain(measured, tier.name(), [Tier::Naive, tier].map(on_leon), time);
        by_width(title, "times as fast", &[Tier::Intrinsics, Tier::Scheduled].map(over_naive), None)
    };
    paragraph("The tiers issue different operations against the same slots and latencies.")
        + &side_by_side(&[
            plot("Gain over naive kernels: SPOTRF and SPOTRS", |trial| trial.shave_cycles() as f64),
            plot("Gain over naive kernels: the whole solve", |trial| trial.seconds),
        ])
}

fn splits(measured: &Measurements) -> String {
    let plot = |(machine, tier): (usize, Tier)| {
        let chosen =
            |trial: &&Trial| trial.setup.machine == machine && trial.setup.plan.tier == tier;
        let bar = |trial: &Trial| {
            let cycles = [trial.phases.factor, trial.shave_cycles() - trial.phases.factor];
            (data::split_name(trial), cycles.map(|cycles| cycles as f64 / 1e6).into())
        };
        let title = format!("{}, {tier} tier", measured.machines[machine].name());
        let rows: Vec<_> = measured.splits.iter().filter(chosen).map(bar).collect();
        bars(&title, "millions of cycles", &["SPOTRF", "every SPOTRS"], &rows)
    };
    let mut plots = Tier::ALL.map(|tier| plot((SUBJECT, tier))).to_vec();
    plots.push(plot((SUCCESSOR, POSTER_TIER)));
    paragraph(
        "The widest typical system. In T+U, T SHAVEs take the triangular tasks (POTRF, TRSM, SYRVf \
         and SYRVb) and U take the updates (GEMM, SYRK and GEMV). With one right-hand side only one \
         SYRV is ever ready, so only the factorisation can use more than one triangular SHAVE.",
    ) + &side_by_side(&plots)
}

fn successor(measured: &Measurements) -> String {
    let speed_up = |tier: Tier| {
        let setups = [SUBJECT, SUCCESSOR].map(|machine| Setup::new(machine, tier, Residual::Leon));
        gain(measured, tier.name(), setups, |trial| trial.seconds)
    };
    let energy = |(name, setup): (String, Setup)| {
        Series::new(name, measured.by_width(setup).map(|trial| (trial.width, trial.joules * 1e3)))
    };
    let [subject, successor] = measured.machines.each_ref().map(|machine| machine.name());
    paragraph(
        "Energy is derived, not modelled: the power rises with the SHAVEs at work, and is the \
         vendor's headline figure when all of them are.",
    ) + &side_by_side(&[
        by_width(
            &format!("{successor} against {subject}"),
            "times as fast",
            &Tier::ALL.map(speed_up),
            Some((8.0, "the poster's expectation")),
        ),
        by_width(
            "Derived energy per solve, on the scheduled tier",
            "millijoules",
            &scheduled_setups(measured).into_iter().map(energy).collect::<Vec<_>>(),
            None,
        ),
    ])
}

fn scheduled_setups(measured: &Measurements) -> Vec<(String, Setup)> {
    let named = |machine: usize, residual| {
        let name = format!("{}, {residual}", measured.machines[machine].name());
        (name, Setup::new(machine, Tier::Scheduled, residual))
    };
    [SUBJECT, SUCCESSOR].map(|machine| RESIDUALS.map(|residual| named(machine, residual))).concat()
}

fn float_float(measured: &Measurements) -> String {
    let speed_up = |(machine, tier): (usize, Tier)| {
        let name = format!("{}, {tier}", measured.machines[machine].name());
        let setups = RESIDUALS.map(|residual| Setup::new(machine, tier, residual));
        gain(measured, &name, setups, |trial| trial.seconds)
    };
    let mut series = Vec::from(Tier::ALL.map(|tier| speed_up((SUBJECT, tier))));
    series.push(speed_up((SUCCESSOR, Tier::Scheduled)));
    paragraph(
        "The SHAVEs cut each fp64 entry into three fp32 terms with integer operations, and sum the \
         products with error-free transformations. Two terms hold 48 bits, too few for the limit.",
    ) + &paragraph(&findings::float_float_gain(measured))
        + &side_by_side(&[
            by_width("Gain of the whole solve", "times as fast", &series, Some((1.0, "no gain"))),
            phase_bars(measured, "A solve on the scheduled tier", &scheduled_setups(measured)),
        ])
}
