//! ONNX networks as graphs of a few primitives, for any chip to lower and run.
//!
//! `onnx` reads a model, `import` reduces its nodes to primitives for the inputs' shapes, and `fuse`
//! merges those. `reference` runs the graph in floating point. A chip's lowering starts from a
//! [`workload::Workload`], has `promise` judge its outputs, and fills in the `report`.

// The public modules serve corefield's own lowerings, and are no interface for users.
#![allow(missing_docs, clippy::len_without_is_empty)]

pub mod accuracy;
pub mod blocked;
mod cache;
pub mod calibration;
pub mod curve;
pub mod decoding;
mod digest;
mod erf;
pub mod error;
pub mod fuse;
pub mod graph;
mod import;
mod inputs;
mod labels;
mod onnx;
pub mod promise;
pub mod reference;
pub mod report;
pub mod series;
mod settings;
pub mod tensor;
pub mod view;
pub mod windows;
pub mod workload;

pub use cache::Cache;
pub use error::Error;
pub use import::operators;
pub use inputs::Folder;
pub use onnx::Model;
pub use promise::Inference;
pub use report::Report;
pub use settings::{Precision, Settings};
pub use workload::Event;
