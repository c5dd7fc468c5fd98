//! What can go wrong.

use std::{
    io,
    path::{Path, PathBuf},
};

/// The result of an operation on the SDK.
pub type Result<T> = std::result::Result<T, SdkError>;

/// The SDK could not be found or built. The message says what to do next.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct SdkError(#[from] Kind);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Kind {
    #[error("no current Epiphany compiler is installed in {0}; run `corefield sdk install`")]
    NotInstalled(PathBuf),
    #[error("there is no home folder to hold the SDK; set COREFIELD_SDK to a folder")]
    NoHome,
    #[error(
        "GCC cannot be built in {0}, whose path holds {1:?}; set COREFIELD_SDK to a folder \
         with a plainer name"
    )]
    AwkwardPath(PathBuf, char),
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("building the compiler needs {names}; to install them, run{commands}")]
    MissingTools { names: String, commands: String },
    #[error("{0} exists already")]
    Exists(PathBuf),
    #[error("cannot install {pack}, which should be a file from `corefield sdk pack`: {cause}")]
    ForeignPack { pack: PathBuf, cause: String },
    #[error(
        "the compiler in {pack} does not run here; it needs the processor of the machine that \
         built it, a C library as new, and the GMP, MPFR and MPC libraries\n{cause}"
    )]
    UnfitPack { pack: PathBuf, cause: String },
    #[error("{folder} does not hold {name}; get it from {url}")]
    MissingSource { folder: PathBuf, name: &'static str, url: &'static str },
    #[error("cannot download {url}: {cause}\nfetch it by other means, and pass `--sources DIR`")]
    Download { url: &'static str, cause: String },
    #[error("{0} is damaged, or is not the release: its checksum is wrong")]
    Checksum(PathBuf),
    #[error("{what} failed:\n{output}")]
    Command { what: String, output: String },
    #[error(
        "{what} failed:\n{tail}\nthe whole log is {log}; `corefield sdk install` resumes at \
         this step"
    )]
    Stage { what: &'static str, tail: String, log: PathBuf },
}

/// Names the file in an I/O error.
pub(crate) trait Context<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Kind::Io { action, path: path.as_ref().to_owned(), cause }.into())
    }
}
