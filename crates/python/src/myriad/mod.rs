//! The Myriad's programming interface, for `corefield.myriad`.

mod leon;
mod memory;
mod shave;
mod task;

use std::time::Instant;

use corefield_fabric::{Chip, MachineError, Record, RunOptions, SourceLine};
use corefield_myriad as myriad;
use pyo3::{prelude::*, types::PyTuple};
pub use task::{spawn_task, task_call};

use crate::{
    datum::{Arguments, Datum, Owner, with_type},
    failure::{Failure, Outcome},
    options::Keywords,
    records::to_json,
    work::Confined,
};

#[pyclass(frozen, module = "corefield._native")]
pub struct Myriad {
    chip: Confined<myriad::Myriad>,
    name: String,
    owner: Owner,
    made: Instant,
}

#[pymethods]
impl Myriad {
    #[new]
    fn new(run: Keywords) -> PyResult<Self> {
        let run: RunOptions = run.run_options()?;
        let machine = run.load_machine(myriad::Myriad::DEFAULT_MACHINE).map_err(Failure::from)?;
        let chip = myriad::Myriad::build(&machine, &run);
        let chip = chip.map_err(|error| {
            Failure::new(
                if error.is::<MachineError>() { "MachineError" } else { "InputError" },
                error,
            )
        })?;
        Ok(Self {
            // SAFETY: all that a run shares with the chip is dropped before the run returns.
            chip: unsafe { Confined::sharing("Myriad", chip) },
            name: machine.name().to_owned(),
            owner: Owner::new(),
            made: Instant::now(),
        })
    }

    /// Does one of the host's operations, on elements as wide as the type `element`.
    fn call(
        &self,
        py: Python<'_>,
        operation: &str,
        element: &str,
        site: (String, u32),
        arguments: &Bound<'_, PyTuple>,
    ) -> PyResult<Py<PyAny>> {
        let data = Datum::from_tuple(arguments)?;
        let arguments = &mut Arguments::new(&data, [self.owner; 2]);
        let result = SourceLine::foreign(&site.0, site.1)
            .stand_in(|| self.host(operation, element, arguments));
        result?.into_python(py)
    }

    /// Runs the task `main` on LEON 0.
    fn run(&self, main: Py<PyAny>) -> PyResult<()> {
        task::run(&mut *self.chip.lock()?, self.owner, main)
    }
}

impl Myriad {
    fn host(&self, operation: &str, element: &str, arguments: &mut Arguments) -> Outcome<Datum> {
        let chip = &mut *self.chip.lock()?;
        Ok(match operation {
            "config" => Datum::Tuple(vec![
                Datum::Text(self.name.clone()),
                Datum::count(chip.shave_count()),
                Datum::Float(chip.clock_hz()),
            ]),
            "cycles" => Datum::Integer(chip.cycles() as i64),
            "summary" => Datum::Text(chip.summary()),
            "record" => {
                let mut record = Record::new(&self.name);
                chip.fill_record(&mut record);
                record.wall.seconds = self.made.elapsed().as_secs_f64();
                Datum::Text(to_json(&record))
            }
            _ => with_type!(element, [u8, u16, u32, u64], T => {
                memory::host::<T>(chip, self.owner, operation, arguments)
            })?,
        })
    }
}
