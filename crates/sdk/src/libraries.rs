//! Builds all that lies around the compiler, by running `sdk/Makefile`.

use std::{
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use crate::{Result, embedded, error::Context, files, staging};

/// Its first line says what the libraries were built from and where, its second with which of the
/// optional compilers.
fn stamp(root: &Path) -> PathBuf {
    root.join("tools/libraries-built-from")
}

fn identity(root: &Path) -> String {
    format!("{} {}\n", embedded::FINGERPRINT, root.display())
}

fn stamp_starts_with(root: &Path, text: &str) -> bool {
    fs::read_to_string(stamp(root)).is_ok_and(|stamp| stamp.starts_with(text))
}

fn has_current_sources(root: &Path) -> bool {
    stamp_starts_with(root, &format!("{} ", embedded::FINGERPRINT))
}

/// Makes the libraries of a pack fit for `root`. Without a C compiler no host program can be built
/// there, so those for the cores are enough.
pub(crate) fn adopt(root: &Path) -> Result<()> {
    let can_build = ["make", "gcc"].iter().all(|name| files::find_program(name, root).is_some());
    if can_build || !has_current_sources(root) {
        return install(root);
    }
    files::note("note: host programs need gcc and make; install them, and run this again");
    fs::write(stamp(root), identity(root)).at("write", stamp(root))
}

pub(crate) fn mark_stale(root: &Path) -> Result<()> {
    fs::write(stamp(root), "").at("write", stamp(root))
}

/// Rebuilds the libraries if their sources have changed or the SDK has moved.
pub(crate) fn refresh(root: &Path) -> Result<()> {
    if stamp_starts_with(root, &identity(root)) { Ok(()) } else { install(root) }
}

/// Also rebuilds them if a compiler for another kind of host has come or gone.
pub(crate) fn install(root: &Path) -> Result<()> {
    files::check_usable_by_make(root)?;
    let _lock = files::lock(root)?;
    let compilers = optional_compilers(root);
    let expected = format!("{}{}\n", identity(root), compilers.join(" "));
    if stamp_starts_with(root, &expected) {
        return Ok(());
    }
    files::note(&format!("Building the SDK's libraries in {}", root.display()));
    let folder = files::fresh_folder(root.join("build-libraries"))?;
    // The cores' libraries name no path, so they survive a move.
    let target = if has_current_sources(root) && !stamp_starts_with(root, &identity(root)) {
        "host"
    } else {
        "all"
    };
    let outcome = build(root, &folder, target, compilers);
    fs::remove_dir_all(&folder).at("remove", &folder)?;
    outcome?;
    fs::write(stamp(root), expected).at("write", stamp(root))
}

/// Builds in `folder`, and changes the SDK only if that succeeds.
fn build(root: &Path, folder: &Path, target: &str, compilers: Vec<String>) -> Result<()> {
    let stage = files::fresh_folder(folder.join("stage"))?;
    staging::copy_compiler(root, &stage)?;
    embedded::extract(folder)?;
    let jobs = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut make = Command::new("make");
    make.current_dir(folder).env_remove("MAKEFLAGS").env_remove("MFLAGS").arg(format!("-j{jobs}"));
    make.args([format!("ROOT={}", stage.display()), format!("FINAL_ROOT={}", root.display())]);
    make.env("PATH", files::own_search_path(root));
    files::run_quietly(make.args(compilers).arg(target))?;
    mark_stale(root)?;
    staging::merge(&stage, root)?;
    files::fresh_folder(cache(root)).map(drop)
}

/// A folder of programs that were linked with the present libraries.
pub(crate) fn cache(root: &Path) -> PathBuf {
    root.join("cache")
}

/// Make variables that name the compilers for 32-bit hosts, where they have a C library.
fn optional_compilers(root: &Path) -> Vec<String> {
    let works = |compiler: &Path, flags: &[&str]| {
        let mut command = Command::new(compiler);
        command.env("PATH", files::own_search_path(root));
        command.args(flags).args(["-shared", "-xc", "/dev/null", "-include", "stdio.h"]);
        let probe = root.join("probe.so");
        let linked = files::run_quietly(command.arg("-o").arg(&probe)).is_ok();
        linked && fs::remove_file(probe).is_ok()
    };
    let mut variables = Vec::new();
    if works(Path::new("gcc"), &["-m32"]) {
        variables.push("I386_CC=gcc -m32".to_owned());
    }
    if let Some(compiler) = files::find_program("arm-linux-gnueabihf-gcc", root)
        && works(&compiler, &[])
    {
        variables.push(format!("ARM_CC={}", compiler.display()));
    }
    variables
}
