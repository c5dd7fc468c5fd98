//! What a caller can choose.

use std::{num::NonZeroUsize, sync::Arc};

use crate::Kernel;

/// How to solve. Start from [`Options::default`] and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Which precisions and iterations may be used.
    pub method: Method,
    /// Which error is driven to the limit of fp64.
    pub accuracy: Accuracy,
    /// The most corrections made with the low-precision factor. By default: 30 for
    /// [`Method::Plain`], and otherwise as many as cost one fp64 factorisation.
    pub max_iterations: Option<usize>,
    /// Whether to estimate the condition number. Without the estimate a singular matrix
    /// may go unnoticed. [`Method::Plain`] makes it apart, on the host, and does not report it.
    pub estimate_condition: bool,
    /// Whether a solution with no trustworthy digit is returned, with a warning, in place of
    /// [`Error::Singular`](crate::Error::Singular).
    pub allow_singular: bool,
    /// The machine epsilon of the type that the matrix came from, such as that of fp32. It decides
    /// whether the matrix can be told from a singular one.
    pub entry_epsilon: f64,
    /// How far a(i,j) and a(j,i) may differ, as a fraction of √(a(i,i) · a(j,j)) rounded to a
    /// nearby power of two.
    pub symmetry_tolerance: f64,
    /// The most threads to use; by default, one for each core. Results do not depend on it.
    pub threads: Option<NonZeroUsize>,
    /// The host's SIMD kernels. By default the fastest available, or the portable ones beside
    /// another [`Backend`](crate::Backend), so that its results are the same on every host.
    pub kernel: Option<Kernel>,
    /// Called as work advances, from any of the solver's threads.
    pub progress: Option<ProgressCallback>,
    /// Asked often, from any of the solver's threads. Once it says so, the work ends with
    /// [`Error::Interrupted`](crate::Error::Interrupted).
    pub interrupted: Option<fn() -> bool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            accuracy: Accuracy::Backward,
            max_iterations: None,
            estimate_condition: true,
            allow_singular: false,
            entry_epsilon: f64::EPSILON,
            symmetry_tolerance: 1e-12,
            threads: None,
            kernel: None,
            progress: None,
            interrupted: None,
        }
    }
}

/// Which precisions and iterations a solve may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// The mixed path, unless the back end is the host and plain fp64 is quicker there.
    #[default]
    Auto,
    /// The mixed path at every size, with at least 30 corrections before it gives way to fp64.
    Mixed,
    /// An fp64 factorisation, checked and refined like any other.
    Fp64,
    /// Textbook refinement, for study: plain corrections until `dsposv`'s test passes or
    /// [`Options::max_iterations`] is reached. There is no shift, conjugate gradients, fallback,
    /// doubled precision or condition estimate. Only this method can return a solution that misses
    /// the limit, so look at [`Solution::converged`](crate::Solution::converged).
    Plain,
}

/// Which error a solve drives to the limit of fp64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Accuracy {
    /// The backward error. The forward error is then up to the condition number times larger.
    #[default]
    Backward,
    /// The forward error too, by further corrections from residuals in doubled precision.
    Forward,
}

/// How far a solve has got.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The host has done this fraction of a factorisation.
    Factoring(f64),
    /// This fraction of the right-hand sides is solved.
    Solving(f64),
}

/// A function that is told of [`Progress`].
#[derive(Clone, derive_more::Debug)]
#[debug("ProgressCallback")]
pub struct ProgressCallback(Arc<dyn Fn(Progress) + Send + Sync>);

impl ProgressCallback {
    /// Wraps `callback`.
    pub fn new(callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }

    /// Tells `callback`, if there is one. A back end does so during long work.
    pub fn report(callback: Option<&Self>, progress: Progress) {
        if let Some(Self(callback)) = callback {
            callback(progress);
        }
    }
}
