//! Readers and writers for Matrix Market, NumPy and CSV files.
//!
//! A reader returns exactly what the file means, or refuses with the place and the cause. Any file
//! may be gzipped. [`read_matrix`] and [`write_matrix`] handle dense real matrices in all three
//! formats; [`npy`] handles arrays of any rank and element type.
//!
//! ```
//! use corefield_formats::{Matrix, ReadOptions, read_matrix, write_matrix};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("x.mtx.gz");
//! let matrix = Matrix::new(2, 1, vec![0.1, 1e-300]).unwrap();
//! write_matrix(&path, &matrix)?;
//! assert_eq!(read_matrix(&path, &ReadOptions::default())?.matrix, matrix);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod csv;
mod error;
mod lines;
mod market;
mod matrix;
mod memory;
pub mod npy;
mod number;
mod read;
mod source;
mod write;

pub use error::ReadError;
pub use matrix::Matrix;
pub use memory::available_memory;
pub use read::{ReadOptions, Reading, Shape, read_matrix, read_matrix_from};
pub use write::{Format, write_matrix};
