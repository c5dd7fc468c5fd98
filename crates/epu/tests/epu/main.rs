//! Tests of the simulator through its public interface. The library's results are also compared
//! with NumPy and SciPy, in `tests/epu` at the repository's root.

mod columns;
mod faults;
mod flows;
mod products;
mod support;
mod timing;
mod values;
mod windows;

// The library compiles here, outside its crate, only if it keeps to the public interface.
use corefield_epu::*;
#[allow(dead_code, unused_imports)]
#[path = "../../src/kernels/mod.rs"]
mod library_from_outside;
