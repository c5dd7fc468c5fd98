//! The files that a point reads: found, digested, and given their names in its folder.

use std::{
    collections::{HashMap, HashSet},
    env,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use corefield_fabric::{decode_text, interrupt, suggest};
use indexmap::IndexSet;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Simulator;
use crate::{
    error::{Context, Result},
    execute::{Input, Invocation},
};

const MAX_FILES: usize = 10_000;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// What compiling one source reads.
#[derive(Clone, Debug, Default)]
pub struct Compilation {
    /// The user's files, each absolute or from the folder that the compiler ran in.
    pub files: Vec<PathBuf>,
    /// The compiler's errors, if it stopped before it had read everything.
    pub errors: String,
    /// The compiler's version, unless the build of corefield decides it.
    pub version: Option<String>,
}

/// What compiles a machine's C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Compiler {
    #[default]
    Sdk,
    Clang,
}

pub(super) struct Inputs {
    pub folder: PathBuf,
    /// The results' folder, which is no part of a folder of inputs.
    output: Option<PathBuf>,
    pub digests: HashMap<PathBuf, String>,
    /// For each file or folder, the names beside it of those that go with it.
    companions: HashMap<PathBuf, Vec<PathBuf>>,
    simulator: Simulator,
    /// The files that `infer` takes for models, whatever they are called.
    pub models: HashSet<PathBuf>,
    /// By source, options and compiler.
    compilations: HashMap<(String, String, Compiler), Result<Compilation, String>>,
}

impl Inputs {
    pub fn new(folder: &Path, output: &Path, simulator: &Simulator) -> Self {
        let (digests, companions, models, compilations) = Default::default();
        let (folder, output) = (folder.to_owned(), output.canonicalize().ok());
        Self {
            folder,
            output,
            digests,
            companions,
            simulator: simulator.clone(),
            models,
            compilations,
        }
    }

    fn compilation(
        &mut self,
        source: &str,
        cflags: &str,
        compiler: Compiler,
    ) -> Result<Compilation, String> {
        let reads = match compiler {
            Compiler::Sdk => self.simulator.compiler_inputs,
            Compiler::Clang => self.simulator.clang_inputs,
        };
        let ask = || reads(&self.folder, Path::new(source), cflags);
        let key = (source.to_owned(), cflags.to_owned(), compiler);
        self.compilations.entry(key).or_insert_with(ask).clone()
    }

    fn digest(&mut self, path: &Path) -> Result<String> {
        if !self.digests.contains_key(path) {
            let digest = copy_hashed(path, &mut io::sink()).doing("read", path)?;
            self.digests.insert(path.to_owned(), digest);
        }
        Ok(self.digests[path].clone())
    }

    fn exists(&self, name: &str) -> bool {
        let metadata = self.folder.join(name).metadata();
        !name.is_empty() && metadata.is_ok_and(|it| it.is_file() || it.is_dir())
    }

    /// The path of the file or folder `name`, or an error with the nearest name beside it.
    pub fn existing(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.folder.join(name);
        if self.exists(name) {
            return Ok(path);
        }
        let beside = siblings(&path);
        let asked = path.file_name().unwrap_or_default().to_string_lossy();
        let near = |other: &&str| Path::new(other).extension() == path.extension();
        let hint = suggest(&asked, beside.iter().filter_map(|name| name.to_str()).filter(near));
        Err(format!("there is no file `{}`{hint}", path.display()))
    }

    pub fn require_named_in(&self, word: &str) -> Result<(), String> {
        if paths_in(word).any(|name| self.exists(name)) {
            return Ok(());
        }
        self.existing(paths_in(word).last().unwrap_or(word)).map(drop)
    }

    /// Starts to fill in the files of `job`.
    pub fn staging<'a>(&'a mut self, job: &'a mut Invocation) -> Staging<'a> {
        Staging { inputs: self, job, absolute_folders: IndexSet::new(), copied: HashSet::new() }
    }

    fn companions(&mut self, path: &Path) -> Vec<PathBuf> {
        let output = &self.output;
        let find = || {
            if !path.is_dir() {
                let is_model =
                    self.models.contains(path) || path.extension().is_some_and(|it| it == "onnx");
                let mut named =
                    if is_model { (self.simulator.weight_files)(path) } else { named_by(path) };
                named.retain(|name| name.is_relative() && path.with_file_name(name).is_file());
                return named;
            }
            let mut names = entries(path);
            names.retain(|name| {
                let real = path.join(name).canonicalize().ok();
                let is_ours = real == *output || name.extension().is_some_and(|it| it == "results");
                real.is_some_and(|real| {
                    real.is_file() || real.is_dir() && !is_ours && name != ".git"
                })
            });
            names
        };
        self.companions.entry(path.to_owned()).or_insert_with(find).clone()
    }
}

/// The inputs of one point.
pub(super) struct Staging<'a> {
    inputs: &'a mut Inputs,
    job: &'a mut Invocation,
    /// The folders of files with absolute paths. They become `_1`, `_2` and so on, so that where a
    /// file lies is no part of a key.
    absolute_folders: IndexSet<PathBuf>,
    /// The paths that the job's files are copied from.
    copied: HashSet<PathBuf>,
}

impl Staging<'_> {
    /// Adds any file or folder that `word` names, and makes `word` name the point's copy.
    pub fn add_named_in(&mut self, word: &mut String) -> Result<(), String> {
        let found = paths_in(word).find(|name| self.inputs.exists(name)).map(str::to_owned);
        if let Some(name) = found {
            let staged = self.add(&name)?;
            let at = if word.ends_with(&name) { word.len() - name.len() } else { 0 };
            word.replace_range(at..at + name.len(), &staged);
        } else if let Some(flags) =
            word.strip_prefix("--cflags=").or(word.starts_with('-').then_some(word))
        {
            for flag in flags.split_whitespace() {
                let name =
                    ["-I", "-L", "-T"].iter().find_map(|it| flag.strip_prefix(it)).unwrap_or(flag);
                if Path::new(name).is_relative() && self.inputs.exists(name) {
                    self.add(name)?;
                }
            }
        }
        Ok(())
    }

    /// Adds what the compiler reads for the program in `word`, which has been added itself.
    pub fn add_compiled(
        &mut self,
        word: &str,
        cflags: &str,
        compiler: Compiler,
    ) -> Result<(), String> {
        let source = paths_in(word).find(|name| self.inputs.exists(name));
        let source = source.filter(|name| is_compiled(name.as_ref()) || name.ends_with(".S"));
        let Some(source) = source else { return Ok(()) };
        let Compilation { files, errors, version } =
            self.inputs.compilation(source, cflags, compiler)?;
        self.job.marks.extend(version.as_ref().map(digest_of));
        // The compiler may have stopped before the file that will be mended.
        self.job.marks.extend((!errors.is_empty()).then(|| digest_of(&errors)));
        for file in files {
            let name = file.to_str().ok_or(format!("{} cannot be an input", file.display()))?;
            if file.is_relative() {
                self.add(name)?;
            } else if !self.copied.contains(&file) {
                let digest = self.inputs.digest(&file).map_err(|why| why.to_string())?;
                self.job.in_place.insert(name.to_owned(), digest);
                // A source with an absolute path looks for its headers beside its copy.
                let beside = |(folder, number): (&PathBuf, usize)| {
                    Some(Path::new(&format!("_{number}")).join(file.strip_prefix(folder).ok()?))
                };
                for copy in Vec::from_iter(self.absolute_folders.iter().zip(1..).filter_map(beside))
                {
                    self.copy(name, file.clone(), normalised(&copy))?;
                }
            }
        }
        Ok(())
    }

    /// Puts in the key the host program `name`, if it is one that lies on the search path.
    pub fn mark_program(&mut self, name: &str) -> Result<(), String> {
        let folders = env::var_os("PATH").filter(|_| !name.contains('/')).unwrap_or_default();
        let folders = env::split_paths(&folders).filter(|folder| folder.is_absolute());
        if let Some(path) = folders.map(|folder| folder.join(name)).find(|it| is_executable(it)) {
            self.job.marks.push(self.inputs.digest(&path).map_err(|why| why.to_string())?);
        }
        Ok(())
    }

    /// Adds a file or folder with all that goes with it, and returns its name in the point's folder.
    pub fn add(&mut self, name: &str) -> Result<String, String> {
        let path = self.inputs.existing(name)?;
        let mut staged = PathBuf::from(name);
        if let (true, Some(parent)) = (staged.is_absolute(), path.parent()) {
            let number = 1 + self.absolute_folders.insert_full(parent.to_owned()).0;
            staged = Path::new(&format!("_{number}")).join(path.file_name().unwrap_or_default());
        }
        let staged = normalised(&staged);
        self.copy(name, path, staged.clone())?;
        // A program's name needs its `./`, and a name must not become an option.
        let plain = staged.to_string_lossy();
        let needs_dot = plain.is_empty() || name.contains('/') && !plain.contains('/');
        Ok(if needs_dot { format!("./{plain}") } else { plain.into_owned() })
    }

    /// Puts `path`, which the user calls `name`, and its companions at `staged`.
    fn copy(&mut self, name: &str, path: PathBuf, staged: PathBuf) -> Result<(), String> {
        let mut waiting = vec![(path, staged)];
        while let Some((path, staged)) = waiting.pop() {
            let key = staged.to_str().filter(|_| staged.is_relative());
            let key = key.ok_or_else(|| format!("{} cannot be an input", path.display()))?;
            if self.job.files.contains_key(key) {
                continue;
            } else if self.job.files.len() == MAX_FILES {
                return Err(format!("with `{name}`, a point has over {MAX_FILES} input files"));
            }
            let mut input = Input::default();
            if !path.is_dir() {
                input.digest = Some(self.inputs.digest(&path).map_err(|why| why.to_string())?);
                input.executable = is_executable(&path);
            }
            let within = |of: &Path, name: &Path| match input.digest {
                Some(_) => of.with_file_name(name),
                None => of.join(name),
            };
            for name in self.inputs.companions(&path) {
                waiting.push((within(&path, &name), normalised(&within(&staged, &name))));
            }
            self.job.files.insert(key.to_owned(), input);
            self.copied.insert(path);
        }
        Ok(())
    }
}

/// What in `word` may be a path: all of it, what follows any `=`, or what comes before `@ROW,COL`.
fn paths_in(word: &str) -> impl Iterator<Item = &str> {
    let values = word.match_indices('=').map(|(at, _)| &word[at + 1..]);
    let placed = word.rsplit_once('@').filter(|(_, core)| core.contains(','));
    [word].into_iter().chain(values).chain(placed.map(|(program, _)| program))
}

/// `path` with no `.`, and with `..` only at its start.
fn normalised(path: &Path) -> PathBuf {
    let mut normalised = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normalised.file_name().is_some() => drop(normalised.pop()),
            _ => normalised.push(part),
        }
    }
    normalised
}

fn siblings(path: &Path) -> Vec<PathBuf> {
    Path::new(".").join(path).parent().map(entries).unwrap_or_default()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<PathBuf> = entries.map(|entry| entry.file_name().into()).collect();
    names.sort();
    names
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

/// Whether `path` is named as a C, C++ or OpenCL C source is.
pub(super) fn is_compiled(path: &Path) -> bool {
    let endings = ["c", "C", "c++", "cc", "cl", "cpp", "cxx"];
    path.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

fn is_for_cores(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "elf" || extension == "srec")
}

/// The names of the files that `path` may lead to: for S-records their ELF file, for a source its
/// `"includes"`, and for a host program the Epiphany programs beside it.
fn named_by(path: &Path) -> Vec<PathBuf> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("srec") => {
            path.with_extension("elf").file_name().into_iter().map(Into::into).collect()
        }
        Some(ending) if is_compiled(path) || ["h", "hpp", "s", "S", "inc"].contains(&ending) => {
            let mut bytes = Vec::new();
            // A file that cannot be read is reported when it is digested.
            let _ =
                File::open(path).and_then(|it| it.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes));
            let included = |line: &str| {
                let directive = line.trim_start().strip_prefix(['#', '.'])?.trim_start();
                let rest = directive.strip_prefix("include").or(directive.strip_prefix("incbin"))?;
                Some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0.into())
            };
            decode_text(&bytes).lines().filter_map(included).collect()
        }
        _ if is_executable(path) && !is_for_cores(path) => {
            siblings(path).into_iter().filter(|name| is_for_cores(name)).collect()
        }
        _ => Vec::new(),
    }
}

/// Copies a file to `out`, and returns the digest of its contents.
pub(crate) fn copy_hashed(path: &Path, out: &mut impl Write) -> io::Result<String> {
    let mut file = corefield_fabric::open_input(path)?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 18]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(shorten(hasher)),
            _ if interrupt::requested() => return Err(io::Error::other("interrupted")),
            length => {
                hasher.update(&buffer[..length]);
                out.write_all(&buffer[..length])?;
            }
        }
    }
}

pub(crate) fn digest_of(value: &impl Serialize) -> String {
    shorten(Sha256::new_with_prefix(serde_json::to_vec(value).expect("a job is plain data")))
}

/// The first 128 bits, in hexadecimal.
fn shorten(hasher: Sha256) -> String {
    format!("{:.32x}", hasher.finalize())
}
