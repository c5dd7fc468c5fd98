//! Happens-before: what each actor knows of the others, now and in the past.

use super::{Actor, At, clock::Clock};

/// Ticks in a cycle, so that several accesses in one cycle still have an order.
const TICK_SHIFT: u32 = 2;
/// Later cycles count as this one, which leaves a stamp room for the accesses that follow.
const MAX_CYCLE: u64 = 1 << 45;
const TICK_BITS: u32 = 48;
const ACTOR_SHIFT: u32 = 50;
const MAX_ACTORS: usize = (1 << (64 - ACTOR_SHIFT)) - 1;

/// An actor and a tick of its clock: FastTrack's epoch. Zero is nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp(u64);

impl Stamp {
    /// The next access must not take the short way past this stamp.
    pub const CAREFUL: u64 = 1 << (TICK_BITS + 1);
    /// In a cell's place for a read: this is only a copy of the write.
    pub const ECHO: u64 = 1 << TICK_BITS;

    pub fn actor(self) -> Actor {
        Actor((self.0 >> ACTOR_SHIFT) as u16)
    }

    pub fn tick(self) -> u64 {
        self.0 & ((1 << TICK_BITS) - 1)
    }

    pub fn cycle(self) -> u64 {
        self.tick() >> TICK_SHIFT
    }

    pub fn is_nobody(self) -> bool {
        self.actor().0 == 0
    }

    #[inline(always)]
    pub fn with(self, flag: u64) -> Self {
        Self(self.0 | flag)
    }

    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    /// Whether this is by the actor of `other`, and needs no care.
    #[inline(always)]
    pub fn is_plainly_like(self, other: Self) -> bool {
        (self.0 ^ other.0) < Self::CAREFUL
    }
}

/// A way through the interconnect that keeps its writes in order. The chip numbers them, densely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route(pub u32);

/// All that happened before some moment of an actor. Whoever acquires it comes after that too.
#[derive(Clone, Debug, Default)]
pub struct Signal {
    /// For each actor, the tick up to which its accesses were issued.
    issued: Clock,
    /// For each actor, the tick up to which all its writes have arrived.
    settled: Clock,
    /// For each route, the tick up to which its writes have arrived.
    arrived: Clock,
}

impl Signal {
    /// Adds all that `other` tells.
    pub fn join(&mut self, other: &Self) {
        self.issued.join(&other.issued);
        self.settled.join(&other.settled);
        self.arrived.join(&other.arrived);
    }

    /// The same, with every write in it taken to have arrived, as at a barrier.
    #[must_use]
    pub fn settled(self) -> Self {
        Self { settled: self.issued.clone(), issued: self.issued, arrived: Clock::default() }
    }

    /// Whether it tells of the access `at`.
    pub fn knows(&self, at: At) -> bool {
        self.issued.get(at.actor.index()) >= at.cycle.min(MAX_CYCLE) << TICK_SHIFT
    }

    /// Whether it tells of the access `at`, and no barrier has come since.
    pub fn has_news_of(&self, at: At) -> bool {
        self.knows(at) && self.settled.get(at.actor.index()) < at.cycle.min(MAX_CYCLE) << TICK_SHIFT
    }

    /// Whether it tells of anything that `actor` has done since the last barrier.
    pub fn has_news_from(&self, actor: Actor) -> bool {
        self.issued.get(actor.index()) > self.settled.get(actor.index())
    }

    pub(super) fn follows(&self, stamp: Stamp) -> bool {
        self.issued.get(stamp.actor().index()) >= stamp.tick()
    }

    pub(super) fn has_arrived(&self, stamp: Stamp, route: Route) -> bool {
        self.arrived.get(route.0 as usize) >= stamp.tick()
            || self.settled.get(stamp.actor().index()) >= stamp.tick()
    }

    /// Adds that the access `stamp` was seen to take effect.
    pub(super) fn see(&mut self, stamp: Stamp, route: Option<Route>) {
        self.issued.raise(stamp.actor().index(), stamp.tick());
        route.inspect(|route| self.arrived.raise(route.0 as usize, stamp.tick()));
    }
}

#[derive(Default)]
struct Knowledge {
    now: Signal,
    /// What the actor knew earlier, each with the last tick at which it held.
    past: Vec<(u64, Signal)>,
}

/// The clocks of all actors.
#[derive(Default)]
pub(super) struct Order {
    /// Each actor's latest stamp.
    stamps: Vec<Stamp>,
    knowledge: Vec<Knowledge>,
    /// The length of all the pasts together.
    pub remembered: usize,
}

impl Order {
    pub fn add_actor(&mut self) -> Actor {
        assert!(self.stamps.len() < MAX_ACTORS, "the checker follows at most {MAX_ACTORS} actors");
        let actor = Actor(self.stamps.len() as u16 + 1);
        self.stamps.push(Stamp(u64::from(actor.0) << ACTOR_SHIFT));
        self.knowledge.push(Knowledge::default());
        actor
    }

    pub fn actors(&self) -> usize {
        self.stamps.len()
    }

    /// A stamp later than all the actor's others, and in `cycle` if that can be.
    #[inline(always)]
    pub fn stamp(&mut self, actor: Actor, cycle: u64) -> Stamp {
        let timed = u64::from(actor.0) << ACTOR_SHIFT | cycle.min(MAX_CYCLE) << TICK_SHIFT;
        let latest = &mut self.stamps[actor.index()];
        latest.0 = timed.max(latest.0 + 1);
        *latest
    }

    /// The stamp of `cycle`, even if the actor has later ones.
    pub fn stamp_exactly(&mut self, actor: Actor, cycle: u64) -> Stamp {
        let stamp = Stamp(u64::from(actor.0) << ACTOR_SHIFT | cycle.min(MAX_CYCLE) << TICK_SHIFT);
        let latest = &mut self.stamps[actor.index()];
        latest.0 = latest.0.max(stamp.0);
        stamp
    }

    pub fn latest(&self, actor: Actor) -> Stamp {
        self.stamps[actor.index()]
    }

    /// What the actor of `stamp` knew then. If that has been forgotten it is something later,
    /// which can hide a race but cannot invent one.
    pub fn known_at(&self, stamp: Stamp) -> &Signal {
        let Knowledge { now, past } = &self.knowledge[stamp.actor().index()];
        match past.last() {
            Some(&(until, _)) if until >= stamp.tick() => {
                &past[past.partition_point(|&(until, _)| until < stamp.tick())].1
            }
            _ => now,
        }
    }

    /// What a reader of the write `stamp` learns.
    pub fn signal_of(&self, stamp: Stamp, route: Option<Route>) -> Signal {
        let mut signal = self.known_at(stamp).clone();
        signal.see(stamp, route);
        signal
    }

    pub fn release(&self, actor: Actor) -> Signal {
        let mut signal = self.knowledge[actor.index()].now.clone();
        signal.see(self.stamps[actor.index()], None);
        signal
    }

    /// What `actor` knows, for adding to.
    pub fn learn(&mut self, actor: Actor) -> &mut Signal {
        let tick = self.stamps[actor.index()].tick();
        let Knowledge { now, past } = &mut self.knowledge[actor.index()];
        if past.last().is_none_or(|&(until, _)| until < tick) {
            past.push((tick, now.clone()));
            self.remembered += 1;
        }
        now
    }

    /// Forgets the past, except at the stamps `needed` and for each actor's last few steps, to
    /// which writes still in flight may belong.
    pub fn forget_past(&mut self, needed: impl Iterator<Item = Stamp>) {
        const RECENT: usize = 4;
        let mut keep: Vec<Vec<bool>> =
            self.knowledge.iter().map(|actor| vec![false; actor.past.len() + 1]).collect();
        for stamp in needed.filter(|stamp| !stamp.is_nobody()) {
            let past = &self.knowledge[stamp.actor().index()].past;
            keep[stamp.actor().index()][past.partition_point(|&(until, _)| until < stamp.tick())] =
                true;
        }
        self.remembered = 0;
        for (Knowledge { past, .. }, keep) in self.knowledge.iter_mut().zip(keep) {
            let (old, mut index) = (past.len().saturating_sub(RECENT), 0);
            past.retain(|_| {
                index += 1;
                index > old || keep[index - 1]
            });
            self.remembered += past.len();
        }
    }
}
