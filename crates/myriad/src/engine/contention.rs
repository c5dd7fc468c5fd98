//! Sharing the CMX tiles, the bus, DDR and the streams among everything that uses them.
//!
//! An activity (a stretch of a core's work, or a DMA descriptor) spreads its traffic evenly over its
//! length. While a resource is asked for more than it has, it is shared as a round-robin arbiter
//! would share it: small users get all they ask, and the large ones equal parts of the rest. An
//! activity goes at the pace of its scarcest resource. Chance collisions on a resource that is not
//! saturated are not modelled.

use smallvec::SmallVec;

use crate::config::Config;

/// Rounding may leave this much of an activity that has really ended.
const TOLERANCE: f64 = 1e-4;

/// Something that serves a limited number of bytes a cycle. The slowest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Resource(usize);

impl Resource {
    pub const SOURCE: Self = Self(0);
    pub const SINK: Self = Self(1);
    pub const DDR: Self = Self(2);
    pub const BUS: Self = Self(3);

    pub fn tile(tile: usize) -> Self {
        Self(4 + tile)
    }

    pub fn as_tile(self) -> Option<usize> {
        self.0.checked_sub(Self::tile(0).0)
    }
}

/// Bytes asked of each resource.
pub(crate) type Demands = SmallVec<[(Resource, f64); 4]>;

#[derive(Clone, Copy)]
pub(super) enum Owner {
    Core(usize),
    Dma(usize),
}

struct Activity {
    owner: Owner,
    /// Cycles left at full speed.
    remaining: f64,
    /// From 0 to 1.
    speed: f64,
    /// Bytes a cycle at full speed.
    rates: Demands,
    /// The last resource that slowed it down.
    bottleneck: Option<Resource>,
}

impl Activity {
    /// Bytes a cycle asked of `resource` at the present speed.
    fn draw(&self, resource: Resource) -> f64 {
        let rates = self.rates.iter().filter(|&&(own, _)| own == resource);
        rates.map(|&(_, rate)| rate).sum::<f64>() * self.speed
    }
}

pub(super) struct Contention {
    capacities: Vec<f64>,
    activities: Vec<Activity>,
    /// Whether an activity with demands has begun or ended since the speeds were set.
    is_stale: bool,
    /// Scratch: the load on each resource, all zero between calls.
    loads: Vec<f64>,
    /// Scratch.
    saturated: Vec<Resource>,
    /// Scratch.
    draws: Vec<(f64, usize)>,
}

impl Contention {
    pub fn new(config: &Config) -> Self {
        let stream = config.stream_bytes_per_cycle;
        let mut capacities =
            vec![stream, stream, config.ddr_bytes_per_cycle, config.dma.bus_bytes as f64];
        capacities.resize(Resource::tile(config.cmx.tiles()).0, config.cmx.tile_bytes_per_cycle);
        Self {
            loads: vec![0.0; capacities.len()],
            capacities,
            activities: Vec::new(),
            is_stale: false,
            saturated: Vec::new(),
            draws: Vec::new(),
        }
    }

    pub fn begin(&mut self, owner: Owner, cycles: u64, mut demands: Demands) {
        let remaining = cycles as f64;
        demands.iter_mut().for_each(|(_, bytes)| *bytes /= remaining.max(1.0));
        self.is_stale |= !demands.is_empty();
        self.activities.push(Activity {
            owner,
            remaining,
            speed: 1.0,
            rates: demands,
            bottleneck: None,
        });
    }

    /// Moves on to the next cycle in which an activity ends, lists those that do, and gives the
    /// cycles that passed. `None` if nothing is under way.
    pub fn advance(&mut self, finished: &mut Vec<(Owner, Option<Resource>)>) -> Option<u64> {
        if std::mem::take(&mut self.is_stale) {
            self.set_speeds();
        }
        let time_left = |activity: &Activity| (activity.remaining - TOLERANCE) / activity.speed;
        let cycles = self.activities.iter().map(time_left).reduce(f64::min)?.ceil().max(0.0);
        self.activities.retain_mut(|activity| {
            if time_left(activity) > cycles {
                activity.remaining -= cycles * activity.speed;
                return true;
            }
            finished.push((activity.owner, activity.bottleneck));
            self.is_stale |= !activity.rates.is_empty();
            false
        });
        Some(cycles as u64)
    }

    fn set_speeds(&mut self) {
        for activity in &mut self.activities {
            activity.speed = 1.0;
            for &(Resource(index), rate) in &activity.rates {
                self.loads[index] += rate;
            }
        }
        for &(resource, _) in self.activities.iter().flat_map(|activity| &activity.rates) {
            if std::mem::take(&mut self.loads[resource.0]) > self.capacities[resource.0] {
                self.saturated.push(resource);
            }
        }
        self.saturated.sort_unstable_by(|a, b| b.cmp(a));
        while let Some(resource) = self.saturated.pop() {
            self.share(resource);
        }
    }

    /// Slows the users of `resource` until it can serve them all.
    fn share(&mut self, resource: Resource) {
        let draws = self.activities.iter().map(|activity| activity.draw(resource));
        self.draws.clear();
        self.draws.extend(draws.zip(0..).filter(|&(draw, _)| draw > 0.0));
        self.draws.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let mut spare = self.capacities[resource.0];
        for (served, &(draw, activity)) in self.draws.iter().enumerate() {
            let granted = draw.min(spare / (self.draws.len() - served) as f64);
            let activity = &mut self.activities[activity];
            activity.speed *= granted / draw;
            activity.bottleneck = if granted < draw { Some(resource) } else { activity.bottleneck };
            spare -= granted;
        }
    }
}
