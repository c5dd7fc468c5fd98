//! The table of instruction forms.
//!
//! In the syntax column a capital letter is an operand (see [`Field::from_letter`]) and anything
//! else stands for itself. The first form that matches a word decodes it.

use std::sync::LazyLock;

use crate::{Access, Alu, Condition, Field, Fpu, Op, length, names::CONDITIONS};

/// One encoding of one instruction: the words for which `word & mask == bits`.
#[derive(Debug)]
pub struct Form {
    pub mnemonic: String,
    pub syntax: &'static str,
    pub mask: u32,
    pub bits: u32,
    pub op: Op,
}

impl Form {
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.syntax.chars().filter_map(Field::from_letter)
    }

    pub fn is_long(&self) -> bool {
        length(self.bits) == 4
    }
}

/// Every form. An instruction's 16-bit form comes before its 32-bit one.
pub static FORMS: LazyLock<Vec<Form>> = LazyLock::new(build);

/// The forms, grouped by the low four bits, which every mask includes.
static BY_OPCODE: LazyLock<[Vec<&Form>; 16]> = LazyLock::new(|| {
    std::array::from_fn(|code| {
        FORMS.iter().filter(|form| form.bits as usize % 16 == code).collect()
    })
});

/// The form of a cropped instruction word.
pub fn find(word: u32) -> Option<&'static Form> {
    BY_OPCODE[word as usize % 16].iter().copied().find(|form| word & form.mask == form.bits)
}

#[rustfmt::skip]
fn build() -> Vec<Form> {
    let mut forms = Vec::new();
    let mut add = |mnemonic: &str, syntax, op, encodings: &[(u32, u32)]| {
        for &(mask, bits) in encodings {
            forms.push(Form { mnemonic: mnemonic.to_owned(), syntax, mask, bits, op });
        }
    };

    for (code, name) in (0..).zip(CONDITIONS) {
        let (condition, c) = (Condition(code), u32::from(code) << 4);
        add(&format!("b{name}"),   "B",   Op::Branch(condition), &[(0x00FF, c),          (0x0000_00FF, c | 0x8)]);
        add(&format!("mov{name}"), "D,N", Op::Move(condition),   &[(0x03FF, c | 0x0002), (0x03FF_03FF, c | 0x0002_000F)]);
    }
    add("bl",   "B", Op::BranchAndLink, &[(0x00FF, 0x00F0), (0x0000_00FF, 0x0000_00F8)]);
    add("rts",  "",  Op::Jump,          &[                  (0xFFFF_FFFF, 0x0402_194F)]);
    add("jr",   "N", Op::Jump,          &[(0xE3FF, 0x0142), (0xE3FF_E3FF, 0x0002_014F)]);
    add("jalr", "N", Op::JumpAndLink,   &[(0xE3FF, 0x0152), (0xE3FF_E3FF, 0x0002_015F)]);

    for (log_size, suffix) in (0..).zip(["b", "h", "", "d"]) {
        for (store, stem) in (0..).zip(["ldr", "str"]) {
            let (name, v) = (&format!("{stem}{suffix}"), log_size << 5 | store << 4);
            let op = |indexed, post_modify| {
                let access = Access { size: 1 << log_size, indexed, post_modify };
                if store == 1 { Op::Store(access) } else { Op::Load(access) }
            };
            add(name, "D,[N]",    op(false, false), &[(0x0000_03FF, v | 0x4)]);
            add(name, "D,[N,O]",  op(false, false), &[(0x0000_007F, v | 0x4)]);
            add(name, "D,[N,M]",  op(true,  false), &[(0x0000_007F, v | 0x1)]);
            add(name, "D,[N],M",  op(true,  true),  &[(0x0000_007F, v | 0x5)]);
            add(name, "D,[N,SM]", op(true,  false), &[(0x006F_007F, v | 0x9)]);
            add(name, "D,[N],SM", op(true,  true),  &[(0x006F_007F, v | 0xD)]);
            add(name, "D,[N],TO", op(false, true),  &[(0x0200_007F, v | 0x0200_000C)]);
            // objdump leaves a zero offset out of a 32-bit store, but not out of a load.
            let mut plain = [("D,[N,TO]", 0x0200_007F), ("D,[N]", 0x03FF_03FF)];
            plain.rotate_left(store as usize);
            for (syntax, mask) in plain {
                add(name, syntax, op(false, false), &[(mask, v | 0xC)]);
            }
        }
    }
    add("testset", "D,[N,SM]", Op::TestSet, &[(0x006F_007F, 0x0020_0049)]);

    add("mov",   "D,U", Op::MoveImmediate,   &[(0x001F, 0x0003), (0x100F_001F, 0x0002_000B)]);
    add("movt",  "D,U", Op::MoveTop,         &[                  (0x100F_001F, 0x1002_000B)]);
    add("movts", "X,D", Op::MoveToSpecial,   &[(0x03FF, 0x0102), (0x03CF_03FF, 0x0002_010F)]);
    add("movfs", "D,X", Op::MoveFromSpecial, &[(0x03FF, 0x0112), (0x03CF_03FF, 0x0002_011F)]);

    for (name, op) in [
        ("eor", Alu::Eor), ("add", Alu::Add), ("lsl", Alu::Lsl), ("sub", Alu::Sub),
        ("lsr", Alu::Lsr), ("and", Alu::And), ("asr", Alu::Asr), ("orr", Alu::Orr),
    ] {
        let v = (op as u32) << 4;
        add(name, "D,N,M", Op::Alu(op), &[(0x007F, v | 0xA), (0x007F_007F, v | 0x000A_000F)]);
    }
    add("add",  "D,N,I", Op::AluImmediate(Alu::Add),  &[(0x007F, 0x0013), (0x0300_007F, 0x0000_001B)]);
    add("sub",  "D,N,I", Op::AluImmediate(Alu::Sub),  &[(0x007F, 0x0033), (0x0300_007F, 0x0000_003B)]);
    add("lsr",  "D,N,H", Op::AluImmediate(Alu::Lsr),  &[(0x001F, 0x0006), (0x03FF_001F, 0x0006_000F)]);
    add("lsl",  "D,N,H", Op::AluImmediate(Alu::Lsl),  &[(0x001F, 0x0016), (0x03FF_001F, 0x0006_001F)]);
    add("asr",  "D,N,H", Op::AluImmediate(Alu::Asr),  &[(0x001F, 0x000E), (0x03FF_001F, 0x000E_000F)]);
    add("bitr", "D,N",   Op::AluImmediate(Alu::Bitr), &[(0x03FF, 0x001E), (0x03FF_03FF, 0x000E_001F)]);

    // The integer-mode names share their encodings, so only the assembler ever reaches them.
    for (name, op) in [
        ("fadd", Fpu::Add), ("fsub", Fpu::Sub), ("fmul", Fpu::Mul), ("fmadd", Fpu::MulAdd),
        ("fmsub", Fpu::MulSub), ("float", Fpu::Float), ("fix", Fpu::Fix), ("fabs", Fpu::Abs),
        ("iadd", Fpu::Add), ("isub", Fpu::Sub), ("imul", Fpu::Mul), ("imadd", Fpu::MulAdd),
        ("imsub", Fpu::MulSub),
    ] {
        let (syntax, v) = (if op.is_binary() { "D,N,M" } else { "D,N" }, (op as u32) << 4);
        add(name, syntax, Op::Fpu(op), &[(0x007F, v | 0x7), (0x007F_007F, v | 0x0007_000F)]);
    }

    for (name, op, bits) in [
        ("wand", Op::Wand,       0x0182), ("sync",  Op::Sync,          0x01F2),
        ("gie",  Op::Gie,        0x0192), ("gid",   Op::Gid,           0x0392),
        ("nop",  Op::Nop,        0x01A2), ("snop",  Op::Nop,           0x03A2),
        ("bkpt", Op::Breakpoint, 0x01C2), ("mbkpt", Op::BreakpointAll, 0x03C2),
        ("idle", Op::Idle,       0x01B2), ("rti",   Op::Rti,           0x01D2),
        ("swi",  Op::Swi,        0x01E2),
    ] {
        add(name, "", op, &[(0xFFFF, bits)]);
    }
    add("swi",  "V", Op::Swi,  &[(0x03FF, 0x01E2)]);
    add("trap", "V", Op::Trap, &[(0x03FF, 0x03E2)]);

    // Known to binutils, but not implemented by the Epiphany-III.
    add("unimpl",   "",         Op::Illegal, &[(0xFFFF_FFFF, 0x000F_000F)]);
    add("testsetb", "D,[N,SM]", Op::Illegal, &[(0x006F_007F, 0x0020_0009)]);
    add("testseth", "D,[N,SM]", Op::Illegal, &[(0x006F_007F, 0x0020_0029)]);
    add("fext",     "D,N,M",    Op::Illegal, &[(0x007F_007F, 0x001A_000F)]);
    add("fdep",     "D,N,M",    Op::Illegal, &[(0x007F_007F, 0x001A_001F)]);
    add("lfsr",     "D,N,M",    Op::Illegal, &[(0x007F_007F, 0x001A_002F)]);
    add("frecip",   "D,N",      Op::Illegal, &[(0x007F_007F, 0x0017_000F)]);
    add("fsqrt",    "D,N",      Op::Illegal, &[(0x007F_007F, 0x0017_001F)]);
    forms
}
