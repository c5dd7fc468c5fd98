//! Checks, before the long build, that all it needs is there.

use std::{path::Path, process::Command};

use crate::{Result, error::refuse, files};

/// The systems whose packages are known, and how each installs them.
const INSTALLERS: [(&str, &str); 3] = [
    ("Debian or Ubuntu", "apt-get install"),
    ("Fedora or RHEL", "dnf install"),
    ("Arch", "pacman -S"),
];

/// A program or header, and the package that holds it on each of those systems.
type Need = (&'static str, [&'static str; 3]);

const PROGRAMS: [Need; 12] = [
    ("gcc", ["gcc"; 3]),
    ("g++", ["g++", "gcc-c++", "gcc"]),
    ("make", ["make"; 3]),
    ("patch", ["patch"; 3]),
    ("flex", ["flex"; 3]),
    ("bison", ["bison"; 3]),
    ("tar", ["tar"; 3]),
    ("xz", ["xz-utils", "xz", "xz"]),
    ("gzip", ["gzip"; 3]),
    ("awk", ["gawk"; 3]),
    ("cmp", ["diffutils"; 3]),
    ("find", ["findutils"; 3]),
];
const HEADERS: [Need; 4] = [
    ("gmp.h", ["libgmp-dev", "gmp-devel", "gmp"]),
    ("mpfr.h", ["libmpfr-dev", "mpfr-devel", "mpfr"]),
    ("mpc.h", ["libmpc-dev", "libmpc-devel", "libmpc"]),
    ("zlib.h", ["zlib1g-dev", "zlib-devel", "zlib"]),
];

pub(crate) fn check(root: &Path) -> Result<()> {
    let programs = PROGRAMS.iter().filter(|(name, _)| files::find_program(name, root).is_none());
    let headers = HEADERS.iter().filter(|(name, _)| !has_header(name, root));
    let missing: Vec<&Need> = programs.chain(headers).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let command = |(index, (system, installer)): (usize, &(&str, &str))| {
        let mut packages: Vec<&str> = missing.iter().map(|(_, packages)| packages[index]).collect();
        packages.dedup();
        format!("\n  on {system}:\n    sudo {installer} {}", packages.join(" "))
    };
    let names: Vec<&str> = missing.iter().map(|(name, _)| *name).collect();
    let commands: String = INSTALLERS.iter().enumerate().map(command).collect();
    refuse!("building the compiler needs {}; to install them, run{commands}", names.join(", "))
}

fn has_header(name: &str, root: &Path) -> bool {
    let mut preprocess = Command::new("gcc");
    preprocess.env("PATH", files::own_search_path(root));
    files::run_quietly(preprocess.args(["-E", "-xc", "/dev/null", "-include", name])).is_ok()
}
