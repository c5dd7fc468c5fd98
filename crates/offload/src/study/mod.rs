//! Szydzik's experiments on precision refinement, repeated on the simulated Myriad.
//!
//! [`run`] makes the measurements; the [`Study`] that it gives holds the verdicts, an HTML page and
//! the data as CSV. Nothing in them depends on the host or on the number of threads.

mod data;
mod experiments;
mod figures;
mod findings;
mod page;
mod published;
mod statistics;
mod systems;
mod table;
mod unknowns;

use std::fmt::Write;

use corefield_fabric::{BoxedError, Machine};
pub use data::TABLES;
pub use findings::{Finding, Verdict};

/// Random systems have every width from 1 to this.
const MAX_WIDTH: usize = 150;
/// Plain refinement gives up after this many corrections.
const MAX_ITERATIONS: usize = 100;
/// More would take hours.
const MAX_SYSTEMS: usize = 10_000_000;

/// What to study. Start from [`Settings::default`] and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The number of random systems, 150 at least; widths from 1 to 150 take turns.
    pub systems: usize,
    /// The seed from which each system's own is made.
    pub seed: u64,
    /// Real-life matrices to solve beside the built-in one.
    pub matrices: Vec<NamedMatrix>,
    /// Host threads; 0 means one for each core.
    pub threads: usize,
    /// A limit on the cycles of each solve.
    pub max_cycles: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { systems: 10_000, seed: 1, matrices: Vec::new(), threads: 0, max_cycles: None }
    }
}

/// A user's symmetric positive definite matrix. Its right-hand side is A times ones.
#[derive(Clone, Debug)]
pub struct NamedMatrix {
    name: String,
    order: usize,
    values: Vec<f64>,
}

impl NamedMatrix {
    /// A matrix of `order` by `order` values, column by column. [`run`] checks them.
    pub fn new(name: impl Into<String>, order: usize, values: Vec<f64>) -> Self {
        Self { name: name.into(), order, values }
    }
}

/// The results of a study.
#[derive(Debug)]
pub struct Study {
    measurements: experiments::Measurements,
    findings: Vec<Finding>,
}

/// Runs the study with `machine` in the place of the poster's Myriad 1, and compares it with
/// `myriad2`. `progress` is told the fraction done, from any thread.
pub fn run(
    machine: &Machine,
    settings: &Settings,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Study, BoxedError> {
    if !(MAX_WIDTH..=MAX_SYSTEMS).contains(&settings.systems) {
        let systems = settings.systems;
        return Err(format!(
            "the study takes from {MAX_WIDTH} systems, one of each width, to {MAX_SYSTEMS}; \
             {systems} were asked for"
        )
        .into());
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(settings.threads).build()?;
    let measurements = pool.install(|| experiments::measure(machine, settings, progress))?;
    Ok(Study { findings: findings::judge(&measurements), measurements })
}

impl Study {
    /// The poster's findings F1 to F7, each with our figure and a verdict.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The name and text of each file: `index.html`, and then the CSV files.
    pub fn files(&self) -> Vec<(String, String)> {
        let tables = data::tables(&self.measurements, &self.findings);
        let mut files = vec![("index.html".to_owned(), page::render(self, &tables))];
        files.extend(tables.iter().map(|(name, table)| (format!("{name}.csv"), table.to_csv())));
        files
    }

    /// The verdicts and the other headline figures, for a terminal.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        for Finding { id, claim, figure, verdict, .. } in &self.findings {
            let _ = writeln!(text, "{id}  {:15} {claim}\n{:20}{figure}", verdict.name(), "");
        }
        let _ = writeln!(text, "\n{}\n", findings::float_float_gain(&self.measurements));
        for comparison in &self.measurements.published {
            let published::Comparison { what, unit, published, ours, .. } = comparison;
            let _ = writeln!(text, "{what}: {ours:.1} {unit}; published, {published}");
        }
        text
    }
}
