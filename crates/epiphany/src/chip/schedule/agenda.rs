//! The order of events, and which comes next.

use crate::chip::NEVER;

const NODE_BITS: u32 = 12;
const TIME_SHIFT: u32 = NODE_BITS + 2;
const TREE: usize = 2 << NODE_BITS;
/// Simulated time ends here, after 21 days at 600 MHz.
pub(in crate::chip) const END_OF_TIME: u64 = (u64::MAX >> TIME_SHIFT) - 2;

/// What an event is. Within a cycle, they come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::chip) enum Kind {
    /// A message arrives.
    Arrival,
    /// A DMA channel acts.
    Dma,
    /// A core begins an instruction, or one that it has begun reaches beyond it.
    Core,
}

/// The place of an event in the order of all events: by cycle, then by kind, then by node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::chip) struct Moment(u64);

impl Moment {
    pub const NEVER: Self = Self(NEVER);

    #[inline]
    pub fn new(cycle: u64, kind: Kind, node: usize) -> Self {
        let place = cycle.min(END_OF_TIME) << TIME_SHIFT | (kind as u64) << NODE_BITS | node as u64;
        if cycle == NEVER { Self::NEVER } else { Self(place) }
    }

    /// The start of a cycle. All its arrivals are at this moment, in their order of sending.
    #[inline]
    pub fn start_of(cycle: u64) -> Self {
        Self::new(cycle, Kind::Arrival, 0)
    }

    #[inline]
    pub fn cycle(self) -> u64 {
        self.0 >> TIME_SHIFT
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.0 >> NODE_BITS & 3 {
            0 => Kind::Arrival,
            1 => Kind::Dma,
            _ => Kind::Core,
        }
    }

    #[inline]
    pub fn node(self) -> usize {
        self.0 as usize % (1 << NODE_BITS)
    }

    /// The first cycle in which the core of `node` has not acted before this moment.
    #[inline]
    pub fn horizon(self, node: usize) -> u64 {
        // This carries into the cycle if the moment lies after the core's place in it.
        let rest_of_cycle =
            (1 << TIME_SHIFT) - 1 - ((Kind::Core as u64) << NODE_BITS) - node as u64;
        (self.0 + rest_of_cycle) >> TIME_SHIFT
    }
}

/// A tournament tree over the next moments of all nodes, for one kind of event.
pub(in crate::chip) struct Agenda {
    kind: Kind,
    /// Entry 1 is the root, and the leaves start at `leaves`. There is room for the largest mesh,
    /// so that an index needs no check.
    tree: Box<[Moment; TREE]>,
    leaves: usize,
}

impl Agenda {
    pub fn new(kind: Kind, nodes: usize) -> Self {
        Self { kind, tree: Box::new([Moment::NEVER; TREE]), leaves: nodes.next_power_of_two() }
    }

    #[inline(always)]
    pub fn set(&mut self, node: usize, cycle: u64) {
        let mut index = (self.leaves + node) % TREE;
        let mut moment = Moment::new(cycle, self.kind, node);
        while index > 1 {
            self.tree[index] = moment;
            moment = moment.min(self.tree[index ^ 1]);
            index /= 2;
        }
        self.tree[1] = moment;
    }

    #[inline]
    pub fn first(&self) -> Moment {
        self.tree[1]
    }

    /// The earliest moment of any node but `node`.
    #[inline]
    pub fn first_except(&self, node: usize) -> Moment {
        let (mut index, mut moment) = ((self.leaves + node) % TREE, Moment::NEVER);
        while index > 1 {
            moment = moment.min(self.tree[index ^ 1]);
            index /= 2;
        }
        moment
    }
}
