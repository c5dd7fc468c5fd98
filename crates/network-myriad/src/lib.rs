//! Runs ONNX networks on the simulated Myriad, with true outputs and a cycle report for each layer.
//!
//! ```no_run
//! use corefield_graph::{Model, Settings};
//! use corefield_myriad::Myriad;
//!
//! let (model, settings) = (Model::load("googlenet.onnx".as_ref())?, Settings::default());
//! let inputs = model.read_inputs(&["cat.npy".to_owned()], &settings)?;
//! let mut chip = Myriad::load("myriad2")?;
//! let inference = corefield_network_myriad::infer(&mut chip, &model, inputs, &settings, |_| {})?;
//! println!("{}", inference.report);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `corefield_graph` reads the model and reduces it to a graph of primitives. That graph then
//! passes through these stages, each a module:
//!
//! 1. `precision` decides which operations work in fp32, and leaves the rest in fp16.
//! 2. `lower` turns the operations into layers of `kernels`, on buffers in DDR.
//! 3. `run` places those buffers, and has the LEON start each kernel on the SHAVEs.
//! 4. `inference` holds the outputs against the float run, and goes back to stage 1 until they pass.

mod columns;
mod inference;
mod kernels;
mod lower;
mod precision;
mod program;
mod run;
mod storage;
#[cfg(test)]
mod tests;

pub use inference::{infer, infer_with};
pub use precision::OutOfRange;

/// The results of one inference on the Myriad.
pub type Inference = corefield_graph::Inference<corefield_myriad::Usage>;
