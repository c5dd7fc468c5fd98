//! The Myriad's programming interface, for `corefield.myriad`.

mod compiled;
mod leon;
mod memory;
mod processor;
mod shave;
mod task;

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

pub use compiled::{Kernel, list_c, run_c};
use corefield_fabric::{Chip, MachineError, Record, RunOptions};
use corefield_myriad::{self as myriad, Sink};
pub use leon::{Fp64, Leon, Task};
use memory::End;
pub use memory::{Buffer, DmaEnd};
pub use processor::{Mailbox, Mutex, Processor, Ticket};
use pyo3::{buffer::PyBuffer, prelude::*};
pub use shave::{LaneMask, LaneOperator, Register, Shave};

use crate::{
    arguments::{ElementType, Size, caller, downcast, wrong_kind, wrong_owner},
    bytes::{Bytes, borrow, to_values},
    failure::{Failure, Outcome, ensure_memory},
    options::Keywords,
    records::to_json,
    work::Confined,
};

/// Evaluates `$body` with `$T` standing for the unsigned type `$width`.
macro_rules! with_width {
    ($width:expr, $T:ident => $body:expr) => {
        $crate::arguments::with_type!($width, [u8, u16, u32, u64], $T => $body)
    };
}
use with_width;

/// A chip, or one run of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner(u64);

impl Owner {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Something that has a meaning only to the chip or the run that made it.
#[derive(Clone, Copy)]
pub struct Owned<T>(Owner, T);

impl<T> Owned<T> {
    fn get(&self, user: Owner) -> Outcome<&T> {
        if self.0 == user { Ok(&self.1) } else { Err(wrong_owner()) }
    }
}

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

    /// The machine's name, its number of SHAVEs and its clock rate.
    fn config(&self) -> PyResult<(&str, usize, f64)> {
        self.host(|chip| Ok((&*self.name, chip.shave_count(), chip.clock_hz())))
    }

    fn cycles(&self) -> PyResult<u64> {
        self.host(|chip| Ok(chip.cycles()))
    }

    fn summary(&self) -> PyResult<String> {
        self.host(|chip| Ok(chip.summary()))
    }

    fn record(&self) -> PyResult<String> {
        self.host(|chip| {
            let mut record = Record::new(&self.name);
            chip.fill_record(&mut record);
            record.wall.seconds = self.made.elapsed().as_secs_f64();
            Ok(to_json(&record))
        })
    }

    fn ddr(&self, len: Size, width: ElementType) -> PyResult<Buffer> {
        self.host(|chip| {
            with_width!(width, T => {
                // No DDR is larger, so the chip refuses more in its own words.
                ensure_memory((len.0 * size_of::<T>()).min(u32::MAX as usize))?;
                Ok(Buffer::new(self.owner, chip.ddr::<T>(len.0)?))
            })
        })
    }

    fn cmx(&self, slice: Size, len: Size, width: ElementType) -> PyResult<Buffer> {
        self.host(|chip| {
            Ok(with_width!(width, T => Buffer::new(self.owner, chip.cmx::<T>(slice.0, len.0)?)))
        })
    }

    fn read(&self, buffer: &Buffer, width: ElementType) -> PyResult<Bytes> {
        self.host(|chip| {
            ensure_memory(buffer.typed::<u8>(self.owner)?.len())?;
            Ok(with_width!(width, T => Bytes::new(chip.read::<T>(buffer.typed(self.owner)?))))
        })
    }

    fn write(&self, buffer: &Buffer, data: PyBuffer<u8>) -> PyResult<()> {
        self.host(|chip| match (buffer.typed(self.owner)?, borrow(&data)?) {
            (buffer, data) if data.len() <= buffer.len() => Ok(chip.write(buffer, data)),
            _ => Err(Failure::input("the data is longer than the buffer")),
        })
    }

    fn source(&self, data: PyBuffer<u8>, width: ElementType) -> PyResult<DmaEnd> {
        let end = self.host(|chip| {
            let data = borrow(&data)?;
            Ok(with_width!(width, T => End::Source(Box::new(chip.source::<T>(&to_values(data)?)))))
        });
        Ok(DmaEnd(Owned(self.owner, end?)))
    }

    fn sink(&self, width: ElementType) -> PyResult<DmaEnd> {
        let end =
            self.host(|chip| Ok(with_width!(width, T => End::Sink(Box::new(chip.sink::<T>())))));
        Ok(DmaEnd(Owned(self.owner, end?)))
    }

    fn drain(&self, sink: &DmaEnd, width: ElementType) -> PyResult<Bytes> {
        self.host(|chip| {
            let End::Sink(sink) = sink.0.get(self.owner)? else { return Err(wrong_kind()) };
            Ok(with_width!(width, T => Bytes::new(chip.drain(*downcast::<Sink<T>>(&**sink)?))))
        })
    }

    /// Runs the task `main` on LEON 0.
    fn run(&self, main: Py<PyAny>) -> PyResult<()> {
        task::run(&mut *self.chip.lock()?, self.owner, main)
    }
}

impl Myriad {
    /// Does one of the host's operations, for the calling line of Python.
    fn host<R>(&self, work: impl FnOnce(&mut myriad::Myriad) -> Outcome<R>) -> PyResult<R> {
        Ok(caller()?.stand_in(|| work(&mut *self.chip.lock()?))?)
    }
}
