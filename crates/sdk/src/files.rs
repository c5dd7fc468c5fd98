//! Small helpers for files and commands.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{
    Result,
    error::{Context, refuse},
};

/// Keeps other processes from changing the SDK until the file is dropped.
pub(crate) fn lock(root: &Path) -> Result<File> {
    let path = root.join("lock");
    let file = File::create(&path).at("create", &path)?;
    if file.try_lock().is_err() {
        note(&format!("Waiting for another corefield to finish its work in {}", root.display()));
        file.lock().at("lock", &path)?;
    }
    Ok(file)
}

/// Makes `folder` exist and be empty.
pub(crate) fn fresh_folder(folder: PathBuf) -> Result<PathBuf> {
    if folder.exists() {
        fs::remove_dir_all(&folder).at("remove", &folder)?;
    }
    fs::create_dir_all(&folder).at("create", &folder)?;
    Ok(folder)
}

/// GCC's makefiles do not quote paths.
pub(crate) fn check_usable_by_make(root: &Path) -> Result<()> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-+@".contains(letter);
    let Some(letter) = root.to_string_lossy().chars().find(|&letter| !is_plain(letter)) else {
        return Ok(());
    };
    let advice = "set COREFIELD_SDK to a folder with a plainer name";
    refuse!("GCC cannot be built in {}, whose path holds {letter:?}; {advice}", root.display())
}

/// Runs `command`, whose output is shown only if it fails.
pub(crate) fn run_quietly(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().at("run", command.get_program())?;
    if output.status.success() {
        return Ok(());
    }
    refuse!("{} failed:\n{}", command.get_program().display(), last_lines(&output.stderr))
}

/// The end of a log, indented.
pub(crate) fn last_lines(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let lines: Vec<_> = log.lines().map(|line| format!("    {line:.300}")).collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

/// The search path without the SDK's folders, whose stand-ins go by the names of real compilers.
pub(crate) fn own_search_path(root: &Path) -> OsString {
    let is_ours = |folder: &PathBuf| {
        folder.starts_with(root)
            || ["tools/stand-ins", "tools/session"].iter().any(|end| folder.ends_with(end))
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|folder| !is_ours(folder));
    env::join_paths(folders).expect("the folders were parts of a search path")
}

/// The first program of that name on [`own_search_path`].
pub(crate) fn find_program(name: &str, root: &Path) -> Option<PathBuf> {
    let path = own_search_path(root);
    env::split_paths(&path).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Tells the user why there will be a wait.
pub(crate) fn note(message: &str) {
    // A closed standard error is no reason to stop building.
    let _ = writeln!(io::stderr(), "{message}");
}
