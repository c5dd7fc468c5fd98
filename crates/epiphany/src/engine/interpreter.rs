//! The reference interpreter: what each instruction does. The JIT must match it exactly.

use super::decoder::Decoded;
use crate::{
    cpu::{
        Cpu, Exception,
        flags::{self, Flags, FpuFlags, Source},
        fpu,
        pipeline::{Issue, Timing},
        registers::{self, config, status},
        timers::{self, Event},
    },
    isa::{Access, Alu, Fpu, Instruction, LR, Op},
};

/// The memory that a core reaches without the mesh.
pub(crate) trait NearMemory {
    /// Reads an aligned item, unless it lies elsewhere.
    fn load(&mut self, address: u32, size: u8) -> Option<u64>;
    /// Writes an aligned item; false if the board has to do it.
    fn store(&mut self, address: u32, size: u8, value: u64) -> bool;
    /// Keeps a store to another core for the board to send later; false if it cannot wait.
    fn post(&mut self, _cpu: &Cpu, _pc: u32, _address: u32, _size: u8, _value: u64) -> bool {
        false
    }
}

/// The part of an instruction that reaches beyond the core, which the board carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    /// The core needs the line of code at this address.
    Fetch(u32),
    Load {
        address: u32,
        size: u8,
        rd: u8,
    },
    Store {
        address: u32,
        size: u8,
        value: u64,
    },
    TestSet {
        address: u32,
        rd: u8,
    },
    Trap(u32),
    Wand,
    Sync,
    Breakpoint,
    BreakpointAll,
    /// A hardware loop has gone round that breaks the manual's rules on alignment or length.
    BadLoop,
    /// A fault that the program does not handle.
    Illegal,
    Unaligned {
        address: u32,
        size: u8,
    },
}

/// What follows an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    /// A branch or jump was taken.
    Taken,
    /// A hardware loop went round.
    Looped,
    /// The core went idle, or a timer or the loop registers may have changed.
    Reconfigured,
    Request(Request),
}

/// Executes `insn`, which lies at `cpu.pc`.
#[inline(always)]
pub(crate) fn execute(
    cpu: &mut Cpu,
    insn: &Decoded,
    memory: &mut impl NearMemory,
    timing: &Timing,
) -> Flow {
    let issue = issue(cpu, insn, timing);
    complete(cpu, insn, issue, memory, timing)
}

/// The first half of [`execute`]: lets time pass until `insn` has issued.
#[inline(always)]
pub(super) fn issue(cpu: &mut Cpu, insn: &Decoded, timing: &Timing) -> Issue {
    let issue = insn.issue(&mut cpu.pipeline, cpu.pc, cpu.config & config::TRUNCATE != 0, timing);
    cpu.cycle += u64::from(issue.cycles());
    cpu.instructions += 1;
    if cpu.timers_watch_instructions() {
        count_events(cpu, insn, issue);
    }
    issue
}

/// The second half.
#[inline(always)]
pub(super) fn complete(
    cpu: &mut Cpu,
    insn: &Instruction,
    issue: Issue,
    memory: &mut impl NearMemory,
    timing: &Timing,
) -> Flow {
    let pc = cpu.pc;
    let conflicts = issue.exposed
        && accessed(cpu, insn).is_some_and(|(address, _)| timing.shares_bank(pc, address));
    cpu.pc = pc.wrapping_add(insn.len.into());
    let flow = perform(cpu, insn, pc, memory);
    if conflicts && !matches!(flow, Flow::Request(Request::Unaligned { .. })) {
        cpu.cycle += 1;
        cpu.count(Event::FetchConflict, 1);
    }
    if flow == Flow::Taken {
        cpu.cycle += u64::from(cpu.pipeline.redirect(timing));
    } else if pc == cpu.le && cpu.lc != 0 {
        cpu.lc -= 1;
        if cpu.lc != 0 {
            cpu.pc = cpu.ls;
            return if flow == Flow::Next { Flow::Looped } else { flow };
        }
    }
    flow
}

#[inline(always)]
fn perform(cpu: &mut Cpu, insn: &Instruction, pc: u32, memory: &mut impl NearMemory) -> Flow {
    let rd = usize::from(insn.rd % 64);
    let (rn, rm) = (cpu.r[usize::from(insn.rn % 64)], cpu.r[usize::from(insn.rm % 64)]);
    match insn.op {
        Op::Branch(condition) => {
            if flags::holds(condition, cpu.flags, cpu.fpu_flags) {
                return jump(cpu, pc.wrapping_add(insn.imm));
            }
        }
        Op::BranchAndLink => return call(cpu, pc.wrapping_add(insn.imm)),
        Op::Jump => return jump(cpu, rn),
        Op::JumpAndLink => return call(cpu, rn),
        Op::Load(access) | Op::Store(access) => return transfer(cpu, insn, pc, access, memory),
        Op::TestSet => {
            let address = if insn.subtract { rn.wrapping_sub(rm) } else { rn.wrapping_add(rm) };
            let request = Request::TestSet { address: address & !3, rd: insn.rd };
            return Flow::Request(check_alignment(cpu, address, 4).unwrap_or(request));
        }
        Op::MoveImmediate => cpu.r[rd] = insn.imm,
        Op::MoveTop => cpu.r[rd] = cpu.r[rd] & 0xFFFF | insn.imm << 16,
        Op::Move(condition) => {
            if flags::holds(condition, cpu.flags, cpu.fpu_flags) {
                cpu.r[rd] = rn;
            }
        }
        Op::Alu(op) => cpu.r[rd] = alu(cpu, op, rn, rm),
        Op::AluImmediate(op) => cpu.r[rd] = alu(cpu, op, rn, insn.imm),
        Op::Fpu(op) => cpu.r[rd] = float(cpu, op, cpu.r[rd], rn, rm),
        Op::MoveToSpecial => {
            let value = cpu.r[rd];
            return match insn.imm {
                registers::PC => jump(cpu, value),
                offset if cpu.write_register(offset, value) => Flow::Reconfigured,
                address => Flow::Request(Request::Store { address, size: 4, value: value.into() }),
            };
        }
        Op::MoveFromSpecial => match cpu.read_register(insn.imm) {
            Some(value) => cpu.r[rd] = value,
            None => {
                return Flow::Request(Request::Load { address: insn.imm, size: 4, rd: insn.rd });
            }
        },
        Op::Gie => cpu.status &= !status::GID,
        Op::Gid => cpu.status |= status::GID,
        Op::Nop => {}
        Op::Idle => {
            cpu.set_active(false);
            return Flow::Reconfigured;
        }
        Op::Rti => {
            cpu.ipend &= cpu.ipend.wrapping_sub(1);
            cpu.status &= !(status::GID | status::KERNEL);
            return jump(cpu, cpu.iret);
        }
        Op::Swi => cpu.raise(Exception::Swi),
        Op::Illegal if cpu.handles_exceptions() => cpu.raise(Exception::Illegal),
        Op::Illegal => return Flow::Request(Request::Illegal),
        Op::Trap => return Flow::Request(Request::Trap(insn.imm)),
        Op::Wand => return Flow::Request(Request::Wand),
        Op::Sync => return Flow::Request(Request::Sync),
        Op::Breakpoint => return Flow::Request(Request::Breakpoint),
        Op::BreakpointAll => return Flow::Request(Request::BreakpointAll),
    }
    Flow::Next
}

fn jump(cpu: &mut Cpu, target: u32) -> Flow {
    cpu.pc = target;
    Flow::Taken
}

fn call(cpu: &mut Cpu, target: u32) -> Flow {
    cpu.r[usize::from(LR)] = cpu.pc;
    jump(cpu, target)
}

#[inline(always)]
fn alu(cpu: &mut Cpu, op: Alu, a: u32, b: u32) -> u32 {
    let (source, result) = match op {
        Alu::Add => {
            cpu.overflowed |= (a as i32).checked_add(b as i32).is_none();
            (Source::Add, a.wrapping_add(b))
        }
        Alu::Sub => {
            cpu.overflowed |= (a as i32).checked_sub(b as i32).is_none();
            (Source::Sub, a.wrapping_sub(b))
        }
        Alu::And => (Source::Logic, a & b),
        Alu::Orr => (Source::Logic, a | b),
        Alu::Eor => (Source::Logic, a ^ b),
        Alu::Lsl => (Source::Logic, a.wrapping_shl(b)),
        Alu::Lsr => (Source::Logic, a.wrapping_shr(b)),
        Alu::Asr => (Source::Logic, (a as i32).wrapping_shr(b) as u32),
        Alu::Bitr => (Source::Logic, a.reverse_bits()),
    };
    cpu.flags = Flags { source, result, operand: b };
    result
}

fn float(cpu: &mut Cpu, op: Fpu, rd: u32, rn: u32, rm: u32) -> u32 {
    let fpu::Outcome { value, raised } = fpu::compute(op, cpu.config, rd, rn, rm);
    cpu.fpu_flags = FpuFlags::new(value, raised == status::BVS);
    cpu.status |= raised;
    let trap = match raised {
        status::BIS => config::TRAP_INVALID,
        status::BVS => config::TRAP_OVERFLOW,
        status::BUS => config::TRAP_UNDERFLOW,
        _ => 0,
    };
    if cpu.config & trap != 0 {
        cpu.raise(Exception::Fpu);
    }
    value
}

/// The address of an access, and its base register moved by the offset.
#[inline(always)]
fn addresses(cpu: &Cpu, insn: &Instruction, access: Access) -> (u32, u32) {
    let base = cpu.r[usize::from(insn.rn % 64)];
    let offset = if access.indexed { cpu.r[usize::from(insn.rm % 64)] } else { insn.imm };
    let moved = if insn.subtract { base.wrapping_sub(offset) } else { base.wrapping_add(offset) };
    (if access.post_modify { base } else { moved }, moved)
}

/// The aligned address and the size of the item that `insn` is about to load or store.
#[inline]
pub(crate) fn accessed(cpu: &Cpu, insn: &Instruction) -> Option<(u32, u8)> {
    let (Op::Load(access) | Op::Store(access)) = insn.op else {
        return None;
    };
    Some((addresses(cpu, insn, access).0 & !(u32::from(access.size) - 1), access.size))
}

#[inline]
pub(super) fn register_pair(cpu: &Cpu, rd: u8) -> u64 {
    u64::from(cpu.r[usize::from((rd % 64) | 1)]) << 32 | u64::from(cpu.r[usize::from(rd % 64)])
}

#[inline(always)]
fn transfer(
    cpu: &mut Cpu,
    insn: &Instruction,
    pc: u32,
    access: Access,
    memory: &mut impl NearMemory,
) -> Flow {
    let (size, (address, moved)) = (access.size, addresses(cpu, insn, access));
    if let Some(fault) = check_alignment(cpu, address, size) {
        return Flow::Request(fault);
    }
    let address = address & !(u32::from(size) - 1);
    let value = register_pair(cpu, insn.rd);
    if access.post_modify {
        cpu.r[usize::from(insn.rn % 64)] = moved;
    }
    if matches!(insn.op, Op::Store(_)) {
        if !memory.store(address, size, value) && !memory.post(cpu, pc, address, size, value) {
            return Flow::Request(Request::Store { address, size, value });
        }
    } else if let Some(value) = memory.load(address, size) {
        finish_load(cpu, insn.rd, size, value);
    } else {
        return Flow::Request(Request::Load { address, size, rd: insn.rd });
    }
    Flow::Next
}

/// Puts a loaded item in its register or pair.
#[inline]
pub(crate) fn finish_load(cpu: &mut Cpu, rd: u8, size: u8, value: u64) {
    cpu.r[usize::from(rd % 64)] = value as u32;
    if size == 8 {
        cpu.r[usize::from((rd % 64) | 1)] = (value >> 32) as u32;
    }
}

/// The fault for an unaligned access, unless the program handles it: then the access goes ahead,
/// at the aligned address below.
#[inline]
fn check_alignment(cpu: &mut Cpu, address: u32, size: u8) -> Option<Request> {
    if address & (u32::from(size) - 1) != 0 {
        if !cpu.handles_exceptions() {
            return Some(Request::Unaligned { address, size });
        }
        cpu.raise(Exception::Unaligned);
    }
    None
}

#[cold]
fn count_events(cpu: &mut Cpu, insn: &Instruction, issue: Issue) {
    for (event, times) in timers::events_of(insn, issue) {
        cpu.count(event, times.into());
    }
}
