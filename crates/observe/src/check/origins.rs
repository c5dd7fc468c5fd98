//! Numbers the places where unwritten values come from, so that a small tag can follow each value.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::Side;

/// Origins by their tags, which count from 1 to `LAST`. `K` tells one origin from another.
/// Origins that come after the tags have run out share `LAST`, which has no description.
pub struct Origins<K, const LAST: u8> {
    tags: FxHashMap<K, u8>,
    descriptions: Vec<Vec<Side>>,
}

impl<K, const LAST: u8> Default for Origins<K, LAST> {
    fn default() -> Self {
        Self { tags: FxHashMap::default(), descriptions: Vec::new() }
    }
}

impl<K: Hash + Eq, const LAST: u8> Origins<K, LAST> {
    /// The tag of an origin that has been added.
    pub fn tag(&self, key: &K) -> Option<u8> {
        self.tags.get(key).copied()
    }

    /// Adds an origin, with the sides that a report gives for it. Returns its tag.
    pub fn add(&mut self, key: K, description: Vec<Side>) -> u8 {
        let tag = self.descriptions.len() as u8 + 1;
        self.descriptions.extend((tag < LAST).then_some(description));
        self.tags.insert(key, tag);
        tag
    }

    /// The sides that say where a value with this tag comes from.
    pub fn describe(&self, tag: u8) -> Option<&[Side]> {
        self.descriptions.get(usize::from(tag) - 1).map(Vec::as_slice)
    }
}
