//! Changing an SDK that others may be using: in a copy, whose files then replace the real ones.

use std::{fs, path::Path, process::Command};

use crate::{Result, error::Context, files};

/// Copies the compiler from `root` to `stage`, with the user's choice of board.
pub(crate) fn copy_compiler(root: &Path, stage: &Path) -> Result<()> {
    let parts = ["tools/e-gnu", "bsps"].into_iter().filter(|part| root.join(part).exists());
    let mut copy = Command::new("cp");
    files::run_quietly(copy.current_dir(root).args(["-RP", "--parents"]).args(parts).arg(stage))
}

/// Moves all that is new under `from` to the same place under `to`. Each file is replaced in one
/// step, so a reader sees the old or the new, and never none or half of one.
pub(crate) fn merge(from: &Path, to: &Path) -> Result<()> {
    let kind = fs::symlink_metadata(from).at("read", from)?;
    let old = fs::symlink_metadata(to).ok().filter(|old| old.file_type() == kind.file_type());
    let is_same = match old {
        Some(_) if kind.is_dir() => {
            for entry in fs::read_dir(from).at("read", from)? {
                let name = entry.at("read", from)?.file_name();
                merge(&from.join(&name), &to.join(&name))?;
            }
            true
        }
        Some(old) if kind.is_file() && old.len() == kind.len() => {
            fs::read(from).at("read", from)? == fs::read(to).at("read", to)?
        }
        _ => false,
    };
    if is_same { Ok(()) } else { fs::rename(from, to).at("replace", to) }
}
