//! Follows a core's log: its near accesses, its calls and its stack.

use std::ops::Range;

use corefield_observe::check::{Actor, At, FRESH, Posted, VectorClock};
use rustc_hash::FxHashMap;

use super::{
    Checker,
    barriers::Handshake,
    calls::{Calls, Context},
    code,
    stack::{Stack, SuspendedStack},
    taint::{Source, Taint},
};
use crate::{
    engine::{LogEntry, LogKind},
    isa::{LR, Op, SP},
    layout::globalise,
};

/// Code that calls and never returns loses its callers at this depth.
const MAX_DEPTH: usize = 1 << 18;

/// A call or an interrupt in progress.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    /// The calling instruction; none for an interrupt.
    pc: Option<u32>,
    sp: u32,
    context: Context,
}

/// A store on its way, with the bytes of it that nobody wrote.
pub(super) struct PostedStore {
    pub write: Posted,
    pub unwritten: Option<(u8, Source)>,
    /// How many copies of it have yet to land.
    pub copies: u32,
}

/// What is known of one core.
#[derive(Default)]
pub(super) struct Core {
    pub actor: Actor,
    pub id: u32,
    pub context: Context,
    pub callers: Vec<Caller>,
    pub stack: Stack,
    /// The other stacks that it has been on, the latest last.
    pub suspended: Vec<SuspendedStack>,
    pub handshake: Handshake,
    pub taint: Taint,
    /// Its latest log entry, if it has run since it was loaded.
    pub last: Option<LogEntry>,
    /// The global addresses from the first to the last of its code in near memory.
    pub code: Range<u32>,
    /// Whether any code that it might run has been overwritten.
    pub has_overwritten_code: bool,
    /// By the cycle of their log entry.
    pub in_flight: FxHashMap<u64, PostedStore>,
    /// Its clock at its last WAND, and the one that its next WAND or SYNC interrupt acquires.
    pub at_wand: VectorClock,
    pub signalled: VectorClock,
    /// The address of a flag that it has polled, which only the host can have written.
    pub host_flag: Option<u32>,
}

impl Core {
    #[inline(always)]
    pub fn at(&self, entry: &LogEntry) -> At {
        At { actor: self.actor, cycle: entry.cycle, location: self.context.location(entry.pc) }
    }

    #[inline(always)]
    fn call(&mut self, calls: &mut Calls, entry: &LogEntry) {
        if self.callers.len() == MAX_DEPTH {
            self.callers.clear();
        }
        self.callers.push(Caller { pc: Some(entry.pc), sp: entry.sp, context: self.context });
        self.context = calls.enter(self.context, entry.pc, entry.address, entry.sp);
    }

    #[inline(always)]
    fn jump(&mut self, calls: &mut Calls, entry: &LogEntry) {
        let is_after = |pc: u32| matches!(entry.address.wrapping_sub(pc), 2 | 4);
        if let Some(caller) = self.callers.pop_if(|caller| caller.pc.is_some_and(is_after)) {
            self.context = caller.context;
        } else if entry.rn != LR {
            calls.note_jump(self.context, entry.pc, entry.address);
        } else if self.callers.is_empty() {
            // A new coroutine starts with a return.
            self.context = calls.interrupt(self.context, entry.address, entry.sp);
        } else {
            // As longjmp does, it leaves every call whose frame is gone.
            while let Some(caller) = self.callers.pop_if(|caller| caller.sp <= entry.sp) {
                self.context = caller.context;
            }
        }
    }

    fn interrupt(&mut self, calls: &mut Calls, entry: &LogEntry) {
        self.taint.forget_flags();
        if entry.address == 0 || self.callers.len() == MAX_DEPTH {
            (self.callers, self.context) = (Vec::new(), calls.root(self.context));
        } else {
            self.callers.push(Caller { pc: None, sp: entry.sp, context: self.context });
            self.context = calls.interrupt(self.context, entry.address, entry.sp);
        }
    }

    fn end_interrupt(&mut self, calls: &mut Calls, entry: &LogEntry) {
        self.taint.forget_flags();
        if let Some(depth) = self.callers.iter().rposition(|caller| caller.pc.is_none()) {
            self.context = self.callers[depth].context;
            self.callers.truncate(depth);
        } else if self.callers.is_empty() && self.context != calls.root(self.context) {
            // A handler has switched to a new task.
            self.context = calls.interrupt(self.context, entry.address, entry.sp);
        }
    }
}

/// The memory that a core reaches without the board.
#[derive(Clone, Copy)]
pub(super) struct NearMemory {
    pub local_bytes: u32,
    pub flat_start: u32,
    pub flat_bytes: u32,
}

impl NearMemory {
    #[inline(always)]
    pub fn global(self, address: u32, id: u32) -> Option<u32> {
        if address < self.local_bytes {
            return Some(id << 20 | address);
        }
        (address.wrapping_sub(self.flat_start) < self.flat_bytes).then_some(address)
    }
}

impl Checker {
    /// The core of `node` has executed these entries. While it has a tainted register or
    /// overwritten code, the instructions between them must be walked too.
    pub(super) fn follow(&mut self, node: usize, log: &[LogEntry]) {
        let mut done = 0;
        while let Some(entry) = log.get(done) {
            let core = &self.cores[node];
            let must_walk = !core.taint.is_empty() || core.has_overwritten_code;
            let plain = match must_walk {
                true => 0,
                false => self.follow_quickly(node, &log[done..]),
            };
            if plain == 0 {
                self.follow_entry(node, entry, must_walk);
            }
            done += plain.max(1);
            self.cores[node].last = Some(log[done - 1]);
        }
    }

    /// The fast path. It stops at the first entry that needs more, and returns how many it has done.
    fn follow_quickly(&mut self, node: usize, log: &[LogEntry]) -> usize {
        let (near, sees_all) = (self.near, !self.host.uses_pointers);
        let Self { detector, calls, cores, .. } = self;
        let core = &mut cores[node];
        let (id, code_start, code_len) = (core.id, core.code.start, core.code.len() as u32);
        for (done, entry) in log.iter().enumerate() {
            if entry.sp != core.stack.sp {
                let stack = &mut core.stack;
                if entry.sp > stack.top {
                    return done;
                }
                if entry.sp < stack.sp {
                    if entry.rn != SP || entry.sp < stack.lowest {
                        return done;
                    }
                    detector.shadow.fill(globalise(entry.sp, id), stack.new_frame(entry.sp), FRESH);
                }
                (stack.sp, stack.early_store) = (entry.sp, u32::MAX);
            }
            let (global, size) = (|| near.global(entry.address, id), u32::from(entry.size));
            let is_done = match entry.kind {
                LogKind::Load => global().is_some_and(|address| {
                    (sees_all || code::is_stack_register(entry.rn))
                        && detector.try_load(core.at(entry), address, size) == Some(0)
                }),
                LogKind::Store => global().is_some_and(|address| {
                    address.wrapping_sub(code_start) >= code_len
                        && (entry.rn != SP || entry.address >= entry.sp)
                        && core.host_flag.is_none()
                        && detector.try_store(core.at(entry), address, size)
                }),
                LogKind::Branch | LogKind::Stack => true,
                LogKind::Call => {
                    core.call(calls, entry);
                    true
                }
                LogKind::Jump => {
                    core.jump(calls, entry);
                    true
                }
                _ => false,
            };
            if !is_done {
                return done;
            }
        }
        log.len()
    }

    fn follow_entry(&mut self, node: usize, entry: &LogEntry, must_walk: bool) {
        let stored = if must_walk { self.walk_to(node, entry) } else { None };
        if entry.sp != self.cores[node].stack.sp {
            self.stack_moved(node, entry);
        }
        let core = &mut self.cores[node];
        let (at, near) = (core.at(entry), self.near.global(entry.address, core.id));
        match entry.kind {
            LogKind::Load => {
                if let Some(address) = near {
                    self.load(node, entry, address);
                }
            }
            LogKind::Store => {
                if entry.rn == SP && entry.address < entry.sp {
                    core.stack.early_store = core.stack.early_store.min(entry.address);
                }
                if !code::is_stack_register(entry.rn) {
                    let address = globalise(entry.address, core.id);
                    self.end_wait_for_host(node);
                    self.before_store(node, at, address, entry.size);
                }
                let write = self.detector.post(at);
                match near {
                    Some(address) => {
                        if self.detector.try_store(at, address, entry.size.into()) {
                            self.note_code_write(at, address, entry.size.into());
                        } else {
                            self.land_span(&write, address, entry.size.into(), false);
                        }
                        self.store_taint(&write, address, entry.size, stored);
                    }
                    None => {
                        let store = PostedStore { write, unwritten: stored, copies: 0 };
                        self.cores[node].in_flight.insert(entry.cycle, store);
                    }
                }
            }
            LogKind::Call => core.call(&mut self.calls, entry),
            LogKind::Jump => core.jump(&mut self.calls, entry),
            LogKind::Interrupt => core.interrupt(&mut self.calls, entry),
            LogKind::Rti => core.end_interrupt(&mut self.calls, entry),
            LogKind::Control => {
                if self.memory.fetch(core.id, entry.pc).is_some_and(|insn| insn.op == Op::Wand) {
                    self.end_wait_for_host(node);
                    self.detector.post(at);
                    self.cores[node].at_wand = self.detector.release(at.actor);
                }
            }
            LogKind::TestSet | LogKind::Branch | LogKind::Stack => {}
        }
    }

    /// The load or TESTSET of `entry` reads memory at a global address.
    pub(super) fn load(&mut self, node: usize, entry: &LogEntry, address: u32) {
        let (at, size) = (self.cores[node].at(entry), u32::from(entry.size));
        let may_poll_host = self.host.uses_pointers && !code::is_stack_register(entry.rn);
        let polls = may_poll_host && self.is_poll(at, address);
        if may_poll_host && !polls {
            self.end_wait_for_host(node);
        }
        let unwritten = self.detector.try_load(at, address, size);
        let acquired = unwritten.is_none() && {
            let (detector, mut is_poll) = self.detector_and_polls();
            detector.read(at, address, size, &mut is_poll)
        };
        self.report_conflicts(false);
        if acquired {
            self.after_poll(node, address, entry.kind == LogKind::TestSet);
        }
        if polls {
            let flag = &mut self.cores[node].host_flag;
            *flag = if acquired { flag.filter(|&flag| flag != address) } else { Some(address) };
        }
        if unwritten != Some(0) && entry.kind == LogKind::Load {
            self.taint_loaded(node, entry, address);
        }
    }
}
