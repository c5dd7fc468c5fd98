//! Epiphany programs, and the board as its host sees it.

use std::{ffi::OsString, path::PathBuf, time::Instant};

use corefield::jobs::run::{self as job, Cores, ProgramSource, RunRequest, compile};
use corefield_epiphany::{self as epiphany, Activity, BoardOptions, CoreState, Group, Layout};
use corefield_fabric::{Machine, Record, RunOptions};
use pyo3::{IntoPyObjectExt, buffer::PyBuffer, prelude::*, types::PyBytes};

use crate::{
    bytes::{Bytes, borrow},
    failure::{Failure, Outcome, ensure_memory},
    jobs::listener,
    options::Keywords,
    records::to_json,
    work::{Confined, released},
};

/// A step of fewer cycles than this, summed over the cores, is too short to need Ctrl-C.
const SHORT_STEP: u64 = 1 << 20;

#[pyclass(frozen, module = "corefield._native")]
pub struct Program(epiphany::Program);

#[pymethods]
impl Program {
    /// Reads, assembles or compiles a file, as `corefield run` does.
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, flat: bool, cflags: Vec<String>) -> PyResult<Self> {
        released(py, true, || Ok(Self(compile::open(&path, flat, &cflags, &listener(false))?)))
    }

    #[staticmethod]
    fn assemble(py: Python<'_>, name: &str, source: &str) -> PyResult<Self> {
        released(py, true, || {
            let program = epiphany::Program::assemble(name, source);
            program.map(Self).map_err(|error| Failure::new("ProgramError", error))
        })
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn symbol(&self, name: &str) -> Option<u32> {
        self.0.symbol(name)
    }

    fn labels(&self) -> Vec<(&str, u32)> {
        self.0.labels().collect()
    }
}

/// Row, column, rows and columns.
type Rectangle = (u32, u32, u32, u32);

#[pyclass(frozen, module = "corefield._native")]
pub struct Board {
    board: Confined<epiphany::Board>,
    layout: Layout,
    max_cycles: Option<u64>,
    flat: bool,
    made: Instant,
}

fn board_options(keywords: &Keywords) -> PyResult<BoardOptions> {
    let mut options = BoardOptions::default();
    (options.engine, options.dirs) = (keywords.variant("engine")?, keywords.list("dirs")?);
    Ok(options)
}

/// The board, the program, the shape of its work group, the record, and the status or the fault.
type Ran = (Board, Program, (u32, u32), String, Py<PyAny>);

/// Runs a `Program` or a file, as `corefield run` does.
#[pyfunction]
pub fn run(py: Python, program: Bound<PyAny>, input: &[u8], keywords: Keywords) -> PyResult<Ran> {
    let source = match program.cast::<Program>() {
        Ok(program) => ProgramSource::Ready(program.get().0.clone()),
        Err(_) => ProgramSource::File(program.extract()?, None),
    };
    let cores = keywords.read("cores", |cores| match cores.extract::<String>() {
        Ok(word) if word == "all" => Ok(Cores::All),
        Ok(_) => Err(Failure::input(r#"give "all" or (rows, columns)"#).into()),
        Err(_) => cores.extract().map(|[rows, cols]: [u32; 2]| Cores::Rectangle(rows, cols)),
    })?;
    let request = RunRequest {
        programs: vec![source],
        cores,
        cflags: keywords.get("cflags")?,
        options: keywords.run_options()?,
        board: board_options(&keywords)?,
        arguments: keywords.list::<OsString>("args")?,
        captured_input: Some(input.to_vec()),
    };
    let (finished, mut setup, board) =
        released(py, true, || Ok(job::run(&request, listener(false))?))?;
    let (program, cores) = setup.programs.remove(0);
    let board = Board::around(board, &setup.machine, &request.options)?;
    let ending = match finished.result {
        Ok(exit) => exit.status.into_py_any(py),
        Err(error) => PyErr::from(Failure::of_run(error, &finished.record)).into_py_any(py),
    };
    Ok((board, Program(program), (cores.rows(), cores.cols()), to_json(&finished.record), ending?))
}

impl Board {
    fn around(board: epiphany::Board, machine: &Machine, options: &RunOptions) -> Outcome<Self> {
        Ok(Self {
            layout: board.layout().clone(),
            board: Confined::new("board", board),
            max_cycles: options.max_cycles,
            flat: machine.boolean("external.flat")?,
            made: Instant::now(),
        })
    }

    fn group(&self, (row, col, rows, cols): Rectangle) -> Outcome<Group> {
        let group = self.layout.group(row, col, rows, cols);
        group.map_err(|error| Failure::new("IndexError", error))
    }
}

#[pymethods]
impl Board {
    #[new]
    fn new(keywords: Keywords, input: &[u8]) -> PyResult<Self> {
        let (run, options) = (keywords.run_options()?, board_options(&keywords)?);
        let machine = run.load_machine("e16").map_err(Failure::from)?;
        let refuse = |error| Failure::new("MachineError", error);
        Layout::new(&machine).map_err(refuse)?;
        let board = epiphany::Board::new(&machine, &options.with_run(&run));
        let mut board = board.map_err(Failure::from)?;
        board.capture_console(input);
        Ok(Self::around(board, &machine, &run)?)
    }

    /// Name, first core, rows, columns, bytes of a core, and the external memory's start and end.
    fn layout(&self) -> (&str, u32, u32, u32, u32, u32, u32) {
        let (layout, chip, external) = (&self.layout, self.layout.chip(), self.layout.external());
        let (first, bytes) = (chip.first_core(), layout.local_bytes());
        (layout.name(), first, chip.rows(), chip.cols(), bytes, external.start, external.end)
    }

    fn is_flat(&self) -> bool {
        self.flat
    }

    /// Cycles, instructions and the clock rate in MHz.
    fn counts(&self) -> PyResult<(u64, u64, f64)> {
        let board = self.board.lock()?;
        Ok((board.cycles(), board.instructions(), board.clock_mhz()))
    }

    fn load(
        &self,
        py: Python<'_>,
        program: &Program,
        cores: Rectangle,
        group: Rectangle,
        arguments: Vec<Vec<u8>>,
    ) -> PyResult<()> {
        let (cores, group) = (self.group(cores)?, self.group(group)?);
        released(py, false, || {
            let mut board = self.board.lock()?;
            let loaded = board.load(&program.0, cores, group);
            let loaded = loaded.and_then(|()| board.set_arguments(cores, &arguments));
            loaded.map_err(|error| Failure::new("ProgramError", error))
        })
    }

    fn start(&self, cores: Rectangle) -> PyResult<()> {
        self.board.lock()?.start(self.group(cores)?);
        Ok(())
    }

    fn reset(&self) -> PyResult<()> {
        self.board.lock()?.reset();
        Ok(())
    }

    fn run(&self, py: Python<'_>) -> PyResult<i32> {
        released(py, true, || Ok(self.board.lock()?.run(self.max_cycles)?))
    }

    /// Lets `cycles` pass, and says whether anything is still at work.
    fn step(&self, py: Python<'_>, cycles: u64) -> PyResult<bool> {
        let chip = self.layout.chip();
        let slice = (SHORT_STEP / u64::from(chip.rows() * chip.cols())).max(1);
        released(py, cycles > slice, || {
            let mut board = self.board.lock()?;
            let allowed = self.max_cycles.unwrap_or(u64::MAX).saturating_sub(board.cycles());
            let activity = board.advance(cycles.min(allowed))?;
            if cycles > allowed {
                let (limit, cores) = (board.cycles(), board.describe_cores());
                let message = format!("the step passes the limit of {limit} cycles\n{cores}");
                return Err(Failure::fault("cycle-limit", message));
            }
            Ok(activity == Activity::Running)
        })
    }

    fn read(&self, address: u32, len: u32) -> PyResult<Bytes> {
        ensure_memory(len as usize)?;
        let mut bytes = vec![0; len as usize];
        let outcome = self.board.lock()?.read(address, &mut bytes);
        outcome.map_err(|error| Failure::new("IndexError", error))?;
        Ok(Bytes::new(bytes))
    }

    fn write(&self, address: u32, data: PyBuffer<u8>) -> PyResult<()> {
        let outcome = self.board.lock()?.write(address, borrow(&data)?);
        Ok(outcome.map_err(|error| Failure::new("IndexError", error))?)
    }

    /// The state's name, and the exit status if there is one.
    fn core_state(&self, id: u32) -> PyResult<(String, Option<i32>)> {
        let state = self.board.lock()?.core_state(id);
        match state {
            Some(CoreState::Exited(status)) => Ok(("exited".to_owned(), Some(status))),
            Some(state) => Ok((format!("{state:?}").to_lowercase(), None)),
            None => Err(Failure::new("IndexError", format!("there is no core {id:#05x}")).into()),
        }
    }

    fn describe(&self) -> PyResult<String> {
        Ok(self.board.lock()?.describe_cores())
    }

    fn take_output<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let output = self.board.lock()?.take_output();
        Ok(PyBytes::new(py, &output))
    }

    fn take_warnings(&self) -> PyResult<Vec<String>> {
        let warnings = self.board.lock()?.take_warnings();
        Ok(warnings.into_iter().map(|warning| warning.message).collect())
    }

    fn record(&self, py: Python<'_>) -> PyResult<String> {
        released(py, false, || {
            let mut record = Record::new(self.layout.name());
            self.board.lock()?.fill_record(&mut record);
            record.wall.seconds = self.made.elapsed().as_secs_f64();
            Ok(to_json(&record))
        })
    }
}
