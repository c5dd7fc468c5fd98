//! The options of a solve.

use anyhow::anyhow;
use corefield_fabric::{RunOptions, interrupt};
use corefield_formats::Precision;
use corefield_offload::{Target, TargetError, Tuning};
use corefield_refine::{Accuracy, Accuracy::*, Kernel, Method, Method::*, Options};

use crate::{Error, Result, one_of};

/// Each method, under its name.
pub const METHODS: [(&str, Method); 4] =
    [("auto", Auto), ("mixed", Mixed), ("fp64", Fp64), ("plain", Plain)];
/// Each accuracy, under its name.
pub const ACCURACIES: [(&str, Accuracy); 2] = [("backward", Backward), ("forward", Forward)];

/// How to solve, and on what.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SolveSettings {
    /// Which precisions and iterations to use: `mixed` factors in fp32 and refines, and falls back
    /// only if that fails; `fp64` factors in fp64; `auto` takes the quicker on the host; `plain` is
    /// textbook refinement, for study, with no conjugate gradients and no fallback
    #[arg(long, default_value = "auto", value_parser = one_of(METHODS))]
    pub method: Method,
    /// Which error to drive to the limit of fp64: `backward` makes the residual as small as LAPACK's
    /// dsposv demands; `forward` makes the solution right to its last digits
    #[arg(long, default_value = "backward", value_parser = one_of(ACCURACIES))]
    pub accuracy: Accuracy,
    /// How far a(i,j) and a(j,i) may differ, as a fraction of sqrt(a(i,i) a(j,j)) [default: by the
    /// precision of the file, and 1e-12 for fp64]
    #[arg(long, value_name = "FRACTION", conflicts_with = "triangle")]
    #[arg(value_parser = |text: &str| check_tolerance(text.parse().unwrap_or(f64::NAN)))]
    pub symmetry_tolerance: Option<f64>,
    /// Most corrections with the low-precision factor [default: as many as cost one fp64 solve]
    #[arg(long, value_name = "N")]
    pub max_iterations: Option<u16>,
    /// Return a solution even if no digit of it can be trusted
    #[arg(long)]
    pub allow_singular: bool,
    /// The host's SIMD kernels [default: the fastest that it can run]
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = one_of(Kernel::ALL.iter().map(|&kernel| (kernel.name(), kernel))))]
    pub kernel: Option<Kernel>,
    /// The side of a tile on the Myriad or the Epiphany [default: by the matrix's size]
    #[arg(long, value_name = "N")]
    pub tile: Option<usize>,
    /// The Myriad's kernels: naive, intrinsics or scheduled [default: scheduled]
    #[cfg(feature = "myriad")]
    #[arg(long)]
    pub tier: Option<corefield_myriad::kernels::Tier>,
    /// Set T SHAVEs aside for triangular tasks and U for updates, as in 3+5 [default: all take any]
    #[cfg(feature = "myriad")]
    #[arg(long, value_name = "T+U")]
    pub split: Option<corefield_offload::myriad::Split>,
    /// Where the Myriad forms residuals: leon, or float-float on the SHAVEs [default: leon]
    #[cfg(feature = "myriad")]
    #[arg(long, value_name = "WHERE")]
    pub residual: Option<corefield_offload::myriad::Residual>,
    /// The machine, and the other common options. Without a machine, the host solves.
    #[command(flatten)]
    pub options: RunOptions,
}

fn check_tolerance(value: f64) -> Result<f64, &'static str> {
    (0.0..1.0).contains(&value).then_some(value).ok_or("must be from 0 to below 1")
}

impl SolveSettings {
    /// The machine to solve on. Options that make no sense, or that it would ignore, are refused.
    pub fn target(&self) -> Result<Target> {
        if self.method == Plain && self.accuracy == Forward {
            let problem =
                "--method plain forms no doubled residuals, which --accuracy forward needs";
            return Err(anyhow!(problem).into());
        }
        if let Some(Err(rule)) = self.symmetry_tolerance.map(check_tolerance) {
            return Err(anyhow!("--symmetry-tolerance {rule}").into());
        }
        let mut tuning = Tuning::default();
        tuning.tile = self.tile;
        #[cfg(feature = "myriad")]
        {
            (tuning.tier, tuning.split, tuning.residual) = (self.tier, self.split, self.residual);
        }
        Target::new(&self.options, tuning).map_err(|error| match error {
            TargetError::Machine(_) | TargetError::Unknown(_) => Error::Machine(error.into()),
            _ => Error::other(error),
        })
    }

    /// The solver's own options, for a matrix whose entries have this `precision`.
    pub fn solver_options(&self, precision: Precision) -> Options {
        let mut options = Options::default();
        (options.method, options.accuracy) = (self.method, self.accuracy);
        options.symmetry_tolerance =
            self.symmetry_tolerance.unwrap_or(precision.symmetry_tolerance);
        options.entry_epsilon = precision.epsilon;
        options.allow_singular = self.allow_singular;
        options.max_iterations = self.max_iterations.map(usize::from);
        (options.threads, options.kernel) = (self.options.threads, self.kernel);
        options.interrupted = Some(interrupt::requested);
        options
    }
}
