//! What can go wrong in a kernel.

use std::{fmt, sync::Arc};

use corefield_fabric::MachineError;
pub(crate) use corefield_fabric::SourceLine as Line;

/// The result of an EPU operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The machine could not be read, or is not an EPU.
    Machine,
    /// Shapes or parameters that do not fit together.
    Argument,
    /// The register files are full.
    OutOfRegisters,
    /// On-chip memory is full.
    OutOfOcm,
    /// A core read a border value that was never fetched.
    UnfetchedBorder,
    /// A core read from the broadcast bus more than was staged.
    EmptyBus,
    /// An OCM tensor was read before anything was written to it.
    #[strum(serialize = "empty-tensor")]
    Uninitialised,
    /// A computed address lies outside its tensor or array.
    OutOfBounds,
    /// A value was needed that a cycles-only run left out.
    DataLeftOut,
    /// The run passed `--max-cycles`.
    CycleLimit,
    /// The user asked for the run to stop.
    Interrupted,
    /// A file that an option names could not be read or written.
    File,
}

impl ErrorKind {
    /// The word that stands for this kind in a run record.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A fault in a kernel. Its text starts with the source line at fault.
#[derive(Clone, derive_more::Debug, derive_more::Display)]
#[display("{message}")]
// The message itself, since that is what `unwrap` and `main` print.
#[debug("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

impl Error {
    #[cold]
    pub(crate) fn at(site: Line, kind: ErrorKind, problem: impl fmt::Display) -> Self {
        Self { kind, message: format!("{}:{}: {problem}", site.file(), site.line()).into() }
    }

    pub(crate) fn unplaced(kind: ErrorKind, problem: String) -> Self {
        Self { kind, message: problem.into() }
    }

    pub(crate) fn file(problem: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::File, message: problem.to_string().into() }
    }

    /// Refuses an argument, naming the caller's source line. For use in kernels.
    #[cold]
    #[track_caller]
    pub fn argument(problem: impl fmt::Display) -> Self {
        Self::at(Line::caller(), ErrorKind::Argument, problem)
    }

    /// What kind of fault this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl std::error::Error for Error {}

impl From<MachineError> for Error {
    fn from(error: MachineError) -> Self {
        Self { kind: ErrorKind::Machine, message: error.to_string().into() }
    }
}

/// Lists who holds a resource, largest first, with the holdings of one source line added up.
pub(crate) fn list_holders(holders: impl Iterator<Item = (Line, usize)>, unit: &str) -> String {
    const MOST_LINES: usize = 8;
    let mut lines = std::collections::BTreeMap::<(&str, u32), (usize, usize)>::new();
    for (site, amount) in holders {
        let (total, count) = lines.entry((site.file(), site.line())).or_default();
        *total += amount;
        *count += 1;
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|&(_, (total, _))| std::cmp::Reverse(total));
    let mut text = String::new();
    for ((file, line), (total, count)) in lines.iter().take(MOST_LINES) {
        let times = if *count > 1 { format!(" ({count} allocations)") } else { String::new() };
        text += &format!("\n  {total:>9} {unit} held by {file}:{line}{times}");
    }
    if let Some(rest) = lines.get(MOST_LINES..).filter(|rest| !rest.is_empty()) {
        let total: usize = rest.iter().map(|(_, (total, _))| total).sum();
        text += &format!("\n  {total:>9} {unit} held by {} other lines", rest.len());
    }
    text
}
