//! Reading a record back, and refusing one that a page could not be made from.

use std::{fs::File, io::Read, path::Path};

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
    let problem = match File::open(path).and_then(|f| f.take(LARGEST + 1).read_to_end(&mut bytes)) {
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
        Record::deserialize(value).map_err(|cause| format!("damaged record: {}", damaged(cause)))
    };
    parse().map_err(|problem| RecordError::new(name, problem))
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
