//! The chip as the host sees it: buffers to fill, programs to run, and an account of both.

use std::{
    cell::RefCell,
    marker::PhantomData,
    mem,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    rc::Rc,
};

use bytemuck::Pod;
use corefield_fabric::{BoxedError, Chip, Machine, MachineError, Record, RunOptions};
use corefield_observe::{Access, AccessKind, Agent};
use serde_json::json;

use crate::{
    Buffer, CoreUsage, Fault, FaultKind, Leon, Sink, Source, Usage,
    config::Config,
    engine::{Engine, Hardware, Shared, Stream, TaskCode},
    fault::Line,
    leon::DataCache,
    memory::Arena,
    observers::{Checker, Profiler},
};

/// A simulated Myriad.
///
/// What the host does between runs (allocating, filling and reading buffers) takes no simulated
/// time. Memory and the cycle count carry over from one run to the next.
pub struct Myriad {
    name: String,
    pub(crate) config: Config,
    pub(crate) hardware: Hardware,
    pub(crate) ddr: Arena,
    cycles: u64,
    faults: Vec<Fault>,
    /// Kept to start the profile again after a reset.
    options: RunOptions,
}

impl Myriad {
    /// The chip that `machine` describes. [`Chip::build`] also takes the options of a run.
    pub fn new(machine: &Machine) -> Result<Self, MachineError> {
        let config = Config::read(machine)?;
        let mut chip = Self {
            name: machine.name().to_owned(),
            config,
            hardware: Hardware::default(),
            ddr: Arena::ddr(&config),
            cycles: 0,
            faults: Vec::new(),
            options: RunOptions::default(),
        };
        chip.hardware.memory.grow(config.cmx.bytes());
        chip.reset();
        Ok(chip)
    }

    /// The built-in machine of that name, or the one in the file at that path.
    pub fn load(name_or_path: &str) -> Result<Self, MachineError> {
        Self::new(&Machine::load(name_or_path)?)
    }

    /// Frees every buffer and stream, and sets the cycle count and the usage to zero. A profile
    /// starts again; what the checker has found stays.
    pub fn reset(&mut self) {
        let config = &self.config;
        self.hardware.slices = (0..config.cmx.slices).map(|at| Arena::slice(config, at)).collect();
        *self.hardware.caches.get_mut() =
            vec![DataCache::new(config.leon.cache_bytes); config.leons];
        self.hardware.streams.get_mut().clear();
        *self.hardware.usage.get_mut() = Usage::new(config);
        self.ddr = Arena::ddr(config);
        self.faults.clear();
        if let Some(mut checker) = self.hardware.observers.checker() {
            checker.restart(config);
        }
        if mem::take(&mut self.cycles) > 0
            && let Err(error) = self.start_profile()
        {
            self.faults.push(Fault::new(FaultKind::Misuse, error));
        }
    }

    fn start_profile(&mut self) -> Result<(), BoxedError> {
        self.hardware.observers.profiler = None;
        if self.options.profiles() {
            let profiler = Profiler::new(&self.config, &self.options)?;
            self.hardware.observers.profiler = Some(Box::new(RefCell::new(profiler)));
        }
        Ok(())
    }

    /// Names the cycles from `start` until now on the profile's timeline. Phases must not overlap.
    pub fn name_phase(&self, name: &str, start: u64) {
        if let Some(mut profiler) = self.hardware.observers.profiler() {
            profiler.common.phase(name, start..self.cycles);
        }
    }

    /// Makes the profile count cycles for a network's layer of this name, and not for source lines.
    #[doc(hidden)]
    pub fn enter_layer(&self, name: &str) {
        if let Some(mut profiler) = self.hardware.observers.profiler() {
            profiler.enter_layer(name);
        }
    }

    /// Makes a run fail once the cycle count passes `limit`, as `--max-cycles` does.
    pub fn set_max_cycles(&mut self, limit: Option<u64>) {
        self.config.max_cycles = limit.unwrap_or(u64::MAX);
    }

    /// Counts vector registers inside [`Shave::within_registers`](crate::Shave::within_registers)
    /// too. A test does this, and then finds no `spills` in the usage if such kernels do fit.
    #[doc(hidden)]
    pub fn count_all_registers(&mut self) {
        self.config.counts_all_registers = true;
    }

    /// Has DMA and repeated routines count their cycles and leave the data alone. It is for kernels
    /// whose operations do not depend on their data.
    #[doc(hidden)]
    pub fn set_cycles_only(&mut self, is_cycles_only: bool) {
        self.config.is_cycles_only = is_cycles_only;
    }

    /// The name of its machine.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of SHAVEs.
    pub fn shave_count(&self) -> usize {
        self.config.shaves
    }

    /// The latencies of its cores, for a scheduler of compiled code.
    #[doc(hidden)]
    pub fn timing(&self) -> crate::Timing {
        crate::Timing::new(&self.config)
    }

    /// The bytes free in each slice of CMX. Slice `i` is SHAVE `i`'s own.
    pub fn cmx_free_bytes(&self) -> Vec<usize> {
        self.hardware.slices.iter().map(Arena::free_bytes).collect()
    }

    /// Takes `len` zeroed elements of DDR.
    #[track_caller]
    pub fn ddr<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>, Fault> {
        let taken = self.ddr.take(len);
        self.prepare(taken)
    }

    /// Takes room in DDR and fills it with `data`.
    #[track_caller]
    pub fn ddr_from<T: Pod>(&mut self, data: &[T]) -> Result<Buffer<T>, Fault> {
        let buffer = self.ddr(data.len())?;
        self.write(buffer, data);
        Ok(buffer)
    }

    /// Takes `len` zeroed elements of a CMX slice, for all cores to share.
    #[track_caller]
    pub fn cmx<T: Pod>(&mut self, slice: usize, len: usize) -> Result<Buffer<T>, Fault> {
        let Some(arena) = self.hardware.slices.get_mut(slice) else {
            let message = format!("there is no slice {slice}: CMX has {}", self.config.cmx.slices);
            return self.note(Err(Fault::at(FaultKind::Misuse, Line::caller(), message)));
        };
        let taken = arena.take(len);
        self.hardware.usage.get_mut().note_cmx(slice, arena.used_bytes());
        self.prepare(taken)
    }

    fn prepare<T>(
        &mut self,
        taken: Result<(Buffer<T>, Range<usize>), Fault>,
    ) -> Result<Buffer<T>, Fault> {
        let (buffer, Range { start, end }) = self.note(taken)?;
        let memory = &mut self.hardware.memory;
        memory.fill(start..end.min(memory.len()), 0);
        memory.grow(end);
        self.hardware.note_buffer(start..end, buffer.origin, true);
        Ok(buffer)
    }

    /// Keeps a fault for the run record.
    #[doc(hidden)]
    pub fn note<R>(&mut self, outcome: Result<R, Fault>) -> Result<R, Fault> {
        outcome.inspect_err(|fault| self.faults.push(fault.clone()))
    }

    /// Fills the start of `buffer` with `data`.
    ///
    /// # Panics
    ///
    /// If `data` is longer than the buffer.
    #[track_caller]
    pub fn write<T: Pod>(&mut self, buffer: Buffer<T>, data: &[T]) {
        let address = buffer.slice(..data.len()).address;
        self.hardware.memory.write(address, bytemuck::cast_slice(data));
        self.emit_access(AccessKind::Write(&[]), address, size_of_val(data));
    }

    /// The contents of `buffer`.
    #[track_caller]
    pub fn read<T: Pod>(&self, buffer: Buffer<T>) -> Vec<T> {
        let mut data = vec![T::zeroed(); buffer.len];
        self.hardware.memory.read(buffer.address, bytemuck::cast_slice_mut(&mut data));
        self.emit_access(AccessKind::Read, buffer.address, size_of_val(&data[..]));
        data
    }

    #[track_caller]
    fn emit_access(&self, kind: AccessKind, address: usize, len: usize) {
        let (location, address, len) = (Line::caller(), address as u32, len as u32);
        let access =
            Access { kind, agent: Agent::Host, location, cycle: self.cycles, address, len };
        self.hardware.observers.emit(|observer| observer.access(&access));
    }

    /// Attaches a peripheral that will deliver `data`.
    pub fn source<T: Pod>(&mut self, data: &[T]) -> Source<T> {
        Source { stream: self.attach(bytemuck::cast_slice(data).to_vec()), element: PhantomData }
    }

    /// Attaches a peripheral that keeps what DMA writes to it.
    pub fn sink<T: Pod>(&mut self) -> Sink<T> {
        Sink { stream: self.attach(Vec::new()), element: PhantomData }
    }

    fn attach(&mut self, bytes: Vec<u8>) -> usize {
        let streams = self.hardware.streams.get_mut();
        streams.push(Stream { bytes, claimed: 0 });
        streams.len() - 1
    }

    /// Takes all that `sink` has received.
    pub fn drain<T: Pod>(&mut self, sink: Sink<T>) -> Vec<T> {
        let bytes = mem::take(&mut self.hardware.streams.get_mut()[sink.stream]).bytes;
        bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    /// Runs `main` on LEON 0, until it and every task and transfer that it started have ended.
    ///
    /// A fault unwinds the task that caused it, so the program must not be built with
    /// `panic = "abort"`.
    #[track_caller]
    pub fn run<R>(&mut self, main: impl AsyncFnOnce(&mut Leon) -> R) -> Result<R, Fault> {
        Ok(self
            .run_until_exit(main)?
            .expect("only compiled code exits before its main program ends"))
    }

    /// Like [`Myriad::run`], but gives `None` if compiled code ends the run before `main` returns.
    #[doc(hidden)]
    #[track_caller]
    pub fn run_until_exit<R>(
        &mut self,
        main: impl AsyncFnOnce(&mut Leon) -> R,
    ) -> Result<Option<R>, Fault> {
        let (mut result, line) = (None, Line::caller());
        self.execute(Box::new(|shared| TaskCode {
            id: 0,
            future: Box::pin(async { result = Some(main(&mut Leon::new(shared, 0, line)).await) }),
        }))?;
        Ok(result)
    }

    /// Lends the hardware to the tasks for one run.
    fn execute<'a>(
        &mut self,
        main: Box<dyn FnOnce(Rc<Shared>) -> TaskCode<'a> + 'a>,
    ) -> Result<(), Fault> {
        let shared = Rc::new(Shared::new(self.config, mem::take(&mut self.hardware), self.cycles));
        let run = || Engine::new(&shared).run(main(Rc::clone(&shared)));
        let outcome = panic::catch_unwind(AssertUnwindSafe(run));
        // Tasks that were never started hold references to `shared`.
        drop(shared.actions.take());
        let shared = Rc::into_inner(shared).expect("no task outlives its run");
        (self.hardware, self.cycles) = (shared.hardware, shared.time.get());
        self.hardware.observers.checker().iter_mut().for_each(|checker| checker.end_run());
        self.hardware.observers.profiler().iter_mut().for_each(|profiler| profiler.end_run());
        self.note(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }

    /// The cycles that all runs have taken.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// The clock rate, in hertz.
    pub fn clock_hz(&self) -> f64 {
        self.config.clock_hz
    }

    /// The simulated time that all runs have taken.
    pub fn seconds(&self) -> f64 {
        self.cycles as f64 / self.config.clock_hz
    }

    /// The energy of all runs: the idle power throughout, and a SHAVE's while each was at work.
    pub fn joules(&self) -> f64 {
        let (config, usage) = (&self.config, self.hardware.usage.borrow());
        let at_work = usage.shaves.iter().map(|own| own.busy_cycles + own.contention_cycles);
        let shave_seconds = at_work.sum::<u64>() as f64 / config.clock_hz;
        config.idle_watts * self.seconds() + config.shave_watts * shave_seconds
    }

    /// What each core and the DMA engines have done.
    pub fn usage(&self) -> Usage {
        self.hardware.usage.borrow().clone()
    }
}

impl Chip for Myriad {
    const DEFAULT_MACHINE: &'static str = "myriad1";

    fn build(machine: &Machine, options: &RunOptions) -> Result<Self, BoxedError> {
        let mut chip = Self::new(machine)?;
        chip.set_max_cycles(options.max_cycles);
        chip.options = options.clone();
        chip.config.is_observed = options.check || options.profiles();
        let checker = Checker::new(&chip.config, options)?;
        chip.hardware.observers.checker = checker.map(|checker| Box::new(RefCell::new(checker)));
        chip.hardware.jitter = options.perturb.map(|seed| fastrand::Rng::with_seed(seed).into());
        chip.start_profile()?;
        Ok(chip)
    }

    fn fill_record(&self, record: &mut Record) {
        (record.cycles, record.seconds) = (Some(self.cycles), Some(self.seconds()));
        record.findings.extend(self.faults.iter().map(Fault::finding));
        let usage = self.usage();
        if let Some(checker) = self.hardware.observers.checker() {
            let busy = usage.leons.iter().chain(&usage.shaves).map(|core| core.busy_cycles).sum();
            record.findings.extend(checker.findings(&self.config, busy));
        }
        if let Some(mut profiler) = self.hardware.observers.profiler() {
            profiler.fill_record(self.cycles, &usage, record);
        }
        let mut section = json!(usage);
        section["seconds"] = json!(self.seconds());
        section["derived_joules"] = json!(self.joules());
        record.sections.insert("myriad".to_owned(), section);
    }

    fn summary(&self) -> String {
        let usage = self.usage();
        let share = |cores: &[CoreUsage], count: fn(&CoreUsage) -> u64| {
            let available = (self.cycles as f64 * cores.len() as f64).max(1.0);
            100.0 * cores.iter().map(count).sum::<u64>() as f64 / available
        };
        let a_nanosecond = |count: u64| count as f64 / (self.seconds() * 1e9).max(1.0);
        format!(
            "{}: {} cycles, {:.3} ms at {} MHz\n\
             SHAVEs: {:.1} % busy, {:.1} % held up by memory ports, {:.2} GFLOPS\n\
             LEON: {:.1} % busy\n\
             DMA: {} bytes in {} descriptors; DDR traffic {:.0} MB/s\n",
            self.name,
            self.cycles,
            self.seconds() * 1e3,
            self.config.clock_hz / 1e6,
            share(&usage.shaves, |core| core.busy_cycles),
            share(&usage.shaves, |core| core.contention_cycles),
            a_nanosecond(usage.shaves.iter().map(|core| core.flops).sum()),
            share(&usage.leons, |core| core.busy_cycles),
            usage.dma_bytes,
            usage.dma_descriptors,
            a_nanosecond(usage.ddr_bytes) * 1e3,
        )
    }
}
