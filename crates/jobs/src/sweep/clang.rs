//! Asks clang which of the user's files it reads, so that they are in a point's key.

use std::path::Path;

use corefield_myriad_c::{clang_version, inputs};
use corefield_sweep::Compilation;

use crate::flags::split_flags;

/// What `run` or `opencl` reads when it compiles `source` for a Myriad, with `cflags` in `folder`.
pub fn reads(folder: &Path, source: &Path, cflags: &str) -> Result<Compilation, String> {
    let Ok(flags) = split_flags(cflags);
    let version = match clang_version() {
        Ok(version) => Some(version),
        Err(error) if cflags.contains('/') => {
            return Err(format!("only the compiler can tell what `{cflags}` reads, but {error}"));
        }
        // A cluster's client needs no clang: relative paths lead only to the point's own copies.
        Err(_) => return Ok(Compilation::default()),
    };
    Ok(match inputs(folder, source, &flags) {
        Ok(files) => Compilation { files, errors: String::new(), version },
        Err(errors) => Compilation { files: Vec::new(), errors: errors.to_string(), version },
    })
}
