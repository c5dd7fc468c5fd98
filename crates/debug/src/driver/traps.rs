//! The breakpoints and watchpoints, armed for the programs that are loaded.

use std::collections::BTreeMap;

use corefield_epiphany::{Program, debug::Access};
use rustc_hash::FxHashMap;

use super::{Position, watches::Watches};
use crate::{
    Result,
    breakpoints::{Breakpoint, Location, Target},
    refuse,
    statements::Statement,
    stop::{Hit, Reason, Stop},
    view::View,
};

/// Enough bits for each instruction of a core's memory to have its own.
const FILTER_WORDS: usize = 256;

/// One instruction of one breakpoint.
struct Site {
    id: u32,
    /// `None` if it is an address in any program.
    program: Option<Program>,
    statement: Option<Statement>,
}

pub struct Traps {
    pub all: BTreeMap<u32, Breakpoint>,
    /// Whether they must be armed again before the run goes on.
    pub is_stale: bool,
    last_id: u32,
    enabled: usize,
    sites: FxHashMap<u32, Vec<Site>>,
    /// A bit for each address that may be in `sites`.
    filter: [u64; FILTER_WORDS],
    watches: Watches,
}

impl Default for Traps {
    fn default() -> Self {
        Self {
            all: BTreeMap::new(),
            is_stale: false,
            last_id: 0,
            enabled: 0,
            sites: FxHashMap::default(),
            filter: [0; FILTER_WORDS],
            watches: Watches::default(),
        }
    }
}

fn filter_bit(pc: u32) -> (usize, u64) {
    ((pc >> 7) as usize % FILTER_WORDS, 1 << (pc >> 1 & 63))
}

impl Traps {
    pub fn add(&mut self, breakpoint: Breakpoint) -> u32 {
        self.last_id += 1;
        self.all.insert(self.last_id, breakpoint);
        self.changed();
        self.last_id
    }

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

    /// Whether it is not enough to look at the instructions at [`Traps::addresses`].
    pub fn needs_every_point(&self) -> bool {
        self.is_any_enabled() && (self.is_stale || self.is_watching())
    }

    /// The addresses of the breakpoints.
    pub fn addresses(&self) -> Vec<u32> {
        self.sites.keys().copied().collect()
    }

    pub fn disarm(&mut self) {
        (self.watches, self.is_stale) = (Watches::default(), true);
    }

    /// Finds the breakpoints' instructions and reads the watched memory, if that is needed.
    pub fn arm(&mut self, view: View) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        self.sites.clear();
        for (&id, breakpoint) in self.all.iter().filter(|(_, it)| it.is_enabled) {
            let mut add = |pc, program, statement| {
                let sites: &mut Vec<Site> = self.sites.entry(pc).or_default();
                sites.push(Site { id, program, statement });
            };
            if let Target::Code(Location::Address(pc)) = breakpoint.target {
                add(pc, None, None);
                continue;
            }
            for (core, pc, statement) in breakpoint.sites(view) {
                add(pc, view.board.program(core).cloned(), statement);
            }
        }
        self.filter = [0; FILTER_WORDS];
        for (word, bit) in self.sites.keys().map(|&pc| filter_bit(pc)) {
            self.filter[word] |= bit;
        }
        self.watches = Watches::new(&self.all, view);
    }

    #[inline]
    pub fn may_break_at(&self, pc: u32) -> bool {
        let (word, bit) = filter_bit(pc);
        self.filter[word] & bit != 0
    }

    /// The stop for the breakpoints at the next instruction of `core`, if it has any.
    pub fn hits_at(&self, view: View, core: u32) -> Option<Stop> {
        let (mut stop, program) = (Stop::new(Reason::Hit, Some(core)), view.board.program(core));
        for site in self.sites.get(&view.board.progress(core).pc)? {
            let is_here =
                site.program.as_ref().is_none_or(|it| program.is_some_and(|own| own.is_same(it)));
            let is_new = stop.hits.iter().all(|hit| hit.id != site.id);
            let mut view = view;
            view.focus = site.statement.as_ref().map(|statement| (core, statement));
            if let Some(breakpoint) = self.all.get(&site.id)
                && (is_here && is_new && breakpoint.is_for(core))
                && let Some(note) = passes(breakpoint, view, core)
            {
                let text = format!("Breakpoint {}{note}", site.id);
                stop.hits.push(Hit { id: site.id, text, watched: None });
                stop.statement = stop.statement.or(site.statement.clone());
            }
        }
        (!stop.hits.is_empty()).then_some(stop)
    }

    #[inline]
    pub fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }

    /// Notes an access that follows the point at `position`. Says whether it is to watched memory.
    #[inline]
    pub(super) fn touch(&mut self, access: Access, position: Position) -> bool {
        self.watches.touch(access, position)
    }

    /// Notes that the host may have written any watched memory.
    pub(super) fn touch_all(&mut self, position: Position) -> bool {
        self.watches.touch_all(position)
    }

    /// The stop for the accesses that have taken effect, if any counts, and the point before them.
    pub(super) fn settle(&mut self, view: View) -> Option<(Position, Stop)> {
        self.watches.settle(&self.all, view)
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
