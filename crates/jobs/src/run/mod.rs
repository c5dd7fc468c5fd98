//! Runs programs on an Epiphany, loaded and started as one work group.

pub mod compile;
mod placement;

use std::{ffi::OsString, time::Instant};

use anyhow::anyhow;
use clap::builder::{PathBufValueParser, TypedValueParser};
use corefield_epiphany::{Board, BoardOptions, Error as Fault, Group, Layout, Program};
use corefield_fabric::{Machine, Record, RunOptions};
pub use placement::{Cores, ProgramSource};

use crate::{Error, Event, Finished, Listener, Result, flags::split_flags};

/// What to run, and on what. The debugger takes the same.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct RunRequest {
    /// An ELF, SREC, assembly, C or C++ file. With @ROW,COL, each runs on that core. On a Myriad,
    /// the C files of one program
    #[arg(required = true, value_name = "PROGRAM[@ROW,COL]", value_hint = clap::ValueHint::AnyPath)]
    #[arg(value_parser = PathBufValueParser::new().map(ProgramSource::parse))]
    pub programs: Vec<ProgramSource>,
    /// Run the program on every core, or on a rectangle of them [default: 1x1]
    #[arg(long, value_name = "all|RxC")]
    pub cores: Option<Cores>,
    /// Further options for compiling C or C++, after "-O2 -g"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = split_flags)]
    pub cflags: Option<compile::Flags>,
    /// The machine, and the other common options.
    #[command(flatten)]
    pub options: RunOptions,
    /// How the board is simulated.
    #[command(flatten)]
    pub board: BoardOptions,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
    /// If given, the programs read this as their input, and the board keeps what they print.
    #[arg(skip)]
    pub captured_input: Option<Vec<u8>>,
}

/// How a run that met no fault ended.
#[derive(Clone, Debug)]
pub struct Exit {
    /// The first exit status that is not zero, or else 0.
    pub status: i32,
    /// One line on the run's cycles and instructions.
    pub summary: String,
}

/// Runs the programs to their end. It also returns what was loaded, and the board as they left it.
pub fn run(request: &RunRequest, listener: Listener) -> Result<(Finished<Exit>, Setup, Board)> {
    let setup = Setup::new(request, listener)?;
    let mut board = setup.empty_board().map_err(Error::other)?;
    request.captured_input.iter().for_each(|input| board.capture_console(input));
    setup.start_on(&mut board).map_err(|error| Error::Program(error.into()))?;
    let status = board.run(request.options.max_cycles);
    Ok((setup.finish(&mut board, status), setup, board))
}

/// A request whose programs are compiled and placed. It starts the same run any number of times.
pub struct Setup {
    /// Each program, with the cores that it runs on.
    pub programs: Vec<(Program, Group)>,
    /// The work group around all the programs.
    group: Group,
    /// The machine that the request or the programs have chosen.
    pub machine: Machine,
    options: BoardOptions,
    /// Each program's `argv`.
    words: Vec<Vec<Vec<u8>>>,
    listener: Listener,
    started: Instant,
}

impl Setup {
    /// Opens or compiles the programs, and chooses the machine.
    ///
    /// The default machine is `e16`, or `e1` for one program that is linked for flat memory. A C
    /// file is linked in that way unless the request chooses its cores or its machine.
    pub fn new(request: &RunRequest, listener: Listener) -> Result<Self> {
        let started = Instant::now();
        let RunRequest { programs, cores, options, board, .. } = request;
        let positions: Vec<_> = programs.iter().map(ProgramSource::position).collect();
        let load_machine = |is_flat| options.load_machine(if is_flat { "e1" } else { "e16" });
        let for_compiler = load_machine(cores.is_none() && positions == [None])?;
        for_compiler.expect_family("epiphany")?;
        let flat = for_compiler.boolean("external.flat")?;
        let cflags = request.cflags.as_deref().unwrap_or_default();
        let open = |source: &ProgramSource| {
            let program = match source {
                ProgramSource::File(path, _) => compile::open(path, flat, cflags, &listener)?,
                ProgramSource::Ready(program) => program.clone(),
            };
            program.with_symbols(&board.symbols).map_err(|error| Error::Program(error.into()))
        };
        let programs: Vec<Program> = programs.iter().map(open).collect::<Result<_>>()?;
        for file in &board.symbols {
            if !programs.iter().any(|program| program.was_made_from(file).unwrap_or(false)) {
                let problem = "none of the programs is S-records with the bytes of this file";
                return Err(anyhow!("{}: {problem} (--symbols)", file.display()).into());
            }
        }
        let one_core = matches!(cores, None | Some(Cores::Rectangle(1, 1))) && programs.len() == 1;
        let machine = load_machine(one_core && programs[0].needs_flat_memory())?;
        let layout = Layout::new(&machine).map_err(|error| Error::Machine(error.into()))?;
        let (placed, group) =
            placement::place(&layout, &positions, *cores).map_err(Error::Cores)?;
        let programs = programs.into_iter().zip(placed).collect();
        let words = request.programs.iter().map(|it| it.argv(&request.arguments)).collect();
        Ok(Self {
            programs,
            group,
            machine,
            options: board.with_run(options),
            words,
            listener,
            started,
        })
    }

    /// A board of the chosen machine, with nothing on it.
    pub fn empty_board(&self) -> Result<Board, Fault> {
        Board::new(&self.machine, &self.options)
    }

    /// Loads the programs on `board`, and starts them.
    pub fn start_on(&self, board: &mut Board) -> Result<(), Fault> {
        for ((program, cores), argv) in self.programs.iter().zip(&self.words) {
            board.load(program, *cores, self.group)?;
            board.set_arguments(*cores, argv)?;
        }
        self.programs.iter().for_each(|&(_, cores)| board.start(cores));
        Ok(())
    }

    /// Makes the record of a run that has ended with `status`.
    pub fn finish(&self, board: &mut Board, status: Result<i32, Fault>) -> Finished<Exit> {
        for warning in board.take_warnings() {
            (self.listener)(Event::Warning(&warning.message));
        }
        let mut record = Record::new(self.machine.name());
        board.fill_record(&mut record);
        let exit = status.map(|status| Exit { status, summary: self.summary(board, &record) });
        Finished::new(record, exit.map_err(Error::other), self.started)
    }

    fn summary(&self, board: &Board, record: &Record) -> String {
        let cores = self.programs.iter().flat_map(|(_, cores)| cores.cores()).count();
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
}
