//! The options of `corefield solve`.

use std::path::PathBuf;

use anyhow::bail;
use clap::{
    ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use corefield_fabric::RunOptions;
use corefield_formats::Precision;
use corefield_offload::Target;
use corefield_refine::{self as refine, Kernel, Options};

use crate::commands::matrix_files::MatrixFileArguments;

#[derive(clap::Args)]
pub struct Arguments {
    /// The matrix: Matrix Market, .npy, .npz, .mat or CSV, gzipped or not
    #[arg(value_name = "A")]
    pub(super) matrix: PathBuf,
    /// The right-hand sides, one a column [default: A times a vector of ones]
    #[arg(value_name = "B")]
    right_hand_side: Option<PathBuf>,
    /// Write the solution to a .mtx, .npy or .csv file; add .gz to compress [default: print it]
    #[arg(short, long, value_name = "X")]
    pub(super) output: Option<PathBuf>,
    /// Which precisions and iterations to use
    #[arg(long, value_enum, default_value_t = Method::Auto)]
    method: Method,
    /// Which error to drive to the limit of fp64
    #[arg(long, value_enum, default_value_t = Accuracy::Backward)]
    accuracy: Accuracy,
    /// Use one triangle of A and ignore the other [default: check that they agree]
    #[arg(long, value_enum)]
    triangle: Option<Triangle>,
    /// How far a(i,j) and a(j,i) may differ, as a fraction of sqrt(a(i,i) a(j,j)) [default: by the
    /// precision of the file, and 1e-12 for fp64]
    #[arg(long, value_name = "FRACTION", value_parser = tolerance, conflicts_with = "triangle")]
    symmetry_tolerance: Option<f64>,
    /// Most corrections with the low-precision factor [default: as many as cost one fp64 solve]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16))]
    max_iterations: Option<u16>,
    /// Return a solution even if no digit of it can be trusted
    #[arg(long)]
    allow_singular: bool,
    #[command(flatten)]
    pub(super) files: MatrixFileArguments,
    /// The array to take for B, from its .npz or .mat file, or else from A's
    #[arg(long, value_name = "NAME")]
    pub(super) b_name: Option<String>,
    /// The number of right-hand sides in B, where its table can be read in several ways
    #[arg(long, value_name = "N")]
    pub(super) columns: Option<usize>,
    /// List the backward error after every step
    #[arg(long)]
    pub(super) history: bool,
    /// The host's SIMD kernels [default: the fastest that it can run]
    #[arg(long, value_name = "NAME", value_parser = kernel_parser())]
    kernel: Option<Kernel>,
    #[command(flatten)]
    chip: super::chip::ChipArguments,
    #[command(flatten)]
    pub(super) run: RunOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Method {
    /// The mixed path, unless plain fp64 is quicker on the host
    Auto,
    /// Factor in fp32 and refine, at every size; fall back only if that fails
    Mixed,
    /// Factor in fp64
    Fp64,
    /// Textbook refinement, for study: no conjugate gradients and no fallback
    Plain,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Accuracy {
    /// The residual is as small as LAPACK's dsposv demands
    Backward,
    /// The solution is right to its last digits, by residuals in doubled precision
    Forward,
}

#[derive(Clone, Copy, ValueEnum)]
enum Triangle {
    Lower,
    Upper,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..1.0).contains(value)).ok_or("must be from 0 to below 1")
}

fn kernel_parser() -> impl TypedValueParser<Value = Kernel> {
    PossibleValuesParser::new(Kernel::ALL.iter().map(|kernel| kernel.name())).try_map(|name| {
        Kernel::ALL.iter().copied().find(|kernel| kernel.name() == name).ok_or("unknown kernel")
    })
}

impl Arguments {
    /// The machine to solve on. Options that the run would ignore are refused.
    pub(super) fn target(&self) -> anyhow::Result<Target> {
        if self.method == Method::Plain && self.accuracy == Accuracy::Forward {
            bail!("--method plain forms no doubled residuals, which --accuracy forward needs");
        }
        if self.columns.is_some() && self.right_hand_side().is_none() {
            bail!("--columns describes B, and none is given");
        }
        Ok(Target::new(&self.run, self.chip.tuning())?)
    }

    pub(super) fn triangle(&self) -> Option<refine::Triangle> {
        self.triangle.map(|triangle| match triangle {
            Triangle::Lower => refine::Triangle::Lower,
            Triangle::Upper => refine::Triangle::Upper,
        })
    }

    /// The file that B is read from.
    pub(super) fn right_hand_side(&self) -> Option<&PathBuf> {
        self.right_hand_side.as_ref().or(self.b_name.as_ref().map(|_| &self.matrix))
    }

    /// `precision` is that of A's file.
    pub(super) fn solver_options(&self, precision: Precision) -> Options {
        let mut options = Options::default();
        options.method = match self.method {
            Method::Auto => refine::Method::Auto,
            Method::Mixed => refine::Method::Mixed,
            Method::Fp64 => refine::Method::Fp64,
            Method::Plain => refine::Method::Plain,
        };
        options.accuracy = match self.accuracy {
            Accuracy::Backward => refine::Accuracy::Backward,
            Accuracy::Forward => refine::Accuracy::Forward,
        };
        options.symmetry_tolerance =
            self.symmetry_tolerance.unwrap_or(precision.symmetry_tolerance);
        options.entry_epsilon = precision.epsilon;
        options.allow_singular = self.allow_singular;
        options.max_iterations = self.max_iterations.map(usize::from);
        options.threads = self.run.threads;
        options.kernel = self.kernel;
        options.interrupted = Some(corefield_fabric::interrupt::requested);
        options
    }
}
