//! Which cores the programs go on.

use std::{ffi::OsString, path::PathBuf, str::FromStr};

use anyhow::{Context, bail};
use corefield_epiphany::{Group, Layout, Program};

/// A program to run.
#[derive(Clone, Debug)]
pub enum ProgramSource {
    /// A file to open or compile. One of several has the row and the column of its core.
    File(PathBuf, Option<(u32, u32)>),
    /// A program that is in memory, and that runs alone.
    Ready(Program),
}

impl ProgramSource {
    /// Splits `PROGRAM@ROW,COL`, unless a file has that whole name.
    pub(super) fn parse(argument: PathBuf) -> Self {
        let parts = argument.to_str().and_then(|text| text.rsplit_once('@'));
        match parts.map(|(path, position)| (path, parse_pair(position, ','))) {
            Some((path, at @ Some(_))) if !argument.exists() => Self::File(path.into(), at),
            _ => Self::File(argument, None),
        }
    }

    /// `argv[0]` is the file's name alone, so that cycle counts do not depend on where it lies.
    pub(super) fn argv(&self, arguments: &[OsString]) -> Vec<Vec<u8>> {
        let path = match self {
            Self::File(path, _) => path.clone(),
            Self::Ready(program) => program.name().into(),
        };
        let words = path.file_name().into_iter().chain(arguments.iter().map(AsRef::as_ref));
        words.map(|word| word.as_encoded_bytes().to_vec()).collect()
    }

    pub(super) fn position(&self) -> Option<(u32, u32)> {
        if let Self::File(_, position) = self { *position } else { None }
    }
}

/// The cores that all run one program.
#[derive(Clone, Copy, Debug)]
pub enum Cores {
    /// The whole chip.
    All,
    /// This many rows and columns, from the chip's first core.
    Rectangle(u32, u32),
}

impl FromStr for Cores {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        (parse_pair(&text, 'x').map(|(rows, cols)| Self::Rectangle(rows, cols)))
            .or((text == "all").then_some(Self::All))
            .ok_or("expected `all`, or rows and columns such as 2x4")
    }
}

fn parse_pair(text: &str, separator: char) -> Option<(u32, u32)> {
    let (first, second) = text.split_once(separator)?;
    Some((first.trim().parse().ok()?, second.trim().parse().ok()?))
}

/// The cores of each program, and the work group around them all.
pub fn place(
    layout: &Layout,
    positions: &[Option<(u32, u32)>],
    cores: Option<Cores>,
) -> anyhow::Result<(Vec<Group>, Group)> {
    if positions == [None] {
        let group = match cores.unwrap_or(Cores::Rectangle(1, 1)) {
            Cores::All => layout.chip(),
            Cores::Rectangle(rows, cols) => layout.group(0, 0, rows, cols)?,
        };
        return Ok((vec![group], group));
    }
    let positions: Vec<(u32, u32)> = positions.iter().copied().collect::<Option<_>>().context(
        "with several programs, each needs its core, as in `a.elf@0,0 b.elf@0,1`; a program's own arguments go after `--`",
    )?;
    if cores.is_some() {
        bail!("--cores and PROGRAM@ROW,COL both choose the cores; use one of them");
    }
    let &start = positions.first().context("there is no program to run")?;
    let (mut each, mut first, mut last) = (Vec::new(), start, start);
    for (row, col) in positions {
        let core = layout.group(row, col, 1, 1)?;
        if each.contains(&core) {
            bail!("two programs are given for core ({row},{col})");
        }
        each.push(core);
        (first, last) = ((first.0.min(row), first.1.min(col)), (last.0.max(row), last.1.max(col)));
    }
    Ok((each, layout.group(first.0, first.1, last.0 - first.0 + 1, last.1 - first.1 + 1)?))
}
