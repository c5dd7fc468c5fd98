//! Compiles and links C and OpenCL C for the simulated Myriad, with clang.
//!
//! clang turns each file into LLVM's textual IR, for a little-endian 32-bit SPARC, and optimises it.
//! This crate reads that text, so nothing links against LLVM. It links what the entry points can
//! reach, takes what is missing from the C library, and lowers it all to a [`Program`], whose types
//! and operations are those that a Myriad's cores have.

mod cache;
mod clang;
mod library;
mod link;
mod llvm;
mod lower;
mod optimise;

use std::path::{Path, PathBuf};

use corefield_myriad_ir::Program;

use crate::{clang::Clang, library::Library, link::Linker, llvm::Module};

/// The entry point of a C program, `void __start(int argc, char **argv)`. It runs the constructors
/// and `main`, and then `exit`.
pub const START: &str = "__start";

/// A program could not be built. The message names the file, the line and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// clang refused a file, in these words.
    #[error("{0}")]
    Compile(String),
    /// A name is undefined or defined twice, or a construct is not supported.
    #[error("{0}")]
    Link(String),
    /// clang, the C library, the cache or a source file cannot be used.
    #[error("{0}")]
    Setup(String),
}

/// A file to compile. It is OpenCL C if its name ends in `.cl`, and otherwise C.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file on disk.
    File(PathBuf),
    /// Text in memory.
    Text {
        /// The name that messages give it.
        name: String,
        /// The code.
        text: String,
        /// Whether it is corefield's code, so that messages name the user's line instead.
        is_library: bool,
    },
}

/// A file that is part of corefield.
#[derive(Clone, Copy, Debug)]
pub struct Embedded {
    /// Its name, which may begin with folders.
    pub name: &'static str,
    /// Its contents.
    pub text: &'static str,
}

/// What to build.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The program's files.
    pub sources: Vec<Source>,
    /// Further options for clang, which override corefield's.
    pub cflags: Vec<String>,
    /// Headers that every file can include.
    pub headers: Vec<Embedded>,
    /// Files that supply what the sources do not define. They are compiled once, without `cflags`.
    pub library: Vec<Embedded>,
    /// The functions that the simulator will call, besides the OpenCL kernels.
    pub entries: Vec<String>,
    /// Further entry points, which the sources need not define.
    pub optional_entries: Vec<String>,
}

/// A program that has been built.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The linked program.
    pub program: Program,
    /// The OpenCL kernels in its sources.
    pub kernels: Vec<Kernel>,
    /// What clang wrote about the sources.
    pub warnings: String,
    /// The user's files that clang read, headers included.
    pub inputs: Vec<PathBuf>,
}

/// An OpenCL kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// Its name, which is also its function's.
    pub name: String,
    /// Its parameters.
    pub arguments: Vec<Argument>,
    /// Its `reqd_work_group_size`.
    pub required_size: Option<[u32; 3]>,
}

/// A parameter of a kernel. A structure is passed as its address, and the kernel copies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Its name in the source.
    pub name: String,
    /// Its type without qualifiers or typedefs, such as `half8*` or `uint`.
    pub type_name: String,
    /// What a pointer points into. Anything else is private.
    pub space: Space,
    /// Whether it points at something `const`.
    pub is_const: bool,
}

/// An address space of OpenCL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Space {
    Private,
    Global,
    Constant,
    Local,
}

/// Compiles and links a program.
pub fn compile(request: &Request) -> Result<Compiled, Error> {
    let clang = Clang::find(&request.headers)?;
    let (mut modules, mut warnings, mut inputs) = (Vec::new(), String::new(), Vec::new());
    for source in &request.sources {
        let output = clang.compile(source, &request.cflags)?;
        warnings += &output.warnings;
        inputs.extend(output.inputs);
        modules.push(Module::new(output.text));
    }
    let mut kernels = Vec::new();
    for module in &modules {
        let definitions = module.ordered().into_iter();
        kernels.extend(definitions.filter_map(|(name, function)| module.kernel(name, function)));
    }
    let mut linker = Linker::new(modules, Library::new(&clang, &request.library)?)?;
    for name in request.entries.iter().chain(kernels.iter().map(|kernel| &kernel.name)) {
        linker.add_entry(name, true);
    }
    for name in &request.optional_entries {
        linker.add_entry(name, false);
    }
    let program = linker.finish().map_err(|error| match error {
        // A warning often explains an undefined name.
        Error::Link(message) => Error::Link(format!("{warnings}{message}")),
        error => error,
    })?;
    Ok(Compiled { program, kernels, warnings, inputs })
}

/// The sources after clang's preprocessor, one after another.
pub fn preprocess(request: &Request) -> Result<String, Error> {
    let clang = Clang::find(&request.headers)?;
    request.sources.iter().map(|source| clang.preprocess(source, &request.cflags)).collect()
}

/// The line with which the clang that would be used names its version.
pub fn clang_version() -> Result<String, Error> {
    Ok(clang::locate()?.1)
}

/// The user's files that compiling the sources would read, if that were done in `folder`.
pub fn inputs(request: &Request, folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let (clang, mut files) = (Clang::find(&request.headers)?, Vec::new());
    for source in &request.sources {
        files.extend(clang.inputs(source, &request.cflags, folder)?);
    }
    Ok(files)
}
