//! A core's stacks: a new frame is unwritten, and no stack may grow into anything else.
//!
//! A core that runs coroutines or preempted tasks has a stack for each, with its own chain of calls.

use corefield_observe::check::{At, FRESH, Kind, Report};

use super::{
    Checker,
    calls::Context,
    log::{Caller, Core},
};
use crate::{
    Program,
    engine::LogEntry,
    isa::{Op, SP},
    layout::globalise,
    program::Symbol,
};

/// The bytes from the stack pointer up that belong to whichever function is called next.
const RESERVED: u32 = 8;
/// Every program writes within this many bytes of its stack's top.
const FIRST_FRAME: u32 = 32;
/// The most that the loader's arguments are taken to need, above a program's first stack pointer.
const MAX_ARGUMENTS: u32 = 4096;
/// The most stacks that are remembered for a core, and the largest array of variable length.
const MAX_TASKS: usize = 256;
const MAX_ARRAY: u32 = 1 << 20;

/// A stack that the core has left, and the calls that are in progress on it.
pub(super) struct SuspendedStack {
    stack: Stack,
    callers: Vec<Caller>,
    context: Context,
}

/// Addresses here are as the program has them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stack {
    /// Whether the core has set its stack pointer yet.
    is_known: bool,
    pub sp: u32,
    /// The lowest address below `sp` that has been stored to since `sp` last moved. Interrupt
    /// handlers save registers first, and move it afterwards.
    pub early_store: u32,
    /// Between these, the stack pointer has been before.
    pub lowest: u32,
    pub top: u32,
    /// The end of what lies below, and whether the stack is itself part of a section.
    floor: u32,
    is_in_section: bool,
    /// Whether somebody has filled its memory in advance, so that written bytes may still be free.
    pub is_painted: bool,
    has_grown: bool,
    has_overflowed: bool,
}

impl Stack {
    /// The length of the new frame if the stack pointer goes down to `sp`.
    #[inline(always)]
    pub fn new_frame(&self, sp: u32) -> u32 {
        self.sp.min(self.early_store).saturating_sub(sp)
    }

    /// Whether a global address of the core with this id is part of it, or has been.
    fn holds(&self, address: u32, id: u32) -> bool {
        self.is_known
            && address.wrapping_sub(globalise(self.lowest, id)) < self.top - self.lowest + RESERVED
    }

    /// A stack that grows down from `top`.
    fn new(top: u32, program: Option<&Program>) -> Self {
        let sections = || program.into_iter().flat_map(Program::sections).filter(|it| it.size > 0);
        let around = sections().find(|it| top.wrapping_sub(it.address).wrapping_sub(1) < it.size);
        let ends = sections().map(|it| it.address.saturating_add(it.size));
        let floor = match around {
            Some(section) => {
                let array = program.and_then(|program| program.symbol_holding(top - 1));
                array.filter(|array| array.size > 0).map_or(section.address, |array| array.address)
            }
            // Local memory lies below all other memory, but is not next to it.
            None => ends
                .filter(|&end| end <= top && (end >> 20 == 0) == (top >> 20 == 0))
                .max()
                .unwrap_or(0),
        };
        let is_in_section = around.is_some();
        Self { is_known: true, top, lowest: top, floor, is_in_section, ..Self::default() }
    }
}

impl Core {
    /// Whether a global address is part of one of its stacks, or has been.
    pub fn has_on_stack(&self, address: u32) -> bool {
        let mut stacks = self.suspended.iter().map(|task| &task.stack).chain([&self.stack]);
        stacks.any(|stack| stack.holds(address, self.id))
    }
}

impl Checker {
    /// `entry` has changed the stack pointer.
    pub(super) fn stack_moved(&mut self, node: usize, entry: &LogEntry) {
        let at = self.cores[node].at(entry);
        let (id, mut stack) = (self.cores[node].id, self.cores[node].stack);
        let insn = self.memory.fetch(id, entry.pc);
        let is_relative = insn.is_some_and(|insn| match insn.op {
            Op::MoveTop => false,
            Op::Load(access) => access.post_modify && insn.rn == SP,
            _ => insn.reads >> SP & 1 != 0,
        });
        let is_copied = insn.is_some_and(|insn| matches!(insn.op, Op::Move(_) | Op::Alu(_)));
        let is_beyond = !(stack.lowest..=stack.top).contains(&entry.sp);
        let makes_array = is_beyond && is_copied && self.is_free_down_to(node, entry.sp);
        if !stack.is_known || is_beyond && !is_relative && !makes_array {
            return self.switch_stack(node, entry.sp);
        }
        if entry.sp < stack.sp && (is_relative || makes_array) {
            if !std::mem::replace(&mut stack.has_grown, true) {
                stack.has_overflowed = self.check_start(node, at, stack.top);
            }
            if entry.sp < stack.lowest && !stack.has_overflowed {
                stack.has_overflowed = self.check_growth(node, at, &stack, entry.sp);
            }
            if !stack.has_overflowed {
                let (start, len) = (globalise(entry.sp, id), stack.new_frame(entry.sp));
                self.detector.shadow.fill(start, len, FRESH);
                stack.lowest = stack.lowest.min(entry.sp);
            }
        }
        // A new task starts by taking off the frame that was prepared for it.
        stack.top = stack.top.max(entry.sp);
        self.cores[node].stack = Stack { sp: entry.sp, early_store: u32::MAX, ..stack };
    }

    /// Whether nothing lies between the stack and `sp`, which is below it.
    fn is_free_down_to(&self, node: usize, sp: u32) -> bool {
        let Core { id, stack, .. } = &self.cores[node];
        let len = stack.lowest.wrapping_sub(sp);
        (stack.floor..stack.lowest).contains(&sp)
            && len <= MAX_ARRAY
            && !stack.is_in_section
            && self.detector.shadow.highest_write(globalise(sp, *id), len).is_none()
    }

    /// The core goes over to the stack at `sp`, which it may have been on before.
    fn switch_stack(&mut self, node: usize, sp: u32) {
        let core = &mut self.cores[node];
        let is_there = |task: &SuspendedStack| (task.stack.lowest..=task.stack.top).contains(&sp);
        let next =
            core.suspended.iter().rposition(is_there).map(|index| core.suspended.remove(index));
        let next = next.unwrap_or_else(|| {
            let mut stack = Stack::new(sp, self.programs[node].as_ref());
            stack.is_painted = core.stack.is_painted;
            // Kernels fill their tasks' stacks, and under legacy.ldf each program in turn has the
            // same one in external memory.
            let first_frame = globalise(sp.saturating_sub(FIRST_FRAME), core.id);
            stack.is_painted |= (sp >> 20 != 0 || core.stack.has_grown)
                && self.detector.shadow.highest_write(first_frame, FIRST_FRAME).is_some();
            SuspendedStack { stack, callers: Vec::new(), context: core.context }
        });
        let stack = Stack { sp, early_store: u32::MAX, ..next.stack };
        let left = SuspendedStack {
            stack: std::mem::replace(&mut core.stack, stack),
            callers: std::mem::replace(&mut core.callers, next.callers),
            context: std::mem::replace(&mut core.context, next.context),
        };
        if left.stack.has_grown || left.stack.lowest < left.stack.top {
            core.suspended.drain(..core.suspended.len().saturating_sub(MAX_TASKS - 1));
            core.suspended.push(left);
        } else if core.callers.is_empty() {
            // That was only half of an address, or the start-up code's first guess.
            core.callers = left.callers;
        }
    }

    /// Reports that the linker has put something where the program's first stack starts. A stack that
    /// is meant to lie in an array has its symbol in that array's section, or is named for it.
    fn check_start(&mut self, node: usize, at: At, top: u32) -> bool {
        let Some(program) = self.programs[node].as_ref() else { return false };
        let is_named = |symbol: &&Symbol| ["__stack", "___stack"].contains(&&*symbol.name);
        let mut named = program.symbols.iter().filter(is_named);
        let Some(start) = named.find(|it| it.address.wrapping_sub(top) <= MAX_ARGUMENTS) else {
            return false;
        };
        let mut used = top.saturating_sub(RESERVED)..top.saturating_add(RESERVED);
        let Some(victim) = used
            .find_map(|address| program.symbol_holding(address).filter(|symbol| symbol.size > 0))
        else {
            return false;
        };
        if victim.section == start.section || victim.name.to_lowercase().contains("stack") {
            return false;
        }
        let user = self.side(at, &format!("starts to use the stack at {top:#x}"), None);
        let headline = format!("the stack of {} starts inside `{}`", user.actor, victim.name);
        let help = "move that section down, or the stack, with -Wl,--defsym=__stack=ADDRESS";
        self.findings.add(Report::new(Kind::StackOverflow, headline).side(user).help(help));
        true
    }

    /// Reports a stack that takes in something else by growing down to `sp`.
    fn check_growth(&mut self, node: usize, at: At, stack: &Stack, sp: u32) -> bool {
        let (id, end) = (self.cores[node].id, sp.saturating_add(RESERVED));
        let new = end.max(stack.floor)..stack.lowest.min(stack.early_store);
        let data = (!stack.is_painted && !stack.is_in_section)
            .then(|| self.detector.shadow.highest_write(globalise(new.start, id), new.len() as u32))
            .flatten();
        let (address, writer) = match data {
            Some((address, writer)) => (address, Some(writer)),
            None if end < stack.floor => (globalise(stack.floor - 1, id), None),
            None => return false,
        };
        let own = if sp >> 20 == 0 { address - (id << 20) } else { address };
        let program = self.programs[node].as_ref();
        let mut sections = program.into_iter().flat_map(Program::sections);
        let section = sections.find(|it| own.wrapping_sub(it.address) < it.size);
        let symbol = |name| program.and_then(|program| program.symbol(name));
        let heap = symbol("__heap_start").zip(symbol("__heap_end"));
        // A section may end in padding.
        let mut nearby = (own.saturating_sub(7)..=own).rev();
        let what = match (section, nearby.find_map(|at| program?.symbol_holding(at))) {
            (Some(section), Some(symbol)) if section.is_code => {
                format!("the code of `{}`", symbol.name)
            }
            (Some(_), Some(symbol)) => format!("`{}`", symbol.name),
            (Some(section), None) => format!("the section `{}`", section.name),
            _ if heap.is_some_and(|(start, end)| (start..end).contains(&own)) => "the heap".into(),
            _ => format!("the data at {own:#x}"),
        };
        let grower = self.side(at, &format!("moves the stack pointer to {sp:#x}"), None);
        let headline = format!("the stack of {} grows into {what}", grower.actor);
        let mut report = Report::new(Kind::StackOverflow, headline).side(grower);
        if let Some(writer) = writer {
            report = report.side(self.side(writer, "had written", Some(address)));
        }
        let (needed, room) = (stack.top - sp, stack.top.saturating_sub(own + 1));
        let note = format!(
            "the stack starts at {:#x} and has room for {room} bytes; it now takes {needed}",
            stack.top
        );
        let help = "make large arrays static or smaller, limit recursion, or move code and data to \
                    external memory";
        self.findings.add(report.note(note).help(help));
        true
    }
}
