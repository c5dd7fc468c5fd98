//! Embeds every file of `machines/` as a built-in machine.
//!
//! The folder is a link to the repository's, which `cargo package` replaces by the files.

use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("machines");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut machines = Vec::new();
    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
            machines.push((name.to_owned(), fs::read_to_string(&path)?));
        }
    }
    // By family letter, then by size: e1, e16, e64, e1024.
    machines.sort_by_key(|(name, _)| (name.chars().next(), name.len(), name.clone()));
    let mut table = String::from("&[");
    for (name, text) in machines {
        write!(table, "({name:?}, {text:?}),")?;
    }
    table.push(']');
    fs::write(Path::new(&env::var("OUT_DIR")?).join("machines.rs"), table)?;
    Ok(())
}
