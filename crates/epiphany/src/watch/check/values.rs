//! Which bytes hold values that nobody wrote, and what becomes of them.

use std::ops::Range;

use corefield_observe::check::{At, Report, Site, Use, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Checker,
    calls::Context,
    code::{self, Code},
    taint::{Mark, Source, Usage},
};
use crate::{
    Board,
    engine::{Step, StepKind},
    isa::{Alu, Op},
    layout::globalise,
};

/// More bytes of code than this between two steps mean that the core was moved from outside.
const MAX_STRAIGHT_BYTES: u32 = 1 << 20;

#[derive(Default)]
pub(super) struct Values {
    /// What the loader has placed in each core, by its id, and under 0 in external memory. Shadow
    /// memory learns of it only when it is read.
    loaded: FxHashMap<u32, Vec<Range<u32>>>,
    /// For each word that holds a copy of an unwritten value: the store, and the value's source.
    copies: FxHashMap<u32, (Site, Source)>,
    /// What straight runs of code use, by the step before and the step that ends them.
    usages: FxHashMap<(u32, Site), Usage>,
    reported: FxHashSet<(usize, Site, Site)>,
}

impl Values {
    fn memory_of(board: &Board, address: u32) -> u32 {
        board.layout().node(address >> 20).map_or(0, |_| address >> 20)
    }

    pub fn note_loaded(&mut self, board: &Board, span: Range<u32>) {
        let spans = self.loaded.entry(Self::memory_of(board, span.start)).or_default();
        if !spans.iter().any(|known| known.start <= span.start && span.end <= known.end) {
            spans.push(span);
        }
    }

    pub fn forget_loaded(&mut self, id: u32) {
        self.loaded.remove(&id);
    }

    pub fn note_copy(&mut self, store: Site, address: u32, size: u8, source: Source) {
        let words = (0..u32::from(size).div_ceil(4)).map(|word| address / 4 + word);
        self.copies.extend(words.map(|word| (word, (store, source))));
    }
}

impl Checker {
    /// The offsets of the bytes in a span that nobody has written.
    pub(super) fn unwritten(&mut self, board: &Board, address: u32, len: u32) -> Vec<u32> {
        let mut offsets: Vec<u32> = self.detector.unwritten(address, len).collect();
        offsets.retain(|offset| {
            let address = address + offset;
            let loaded = self.values.loaded.get(&Values::memory_of(board, address));
            let is_given = self.detector.last_write(address).is_none()
                && (loaded.is_some_and(|spans| spans.iter().any(|span| span.contains(&address)))
                    || self.host.uses_pointers && self.stack_owner(board, address).is_none());
            if is_given {
                self.detector.set_unwritten(address, 1, false);
            }
            !is_given
        });
        offsets
    }

    /// The core on whose stack a global address lies.
    pub(super) fn stack_owner(&self, board: &Board, address: u32) -> Option<usize> {
        let holds = |&node: &usize| self.cores[node].has_on_stack(address);
        match board.layout().node(address >> 20) {
            Some(node) => Some(node).filter(holds),
            None => (0..self.cores.len()).find(holds),
        }
    }

    /// Where the unwritten value at `address`, which `at` reads, first came from.
    fn source(&self, board: &Board, at: At, address: u32, size: u8) -> Source {
        let store = self.detector.last_write(address).map(|write| write.site);
        match self.values.copies.get(&(address / 4)) {
            Some(&(site, source)) if store == Some(site) => source,
            _ => Source { at, address, size, is_stack: self.stack_owner(board, address).is_some() },
        }
    }

    /// Marks the registers of a load that may have read unwritten bytes.
    pub(super) fn mark_loaded(&mut self, board: &Board, node: usize, step: &Step, address: u32) {
        let (at, size) = (self.cores[node].at(step), step.size.min(4));
        for word in 0..step.size.div_ceil(4) {
            let address = address + 4 * u32::from(word);
            let offsets = self.unwritten(board, address, size.into());
            let Some(&first) = offsets.first() else { continue };
            let mut source = self.source(board, at, address + first, size);
            // The loader's clearing counts as the first value of a flag.
            if !source.is_stack
                && source.at == at
                && self.judge(board).1.classify(at, address) != Wait::No
            {
                self.detector.set_unwritten(address, size.into(), false);
                continue;
            }
            let counts = offsets.len() == usize::from(size);
            source.size = if counts { source.size } else { 1 };
            let bytes = offsets.iter().fold(0, |bytes, offset| bytes | 1 << offset);
            self.cores[node].taint.set(step.rd + word, Some(Mark { source, bytes, counts }));
        }
    }

    /// Follows the instructions since the core's last step, up to that of `step`. If that is a
    /// store, gives the bytes of it that nobody wrote.
    pub(super) fn walk_to(
        &mut self,
        board: &Board,
        node: usize,
        step: &Step,
    ) -> Option<(u8, Source)> {
        let core = &mut self.cores[node];
        let (id, at, last) = (core.id, core.at(step), core.last?);
        let has_jumped = matches!(
            last.kind,
            StepKind::Branch
                | StepKind::Call
                | StepKind::Jump
                | StepKind::Interrupt
                | StepKind::Rti
        );
        // Instructions lie at even addresses, so an odd one can stand for "after this".
        let key = (if has_jumped { last.address } else { last.pc | 1 }, at.site);
        let is_repeatable = step.kind != StepKind::Interrupt && !core.fears_overwrite;
        if is_repeatable
            && self.values.usages.get(&key).is_some_and(|&usage| core.taint.skip(usage))
        {
            return None;
        }
        let after = |pc: u32| Some(pc.wrapping_add(code::fetch(board, id, pc)?.len.into()));
        let start = if has_jumped { last.address } else { after(last.pc)? };
        let end = step.pc.wrapping_add(u32::from(step.kind != StepKind::Interrupt));
        if end.wrapping_sub(start) > MAX_STRAIGHT_BYTES {
            return None;
        }
        if core.fears_overwrite {
            self.check_code(board, at, globalise(start, id)..globalise(end, id).saturating_add(1));
        }
        let (mut pc, mut usage, mut stored) = (start, Usage::default(), None);
        while pc < end && !self.cores[node].taint.is_empty() {
            let (insn, core) = (code::fetch(board, id, pc)?, &mut self.cores[node]);
            if matches!(insn.op, Op::Store(_)) {
                stored = core.taint.stored(step.rd, step.size);
            }
            if let Some((purpose, source)) = core.taint.run(&insn) {
                let at = At { site: core.context.site(pc), ..at };
                self.report_use(board, at, purpose, source);
            }
            usage.add(&insn);
            pc += u32::from(insn.len);
        }
        if is_repeatable && pc >= end {
            self.values.usages.insert(key, usage);
        }
        stored
    }

    /// A system call puts out `len` bytes.
    pub(super) fn check_output(&mut self, board: &Board, at: At, address: u32, len: u32) {
        if let Some(offset) = self.unwritten(board, address, len).first() {
            self.report_use(board, at, Use::Output, self.source(board, at, address + offset, 1));
        }
    }

    /// Whether `at` lies in a function that packs a sign, an exponent and a fraction into an IEEE
    /// number. GCC's software floating point leaves the fraction of a zero unset, and its packers
    /// test it to no effect.
    fn packs_float(&self, board: &Board, at: At) -> bool {
        let (Some(node), Some((_, call))) =
            (self.node_of(at.actor), self.calls.levels(at.site).next())
        else {
            return false;
        };
        let (id, context) = (self.cores[node].id, Context::of(at.site).0);
        let body = Code { board, id, calls: &self.calls, context }.function(call.entry);
        let has = |op, imm| body.iter().any(|insn| insn.op == op && insn.imm == imm);
        // It compares the exponent with its bias, adds the two, and shifts the sum into place.
        [(1023, 20), (127, 23)].into_iter().any(|(bias, place)| {
            [(Alu::Sub, bias), (Alu::Add, bias), (Alu::Lsl, place)]
                .into_iter()
                .all(|(op, imm)| has(Op::AluImmediate(op), imm))
        })
    }

    fn report_use(&mut self, board: &Board, at: At, purpose: Use, source: Source) {
        if !self.values.reported.insert((at.actor.index(), at.site, source.at.site)) {
            return;
        }
        if source.is_stack && purpose == Use::Branch && self.packs_float(board, at) {
            return;
        }
        let mut read = self.side(board, source.at, "reads", Some(source.address));
        read.variable = self.variable(board, source.at, source.address, source.size.into());
        let copier =
            self.detector.last_write(source.address).filter(|at| self.is_channel(at.actor));
        let copy = copier.map(|at| self.side(board, at, "copied unwritten bytes to", read.address));
        let origins = [read].into_iter().chain(copy).collect();
        let report = Report::uninitialised(purpose, self.side(board, at, "", None), origins);
        if source.is_stack {
            let note = "it lies on the stack, and holds whatever an earlier call left there";
            self.findings.add(report.note(note));
        } else {
            let note = "memory outside the program's sections may hold anything on a board, \
                        though here it starts as zeros";
            self.unless_polled.push((source.address, report.note(note)));
        }
    }
}
