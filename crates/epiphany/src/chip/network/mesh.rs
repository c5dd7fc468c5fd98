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

/// The ticks from which a node's links on one mesh are free.
#[derive(Clone, Copy, Default)]
struct Router {
    /// By the side on which the next router is entered.
    links: [u64; PORTS],
    /// The way from the node into its router: for DMA, and for the core's stores.
    entry: u64,
    stores: u64,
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
    positions: Vec<[u8; 2]>,
    /// For each mesh and node.
    routers: [Vec<Router>; 3],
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
            positions: (0..nodes).map(|node| [(node / cols) as u8, (node % cols) as u8]).collect(),
            routers: std::array::from_fn(|_| vec![Router::default(); nodes]),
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
        let ([row, col], [last_row, last_col]) = (self.positions[from], self.positions[to]);
        u64::from(row.abs_diff(last_row) + col.abs_diff(last_col))
    }

    fn east_edge(&self, node: usize) -> usize {
        node - usize::from(self.positions[node][1]) + self.cols - 1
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

    /// Sends a write or a reply, which is known of in cycle `now`. One that DMA makes books its
    /// route then, while it may leave only later.
    #[inline(always)]
    pub fn write(&mut self, flight: Flight, now: u64) -> Passage {
        let Flight { sender, from, to, time, .. } = flight;
        let booked = if sender == Sender::Dma { time.min(now) } else { time };
        let Passage { sent, arrival } =
            self.book(Plane::Write, Flight { time: booked, ..flight }, 1);
        let arrival = (arrival + self.write_latency).max(time + self.quiet_write(from, to));
        Passage {
            sent: sent.max(time),
            arrival: self.perturbed(Delayed::Writes(from, to), arrival),
        }
    }

    /// Sends a read request.
    #[inline]
    pub fn read(&mut self, flight: Flight) -> Passage {
        let Passage { sent, arrival } = self.book(Plane::Read, flight, self.read_interval);
        let route = Delayed::Reads(flight.from, flight.to);
        Passage { sent, arrival: self.perturbed(route, arrival + self.read_latency) }
    }

    /// Books a route whose links take `interval` cycles for a transaction.
    #[inline(always)]
    fn book(&mut self, plane: Plane, flight: Flight, interval: u64) -> Passage {
        let Flight { sender, from, to, time, size } = flight;
        let ([row, col], [last_row, last_col]) = (self.positions[from], self.positions[to]);
        let (cols, routers) = (self.cols, &mut self.routers[plane as usize][..]);
        let (busy, start) = (interval * TICKS, &mut routers[from]);
        let mut tick = time * TICKS;
        if sender == Sender::Dma {
            tick = tick.max(start.entry);
        } else if sender == Sender::Core && plane == Plane::Write {
            tick = tick.max(start.stores);
            start.stores = tick + self.store_interval;
        }
        start.entry = start.entry.max(tick) + busy;

        let mut crossings = self.crossings.as_mut().filter(|_| plane == Plane::Write);
        let mut loads = self.loads.as_mut().map(|loads| &mut loads[plane as usize]);
        // DMA's links stay booked for its wait in the node, so that no later store overtakes it.
        let booked = if sender == Sender::Dma { tick } else { time * TICKS };
        // Along the row and then the column: the step to the next router, and its side that is entered.
        let across = if col < last_col { (1, Side::West) } else { (-1, Side::East) };
        let stride = cols as isize;
        let down = if row < last_row { (stride, Side::North) } else { (-stride, Side::South) };
        let turn = u64::from(col.abs_diff(last_col));
        let hops = turn + u64::from(row.abs_diff(last_row));
        let (mut node, mut side) = (from, Side::Core);
        for hop in 0..hops + 1 {
            let onward = if hop < turn { across } else { down };
            let (step, port) = if hop < hops { onward } else { (0, Side::Core) };
            let link = &mut routers[node].links[port as usize];
            if let Some(crossings) = &mut crossings {
                let waited = link.saturating_sub(tick) / TICKS;
                crossings.push(Crossing { node, from: side, waited });
            }
            if let Some(loads) = &mut loads {
                let bytes = if plane == Plane::Read { 0 } else { size.into() };
                loads[node][port as usize].add(bytes, interval);
            }
            tick = tick.max(*link);
            *link = booked.max(*link) + busy;
            (node, side) = (node.wrapping_add_signed(step), port);
        }
        let (waited, absorbed) = (tick / TICKS - time, (hops + self.queue) * interval);
        Passage {
            sent: time + waited.saturating_sub(absorbed),
            arrival: whole_cycles(tick + hops * self.hop, from, to),
        }
    }

    /// Takes a transaction to the link.
    fn reach_link(&mut self, flight: Flight) -> Passage {
        let to_edge = Flight { to: self.east_edge(flight.from), ..flight };
        let Passage { sent, arrival } = self.book(Plane::OffChip, to_edge, 1);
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
