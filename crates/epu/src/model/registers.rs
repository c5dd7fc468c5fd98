//! Bookkeeping for the register files. All cores allocate alike, so one account serves them all.

use std::collections::VecDeque;

use super::{Stamp, State};
use crate::{
    ErrorKind,
    error::{Site, list_holders},
};

#[derive(Default)]
pub(crate) struct RegisterFile {
    used: usize,
    /// The most words in use at once, draining ones included.
    pub peak: usize,
    /// The line and the size of each allocation; the size is 0 where the entry is spare.
    holders: Vec<(Site, usize)>,
    spare: Vec<usize>,
    /// When each word that is waiting to flow out to OCM will have left, earliest first.
    draining: VecDeque<Stamp>,
}

impl RegisterFile {
    pub fn used(&self) -> usize {
        self.used
    }

    /// Returns the words of an entry that [`State::reserve`] gave.
    #[inline]
    pub fn release(&mut self, entry: usize) {
        self.used -= std::mem::take(&mut self.holders[entry].1);
        self.spare.push(entry);
    }

    fn retire(&mut self, now: u64) {
        while self.draining.pop_front_if(|leaves| leaves.at <= now).is_some() {}
    }
}

impl State {
    /// Takes `words` of every register file, and gives the entry by which to release them.
    #[inline]
    pub fn reserve(&self, words: usize, site: Site) -> usize {
        let mut file = self.registers.borrow_mut();
        if (file.used + file.draining.len()).saturating_add(words) > file.peak {
            drop(file);
            let words = if self.make_room(words, site) { words } else { 0 };
            file = self.registers.borrow_mut();
            return Self::enter(&mut file, words, site);
        }
        Self::enter(&mut file, words, site)
    }

    #[inline]
    fn enter(file: &mut RegisterFile, words: usize, site: Site) -> usize {
        file.used += words;
        if let Some(entry) = file.spare.pop() {
            file.holders[entry] = (site, words);
            return entry;
        }
        file.holders.push((site, words));
        file.holders.len() - 1
    }

    /// Keeps one word in use until a flow has carried it out. A full file just waits for the flow.
    pub fn drain_word(&self, leaves: Stamp, site: Site) {
        if self.registers.borrow().used == self.config.register_words {
            return self.wait(leaves, site);
        }
        self.make_room(1, site);
        self.registers.borrow_mut().draining.push_back(leaves);
    }

    /// Waits for draining words until `words` more fit. Faults if they never can.
    fn make_room(&self, words: usize, site: Site) -> bool {
        let capacity = self.config.register_words;
        let mut file = self.registers.borrow_mut();
        let free = capacity - file.used;
        if words > free {
            if !self.failed() {
                let held = file.holders.iter().copied().filter(|&(_, words)| words > 0);
                let problem = format!(
                    "out of registers: asked for {words} of each core's {capacity} words, \
                     and {free} are free{}",
                    list_holders(held, "words")
                );
                self.fail(site, ErrorKind::OutOfRegisters, problem);
            }
            return false;
        }
        if let Some(last) = file.draining.len().checked_sub(free - words + 1) {
            self.wait(file.draining[last], site);
        }
        file.retire(self.now());
        file.peak = file.peak.max(file.used + file.draining.len() + words);
        true
    }
}
