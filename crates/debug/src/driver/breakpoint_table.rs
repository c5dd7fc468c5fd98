//! The breakpoints and watchpoints, armed for the programs that are loaded.

use std::{collections::BTreeMap, sync::Arc};

use corefield_program::Image;
use rustc_hash::FxHashMap;

use super::watches::Watches;
use crate::{
    Result,
    breakpoints::{BreakOn, Breakpoint, Location},
    refuse,
    statements::Statement,
    stop::{Hit, Reason, Stop},
    view::View,
};

/// Enough bits for each instruction of a core's memory to have its own.
const FILTER_WORDS: usize = 256;

/// One instruction of one breakpoint.
struct ResolvedLocation {
    id: u32,
    /// `None` if it is an address in any program.
    program: Option<Arc<Image>>,
    statement: Option<Statement>,
}

#[derive(Default)]
pub struct BreakpointTable {
    pub all: BTreeMap<u32, Breakpoint>,
    /// Whether they must be armed again before the run goes on.
    pub is_stale: bool,
    last_id: u32,
    enabled: usize,
    by_address: FxHashMap<u32, Vec<ResolvedLocation>>,
    /// A bit for each address that may be in `by_address`. It is empty until they are armed.
    filter: Vec<u64>,
    pub watches: Watches,
}

fn filter_bit(pc: u32) -> (usize, u64) {
    ((pc >> 7) as usize % FILTER_WORDS, 1 << (pc >> 1 & 63))
}

impl BreakpointTable {
    /// Sets a breakpoint or watchpoint, and returns its number.
    pub fn add(&mut self, breakpoint: Breakpoint) -> u32 {
        self.last_id += 1;
        self.all.insert(self.last_id, breakpoint);
        self.changed();
        self.last_id
    }

    /// Changes the breakpoint with this number, which is deleted unless `change` returns true.
    pub fn change(&mut self, id: u32, change: impl FnOnce(&mut Breakpoint) -> bool) -> Result {
        let Some(breakpoint) = self.all.get_mut(&id) else {
            refuse!("there is no breakpoint {id}")
        };
        if !change(breakpoint) {
            self.all.remove(&id);
        }
        self.changed();
        Ok(())
    }

    fn changed(&mut self) {
        self.enabled = self.all.values().filter(|it| it.is_enabled).count();
        self.is_stale = true;
    }

    /// Counts the hits of a stop, and deletes the temporary breakpoints among them.
    pub fn count(&mut self, hits: &[Hit]) {
        for hit in hits {
            // One that was deleted during a replay has nothing to count.
            let _ = self.change(hit.id, |breakpoint| {
                breakpoint.hits = breakpoint.hits.saturating_add(1);
                !breakpoint.is_temporary
            });
        }
    }

    pub fn is_any_enabled(&self) -> bool {
        self.enabled > 0
    }

    /// Whether it is not enough to look at the instructions at [`BreakpointTable::addresses`].
    pub fn needs_every_point(&self) -> bool {
        self.is_any_enabled() && (self.is_stale || self.is_watching())
    }

    /// The addresses of the breakpoints.
    pub fn addresses(&self) -> Vec<u32> {
        self.by_address.keys().copied().collect()
    }

    pub fn disarm(&mut self) {
        (self.watches, self.is_stale) = (Watches::default(), true);
    }

    /// Finds the breakpoints' instructions and reads the watched memory, if that is needed.
    pub fn arm(&mut self, view: View) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        self.by_address.clear();
        for (&id, breakpoint) in self.all.iter().filter(|(_, it)| it.is_enabled) {
            let mut add = |pc, program, statement| {
                let places: &mut Vec<ResolvedLocation> = self.by_address.entry(pc).or_default();
                places.push(ResolvedLocation { id, program, statement });
            };
            if let BreakOn::Code(Location::Address(pc)) = breakpoint.target {
                add(pc, None, None);
                continue;
            }
            for (core, pc, statement) in breakpoint.resolve(view) {
                add(pc, view.target.image(core).cloned(), statement);
            }
        }
        self.filter = vec![0; FILTER_WORDS];
        for (word, bit) in self.by_address.keys().map(|&pc| filter_bit(pc)) {
            self.filter[word] |= bit;
        }
        self.watches = Watches::new(&self.all, view);
    }

    #[inline]
    pub fn may_break_at(&self, pc: u32) -> bool {
        let (word, bit) = filter_bit(pc);
        self.filter.get(word).is_some_and(|bits| bits & bit != 0)
    }

    /// The stop for the breakpoints at the next instruction of `core`, if it has any.
    pub fn hits_at(&self, view: View, core: u32) -> Option<Stop> {
        let (mut stop, program) = (Stop::new(Reason::Hit, Some(core)), view.target.image(core));
        for place in self.by_address.get(&view.target.progress(core).pc)? {
            let is_here = place
                .program
                .as_ref()
                .is_none_or(|it| program.is_some_and(|own| Arc::ptr_eq(own, it)));
            let is_new = stop.hits.iter().all(|hit| hit.id != place.id);
            let mut view = view;
            view.focus = place.statement.as_ref().map(|statement| (core, statement));
            if let Some(breakpoint) = self.all.get(&place.id)
                && (is_here && is_new && breakpoint.is_for(core))
                && let Some(note) = passes(breakpoint, view, core)
            {
                let text = format!("Breakpoint {}{note}", place.id);
                stop.hits.push(Hit { id: place.id, text, watched: None });
                stop.statement = stop.statement.or(place.statement.clone());
            }
        }
        (!stop.hits.is_empty()).then_some(stop)
    }

    #[inline]
    pub fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }
}

/// Tests a breakpoint's condition on `core`. If that holds or fails, gives a note for the user.
pub fn passes(breakpoint: &Breakpoint, view: View, core: u32) -> Option<String> {
    let Some(condition) = &breakpoint.condition else { return Some(String::new()) };
    let value = view.frame(core, 0).and_then(|frame| view.evaluate(condition, &frame));
    match value.and_then(|value| value.is_true(view)) {
        Ok(holds) => holds.then(String::new),
        Err(error) => Some(format!(" (its condition failed: {error})")),
    }
}
