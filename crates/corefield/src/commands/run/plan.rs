//! A run from the command line: its programs, the board that they are loaded on, and its report.

use std::{
    ffi::OsString, io::Write, os::unix::ffi::OsStrExt, path::Path, process::ExitCode, time::Instant,
};

use corefield_epiphany::{Board, BoardOptions, Error, Group, Layout, Program};
use corefield_fabric::{Machine, Record};

use super::{
    Workload, compile,
    placement::{Cores, place, split_position},
};

/// A program, its cores, and its `argv`.
struct Part {
    program: Program,
    cores: Group,
    words: Vec<Vec<u8>>,
}

/// All that is needed to make the same board any number of times.
pub struct Plan {
    machine: Machine,
    options: BoardOptions,
    parts: Vec<Part>,
    /// The work group around all the parts.
    group: Group,
    started: Instant,
}

impl Plan {
    /// Opens or compiles the programs, and chooses the machine.
    pub fn new(workload: &Workload) -> anyhow::Result<Self> {
        let started = Instant::now();
        let Workload { options, cores, .. } = workload;
        let (paths, positions): (Vec<&Path>, Vec<_>) =
            workload.programs.iter().map(|path| split_position(path)).unzip();
        let load_machine = |is_flat| options.load_machine(if is_flat { "e1" } else { "e16" });
        let for_compiler = load_machine(cores.is_none() && positions == [None])?;
        for_compiler.expect_family("epiphany")?;
        let flat = for_compiler.boolean("external.flat")?;
        let cflags = workload.cflags.as_deref().unwrap_or_default();
        let symbols = &workload.board.symbols;
        let open = |path| Ok(compile::open(path, flat, cflags)?.with_symbols(symbols)?);
        let programs: Vec<Program> =
            paths.iter().copied().map(open).collect::<anyhow::Result<_>>()?;
        for file in symbols {
            anyhow::ensure!(
                programs.iter().any(|program| program.was_made_from(file).unwrap_or(false)),
                "{}: none of the programs is S-records with the bytes of this file (--symbols)",
                file.display()
            );
        }
        let one_core = matches!(cores, None | Some(Cores::Rectangle(1, 1))) && programs.len() == 1;
        let machine = load_machine(one_core && programs[0].needs_flat_memory())?;

        let (placed, group) = place(&Layout::new(&machine)?, &positions, *cores)?;
        let part = |((program, path), cores): ((Program, &Path), Group)| {
            // Only the file's name, so that cycle counts do not depend on where it lies.
            let words =
                path.file_name().into_iter().chain(workload.guest.iter().map(OsString::as_os_str));
            Part { program, cores, words: words.map(|word| word.as_bytes().to_vec()).collect() }
        };
        let parts = programs.into_iter().zip(paths).zip(placed).map(part).collect();
        Ok(Self { machine, options: workload.board.with_run(options), parts, group, started })
    }

    pub fn options(&self) -> &BoardOptions {
        &self.options
    }

    pub fn max_cycles(&self) -> Option<u64> {
        self.options.run.max_cycles
    }

    /// A board on which the programs have been loaded and started.
    pub fn load(&self) -> Result<Board, Error> {
        let mut board = Board::new(&self.machine, &self.options)?;
        for part in &self.parts {
            board.load(&part.program, part.cores, self.group)?;
            board.set_arguments(part.cores, &part.words)?;
        }
        self.parts.iter().for_each(|part| board.start(part.cores));
        Ok(board)
    }

    /// Reports a run that has ended, and gives the command's status.
    pub fn finish(
        &self,
        board: &mut Board,
        outcome: Result<i32, Error>,
    ) -> anyhow::Result<ExitCode> {
        // With standard error closed, the files and the status are still worth having.
        let mut stderr = std::io::stderr();
        for warning in board.take_warnings() {
            let _ = writeln!(stderr, "warning: {}", warning.message);
        }
        let mut record = Record::new(self.machine.name());
        board.fill_record(&mut record);
        record.note_result(&outcome);
        record.wall.seconds = self.started.elapsed().as_secs_f64();
        let saved = corefield_report::finish(&self.options.run, &record);
        let status = outcome?;
        saved?;
        let cores = self.parts.iter().flat_map(|part| part.cores.cores()).count();
        let _ = writeln!(stderr, "{}", summary(board, &record, cores));
        // A status such as 256 must not look like success.
        Ok(ExitCode::from(if status as u8 == 0 { u8::from(status != 0) } else { status as u8 }))
    }
}

fn summary(board: &Board, record: &Record, cores: usize) -> String {
    let failure = record.failure().map_or(String::new(), |failure| format!("; {failure}"));
    let microseconds = record.seconds.unwrap_or_default() * 1e6;
    let (time, unit) = match microseconds {
        ..1e3 => (microseconds, "us"),
        ..1e6 => (microseconds / 1e3, "ms"),
        _ => (microseconds / 1e6, "s"),
    };
    format!(
        "{}: {} cycles ({time:.3} {unit} at {} MHz), {} instructions on {cores} core{}{failure}",
        board.layout().name(),
        board.cycles(),
        board.clock_mhz(),
        board.instructions(),
        if cores == 1 { "" } else { "s" }
    )
}
