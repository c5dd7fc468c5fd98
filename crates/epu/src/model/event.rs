//! What an observer sees.

use std::ops::Range;

use super::{Class, Route};
use crate::error::Site;

/// One thing that the chip did. See [`Epu::observe`](crate::Epu::observe).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What it was.
    pub activity: Activity,
    /// When it ran. Events come in the order of issue, so a transfer may lie in the future.
    pub cycles: Range<u64>,
    /// The source line that asked for it.
    pub site: Site,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// The array worked or waited. These events cover every cycle once.
    Array(Class),
    /// Data moved to or from OCM.
    #[non_exhaustive]
    Transfer {
        /// Which way.
        route: Route,
        /// How much.
        bytes: u64,
        /// The OCM addresses from the first byte of the tensor view to its last.
        ocm: Range<usize>,
    },
    /// These OCM addresses were given to a tensor.
    Allocate(Range<usize>),
    /// These OCM addresses were given back. The site is that of the allocation.
    Free(Range<usize>),
    /// A [`Scope`](crate::Scope) of this name began.
    Enter(&'static str),
    /// It ended.
    Leave(&'static str),
}
