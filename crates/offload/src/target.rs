//! The machine that a solve runs on.

use std::{path::Path, time::Instant};

use corefield_fabric::{Finding, Machine, MachineError, Record, RunOptions};
use corefield_refine::{Error, Options, Solution, Symmetric};
use serde_json::json;

use crate::{
    record_solution,
    request::{Request, Solver},
};

/// The name under which the host itself solves.
pub const NATIVE: &str = "native";

/// The back end of each family that this build has.
const SOLVERS: &[(&str, Solver)] = &[
    #[cfg(feature = "epiphany")]
    ("epiphany", crate::epiphany::run),
    #[cfg(feature = "epu")]
    ("epu", crate::epu::run),
    #[cfg(feature = "myriad")]
    ("myriad", crate::myriad::run),
];

/// Choices that only some chips have. Start from [`Tuning::default`], which makes none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// The side of a tile, on the Myriad and the Epiphany.
    pub tile: Option<usize>,
    /// The Myriad's kernels.
    #[cfg(feature = "myriad")]
    pub tier: Option<corefield_myriad::kernels::Tier>,
    /// A fixed division of the Myriad's SHAVEs.
    #[cfg(feature = "myriad")]
    pub split: Option<crate::myriad::Split>,
    /// Where the Myriad forms residuals.
    #[cfg(feature = "myriad")]
    pub residual: Option<crate::myriad::Residual>,
}

impl Tuning {
    /// The first choice made that means nothing on `family`.
    fn first_foreign_to(&self, family: &str) -> Option<&'static str> {
        let choices: &[(_, _, &[&str])] = &[
            ("--tile", self.tile.is_some(), &["epiphany", "myriad"]),
            #[cfg(feature = "myriad")]
            ("--tier", self.tier.is_some(), &["myriad"]),
            #[cfg(feature = "myriad")]
            ("--split", self.split.is_some(), &["myriad"]),
            #[cfg(feature = "myriad")]
            ("--residual", self.residual.is_some(), &["myriad"]),
        ];
        let foreign =
            choices.iter().find(|(_, made, families)| *made && !families.contains(&family));
        foreign.map(|&(option, ..)| option)
    }
}

/// Why the options name nothing that can solve.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// The machine could not be read.
    #[error(transparent)]
    Machine(#[from] MachineError),
    /// The name is neither a machine nor a file.
    #[error(
        "--machine: `{0}` is neither a built-in machine ({NATIVE}, {names}) nor a file",
        names = Machine::built_in_names().collect::<Vec<_>>().join(", ")
    )]
    Unknown(String),
    /// This build leaves out the machine's family.
    #[error("this build cannot solve on the {0} family: its Cargo feature is off")]
    NotBuilt(String),
    /// This option was given for the host.
    #[error("{0} needs a simulated chip; name one with --machine")]
    NeedsChip(&'static str),
    /// This option was given for a chip that has no such choice.
    #[error("{0} does not apply to the {1} family")]
    Foreign(&'static str, String),
}

/// The host or a simulated chip, with options that are known to suit it.
#[derive(Clone, Debug)]
pub struct Target {
    chip: Option<(Machine, Solver)>,
    run: RunOptions,
    tuning: Tuning,
}

impl Target {
    /// The machine that `run` names, or else the host. An option that it would ignore is refused.
    pub fn new(run: &RunOptions, tuning: Tuning) -> Result<Self, TargetError> {
        let name = run.machine.as_deref().unwrap_or(NATIVE);
        if name == NATIVE {
            return match for_chips_only(run).or(tuning.first_foreign_to(NATIVE)) {
                Some(option) => Err(TargetError::NeedsChip(option)),
                None => Ok(Self { chip: None, run: run.clone(), tuning }),
            };
        }
        if Machine::built_in_names().all(|known| known != name) && !Path::new(name).exists() {
            return Err(TargetError::Unknown(name.to_owned()));
        }
        Self::on(run.load_machine(name)?, run, tuning)
    }

    /// A machine that is already loaded. `run.machine` and `run.set` are not looked at.
    pub fn on(machine: Machine, run: &RunOptions, tuning: Tuning) -> Result<Self, TargetError> {
        let family = machine.family();
        let Some(&(_, solver)) = SOLVERS.iter().find(|&&(known, _)| known == family) else {
            return Err(TargetError::NotBuilt(family.to_owned()));
        };
        match tuning.first_foreign_to(family) {
            Some(option) => Err(TargetError::Foreign(option, family.to_owned())),
            None => Ok(Self { chip: Some((machine, solver)), run: run.clone(), tuning }),
        }
    }

    /// The machine's name, or `native`.
    pub fn name(&self) -> &str {
        self.chip.as_ref().map_or(NATIVE, |(machine, _)| machine.name())
    }

    /// Solves A X = B, and fills all of `record` but `wall.seconds`. After a failure the record
    /// still has the chip's cycles and findings.
    pub fn solve(
        &self,
        a: Symmetric<'_>,
        b: &[f64],
        options: &Options,
        record: &mut Record,
    ) -> Result<Solution, Error> {
        self.name().clone_into(&mut record.machine);
        let started = Instant::now();
        let outcome = match &self.chip {
            None => corefield_refine::solve(a, b, options),
            Some((machine, solver)) => {
                let request =
                    Request { machine, run: &self.run, tuning: &self.tuning, a, b, options };
                solver(request, record).map(|(solution, mut report)| {
                    report.section["chip_seconds"] = json!(report.chip_seconds);
                    report.section["host_seconds"] = json!(report.host_seconds);
                    record.seconds = Some(report.chip_seconds + report.host_seconds);
                    report.section["seconds"] = json!(record.seconds);
                    record.sections.insert("offload".to_owned(), report.section);
                    solution
                })
            }
        };
        record.wall.solve_seconds = Some(started.elapsed().as_secs_f64());
        // The program on the cores is not the user's.
        record.exit_status = None;
        record.note_result(&outcome);
        if matches!(outcome, Err(Error::Interrupted)) {
            record
                .findings
                .push(Finding::new("interrupted", "interrupted while the host was at work"));
        }
        if let Err(error @ Error::Singular { .. }) = &outcome {
            record.findings.push(Finding::new("ill-conditioned", error));
        }
        outcome.inspect(|solution| record_solution(record, a.order(), solution))
    }
}

/// The first option given that only a simulated chip understands.
fn for_chips_only(run: &RunOptions) -> Option<&'static str> {
    let set = (!run.set.is_empty()).then_some("--set");
    set.or(run.max_cycles.map(|_| "--max-cycles")).or(watching_option(run))
}

/// The first option given that checks, perturbs or profiles one simulated run.
#[doc(hidden)]
pub fn watching_option(run: &RunOptions) -> Option<&'static str> {
    let given = [
        ("--check", run.check),
        ("--suppress", !run.suppress.is_empty()),
        ("--perturb", run.perturb.is_some()),
        ("--profile", run.profile),
        ("--trace", run.trace.is_some()),
    ];
    given.into_iter().find_map(|(option, given)| given.then_some(option))
}
