//! A built SDK as one file, which another machine installs without building the compiler.

use std::{
    fs,
    path::{self, Path},
    process::{self, Command},
};

use crate::{
    Result,
    error::{Context, refuse},
    files, staging, toolchain,
};

/// The folders of an SDK that a pack holds.
const PARTS: [&str; 2] = ["tools", "bsps"];

/// Writes the SDK in `root` to the new file `pack`.
pub(crate) fn write(root: &Path, pack: &Path) -> Result<()> {
    let pack = path::absolute(pack).at("find", pack)?;
    if fs::symlink_metadata(&pack).is_ok() {
        refuse!("{} exists already", pack.display());
    }
    let _lock = files::lock(root)?;
    let draft = pack.with_extension(format!("{}.partial", process::id()));
    let mut tar = Command::new("tar");
    tar.arg("-czf").arg(&draft).arg("-C").arg(root);
    tar.args(["--owner=0", "--group=0", "--numeric-owner"]);
    // This link leads to the program that installed the SDK.
    tar.arg("--exclude=tools/host/libexec/corefield").args(PARTS);
    let written =
        files::run_quietly(&mut tar).and_then(|()| fs::rename(&draft, &pack).at("create", &pack));
    // After a success there is no draft to remove.
    let _ = fs::remove_file(&draft);
    written
}

/// Puts the contents of `pack` in `root`, which stays as it is unless they work on this machine.
pub(crate) fn install(root: &Path, pack: &Path) -> Result<()> {
    let pack = fs::canonicalize(pack).at("read", pack)?;
    let _lock = files::lock(root)?;
    let draft = files::fresh_folder(root.join("unpacking"))?;
    let outcome = unpack(&pack, &draft).and_then(|()| {
        PARTS.iter().try_for_each(|part| staging::merge(&draft.join(part), &root.join(part)))
    });
    fs::remove_dir_all(&draft).at("remove", &draft)?;
    outcome
}

fn unpack(pack: &Path, draft: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(pack).arg("-C").arg(draft).arg("--no-same-owner").args(PARTS);
    let name = pack.display();
    let foreign =
        format!("cannot install {name}, which should be a file from `corefield sdk pack`");
    files::run_quietly(&mut tar).or_else(|cause| refuse!("{foreign}: {cause}"))?;
    if !toolchain::is_current(draft) {
        refuse!("{foreign}: its compiler is that of another version of corefield");
    }
    let mut compile = Command::new(draft.join("tools/e-gnu/bin/epiphany-elf-gcc"));
    compile.args(["-c", "-xc", "/dev/null", "-o"]).arg(draft.join("trial.o"));
    files::run_quietly(&mut compile).or_else(|cause| {
        refuse!(
            "the compiler in {name} does not run here; it needs the processor of the machine that \
             built it, a C library as new, and the GMP, MPFR and MPC libraries\n{cause}"
        )
    })
}
