//! Readers and writers for Matrix Market, NumPy and CSV files.
//!
//! A reader returns exactly what the file means, or refuses with the place and the cause. Any file
//! may be gzipped.

mod error;
pub mod npy;
mod source;

pub use error::ReadError;
