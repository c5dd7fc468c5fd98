//! The state of one processor: registers, flags, interrupts and timers.

pub(crate) mod flags;
pub(crate) mod fpu;
pub(crate) mod pipeline;
pub(crate) mod timers;

pub(crate) use corefield_epiphany_isa::registers;
use flags::{Flags, FpuFlags, Source};
use pipeline::{Pipeline, Timing};
use registers::{interrupt, status};
use timers::Timers;

/// Why a software exception was raised, numbered as in an Epiphany-III's STATUS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    Swi = 1,
    Unaligned = 2,
    Fpu = 3,
    Illegal = 4,
    Unmapped = 5,
}

/// A processor without its memory. Translated code reads and writes these fields directly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub r: [u32; 64],
    pub pc: u32,
    pub flags: Flags,
    /// AVS: whether an addition or subtraction has ever overflowed.
    pub overflowed: bool,
    pub fpu_flags: FpuFlags,
    pub config: u32,
    /// The [`status::PLAIN`] bits of STATUS.
    pub status: u32,
    pub lc: u32,
    pub ls: u32,
    pub le: u32,
    pub iret: u32,
    pub imask: u32,
    pub ilat: u32,
    pub ipend: u32,
    pub id: u32,
    pub timers: Timers,
    pub pipeline: Pipeline,
    /// This core's own clock: the cycle after that in which an instruction last issued.
    pub cycle: u64,
    pub instructions: u64,
}

impl Cpu {
    /// A processor just out of reset.
    pub fn new(id: u32) -> Self {
        Self {
            r: [0; 64],
            pc: 0,
            flags: Flags::default(),
            overflowed: false,
            fpu_flags: FpuFlags::default(),
            config: 0,
            status: 0,
            lc: 0,
            ls: 0,
            le: 0,
            iret: 0,
            imask: 0,
            ilat: 0,
            ipend: 0,
            id,
            timers: Timers::default(),
            pipeline: Pipeline::default(),
            cycle: 0,
            instructions: 0,
        }
    }

    /// Resets all but the general registers, the clock and the instruction count.
    pub fn reset(&mut self) {
        let Self { r, cycle, instructions, timers, .. } = *self;
        *self = Self { r, cycle, instructions, ..Self::new(self.id) };
        self.timers.can_wrap = timers.can_wrap;
    }

    pub fn is_active(&self) -> bool {
        self.status & status::ACTIVE != 0
    }

    pub fn set_active(&mut self, active: bool) {
        self.update_timers();
        self.status = self.status & !status::ACTIVE | u32::from(active);
    }

    /// CTRLMODE: how this core's stores travel.
    pub fn control_mode(&self) -> u32 {
        self.config >> registers::config::CTRLMODE_SHIFT & 15
    }

    /// The interrupts that would be taken if they were latched.
    pub fn open_interrupts(&self) -> u32 {
        let more_urgent_than_running = !self.ipend & self.ipend.wrapping_sub(1);
        let enabled = if self.status & status::GID == 0 { interrupt::ALL } else { 0 };
        enabled & more_urgent_than_running & !self.imask
    }

    #[inline]
    pub fn interrupt_due(&self) -> bool {
        self.ilat != 0 && self.ilat & self.open_interrupts() != 0
    }

    /// Whether an unmasked interrupt is latched or on its way, but cannot be taken.
    pub fn has_blocked_interrupt(&self) -> bool {
        let blocked = interrupt::ALL & !interrupt::SYNC & !self.imask & !self.open_interrupts();
        self.ilat & blocked != 0 || self.timer_deadline(blocked) != u64::MAX
    }

    /// Enters the handler of the most urgent interrupt that is due.
    pub fn take_interrupt(&mut self, timing: &Timing) {
        let number = (self.ilat & self.open_interrupts()).trailing_zeros();
        self.set_active(true);
        self.ilat &= !(1 << number);
        self.ipend |= 1 << number;
        self.status |= status::GID | status::KERNEL;
        self.iret = std::mem::replace(&mut self.pc, 4 * number);
        self.pipeline = Pipeline::default();
        self.cycle += 1 + u64::from(self.pipeline.redirect(timing));
    }

    /// Whether the program has unmasked the software exception, and so deals with its own faults.
    pub fn handles_exceptions(&self) -> bool {
        self.imask & interrupt::SOFTWARE_EXCEPTION == 0
    }

    pub fn raise(&mut self, exception: Exception) {
        self.status &= !(15 << status::EXCAUSE_SHIFT);
        self.status |= (exception as u32) << status::EXCAUSE_SHIFT;
        self.ilat |= interrupt::SOFTWARE_EXCEPTION;
    }

    pub fn read_status(&self) -> u32 {
        self.status
            | self.flags.bits() << status::A_FLAGS_SHIFT
            | (u32::from(self.fpu_flags.zero()) * status::BZ)
            | (u32::from(self.fpu_flags.negative()) * status::BN)
            | (u32::from(self.fpu_flags.overflow()) * status::BV)
            | (u32::from(self.overflowed) * status::AVS)
    }

    fn write_status(&mut self, value: u32) {
        let set = |bit: u32| value & bit != 0;
        self.status = value & status::PLAIN;
        self.flags =
            Flags { source: Source::Bits, result: value >> status::A_FLAGS_SHIFT & 15, operand: 0 };
        self.fpu_flags = FpuFlags::from_bits(set(status::BZ), set(status::BN), set(status::BV));
        self.overflowed = set(status::AVS);
    }

    /// Reads the register at `offset`, unless it belongs to the node around the processor.
    pub fn read_register(&mut self, offset: u32) -> Option<u32> {
        use registers::*;
        self.update_timers();
        Some(match offset {
            GENERAL_BASE..GENERAL_END => self.r[(offset - GENERAL_BASE) as usize / 4],
            CONFIG => self.config,
            STATUS | FSTATUS => self.read_status(),
            PC => self.pc,
            LC => self.lc,
            LS => self.ls,
            LE => self.le,
            IRET => self.iret,
            IMASK => self.imask,
            ILAT => self.ilat,
            ILATST | ILATCL => 0,
            IPEND => self.ipend,
            CTIMER0 => self.timers.counts[0],
            CTIMER1 => self.timers.counts[1],
            COREID => self.id,
            _ => return None,
        })
    }

    /// Writes the register at `offset`; false if it belongs to the node around the processor.
    pub fn write_register(&mut self, offset: u32, value: u32) -> bool {
        use registers::*;
        self.update_timers();
        match offset {
            GENERAL_BASE..GENERAL_END => self.r[(offset - GENERAL_BASE) as usize / 4] = value,
            CONFIG => self.config = value,
            STATUS => {
                self.write_status(value & !status::PROTECTED | self.status & status::PROTECTED)
            }
            FSTATUS => self.write_status(value),
            PC => self.pc = value,
            LC => self.lc = value,
            LS => self.ls = value,
            LE => self.le = value,
            IRET => self.iret = value,
            IMASK => self.imask = value & interrupt::ALL,
            ILAT => self.ilat = value & interrupt::ALL,
            ILATST => self.ilat |= value & interrupt::ALL,
            ILATCL => self.ilat &= !value,
            IPEND => self.ipend = value & interrupt::ALL,
            CTIMER0 => self.timers.counts[0] = value,
            CTIMER1 => self.timers.counts[1] = value,
            COREID => {}
            _ => return false,
        }
        true
    }

    /// Whether the hardware loop is aligned as the manual demands, and eight instructions long.
    pub fn loop_follows_rules(&self) -> bool {
        self.ls.is_multiple_of(8) && self.le % 8 == 4 && self.le.saturating_sub(self.ls) >= 28
    }

    /// Whether `other` would behave as this does, given the same memory and no timer.
    pub fn repeats(&self, other: &Self) -> bool {
        let state = |cpu: &Self| {
            let Self { pc, config, lc, ls, le, iret, imask, ilat, ipend, pipeline, .. } = *cpu;
            ([pc, config, lc, ls, le, iret, imask, ilat, ipend, cpu.read_status()], pipeline)
        };
        self.pc == other.pc && self.r == other.r && state(self) == state(other)
    }
}
