//! Finds and runs clang.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use crate::{
    Embedded, Error, Source,
    cache::{self, Cache},
    library,
};

/// What begins the name of a file of corefield or of the C library, in debug information.
pub(crate) const LIBRARY_PREFIX: &str = "<corefield>/";

/// The first with opaque pointers.
const OLDEST_VERSION: u32 = 15;
/// The one that the tests use, which is preferred so that cycles repeat from machine to machine.
const TESTED_VERSION: u32 = 19;
const ADVICE: &str =
    "install Debian's package clang-19, or set COREFIELD_CLANG to a clang of version 15 or later";

const TARGET: &str = "sparcel-unknown-elf";
const FLAGS: [&str; 9] = [
    "-O2 -nostdlibinc -fdebug-compilation-dir=. -fno-math-errno -fno-stack-protector",
    // The code is not for a SPARC alone, so it must not choose SPARC assembly.
    "-U__sparc__ -U__sparc -Usparc -U__sparcv8 -U__sparcv8__ -D__myriad__",
    // fp16 is a type of arithmetic, as it is in OpenCL.
    "-Xclang -fnative-half-type -Xclang -fnative-half-arguments-and-returns -D_Float16=__fp16",
    "-Xclang -mlong-double-64",
    // A null pointer or an endless loop must reach the simulator, which reports it.
    "-fno-delete-null-pointer-checks -fno-finite-loops",
    // Only a pragma unrolls or vectorises a loop. `-fno-unroll-loops` would mark every loop as
    // LLVM marks those that it has unrolled.
    "-mllvm -unroll-threshold=1 -mllvm -unroll-max-percent-threshold-boost=0",
    "-mllvm -unroll-allow-peeling=false",
    "-fno-vectorize -fno-slp-vectorize",
    // newlib's headers ask for these of a processor that they do not know.
    "-D__IEEE_LITTLE_ENDIAN -D_JBLEN=16",
];
const OPENCL_FLAGS: &str = "-x cl -cl-std=CL1.2 -cl-no-stdinc -cl-kernel-arg-info -Xclang \
    -ffake-address-space-map -Xclang -cl-ext=-all,+cl_khr_fp16,+cl_khr_fp64,+cl_khr_byte_addressable_store";

/// What clang made of one file.
pub(crate) struct Output {
    pub text: String,
    pub warnings: String,
    pub inputs: Vec<PathBuf>,
}

pub(crate) struct Clang {
    program: OsString,
    pub cache: Cache,
    /// The folder of the request's headers.
    headers: PathBuf,
    /// The folder of the C library's sources.
    pub newlib: PathBuf,
    /// A digest of clang's version, its options and the C library's headers.
    pub identity: String,
    pub headers_identity: String,
}

/// The version that a clang reports, with its major number.
fn version(program: &OsString) -> Option<(String, u32)> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    let line = String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned();
    let major = line.split_once("clang version ")?.1.split('.').next()?.parse().ok()?;
    Some((line, major))
}

pub(crate) fn locate() -> Result<(OsString, String), Error> {
    if let Some(program) = env::var_os("COREFIELD_CLANG").filter(|name| !name.is_empty()) {
        let problem = match version(&program) {
            Some((line, OLDEST_VERSION..)) => return Ok((program, line)),
            Some((_, major)) => format!("is of version {major}"),
            None => "is not a clang that can be run".to_owned(),
        };
        let name = program.display();
        return Err(Error::Setup(format!(
            "COREFIELD_CLANG names {name}, which {problem}; {ADVICE}"
        )));
    }
    static FOUND: OnceLock<(OsString, String)> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return Ok(found.clone());
    }
    let numbers = (TESTED_VERSION..=30).chain((OLDEST_VERSION..TESTED_VERSION).rev());
    let mut names = numbers.map(|number| format!("clang-{number}")).chain(["clang".to_owned()]);
    let found = names.find_map(|name| {
        let (line, major) = version(&name.clone().into())?;
        (major >= OLDEST_VERSION).then(|| (name.into(), line))
    });
    let found = found.map(|found| FOUND.get_or_init(|| found).clone());
    found.ok_or_else(|| Error::Setup(format!("C for the Myriad needs clang; {ADVICE}")))
}

/// The files that a Makefile rule from `-MMD` depends on.
fn dependencies(rule: &str) -> Vec<PathBuf> {
    let files = rule.split_once(':').map_or("", |(_, files)| files);
    let files =
        files.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    files.split_ascii_whitespace().map(|file| file.replace('\0', " ").into()).collect()
}

fn check_input(path: &Path) -> Result<(), Error> {
    let refusal = |cause: &dyn std::fmt::Display| {
        Error::Setup(format!("cannot read {}: {cause}", path.display()))
    };
    if !fs::metadata(path).map_err(|cause| refusal(&cause))?.is_file() {
        return Err(refusal(&"it is not a regular file"));
    }
    corefield_fabric::open_input(path).map(drop).map_err(|cause| refusal(&cause))
}

/// Writes files into a folder.
pub(crate) fn write_all(folder: &Path, files: &[Embedded]) -> Result<(), Error> {
    files.iter().try_for_each(|file| {
        let path = folder.join(file.name);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, file.text));
        written.map_err(|cause| cache::unwritable(&path, &cause))
    })
}

impl Clang {
    pub fn find(headers: &[Embedded]) -> Result<Self, Error> {
        let ((program, version), cache) = (locate()?, Cache::open()?);
        let headers_identity =
            cache::digest(headers.iter().flat_map(|file| [file.name, file.text]));
        let headers = cache
            .folder(&format!("include-{headers_identity}"), |folder| write_all(folder, headers))?;
        let newlib = library::unpack(&cache)?;
        let settings = [&version, TARGET, OPENCL_FLAGS].into_iter().chain(FLAGS);
        let identity = cache::digest(settings.chain(library::glue_headers()));
        Ok(Self { program, cache, headers, newlib, identity, headers_identity })
    }

    fn command(&self, source: &Source) -> Command {
        let mut command = Command::new(&self.program);
        // These would add the host's headers.
        for variable in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            command.env_remove(variable);
        }
        command
            .arg(format!("--target={TARGET}"))
            .args(FLAGS.iter().flat_map(|flags| flags.split(' ')));
        for folder in [&self.headers, &self.newlib] {
            command.arg(format!("-ffile-prefix-map={}/={LIBRARY_PREFIX}", folder.display()));
        }
        let name = match source {
            Source::File(path) => path.as_path(),
            Source::Text { name, .. } => Path::new(name),
        };
        if name.extension().is_some_and(|extension| extension == "cl") {
            command.args(OPENCL_FLAGS.split(' '));
        } else {
            command.args(["-x", "c"]);
            for folder in ["glue/include", "libc/include"] {
                command.arg("-idirafter").arg(self.newlib.join(folder));
            }
        }
        command
    }

    /// Runs the command on a source, and gives its standard output and its standard error.
    fn run(&self, mut command: Command, source: &Source) -> Result<(String, String), Error> {
        let failed =
            |cause| Error::Setup(format!("cannot run {}: {cause}", self.program.display()));
        match source {
            Source::File(path) => {
                let folder = if path.to_string_lossy().starts_with(['-', '@']) { "." } else { "" };
                command.arg(Path::new(folder).join(path)).stdin(Stdio::null())
            }
            Source::Text { name, text, is_library } => {
                let prefix = if *is_library { LIBRARY_PREFIX } else { "" };
                let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                let mut file = tempfile::tempfile().map_err(failed)?;
                write!(file, "#line 1 \"{prefix}{name}\"\n{text}").map_err(failed)?;
                file.rewind().map_err(failed)?;
                command.arg("-").stdin(file)
            }
        };
        let output = command.output().map_err(failed)?;
        let [text, messages] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        match messages.trim_end() {
            _ if output.status.success() => Ok((text, messages)),
            "" => Err(Error::Setup(format!("clang ended with {}", output.status))),
            messages => Err(Error::Compile(messages.to_owned())),
        }
    }

    fn user_command(&self, source: &Source, cflags: &[String]) -> Result<Command, Error> {
        if let Source::File(path) = source {
            check_input(path)?;
        }
        let mut command = self.command(source);
        // The optimiser would drop the use of an unset pointer, and what follows it, without a trace.
        command.args(["-Werror=uninitialized", "-Wno-error=sometimes-uninitialized"]);
        command.arg("-g").arg("-isystem").arg(&self.headers).args(cflags);
        // Such as `-lm`, which people pass from habit.
        command.arg("-Wno-unused-command-line-argument");
        // This leaves unrolling to the pragmas at every level. See `FLAGS`.
        command.arg("-funroll-loops");
        Ok(command)
    }

    /// Compiles one of the program's files.
    pub fn compile(&self, source: &Source, cflags: &[String]) -> Result<Output, Error> {
        let rule = tempfile::NamedTempFile::new()
            .map_err(|cause| Error::Setup(format!("cannot create a temporary file: {cause}")))?;
        let mut command = self.user_command(source, cflags)?;
        command.args(["-S", "-emit-llvm", "-o", "-", "-MMD", "-MT", "all", "-MF"]).arg(rule.path());
        let (text, warnings) = self.run(command, source)?;
        if !text.contains("\ntarget triple = \"sparcel-") {
            let cause = "the options for clang must not change its target or its kind of output";
            return Err(Error::Setup(format!("{warnings}{cause}")));
        }
        let mut inputs = dependencies(&fs::read_to_string(&rule).unwrap_or_default());
        inputs.retain(|path| path.is_file());
        inputs.iter().try_for_each(|path| check_input(path))?;
        Ok(Output { text, warnings, inputs })
    }

    pub fn preprocess(&self, source: &Source, cflags: &[String]) -> Result<String, Error> {
        let mut command = self.user_command(source, cflags)?;
        command.args(["-E", "-o", "-"]);
        Ok(self.run(command, source)?.0)
    }

    /// Headers from `-isystem` count too, but not corefield's or clang's own.
    pub fn inputs(
        &self,
        source: &Source,
        cflags: &[String],
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut command = self.command(source);
        command.arg("-isystem").arg(&self.headers).args(cflags).args(["-w", "-M", "-MT", "all"]);
        command.current_dir(Path::new(".").join(folder));
        let mut files = dependencies(&self.run(command, source)?.0);
        let is_clangs =
            |file: &Path| file.is_absolute() && file.to_string_lossy().contains("/lib/clang/");
        files.retain(|file| !file.starts_with(&self.cache.root) && !is_clangs(file));
        Ok(files)
    }

    /// Compiles a file of a library, which sees the request's headers only if `sees_headers`.
    pub fn compile_library(
        &self,
        source: &Source,
        flags: &[&str],
        sees_headers: bool,
    ) -> Result<String, Error> {
        let mut command = self.command(source);
        if sees_headers {
            command.arg("-isystem").arg(&self.headers);
        }
        command.args(flags).args(["-gline-tables-only", "-w", "-S", "-emit-llvm", "-o", "-"]);
        Ok(self.run(command, source)?.0)
    }
}
