//! A LEON's level-1 data cache, as far as it affects time.
//!
//! It has the shape that the GR740's manual gives: four ways of 32-byte lines, written through. Only
//! the tags are kept. A load always gives what memory holds, so a program never sees a stale line
//! and never has to flush one.

/// The bytes that one miss fetches.
pub const LINE_BYTES: usize = 32;
const WAYS: usize = 4;
/// No address is in this line, since addresses are below 2^32.
const EMPTY: u32 = u32::MAX;

/// The tags of one cache.
#[derive(Clone, Default)]
pub struct DataCache {
    /// The numbers of the lines in each set, the newest first. The count of sets is a power of two.
    sets: Vec<[u32; WAYS]>,
}

impl DataCache {
    /// An empty cache. Its size must be a power of two.
    pub fn new(bytes: usize) -> Self {
        Self { sets: vec![[EMPTY; WAYS]; bytes / (WAYS * LINE_BYTES)] }
    }

    /// The sets, for translated code that does what [`DataCache::misses`] does.
    pub fn sets(&mut self) -> &mut [[u32; WAYS]] {
        &mut self.sets
    }

    /// Whether the line that holds `address` had to be fetched. It replaces its set's oldest.
    #[inline(always)]
    pub fn misses(&mut self, address: usize) -> bool {
        let line = address / LINE_BYTES;
        let index = line & self.sets.len().wrapping_sub(1);
        let (set, line) = (&mut self.sets[index], line as u32);
        let [first, second, third, fourth] = *set;
        let is_absent = first != line && second != line && third != line && fourth != line;
        if is_absent {
            *set = [line, first, second, third];
        }
        is_absent
    }
}
