//! The names of columns, and the check of those that a sweep file uses.

use corefield_fabric::{Machine, suggest};

use super::table::Table;
use crate::{
    Sweep, SweepPlan,
    error::{Result, SweepError},
    plan::Role,
};

/// The columns that the sweep itself fills, or that most records have.
const OWN: [&str; 11] = [
    "status",
    "pareto",
    "seconds",
    "cycles",
    "chip_cores",
    "instructions",
    "findings",
    "error",
    "key",
    "machine",
    "wall.seconds",
];

/// Each name that a formula or `[pareto]` uses, with its line.
pub(super) fn used(sweep: &Sweep) -> impl Iterator<Item = (&str, usize)> {
    let formulas = sweep.columns.iter().map(|column| (column.value.1.names(), column.line));
    let formulas = formulas.flat_map(|(names, line)| names.into_iter().map(move |it| (it, line)));
    let goals = &sweep.goals;
    let goals = goals.minimize.iter().chain(&goals.maximize).chain(goals.per.iter().flatten());
    let constraints = sweep.goals.require.iter();
    let constraints = constraints.flat_map(|it| it.value.names().map(|name| (name, it.line)));
    formulas.chain(constraints).chain(goals.map(|name| (name.value.as_str(), name.line)))
}

/// Refuses, before anything runs, a name that is taken or that no record could explain.
pub(crate) fn check_names(plan: &SweepPlan) -> Result<()> {
    let sweep = &plan.sweep;
    let built_in: Vec<Machine> = Machine::built_in_names().flat_map(Machine::load).collect();
    let taken = |name: &str, line| sweep.error(line, format!("there is a column `{name}` already"));
    let mut known: Vec<&str> = OWN.to_vec();
    known.extend((!sweep.goals.require.is_empty()).then_some("feasible"));
    for axis in sweep.grids.iter().flatten() {
        if known.contains(&axis.column().as_str()) && axis.key != "machine" {
            return Err(taken(&axis.column(), axis.line));
        }
    }
    known.extend(plan.axes.keys().map(String::as_str));
    known.extend(built_in.iter().flat_map(Machine::keys));
    // A record's sections have dotted names, but a user's program may add any field.
    let is_own_program = plan.jobs().any(|(_, job)| job.program.is_some());
    let check = |name: &str, line, known: &[&str]| {
        let table = |name: &str| name.split_once('.').map(|(table, _)| table.to_owned());
        let in_machine =
            built_in.iter().flat_map(Machine::keys).any(|key| table(key) == table(name));
        let may_be_recorded = if name.contains('.') { !in_machine } else { is_own_program };
        match known.contains(&name) || may_be_recorded {
            true => Ok(()),
            false => Err(unknown(sweep, name, line, known.iter().copied())),
        }
    };
    for column in &sweep.columns {
        let (name, formula) = &column.value;
        if known.contains(&name.as_str()) {
            return Err(taken(name, column.line));
        }
        formula.names().into_iter().try_for_each(|name| check(name, column.line, &known))?;
        known.push(name);
    }
    used(sweep).try_for_each(|(name, line)| check(name, line, &known))
}

/// Refuses a name that has turned out to be in no record, or to be no number where one is needed.
pub(super) fn check_filled(sweep: &Sweep, table: &Table) -> Result<()> {
    let filled = || table.columns.values().filter(|column| !column.is_empty());
    for (name, line) in used(sweep) {
        let groups = sweep.goals.per.iter().flatten().any(|it| it.value == name && it.line == line);
        if filled().all(|column| column.name != name) {
            return Err(unknown(sweep, name, line, filled().map(|column| column.name.as_str())));
        } else if !groups && (0..table.rows).all(|row| table.number(name, row).is_none()) {
            return Err(sweep.error(line, format!("the column `{name}` holds no numbers")));
        }
    }
    Ok(())
}

fn unknown<'a>(
    sweep: &Sweep,
    name: &str,
    line: usize,
    known: impl Iterator<Item = &'a str>,
) -> SweepError {
    sweep.error(line, format!("no point has a column `{name}`{}", suggest(name, known)))
}

/// Whether more of this key of a grid costs silicon, as a size or a width does and a delay does not.
pub(super) fn is_cost(name: &str, role: Role) -> bool {
    const WORDS: [&str; 9] =
        ["bytes", "kib", "mib", "words", "banks", "engines", "slices", "macs", "mhz"];
    role == Role::Parameter && WORDS.iter().any(|word| name.contains(word))
}
