//! The timing of the three meshes.
//!
//! A transaction books each link of its route, along the row and then the column, at the moment
//! it is sent. It waits for the longest backlog among them, so transactions on one route stay in
//! order, and its sender is held back once the wait is more than the queues on the way absorb.
//! Backlogs count from the time of sending and not of passing: a booking for later would leave a
//! gap in which the link is idle, but which no nearer sender could use.

use std::cmp::Ordering::{Equal, Greater, Less};

use corefield_fabric::{Machine, MachineError, RunOptions};

use super::{
    link::Link,
    perturb::{Delayed, Perturbation},
    traffic::Loads,
};
use crate::Group;

/// Bookings are kept in fractions of a cycle, because a hop takes one and a half.
pub(super) const TICKS: u64 = 16;
const PORTS: usize = 5;

/// A parameter that may have a fraction of a cycle, in ticks.
pub(super) fn ticks(machine: &Machine, key: &str, least: f64) -> Result<u64, MachineError> {
    Ok((machine.number(key, least..=10_000.0)? * TICKS as f64).round() as u64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Network {
    /// On-chip writes, and replies to reads.
    Write,
    /// Read requests.
    Read,
    /// Traffic that leaves the chip.
    OffChip,
}

/// Who in a node sends. DMA gives way to the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sender {
    Reply,
    Core,
    /// A run of the core's stores, which a [`Gate`] spaces out one by one.
    Train,
    Dma,
    /// A long burst of DMA. Its items are really spread out, so other traffic slips between them.
    Stream,
}

/// Transactions that travel back to back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    pub sender: Sender,
    pub from: usize,
    pub to: usize,
    /// The cycle at which the first sets out.
    pub time: u64,
    pub items: u64,
    /// The bytes in each, or asked for by each.
    pub size: u8,
}

impl Flight {
    pub fn single(sender: Sender, from: usize, to: usize, time: u64, size: u8) -> Self {
        Self { sender, from, to, time, items: 1, size }
    }
}

/// When a transaction's sender is free again, and when its last item arrives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passage {
    pub sent: u64,
    pub arrival: u64,
}

/// Writes passing through one router, for its monitors.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crossing {
    pub node: usize,
    pub from: Side,
    pub items: u64,
    /// Cycles for which they waited there.
    pub waited: u64,
}

/// A side of a router.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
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
    /// The cycles of each link's backlog that hold up only streams.
    gaps: [u8; PORTS],
    /// The way from the node into its router: for DMA, and for the core's stores.
    entry: u64,
    stores: u64,
}

/// Spaces out the stores of a train as they leave their node.
pub(super) struct Gate {
    /// These two are in ticks.
    free: u64,
    interval: u64,
    queue: u64,
    /// Cycles for which the core has been held up, and when it really made the latest store.
    pub delay: u64,
    pub made: u64,
}

impl Gate {
    /// When the store leaves that the core, never held up, would have made in `cycle`.
    #[inline(always)]
    pub fn pass(&mut self, cycle: u64) -> u64 {
        let time = cycle + self.delay;
        let tick = (time * TICKS).max(self.free);
        self.free = tick + self.interval;
        self.delay += (tick / TICKS - time).saturating_sub(self.queue + 1);
        self.made = cycle + self.delay;
        tick / TICKS
    }
}

pub(super) struct Mesh {
    /// Once a program has set up a monitor, the crossings that have not been counted yet.
    pub crossings: Option<Vec<Crossing>>,
    /// Kept only for a profile.
    pub loads: Option<Loads>,
    pub perturbation: Option<Perturbation>,
    pub read_interval: u64,
    cols: usize,
    /// For each network and node.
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
        let nodes = chip.cores().count();
        Ok(Self {
            crossings: None,
            loads: options
                .profiles()
                .then(|| std::array::from_fn(|_| vec![Default::default(); nodes])),
            perturbation: Perturbation::new(machine, options.perturb)?,
            read_interval: cycles("mesh.read_interval")?,
            cols: chip.cols() as usize,
            routers: std::array::from_fn(|_| vec![Router::default(); nodes]),
            write_latency: cycles("mesh.write_latency")?,
            read_latency: cycles("mesh.read_latency")?,
            queue: machine.integer("mesh.queue", 0..=1000)?,
            hop: ticks(machine, "mesh.hop", 0.0)?,
            store_interval: ticks(machine, "mesh.store_interval", 1.0)?,
            link: Link::new(machine)?,
        })
    }

    fn hops(&self, from: usize, to: usize) -> u64 {
        ((from / self.cols).abs_diff(to / self.cols) + (from % self.cols).abs_diff(to % self.cols))
            as u64
    }

    fn east_edge(&self, node: usize) -> usize {
        node - node % self.cols + self.cols - 1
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

    /// Whether writes may be booked and landed a little before their time. Monitors count them as
    /// they pass, and a perturbed run is meant to show what arrives out of order.
    #[inline]
    pub fn allows_early_writes(&self) -> bool {
        self.crossings.is_none() && self.perturbation.is_none()
    }

    /// The way out of `node` for a train, whose core has been held up for `delay` cycles so far.
    #[inline]
    pub fn gate(&self, node: usize, delay: u64) -> Gate {
        let free = self.routers[Network::Write as usize][node].stores;
        Gate { free, interval: self.store_interval, queue: self.queue, delay, made: 0 }
    }

    #[inline]
    pub fn close_gate(&mut self, node: usize, gate: Gate) {
        self.routers[Network::Write as usize][node].stores = gate.free;
    }

    /// Sends writes or replies.
    #[inline]
    pub fn write(&mut self, flight: Flight) -> Passage {
        let Passage { sent, arrival } = self.book(Network::Write, flight, 1);
        let route = Delayed::Writes(flight.from, flight.to);
        Passage { sent, arrival: self.perturbed(route, arrival + self.write_latency) }
    }

    /// Sends writes that are spread out, so that the last cannot leave before cycle `last`.
    #[inline]
    pub fn write_spread(&mut self, flight: Flight, last: u64) -> Passage {
        let Passage { sent, arrival } = self.write(flight);
        let unhindered = last + self.quiet_write(flight.from, flight.to);
        let unhindered = self.perturbed(Delayed::Writes(flight.from, flight.to), unhindered);
        Passage { sent: sent.max(last), arrival: arrival.max(unhindered) }
    }

    /// Sends read requests.
    #[inline]
    pub fn read(&mut self, flight: Flight) -> Passage {
        let Passage { sent, arrival } = self.book(Network::Read, flight, self.read_interval);
        let route = Delayed::Reads(flight.from, flight.to);
        Passage { sent, arrival: self.perturbed(route, arrival + self.read_latency) }
    }

    /// Books a route whose links take `interval` cycles an item.
    #[inline]
    fn book(&mut self, network: Network, flight: Flight, interval: u64) -> Passage {
        let Flight { sender, from, to, time, items, size } = flight;
        let (cols, routers) = (self.cols, &mut self.routers[network as usize]);
        let (busy, start) = (items * interval * TICKS, &mut routers[from]);
        let mut tick = time * TICKS;
        let is_dma = matches!(sender, Sender::Dma | Sender::Stream);
        if is_dma {
            tick = tick.max(start.entry);
        } else if sender == Sender::Core && network == Network::Write {
            tick = tick.max(start.stores);
            start.stores = tick + self.store_interval;
        }
        start.entry = start.entry.max(tick) + busy;

        let mut crossings = self.crossings.as_mut().filter(|_| network == Network::Write);
        let mut loads = self.loads.as_mut().map(|loads| &mut loads[network as usize]);
        let (mut node, mut col, last_col) = (from, from % cols, to % cols);
        let (mut hops, mut side) = (0, Side::Core);
        // DMA's links stay booked for its wait in the node, so that no later store overtakes it.
        let booked = if is_dma { tick } else { time * TICKS };
        loop {
            // The next router, and the side on which it is entered.
            let (next, port) = match (col.cmp(&last_col), node.cmp(&to)) {
                (Less, _) => (node + 1, Side::West),
                (Greater, _) => (node - 1, Side::East),
                (_, Less) => (node + cols, Side::North),
                (_, Greater) => (node - cols, Side::South),
                (_, Equal) => (node, Side::Core),
            };
            let Router { links, gaps, .. } = &mut routers[node];
            let (link, gaps) = (&mut links[port as usize], &mut gaps[port as usize]);
            if let Some(crossings) = &mut crossings {
                let waited = link.saturating_sub(tick) / TICKS;
                crossings.push(Crossing { node, from: side, items, waited });
            }
            if let Some(loads) = &mut loads {
                let bytes = if network == Network::Read { 0 } else { items * u64::from(size) };
                loads[node][port as usize].add(bytes, items * interval);
            }
            if sender == Sender::Stream || *link <= booked {
                *gaps = 0;
            }
            tick = tick.max(link.saturating_sub(u64::from(*gaps) * TICKS));
            if sender == Sender::Stream {
                *gaps = items as u8;
            }
            *link = booked.max(*link) + busy;
            if port == Side::Core {
                break;
            }
            col = if col == last_col { col } else { col + next - node };
            (node, hops, side) = (next, hops + 1, port);
        }
        let waited = tick / TICKS - time;
        let absorbed = (hops + self.queue) * interval;
        let last_item = (items - 1) * interval;
        Passage {
            sent: time + last_item + waited.saturating_sub(absorbed),
            arrival: whole_cycles(tick + hops * self.hop, from, to) + last_item,
        }
    }

    /// Takes transactions to the link. The arrival is that of the first.
    fn reach_link(&mut self, flight: Flight) -> Passage {
        let to_edge = Flight { to: self.east_edge(flight.from), ..flight };
        let Passage { sent, arrival } = self.book(Network::OffChip, to_edge, 1);
        Passage { sent, arrival: arrival + self.write_latency - (flight.items - 1) }
    }

    /// When the queues from node `from` have room again, if the link is busy until `free`.
    fn room_before_link(&self, from: usize, free: u64) -> u64 {
        let places = self.hops(from, self.east_edge(from)) + self.queue + 1;
        free.saturating_sub(places * self.link.transaction)
    }

    /// Writes consecutive items to external memory. Returns when the sender is
    /// free again.
    pub fn write_external(&mut self, flight: Flight, address: u32) -> u64 {
        let at_link = self.reach_link(flight);
        let gone = self.link.write(at_link.arrival, address, flight.size, flight.items);
        at_link.sent.max(self.room_before_link(flight.from, gone))
    }

    /// Reads external memory. The items arrive at the flight's `to`.
    pub fn read_external(&mut self, flight: Flight) -> Passage {
        let at_link = self.reach_link(Flight { size: 0, ..flight });
        let (gone, back) = self.link.read(at_link.arrival, flight.size, flight.items);
        let arrival = back + self.quiet_write(self.east_edge(flight.to), flight.to);
        Passage {
            sent: at_link.sent.max(self.room_before_link(flight.from, gone)),
            arrival: self.perturbed(Delayed::Link(flight.to), arrival),
        }
    }

    /// The cycles that a write takes on a quiet chip.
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
