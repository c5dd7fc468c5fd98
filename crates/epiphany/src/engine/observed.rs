//! The interpreter, keeping the log and the tally.

use super::{
    Cause, Core, LogEntry, LogKind,
    decoder::Decoded,
    interpreter::{self, Flow, Request},
    log::writes_stack_pointer,
    tally::{flops, moves_stack_pointer},
};
use crate::{
    cpu::pipeline::Timing,
    isa::{Op, SP},
};

/// [`interpreter::execute`], with an entry in the tally and any that are due in the log.
pub(super) fn execute(core: &mut Core, insn: &Decoded, timing: &Timing) -> Flow {
    let Core { cpu, view, tally, log, .. } = core;
    let began = cpu.cycle;
    let (pc, flops, loops) = (cpu.pc, flops(insn, cpu.config), cpu.pc == cpu.le && cpu.lc > 1);
    let access = interpreter::accessed(cpu, insn);
    let stored = interpreter::register_pair(cpu, insn.rd);
    let issue = interpreter::issue(cpu, insn, timing);
    let issued = cpu.cycle;
    let flow = interpreter::complete(cpu, insn, issue, view, timing);
    let access = access.filter(|_| !matches!(flow, Flow::Request(Request::Unaligned { .. })));
    let sp = cpu.r[usize::from(SP)];

    if let Some(tally) = tally {
        let cause = if flow == Flow::Taken { Cause::Branch } else { Cause::BankConflict };
        let times = tally.weight;
        tally.count(pc, issue, flops, times).add(cause, times, cpu.cycle - issued);
        if let Some(bank) = access.and_then(|(address, _)| timing.bank(address)) {
            tally.count_accesses(bank as usize, times);
        }
        if moves_stack_pointer(insn) && !matches!(flow, Flow::Request(Request::Unaligned { .. })) {
            tally.lowest_sp = tally.lowest_sp.min(sp);
        }
    }
    let Some(log) = log else {
        return flow;
    };
    let mut note = |kind, address, size: u8| {
        let value = match (kind, size) {
            (LogKind::Store, 8) => stored,
            (LogKind::Store, _) => stored & u64::from(u32::MAX),
            _ => 0,
        };
        let (cycle, rd, rn) = (cpu.cycle, insn.rd, insn.rn);
        log.push(LogEntry { began, cycle, value, address, sp, pc, kind, size, rd, rn });
    };
    match (insn.op, access, flow) {
        (Op::Load(_), Some((address, size)), _) => note(LogKind::Load, address, size),
        (Op::Store(_), Some((address, size)), _) => note(LogKind::Store, address, size),
        (_, _, Flow::Taken) => note(LogKind::of_jump(insn), cpu.pc, 0),
        (_, _, Flow::Request(Request::Load { address, .. })) => note(LogKind::Load, address, 4),
        (_, _, Flow::Request(Request::Store { address, .. })) => note(LogKind::Store, address, 4),
        (_, _, Flow::Request(Request::TestSet { address, .. })) => {
            note(LogKind::TestSet, address, 4)
        }
        (Op::Idle, ..) | (_, _, Flow::Request(_)) => note(LogKind::Control, 0, 0),
        _ if writes_stack_pointer(insn) => note(LogKind::Stack, 0, 0),
        _ => {}
    }
    if loops && flow != Flow::Taken && cpu.pc == cpu.ls {
        note(LogKind::Branch, cpu.pc, 0);
    }
    flow
}

/// Enters the handler of the interrupt that is due, and accounts for that.
pub(super) fn take_interrupt(core: &mut Core, timing: &Timing) {
    let Core { cpu, tally, log, .. } = core;
    let (pc, began) = (cpu.pc, cpu.cycle);
    cpu.take_interrupt(timing);
    if let Some(tally) = tally {
        tally.charge(cpu.pc, Cause::Branch, tally.weight, cpu.cycle - began);
    }
    if let Some(log) = log {
        let (cycle, address, sp) = (cpu.cycle, cpu.pc, cpu.r[usize::from(SP)]);
        let (kind, value, [size, rd, rn]) = (LogKind::Interrupt, 0, [0; 3]);
        log.push(LogEntry { began, cycle, value, address, sp, pc, kind, size, rd, rn });
    }
}
