//! Which bytes hold values that nobody wrote, and what becomes of them.

use std::ops::Range;

use corefield_observe::check::{At, Location, Report, Use, WRITTEN};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Checker,
    calls::Context,
    code::Code,
    taint::{Source, Tainted, Usage},
};
use crate::{
    engine::{LogEntry, LogKind},
    isa::{Alu, Op},
    layout::globalise,
};

/// More bytes of code than this between two log entries mean that the core was moved from outside.
const MAX_STRAIGHT_BYTES: u32 = 1 << 20;

#[derive(Default)]
pub(super) struct Unwritten {
    /// What the loader has placed in each node, and in external memory. Shadow memory learns of it
    /// only when it is read, so that a large program costs nothing to load.
    pub loaded: FxHashMap<Option<usize>, Vec<Range<u32>>>,
    /// For each word that holds a copy of an unwritten value: the store, and the value's source.
    copies: FxHashMap<u32, (Location, Source)>,
    /// What straight runs of code use, by the log entries at their two ends.
    usages: FxHashMap<(u32, Location), Usage>,
    reported: FxHashSet<(usize, Location, Location)>,
}

impl Unwritten {
    pub fn note_copy(&mut self, store: Location, address: u32, size: u8, source: Source) {
        let words = (0..u32::from(size).div_ceil(4)).map(|word| address / 4 + word);
        self.copies.extend(words.map(|word| (word, (store, source))));
    }
}

impl Checker {
    pub(super) fn note_loaded(&mut self, span: Range<u32>) {
        let spans = self.unwritten.loaded.entry(self.layout.node(span.start >> 20)).or_default();
        if !spans.iter().any(|known| known.start <= span.start && span.end <= known.end) {
            spans.push(span);
        }
    }

    /// The offsets of the bytes in a span that nobody has written.
    pub(super) fn unwritten(&mut self, address: u32, len: u32) -> Vec<u32> {
        let mut offsets: Vec<u32> =
            self.detector.shadow.unwritten(address, len).map(|(at, _)| at).collect();
        offsets.retain(|offset| {
            let address = address + offset;
            let loaded = self.unwritten.loaded.get(&self.layout.node(address >> 20));
            let is_given = self.detector.shadow.last_write(address).is_none()
                && (loaded.is_some_and(|spans| spans.iter().any(|span| span.contains(&address)))
                    || self.host.uses_pointers && self.stack_owner(address).is_none());
            if is_given {
                self.detector.shadow.fill(address, 1, WRITTEN);
            }
            !is_given
        });
        offsets
    }

    /// The core on whose stack a global address lies.
    pub(super) fn stack_owner(&self, address: u32) -> Option<usize> {
        let holds = |&node: &usize| self.cores[node].has_on_stack(address);
        match self.layout.node(address >> 20) {
            Some(node) => Some(node).filter(holds),
            None => (0..self.cores.len()).find(holds),
        }
    }

    /// Where the unwritten value at `address`, which `at` reads, first came from.
    fn source(&self, at: At, address: u32, size: u8) -> Source {
        let store = self.detector.shadow.last_write(address).map(|write| write.location);
        match self.unwritten.copies.get(&(address / 4)) {
            Some(&(location, source)) if store == Some(location) => source,
            _ => Source { at, address, size, is_stack: self.stack_owner(address).is_some() },
        }
    }

    /// Taints the registers of a load that may have read unwritten bytes.
    pub(super) fn taint_loaded(&mut self, node: usize, entry: &LogEntry, address: u32) {
        let (at, size) = (self.cores[node].at(entry), entry.size.min(4));
        for word in 0..entry.size.div_ceil(4) {
            let address = address + 4 * u32::from(word);
            let offsets = self.unwritten(address, size.into());
            let Some(&first) = offsets.first() else { continue };
            let mut source = self.source(at, address + first, size);
            // The loader's clearing counts as the first value of a flag.
            if !source.is_stack && source.at == at && self.is_poll(at, address) {
                self.detector.shadow.fill(address, size.into(), WRITTEN);
                continue;
            }
            let is_whole = offsets.len() == usize::from(size);
            source.size = if is_whole { source.size } else { 1 };
            let bytes = offsets.iter().fold(0, |bytes, offset| bytes | 1 << offset);
            self.cores[node].taint.set(entry.rd + word, Some(Tainted { source, bytes, is_whole }));
        }
    }

    /// Follows the instructions since the core's last log entry, up to that of `entry`. If that is a
    /// store, gives the bytes of it that nobody wrote.
    pub(super) fn walk_to(&mut self, node: usize, entry: &LogEntry) -> Option<(u8, Source)> {
        let core = &mut self.cores[node];
        let (id, at, last) = (core.id, core.at(entry), core.last?);
        let has_jumped = matches!(
            last.kind,
            LogKind::Branch | LogKind::Call | LogKind::Jump | LogKind::Interrupt | LogKind::Rti
        );
        // Instructions lie at even addresses, so an odd one can stand for "after this".
        let key = (if has_jumped { last.address } else { last.pc | 1 }, at.location);
        let is_repeatable = entry.kind != LogKind::Interrupt && !core.has_overwritten_code;
        if is_repeatable
            && self.unwritten.usages.get(&key).is_some_and(|&usage| core.taint.skip(usage))
        {
            return None;
        }
        let after = |pc: u32| Some(pc.wrapping_add(self.memory.fetch(id, pc)?.len.into()));
        let start = if has_jumped { last.address } else { after(last.pc)? };
        let end = entry.pc.wrapping_add(u32::from(entry.kind != LogKind::Interrupt));
        if end.wrapping_sub(start) > MAX_STRAIGHT_BYTES {
            return None;
        }
        if core.has_overwritten_code {
            self.check_code(at, globalise(start, id)..globalise(end, id).saturating_add(1));
        }
        let (mut pc, mut usage, mut stored) = (start, Usage::default(), None);
        while pc < end && !self.cores[node].taint.is_empty() {
            let (insn, core) = (self.memory.fetch(id, pc)?, &mut self.cores[node]);
            if matches!(insn.op, Op::Store(_)) {
                stored = core.taint.stored(entry.rd, entry.size);
            }
            if let Some((purpose, source)) = core.taint.run(&insn) {
                let at = At { location: core.context.location(pc), ..at };
                self.report_use(at, purpose, source);
            }
            usage.add(&insn);
            pc += u32::from(insn.len);
        }
        if is_repeatable && pc >= end {
            self.unwritten.usages.insert(key, usage);
        }
        stored
    }

    /// A system call puts out `len` bytes.
    pub(super) fn check_output(&mut self, at: At, address: u32, len: u32) {
        if let Some(offset) = self.unwritten(address, len).first() {
            self.report_use(at, Use::Output, self.source(at, address + offset, 1));
        }
    }

    /// Whether `at` lies in a function that packs a sign, an exponent and a fraction into an IEEE
    /// number. GCC's software floating point leaves the fraction of a zero unset, and its packers
    /// test it to no effect.
    fn packs_float(&self, at: At) -> bool {
        let (Some(node), Some((_, call))) =
            (self.node_of(at.actor), self.calls.levels(at.location).next())
        else {
            return false;
        };
        let (id, context) = (self.cores[node].id, Context::of(at.location).0);
        let body =
            Code { memory: &self.memory, id, calls: &self.calls, context }.function(call.entry);
        let has = |op, imm| body.iter().any(|insn| insn.op == op && insn.imm == imm);
        // It compares the exponent with its bias, adds the two, and shifts the sum into place.
        [(1023, 20), (127, 23)].into_iter().any(|(bias, place)| {
            [(Alu::Sub, bias), (Alu::Add, bias), (Alu::Lsl, place)]
                .into_iter()
                .all(|(op, imm)| has(Op::AluImmediate(op), imm))
        })
    }

    fn report_use(&mut self, at: At, purpose: Use, source: Source) {
        if !self.unwritten.reported.insert((at.actor.index(), at.location, source.at.location)) {
            return;
        }
        if source.is_stack && purpose == Use::Branch && self.packs_float(at) {
            return;
        }
        let mut read = self.side(source.at, "reads", Some(source.address));
        read.variable = self.variable(source.at, source.address, source.size.into());
        let copier =
            self.detector.shadow.last_write(source.address).filter(|at| self.is_channel(at.actor));
        let copy = copier.map(|at| self.side(at, "copied unwritten bytes to", read.address));
        let origins = [read].into_iter().chain(copy).collect();
        let report = Report::uninitialised(purpose, self.side(at, "", None), origins);
        if source.is_stack {
            let note = "it lies on the stack, and holds whatever an earlier call left there";
            self.findings.add(report.note(note));
        } else {
            let note = "memory outside the program's sections may hold anything on a board, \
                        though here it starts as zeros";
            self.flags.hold(Some(source.address), report.note(note));
        }
    }
}
