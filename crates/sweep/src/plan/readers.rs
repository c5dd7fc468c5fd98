//! The files that a command reads without naming them. Only their own readers can tell.

use std::path::{Path, PathBuf};

/// Whether `path` is named as a C or C++ source is.
pub(super) fn is_compiled(path: &Path) -> bool {
    let endings = ["c", "C", "c++", "cc", "cpp", "cxx"];
    path.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

/// What compiling one source reads.
#[derive(Clone, Debug, Default)]
pub struct Compilation {
    /// The user's files, each absolute or from the folder that the compiler ran in.
    pub files: Vec<PathBuf>,
    /// The compiler's errors, if it stopped before it had read everything.
    pub errors: String,
}

/// The functions that ask the simulator's readers. By default they find nothing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Readers {
    /// The weight files of an ONNX model, as paths from its folder.
    pub weights: fn(&Path) -> Vec<PathBuf>,
    /// Given the folder to work in, a source that `run` compiles or preprocesses, and its `--cflags`.
    pub compiler: fn(&Path, &Path, &str) -> Result<Compilation, String>,
}

impl Default for Readers {
    fn default() -> Self {
        Self { weights: |_| Vec::new(), compiler: |_, _, _| Ok(Compilation::default()) }
    }
}
