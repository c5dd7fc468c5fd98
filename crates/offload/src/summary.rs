//! The `solve` part of the run record.

use corefield_fabric::{Finding, Record, SolveSummary};
use corefield_refine::{Solution, backward_error_limit};
use serde_json::{Value, json};

/// Describes `solution`, of a system of order `n`, in `record.solve`, and adds its warnings to the
/// findings. [`Target::solve`](crate::Target::solve) does this itself.
#[doc(hidden)]
pub fn record_solution(record: &mut Record, n: usize, solution: &Solution) {
    let summary = record.solve.get_or_insert_with(SolveSummary::default);
    summary.backward_error = solution.backward_error;
    summary.iterations = solution.iterations();
    summary.fell_back = solution.fell_back();
    let steps = solution.history.iter();
    let history: Vec<Value> = steps
        .map(|step| json!({ "kind": step.kind.name(), "backward_error": step.backward_error }))
        .collect();
    let details = [
        ("order", json!(n)),
        ("right_hand_sides", json!(solution.x.len().checked_div(n).unwrap_or(0))),
        ("backward_error_limit", json!(backward_error_limit(n))),
        ("path", json!(solution.path.name())),
        ("reason", json!(solution.path.to_string())),
        ("condition", json!(solution.condition.map(|condition| condition.unscaled))),
        ("scaled_condition", json!(solution.condition.map(|condition| condition.scaled))),
        ("history", json!(history)),
    ];
    summary.details.extend(details.map(|(name, value)| (name.to_owned(), value)));
    if !solution.converged {
        record.fail(corefield_refine::Warning::LimitMissed);
    }
    let warnings = solution.warnings.iter();
    record.findings.extend(warnings.map(|warning| Finding::warning(warning.name(), warning)));
}
