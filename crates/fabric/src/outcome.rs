//! How a run ended. The terminal, the page and a sweep all take it from here.

use std::fmt::Display;

use serde::Serialize;

use crate::{Finding, Record};

/// The kinds of error that stop a run which might have gone on.
const CUT_SHORT: [&str; 2] = ["cycle-limit", "interrupted"];

/// How a run ended. Only after [`Outcome::Ok`] is its time that of the whole work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// It finished, and its answer can be used.
    Ok,
    /// It had an error, or its program exited with a status other than 0.
    Failed,
    /// A limit on its cycles, or a signal, stopped it.
    CutShort,
}

impl Record {
    /// How the run ended. It follows from the rest of the record, so the two cannot disagree.
    pub fn outcome(&self) -> Outcome {
        match (self.cut_short(), self.failure()) {
            (Some(_), _) => Outcome::CutShort,
            (None, Some(_)) => Outcome::Failed,
            (None, None) => Outcome::Ok,
        }
    }

    /// Why the outcome is not [`Outcome::Ok`], in one line.
    pub fn failure(&self) -> Option<String> {
        let finding = self.cut_short().or_else(|| self.errors().next());
        let message = finding.map(|finding| &finding.message).or(self.failure.as_ref());
        let status = self.exit_status.filter(|&status| status != 0);
        (message.map(|message| message.lines().next().unwrap_or_default().to_owned()))
            .or_else(|| Some(format!("the program exited with status {}", status?)))
    }

    /// Makes the run a failure, for a reason that need not be a finding. The first reason stands.
    pub fn fail(&mut self, reason: impl Display) {
        self.failure.get_or_insert_with(|| format!("{reason:#}"));
    }

    /// Makes the run a failure if `result` is an error.
    pub fn note_result<T>(&mut self, result: &Result<T, impl Display>) {
        if let Err(error) = result {
            self.fail(error);
        }
    }

    /// The record as files and pages hold it, with `outcome` and `failure` spelled out.
    pub fn stored(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            record: &'a Record,
            outcome: Outcome,
            #[serde(skip_serializing_if = "Option::is_none")]
            failure: Option<String>,
        }
        Stored { record: self, outcome: self.outcome(), failure: self.failure() }
    }

    fn cut_short(&self) -> Option<&Finding> {
        self.errors().find(|finding| CUT_SHORT.contains(&finding.kind.as_str()))
    }
}
