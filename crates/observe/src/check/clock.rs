//! Vector clocks that share their unchanged parts.
//!
//! Many old clocks are kept, and after a barrier a thousand cores hold nearly the same one. In a
//! persistent tree a copy is free, and a join skips whatever the two sides share.

use std::sync::Arc;

const TICKS: usize = 16;
const CHILDREN: usize = 8;

#[derive(Clone, Debug, Default)]
struct Node {
    ticks: [u64; TICKS],
    children: [SharedClock; CHILDREN],
}

/// A tick for each key, zero unless raised.
#[derive(Clone, Debug, Default)]
pub(super) struct SharedClock(Option<Arc<Node>>);

impl SharedClock {
    pub fn get(&self, key: usize) -> u64 {
        let (mut clock, mut path) = (self, key / TICKS);
        while let Some(node) = &clock.0 {
            if path == 0 {
                return node.ticks[key % TICKS];
            }
            (clock, path) = (&node.children[(path - 1) % CHILDREN], (path - 1) / CHILDREN);
        }
        0
    }

    pub fn raise(&mut self, key: usize, tick: u64) {
        if self.get(key) >= tick {
            return;
        }
        let (mut node, mut path) = (self.own(), key / TICKS);
        while path != 0 {
            (node, path) = (node.children[(path - 1) % CHILDREN].own(), (path - 1) / CHILDREN);
        }
        node.ticks[key % TICKS] = tick;
    }

    /// Raises every tick to `other`'s.
    pub fn join(&mut self, other: &Self) {
        if self.is(other) {
            return;
        }
        let Some(theirs) = &other.0 else { return };
        let Some(ours) = &self.0 else { return self.clone_from(other) };
        let ticks: [u64; TICKS] = std::array::from_fn(|key| ours.ticks[key].max(theirs.ticks[key]));
        let mut children = ours.children.clone();
        children.iter_mut().zip(&theirs.children).for_each(|(child, other)| child.join(other));
        let equals = |node: &Node| {
            node.ticks == ticks && node.children.iter().zip(&children).all(|(a, b)| a.is(b))
        };
        if equals(theirs) {
            self.clone_from(other);
        } else if !equals(ours) {
            self.0 = Some(Arc::new(Node { ticks, children }));
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    fn own(&mut self) -> &mut Node {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

#[cfg(test)]
mod tests {
    use super::SharedClock;

    #[test]
    fn shared_clocks_behave_like_plain_arrays() {
        const KEYS: usize = 1500;
        let mut seed = 1u64;
        let mut random = |below: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % below
        };
        let (mut clocks, mut arrays) = (vec![SharedClock::default(); 5], vec![vec![0; KEYS]; 5]);
        for _ in 0..4000 {
            let (this, other, key, tick) = (random(5), random(5), random(KEYS), random(99) as u64);
            clocks[this].raise(key, tick);
            arrays[this][key] = tick.max(arrays[this][key]);
            if random(20) == 0 {
                let (clock, array) = (clocks[other].clone(), arrays[other].clone());
                clocks[this].join(&clock);
                arrays[this].iter_mut().zip(array).for_each(|(a, b)| *a = b.max(*a));
            }
        }
        for (clock, array) in clocks.iter().zip(arrays) {
            assert_eq!((0..KEYS).map(|key| clock.get(key)).collect::<Vec<_>>(), array);
        }
    }
}
