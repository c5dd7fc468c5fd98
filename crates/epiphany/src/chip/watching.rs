//! The board's side of being watched: telling of events, and a view that disturbs nothing.

use std::cell::RefCell;

use super::Board;
use crate::{
    Program,
    engine::{Core, Tally},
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

    #[inline]
    pub(super) fn emit(&self, event: Event) {
        if self.watchers.is_some() {
            self.tell_watchers(event);
        }
    }

    // The watched paths stay out of line, so that they cost an unwatched run only their test.
    #[cold]
    fn tell_watchers(&self, event: Event) {
        if let Some(watchers) = &self.watchers {
            watchers.borrow_mut().event(self, &event);
        }
    }

    /// The global address of a place in a node.
    #[inline]
    pub(super) fn address_of(&self, node: usize, offset: u32) -> u32 {
        self.nodes[node].core.cpu.id << 20 | offset
    }

    /// An access that `agent` makes now.
    pub(super) fn origin(&self, agent: Agent) -> Origin {
        Origin { agent, pc: 0, cycle: self.now }
    }

    /// Runs `work`, whose calls of `read` and `write` are `agent`'s and not the host's.
    pub(super) fn acting_as<T>(&mut self, agent: Agent, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.caller, agent);
        let result = work(self);
        self.caller = before;
        result
    }

    /// Hands over the steps that the core of `node` has just made.
    pub(super) fn hand_over_log(&mut self, node: usize) {
        if let (Some(watchers), Some(log)) = (&self.watchers, &self.engine.log) {
            watchers.borrow_mut().steps(self, node, log);
        }
        self.engine.log.iter_mut().for_each(Vec::clear);
    }

    #[inline]
    pub(super) fn probe_pauses_before(&self, node: usize) -> bool {
        self.watchers.is_some() && self.ask_probe(node)
    }

    #[cold]
    fn ask_probe(&self, node: usize) -> bool {
        self.watchers.as_ref().is_some_and(|watchers| {
            watchers.borrow_mut().probe.as_mut().is_some_and(|probe| probe.turn(self, node))
        })
    }

    /// Gives the probe its pause. If that ends the run, it is asked nothing more.
    pub(super) fn pause(&mut self) {
        let Some(watchers) = self.watchers.as_mut().map(|watchers| watchers.get_mut()) else {
            return;
        };
        let Some(mut probe) = watchers.probe.take() else {
            return;
        };
        match probe.paused(self) {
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
                self.nodes[node].core.view.local.read(offset, bytes)
            }
            Some(Place::External) => self.external.read(address, bytes),
            _ => return false,
        }
        true
    }

    pub(crate) fn core(&self, node: usize) -> &Core {
        &self.nodes[node].core
    }

    pub(crate) fn program(&self, node: usize) -> Option<&Program> {
        self.nodes[node].program.as_ref()
    }

    /// Where the core's cycles have gone since its program was loaded, up to its own clock. That
    /// of an idle or parked core lags behind the board's.
    pub(crate) fn tally(&self, node: usize) -> Option<Tally> {
        let core = &self.nodes[node].core;
        let mut tally = Tally::clone(core.tally.as_ref()?);
        core.code.add_counts(&mut tally);
        Some(tally)
    }
}
