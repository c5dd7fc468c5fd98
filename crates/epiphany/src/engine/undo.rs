//! The undo log of a core that runs ahead: the words that its stores have replaced.

use crate::memory::{Ram, WordTable, mark};

/// A word of local memory as it was before a store. Translated code writes these too.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Replaced {
    pub address: u32,
    pub word: u32,
}

/// What a core keeps of its accesses. Code is translated for each separately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Tracking {
    /// Nothing, for a core that has never run ahead. One with flat memory never does.
    #[default]
    Off,
    /// The undo log.
    Stores,
    /// That, and the memory's stamps.
    Stamps,
}

#[derive(Default)]
pub(crate) struct UndoLog {
    pub tracking: Tracking,
    /// What the core's loads and stores leave in the stamps. It is the number of the slice that is
    /// running, or 0 for instructions that will not be undone.
    pub stamp: u8,
    pub entries: Vec<Replaced>,
}

impl UndoLog {
    /// Call this before the core stores an aligned item in `local`.
    #[inline]
    pub(super) fn note_store(&mut self, local: &Ram, address: u32, size: u8) {
        match self.tracking {
            Tracking::Off => return,
            Tracking::Stores => {}
            Tracking::Stamps => local.stamp(WordTable::Stores, address, size, self.stamp),
        }
        for address in (address & !3..address + u32::from(size)).step_by(4) {
            self.entries.push(Replaced { address, word: local.load(address, 4) as u32 });
        }
    }

    /// Takes back all stores but those of the first `kept` entries. Returns whether that has
    /// touched translated code.
    pub fn undo(&mut self, local: &Ram, kept: usize) -> bool {
        let mut marks = 0;
        for Replaced { address, word } in self.entries.drain(kept..).rev() {
            marks |= local.item_marks(address, 4);
            local.store(address, 4, word.into());
        }
        marks & mark::CODE != 0
    }
}

/// Room for `count` more items at the end of `items`, of which translated code mostly uses few.
#[inline(always)]
pub(super) fn spare<T>(items: &mut Vec<T>, count: usize) -> *mut T {
    // A large block takes memory only where it is written, while growing by steps would copy, and
    // so touch, all the room that was never used.
    const LARGE: usize = 1 << 16;
    if items.capacity() - items.len() < count {
        items.reserve(if count > 1 << 8 { count.max(LARGE) } else { count });
    }
    items.as_mut_ptr().wrapping_add(items.len())
}
