//! Finds races, ordering hazards and uses of memory that nobody wrote.

/// The kinds of finding that only `--check` gives.
pub const KINDS: [&str; 6] =
    ["race", "ordering", "uninitialised", "stack-overflow", "code-overwrite", "bank-conflict"];
