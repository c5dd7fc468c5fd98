//! The board's side of being watched: telling of events, and a view that disturbs nothing.

use std::cell::RefCell;

use super::{
    Board,
    network::Carried,
    schedule::{Kind, Moment},
};
use crate::{
    Program,
    engine::{Core, Limits, Step, Tally},
    layout::Place,
    watch::{Agent, Event, Origin, Probe},
};

impl Board {
    /// Names the cycles from `start` until now on the profile's timeline. Phases must not overlap.
    pub fn name_phase(&mut self, name: &str, start: u64) {
        let (end, watchers) = (self.cycles(), self.watchers.as_deref_mut().map(RefCell::get_mut));
        if let Some(profiler) = watchers.and_then(|watchers| watchers.profiler.as_mut()) {
            profiler.phase(name, start..end);
        }
    }

    #[inline(always)]
    pub(super) fn emit(&self, event: Event) {
        if self.watchers.is_some() {
            self.tell_watchers(event);
        }
    }

    // The watched paths stay out of line, so that they cost an unwatched run only their test.
    #[cold]
    fn tell_watchers(&self, event: Event) {
        if self.keeps_logs()
            && let Some(node) = self.concerned(&event)
        {
            let horizon = self.scheduler.horizon(node);
            self.hand_over_steps(node, |step| step.began < horizon);
        }
        if let Some(watchers) = &self.watchers {
            watchers.borrow_mut().event(self, &event);
        }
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

    /// The node whose earlier steps the checker must have seen before `event`.
    fn concerned(&self, event: &Event) -> Option<usize> {
        match *event {
            Event::Read { address, .. } | Event::Write { address, .. } => {
                self.layout.node(address >> 20).or(self.layout.flat.then_some(0))
            }
            Event::Latched { node, .. } | Event::Reset { node } | Event::Loading { node } => {
                Some(node)
            }
            _ => None,
        }
    }

    #[inline]
    pub(super) fn keeps_logs(&self) -> bool {
        !self.steps_handed_over.is_empty()
    }

    /// Gives the checker the next steps of a core, for as long as they have `passed`.
    ///
    /// This happens only at events and at fixed cycles, so the checker sees all steps and events in
    /// one order, however far the cores have run.
    #[inline(always)]
    pub(super) fn hand_over_steps(&self, node: usize, passed: impl Fn(&Step) -> bool) {
        if self.keeps_logs() {
            self.hand_over(node, passed);
        }
    }

    #[inline(never)]
    fn hand_over(&self, node: usize, passed: impl Fn(&Step) -> bool) {
        if let (Some(watchers), Some(log)) = (&self.watchers, &self.tiles[node].core.log) {
            let done = &self.steps_handed_over[node];
            let rest = log.get(done.get()..).unwrap_or_default();
            let steps = &rest[..rest.partition_point(passed)];
            done.set(done.get() + steps.len());
            watchers.borrow_mut().steps(self, node, steps);
        }
    }

    /// Gives the checker the rest of every core's steps. No core may be ahead.
    pub(super) fn hand_over_logs(&mut self) {
        for node in 0..self.steps_handed_over.len() {
            if self.tiles[node].core.log.as_ref().is_some_and(|log| !log.is_empty()) {
                self.hand_over_steps(node, |_| true);
                self.tiles[node].core.log.iter_mut().for_each(Vec::clear);
                self.steps_handed_over[node].set(0);
            }
        }
    }

    /// Runs a settled core on its own memory, under the eyes of the probe if that is looking.
    #[inline]
    pub(super) fn execute(&mut self, node: usize, limits: Limits) {
        while self.ending.is_none() {
            let watchers = self.watchers.as_mut().filter(|_| self.is_stepping);
            let probe = watchers.and_then(|watchers| watchers.get_mut().probe.as_deref_mut());
            let probe = probe.filter(|probe| probe.sees_instructions());
            if !self.tiles[node].run(&mut self.engine, limits, probe) {
                return;
            }
            self.pause();
            // The pause may have halted or reset the core.
            let tile = &self.tiles[node];
            if tile.halt.is_some() || !matches!(tile.state, super::tile::State::Ready) {
                return;
            }
        }
    }

    fn with_probe<T>(&self, ask: impl FnOnce(&mut dyn Probe) -> T) -> Option<T> {
        Some(ask(self.watchers.as_ref()?.borrow_mut().probe.as_deref_mut()?))
    }

    pub(super) fn has_probe(&self) -> bool {
        self.with_probe(|_| ()).is_some()
    }

    /// The first cycle that the probe wants to look at.
    pub(super) fn probe_looks_from(&self) -> u64 {
        self.with_probe(|probe| probe.looks_from()).unwrap_or(u64::MAX)
    }

    pub(super) fn probe_pauses_before(&self, moment: Moment) -> bool {
        let core = (moment.kind() == Kind::Core).then(|| moment.node());
        self.with_probe(|probe| probe.turn(self, core)) == Some(true)
    }

    pub(super) fn flush_probe(&self) {
        self.with_probe(|probe| probe.flush());
    }

    /// The links that have been used, if the run is profiled.
    pub(crate) fn mesh_traffic(&self) -> Vec<Carried> {
        self.network.mesh.traffic()
    }

    /// The off-chip link's bytes in both directions, its busy cycles, and its most bytes a cycle.
    pub(crate) fn link_traffic(&self) -> (u64, u64, f64) {
        self.network.mesh.link_traffic()
    }

    /// Gives the probe its pause. If that ends the run, it is asked nothing more.
    pub(super) fn pause(&mut self) {
        let Some(watchers) = self.watchers.as_mut().map(|watchers| watchers.get_mut()) else {
            return;
        };
        let Some(mut probe) = watchers.probe.take() else {
            return;
        };
        let was_stepping = std::mem::take(&mut self.is_stepping);
        let outcome = probe.paused(self);
        self.is_stepping = was_stepping;
        match outcome {
            Ok(()) => self.set_probe(probe),
            Err(error) => self.ending = Some(error),
        }
    }

    pub(crate) fn set_probe(&mut self, probe: Box<dyn Probe>) {
        self.watchers.get_or_insert_with(|| Box::new(RefCell::default())).get_mut().probe =
            Some(probe);
    }

    /// Reads memory at a global address without any effect. False if it is not all one memory.
    pub(crate) fn peek(&self, address: u32, bytes: &mut [u8]) -> bool {
        match self.layout.place(address, bytes.len()) {
            Some(Place::Sram { node, offset }) => {
                self.tiles[node].core.view.local.read(offset, bytes)
            }
            Some(Place::External) => self.external.read(address, bytes),
            _ => return false,
        }
        true
    }

    pub(crate) fn core(&self, node: usize) -> &Core {
        &self.tiles[node].core
    }

    pub(crate) fn program(&self, node: usize) -> Option<&Program> {
        self.tiles[node].program.as_ref()
    }

    /// Where the core's cycles have gone since its program was loaded, up to its own clock. That
    /// of an idle or parked core lags behind the board's.
    pub(crate) fn tally(&self, node: usize) -> Option<Tally> {
        let core = &self.tiles[node].core;
        let mut tally = Tally::clone(core.tally.as_ref()?);
        core.code.add_counts(&mut tally);
        // These are left by instructions that were rolled back.
        tally.costs.retain(|_, cost| *cost != Default::default());
        Some(tally)
    }
}
