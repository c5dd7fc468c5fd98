//! Checks, before the long build, that all it needs is there.

use std::{path::Path, process::Command};

use crate::{Result, error::Kind, files};

/// Each with the Debian package that holds it.
const PROGRAMS: [(&str, &str); 9] = [
    ("gcc", "gcc"),
    ("g++", "g++"),
    ("make", "make"),
    ("patch", "patch"),
    ("flex", "flex"),
    ("bison", "bison"),
    ("tar", "tar"),
    ("xz", "xz-utils"),
    ("gzip", "gzip"),
];
const HEADERS: [(&str, &str); 4] = [
    ("gmp.h", "libgmp-dev"),
    ("mpfr.h", "libmpfr-dev"),
    ("mpc.h", "libmpc-dev"),
    ("zlib.h", "zlib1g-dev"),
];

pub(crate) fn check(root: &Path) -> Result<()> {
    let programs = PROGRAMS.iter().filter(|(name, _)| files::find_program(name, root).is_none());
    let headers = HEADERS.iter().filter(|(name, _)| !has_header(name));
    let (names, packages): (Vec<_>, Vec<_>) = programs.chain(headers).copied().unzip();
    if names.is_empty() {
        return Ok(());
    }
    Err(Kind::MissingTools { names: names.join(", "), packages: packages.join(" ") }.into())
}

fn has_header(name: &str) -> bool {
    let mut preprocess = Command::new("gcc");
    files::run_quietly(preprocess.args(["-E", "-xc", "/dev/null", "-include", name])).is_ok()
}
