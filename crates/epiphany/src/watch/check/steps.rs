//! Follows a core's log: its near accesses, its calls and its stack.

use std::ops::Range;

use corefield_observe::check::{Actor, At, Posted, Signal, Wait};
use rustc_hash::FxHashMap;

use super::{
    Checker,
    barriers::Meeting,
    calls::{Calls, Context},
    code,
    stack::{Stack, Task},
    taint::{Source, Taint},
};
use crate::{
    Board,
    engine::{Step, StepKind},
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
pub(super) struct Flight {
    pub write: Posted,
    pub unwritten: Option<(u8, Source)>,
    /// How many copies of it have yet to land.
    pub copies: u32,
}

/// What is known of one core.
pub(super) struct Core {
    pub actor: Actor,
    pub id: u32,
    pub context: Context,
    pub callers: Vec<Caller>,
    pub stack: Stack,
    /// The other stacks that it has been on, the latest last.
    pub tasks: Vec<Task>,
    pub meeting: Meeting,
    pub taint: Taint,
    /// Its latest step, if it has run since it was loaded.
    pub last: Option<Step>,
    /// The global addresses from the first to the last of its code in near memory.
    pub code: Range<u32>,
    /// Whether any code that it might run has been overwritten.
    pub fears_overwrite: bool,
    /// By the cycle of their step.
    pub flights: FxHashMap<u64, Flight>,
    /// What it brought to the barrier, and what the next WAND or SYNC interrupt tells it.
    pub at_wand: Signal,
    pub signalled: Signal,
    /// The address of a flag that it has polled, which no simulated write explains.
    pub unexplained_flag: Option<u32>,
}

impl Core {
    pub fn new(actor: Actor, id: u32) -> Self {
        Self {
            actor,
            id,
            context: Context::default(),
            callers: Vec::new(),
            stack: Stack::default(),
            tasks: Vec::new(),
            meeting: Meeting::default(),
            taint: Taint::default(),
            last: None,
            code: 0..0,
            fears_overwrite: false,
            flights: FxHashMap::default(),
            at_wand: Signal::default(),
            signalled: Signal::default(),
            unexplained_flag: None,
        }
    }

    #[inline(always)]
    pub fn at(&self, step: &Step) -> At {
        At { actor: self.actor, cycle: step.cycle, site: self.context.site(step.pc) }
    }

    #[inline(always)]
    fn call(&mut self, calls: &mut Calls, step: &Step) {
        if self.callers.len() == MAX_DEPTH {
            self.callers.clear();
        }
        self.callers.push(Caller { pc: Some(step.pc), sp: step.sp, context: self.context });
        self.context = calls.enter(self.context, step.pc, step.address, step.sp);
    }

    #[inline(always)]
    fn jump(&mut self, calls: &mut Calls, step: &Step) {
        let is_after = |pc: u32| matches!(step.address.wrapping_sub(pc), 2 | 4);
        if let Some(caller) = self.callers.pop_if(|caller| caller.pc.is_some_and(is_after)) {
            self.context = caller.context;
        } else if step.rn != LR {
            calls.note_jump(self.context, step.pc, step.address);
        } else if self.callers.is_empty() {
            // A new coroutine starts with a return.
            self.context = calls.interrupt(self.context, step.address, step.sp);
        } else {
            // As longjmp does, it leaves every call whose frame is gone.
            while let Some(caller) = self.callers.pop_if(|caller| caller.sp <= step.sp) {
                self.context = caller.context;
            }
        }
    }

    fn interrupt(&mut self, calls: &mut Calls, step: &Step) {
        self.taint.forget_flags();
        if step.address == 0 || self.callers.len() == MAX_DEPTH {
            (self.callers, self.context) = (Vec::new(), calls.root(self.context));
        } else {
            self.callers.push(Caller { pc: None, sp: step.sp, context: self.context });
            self.context = calls.interrupt(self.context, step.address, step.sp);
        }
    }

    fn end_interrupt(&mut self, calls: &mut Calls, step: &Step) {
        self.taint.forget_flags();
        if let Some(depth) = self.callers.iter().rposition(|caller| caller.pc.is_none()) {
            self.context = self.callers[depth].context;
            self.callers.truncate(depth);
        } else if self.callers.is_empty() && self.context != calls.root(self.context) {
            // A handler has switched to a new task.
            self.context = calls.interrupt(self.context, step.address, step.sp);
        }
    }
}

/// The memory that a core reaches without the board.
#[derive(Clone, Copy)]
pub(super) struct Near {
    pub local_bytes: u32,
    pub flat_start: u32,
    pub flat_bytes: u32,
}

impl Near {
    #[inline(always)]
    pub fn global(self, address: u32, id: u32) -> Option<u32> {
        if address < self.local_bytes {
            return Some(id << 20 | address);
        }
        (address.wrapping_sub(self.flat_start) < self.flat_bytes).then_some(address)
    }
}

impl Checker {
    /// The core of `node` has just made these steps.
    pub fn steps(&mut self, board: &Board, node: usize, steps: &[Step]) {
        let mut done = 0;
        while let Some(step) = steps.get(done) {
            let core = &self.cores[node];
            let is_careful = !core.taint.is_empty() || core.fears_overwrite;
            let plain = match is_careful {
                true => 0,
                false => self.plain_steps(node, &steps[done..]),
            };
            if plain == 0 {
                self.step(board, node, step, is_careful);
            }
            done += plain.max(1);
            self.cores[node].last = Some(steps[done - 1]);
        }
    }

    /// Does the common case of each step, and stops at the first that needs more. Gives their number.
    fn plain_steps(&mut self, node: usize, steps: &[Step]) -> usize {
        let (near, sees_all) = (self.near, !self.host.uses_pointers);
        let Self { detector, calls, cores, .. } = self;
        let core = &mut cores[node];
        let (id, code_start, code_len) = (core.id, core.code.start, core.code.len() as u32);
        for (done, step) in steps.iter().enumerate() {
            if step.sp != core.stack.sp {
                let stack = &mut core.stack;
                if step.sp > stack.top {
                    return done;
                }
                if step.sp < stack.sp {
                    if step.rn != SP || step.sp < stack.lowest {
                        return done;
                    }
                    detector.set_unwritten(globalise(step.sp, id), stack.new_frame(step.sp), true);
                }
                (stack.sp, stack.early_store) = (step.sp, u32::MAX);
            }
            let (global, size) = (|| near.global(step.address, id), u32::from(step.size));
            let is_done = match step.kind {
                StepKind::Load => global().is_some_and(|address| {
                    (sees_all || code::is_stack_register(step.rn))
                        && detector.try_load(core.at(step), address, size) == Some(0)
                }),
                StepKind::Store => global().is_some_and(|address| {
                    address.wrapping_sub(code_start) >= code_len
                        && (step.rn != SP || step.address >= step.sp)
                        && core.unexplained_flag.is_none()
                        && detector.try_store(core.at(step), address, size)
                }),
                StepKind::Branch | StepKind::Stack => true,
                StepKind::Call => {
                    core.call(calls, step);
                    true
                }
                StepKind::Jump => {
                    core.jump(calls, step);
                    true
                }
                _ => false,
            };
            if !is_done {
                return done;
            }
        }
        steps.len()
    }

    fn step(&mut self, board: &Board, node: usize, step: &Step, is_careful: bool) {
        let stored = if is_careful { self.walk_to(board, node, step) } else { None };
        if step.sp != self.cores[node].stack.sp {
            self.stack_moved(board, node, step);
        }
        let core = &mut self.cores[node];
        let (at, near) = (core.at(step), self.near.global(step.address, core.id));
        match step.kind {
            StepKind::Load => {
                if let Some(address) = near {
                    self.load(board, node, step, address);
                }
            }
            StepKind::Store => {
                if step.rn == SP && step.address < step.sp {
                    core.stack.early_store = core.stack.early_store.min(step.address);
                }
                if !code::is_stack_register(step.rn) {
                    let address = globalise(step.address, core.id);
                    self.end_unexplained_wait(board, node);
                    self.before_store(board, node, at, address, step.size);
                }
                let write = self.detector.post(at, None);
                match near {
                    Some(address) => {
                        if self.detector.try_store(at, address, step.size.into()) {
                            self.note_code_write(board, at, address, step.size.into());
                        } else {
                            self.land_span(board, &write, address, step.size.into(), false);
                        }
                        self.mark_stored(&write, address, step.size, stored);
                    }
                    None => {
                        let flight = Flight { write, unwritten: stored, copies: 0 };
                        self.cores[node].flights.insert(step.cycle, flight);
                    }
                }
            }
            StepKind::Call => core.call(&mut self.calls, step),
            StepKind::Jump => core.jump(&mut self.calls, step),
            StepKind::Interrupt => core.interrupt(&mut self.calls, step),
            StepKind::Rti => core.end_interrupt(&mut self.calls, step),
            StepKind::Control => {
                if code::fetch(board, core.id, step.pc).is_some_and(|insn| insn.op == Op::Wand) {
                    self.end_unexplained_wait(board, node);
                    self.detector.post(at, None);
                    self.cores[node].at_wand = self.detector.release(at.actor);
                }
            }
            StepKind::TestSet | StepKind::Branch | StepKind::Stack => {}
        }
    }

    /// The load or TESTSET of `step` reads memory at a global address.
    pub(super) fn load(&mut self, board: &Board, node: usize, step: &Step, address: u32) {
        let (at, size) = (self.cores[node].at(step), u32::from(step.size));
        let may_poll_host = self.host.uses_pointers && !code::is_stack_register(step.rn);
        let polls = may_poll_host && self.judge(board).1.classify(at, address) != Wait::No;
        if may_poll_host && !polls {
            self.end_unexplained_wait(board, node);
        }
        let unwritten = self.detector.try_load(at, address, size);
        let learnt = unwritten.is_none() && {
            let (detector, mut judge) = self.judge(board);
            detector.read(at, address, size, &mut judge)
        };
        self.report_conflicts(board, false);
        if learnt {
            self.after_wait(board, node, address, step.kind == StepKind::TestSet);
        }
        if polls {
            let flag = &mut self.cores[node].unexplained_flag;
            *flag = if learnt { flag.filter(|&flag| flag != address) } else { Some(address) };
        }
        if unwritten != Some(0) && step.kind == StepKind::Load {
            self.mark_loaded(board, node, step, address);
        }
    }
}
