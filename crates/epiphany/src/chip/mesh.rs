//! The timing of the three meshes and the off-chip link.
//!
//! A transaction books each link of its route, along the row and then the column, at the moment
//! it is sent. It waits where a link is booked already, so transactions on one route stay in
//! order, and its sender is held back once the wait is more than the queues on the way absorb.

use std::cmp::Ordering::{Equal, Greater, Less};

use corefield_fabric::{Machine, MachineError};

use crate::Group;

/// Bookings are kept in fractions of a cycle, because a hop takes one and a half.
const TICKS: u64 = 16;
const PORTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Network {
    /// On-chip writes, and replies to reads.
    Write,
    /// Read requests.
    Read,
    /// Traffic that leaves the chip.
    OffChip,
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

pub(super) struct Mesh {
    /// Once a program has set up a monitor, the crossings that have not been counted yet.
    pub crossings: Option<Vec<Crossing>>,
    cols: usize,
    /// For each network, node and port, the tick from which the link is free.
    free: [Vec<u64>; 3],
    hop: u64,
    write_latency: u64,
    read_latency: u64,
    read_interval: u64,
    queue: u64,
    link: Link,
}

/// The east link, which all cores share.
struct Link {
    transaction: u64,
    burst: u64,
    read_latency: u64,
    out_free: u64,
    in_free: u64,
    /// The address that would continue the present burst of doublewords.
    burst_address: Option<u32>,
}

impl Mesh {
    pub fn new(machine: &Machine, chip: Group) -> Result<Self, MachineError> {
        let cycles = |key: &str| machine.integer(key, 1..=100_000);
        Ok(Self {
            crossings: None,
            cols: chip.cols() as usize,
            free: std::array::from_fn(|_| vec![0; PORTS * chip.cores().count()]),
            hop: (machine.number("mesh.hop", 0.0..=1000.0)? * TICKS as f64).round() as u64,
            write_latency: cycles("mesh.write_latency")?,
            read_latency: cycles("mesh.read_latency")?,
            read_interval: cycles("mesh.read_interval")?,
            queue: machine.integer("mesh.queue", 0..=1000)?,
            link: Link {
                transaction: cycles("link.transaction")?,
                burst: cycles("link.burst")?,
                read_latency: cycles("link.read_latency")?,
                out_free: 0,
                in_free: 0,
                burst_address: None,
            },
        })
    }

    fn hops(&self, from: usize, to: usize) -> u64 {
        ((from / self.cols).abs_diff(to / self.cols) + (from % self.cols).abs_diff(to % self.cols))
            as u64
    }

    fn travel(&self, from: usize, to: usize) -> u64 {
        (self.hops(from, to) * self.hop).div_ceil(TICKS)
    }

    fn east_edge(&self, node: usize) -> usize {
        node - node % self.cols + self.cols - 1
    }

    /// Sends `items` transactions, back to back from cycle `time`.
    pub fn send(
        &mut self,
        network: Network,
        from: usize,
        to: usize,
        time: u64,
        items: u64,
    ) -> Passage {
        let (interval, latency) = match network {
            Network::Read => (self.read_interval, self.read_latency),
            Network::Write | Network::OffChip => (1, self.write_latency),
        };
        let (cols, free) = (self.cols, &mut self.free[network as usize]);
        let mut crossings = self.crossings.as_mut().filter(|_| network == Network::Write);
        let (mut node, mut col, last_col) = (from, from % cols, to % cols);
        let (mut tick, mut hops, mut side) = (time * TICKS, 0, Side::Core);
        loop {
            // The next router, and the side on which it is entered.
            let (next, port) = match (col.cmp(&last_col), node.cmp(&to)) {
                (Less, _) => (node + 1, Side::West),
                (Greater, _) => (node - 1, Side::East),
                (_, Less) => (node + cols, Side::North),
                (_, Greater) => (node - cols, Side::South),
                (_, Equal) => (node, Side::Core),
            };
            let link = &mut free[PORTS * node + port as usize];
            if let Some(crossings) = &mut crossings {
                crossings.push(Crossing {
                    node,
                    from: side,
                    items,
                    waited: link.saturating_sub(tick) / TICKS,
                });
            }
            tick = tick.max(*link);
            *link = tick + items * interval * TICKS;
            if port == Side::Core {
                break;
            }
            col = if col == last_col { col } else { col + next - node };
            (node, tick, hops, side) = (next, tick + self.hop, hops + 1, port);
        }
        let last_item = (items - 1) * interval;
        let waited = (tick - hops * self.hop) / TICKS - time;
        let absorbed = (hops + self.queue) * interval;
        Passage {
            sent: time + last_item + waited.saturating_sub(absorbed),
            arrival: tick.div_ceil(TICKS) + last_item + latency,
        }
    }

    /// Sends transactions that keep the link busy for `busy` cycles.
    fn leave_chip(&mut self, from: usize, time: u64, items: u64, busy: u64) -> Passage {
        let edge = self.east_edge(from);
        let at_link = self.send(Network::OffChip, from, edge, time, items);
        self.link.out_free = self.link.out_free.max(at_link.arrival - (items - 1)) + busy;
        let absorbed = (self.hops(from, edge) + self.queue + 1) * self.link.transaction;
        Passage {
            sent: at_link.sent.max(self.link.out_free.saturating_sub(absorbed)),
            arrival: self.link.out_free,
        }
    }

    /// Writes `items` consecutive items of `size` bytes to external memory.
    pub fn write_external(
        &mut self,
        from: usize,
        time: u64,
        address: u32,
        size: u8,
        items: u64,
    ) -> Passage {
        let Link { transaction, burst, burst_address, .. } = self.link;
        let (bursts, end) = (size == 8, address.wrapping_add(8 * items as u32));
        let first = if bursts && burst_address == Some(address) { burst } else { transaction };
        self.link.burst_address = bursts.then_some(end);
        self.leave_chip(
            from,
            time,
            items,
            first + (items - 1) * if bursts { burst } else { transaction },
        )
    }

    /// Reads `items` items of external memory for node `to`; they arrive there.
    pub fn read_external(&mut self, from: usize, to: usize, time: u64, items: u64) -> Passage {
        let transaction = self.link.transaction;
        self.link.burst_address = None;
        let request = self.leave_chip(from, time, items, items * transaction);
        let first_reply = request.arrival - (items - 1) * transaction + self.link.read_latency;
        self.link.in_free = self.link.in_free.max(first_reply) + items * transaction;
        let arrival = self.link.in_free + self.quiet_write(self.east_edge(to), to);
        Passage { sent: request.sent, arrival }
    }

    /// The cycles that a write takes on a quiet chip.
    pub fn quiet_write(&self, from: usize, to: usize) -> u64 {
        self.travel(from, to) + self.write_latency
    }

    /// The cycles that a read takes on a quiet chip, from another node or else external memory.
    pub fn quiet_read(&self, from: usize, to: Option<usize>) -> u64 {
        let rest = match to {
            Some(_) => self.read_latency,
            None => self.write_latency + 2 * self.link.transaction + self.link.read_latency,
        };
        2 * self.travel(from, to.unwrap_or(self.east_edge(from))) + self.write_latency + rest
    }
}
