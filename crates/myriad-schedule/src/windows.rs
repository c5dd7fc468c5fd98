//! The LEON's register windows, whose traps depend on how deep the calls go at run time.

use corefield_myriad::Timing;

/// The GR740 has eight windows, and one is kept for traps.
const WINDOWS: u32 = 7;
/// A taken trap is 5 cycles and the return 3. The handler's 10 instructions beside its accesses
/// are assumed.
const TRAP_CYCLES: u32 = 18;
/// A window has 16 registers of its own, which move in pairs.
const ACCESSES: u32 = 8;

/// How many of the calls in progress have their registers in a window, and not on the stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Windows {
    in_use: u32,
}

impl Windows {
    /// Takes a window, and gives the cycles of the overflow trap if there is one.
    #[inline]
    pub fn enter(&mut self, timing: &Timing) -> u32 {
        if self.in_use == WINDOWS {
            return TRAP_CYCLES + ACCESSES * timing.leon_store(8);
        }
        self.in_use += 1;
        0
    }

    /// Returns to the caller's window, and gives the cycles of the underflow trap if there is one.
    #[inline]
    pub fn leave(&mut self, timing: &Timing) -> u32 {
        if self.in_use <= 1 {
            return TRAP_CYCLES + ACCESSES * timing.leon_load(8);
        }
        self.in_use -= 1;
        0
    }
}
