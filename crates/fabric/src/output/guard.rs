//! Keeps a command's outputs from replacing its inputs, each other, or a file of another kind.
//!
//! A command calls [`guard_files`] once, and [`claim_output`] for each output before its work
//! starts. Readers open files with [`open_input`]. Whichever of the two comes second is refused,
//! so inputs that are only found on the way, such as a machine file's `extends`, are covered too.
//! [`write_file`](crate::write_file) checks again, for outputs that nobody claimed.
//!
//! A process that makes many runs, such as Python, keeps no list: what one run reads, a later one
//! may write. There the kinds of the files alone decide.

use std::{
    collections::HashMap,
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{self, Component, Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{
    OutputError,
    kind::{Contents, FileKind},
};

const STANDARD_INPUT: &str = "/dev/stdin";
const STANDARD_OUTPUT: &str = "/dev/stdout";

/// The files of this process's one command, once it has called [`guard_files`].
static FILES: Mutex<Option<Files>> = Mutex::new(None);

#[derive(Default)]
struct Files {
    inputs: HashMap<Identity, PathBuf>,
    /// Each with the option that names it.
    outputs: Vec<(PathBuf, &'static str)>,
}

/// What is the same for all names of one file, through symbolic and hard links too.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    Existing { device: u64, inode: u64 },
    Planned(PathBuf),
}

impl Identity {
    /// `None` for a device or a pipe, which writing does not replace.
    fn of_metadata(metadata: &Metadata) -> Option<Self> {
        let (device, inode) = (metadata.dev(), metadata.ino());
        metadata.is_file().then_some(Self::Existing { device, inode })
    }

    fn of(path: &Path) -> Option<Self> {
        if let Ok(metadata) = path.metadata() {
            return Self::of_metadata(&metadata);
        }
        let mut resolved = PathBuf::new();
        for part in path::absolute(path).ok()?.components() {
            match part {
                Component::ParentDir => drop(resolved.pop()),
                _ => resolved.push(part),
            }
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
        Some(Self::Planned(resolved))
    }
}

impl Files {
    /// The name under which `file` was read.
    fn input(&self, file: &Identity) -> Option<&PathBuf> {
        // An input may have been deleted since, and its inode given to another file.
        self.inputs.get(file).filter(|name| Identity::of(name).as_ref() == Some(file))
    }

    fn output(&self, file: &Identity) -> Option<&(PathBuf, &'static str)> {
        self.outputs.iter().find(|(path, _)| Identity::of(path).as_ref() == Some(file))
    }
}

fn files() -> MutexGuard<'static, Option<Files>> {
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the list of this process's inputs and outputs. Only a process that runs one command
/// calls this.
pub fn guard_files() {
    let mut new = Files::default();
    let input = Path::new(STANDARD_INPUT);
    new.inputs.extend(Identity::of(input).map(|file| (file, input.to_owned())));
    *files() = Some(new);
}

/// Opens a file that the user's command reads, which no output may then replace.
pub fn open_input(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    if let (Some(files), Some(identity)) = (&mut *files(), Identity::of_metadata(&file.metadata()?))
    {
        files.inputs.insert(identity.clone(), path.to_owned());
        if let Some((output, option)) = files.output(&identity) {
            let advice = format!("name another file than {}", output.display());
            return Err(io::Error::other(format!("{option} would replace this input; {advice}")));
        }
    }
    Ok(file)
}

/// Keeps a claimed output from replacing `file`, which a guest program or its source has opened.
pub fn note_input(file: &File) {
    let Some(files) = &mut *files() else { return };
    let identity = file.metadata().ok().as_ref().and_then(Identity::of_metadata);
    // Nothing else is listed, since a guest may open any number of files.
    if let Some(identity) = identity
        && let Some((path, _)) = files.output(&identity).cloned()
    {
        files.inputs.insert(identity, path);
    }
}

/// Announces that `option` will write a file of this `kind` at `path`. That is refused if it would
/// replace an input, another output, or a file that is plainly of another kind.
pub fn claim_output(path: &Path, option: &'static str, kind: FileKind) -> Result<(), OutputError> {
    let claim = || {
        if path.is_dir() {
            return Err(io::Error::other("it is a folder"));
        }
        // Whoever names standard output means it, wherever the shell has sent that.
        let is_stream = [STANDARD_OUTPUT, "/dev/fd", "/proc"].iter().any(|to| path.starts_with(to));
        let Some(identity) = Identity::of(path).filter(|_| !is_stream) else { return Ok(()) };
        refuse_input(&identity, option)?;
        let claimed = (path.to_owned(), option);
        let mut files = files();
        let other = match files.as_ref().map(|files| files.output(&identity)) {
            // A debugger's run starts again, with the same options.
            Some(Some(earlier)) if *earlier == claimed => return Ok(()),
            Some(Some(&(_, other))) => other,
            Some(None) if Identity::of(Path::new(STANDARD_OUTPUT)) == Some(identity) => {
                "standard output"
            }
            _ => {
                refuse_other_kind(path, kind, option)?;
                files.iter_mut().for_each(|files| files.outputs.push(claimed.clone()));
                return Ok(());
            }
        };
        Err(io::Error::other(format!("{option} and {other} would write the same file")))
    };
    claim().map_err(|cause| OutputError { path: path.to_owned(), cause })
}

/// The last check, before the finished `draft` takes the place of `path`.
pub(super) fn check_replacement(path: &Path, draft: &Path) -> io::Result<()> {
    const WRITER: &str = "the output";
    Identity::of(path).map_or(Ok(()), |identity| refuse_input(&identity, WRITER))?;
    match Contents::of_file(draft) {
        Contents::Ours(kind) => refuse_other_kind(path, kind, WRITER),
        _ => Ok(()),
    }
}

fn refuse_input(file: &Identity, writer: &str) -> io::Result<()> {
    match files().as_ref().and_then(|files| files.input(file)) {
        None => Ok(()),
        Some(input) => Err(io::Error::other(format!(
            "{writer} would replace the input {}; name another file",
            input.display()
        ))),
    }
}

fn refuse_other_kind(path: &Path, kind: FileKind, writer: &str) -> io::Result<()> {
    if kind.may_replace(path) {
        return Ok(());
    }
    let kind = kind.description();
    Err(io::Error::other(format!(
        "{writer} would replace a file that is not {kind}; name another file"
    )))
}
