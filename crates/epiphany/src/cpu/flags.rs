//! The condition flags, kept as the operation that set them and worked out only when tested.

use crate::isa::Condition;

pub(crate) const AZ: u32 = 1;
pub(crate) const AN: u32 = 2;
pub(crate) const AC: u32 = 4;
pub(crate) const AV: u32 = 8;

/// The kind of operation that set the integer flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Source {
    /// `result` holds the four flags themselves.
    #[default]
    Bits,
    /// A logical operation or shift, which clears carry and overflow.
    Logic,
    Add,
    Sub,
}

/// The integer flags AZ, AN, AC and AV.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    pub source: Source,
    pub result: u32,
    /// The second operand of an addition or subtraction.
    pub operand: u32,
}

impl Flags {
    /// The flags, as they lie in bits 7:4 of STATUS.
    pub fn bits(self) -> u32 {
        let Self { result, operand, .. } = self;
        let (carry, overflow) = match self.source {
            Source::Bits => return result,
            Source::Logic => (false, false),
            Source::Add => (result < operand, (result as i32).overflowing_sub(operand as i32).1),
            Source::Sub => (
                result.checked_add(operand).is_some(),
                (result as i32).overflowing_add(operand as i32).1,
            ),
        };
        u32::from(result == 0) * AZ
            + (result >> 31) * AN
            + u32::from(carry) * AC
            + u32::from(overflow) * AV
    }
}

/// For each integer condition, one bit for each value of [`Flags::bits`]: whether it holds.
pub(crate) const TRUTH: [u16; 10] = {
    let mut table = [0; 10];
    let mut bits = 0;
    while bits < 16 {
        let (zero, carry) = (bits & AZ != 0, bits & AC != 0);
        let less = (bits & AN != 0) != (bits & AV != 0);
        #[rustfmt::skip]
        let holds = [
            zero, !zero,                                   // eq, ne
            carry && !zero, carry, zero || !carry, !carry, // gtu, gteu, lteu, ltu
            !zero && !less, !less, less, zero || less,     // gt, gte, lt, lte
        ];
        let mut code = 0;
        while code < 10 {
            table[code] |= (holds[code] as u16) << bits;
            code += 1;
        }
        bits += 1;
    }
    table
};

/// The FPU's flags: its last result in the low word, from which BN and BZ follow, and BV in bit 32.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct FpuFlags(u64);

impl Default for FpuFlags {
    fn default() -> Self {
        Self::from_bits(false, false, false)
    }
}

impl FpuFlags {
    pub fn new(result: u32, overflow: bool) -> Self {
        Self(u64::from(overflow) << 32 | u64::from(result))
    }

    pub fn from_bits(zero: bool, negative: bool, overflow: bool) -> Self {
        Self::new(u32::from(negative) << 31 | u32::from(!zero), overflow)
    }

    pub fn zero(self) -> bool {
        (self.0 as u32) << 1 == 0
    }

    pub fn negative(self) -> bool {
        (self.0 as i32) < 0
    }

    pub fn overflow(self) -> bool {
        self.0 >> 32 != 0
    }
}

pub(crate) fn holds(condition: Condition, flags: Flags, fpu: FpuFlags) -> bool {
    match condition.0 {
        code @ 0..10 => TRUTH[usize::from(code)] >> flags.bits() & 1 != 0,
        10 => fpu.zero(),
        11 => !fpu.zero(),
        12 => fpu.negative() && !fpu.zero(),
        13 => fpu.negative() || fpu.zero(),
        _ => true,
    }
}
