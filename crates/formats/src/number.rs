//! One number, consumed whole.

use std::fmt;

use crate::error::excerpt;

/// Why a piece of text gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NotANumber,
    Overflow,
}

impl Refusal {
    pub fn explain(self, text: &str) -> String {
        match self {
            Self::NotANumber => format!("{} is not a number", excerpt(text)),
            Self::Overflow => format!("{} overflows fp64", excerpt(text)),
        }
    }
}

/// Parses a decimal number, correctly rounded. Fortran's `D` exponent and the typographic minus are
/// understood. `nan` and `inf` are read as such, for whoever uses the matrix to judge.
#[inline]
pub(crate) fn parse(text: &str) -> Result<f64, Refusal> {
    let respelt = |_| text.replace(['d', 'D'], "e").replace('\u{2212}', "-").parse::<f64>();
    let value = text.parse().or_else(respelt).map_err(|_| Refusal::NotANumber)?;
    if value.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit()) {
        return Err(Refusal::Overflow);
    }
    Ok(value)
}

/// Displays with the fewest digits that read back exactly, and always with a point or an exponent,
/// so that a value is never mistaken for a label.
pub(crate) struct Exact(pub f64);

impl fmt::Display for Exact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, out)
    }
}
