//! Finds a function's caller by reading its instructions.

use std::{collections::BTreeMap, ops::Range};

use corefield_program::{Abi, Memory, StackFrame, Unwinder};
use rustc_hash::FxHashSet;

use crate::{
    cpu::registers,
    isa::{self, Alu, Condition, Instruction, LR, Op, SP},
};

pub(super) const ABI: Abi = Abi {
    stack_pointer: SP,
    link_register: LR,
    result: 0,
    interrupt_return: 73,
    // r4 to r11, r15 and r28 to r43.
    preserved: 0xFFF_F000_8FF0,
    cfa_above_sp: 8,
    outermost: &["main", "_main", "_epiphany_start", "_start"],
};

/// Longer than any epilogue, even with other work scheduled into it.
const MAX_EPILOGUE: usize = 64;
const MAX_PROLOGUE: usize = 64;
/// The most instructions that are read in search of a return.
const MAX_SEARCH: usize = 4096;

fn fetch(pc: u32, memory: Memory) -> Option<Instruction> {
    let half = |address: u32| Some(memory(address & !3)? >> (address % 4 * 8) & 0xFFFF);
    let low = half(pc).filter(|_| pc.is_multiple_of(2))?;
    let high = if isa::length(low) == 4 { half(pc.wrapping_add(2))? } else { 0 };
    Some(Instruction::decode(high << 16 | low))
}

pub(crate) struct Epiphany;

impl Unwinder for Epiphany {
    fn abi(&self) -> &Abi {
        &ABI
    }

    fn follows_call(&self, address: u32, memory: Memory) -> bool {
        [2, 4].into_iter().any(|len| {
            fetch(address.wrapping_sub(len.into()), memory).is_some_and(|instruction| {
                instruction.len == len
                    && matches!(instruction.op, Op::BranchAndLink | Op::JumpAndLink)
            })
        })
    }

    fn finish_epilogue(
        &self,
        frame: &StackFrame,
        function: &Range<u32>,
        memory: Memory,
    ) -> Option<StackFrame> {
        let mut path = Path::new(frame);
        for _ in 0..MAX_EPILOGUE {
            let inside = function.contains(&path.frame.pc);
            match path.step(memory).filter(|_| inside)? {
                Effect::Next => {}
                Effect::Return { from_interrupt } => {
                    return path.frame.returned(from_interrupt, &ABI);
                }
                Effect::Jump if !function.contains(&path.frame.pc) => {
                    return path.frame.returned(false, &ABI);
                }
                _ => break,
            }
        }
        None
    }

    fn analyse_code(
        &self,
        frame: &StackFrame,
        entry: Option<u32>,
        memory: Memory,
    ) -> Option<StackFrame> {
        find_return(frame, memory).or_else(|| undo_prologue(frame, entry?, memory))
    }
}

/// One way through the code, with the values that are known along it.
#[derive(Clone)]
struct Path {
    frame: StackFrame,
    /// The words that it has stored.
    stored: BTreeMap<u32, Option<u32>>,
}

/// What an instruction does to the flow of control.
enum Effect {
    Next,
    Call,
    /// The path has gone on, and might instead have gone to this address.
    Fork(u32),
    Jump,
    Return {
        from_interrupt: bool,
    },
}

impl Path {
    fn new(frame: &StackFrame) -> Self {
        Self { frame: frame.clone(), stored: BTreeMap::new() }
    }

    /// Follows one instruction, as far as it concerns addresses. `None` if the path ends there.
    fn step(&mut self, memory: Memory) -> Option<Effect> {
        let (pc, frame) = (self.frame.pc, &mut self.frame);
        let it = fetch(pc, memory)?;
        let before = frame.registers;
        let [rd, rn, rm] = [it.rd, it.rn, it.rm].map(|number| before[usize::from(number)]);
        for number in (0..64).filter(|number| it.writes >> number & 1 != 0) {
            frame.registers[number] = None;
        }
        frame.pc = pc.wrapping_add(it.len.into());
        let sum = |subtract: bool, offset: Option<u32>| {
            Some(if subtract { rn?.wrapping_sub(offset?) } else { rn?.wrapping_add(offset?) })
        };
        frame.registers[usize::from(it.rd)] = match it.op {
            Op::MoveImmediate => Some(it.imm),
            Op::MoveTop => rd.map(|low| low & 0xFFFF | it.imm << 16),
            Op::Move(Condition::ALWAYS) => rn,
            Op::Alu(op @ (Alu::Add | Alu::Sub)) => sum(op == Alu::Sub, rm),
            Op::AluImmediate(op @ (Alu::Add | Alu::Sub)) => sum(op == Alu::Sub, Some(it.imm)),
            Op::MoveFromSpecial if it.imm == registers::IRET => frame.interrupt_return,
            Op::MoveToSpecial if it.imm == registers::IRET => {
                frame.interrupt_return = rd;
                rd
            }
            Op::Load(access) | Op::Store(access) => {
                let moved = sum(it.subtract, if access.indexed { rm } else { Some(it.imm) });
                let address = if access.post_modify { rn } else { moved };
                if access.post_modify {
                    frame.registers[usize::from(it.rn)] = moved;
                }
                for word in 0..access.size / 4 {
                    let Some(address) = address else { break };
                    let address = address.wrapping_add(4 * u32::from(word)) & !3;
                    let number = usize::from(it.rd + word);
                    if matches!(it.op, Op::Store(_)) {
                        self.stored.insert(address, before[number]);
                    } else {
                        let stored = self.stored.get(&address).copied();
                        frame.registers[number] = stored.unwrap_or_else(|| memory(address));
                    }
                }
                return Some(Effect::Next);
            }
            Op::BranchAndLink | Op::JumpAndLink => {
                frame.forget_scratch_registers(&ABI);
                return Some(Effect::Call);
            }
            Op::Jump if it.rn == LR => return Some(Effect::Return { from_interrupt: false }),
            Op::Rti => return Some(Effect::Return { from_interrupt: true }),
            Op::Jump | Op::Branch(Condition::ALWAYS) => {
                frame.pc = if it.op == Op::Jump { rn? } else { pc.wrapping_add(it.imm) };
                return Some(Effect::Jump);
            }
            Op::Branch(_) => return Some(Effect::Fork(pc.wrapping_add(it.imm))),
            Op::Illegal => return None,
            Op::Trap if (3..=5).contains(&it.imm) => return None,
            _ => return Some(Effect::Next),
        };
        Some(Effect::Next)
    }
}

/// The caller, from the first way that the code has to a return.
fn find_return(frame: &StackFrame, memory: Memory) -> Option<StackFrame> {
    let (mut paths, mut seen) = (vec![Path::new(frame)], FxHashSet::default());
    while let Some(mut path) = paths.pop() {
        while seen.len() < MAX_SEARCH && seen.insert(path.frame.pc) {
            match path.step(memory) {
                None => break,
                Some(Effect::Fork(target)) => {
                    let mut other = path.clone();
                    other.frame.pc = target;
                    paths.push(other);
                }
                Some(Effect::Return { from_interrupt }) => {
                    // After a call that never returns, the path runs on into another function.
                    let caller = path.frame.returned(from_interrupt, &ABI);
                    let is_real =
                        |it: &StackFrame| from_interrupt || Epiphany.follows_call(it.pc, memory);
                    if caller.as_ref().is_some_and(is_real) {
                        return caller;
                    }
                    break;
                }
                Some(_) => {}
            }
        }
    }
    None
}

/// The caller of a function that never returns, from what its code at `entry` did to the stack.
fn undo_prologue(frame: &StackFrame, entry: u32, memory: Memory) -> Option<StackFrame> {
    // Stand-ins for the stack pointer and the return address on entry.
    const STACK: u32 = 0x7000_0000;
    const LINK: u32 = 0x7FFF_FFFF;
    let mut path = Path::new(&StackFrame::bare(entry, STACK, &ABI));
    path.frame.registers[usize::from(SP)] = Some(STACK);
    path.frame.registers[usize::from(LR)] = Some(LINK);
    for _ in 0..MAX_PROLOGUE {
        if path.frame.pc == frame.pc || !matches!(path.step(memory)?, Effect::Next) {
            break;
        }
    }
    let shift = frame.register(SP)?.wrapping_sub(path.frame.register(SP)?);
    let mut caller = StackFrame::bare(frame.pc, 0, &ABI);
    caller.registers[usize::from(SP)] = Some(STACK.wrapping_add(shift));
    caller.registers[usize::from(LR)] =
        match path.stored.iter().find(|&(_, &value)| value == Some(LINK)) {
            Some((address, _)) => memory(address.wrapping_add(shift) & !3),
            None => frame.register(LR),
        };
    caller.returned(false, &ABI)
}
