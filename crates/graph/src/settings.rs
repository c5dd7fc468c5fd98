//! The choices that a run offers.

use std::path::PathBuf;

/// How many bits a float model's tensors get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Precision {
    /// The cheapest formats that keep every output within the tolerance
    #[default]
    Auto,
    /// 8 bits for every convolution and every product with weights; not on the Myriad
    #[value(name = "8")]
    Eight,
    /// 16 bits everywhere
    #[value(name = "16")]
    Sixteen,
    /// 32 bits everywhere
    #[value(name = "32")]
    ThirtyTwo,
    /// Single-precision floating point everywhere
    Float,
}

const DEFAULT_TOLERANCE: f64 = 2.0;
/// Two runs in `float32` that add in different orders differ by about this much.
const LEAST_TOLERANCE: f64 = 1e-5;

/// How to run a network. Flatten it into a `clap` parser, or start from the default.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct Settings {
    /// A folder of sample inputs, from which a float model's number formats are chosen, or a saved
    /// calibration
    #[arg(long, value_name = "DIR|FILE")]
    pub calibrate: Option<PathBuf>,
    /// The bits for a float model's tensors
    #[arg(long, value_enum, default_value_t)]
    pub precision: Precision,
    /// The most RMS error that an output, or a part of one, may have against a float run
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT_TOLERANCE, value_parser = percentage)]
    pub tolerance: f64,
    /// Count cycles, but compute no outputs
    #[arg(long)]
    pub cycles_only: bool,
    /// Measure each layer's error against a float run even if the model is already quantised
    #[arg(long, conflicts_with = "cycles_only")]
    pub compare: bool,
    /// The size of a symbolic dimension, for random data and pictures
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = dimension)]
    pub dims: Vec<(String, usize)>,
    /// Subtracted from a picture's pixels, which run from 0 to 1; one number, or one a channel
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', allow_negative_numbers = true)]
    pub mean: Vec<f32>,
    /// Divides a picture's pixels, after `--mean`
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    pub std: Vec<f32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            calibrate: None,
            precision: Precision::Auto,
            tolerance: DEFAULT_TOLERANCE,
            cycles_only: false,
            compare: false,
            dims: Vec::new(),
            mean: Vec::new(),
            std: Vec::new(),
        }
    }
}

impl Settings {
    /// The tolerance as a share of 1.
    pub fn relative_tolerance(&self) -> f64 {
        (self.tolerance / 100.0).max(LEAST_TOLERANCE)
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a number from 0 to 100")
}

fn dimension(text: &str) -> Result<(String, usize), &'static str> {
    let parts =
        text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parts.filter(|&(_, size)| size > 0).ok_or("expected NAME=SIZE, with a size of at least 1")
}
