//! The scheduler: it decides what the board does next.
//!
//! # The invariant
//!
//! **Every event finds each tile that it touches exactly as the [`reference`] would have it at that
//! moment.** The reference takes one event at a time, in the order of their [`Moment`]s. So output,
//! timers, cycles, findings and profiles do not depend on the window, the engine or the threads.
//!
//! # Why running ahead keeps it
//!
//! Messages, DMA and cores' requests are taken in order, by the reference's own code. Only
//! the instructions between a core's requests run early, in *slices*, each from a checkpoint.
//!
//! 1. Nothing that a slice does leaves its tile. Its stores to other cores wait in the outbox until
//!    their moment, and anything else that reaches further ends the slice as a request. So no
//!    message is ever taken back, and a tile that is running a slice needs no lock. The checker is
//!    given a step only once the step's moment has passed. It also reads code, so a checked slice
//!    ends before it stores to code.
//! 2. A slice is a function of its checkpoint and of the words that it reads. Each word that it
//!    reads or writes gets the slice's stamp, and each word that it replaces goes to the undo log.
//!    Translated code is covered by its marks. Whether and when a core parks depends on the same
//!    things, because a trial run stamps what it reads too.
//! 3. A write from outside to a word that no unfinished slice has stamped commutes with those
//!    slices, and so does a read of a word that they have not stored to. Such an access goes ahead.
//!    A slice that keeps no stamps counts as having used every word.
//! 4. Any other event that touches the tile first *settles* it: the tile goes back to its
//!    checkpoint, and runs again up to the event's moment. By 2 and 3 it repeats itself, so the
//!    stores that have left already are the ones that it makes again, and it drops them.
//! 5. Two bits of STATUS are looked at by other tiles without settling: whether the core is idle,
//!    and whether it is at a WAND barrier. A slice ends when either changes, so its checkpoint says
//!    what they are throughout.
//! 6. No slice passes the end of the call that runs the board, and a call that ends early settles
//!    every tile. So the host and the debugger see only settled tiles. While a host may use the
//!    cores' memory in the midst of such a call, the reference runs.
//!
//! The lengths of slices, and which thread runs them, appear nowhere in this argument. The one other
//! shortcut puts off items of DMA, and [`bursts`](super::bursts) argues for it.

mod agenda;
mod ahead;
mod governor;
mod pool;
mod probed;
mod reference;
mod window;

use agenda::Agenda;
pub(super) use agenda::{END_OF_TIME, Kind, Moment};
use ahead::Batches;
use corefield_fabric::interrupt;
use window::Window;

use super::{Activity, Board, NEVER, tile::Tile};
use crate::Error;

pub(super) struct Scheduler {
    /// The moment of the present event. All earlier ones have happened.
    present: Moment,
    /// The cycle at whose start the present stretch of the run ends.
    end: u64,
    /// Whether `end` has been brought forward, so that tiles may have run past it.
    pub is_cut_short: bool,
    cores: Agenda,
    channels: Agenda,
    /// The most cycles of a slice. With 1, the reference runs.
    longest_slice: u64,
    windows: Vec<Window>,
    batches: Batches,
    /// Whether a host may be using the cores' memory while the board runs.
    pub is_exposed: bool,
}

impl Scheduler {
    pub fn new(nodes: usize, longest_slice: u64, threads: usize) -> Self {
        Self {
            present: Moment::start_of(0),
            end: 0,
            is_cut_short: false,
            cores: Agenda::new(Kind::Core, nodes),
            channels: Agenda::new(Kind::Dma, nodes),
            longest_slice,
            windows: vec![Window::default(); nodes],
            batches: Batches::new(nodes, threads),
            is_exposed: false,
        }
    }

    #[inline]
    pub fn runs_ahead(&self) -> bool {
        self.longest_slice > 1 && !self.is_exposed
    }

    pub fn present(&self) -> Moment {
        self.present
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.present.cycle()
    }

    /// The first cycle whose instructions the core of `node` has yet to begin, in the reference.
    #[inline]
    pub fn horizon(&self, node: usize) -> u64 {
        self.present.horizon(node)
    }

    /// The first cycle in which a message that is sent now can arrive.
    #[inline]
    pub fn earliest_arrival(&self) -> u64 {
        self.now() + u64::from(self.present.kind() != Kind::Arrival)
    }

    /// Lets time pass until the start of `cycle`, before which nothing may be due.
    pub fn skip_to(&mut self, cycle: u64) {
        self.present = self.present.max(Moment::start_of(cycle));
    }

    /// Ends the present stretch with this cycle.
    pub fn cut_short(&mut self) {
        (self.end, self.is_cut_short) = (self.end.min(self.now() + 1), true);
    }

    /// Notes when the core of `tile` next acts. Call it after any change to the core.
    #[inline]
    pub fn reschedule_core(&mut self, tile: &Tile) {
        self.cores.set(tile.node, tile.core_time().max(self.horizon(tile.node)));
    }

    /// The same for its DMA.
    #[inline(always)]
    pub fn reschedule_dma(&mut self, tile: &Tile) {
        self.channels.set(tile.node, tile.dma[0].time.min(tile.dma[1].time));
    }
}

impl Board {
    /// Takes all events before the start of cycle `end`, and leaves every tile settled.
    pub(super) fn take_events(&mut self, end: u64) -> Result<Activity, Error> {
        self.scheduler.end = end;
        let outcome = match () {
            () if self.has_probe() => self.run_probed(end),
            () if !self.scheduler.runs_ahead() => self.run_reference(),
            () => self.run_ahead::<false>().map(drop),
        };
        if self.scheduler.is_cut_short && outcome.is_ok() {
            self.scheduler.skip_to(self.scheduler.end);
            self.settle_all();
        }
        let next = self.next_moment();
        if outcome.is_err() {
            self.settle_all();
        } else if next == Moment::NEVER {
            self.tiles.iter_mut().for_each(Tile::commit);
        }
        outcome.map(|()| if next == Moment::NEVER { Activity::Quiet } else { Activity::Running })
    }

    /// The moment of the next event.
    #[inline]
    pub(super) fn next_moment(&self) -> Moment {
        self.next_besides_cores().min(self.scheduler.cores.first())
    }

    #[inline]
    fn next_besides_cores(&self) -> Moment {
        Moment::start_of(self.network.in_flight.next_arrival()).min(self.scheduler.channels.first())
    }

    /// The first cycle in which something else comes before the core of `node`.
    #[inline]
    fn alone_until(&self, node: usize) -> u64 {
        let other = self.next_besides_cores().min(self.scheduler.cores.first_except(node));
        if other == Moment::NEVER { NEVER } else { other.horizon(node) }
    }

    /// Goes on to the next event, if it is within the stretch. Ctrl-C takes effect between cycles.
    #[inline(always)]
    fn next_event(&mut self) -> Result<Option<Moment>, Error> {
        let next = self.next_moment();
        if next.cycle() >= self.scheduler.end {
            return Ok(None);
        }
        if interrupt::requested() && next.cycle() > self.scheduler.now() && !self.is_debugged() {
            return Err(self.interrupted(next.cycle()));
        }
        debug_assert!(next >= self.scheduler.present);
        self.scheduler.present = next;
        Ok(Some(next))
    }

    #[cold]
    fn interrupted(&mut self, cycle: u64) -> Error {
        self.scheduler.skip_to(cycle);
        self.settle_all();
        Error::new(
            "interrupted",
            format!("interrupted at cycle {cycle}\n{}", self.describe_cores()),
        )
    }

    /// Rolls the tile of `node` back to the present, if it has run past it.
    #[inline]
    pub(super) fn settle(&mut self, node: usize) {
        self.end_bursts(node);
        let horizon = self.scheduler.horizon(node);
        if self.tiles[node].is_ahead(horizon) {
            self.roll_back(node, horizon);
        }
    }

    /// Has the core of `node`, which is ahead, run again from its checkpoint up to cycle `until`.
    #[inline(never)]
    fn roll_back(&mut self, node: usize, until: u64) {
        let (tile, horizon) = (&mut self.tiles[node], self.scheduler.horizon(node));
        tile.roll_back(&mut self.engine, horizon, until);
        self.scheduler.windows[node].rolled_back(horizon);
        self.scheduler.reschedule_core(tile);
    }

    fn settle_all(&mut self) {
        (0..self.tiles.len()).for_each(|node| self.settle(node));
    }

    #[inline]
    pub(super) fn reschedule_core(&mut self, node: usize) {
        self.scheduler.reschedule_core(&self.tiles[node]);
    }
}
