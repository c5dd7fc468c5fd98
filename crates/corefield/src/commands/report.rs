//! `corefield report`.

use std::path::{Path, PathBuf};

use corefield_fabric::{FileKind, claim_output, write_file};
use corefield_report::{comparison, page, read_record};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run record, as `--record` writes it; one made with `--profile` gives the most
    #[arg(value_name = "RECORD.json")]
    record: PathBuf,
    /// A second record, to compare with the first
    #[arg(value_name = "OTHER.json")]
    other: Option<PathBuf>,
    /// The page to write [default: beside the last record, ending in .html]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
}

pub fn run(Arguments { record, other, output }: Arguments) -> anyhow::Result<()> {
    let announce = output.is_none();
    let output = output.unwrap_or_else(|| other.as_ref().unwrap_or(&record).with_extension("html"));
    claim_output(&output, "the page", FileKind::Page)?;
    let name = |path: &Path| path.display().to_string();
    let first = read_record(&record)?;
    let html = match &other {
        None => page(&name(&record), &first)?,
        Some(other) => {
            comparison([(&name(&record), &first), (&name(other), &read_record(other)?)])?
        }
    };
    write_file(&output, |out| out.write_all(html.as_bytes()))?;
    if announce {
        eprintln!("wrote {}", output.display());
    }
    Ok(())
}
