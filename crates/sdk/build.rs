//! Embeds the `sdk/` folder, with a fingerprint that tells when an installed copy is stale.
//!
//! The folder is a link to the repository's, which `cargo package` replaces by the files.

use std::{
    env,
    error::Error,
    fmt::Write,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
};

fn files_under(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files_under(&path, found)?;
        } else {
            found.push(path);
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("sdk");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = Vec::new();
    files_under(&folder, &mut paths)?;
    paths.sort();
    let mut hasher = DefaultHasher::new();
    let mut code = String::from("const FILES: &[(&str, &[u8])] = &[");
    for path in &paths {
        let name = path.strip_prefix(&folder)?;
        (name, fs::read(path)?).hash(&mut hasher);
        write!(code, "({name:?}, include_bytes!({path:?})),")?;
    }
    write!(code, "]; pub(crate) const FINGERPRINT: &str = \"{:016x}\";", hasher.finish())?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("files.rs"), code)?;
    Ok(())
}
