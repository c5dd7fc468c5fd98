//! From a sweep's grids to its points, each checked and keyed before any runs.

mod code;
mod command;
mod inputs;
mod machines;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
};

use code::Code;
use command::{Workload, placeholders};
use corefield_fabric::{BoxedError, Machine, interrupt, suggest};
use indexmap::IndexMap;
pub use inputs::Compilation;
use inputs::{Inputs, is_compiled};
pub(crate) use inputs::{copy_hashed, digest_of};
use machines::Machines;
use serde_json::Value;

use crate::{
    Sweep,
    error::{Result, SweepError},
    execute::Invocation,
    file::{Axis, Located},
    results,
};

/// The `corefield` program that runs the points.
#[derive(Clone, Debug)]
pub struct Simulator {
    /// The executable.
    pub program: PathBuf,
    /// Its subcommands and options.
    pub grammar: clap::Command,
    /// Refuses a machine that it would refuse.
    pub check_machine: fn(&Machine) -> Result<(), BoxedError>,
    /// Variables that the points need, over those of this process.
    pub environment: Vec<(OsString, OsString)>,
    /// Finds the weight files of an ONNX model, as paths from its folder.
    pub weight_files: fn(&Path) -> Vec<PathBuf>,
    /// Finds what the compiler reads, given the folder to work in, a source and its `--cflags`.
    pub compiler_inputs: fn(&Path, &Path, &str) -> Result<Compilation, String>,
    /// The same for clang, which compiles for a Myriad.
    pub clang_inputs: fn(&Path, &Path, &str) -> Result<Compilation, String>,
}

/// What a key of a grid varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Machine,
    Parameter,
    Option,
    /// Only the `{key}` in the command.
    Variable,
}

/// One key's value at a point.
#[derive(Clone, Copy)]
struct Choice<'a> {
    axis: &'a Axis,
    role: Role,
    value: &'a Located<Value>,
}

pub(crate) struct Point {
    /// The column and the value of each of its keys.
    pub values: Vec<(String, Value)>,
    /// What to run and its key, or why these values do not go together.
    pub job: Result<(String, Invocation)>,
}

/// The points of a sweep.
pub struct SweepPlan {
    pub(crate) sweep: Sweep,
    pub(crate) simulator: Simulator,
    pub(crate) output: PathBuf,
    /// The column and role of each key, over all grids.
    pub(crate) axes: IndexMap<String, Role>,
    pub(crate) points: Vec<Point>,
    /// The machines that the grids name, without their settings.
    pub(crate) machines: BTreeMap<String, Machine>,
    /// Where the contents with each digest lie.
    pub(crate) sources: HashMap<String, PathBuf>,
    pub(crate) code: &'static Code,
}

impl Sweep {
    /// Checks every point and reads its inputs, whose paths start from `folder`. Results will go
    /// in the folder `output`.
    ///
    /// A value that works at no point is refused. One that only clashes with some values of other
    /// keys gives invalid points.
    pub fn plan(self, folder: &Path, output: &Path, simulator: Simulator) -> Result<SweepPlan> {
        let mut inputs = Inputs::new(folder, output, &simulator);
        let mut workload = Workload::new(&self, &simulator.grammar)?;
        let mut machines = Machines::new(&self, folder, &workload, simulator.check_machine)?;
        let code = Code::own()?;
        let (mut axes, mut points) = (IndexMap::new(), Vec::new());
        for grid in &self.grids {
            let roles = roles(&self, grid, &mut workload, &machines, folder)?;
            for (axis, &role) in grid.iter().zip(&roles) {
                axes.entry(axis.column()).or_insert(role);
            }
            let first = points.len();
            for index in 0..grid.iter().map(|axis| axis.values.len()).product() {
                if interrupt::requested() {
                    return Err(SweepError::new("interrupted"));
                }
                let mut choices: Vec<Choice> = (grid.iter().zip(&roles))
                    .zip(positions(grid, index))
                    .map(|((axis, &role), at)| Choice { axis, role, value: &axis.values[at] })
                    .collect();
                let values = choices.iter().map(|it| (it.axis.column(), it.value.value.clone()));
                let values = values.collect();
                // The order of the keys is no part of a point.
                choices.sort_by_key(|choice| &choice.axis.key);
                let job = machines.choose(&choices).and_then(|machine| {
                    let job = workload.job(&choices, machine, &mut inputs)?;
                    // A program of the user's holds its own simulator.
                    let code = job.program.is_none().then_some(&code.digest);
                    Ok((digest_of(&(code, &job)), job))
                });
                points.push(Point { values, job });
            }
            refuse_useless_values(&self, grid, &roles, &points[first..])?;
        }
        let mut sources = HashMap::from_iter(inputs.digests.into_iter().map(|it| (it.1, it.0)));
        sources.insert(code.digest.clone(), code.path.clone());
        let (machines, output) = (machines.named, output.to_owned());
        let plan =
            SweepPlan { sweep: self, simulator, output, axes, points, machines, sources, code };
        results::check_names(&plan)?;
        Ok(plan)
    }
}

impl SweepPlan {
    /// Whether a point compiles C for an Epiphany, runs a host program or solves on an Epiphany.
    pub fn needs_sdk(&self) -> bool {
        let is_myriad = |machine: &Machine| machine.family() == "myriad";
        let has_epiphany = self.machines.is_empty() || !self.machines.values().all(is_myriad);
        self.jobs().any(|(_, job)| match (&job.program, job.arguments[0].as_str()) {
            (None, "run") => {
                has_epiphany && job.files.keys().any(|name| is_compiled(name.as_ref()))
            }
            (None, "host") => true,
            (None, "solve") => self.machines.values().any(|it| it.family() == "epiphany"),
            _ => false,
        })
    }

    /// Whether a point compiles C or OpenCL C for a Myriad.
    pub fn needs_clang(&self) -> bool {
        self.jobs().any(|(_, job)| match (&job.program, job.arguments[0].as_str()) {
            (None, "run") => self.machines.values().any(|it| it.family() == "myriad"),
            (None, "opencl") => true,
            _ => false,
        })
    }

    /// For each point, its command line or why it is invalid.
    pub fn commands(&self) -> impl Iterator<Item = String> {
        self.points.iter().map(|point| match &point.job {
            Ok((_, job)) => job.to_string(),
            Err(why) => format!("# invalid: {why}"),
        })
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = &(String, Invocation)> {
        self.points.iter().filter_map(|point| point.job.as_ref().ok())
    }
}

/// Which value each key takes at point `index`. The last key changes fastest.
fn positions(grid: &[Axis], mut index: usize) -> Vec<usize> {
    let mut positions = vec![0; grid.len()];
    for (axis, position) in grid.iter().zip(&mut positions).rev() {
        (index, *position) = (index / axis.values.len(), index % axis.values.len());
    }
    positions
}

/// Finds what each key means, and refuses one that means nothing.
fn roles(
    sweep: &Sweep,
    grid: &[Axis],
    workload: &mut Workload,
    machines: &Machines,
    folder: &Path,
) -> Result<Vec<Role>> {
    let words = sweep.command.value.iter().map(|word| (word, sweep.command.line));
    let words = words.chain(sweep.inputs.iter().map(|input| (&input.value, input.line)));
    let used: Vec<(&str, usize)> =
        words.flat_map(|(word, line)| placeholders(word).map(move |name| (name, line))).collect();
    let mut roles = Vec::new();
    for Axis { key, line, .. } in grid {
        roles.push(if key == "machine" {
            Role::Machine
        } else if machines.is_parameter(key) {
            Role::Parameter
        } else if workload.has_option(key, folder) {
            Role::Option
        } else if used.iter().any(|(name, _)| name == key) {
            Role::Variable
        } else {
            let known = ["machine"].into_iter().chain(used.iter().map(|&(name, _)| name));
            let options = workload.options.iter().map(String::as_str);
            let hint = match key.trim_start_matches('-') {
                "seed" | "seeds" => "; a run's seed is `--perturb`".to_owned(),
                _ => suggest(key, known.chain(machines.keys(grid)).chain(options)),
            };
            return Err(sweep.error(*line, format!("unknown key `{key}`{hint}")));
        });
    }
    let keys = || grid.iter().map(|axis| axis.key.as_str());
    match used.iter().find(|&&(name, _)| keys().all(|key| key != name)) {
        Some(&(name, line)) => {
            let problem = format!("the grid has no key for `{{{name}}}`{}", suggest(name, keys()));
            Err(sweep.error(line, problem))
        }
        None => Ok(roles),
    }
}

/// Refuses a value of a key with which no point is valid.
fn refuse_useless_values(
    sweep: &Sweep,
    grid: &[Axis],
    roles: &[Role],
    points: &[Point],
) -> Result<()> {
    // For each value of each key: the error of its first point, until a point with it works.
    let mut verdicts: Vec<Vec<Option<Result<(), &SweepError>>>> =
        grid.iter().map(|axis| vec![None; axis.values.len()]).collect();
    for (index, point) in points.iter().enumerate() {
        let verdict = point.job.as_ref().map(drop);
        for (verdicts, at) in verdicts.iter_mut().zip(positions(grid, index)) {
            verdicts[at] = Some(verdict.or(verdicts[at].unwrap_or(verdict)));
        }
    }
    let useless = grid.iter().zip(roles).zip(&verdicts).flat_map(|((axis, &role), verdicts)| {
        let values = axis.values.iter().zip(verdicts);
        values.filter_map(move |(value, it)| Some((Choice { axis, role, value }, (*it)?.err()?)))
    });
    match useless.min_by_key(|(choice, _)| choice.role != Role::Parameter) {
        None => Ok(()),
        Some((_, error))
            if sweep.name.is_empty()
                || error.to_string().starts_with(&format!("{}:", sweep.name)) =>
        {
            Err(error.clone())
        }
        // The error names a line of a machine's file.
        Some((Choice { axis, value, .. }, error)) => {
            Err(sweep.error(value.line, format!("with `{}` = {}: {error}", axis.key, value.value)))
        }
    }
}
