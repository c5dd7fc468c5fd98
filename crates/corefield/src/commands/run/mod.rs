//! `corefield run`: Epiphany programs, loaded and started as one work group.

pub mod compile;

use std::{
    ffi::OsString,
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use anyhow::{Context, bail};
use corefield_epiphany::{Board, BoardOptions, Group, Layout, Program};
use corefield_fabric::{Record, RunOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// An ELF, SREC, assembly or C file. With @ROW,COL, each runs on that core
    #[arg(required = true, value_name = "PROGRAM[@ROW,COL]")]
    programs: Vec<PathBuf>,
    /// Run the program on every core, or on a rectangle of them [default: 1x1]
    #[arg(long, value_name = "all|RxC", value_parser = parse_cores)]
    cores: Option<Cores>,
    /// Further options for compiling a .c file, after "-O2 -g"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    cflags: Option<String>,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    board: BoardOptions,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    guest: Vec<OsString>,
}

#[derive(Clone, Copy)]
enum Cores {
    All,
    Rectangle(u32, u32),
}

fn parse_pair(text: &str, separator: char) -> Option<(u32, u32)> {
    let (first, second) = text.split_once(separator)?;
    Some((first.trim().parse().ok()?, second.trim().parse().ok()?))
}

fn parse_cores(text: &str) -> Result<Cores, &'static str> {
    let text = text.to_ascii_lowercase();
    let rectangle = parse_pair(&text, 'x').map(|(rows, cols)| Cores::Rectangle(rows, cols));
    rectangle
        .or((text == "all").then_some(Cores::All))
        .ok_or("expected `all`, or rows and columns such as 2x4")
}

/// Splits `PROGRAM@ROW,COL`.
fn split_position(argument: &Path) -> (&Path, Option<(u32, u32)>) {
    let parts = argument.to_str().and_then(|text| text.rsplit_once('@'));
    let placed = parts
        .and_then(|(path, position)| Some((Path::new(path), Some(parse_pair(position, ',')?))));
    placed.filter(|_| !argument.exists()).unwrap_or((argument, None))
}

/// The cores of each program, and the work group around them all.
fn place(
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

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let Arguments { options, cores, .. } = &arguments;
    let (paths, positions): (Vec<&Path>, Vec<_>) =
        arguments.programs.iter().map(|path| split_position(path)).unzip();
    let alone = cores.is_none() && positions == [None];
    let flat = options.load_machine(if alone { "e1" } else { "e16" })?;
    flat.expect_family("epiphany")?;
    let flat = flat.boolean("external.flat")?;
    let cflags = arguments.cflags.as_deref().unwrap_or_default();
    let programs: Vec<Program> =
        paths.iter().map(|path| compile::open(path, flat, cflags)).collect::<Result<_, _>>()?;
    let one_core = matches!(cores, None | Some(Cores::Rectangle(1, 1))) && programs.len() == 1;
    let machine = options.load_machine(if one_core && programs[0].needs_flat_memory() {
        "e1"
    } else {
        "e16"
    })?;

    let mut board = Board::new(&machine, &arguments.board.with_run(options))?;
    let (placed, group) = place(board.layout(), &positions, *cores)?;
    for ((program, path), &cores) in programs.iter().zip(&paths).zip(&placed) {
        board.load(program, cores, group)?;
        // Only the file's name, so that cycle counts do not depend on where it lies.
        let words =
            path.file_name().into_iter().chain(arguments.guest.iter().map(OsString::as_os_str));
        board.set_arguments(cores, &words.map(OsStrExt::as_bytes).collect::<Vec<_>>())?;
    }
    placed.iter().for_each(|&cores| board.start(cores));
    let outcome = board.run(options.max_cycles);

    let mut stderr = std::io::stderr();
    for warning in board.take_warnings() {
        writeln!(stderr, "warning: {}", warning.message)?;
    }
    let mut record = Record::new(machine.name());
    board.fill_record(&mut record);
    record.wall.seconds = started.elapsed().as_secs_f64();
    let saved = corefield_report::finish(options, &record);
    let status = outcome?;
    saved?;
    writeln!(stderr, "{}", summary(&board, placed.iter().flat_map(|cores| cores.cores()).count()))?;
    // A status such as 256 must not look like success.
    Ok(ExitCode::from(if status as u8 == 0 { u8::from(status != 0) } else { status as u8 }))
}

fn summary(board: &Board, cores: usize) -> String {
    let microseconds = board.cycles() as f64 / board.clock_mhz();
    let (time, unit) = match microseconds {
        ..1e3 => (microseconds, "us"),
        ..1e6 => (microseconds / 1e3, "ms"),
        _ => (microseconds / 1e6, "s"),
    };
    format!(
        "{}: {} cycles ({time:.3} {unit} at {} MHz), {} instructions on {cores} core{}",
        board.layout().name(),
        board.cycles(),
        board.clock_mhz(),
        board.instructions(),
        if cores == 1 { "" } else { "s" }
    )
}
