//! What a finding says, before it becomes text.

use std::collections::BTreeMap;

use corefield_fabric::{Finding, Severity, SourceLine};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Hazard, KINDS, render};
use crate::Frame;

/// What kind of thing is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Two accesses that nothing orders, one of them a write.
    Race,
    /// A write that need not have arrived when it is counted on.
    Ordering,
    /// A value that nobody wrote decides something.
    Uninitialised,
    /// The stack has grown into something else.
    StackOverflow,
    /// A write has changed code that then ran.
    CodeOverwrite,
    /// Hot code and its data share a bank. It is only advice.
    BankConflict,
    /// Everybody waits.
    Deadlock,
}

impl Kind {
    /// Its name in the run record.
    pub fn name(self) -> &'static str {
        KINDS.get(self as usize).unwrap_or(&"deadlock")
    }
}

/// What a value decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// Which way the program goes.
    Branch,
    /// Which memory it accesses.
    Address,
    /// What it puts out.
    Output,
}

/// One party to a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Side {
    /// Who: `core 0x808 (0,0)`.
    pub actor: String,
    /// What it does, to follow the actor in a sentence: `writes`.
    pub action: String,
    /// When.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycle: Option<u64>,
    /// The memory that it touches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u32>,
    /// The name of that memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// Where in the program, innermost first.
    pub backtrace: Vec<Frame>,
    /// How many of the innermost frames are a library's. The report shows the line of the next.
    #[serde(skip)]
    pub library_frames: usize,
}

impl Side {
    /// A side that says only who does what.
    pub fn new(actor: impl Into<String>, action: impl Into<String>) -> Self {
        Self { actor: actor.into(), action: action.into(), ..Self::default() }
    }

    /// The frame that the user is shown first.
    pub fn focus(&self) -> Option<&Frame> {
        let own = self.backtrace.iter().skip(self.library_frames);
        own.chain(&self.backtrace).find(|frame| frame.line.is_some()).or(self.backtrace.first())
    }

    /// The memory in a sentence: its name, or else its address.
    pub fn object(&self) -> String {
        match (&self.variable, self.address) {
            (Some(name), _) => format!("`{name}`"),
            (None, Some(address)) => format!("{address:#010x}"),
            (None, None) => "memory".to_owned(),
        }
    }
}

/// A name for memory that has none, after the line that allocated it: `buffer@kernel.rs:12`.
pub fn name_by_line(kind: &str, allocated: SourceLine) -> String {
    let file = allocated.file().rsplit('/').next().unwrap_or_default();
    format!("{kind}@{file}:{}", allocated.line())
}

/// A finding in parts.
#[derive(Clone, Debug)]
pub struct Report {
    pub(super) kind: Kind,
    pub(super) headline: String,
    pub(super) sides: Vec<Side>,
    pub(super) notes: Vec<String>,
    pub(super) help: Vec<String>,
    details: BTreeMap<String, Value>,
}

impl Report {
    /// A report that says what is wrong in one line.
    pub fn new(kind: Kind, headline: impl Into<String>) -> Self {
        let (sides, notes, help, details) = Default::default();
        Self { kind, headline: headline.into(), sides, notes, help, details }
    }

    /// A race, to which the chip adds its own advice.
    pub fn race(first: Side, second: Side) -> Self {
        let (a, b, object) = (&first.actor, &second.actor, second.object());
        let headline =
            format!("{a} {} {object} and {b} {} it, in no set order", first.action, second.action);
        Self::new(Kind::Race, headline).side(first).side(second)
    }

    /// An access that counts on a posted write which need not have arrived.
    pub fn ordering(write: Side, next: Side, hazard: Hazard) -> Self {
        let Side { actor, action, .. } = &next;
        let other = format!("the write by {}", write.actor);
        let whose = if write.actor == *actor { "its own write" } else { &other };
        let when = if hazard == Hazard::Overtaken { "has" } else { "is sure to have" };
        let headline = format!("{actor} {action} {} before {whose} {when} arrived", write.object());
        Self::new(Kind::Ordering, headline).side(write).side(next)
    }

    /// The use of a value that nobody wrote. `origins` say how it got there, starting with its read.
    pub fn uninitialised(purpose: Use, mut user: Side, origins: Vec<Side>) -> Self {
        let (action, outcome) = match purpose {
            Use::Branch => ("branches on the value", "decides a branch"),
            Use::Address => ("uses the value in an address", "decides an address"),
            Use::Output => ("puts the value out", "is put out"),
        };
        action.clone_into(&mut user.action);
        let object = origins.first().unwrap_or(&user).object();
        let headline = format!("{object} holds a value that nobody wrote, and it {outcome}");
        let report = Self::new(Kind::Uninitialised, headline).side(user);
        origins.into_iter().fold(report, Self::side).help("give it a value before it is read")
    }

    /// Adds a party.
    #[must_use]
    pub fn side(mut self, side: Side) -> Self {
        self.sides.push(side);
        self
    }

    /// Adds a fact.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Adds what to do.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    /// Adds a field for the run record.
    #[must_use]
    pub fn detail(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.details.insert(key.to_owned(), value.into());
        self
    }

    /// The text after the headline.
    pub fn body(&self) -> String {
        render::body(self)
    }

    /// The finished finding.
    pub fn finding(&self) -> Finding {
        let (severity, level) = match self.kind {
            Kind::BankConflict => (Severity::Advice, "advice"),
            _ => (Severity::Error, "error"),
        };
        let (kind, headline) = (self.kind.name(), render::printable(&self.headline));
        let mut finding =
            Finding::new(kind, format!("{level}[{kind}]: {headline}\n{}", self.body()));
        let side = |side: &Side| {
            let mut fields = json!(side);
            if let Some(Frame { file: Some(file), line: Some(line), .. }) = side.focus() {
                (fields["file"], fields["line"]) = (json!(file), json!(line));
                render::source_line(file, *line).inspect(|text| fields["source"] = json!(text));
            }
            fields
        };
        finding.severity = severity;
        finding.details = self.details.clone();
        finding.details.extend([
            ("headline".to_owned(), json!(headline)),
            ("sides".to_owned(), self.sides.iter().map(side).collect()),
            ("notes".to_owned(), json!(self.notes)),
            ("help".to_owned(), json!(self.help)),
        ]);
        finding
    }
}
