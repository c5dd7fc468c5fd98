//! Reading a record back, and refusing one that a page could not be made from.

use std::{io::Read, path::Path};

use corefield_fabric::{Record, decode_text};
use corefield_observe::profile::Profile;
use serde::Deserialize;
use serde_json::Value;

/// The largest record that is read.
const LARGEST: u64 = 256 << 20;

/// A record cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct RecordError {
    name: String,
    problem: String,
}

impl RecordError {
    pub(crate) fn new(name: &str, problem: String) -> Self {
        Self { name: name.to_owned(), problem }
    }
}

/// Reads the file that `--record` wrote.
pub fn read_record(path: &Path) -> Result<Record, RecordError> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    let problem = match corefield_fabric::open_input(path)
        .and_then(|f| f.take(LARGEST + 1).read_to_end(&mut bytes))
    {
        Ok(size) if size as u64 <= LARGEST => return parse_record(&name, &decode_text(&bytes)),
        Ok(_) => format!("a record may have at most {} MiB", LARGEST >> 20),
        Err(cause) => format!("cannot read it: {cause}"),
    };
    Err(RecordError::new(&name, problem))
}

/// Reads a record from its JSON. `name` stands for it in an error.
pub fn parse_record(name: &str, text: &str) -> Result<Record, RecordError> {
    const FOREIGN: &str = "not a corefield run record";
    const HELP: &str = "`--record FILE.json` writes one";
    let parse = || {
        let value: Value = serde_json::from_str(text).map_err(|cause| match cause.is_eof() {
            true if text.trim().is_empty() => format!("the file is empty; {HELP}"),
            true => format!("the record is cut short, at line {}", cause.line()),
            false => format!("{FOREIGN}, or a damaged one: {cause}"),
        })?;
        if let Some(field) = ["format", "machine"].iter().find(|field| value.get(field).is_none()) {
            return Err(format!("{FOREIGN}, since it has no `{field}`; {HELP}"));
        }
        // Only the reader of text knows the line of a wrong field.
        let damaged = |cause| serde_json::from_str::<Record>(text).err().unwrap_or(cause);
        let is_whole = value.get("outcome").is_some();
        let record = Record::deserialize(value);
        let record = record.map_err(|cause| format!("damaged record: {}", damaged(cause)))?;
        Ok(if is_whole { record } else { with_time_and_outcome(record) })
    };
    parse().map_err(|problem| RecordError::new(name, problem))
}

/// Completes a record of corefield 0.1.0, which has these facts only in its sections, if at all.
/// A machine's name does not give its clock, since `--set` may have changed that.
fn with_time_and_outcome(mut record: Record) -> Record {
    let field = |section: &str, name: &str| record.sections.get(section)?.get(name)?.as_f64();
    let profiled = || Some(field("profile", "total")? / (field("profile", "clock_mhz")? * 1e6));
    let times = [("offload", "seconds"), ("myriad", "seconds"), ("network", "latency_seconds")];
    let seconds = times.into_iter().find_map(|(section, name)| field(section, name));
    record.seconds = record.seconds.or(seconds).or_else(profiled);
    // Under a host, the cores' statuses say nothing about the run.
    if record.solve.is_none() && !record.sections.contains_key("host") {
        let cores = record.sections.get("cores").and_then(Value::as_array).into_iter().flatten();
        let statuses = cores.filter_map(|core| i32::try_from(core["exit_status"].as_i64()?).ok());
        record.exit_status = record.exit_status.or(statuses.min_by_key(|&status| status == 0));
    }
    if let Some(missed) = record.findings.iter().find(|finding| finding.kind == "not-converged") {
        record.fail(missed.message.clone());
    }
    record
}

/// The record's profile, if it has one, with every cross-reference checked.
pub(crate) fn checked_profile(record: &Record) -> Result<Option<Profile>, String> {
    let damaged = |problem: &dyn std::fmt::Display| format!("damaged `profile`: {problem}");
    let Some(profile) = Profile::of(record).transpose().map_err(|cause| damaged(&cause))? else {
        return Ok(None);
    };
    let Profile { causes, cores, functions, lines, files, engines, .. } = &profile;
    let by_core = cores.iter().map(|core| &core.cycles);
    let by_function = functions.iter().map(|function| &function.cycles);
    let mut lists = by_core.chain(by_function).chain(lines.iter().map(|line| &line.cycles));
    let sum = lists.clone().flatten().try_fold(0_u64, |sum, &cycles| sum.checked_add(cycles));
    let used = cores.iter().flat_map(|core| &core.functions).map(|&(function, _)| function);
    let mut used = used.chain(lines.iter().map(|line| line.function));
    let mut own_lines = cores.iter().flat_map(|core| &core.lines);
    let mut owners = engines.iter().filter_map(|used| used.engine.core);
    let mut lanes = cores.iter().filter_map(|core| core.block.lanes).flatten();
    let checks = [
        (cores.is_empty(), "it has no cores"),
        (sum.is_none(), "its cycles are too many to add up"),
        (
            lists.any(|list| list.len() != causes.len()),
            "a list of `cycles` does not match `causes`",
        ),
        (used.any(|function| function >= functions.len()), "a function is missing"),
        (own_lines.any(|&(line, _)| line >= lines.len()), "a line is missing"),
        (lines.iter().any(|line| line.file >= files.len()), "a file is missing"),
        (owners.any(|core| core >= cores.len()), "an engine's core is missing"),
        (lanes.any(|side| side > 1024), "an array is too large"),
        (profile.timeline.step == 0, "the timeline's step is 0"),
    ];
    match checks.iter().find(|(failed, _)| *failed) {
        Some((_, problem)) => Err(damaged(problem)),
        None => Ok(Some(profile)),
    }
}
