//! The EPU's programming interface, for `corefield.epu`.

mod flows;
mod registers;
mod session;
mod tensors;
mod values;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use corefield_epu::{self as epu, Chip, Ddr, Element, kernels::Filter};
use corefield_fabric::{Record, RunOptions};
use pyo3::{buffer::PyBuffer, prelude::*, pybacked::PyBackedStr};
pub use registers::{Accumulator, LocalArray, Patches, Table};
use session::Session;
pub use tensors::Tensor;
use tensors::ensure_room;
pub use values::{Comparison, FixedPoint, Mask, Operator, Unary, Var};

use crate::{
    arguments::{ElementType, Size, Sizes, caller, choose, downcast, with_type},
    bytes::{borrow, to_values},
    failure::{Failure, Outcome},
    options::Keywords,
    records::to_json,
    work::released,
};

/// [`with_type!`] for the EPU's five types.
macro_rules! with_element {
    ($element:expr, $T:ident => $body:expr) => {
        $crate::arguments::with_type!($element, [i8, u8, i16, u16, i32], $T => $body)
    };
}
use with_element;

/// Executes `$body` on the locked chip `$epu`, with `$T` standing for the type `$element`.
macro_rules! execute {
    ($chip:ident, $element:expr, |$epu:ident, $T:ident| $body:expr) => {
        $chip.session.execute(|$epu| Ok(with_element!($element, $T => $body)))
    };
}

const FILTERS: [(&str, Filter); 3] =
    [("gaussian", Filter::Gaussian), ("median", Filter::Median), ("sobel", Filter::Sobel)];

#[pyclass(frozen, module = "corefield._native")]
pub struct Epu {
    session: Arc<Session>,
    made: Instant,
}

#[pymethods]
impl Epu {
    #[new]
    fn new(run: Keywords, cycles_only: bool) -> PyResult<Self> {
        let run: RunOptions = run.run_options()?;
        let machine = run.load_machine(epu::Epu::DEFAULT_MACHINE).map_err(Failure::from)?;
        let epu = epu::Epu::new(&machine, &run).map_err(Failure::from)?;
        epu.set_cycles_only(cycles_only);
        Ok(Self { session: Session::new(epu), made: Instant::now() })
    }

    /// The machine's name, four of its sizes, and its partition counts.
    fn config(&self) -> PyResult<(String, [usize; 4], Vec<usize>)> {
        self.session.inspect(|epu| {
            let config = epu.config();
            let sizes = [config.size, config.border, config.register_words, config.ocm_bytes];
            Ok((config.name.clone(), sizes, config.partition_counts().collect()))
        })
    }

    fn cycles(&self) -> PyResult<u64> {
        self.session.inspect(|epu| Ok(epu.profile().cycles()))
    }

    fn free_ocm(&self) -> PyResult<usize> {
        self.session.inspect(|epu| Ok(epu.free_ocm()))
    }

    fn free_register_words(&self) -> PyResult<usize> {
        self.session.inspect(|epu| Ok(epu.free_register_words()))
    }

    fn finish(&self) -> PyResult<()> {
        self.session.inspect(|epu| Ok(epu.finish().map(drop)?))
    }

    fn summary(&self) -> PyResult<String> {
        self.session.inspect(|epu| Ok(format!("{}: {}", epu.config().name, epu.profile())))
    }

    fn record(&self) -> PyResult<String> {
        self.session.inspect(|epu| {
            let mut record = Record::new(&epu.config().name);
            epu.fill_record(&mut record);
            record.wall.seconds = self.made.elapsed().as_secs_f64();
            Ok(to_json(&record))
        })
    }

    fn enter_block(&self, condition: &Mask, holds: bool) -> PyResult<()> {
        self.session.inspect(|epu| {
            let block = epu.enter(&*epu.get(&condition.0)?, holds);
            epu.check()?;
            Ok(epu.state.blocks.push(block))
        })
    }

    fn leave_block(&self) -> PyResult<()> {
        self.session.inspect(|epu| Ok(drop(epu.state.blocks.pop())))
    }

    fn enter_scope(&self, name: &str) -> PyResult<()> {
        self.session.inspect(|epu| {
            let scope = epu.scope(intern(name));
            Ok(epu.state.scopes.push(scope))
        })
    }

    fn leave_scope(&self) -> PyResult<()> {
        self.session.inspect(|epu| Ok(drop(epu.state.scopes.pop())))
    }

    fn ddr(
        &self,
        shape: Sizes<4>,
        element: ElementType,
        data: PyBuffer<u8>,
        steering: bool,
    ) -> PyResult<Tensor> {
        self.session.inspect(|epu| {
            with_element!(element, T => {
                let made = Ddr::<T>::from_vec(shape.0, to_values(borrow(&data)?)?)?;
                Ok(Tensor::new(epu, &if steering { made.steering() } else { made }, element))
            })
        })
    }

    fn zeros(&self, shape: Sizes<4>, element: ElementType) -> PyResult<Tensor> {
        self.session.inspect(|epu| {
            with_element!(element, T => {
                ensure_room::<T>(shape.0)?;
                Ok(Tensor::new(epu, &Ddr::<T>::zeros(shape.0)?, element))
            })
        })
    }

    fn allocate(&self, shape: Sizes<4>, element: ElementType) -> PyResult<Tensor> {
        execute!(self, element, |epu, T| Tensor::new(epu, &epu.allocate::<T>(shape.0)?, element))
    }

    fn load(&self, source: &Tensor) -> PyResult<Tensor> {
        execute!(self, source.1, |epu, T| {
            Tensor::new(epu, &epu.load::<T>(&source.in_ddr(epu)?)?, source.1)
        })
    }

    fn store(&self, source: &Tensor) -> PyResult<Tensor> {
        execute!(self, source.1, |epu, T| {
            let ocm = source.in_ocm::<T>(epu)?;
            ensure_room::<T>(ocm.shape())?;
            Tensor::new(epu, &epu.store(&ocm)?, source.1)
        })
    }

    fn copy(&self, source: &Tensor, target: &Tensor) -> PyResult<()> {
        execute!(self, source.1, |epu, T| match source.typed::<T>(epu)?.as_ocm() {
            Some(ocm) => epu.copy_out(&ocm, &target.in_ddr(epu)?)?,
            None => epu.copy_in::<T>(&source.in_ddr(epu)?, &target.in_ocm(epu)?)?,
        })
    }

    fn fetch(
        &self,
        source: &Tensor,
        tile: Sizes<4>,
        border: bool,
        edge: (PyBackedStr, i32),
        stride: [i64; 2],
        offset: [i64; 2],
    ) -> PyResult<Var> {
        let (tile, flow) =
            (flows::tile(tile), flows::flow(border, (&edge.0, edge.1), stride, offset));
        execute!(self, source.1, |epu, T| {
            Var::new(epu, epu.fetch::<T>(&source.in_ocm(epu)?, tile, flow?)?, source.1)
        })
    }

    fn write(&self, target: &Tensor, tile: Sizes<4>, value: &Var) -> PyResult<()> {
        execute!(self, target.1, |epu, T| {
            epu.write::<T>(&target.in_ocm(epu)?, flows::tile(tile), value.word(epu)?.retyped())?
        })
    }

    fn fetch_run(&self, source: &Tensor, run: Sizes<5>, fill: i32) -> PyResult<Var> {
        execute!(self, source.1, |epu, T| {
            let value = epu.fetch_run(&source.in_ocm(epu)?, flows::run(run), T::from_bits(fill))?;
            Var::new(epu, value, source.1)
        })
    }

    fn write_run(&self, target: &Tensor, run: Sizes<5>, value: &Var) -> PyResult<()> {
        execute!(self, target.1, |epu, T| {
            epu.write_run::<T>(&target.in_ocm(epu)?, flows::run(run), value.word(epu)?.retyped())?
        })
    }

    fn fetch_tap(
        &self,
        source: &Tensor,
        window: [Sizes<2>; 5],
        run: Sizes<5>,
        tap: Sizes<2>,
        padding: i32,
    ) -> PyResult<Var> {
        let (window, positions) = (flows::window(window), flows::run(run).places());
        execute!(self, source.1, |epu, T| {
            let (ocm, padding) = (source.in_ocm(epu)?, T::from_bits(padding));
            Var::new(epu, epu.fetch_tap(&ocm, &window, positions, tap.0, padding)?, source.1)
        })
    }

    fn fetch_patches(
        &self,
        source: &Tensor,
        window: [Sizes<2>; 5],
        run: Sizes<5>,
        elements: Sizes<2>,
        padding: i32,
    ) -> PyResult<Patches> {
        let (window, run, [start, stop]) = (flows::window(window), flows::run(run), elements.0);
        self.session.execute(|epu| {
            with_type!(source.1, [i8, u8, i16], T => {
                let (ocm, padding) = (source.in_ocm(epu)?, T::from_bits(padding));
                let patches = epu.fetch_patches(&ocm, &window, run, start..stop, padding)?;
                Ok(Patches(epu.hold(Box::new(patches)), source.1))
            })
        })
    }

    fn stage(&self, source: &Tensor, run: Sizes<5>) -> PyResult<()> {
        execute!(self, source.1, |epu, T| epu
            .stage_run::<T>(&source.in_ocm(epu)?, flows::run(run))?)
    }

    fn pop(&self, element: ElementType) -> PyResult<Var> {
        execute!(self, element, |epu, T| Var::new(epu, epu.pop::<T>()?, element))
    }

    fn mac(&self, sums: Vec<Py<Accumulator>>, patches: &Patches) -> PyResult<()> {
        self.session.execute(|epu| {
            // The chip wants the sums side by side. They go back even if it refuses them.
            let mut taken = Vec::new();
            let mut multiply = || -> Outcome<()> {
                for sum in &sums {
                    taken.push(sum.get().take(epu)?);
                }
                with_type!(patches.1, [i8, u8, i16], T => {
                    Ok(epu.mac::<T>(&mut taken, downcast(&**epu.get(&patches.0)?)?)?)
                })
            };
            let outcome = multiply();
            for (owner, sum) in sums.iter().zip(taken) {
                *epu.get_mut(&owner.get().0)? = Some(sum);
            }
            outcome
        })
    }

    fn gather(&self, source: &Tensor, index: &Var) -> PyResult<Var> {
        execute!(self, source.1, |epu, T| {
            Var::new(epu, epu.gather::<T>(&source.in_ocm(epu)?, &*index.word(epu)?)?, source.1)
        })
    }

    fn scatter(&self, target: &Tensor, index: &Var, value: &Var) -> PyResult<()> {
        execute!(self, target.1, |epu, T| {
            epu.scatter::<T>(&target.in_ocm(epu)?, &*index.word(epu)?, value.word(epu)?.retyped())?
        })
    }

    /// Only a library kernel is long enough to be worth giving up the GIL for.
    fn filter(
        &self,
        py: Python<'_>,
        kind: &str,
        source: &Tensor,
        target: &Tensor,
        size: Size,
    ) -> PyResult<()> {
        let (filter, line) = (choose(kind, &FILTERS)?, caller()?);
        released(py, true, || {
            self.session.at(line, |epu| {
                filter.apply::<u8>(epu, &source.typed(epu)?, &target.typed(epu)?, size.0)?;
                Ok(epu.check()?)
            })
        })
    }

    fn splat(&self, bits: i32, element: ElementType) -> PyResult<Var> {
        self.session.execute(|epu| Ok(Var::new(epu, epu.splat(bits), element)))
    }

    fn row(&self) -> PyResult<Var> {
        self.session.execute(|epu| Ok(Var::new(epu, epu.row(), ElementType::i32)))
    }

    fn col(&self) -> PyResult<Var> {
        self.session.execute(|epu| Ok(Var::new(epu, epu.col(), ElementType::i32)))
    }

    fn core_index(&self) -> PyResult<Var> {
        self.session.execute(|epu| Ok(Var::new(epu, epu.core_index(), ElementType::i32)))
    }

    fn accumulator(&self, wide: bool) -> PyResult<Accumulator> {
        let make = if wide { epu::Epu::wide_accumulator } else { epu::Epu::accumulator };
        self.session.execute(|epu| Ok(Accumulator(epu.hold(Some(make(epu))))))
    }

    fn table(&self, entries: &Tensor) -> PyResult<Table> {
        execute!(self, entries.1, |epu, T| {
            Table(epu.hold(Box::new(epu.table::<T>(&entries.in_ocm(epu)?)?)), entries.1)
        })
    }

    fn local_array(&self, len: Size, bits: i32, element: ElementType) -> PyResult<LocalArray> {
        execute!(self, element, |epu, T| {
            LocalArray(epu.hold(Box::new(epu.local_array(len.0, T::from_bits(bits))?)), element)
        })
    }
}

/// A scope's name, kept for the life of the process.
fn intern(name: &str) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = known.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    known.insert(kept);
    kept
}
