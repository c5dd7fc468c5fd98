//! Readers and writers for Matrix Market, NumPy, MATLAB and CSV files.
//!
//! A reader returns exactly what the file means, or refuses with the place and the cause. Any file
//! may be gzipped. [`read_matrix`] and [`write_matrix`] handle real matrices, which are held dense;
//! [`npy`] handles arrays of any rank and element type.
//!
//! ```
//! use corefield_formats::{Labels, Matrix, ReadOptions, read_matrix, write_matrix};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("x.mtx.gz");
//! let matrix = Matrix::new(2, 1, vec![0.1, 1e-300]).unwrap();
//! write_matrix(&path, &matrix, &Labels::default())?;
//! assert_eq!(read_matrix(&path, &ReadOptions::default())?.matrix, matrix);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod csv;
mod error;
mod labels;
mod lines;
mod market;
mod matlab;
mod matrix;
mod memory;
pub mod npy;
mod npz;
mod number;
mod octave;
mod precision;
mod read;
mod source;
mod sparse;
mod variables;
mod write;

pub use csv::DecimalMark;
pub use error::ReadError;
pub use labels::{Labels, is_numbering};
pub use matrix::Matrix;
pub use memory::available_memory;
pub use precision::{DOUBLE, HALF, Precision, SINGLE};
pub use read::{ReadOptions, Reading, Shape, read_matrix, read_matrix_from};
pub use write::{Format, write_matrix};
