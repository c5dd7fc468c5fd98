//! Runs ONNX networks on the simulated EPU, with true outputs and a cycle report for each layer.
//!
//! ```no_run
//! use corefield_epu::Epu;
//! use corefield_network::{Model, Settings, infer};
//!
//! let model = Model::load("resnet18.onnx".as_ref())?;
//! let settings = Settings::default();
//! let inputs = model.read_inputs(&["cat.npy".to_owned()], &settings)?;
//! let inference = infer(&Epu::open("q16")?, &model, inputs, &settings, |_| {})?;
//! println!("{}", inference.report);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `corefield_graph` reads the model and reduces it to a graph of primitives. That graph then
//! passes through these stages, each a module:
//!
//! 1. `calibrate` finds the range of each tensor whose format the model leaves open.
//! 2. `precision` chooses formats, by their measured effect on the outputs.
//! 3. `lower` writes integer steps. They are the same for every machine, and hold no input values.
//! 4. `run` places buffers in OCM or DDR, and issues the steps to the array.
//! 5. `trial` holds the outputs against the float run, and `search` goes back to stage 2 with
//!    dearer formats until they pass.
//!
//! A [`Compiled`] keeps the plan that passed, so that a later input needs only stage 4 and its trial.
//!
//! A [`Decoder`] takes a language model through the same stages once for each token.

mod calibrate;
mod columns;
mod decoder;
mod format;
mod inference;
mod lower;
mod packing;
mod plan;
mod planner;
mod precision;
mod program;
mod run;
mod samples;
mod search;
mod trial;

pub use corefield_graph::{Error, Event, Model, Precision, Settings, operators};
use corefield_graph::{accuracy, curve, error, fuse, graph, reference, tensor, view, windows};
pub use decoder::{DecodedStep, Decoder, DecoderShape};
pub use inference::{Compiled, infer};
pub use samples::RangeFinder;

/// The results of one inference on the EPU.
pub type Inference = corefield_graph::Inference<corefield_epu::Profile>;
/// What each layer did on the EPU. It displays as a table.
pub type Report = corefield_graph::Report<corefield_epu::Profile>;
