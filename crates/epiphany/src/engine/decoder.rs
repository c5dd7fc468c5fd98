//! A cache of decoded instructions, and of how each last passed through the pipeline.

use std::{cell::Cell, ops::Deref};

use crate::{
    cpu::pipeline::{Issue, Pipeline, Timing},
    isa::{self, Instruction},
};

const INDEX_BITS: u32 = 11;

/// One call of [`Pipeline::issue`]: all that its result depends on, and that result.
#[derive(Clone, Copy)]
struct Passage {
    before: Pipeline,
    /// The instruction's place in its line, and whether the FPU truncates.
    context: u32,
    after: Pipeline,
    issue: Issue,
}

#[derive(Clone)]
pub(crate) struct Decoded {
    word: u32,
    insn: Instruction,
    last: Cell<Option<Passage>>,
}

impl Deref for Decoded {
    type Target = Instruction;

    #[inline(always)]
    fn deref(&self) -> &Instruction {
        &self.insn
    }
}

impl Decoded {
    #[cold]
    fn new(word: u32) -> Self {
        Self { word, insn: Instruction::decode(word), last: Cell::new(None) }
    }

    /// [`Pipeline::issue`]. In a loop, an instruction mostly finds the pipeline as it did last time.
    #[inline(always)]
    pub fn issue(
        &self,
        pipeline: &mut Pipeline,
        pc: u32,
        truncate: bool,
        timing: &Timing,
    ) -> Issue {
        let context = pc % 8 * 2 + u32::from(truncate);
        match self.last.get() {
            Some(last) if last.before == *pipeline && last.context == context => {
                *pipeline = last.after;
                last.issue
            }
            _ => self.issue_afresh(pipeline, context, timing),
        }
    }

    #[inline(never)]
    fn issue_afresh(&self, pipeline: &mut Pipeline, context: u32, timing: &Timing) -> Issue {
        let before = *pipeline;
        let issue = pipeline.issue(&self.insn, context / 2, context % 2 == 1, timing);
        self.last.set(Some(Passage { before, context, after: *pipeline, issue }));
        issue
    }
}

/// Decoded instructions, keyed by their encoding and not their address, so that no write to
/// memory can make an entry stale and all cores share it. One decoder serves one [`Timing`].
#[derive(Clone)]
pub(crate) struct Decoder {
    entries: Box<[Decoded; 1 << INDEX_BITS]>,
}

impl Decoder {
    pub fn new() -> Self {
        let entries = vec![Decoded::new(0); 1 << INDEX_BITS];
        Self { entries: entries.try_into().ok().expect("it has that length") }
    }

    #[inline(always)]
    pub fn decode(&mut self, word: u32) -> &Decoded {
        let word = isa::crop(word);
        let entry =
            &mut self.entries[(word.wrapping_mul(0x9E37_79B1) >> (32 - INDEX_BITS)) as usize];
        if entry.word != word {
            *entry = Decoded::new(word);
        }
        entry
    }
}
