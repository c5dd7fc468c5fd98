//! The chip as a whole: building it, its modes and its counts.

use std::{cell::Cell, rc::Rc};

use corefield_fabric::{BoxedError, Chip, Finding, Machine, Record, RunOptions};

use crate::{Config, HostVectors, Profile, Result, error::Line, model::State};

/// A simulated EPU.
pub struct Epu {
    pub(crate) state: Rc<State>,
    /// Peak register words and OCM bytes from before the last [`Epu::reset_peaks`].
    earlier_peaks: Cell<(usize, usize)>,
}

impl Epu {
    /// Builds the chip that `machine` describes.
    pub fn new(machine: &Machine, options: &RunOptions) -> Result<Self> {
        let state = State::new(Config::read(machine)?, options)?;
        Ok(Self { state: Rc::new(state), earlier_peaks: Cell::default() })
    }

    /// Builds a built-in machine, such as `q16`, or the one in a file, with default options.
    pub fn open(name_or_path: &str) -> Result<Self> {
        Self::new(&Machine::load(name_or_path)?, &RunOptions::default())
    }

    /// A new chip like this one, with no checker or profiler, for work that may be thrown away.
    pub fn twin(&self) -> Result<Self> {
        Ok(Self { state: Rc::new(self.state.twin()?), earlier_peaks: Cell::default() })
    }

    /// Makes this chip as if it had done the finished work of its [`twin`](Self::twin), and says
    /// whether it could. It cannot if it has been used, or if it checks, profiles or perturbs its
    /// work, which must then be done again here.
    pub fn adopt(&self, twin: &Self) -> bool {
        let adopted = self.state.adopt(&twin.state);
        if adopted {
            self.earlier_peaks.set(twin.earlier_peaks.get());
        }
        adopted
    }

    /// The chip's parameters.
    #[inline]
    pub fn config(&self) -> &Config {
        &self.state.config
    }

    /// Words of each register file that no value holds.
    pub fn free_register_words(&self) -> usize {
        self.config().register_words.saturating_sub(self.state.registers.borrow().used())
    }

    /// The counts so far. Transfers still under way have added their bytes but no waiting time.
    pub fn profile(&self) -> Profile {
        let mut profile = self.state.counts.profile(self.config());
        profile.peak_register_words = self.state.registers.borrow().peak;
        profile.peak_ocm_bytes = self.state.ocm.borrow().peak;
        profile
    }

    /// Makes later profiles give the peak occupancy from now on. The run record keeps the whole
    /// run's.
    pub fn reset_peaks(&self) {
        let whole = self.whole_profile();
        self.earlier_peaks.set((whole.peak_register_words, whole.peak_ocm_bytes));
        let (mut registers, mut ocm) =
            (self.state.registers.borrow_mut(), self.state.ocm.borrow_mut());
        registers.peak = registers.used();
        ocm.peak = ocm.used();
    }

    fn whole_profile(&self) -> Profile {
        let (mut profile, (words, bytes)) = (self.profile(), self.earlier_peaks.get());
        profile.peak_register_words = profile.peak_register_words.max(words);
        profile.peak_ocm_bytes = profile.peak_ocm_bytes.max(bytes);
        profile
    }

    /// Waits for every transfer to end, and gives the counts so far or the fault that stopped the
    /// chip. More work may follow.
    #[track_caller]
    pub fn finish(&self) -> Result<Profile> {
        self.state.wait(self.state.transfers_end.get(), Line::caller());
        self.state.check().map(|()| self.profile())
    }

    /// The fault that has stopped the chip, if one has. Unlike [`Epu::finish`], this takes no cycles.
    pub fn check(&self) -> Result<()> {
        self.state.check()
    }

    /// Leaves tensor data out from now on, or brings it back. The counts stay the same.
    ///
    /// Values are still computed where they come only from constants, coordinates and tensors
    /// marked [`steering`](crate::Tensor::steering). Using any other value as an address, or in
    /// [`Mask::any`](crate::Mask::any), is an error.
    pub fn set_cycles_only(&self, cycles_only: bool) {
        self.state.cycles_only.set(cycles_only);
    }

    /// Whether tensor data is being left out.
    pub fn cycles_only(&self) -> bool {
        self.state.cycles_only.get()
    }

    /// Keeps the simulator to the host's instructions up to `most`, and says which it will use.
    /// Results do not depend on it. For tests and benchmarks.
    #[doc(hidden)]
    pub fn limit_host_vectors(&self, most: HostVectors) -> HostVectors {
        self.state.host.limit_vectors(most)
    }

    /// Names the cycles from `start` until now on the profile's timeline, as a network's layers
    /// are. Phases must not overlap.
    pub fn name_phase(&self, name: &str, start: u64) {
        self.state.is_in_layer.set(false);
        if let Some(mut profiler) = self.state.observers.profiler() {
            profiler.phase(name, start..self.state.now());
        }
    }

    /// Names the kernel that runs until the result is dropped. The profile counts its cycles under
    /// that name. Faults and findings inside it also give the line that called it, if the kernel is
    /// `#[track_caller]`.
    #[track_caller]
    pub fn scope(&self, name: &'static str) -> Scope {
        let (state, site) = (Rc::clone(&self.state), Line::caller());
        state.scopes.borrow_mut().push((name, site));
        if let Some(mut profiler) = state.observers.profiler() {
            profiler.enter(name);
        }
        Scope(state)
    }
}

/// A running kernel. See [`Epu::scope`].
#[must_use = "the scope ends when this is dropped"]
pub struct Scope(Rc<State>);

impl Drop for Scope {
    fn drop(&mut self) {
        let mut scopes = self.0.scopes.borrow_mut();
        scopes.pop();
        if let Some(mut profiler) = self.0.observers.profiler() {
            profiler.leave(scopes.last().map_or("", |&(name, _)| name));
        }
    }
}

impl Chip for Epu {
    const DEFAULT_MACHINE: &'static str = "q16";

    fn build(machine: &Machine, options: &RunOptions) -> Result<Self, BoxedError> {
        Ok(Self::new(machine, options)?)
    }

    fn fill_record(&self, record: &mut Record) {
        if let Err(fault) = self.finish() {
            record.findings.push(Finding::new(fault.kind().name(), fault));
        }
        let profile = self.whole_profile();
        (record.cycles, record.seconds) = (Some(profile.cycles()), Some(profile.seconds()));
        let (mut section, area) = (profile.to_json(), self.config().area());
        section["watts"] = (profile.energy().joules() / profile.seconds()).into();
        (section["area_mm2"], section["area_mm2_by_part"]) = (area.mm2().into(), area.to_json());
        record.sections.insert("epu".to_owned(), section);
        if let Some(checker) = self.state.observers.checker() {
            record.findings.extend(checker.findings(profile.cycles()));
        }
        if let Some(mut profiler) = self.state.observers.profiler() {
            profiler.fill_record(self.config(), &profile, record);
        }
    }

    fn summary(&self) -> String {
        match self.finish() {
            Ok(_) => format!("{}: {}", self.config().name, self.whole_profile()),
            Err(fault) => format!("{} stopped: {fault}", self.config().name),
        }
    }
}
