//! The EPU's programming interface, for `corefield.epu`.

mod flows;
mod store;
mod tensors;
mod values;

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
    time::Instant,
};

use corefield_epu::{self as epu, Block, Scope, kernels};
use corefield_fabric::{Chip, Record, RunOptions, SourceLine};
use pyo3::{prelude::*, types::PyTuple};
use store::Store;

use crate::{
    datum::{Arguments, Datum, unknown, with_type},
    failure::{Failure, Outcome},
    options::Keywords,
    records::to_json,
    work::{Confined, released},
};

/// A chip, and everything of its that Python holds.
struct Session {
    /// The `with` statements that have been entered, outermost first.
    blocks: Vec<Block>,
    scopes: Vec<Scope>,
    store: Store,
    epu: epu::Epu,
    made: Instant,
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Epu(Confined<Session>);

#[pymethods]
impl Epu {
    #[new]
    fn new(run: Keywords) -> PyResult<Self> {
        let run: RunOptions = run.run_options()?;
        let machine = run.load_machine(epu::Epu::DEFAULT_MACHINE).map_err(Failure::from)?;
        let epu = epu::Epu::new(&machine, &run).map_err(Failure::from)?;
        let (blocks, scopes, made) = (Vec::new(), Vec::new(), Instant::now());
        let session = Session { blocks, scopes, store: Store::new(), epu, made };
        // SAFETY: values and tensors stay in the store, and Python gets only their numbers.
        Ok(Self(unsafe { Confined::sharing("EPU", session) }))
    }

    /// Does one operation for the Python code at `line` of `file`, on elements of type `element`.
    fn call(
        &self,
        py: Python<'_>,
        operation: &str,
        element: &str,
        site: (String, u32),
        arguments: &Bound<'_, PyTuple>,
    ) -> PyResult<Py<PyAny>> {
        let (site, data) = (SourceLine::foreign(&site.0, site.1), Datum::from_tuple(arguments)?);
        let work = || site.stand_in(|| self.0.lock()?.call(operation, element, &data));
        // Only a library kernel is long enough to be worth giving up the GIL for.
        let is_long = operation.starts_with("filter.");
        if is_long { released(py, true, work)? } else { work()? }.into_python(py)
    }
}

impl Session {
    fn call(&mut self, operation: &str, element: &str, data: &[Datum]) -> Outcome<Datum> {
        self.store.collect();
        let arguments = &mut Arguments::new(data, [self.store.owner; 2]);
        let (group, name) = operation.split_once('.').unwrap_or_default();
        let Self { epu, store, .. } = self;
        let result = match group {
            // These work on a chip that has stopped, so that a user can see why it did.
            "chip" => return self.chip(name, arguments),
            "tensor" => {
                return with_type!(element, [i8, u8, i16, u16, i32], T => {
                    tensors::view::<T>(store, name, arguments)
                });
            }
            "show" => return values::show(store, name, arguments),
            "flow" => with_type!(element, [i8, u8, i16, u16, i32], T => {
                flows::flow::<T>(epu, store, name, arguments)
            }),
            "patch" => with_type!(element, [i8, u8, i16], T => {
                flows::patch::<T>(epu, store, name, arguments)
            }),
            "value" => with_type!(element, [i8, u8, i16, u16, i32], T => {
                values::typed::<T>(epu, store, name, arguments)
            }),
            "update" => with_type!(element, [i8, u8, i16, u16, i32], T => {
                values::update::<T>(store, name, arguments)
            }),
            "word" => values::word(epu, store, name, arguments),
            "mask" => values::mask(store, name, arguments),
            "sum" => values::accumulator(epu, store, name, arguments),
            "filter" => {
                let (input, output) = (store.get(arguments)?, store.get(arguments)?);
                let size = arguments.size()?;
                let filtered = match name {
                    "gaussian" => kernels::gaussian(epu, input, output, size),
                    "sobel" => kernels::sobel(epu, input, output, size),
                    "median" => kernels::median(epu, input, output, size),
                    _ => return Err(unknown(name)),
                };
                Ok(filtered?.into())
            }
            _ => Err(unknown(operation)),
        };
        // In Python even an operator can raise, so a fault comes out at its own line.
        self.epu.check()?;
        result
    }

    fn chip(&mut self, name: &str, arguments: &mut Arguments) -> Outcome<Datum> {
        let epu = &self.epu;
        Ok(match name {
            "config" => {
                let config = epu.config();
                let sizes = [config.size, config.border, config.register_words, config.ocm_bytes];
                let mut fields = vec![Datum::Text(config.name.clone())];
                fields.extend(sizes.map(Datum::count));
                fields.push(Datum::Tuple(config.partition_counts().map(Datum::count).collect()));
                Datum::Tuple(fields)
            }
            "cycles" => Datum::Integer(epu.profile().cycles() as i64),
            "free_ocm" => Datum::count(epu.free_ocm()),
            "free_register_words" => Datum::count(epu.free_register_words()),
            "cycles_only" => epu.set_cycles_only(arguments.flag()?).into(),
            "finish" => epu.finish().map(drop)?.into(),
            "summary" => Datum::Text(format!("{}: {}", epu.config().name, epu.profile())),
            "record" => {
                let mut record = Record::new(&epu.config().name);
                epu.fill_record(&mut record);
                record.wall.seconds = self.made.elapsed().as_secs_f64();
                Datum::Text(to_json(&record))
            }
            "enter_block" => {
                let block = epu.enter(self.store.get(arguments)?, arguments.flag()?);
                epu.check()?;
                self.blocks.push(block).into()
            }
            "leave_block" => drop(self.blocks.pop()).into(),
            "enter_scope" => self.scopes.push(epu.scope(intern(arguments.text()?))).into(),
            "leave_scope" => drop(self.scopes.pop()).into(),
            _ => return Err(unknown(name)),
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
