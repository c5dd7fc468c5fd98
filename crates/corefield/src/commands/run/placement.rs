//! Which cores the programs go on.

use std::path::Path;

use anyhow::{Context, bail};
use corefield_epiphany::{Group, Layout};

#[derive(Clone, Copy)]
pub enum Cores {
    All,
    Rectangle(u32, u32),
}

fn parse_pair(text: &str, separator: char) -> Option<(u32, u32)> {
    let (first, second) = text.split_once(separator)?;
    Some((first.trim().parse().ok()?, second.trim().parse().ok()?))
}

pub fn parse_cores(text: &str) -> Result<Cores, &'static str> {
    let text = text.to_ascii_lowercase();
    let rectangle = parse_pair(&text, 'x').map(|(rows, cols)| Cores::Rectangle(rows, cols));
    rectangle
        .or((text == "all").then_some(Cores::All))
        .ok_or("expected `all`, or rows and columns such as 2x4")
}

/// Splits `PROGRAM@ROW,COL`.
pub fn split_position(argument: &Path) -> (&Path, Option<(u32, u32)>) {
    let parts = argument.to_str().and_then(|text| text.rsplit_once('@'));
    let placed = parts
        .and_then(|(path, position)| Some((Path::new(path), Some(parse_pair(position, ',')?))));
    placed.filter(|_| !argument.exists()).unwrap_or((argument, None))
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
    let (mut each, mut first, mut last) = (Vec::new(), positions[0], positions[0]);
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
