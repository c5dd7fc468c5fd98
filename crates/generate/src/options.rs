//! The choices that a generation offers.

use std::path::PathBuf;

use corefield_network::{Error, Precision, Settings};

const DEFAULT_TOKENS: usize = 32;

/// What to generate, and how. Flatten it into a `clap` parser, or start from the default.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct Options {
    /// The text to continue
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: String,
    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOKENS)]
    pub tokens: usize,
    /// Go on after the model's end-of-text token
    #[arg(long)]
    pub ignore_eos: bool,
    /// Draw tokens at random, at this temperature [default: take the best token]
    #[arg(long, value_name = "T")]
    pub temperature: Option<f64>,
    /// The seed for those draws
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The model's file within the folder, if there are several
    #[arg(long, value_name = "FILE")]
    pub onnx: Option<PathBuf>,
    /// The bits for a float model's tensors
    #[arg(long, value_enum, default_value_t)]
    pub precision: Precision,
    /// The most RMS error that a token's logits may have against a float run
    #[arg(long, value_name = "PERCENT", default_value_t = Settings::default().tolerance)]
    pub tolerance: f64,
    /// With a forced precision, count the chip's cycles but take the tokens from the float run
    #[arg(long)]
    pub cycles_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        let Settings { precision, tolerance, .. } = Settings::default();
        Self {
            prompt: String::new(),
            tokens: DEFAULT_TOKENS,
            ignore_eos: false,
            temperature: None,
            seed: None,
            onnx: None,
            precision,
            tolerance,
            cycles_only: false,
        }
    }
}

impl Options {
    /// The network's settings, unless some option makes no sense.
    pub(crate) fn settings(&self) -> Result<Settings, Error> {
        let problem = if self.tokens == 0 {
            "--tokens must be at least 1"
        } else if self.seed.is_some() != self.temperature.is_some() {
            "give both --seed and --temperature to draw tokens at random, or neither to take the best"
        } else if self.temperature.is_some_and(|own| !(0.0..f64::INFINITY).contains(&own)) {
            "--temperature must be a number of at least 0"
        } else if !(0.0..=100.0).contains(&self.tolerance) {
            "--tolerance must be from 0 to 100"
        } else {
            let mut settings = Settings::default();
            (settings.precision, settings.tolerance) = (self.precision, self.tolerance);
            settings.cycles_only = self.cycles_only;
            return Ok(settings);
        };
        Err(Error::new(problem))
    }
}
