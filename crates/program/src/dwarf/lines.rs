//! The table of source lines.

use std::{ops::Range, sync::Arc};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{file}:{number}")]
pub struct Line {
    /// The file's path, as the compiler recorded it.
    pub file: Arc<str>,
    /// Counted from 1.
    pub number: u32,
}

/// Which line each instruction came from, and where each statement begins. In optimised code the
/// two differ: a statement may begin at an instruction that does the work of another.
#[derive(Debug, Default)]
pub struct Lines {
    code: Vec<(Range<u32>, Line)>,
    statements: Vec<(u32, Line)>,
}

impl Lines {
    pub(super) fn add(&mut self, code: Range<u32>, line: Line, is_statement: bool) {
        if line.number == 0 {
            return;
        }
        if is_statement {
            self.statements.push((code.start, line.clone()));
        }
        if !code.is_empty() {
            self.code.push((code, line));
        }
    }

    pub(super) fn sort(&mut self) {
        self.code.sort_by_key(|(code, _)| code.start);
        self.statements.sort_by_key(|&(address, _)| address);
    }

    /// The line that the instruction at `pc` came from.
    pub fn at(&self, pc: u32) -> Option<&Line> {
        let after = self.code.partition_point(|(code, _)| code.start <= pc);
        self.code[..after].last().filter(|(code, _)| code.contains(&pc)).map(|(_, line)| line)
    }

    /// The beginning of every statement, in order of address and then of execution.
    pub fn statements(&self) -> &[(u32, Line)] {
        &self.statements
    }
}
