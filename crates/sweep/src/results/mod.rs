//! The stored points as one table, with its Pareto front.

mod files;
mod html_table;
mod names;
mod page;
mod pareto;
mod table;
mod text;

use std::{collections::BTreeSet, path::Path};

use corefield_fabric::{Machine, write_file};
pub(crate) use names::check_names;
use pareto::{Goal, Group};
use serde_json::{Map, Value, json};
use table::Table;

use crate::{
    Progress, Sweep, SweepPlan,
    error::{Result, SweepError},
    file::spell,
    plan::{Point, Role},
    store::{FORMAT, Store},
};

/// A record's fields past this many columns are left to the stored point.
const MAX_COLUMNS: usize = 500;

type Fields = Map<String, Value>;

/// What a sweep found. It displays as a summary for the terminal.
pub struct Results {
    /// How many points were run, and how many were found stored.
    pub progress: Progress,
    sweep: Sweep,
    table: Table,
    /// The columns of the grids' keys that take more than one value.
    varied: Vec<String>,
    /// The constraints as the file has them, joined by "and".
    constraints: String,
    /// Each warning's row and first line.
    warnings: Vec<(usize, String)>,
    goals: Vec<Goal>,
    groups: Vec<Group>,
}

impl Results {
    pub(crate) fn gather(plan: &SweepPlan, store: &Store, progress: Progress) -> Result<Self> {
        let (sweep, mut table) = (&plan.sweep, Table::new(plan.points.len()));
        let axes = || plan.axes.keys().map(String::as_str);
        let formulas = sweep.columns.iter().map(|column| column.value.0.as_str());
        let require = &sweep.goals.require;
        let feasible = (!require.is_empty()).then_some("feasible");
        let own = ["status", "pareto", "seconds", "cycles", "chip_cores"].into_iter();
        let own = own.chain(formulas.clone()).chain(feasible);
        for name in ["machine"].into_iter().chain(axes()).chain(own) {
            table.column(name);
        }
        let fixed = table.columns.len();
        for name in ["findings", "error", "key"] {
            table.column(name);
        }
        let built_in: Vec<Machine> = Machine::built_in_names().flat_map(Machine::load).collect();
        let mut warnings = Vec::new();
        for (row, point) in plan.points.iter().enumerate() {
            point.values.iter().for_each(|(name, value)| table.fill(name, row, value.clone()));
            let mut record = fill_outcome(&mut table, row, point, store)?;
            warnings.extend(warnings_in(&record).map(|message| (row, message.to_owned())));
            record.retain(|name, _| formulas.clone().chain(feasible).all(|own| own != name));
            let succeeded = table.cell("status", row) == "ok";
            if succeeded {
                fill_fields(&mut table, row, "", std::mem::take(&mut record));
            }
            let name = spell(table.cell("machine", row));
            let machine = plan.machines.get(&name).or(built_in.iter().find(|it| it.name() == name));
            if let Some(machine) = machine {
                fill_machine(&mut table, row, plan, machine.clone());
            }
            for column in &sweep.columns {
                let (name, formula) = &column.value;
                table.fill(name, row, formula.value(&|name| table.number(name, row)));
            }
            if let Some(name) = feasible.filter(|_| succeeded) {
                let is_met = require.iter().all(|it| it.value.is_met(&|it| table.number(it, row)));
                table.fill(name, row, is_met);
            }
            // The counts of a run that failed are not those of the work, so no formula has seen
            // them, and it has no time.
            record.remove("seconds");
            fill_fields(&mut table, row, "", record);
        }
        // What may differ between two runs comes last.
        table.sort_from(fixed, |name| match name {
            "findings" | "error" | "key" => 1,
            _ => 2 * u8::from(name.starts_with("wall.")),
        });

        let goals = pareto::goals(plan, &table);
        let groups = pareto::groups(plan, &table, &goals);
        let front = groups.iter().flat_map(|group| &group.front);
        front.for_each(|&row| table.fill("pareto", row, true));
        (0..table.rows).for_each(|row| table.fill("pareto", row, false));
        let mut varied: Vec<String> = axes().map(str::to_owned).collect();
        if table.rows > 1 {
            varied.retain(|name| table.get(name).is_some_and(|column| column.varies()));
        }
        let constraints = require.iter().map(|it| it.value.text.as_str());
        let (sweep, constraints) = (sweep.clone(), Vec::from_iter(constraints).join(" and "));
        let results = Self { progress, sweep, table, varied, constraints, warnings, goals, groups };
        if results.count("ok") > 0 && results.count("pending") == 0 {
            names::check_filled(&plan.sweep, &results.table)?;
        }
        Ok(results)
    }

    /// Refuses a folder in which [`Self::write`] would replace an input or a file of the user's.
    pub(crate) fn claim_files(folder: &Path) -> Result<()> {
        use corefield_fabric::{FileKind, claim_output};
        let claim = |name: &str, kind| claim_output(&folder.join(name), "the sweep", kind);
        claim("results.csv", FileKind::SweepTable)
            .and(claim("results.parquet", FileKind::Parquet))
            .and(claim("report.html", FileKind::Page))
            .map_err(SweepError::new)
    }

    /// Writes `results.csv`, `results.parquet` and `report.html`.
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let table = &self.table;
        write_file(&folder.join("results.csv"), |out| files::write_csv(table, out))
            .and(write_file(&folder.join("results.parquet"), |it| files::write_parquet(table, it)))
            .and(write_file(&folder.join("report.html"), |it| it.write_all(self.page().as_bytes())))
            .map_err(SweepError::new)
    }

    /// How many points have `status`: `ok`, `failed`, `timeout`, `killed`, `invalid` or `pending`.
    pub fn count(&self, status: &str) -> usize {
        (0..self.table.rows).filter(|&row| self.table.cell("status", row) == status).count()
    }

    /// The table, as `format`, the names of the `columns`, and `rows` of cells, with the
    /// numbers of points that `ran` and that were `reused`.
    pub fn to_json(&self) -> Value {
        let columns = &self.table.columns;
        let row = |row| columns.values().map(|column| &column.cells[row]).collect::<Vec<&Value>>();
        json!({
            "format": FORMAT,
            "columns": Vec::from_iter(columns.keys()),
            "rows": (0..self.table.rows).map(row).collect::<Vec<_>>(),
            "ran": self.progress.ran,
            "reused": self.progress.stored,
        })
    }
}

/// Fills in how the point ended, and returns the fields of its record that are to be columns.
fn fill_outcome(table: &mut Table, row: usize, point: &Point, store: &Store) -> Result<Fields> {
    let key = match &point.job {
        Ok((key, _)) => key,
        Err(why) => {
            table.fill("status", row, "invalid");
            table.fill("error", row, why.to_string());
            return Ok(Fields::new());
        }
    };
    table.fill("key", row, key.as_str());
    let Some(outcome) = store.load(key)? else {
        table.fill("status", row, "pending");
        return Ok(Fields::new());
    };
    table.fill("status", row, json!(outcome.status));
    table.fill("error", row, outcome.error);
    let Some(Value::Object(mut record)) = outcome.record else { return Ok(Fields::new()) };
    let kinds: BTreeSet<&str> = findings(&record).filter_map(|it| it["kind"].as_str()).collect();
    let kinds = Vec::from_iter(kinds).join(" ");
    table.fill("findings", row, (!kinds.is_empty()).then_some(kinds));
    table.fill("machine", row, record.get("machine").cloned());
    record.retain(|name, _| !["format", "pareto", "failure"].contains(&name.as_str()));
    Ok(record)
}

fn findings(record: &Fields) -> impl Iterator<Item = &Value> {
    record.get("findings").and_then(Value::as_array).into_iter().flatten()
}

/// The first line of the first warning of each kind.
fn warnings_in(record: &Fields) -> impl Iterator<Item = &str> {
    let mut kinds = BTreeSet::new();
    let warnings = findings(record).filter(|finding| finding["severity"] == "warning");
    let firsts = warnings.filter(move |finding| kinds.insert(finding["kind"].as_str()));
    firsts.filter_map(|finding| finding["message"].as_str()?.lines().next())
}

/// Gives each number, truth value and text a column with its dotted name. Lists are left out.
fn fill_fields(table: &mut Table, row: usize, prefix: &str, fields: Fields) {
    for (name, value) in fields {
        let name = format!("{prefix}{name}");
        let has_room = table.columns.len() < MAX_COLUMNS || prefix == "wall.";
        match value {
            Value::Object(fields) => fill_fields(table, row, &format!("{name}."), fields),
            Value::Array(_) | Value::Null => {}
            _ if has_room || table.get(&name).is_some() => table.fill(&name, row, value),
            _ => {}
        }
    }
}

/// Adds what follows from the point's machine, and each of its parameters that the sweep names.
fn fill_machine(table: &mut Table, row: usize, plan: &SweepPlan, mut machine: Machine) {
    let values = plan.points[row].values.iter();
    for (key, value) in values.filter(|(key, _)| plan.axes[key] == Role::Parameter) {
        // Only an invalid point has a key that its machine lacks.
        let _ = machine.set(&format!("{key}={}", spell(value)));
    }
    let whole = |key| machine.integer(key, 0..=i64::MAX).ok();
    let number = |key| machine.number(key, f64::MIN..=f64::MAX).ok();
    let grid = |rows, cols| whole(rows)?.checked_mul(whole(cols)?);
    let cores = grid("grid.rows", "grid.cols").or(grid("grid.size", "grid.size"));
    table.fill("chip_cores", row, cores.or(whole("shave.count")));
    // The record of a program of the user's may give only its cycles.
    let on_chip = || Some(table.number("cycles", row)? / (number("clock_mhz")? * 1e6));
    table.fill("seconds", row, table.number("offload.seconds", row).or_else(on_chip));
    let swept = plan.axes.iter().filter(|(_, role)| **role == Role::Parameter);
    let named = names::used(&plan.sweep).map(|(name, _)| name);
    for key in swept.map(|(key, _)| key.as_str()).chain(named) {
        let value = whole(key).map(Value::from).or(number(key).map(Value::from));
        if let Some(value) = value.or(machine.boolean(key).ok().map(Value::from)) {
            table.fill(key, row, value);
        }
    }
}
