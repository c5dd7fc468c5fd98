//! Happens-before: each actor's vector clock, now and at its earlier accesses.
//!
//! Any store may turn out to be a release, once a load polls for it. So an actor's old clocks are
//! kept for as long as shadow memory holds a write that was made under them.

use super::{Actor, At, clock::SharedClock};

/// Ticks in a cycle, so that several accesses in one cycle still have an order.
const TICK_SHIFT: u32 = 2;
/// Later cycles count as this one, which leaves an epoch room for the accesses that follow.
const MAX_CYCLE: u64 = 1 << 45;
const TICK_BITS: u32 = 48;
const ACTOR_SHIFT: u32 = 50;
const MAX_ACTORS: usize = (1 << (64 - ACTOR_SHIFT)) - 1;

/// An actor and a tick of its clock: FastTrack's epoch. Zero is nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Epoch(u64);

impl Epoch {
    /// The next access to the cell must take the slow path.
    pub const SLOW_PATH: u64 = 1 << (TICK_BITS + 1);
    /// A cell's read is only a copy of its write, which lets the writer's next load be fast.
    pub const NOT_A_READ: u64 = 1 << TICK_BITS;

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

    /// Whether this has the actor of `other`, and is not marked for the slow path.
    #[inline(always)]
    pub fn allows_fast_path(self, other: Self) -> bool {
        (self.0 ^ other.0) < Self::SLOW_PATH
    }
}

/// A way through the interconnect that keeps its writes in order. The chip numbers them, densely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route(pub u32);

/// All that happens before some moment. An actor that acquires it comes after all that too.
#[derive(Clone, Debug, Default)]
pub struct VectorClock {
    /// For each actor, the tick up to which its accesses were issued.
    issued: SharedClock,
    /// For each actor, the tick up to which all its writes have arrived.
    fenced: SharedClock,
    /// For each route, the tick up to which its writes have arrived.
    arrived: SharedClock,
}

impl VectorClock {
    /// Adds all that `other` holds.
    pub fn join(&mut self, other: &Self) {
        self.issued.join(&other.issued);
        self.fenced.join(&other.fenced);
        self.arrived.join(&other.arrived);
    }

    /// The same, with every write in it taken to have arrived, as at a barrier.
    #[must_use]
    pub fn fenced(self) -> Self {
        Self { fenced: self.issued.clone(), issued: self.issued, arrived: SharedClock::default() }
    }

    /// Whether the access `at` happens before it.
    pub fn knows(&self, at: At) -> bool {
        self.issued.get(at.actor.index()) >= at.cycle.min(MAX_CYCLE) << TICK_SHIFT
    }

    /// The same, with no barrier between the two.
    pub fn knows_since_fence(&self, at: At) -> bool {
        self.knows(at) && self.fenced.get(at.actor.index()) < at.cycle.min(MAX_CYCLE) << TICK_SHIFT
    }

    /// Whether it holds anything that `actor` has done since the last barrier.
    pub fn knows_any_since_fence(&self, actor: Actor) -> bool {
        self.issued.get(actor.index()) > self.fenced.get(actor.index())
    }

    pub(super) fn follows(&self, epoch: Epoch) -> bool {
        self.issued.get(epoch.actor().index()) >= epoch.tick()
    }

    pub(super) fn has_arrived(&self, epoch: Epoch, route: Route) -> bool {
        self.arrived.get(route.0 as usize) >= epoch.tick()
            || self.fenced.get(epoch.actor().index()) >= epoch.tick()
    }

    /// Adds that the access `epoch` was seen to take effect.
    pub(super) fn see(&mut self, epoch: Epoch, route: Option<Route>) {
        self.issued.raise(epoch.actor().index(), epoch.tick());
        route.inspect(|route| self.arrived.raise(route.0 as usize, epoch.tick()));
    }
}

#[derive(Default)]
struct ActorClocks {
    now: VectorClock,
    /// Its earlier clocks, each with the last tick at which it held.
    past: Vec<(u64, VectorClock)>,
}

/// The clocks of all actors.
#[derive(Default)]
pub(super) struct HappensBefore {
    /// Each actor's latest epoch.
    epochs: Vec<Epoch>,
    clocks: Vec<ActorClocks>,
    /// How many earlier clocks are kept in all.
    pub remembered: usize,
}

impl HappensBefore {
    pub fn add_actor(&mut self) -> Actor {
        assert!(self.epochs.len() < MAX_ACTORS, "the checker follows at most {MAX_ACTORS} actors");
        let actor = Actor(self.epochs.len() as u16 + 1);
        self.epochs.push(Epoch(u64::from(actor.0) << ACTOR_SHIFT));
        self.clocks.push(ActorClocks::default());
        actor
    }

    pub fn actors(&self) -> usize {
        self.epochs.len()
    }

    /// An epoch later than all the actor's others, and in `cycle` if that can be.
    #[inline(always)]
    pub fn epoch(&mut self, actor: Actor, cycle: u64) -> Epoch {
        let timed = u64::from(actor.0) << ACTOR_SHIFT | cycle.min(MAX_CYCLE) << TICK_SHIFT;
        let latest = &mut self.epochs[actor.index()];
        latest.0 = timed.max(latest.0 + 1);
        *latest
    }

    /// The epoch of `cycle`, even if the actor has later ones.
    pub fn epoch_exactly(&mut self, actor: Actor, cycle: u64) -> Epoch {
        let epoch = Epoch(u64::from(actor.0) << ACTOR_SHIFT | cycle.min(MAX_CYCLE) << TICK_SHIFT);
        let latest = &mut self.epochs[actor.index()];
        latest.0 = latest.0.max(epoch.0);
        epoch
    }

    pub fn latest(&self, actor: Actor) -> Epoch {
        self.epochs[actor.index()]
    }

    /// The clock that the actor of `epoch` had then. If that has been forgotten it is a later one,
    /// which can hide a race but cannot invent one.
    pub fn clock_at(&self, epoch: Epoch) -> &VectorClock {
        let ActorClocks { now, past } = &self.clocks[epoch.actor().index()];
        match past.last() {
            Some(&(until, _)) if until >= epoch.tick() => {
                &past[past.partition_point(|&(until, _)| until < epoch.tick())].1
            }
            _ => now,
        }
    }

    /// The clock that a polling reader acquires from the write `epoch`.
    pub fn clock_of(&self, epoch: Epoch, route: Option<Route>) -> VectorClock {
        let mut clock = self.clock_at(epoch).clone();
        clock.see(epoch, route);
        clock
    }

    pub fn release(&self, actor: Actor) -> VectorClock {
        let mut clock = self.clocks[actor.index()].now.clone();
        clock.see(self.epochs[actor.index()], None);
        clock
    }

    /// The present clock of `actor`, which is saved first, since the caller will advance it.
    pub fn clock_mut(&mut self, actor: Actor) -> &mut VectorClock {
        let tick = self.epochs[actor.index()].tick();
        let ActorClocks { now, past } = &mut self.clocks[actor.index()];
        if past.last().is_none_or(|&(until, _)| until < tick) {
            past.push((tick, now.clone()));
            self.remembered += 1;
        }
        now
    }

    /// Forgets old clocks, except those of the epochs `needed` and each actor's last few, to
    /// which writes still in flight may belong.
    pub fn forget_past(&mut self, needed: impl Iterator<Item = Epoch>) {
        const RECENT: usize = 4;
        let mut keep: Vec<Vec<bool>> =
            self.clocks.iter().map(|actor| vec![false; actor.past.len() + 1]).collect();
        for epoch in needed.filter(|epoch| !epoch.is_nobody()) {
            let past = &self.clocks[epoch.actor().index()].past;
            keep[epoch.actor().index()][past.partition_point(|&(until, _)| until < epoch.tick())] =
                true;
        }
        self.remembered = 0;
        for (ActorClocks { past, .. }, keep) in self.clocks.iter_mut().zip(keep) {
            let (old, mut index) = (past.len().saturating_sub(RECENT), 0);
            past.retain(|_| {
                index += 1;
                index > old || keep[index - 1]
            });
            self.remembered += past.len();
        }
    }
}
