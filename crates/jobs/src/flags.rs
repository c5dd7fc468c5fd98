//! The user's options for a compiler.

use std::convert::Infallible;

/// Further options for the compiler, each of which is one word of its command line.
pub type Flags = Vec<String>;

pub(crate) fn split_flags(text: &str) -> Result<Flags, Infallible> {
    Ok(text.split_whitespace().map(str::to_owned).collect())
}
