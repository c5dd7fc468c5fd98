//! The points that no other beats on every goal.

use indexmap::IndexMap;

use super::{names::is_cost, table::Table};
use crate::{
    SweepPlan,
    file::{Located, spell},
    plan::Role,
};

pub(super) struct Goal {
    pub column: String,
    pub maximize: bool,
}

/// Points that did the same work, and so may be compared.
pub(super) struct Group {
    /// Such as "picture = a.png"; empty if there is only one group.
    pub name: String,
    /// Those that succeeded, have a number for every goal and meet the constraints.
    pub rows: Vec<usize>,
    /// Those that only the constraints rule out.
    pub excluded: Vec<usize>,
    /// Best first, by the first goal.
    pub front: Vec<usize>,
}

/// The file's goals, or else time against the cores and against each size that the sweep varies.
pub(super) fn goals(plan: &SweepPlan, table: &Table) -> Vec<Goal> {
    let goal = |column: &str, maximize| Goal { column: column.to_owned(), maximize };
    let named = |names: &[Located<String>], maximize| -> Vec<Goal> {
        names.iter().map(|name| goal(&name.value, maximize)).collect()
    };
    let mut goals = named(&plan.sweep.goals.minimize, false);
    goals.extend(named(&plan.sweep.goals.maximize, true));
    if !goals.is_empty() {
        return goals;
    }
    let has = |name: &str, row| table.number(name, row).is_some();
    let time =
        ["seconds", "cycles"].into_iter().find(|time| (0..table.rows).any(|row| has(time, row)));
    let time = time.unwrap_or("wall.seconds");
    let timed: Vec<usize> = (0..table.rows).filter(|&row| has(time, row)).collect();
    let sizes = plan.axes.iter().filter(|(name, role)| is_cost(name, **role));
    let costs = ["chip_cores"].into_iter().chain(sizes.map(|(name, _)| name.as_str()));
    let differs = |name: &&str| {
        let values = Vec::from_iter(timed.iter().map(|&row| table.number(name, row)));
        !values.contains(&None) && values.windows(2).any(|pair| pair[0] != pair[1])
    };
    [time].into_iter().chain(costs.filter(differs)).map(|name| goal(name, false)).collect()
}

pub(super) fn groups(plan: &SweepPlan, table: &Table, goals: &[Goal]) -> Vec<Group> {
    let variables = plan.axes.iter().filter(|(_, role)| **role == Role::Variable);
    let mut per: Vec<&str> = match &plan.sweep.goals.per {
        Some(names) => names.iter().map(|name| name.value.as_str()).collect(),
        None => variables.map(|(name, _)| name.as_str()).collect(),
    };
    per.retain(|name| table.get(name).is_some_and(|column| column.varies()));
    let mut groups = IndexMap::<String, Vec<_>>::new();
    for row in (0..table.rows).filter(|&row| table.cell("status", row) == "ok") {
        let score = |goal: &Goal| {
            // Adding 0 turns -0 into 0, which must sort as its equal.
            Some(table.number(&goal.column, row)? * if goal.maximize { -1.0 } else { 1.0 } + 0.0)
        };
        let Some(scores) = goals.iter().map(score).collect::<Option<Vec<f64>>>() else { continue };
        let parts = per.iter().map(|name| format!("{name} = {}", spell(table.cell(name, row))));
        groups.entry(Vec::from_iter(parts).join(", ")).or_default().push((row, scores));
    }
    let has_constraints = !plan.sweep.goals.require.is_empty();
    let group = |(name, points): (String, Vec<(usize, Vec<f64>)>)| {
        let is_feasible = |&(row, _): &_| !has_constraints || table.cell("feasible", row) == true;
        let (points, excluded): (Vec<_>, Vec<_>) = points.into_iter().partition(is_feasible);
        let rows_of = |points: &[(usize, _)]| points.iter().map(|&(row, _)| row).collect();
        Group { name, rows: rows_of(&points), excluded: rows_of(&excluded), front: front(points) }
    };
    groups.into_iter().map(group).collect()
}

/// The rows for which no other has scores all as low and one lower.
fn front(mut points: Vec<(usize, Vec<f64>)>) -> Vec<usize> {
    // In this order a point can be beaten only by an earlier one.
    points.sort_by(|(_, a), (_, b)| a.partial_cmp(b).expect("scores are finite"));
    let (mut rows, mut best) = (Vec::new(), Vec::<Vec<f64>>::new());
    for (row, scores) in points {
        if best.last() == Some(&scores) {
            rows.push(row);
        } else if !best.iter().any(|other| other.iter().zip(&scores).all(|(a, b)| a <= b)) {
            rows.push(row);
            best.push(scores);
        }
    }
    rows
}
