//! Which node goes next.

use super::NEVER;

const NODE_BITS: u32 = 12;
/// Simulated time ends here, after 86 days at 600 MHz.
pub(super) const END_OF_TIME: u64 = (u64::MAX >> NODE_BITS) - 1;

/// A tournament tree over the nodes' next times. Ties go to the lower node.
pub(super) struct Agenda {
    /// Entry 1 is the root, and the second half are the leaves. Each is a time above a node number.
    tree: Vec<u64>,
}

impl Agenda {
    pub fn new(nodes: usize) -> Self {
        Self { tree: vec![NEVER; 2 * nodes.next_power_of_two()] }
    }

    #[inline]
    pub fn set(&mut self, node: usize, time: u64) {
        let mut index = self.tree.len() / 2 + node;
        let mut key =
            if time == NEVER { NEVER } else { time.min(END_OF_TIME) << NODE_BITS | node as u64 };
        while index > 0 && self.tree[index] != key {
            self.tree[index] = key;
            key = key.min(self.tree[index ^ 1]);
            index /= 2;
        }
    }

    /// The earliest time, and its node.
    #[inline]
    pub fn first(&self) -> Option<(u64, usize)> {
        let key = self.tree[1];
        (key != NEVER).then_some((key >> NODE_BITS, key as usize % (1 << NODE_BITS)))
    }

    /// The earliest time of any node but `node`.
    #[inline]
    pub fn first_except(&self, node: usize) -> u64 {
        let (mut index, mut key) = (self.tree.len() / 2 + node, NEVER);
        while index > 1 {
            key = key.min(self.tree[index ^ 1]);
            index /= 2;
        }
        if key == NEVER { NEVER } else { key >> NODE_BITS }
    }
}
