//! What the user is told about a run, and its record.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    time::Instant,
};

use corefield_epiphany::Board;
use corefield_fabric::{Finding, Record};
use serde_json::json;

const MAX_FINDINGS: usize = 100;

pub(crate) fn print(severity: &str, message: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{severity}: {message}");
}

pub(crate) struct RunLog {
    started: Instant,
    findings: Vec<Finding>,
    /// Why another run might take a different number of cycles.
    variations: BTreeSet<&'static str>,
    /// The address that the host was polling when it was stopped for a deadlock.
    pub awaited: Option<u32>,
    /// The host program's status, or the error that ended the run before it.
    pub ending: Result<Option<i32>, String>,
}

impl RunLog {
    pub fn new() -> Self {
        let (findings, variations, awaited) = Default::default();
        Self { started: Instant::now(), findings, variations, awaited, ending: Ok(None) }
    }

    /// Records a message that has been shown already, and says whether it is new.
    pub fn note(&mut self, kind: &str, message: &str) -> bool {
        let finding = Finding::warning(kind, message);
        let is_new = self.findings.len() < MAX_FINDINGS && !self.findings.contains(&finding);
        self.findings.extend(is_new.then_some(finding));
        is_new
    }

    /// Shows and records a warning, once.
    pub fn warn(&mut self, kind: &str, message: &str) {
        if self.note(kind, message) {
            print("warning", message);
        }
    }

    /// Shows and records why the run has ended badly. A `kind` of `None` is not recorded.
    pub fn fail(&mut self, kind: Option<&str>, message: &str) {
        print("error", message);
        self.findings.extend(kind.map(|kind| Finding::new(kind, message)));
    }

    pub fn note_variation(&mut self, reason: &'static str) {
        self.variations.insert(reason);
    }

    pub fn record(&self, chip: &Board) -> Record {
        let mut record = Record::new(chip.layout().name());
        chip.fill_record(&mut record);
        record.exit_status = self.ending.clone().unwrap_or_default();
        record.note_result(&self.ending);
        record.findings.extend(self.findings.iter().cloned());
        if let Some(last) = record.findings.last_mut().filter(|_| self.awaited.is_some()) {
            last.details = chip.wait_details(self.awaited);
        }
        let host = json!({
            "cycles_may_vary": !self.variations.is_empty(),
            "reasons": self.variations,
        });
        record.sections.insert("host".to_owned(), host);
        record.wall.seconds = self.started.elapsed().as_secs_f64();
        record
    }
}
