//! The timing of the three meshes.
//!
//! A transaction books each link of its route, along the row and then the column, at the moment
//! it is sent. It waits for the longest backlog among them, so transactions on one route stay in
//! order, and its sender is held back once the wait is more than the queues on the way absorb.
//! Backlogs count from the time of sending and not of passing: a booking for later would leave a
//! gap in which the link is idle, but which no nearer sender could use.

use corefield_fabric::{Machine, MachineError, RunOptions};

use super::{
    link::Link,
    perturb::{Delayed, Perturbation},
    traffic::Loads,
};
use crate::Group;

/// Bookings are kept in fractions of a cycle, because a hop takes one and a half.
pub(in crate::chip) const TICKS: u64 = 16;
const PORTS: usize = 5;

/// A parameter that may have a fraction of a cycle, in ticks.
pub(in crate::chip) fn ticks(
    machine: &Machine,
    key: &str,
    least: f64,
) -> Result<u64, MachineError> {
    Ok((machine.number(key, least..=10_000.0)? * TICKS as f64).round() as u64)
}

/// One of the three meshes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Plane {
    /// On-chip writes, and replies to reads.
    Write,
    /// Read requests.
    Read,
    /// Traffic that leaves the chip.
    OffChip,
}

/// Who in a node sends. DMA gives way to the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::chip) enum Sender {
    Reply,
    Core,
    Dma,
}

/// One transaction's journey.
#[derive(Clone, Copy, Debug)]
pub(in crate::chip) struct Flight {
    pub sender: Sender,
    pub from: usize,
    pub to: usize,
    /// The cycle at which it sets out.
    pub time: u64,
    /// The bytes that it carries or asks for.
    pub size: u8,
}

/// When a transaction's sender is free again, and when it arrives.
#[derive(Clone, Copy, Debug)]
pub(in crate::chip) struct Passage {
    pub sent: u64,
    pub arrival: u64,
}

/// A write passing through one router, for its monitors.
#[derive(Clone, Copy, Debug)]
pub(in crate::chip) struct Crossing {
    pub node: usize,
    pub from: Side,
    /// Cycles for which it waited there.
    pub waited: u64,
}

/// A side of a router.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::chip) enum Side {
    West,
    East,
    North,
    South,
    Core,
}

impl Side {
    pub const ALL: [Self; PORTS] = [Self::West, Self::East, Self::North, Self::South, Self::Core];
}

/// The ticks from which a node's links on one mesh are free. It fills one line of the host's cache.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Router {
    /// By the side on which the next router is entered.
    links: [u64; PORTS],
    /// The way from the node into its router: for DMA, and for the core's stores.
    entry: u64,
    stores: u64,
}

/// The way from one node to another: along the row, and then along the column.
#[derive(Clone, Copy)]
struct Route {
    from: usize,
    /// The hops each way, which are negative for west and north.
    east: isize,
    south: isize,
    cols: usize,
}

impl Route {
    #[inline(always)]
    fn hops(self) -> u64 {
        (self.east.unsigned_abs() + self.south.unsigned_abs()) as u64
    }

    /// Visits each router's node, with the side on which the next is entered.
    #[inline(always)]
    fn follow(self, mut visit: impl FnMut(usize, Side)) {
        let (mut node, cols) = (self.from, self.cols);
        let mut go = |hops: usize, step: usize, side| {
            for _ in 0..hops {
                visit(node, side);
                node = node.wrapping_add(step);
            }
        };
        match self.east {
            0 => {}
            1.. => go(self.east as usize, 1, Side::West),
            _ => go(-self.east as usize, usize::MAX, Side::East),
        }
        match self.south {
            0 => {}
            1.. => go(self.south as usize, cols, Side::North),
            _ => go(-self.south as usize, cols.wrapping_neg(), Side::South),
        }
        visit(node, Side::Core);
    }
}

pub(in crate::chip) struct Mesh {
    /// Once a program has set up a monitor, the crossings that have not been counted yet.
    pub crossings: Option<Vec<Crossing>>,
    /// Kept only for a profile.
    pub loads: Option<Loads>,
    pub perturbation: Option<Perturbation>,
    pub read_interval: u64,
    pub(super) cols: usize,
    /// The row and column of each node.
    positions: Vec<[i16; 2]>,
    /// For each mesh and node.
    routers: [Vec<Router>; 3],
    /// For each node's links on the write mesh, and last for its way in: whose burst has it.
    claims: Vec<[Option<u16>; PORTS + 1]>,
    claimed_routes: usize,
    write_latency: u64,
    read_latency: u64,
    queue: u64,
    /// These two are in ticks.
    hop: u64,
    store_interval: u64,
    pub link: Link,
}

/// Rounds the ticks of a journey. Half a cycle goes up one way and down the other, so that there and
/// back is exact.
fn whole_cycles(ticks: u64, from: usize, to: usize) -> u64 {
    (ticks + TICKS / 2 - u64::from(to < from)) / TICKS
}

impl Mesh {
    pub fn new(machine: &Machine, chip: Group, options: &RunOptions) -> Result<Self, MachineError> {
        let cycles = |key: &str| machine.integer(key, 1..=100_000);
        let (nodes, cols) = (chip.cores().count(), chip.cols() as usize);
        Ok(Self {
            crossings: None,
            loads: options
                .profiles()
                .then(|| std::array::from_fn(|_| vec![Default::default(); nodes])),
            perturbation: Perturbation::new(machine, options.perturb)?,
            read_interval: cycles("mesh.read_interval")?,
            cols,
            positions: (0..nodes)
                .map(|node| [(node / cols) as i16, (node % cols) as i16])
                .collect(),
            routers: std::array::from_fn(|_| vec![Router::default(); nodes]),
            claims: vec![Default::default(); nodes],
            claimed_routes: 0,
            write_latency: cycles("mesh.write_latency")?,
            read_latency: cycles("mesh.read_latency")?,
            queue: machine.integer("mesh.queue", 0..=1000)?,
            hop: ticks(machine, "mesh.hop", 0.0)?,
            store_interval: ticks(machine, "mesh.store_interval", 1.0)?,
            link: Link::new(machine)?,
        })
    }

    #[inline]
    fn hops(&self, from: usize, to: usize) -> u64 {
        self.route(from, to).hops()
    }

    fn east_edge(&self, node: usize) -> usize {
        node - self.positions[node][1] as usize + self.cols - 1
    }

    /// When something happens that is due at `time`.
    #[inline]
    pub fn perturbed(&self, what: Delayed, time: u64) -> u64 {
        match (&self.perturbation, what) {
            (None, _) => time,
            // These cross no link. The eSDK counts on reading a register as it has just written it.
            (_, Delayed::Writes(from, to) | Delayed::Reads(from, to)) if from == to => time,
            (Some(perturbation), _) => perturbation.delay(what, time),
        }
    }

    /// Whether nothing counts the traffic or perturbs it.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.crossings.is_none() && self.loads.is_none() && self.perturbation.is_none()
    }

    /// Sends a write or a reply, which is known of in cycle `now`. One that DMA makes books its
    /// route then, while it may leave only later. `PLAIN` promises [`Mesh::is_plain`].
    #[inline(always)]
    pub fn write<const PLAIN: bool>(&mut self, flight: Flight, now: u64) -> Passage {
        let Flight { sender, from, to, time, .. } = flight;
        let booked = if sender == Sender::Dma { time.min(now) } else { time };
        let (tick, hops) = self.book::<PLAIN>(Plane::Write, Flight { time: booked, ..flight }, 1);
        let due =
            whole_cycles(tick.max(time * TICKS) + hops * self.hop, from, to) + self.write_latency;
        Passage {
            sent: self.release(tick, hops, 1).max(time),
            arrival: if PLAIN { due } else { self.perturbed(Delayed::Writes(from, to), due) },
        }
    }

    /// Gives the links from node `from` to node `to` to a burst, if no other has any of them and all
    /// are free by `cycle`.
    pub fn claim_route(&mut self, from: usize, to: usize, cycle: u64) -> bool {
        let routers = &self.routers[Plane::Write as usize];
        let mut busy_until = routers[from].entry;
        let route = self.route(from, to);
        route.follow(|node, port| busy_until = busy_until.max(routers[node].links[port as usize]));
        let is_free = busy_until <= cycle * TICKS && self.claimant(from, to).is_none();
        if is_free {
            route.follow(|node, port| self.claims[node][port as usize] = Some(from as u16));
            (self.claims[from][PORTS], self.claimed_routes) =
                (Some(from as u16), self.claimed_routes + 1);
        }
        is_free
    }

    pub fn release_route(&mut self, from: usize, to: usize) {
        self.route(from, to).follow(|node, port| self.claims[node][port as usize] = None);
        (self.claims[from][PORTS], self.claimed_routes) = (None, self.claimed_routes - 1);
    }

    #[inline(always)]
    pub fn has_claims(&self) -> bool {
        self.claimed_routes > 0
    }

    /// The sender of a burst that has a link which a write from node `from` to node `to` needs.
    #[inline(always)]
    pub fn claimant(&self, from: usize, to: usize) -> Option<usize> {
        let mut claimant = self.has_claims().then(|| self.claims[from][PORTS])?;
        self.route(from, to)
            .follow(|node, port| claimant = claimant.or(self.claims[node][port as usize]));
        claimant.map(usize::from)
    }

    /// The cycle from which the queues on a route can absorb a transaction that sets out at `tick`.
    #[inline(always)]
    fn release(&self, tick: u64, hops: u64, interval: u64) -> u64 {
        (tick / TICKS).saturating_sub((hops + self.queue) * interval)
    }

    /// The journey of a transaction that is booked as it sets out, without the latencies at its ends.
    #[inline(always)]
    fn travel(&mut self, plane: Plane, flight: Flight, interval: u64) -> Passage {
        let (tick, hops) = self.book::<false>(plane, flight, interval);
        Passage {
            sent: self.release(tick, hops, interval).max(flight.time),
            arrival: whole_cycles(tick + hops * self.hop, flight.from, flight.to),
        }
    }

    /// Sends a read request.
    #[inline]
    pub fn read(&mut self, flight: Flight) -> Passage {
        let Passage { sent, arrival } = self.travel(Plane::Read, flight, self.read_interval);
        let route = Delayed::Reads(flight.from, flight.to);
        Passage { sent, arrival: self.perturbed(route, arrival + self.read_latency) }
    }

    /// Books a route whose links take `interval` cycles for a transaction. Returns the tick at
    /// which all of them are free for it, and the hops.
    #[inline(always)]
    fn book<const PLAIN: bool>(
        &mut self,
        plane: Plane,
        flight: Flight,
        interval: u64,
    ) -> (u64, u64) {
        let Flight { sender, from, to, time, .. } = flight;
        let (busy, start) = (interval * TICKS, &mut self.routers[plane as usize][from]);
        let mut tick = time * TICKS;
        if sender == Sender::Dma {
            tick = tick.max(start.entry);
        } else if sender == Sender::Core && plane == Plane::Write {
            tick = tick.max(start.stores);
            start.stores = tick + self.store_interval;
        }
        start.entry = start.entry.max(tick) + busy;
        if !PLAIN && (self.crossings.is_some() || self.loads.is_some()) {
            self.note_route(plane, flight, interval, tick);
        }
        // DMA's links stay booked for its wait in the node, so that no later store overtakes it.
        let booked = if sender == Sender::Dma { tick } else { time * TICKS };
        let (route, routers) = (self.route(from, to), &mut self.routers[plane as usize][..]);
        route.follow(
            #[inline(always)]
            |node, port| {
                let link = &mut routers[node].links[port as usize];
                (tick, *link) = (tick.max(*link), booked.max(*link) + busy);
            },
        );
        (tick, route.hops())
    }

    /// Tells the monitors and the profile of a transaction that is ready to set out at `tick`.
    #[inline(never)]
    fn note_route(&mut self, plane: Plane, flight: Flight, interval: u64, mut tick: u64) {
        let bytes = if plane == Plane::Read { 0 } else { flight.size.into() };
        let mut from = Side::Core;
        self.route(flight.from, flight.to).follow(|node, port| {
            if let Some(crossings) = self.crossings.as_mut().filter(|_| plane == Plane::Write) {
                let free = self.routers[plane as usize][node].links[port as usize];
                crossings.push(Crossing { node, from, waited: free.saturating_sub(tick) / TICKS });
                (tick, from) = (tick.max(free), port);
            }
            if let Some(loads) = &mut self.loads {
                loads[plane as usize][node][port as usize].add(bytes, interval);
            }
        });
    }

    #[inline(always)]
    fn route(&self, from: usize, to: usize) -> Route {
        let ([row, col], [last_row, last_col]) = (self.positions[from], self.positions[to]);
        let [east, south] = [last_col - col, last_row - row].map(isize::from);
        Route { from, east, south, cols: self.cols }
    }

    /// Takes a transaction to the link.
    fn reach_link(&mut self, flight: Flight) -> Passage {
        let to_edge = Flight { to: self.east_edge(flight.from), ..flight };
        let Passage { sent, arrival } = self.travel(Plane::OffChip, to_edge, 1);
        Passage { sent, arrival: arrival + self.write_latency }
    }

    /// When the queues from node `from` have room again, if the link is busy until `free`.
    fn room_before_link(&self, from: usize, free: u64) -> u64 {
        let places = self.hops(from, self.east_edge(from)) + self.queue + 1;
        free.saturating_sub(places * self.link.transaction)
    }

    /// Writes to external memory. Returns when the sender is free again.
    pub fn write_external(&mut self, flight: Flight, address: u32) -> u64 {
        let at_link = self.reach_link(flight);
        let gone = self.link.write(at_link.arrival, address, flight.size);
        at_link.sent.max(self.room_before_link(flight.from, gone))
    }

    /// Reads external memory. The item arrives at the flight's `to`.
    pub fn read_external(&mut self, flight: Flight) -> Passage {
        let at_link = self.reach_link(Flight { size: 0, ..flight });
        let (gone, back) = self.link.read(at_link.arrival, flight.size);
        let arrival = back + self.quiet_write(self.east_edge(flight.to), flight.to);
        Passage {
            sent: at_link.sent.max(self.room_before_link(flight.from, gone)),
            arrival: self.perturbed(Delayed::Link(flight.to), arrival),
        }
    }

    /// The cycles that a write takes on a quiet chip.
    #[inline]
    pub fn quiet_write(&self, from: usize, to: usize) -> u64 {
        whole_cycles(self.hops(from, to) * self.hop, from, to) + self.write_latency
    }

    /// The cycles that a read takes on a quiet chip, from another node or else external memory.
    pub fn quiet_read(&self, from: usize, to: Option<usize>) -> u64 {
        let end = to.unwrap_or(self.east_edge(from));
        let both_ways = self.quiet_write(from, end) + self.quiet_write(end, from);
        match to {
            Some(_) => both_ways - self.write_latency + self.read_latency,
            None => both_ways + self.link.quiet_read(),
        }
    }
}
