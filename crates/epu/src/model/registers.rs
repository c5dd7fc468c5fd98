//! Bookkeeping for the register files. All cores allocate alike, so one account serves them all.

use std::collections::VecDeque;

use super::{Stamp, State};
use crate::{
    ErrorKind,
    error::{Line, list_holders},
    value::{Layout, Word},
};

#[derive(Default)]
pub(crate) struct RegisterFile {
    used: usize,
    /// The most words in use at once, including those that wait to flow out to OCM.
    pub peak: usize,
    /// The line and the size of each allocation; spare entries mean nothing.
    holders: Vec<(Line, usize)>,
    spare: Vec<usize>,
    /// Spare entries for single words. Each stays in the box that its register will own.
    #[expect(clippy::vec_box)]
    spare_words: Vec<Box<Word>>,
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
        self.used -= self.holders[entry].1;
        self.spare.push(entry);
    }

    #[inline]
    pub fn release_word(&mut self, word: Box<Word>) {
        self.used -= 1;
        self.spare_words.push(word);
    }

    /// The line and the size of each allocation in use.
    fn held(&self) -> impl Iterator<Item = (Line, usize)> {
        let mut holders = self.holders.clone();
        let spare =
            self.spare.iter().copied().chain(self.spare_words.iter().map(|word| word.entry));
        spare.for_each(|entry| holders[entry].1 = 0);
        holders.into_iter().filter(|&(_, words)| words > 0)
    }

    #[inline]
    fn retire(&mut self, now: u64) {
        while self.draining.pop_front_if(|leaves| leaves.at <= now).is_some() {}
    }
}

impl State {
    /// Takes `words` of every register file, and gives the entry by which to release them.
    pub fn reserve(&self, words: usize, site: Line) -> usize {
        // A chip that has stopped goes on counting, but cannot overflow the count.
        let words = if self.make_room(words, site) { words } else { words.min(1) };
        let mut file = self.registers.borrow_mut();
        file.used += words;
        if let Some(entry) = file.spare.pop() {
            file.holders[entry] = (site, words);
            return entry;
        }
        file.holders.push((site, words));
        file.holders.len() - 1
    }

    /// Takes one word of every register file. Its old contents are still in it.
    #[inline(always)]
    pub fn reserve_word(&self, site: Line) -> Box<Word> {
        let mut file = self.registers.borrow_mut();
        if file.used + file.draining.len() < file.peak
            && let Some(word) = file.spare_words.pop()
        {
            file.used += 1;
            file.holders[word.entry].0 = site;
            return word;
        }
        drop(file);
        self.reserve_word_slowly(site)
    }

    #[inline(never)]
    fn reserve_word_slowly(&self, site: Line) -> Box<Word> {
        let entry = self.reserve(1, site);
        let mut file = self.registers.borrow_mut();
        let Some(mut word) = file.spare_words.pop() else {
            return Box::new(Word {
                entry,
                lanes: None,
                layout: Layout::ARRAY,
                ready: Stamp::default(),
                is_tainted: false,
                taints: Vec::new(),
            });
        };
        file.spare.push(std::mem::replace(&mut word.entry, entry));
        word
    }

    /// Keeps one word in use until a flow has carried it out. A full file just waits for the flow.
    pub fn drain_word(&self, leaves: Stamp, site: Line) {
        let mut file = self.registers.borrow_mut();
        if file.used >= self.config.register_words {
            return self.wait(leaves, site);
        }
        file.retire(self.now());
        if file.used + file.draining.len() >= file.peak {
            drop(file);
            self.make_room(1, site);
            file = self.registers.borrow_mut();
        }
        file.draining.push_back(leaves);
    }

    /// Waits for draining words until `words` more fit. Faults if they never can.
    fn make_room(&self, words: usize, site: Line) -> bool {
        let capacity = self.config.register_words;
        let mut file = self.registers.borrow_mut();
        let free = capacity.saturating_sub(file.used);
        if words > free || file.used > capacity {
            if !self.failed() {
                let problem = format!(
                    "out of registers: asked for {words} of each core's {capacity} words, \
                     and {free} are free{}",
                    list_holders(file.held(), "words")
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
