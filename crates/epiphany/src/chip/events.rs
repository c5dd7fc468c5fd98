//! Gives the board's events to its observers.

use std::ops::Range;

use corefield_fabric::Record;
use corefield_observe::{Access, Stall, profile::Link};

use super::{Board, BoardOptions, CoreState, probe::Probe};
use crate::{
    Error, Program,
    cpu::registers::{DMA_BASE, DMA_END, GENERAL_BASE},
    engine::{Cause, LogEntry, Tally},
    layout::OFFSET_MASK,
    observers::*,
};

/// Whoever follows the run.
#[derive(Default)]
pub(super) struct Observers {
    pub checker: Option<Checker>,
    pub profiler: Option<Profiler>,
    pub probe: Option<Box<dyn Probe>>,
}

impl Board {
    /// Starts the observers that `options` ask for.
    pub(super) fn start_observers(&mut self, options: &BoardOptions) -> Result<(), Error> {
        let run = &options.run;
        let checker = run.check.then(|| Checker::new(&self.memory, run)).transpose()?;
        let profiler = || Profiler::new(&self.memory, self.clock_mhz(), run);
        let profiler = run.profiles().then(profiler).transpose()?;
        let probe = options.trace_instructions.then(super::probe::instruction_printer);
        let is_observed = checker.is_some() || profiler.is_some() || probe.is_some();
        let observers = Observers { checker, profiler, probe };
        self.observers = is_observed.then(|| Box::new(observers.into()));
        Ok(())
    }

    /// Gives an event to every observer. With none, it costs one test.
    #[inline(always)]
    pub(super) fn emit(&self, event: impl Fn(&mut dyn CoreObserver)) {
        if self.observers.is_some() {
            std::hint::cold_path();
            self.dispatch(event);
        }
    }

    #[inline(never)]
    fn dispatch(&self, event: impl Fn(&mut dyn CoreObserver)) {
        let Some(observers) = &self.observers else { return };
        let Observers { checker, profiler, probe } = &mut *observers.borrow_mut();
        if let Some(checker) = checker {
            checker.clock(self.cycles());
            event(checker);
        }
        if let Some(profiler) = profiler {
            profiler.clock(self.cycles());
            event(profiler);
        }
        probe.iter_mut().for_each(|probe| event(&mut **probe));
    }

    /// The same for an event at a tile, which must follow what the tile's core has done until now.
    #[inline(always)]
    pub(super) fn emit_at(&self, node: usize, event: impl Fn(&mut dyn CoreObserver)) {
        self.hand_over_log(node, |entry| entry.began < self.scheduler.horizon(node));
        self.emit(event);
    }

    #[inline(always)]
    pub(super) fn emit_access(&self, kind: AccessKind, by: Origin, address: u32, len: usize) {
        if self.observers.is_some() {
            std::hint::cold_path();
            let Origin { agent, pc: location, cycle } = by;
            let access = Access { kind, agent, location, cycle, address, len: len as u32 };
            if self.keeps_logs() && !matches!(kind, AccessKind::Post) {
                self.prepare_checker(&access);
            }
            self.dispatch(|observer| observer.access(&access));
        }
    }

    /// Tells the checker what it must know of the tile that an access reaches.
    #[inline(never)]
    fn prepare_checker(&self, &Access { kind, agent, address, .. }: &Access<u32>) {
        let (tile, offset) = (self.layout.node(address >> 20), address & OFFSET_MASK);
        let Some(node) = tile.or(self.layout.flat.then_some(0)) else { return };
        self.hand_over_log(node, |entry| entry.began < self.scheduler.horizon(node));
        if offset >= GENERAL_BASE
            && !(DMA_BASE..DMA_END).contains(&offset)
            && matches!((tile, kind), (Some(_), AccessKind::Read))
            && self.tiles[node].core_state() != CoreState::Running
        {
            self.dispatch(|observer| observer.found_stopped(agent, node));
        }
    }

    #[inline(never)]
    pub(super) fn emit_stall(&self, node: usize, pc: u32, cause: Cause, cycles: Range<u64>) {
        let stall = self.stall_event(node, pc, cause, cycles);
        self.dispatch(|observer| observer.stall(stall.clone()));
    }

    /// A stall as observers are told it. [`Cause::Idle`] is kept for a program that sleeps.
    #[inline]
    fn stall_event(&self, node: usize, pc: u32, cause: Cause, cycles: Range<u64>) -> Stall<u32> {
        let tile = &self.tiles[node];
        let has_run = || tile.core.cpu.instructions != tile.instructions_at_reset;
        let (cause, location) = match cause {
            // The program counter has passed the IDLE.
            Cause::Idle if tile.halt.is_none() && has_run() => (cause as usize, pc.wrapping_sub(2)),
            Cause::Idle => (IDLE, pc),
            _ => (cause as usize, pc),
        };
        Stall { core: node, cause, location, cycles }
    }

    pub(super) fn emit_loading(&self, node: usize, program: &Program) {
        let tally = self.tally(node);
        self.emit_at(node, |observer| observer.loading(node, program, &tally));
    }

    /// Calls the checker, if there is one, for something that only it needs.
    pub(super) fn with_checker<T>(&self, call: impl FnOnce(&mut Checker) -> T) -> Option<T> {
        let mut observers = self.observers.as_ref()?.borrow_mut();
        let checker = observers.checker.as_mut()?;
        checker.clock(self.cycles());
        Some(call(checker))
    }

    /// The same for the profiler.
    pub(super) fn with_profiler<T>(&self, call: impl FnOnce(&mut Profiler) -> T) -> Option<T> {
        let mut observers = self.observers.as_ref()?.borrow_mut();
        let profiler = observers.profiler.as_mut()?;
        profiler.clock(self.cycles());
        Some(call(profiler))
    }

    /// Names the cycles from `start` until now on the profile's timeline. Phases must not overlap.
    pub fn name_phase(&mut self, name: &str, start: u64) {
        self.with_profiler(|profiler| profiler.phase(name, start));
    }

    /// Adds the findings and the profile to `record`.
    pub(super) fn record_observations(&self, record: &mut Record) {
        self.with_checker(|checker| record.findings.extend(checker.findings(self.tallies())));
        self.with_profiler(|profiler| profiler.fill_record(self.totals(), self.tallies(), record));
    }

    /// What the board has counted for the profile, apart from the tallies.
    pub(super) fn totals(&self) -> ChipTotals {
        let cpus = || self.tiles.iter().map(|tile| &tile.core.cpu);
        let cycles = cpus().map(|cpu| cpu.cycle).fold(self.cycles(), u64::max);
        let last_stall = |(node, tile): (usize, &super::Tile)| {
            let (pc, rest) = (tile.core.cpu.pc, tile.core.cpu.cycle..cycles);
            match tile.core_state() {
                CoreState::Polling | CoreState::Looping => {
                    self.stall_event(node, pc, Cause::Polling, rest)
                }
                CoreState::Idle => self.stall_event(node, pc, Cause::Idle, rest),
                _ => Stall { core: node, cause: IDLE, location: pc, cycles: rest },
            }
        };
        let link = |(network, from, to, load): (_, _, _, super::network::Load)| {
            let [from, to] = link_ends(&self.layout, from, to);
            Link::new(network, &from, &to, load.bytes, load.busy)
        };
        ChipTotals {
            cycles,
            last_stalls: self.tiles.iter().enumerate().map(last_stall).collect(),
            used_cores: cpus().filter(|cpu| cpu.instructions > 0).count(),
            links: self.network.mesh.traffic().into_iter().map(link).collect(),
            off_chip_peak: self.network.mesh.link.peak_rate(),
        }
    }

    pub(super) fn tallies(&self) -> impl Iterator<Item = Tally> {
        (0..self.tiles.len()).map(|node| self.tally(node))
    }

    /// Where the core's cycles have gone since its program was loaded, up to its own clock. That
    /// of an idle or parked core lags behind the board's.
    fn tally(&self, node: usize) -> Tally {
        let core = &self.tiles[node].core;
        let Some(mut tally) = core.tally.as_deref().cloned() else { return Tally::new(0) };
        core.code.add_counts(&mut tally);
        // These are left by instructions that were rolled back.
        tally.costs.retain(|_, cost| *cost != Default::default());
        tally
    }

    /// The global address of a place in a node.
    #[inline]
    pub(super) fn address_of(&self, node: usize, offset: u32) -> u32 {
        self.tiles[node].core.cpu.id << 20 | offset
    }

    /// An access that `agent` makes now.
    pub(super) fn origin(&self, agent: Agent) -> Origin {
        Origin { agent, pc: 0, cycle: self.cycles() }
    }

    /// Runs `work`, whose calls of `read` and `write` are `agent`'s and not the host's.
    pub(super) fn acting_as<T>(&mut self, agent: Agent, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.caller, agent);
        let result = work(self);
        self.caller = before;
        result
    }

    #[inline]
    pub(super) fn keeps_logs(&self) -> bool {
        !self.entries_handed_over.is_empty()
    }

    /// Gives the checker the next entries of a core's log, for as long as they have `passed`.
    ///
    /// This happens only at events and at fixed cycles, so the checker sees all entries and events
    /// in one order, however far the cores have run.
    #[inline(always)]
    pub(super) fn hand_over_log(&self, node: usize, passed: impl Fn(&LogEntry) -> bool) {
        if self.keeps_logs() {
            self.hand_over(node, passed);
        }
    }

    #[inline(never)]
    fn hand_over(&self, node: usize, passed: impl Fn(&LogEntry) -> bool) {
        let (log, done) = (&self.tiles[node].core.log, &self.entries_handed_over[node]);
        let rest = log.as_ref().and_then(|log| log.get(done.get()..)).unwrap_or_default();
        if let count @ 1.. = rest.partition_point(passed) {
            done.set(done.get() + count);
            self.with_checker(|checker| checker.executed(node, &rest[..count]));
        }
    }

    /// Gives the checker the rest of every core's log. No core may be ahead.
    pub(super) fn hand_over_logs(&mut self) {
        for node in 0..self.entries_handed_over.len() {
            if self.tiles[node].core.log.as_ref().is_some_and(|log| !log.is_empty()) {
                self.hand_over(node, |_| true);
                self.tiles[node].core.log.iter_mut().for_each(Vec::clear);
                self.entries_handed_over[node].set(0);
            }
        }
    }

    /// Reads memory at a global address without any effect. False if it is not all one memory.
    pub(super) fn peek(&self, address: u32, bytes: &mut [u8]) -> bool {
        self.memory.peek(address, bytes)
    }

    pub(super) fn program(&self, node: usize) -> Option<&Program> {
        self.tiles[node].program.as_ref()
    }
}
