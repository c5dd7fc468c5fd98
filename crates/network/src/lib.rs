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
//! A model passes through these stages, each a module:
//!
//! 1. `import` reduces its nodes to a few primitives on real numbers, for the inputs' shapes, and
//!    folds constants.
//! 2. `fuse` merges primitives.
//! 3. `calibrate` finds the range of each tensor whose format the model leaves open, with the
//!    float run in `reference`.
//! 4. `precision` chooses formats, by their measured effect on the outputs.
//! 5. `lower` writes integer steps. They are the same for every machine, and hold no input values.
//! 6. `run` places buffers in OCM or DDR, and issues the steps to the array.
//! 7. `trial` holds the outputs against the float run, and `search` goes back to stage 4 with
//!    dearer formats until they pass.

mod calibrate;
mod curve;
mod error;
mod format;
mod fuse;
mod graph;
mod import;
mod inference;
mod inputs;
mod lower;
mod onnx;
mod plan;
mod precision;
mod program;
mod reference;
mod report;
mod run;
mod search;
mod settings;
mod tensor;
mod trial;
mod view;
mod windows;

pub use error::Error;
pub use import::operators;
pub use inference::{Event, Inference, infer};
pub use onnx::Model;
pub use report::Report;
pub use settings::{Precision, Settings};
