//! The spans that a host keeps reading, and the bytes that it has seen there.

use std::ops::Range;

use corefield_observe::polling::RecentReads;

use crate::{board::Parallella, protocol::Span};

/// The library's table has room for as many.
const MAX_SPANS: usize = 2048;
/// Comparing more than this after every microsecond would be slower than answering the calls.
const MAX_BYTES: usize = 16 << 10;
/// A host that has gone through its spans twice, and made this many more reads, is polling.
const EXTRA_READS: usize = 8;

/// All that the host has read since it did anything else, or since any of it changed.
#[derive(Default)]
pub(crate) struct Polls {
    seen: RecentReads<Span, Vec<u8>>,
    bytes: usize,
    /// The reads since the last that was of a new span, and the time of that one.
    repeats: usize,
    since: u64,
    /// Counts how often all this has been forgotten.
    generation: u64,
    scratch: Vec<u8>,
}

impl Polls {
    /// These spans, with what they hold now.
    pub fn of(board: &mut Parallella, spans: impl Iterator<Item = Span>) -> Self {
        let mut polls = Self::default();
        spans.for_each(|span| polls.note_read(board, span));
        polls
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn forget(&mut self) {
        if self.seen.forget() {
            *self = Self { generation: self.generation + 1, ..Self::default() };
        }
    }

    /// The host has slept, so its loop is not a tight one.
    pub fn interrupt(&mut self, now: u64) {
        (self.repeats, self.since) = (0, now);
    }

    /// The host reads `span` now.
    pub fn note_read(&mut self, board: &mut Parallella, span: Span) {
        // Of a span that is too long to watch, it only matters that it is read again and again.
        let mut bytes =
            vec![0; if span.size as usize > MAX_BYTES { 0 } else { span.size as usize }];
        board.peek(span.address, &mut bytes);
        if self.seen.repeats(&span, &bytes) {
            return self.repeats += 1;
        } else if self.seen.0.contains_key(&span) || self.seen.0.len() == MAX_SPANS {
            self.forget();
        }
        self.bytes = self.bytes.saturating_add(span.size as usize);
        self.seen.0.insert(span, bytes);
        self.interrupt(board.now());
    }

    /// Since when the host has been polling in a tight loop, if it is.
    pub fn tight_since(&self) -> Option<u64> {
        (self.repeats >= self.seen.0.len() + EXTRA_READS).then_some(self.since)
    }

    pub fn are_too_long_to_watch(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// Whether the library can read them all for itself, as it cannot read registers.
    pub fn are_memory(&self, board: &Parallella) -> bool {
        self.seen.0.iter().all(|(span, _)| board.chip.memory_offset(span.address).is_some())
    }

    pub fn spans(&self) -> Vec<Range<u32>> {
        let range = |Span { address, size }| address..address.saturating_add(size);
        self.seen.0.iter().map(|(span, _)| range(*span)).collect()
    }

    pub fn have_changed(&mut self, board: &mut Parallella) -> bool {
        self.seen.0.iter().any(|(span, bytes)| {
            self.scratch.clone_from(bytes);
            board.peek(span.address, &mut self.scratch);
            self.scratch != *bytes
        })
    }
}
