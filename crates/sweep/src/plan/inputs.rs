//! The files that a point reads: found, digested, and given their names in its folder.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write as _,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use corefield_fabric::{decode_text, interrupt, suggest};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{
    error::{Context, Result},
    execute::Input,
};

const MAX_FILES: usize = 10_000;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(super) struct Inputs {
    folder: PathBuf,
    /// The results' folder, which is no part of a folder of inputs.
    output: Option<PathBuf>,
    digests: HashMap<PathBuf, String>,
    /// For each file or folder, the names beside it of those that go with it.
    companions: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Inputs {
    pub fn new(folder: &Path, output: &Path) -> Self {
        let (digests, companions) = Default::default();
        Self { folder: folder.to_owned(), output: output.canonicalize().ok(), digests, companions }
    }

    pub fn into_sources(self) -> HashMap<String, PathBuf> {
        self.digests.into_iter().map(|(path, digest)| (digest, path)).collect()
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
        let beside = beside(&path);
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

    pub fn staging(&mut self) -> Staging<'_> {
        Staging { inputs: self, files: BTreeMap::new(), foreign: Vec::new() }
    }

    fn companions(&mut self, path: &Path) -> Vec<PathBuf> {
        let output = &self.output;
        let find = || {
            if !path.is_dir() {
                let mut named = named_by(path);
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
    files: BTreeMap<String, Input>,
    /// The folders of files with absolute paths. They become `_1`, `_2` and so on, so that where a
    /// file lies is no part of a key.
    foreign: Vec<PathBuf>,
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

    /// Adds a file or folder with all that goes with it, and returns its name in the point's folder.
    pub fn add(&mut self, name: &str) -> Result<String, String> {
        let path = self.inputs.existing(name)?;
        let mut staged = PathBuf::from(name);
        if let (true, Some(parent)) = (staged.is_absolute(), path.parent()) {
            let known = self.foreign.iter().position(|known| known == parent);
            let number = 1 + known.unwrap_or(self.foreign.len());
            self.foreign.extend(known.is_none().then(|| parent.to_owned()));
            staged = Path::new(&format!("_{number}")).join(path.file_name().unwrap_or_default());
        }
        let staged = tidy(&staged);
        let mut waiting = vec![(path, staged.clone())];
        while let Some((path, staged)) = waiting.pop() {
            let key = staged.to_str().filter(|_| staged.is_relative());
            let key = key.ok_or_else(|| format!("{} cannot be an input", path.display()))?;
            if self.files.contains_key(key) {
                continue;
            } else if self.files.len() == MAX_FILES {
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
            let companions = self.inputs.companions(&path).into_iter();
            waiting.extend(companions.map(|it| (within(&path, &it), tidy(&within(&staged, &it)))));
            self.files.insert(key.to_owned(), input);
        }
        // A program's name needs its `./`, and a name must not become an option.
        let plain = staged.to_string_lossy();
        let needs_dot = plain.is_empty() || name.contains('/') && !plain.contains('/');
        Ok(if needs_dot { format!("./{plain}") } else { plain.into_owned() })
    }

    pub fn finish(self) -> BTreeMap<String, Input> {
        self.files
    }
}

/// What in `word` may be a path: all of it, what follows any `=`, or what comes before `@ROW,COL`.
fn paths_in(word: &str) -> impl Iterator<Item = &str> {
    let values = word.match_indices('=').map(|(at, _)| &word[at + 1..]);
    let placed = word.rsplit_once('@').filter(|(_, core)| core.contains(','));
    [word].into_iter().chain(values).chain(placed.map(|(program, _)| program))
}

/// `path` with no `.`, and with `..` only at its start.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

fn beside(path: &Path) -> Vec<PathBuf> {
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

fn is_for_cores(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "elf" || extension == "srec")
}

/// The names of a source file's `"includes"`, of a model's weights as exporters call them, or of
/// the programs that a host program may load.
fn named_by(path: &Path) -> Vec<PathBuf> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("onnx") => ["onnx.data", "onnx_data", "data"]
            .iter()
            .filter_map(|ending| Some(path.with_extension(ending).file_name()?.into()))
            .collect(),
        Some("c" | "h" | "s" | "S" | "inc") => {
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
            beside(path).into_iter().filter(|name| is_for_cores(name)).collect()
        }
        _ => Vec::new(),
    }
}

/// Copies a file to `out`, and returns the digest of its contents.
pub(crate) fn copy_hashed(path: &Path, out: &mut impl Write) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 18]);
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

pub(super) fn digest_of(value: &impl Serialize) -> String {
    shorten(Sha256::new_with_prefix(serde_json::to_vec(value).expect("a job is plain data")))
}

/// The first 128 bits, in hexadecimal.
fn shorten(hasher: Sha256) -> String {
    hasher.finalize()[..16].iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
