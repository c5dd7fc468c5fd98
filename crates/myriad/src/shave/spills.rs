//! Reading an operation's operands from the vector registers, and paying for those that spilled.

use std::mem;

use super::{Shave, ValueId};
use crate::register::Tag;

const VECTOR_BYTES: usize = 16;

/// The tags of an operation's operands.
pub(super) trait Operands {
    /// Filled up with constants.
    fn padded(self) -> [Tag; 3];
}

impl<const COUNT: usize> Operands for [Tag; COUNT] {
    #[inline(always)]
    fn padded(self) -> [Tag; 3] {
        const { assert!(COUNT <= 3) };
        let at = |index: usize| if index < COUNT { self[index] } else { Tag::CONSTANT };
        [at(0), at(1), at(2)]
    }
}

impl Shave {
    /// Runs a kernel that is known to need no more than the 32 vector registers, without counting
    /// them. Counting takes the host several times as long as the operations do.
    ///
    /// The caller must hold no vector across the call, and a test must show that the kernel fits,
    /// with [`Myriad::count_all_registers`](crate::Myriad::count_all_registers). Mark the closure
    /// `#[inline(always)]`, so that the compiler drops the counting from it altogether.
    #[doc(hidden)]
    #[inline(always)]
    pub fn within_registers<R>(&mut self, kernel: impl FnOnce(&mut Self) -> R) -> R {
        #[inline(never)]
        fn counted<R>(shave: &mut Shave, kernel: impl FnOnce(&mut Shave) -> R) -> R {
            kernel(shave)
        }
        #[inline(never)]
        fn uncounted<R>(shave: &mut Shave, kernel: impl FnOnce(&mut Shave) -> R) -> R {
            let counted = mem::replace(&mut shave.counts_registers, false);
            let result = kernel(shave);
            shave.counts_registers = counted;
            result
        }
        match self.shared.config.counts_all_registers {
            true => counted(self, kernel),
            false => uncounted(self, kernel),
        }
    }

    /// Brings `operands` into registers for an operation whose result has `N` lanes. Gives the tag
    /// of that result, but with the cycle in which all the operands are ready.
    #[inline(always)]
    pub(super) fn read_operands<const N: usize>(&mut self, operands: impl Operands) -> Tag {
        let [first, second, third] = operands.padded();
        let mut tag = first.join(second).join(third);
        let none = ValueId::NONE;
        if self.counts_registers
            && (N > 1 || first.id != none || second.id != none || third.id != none)
        {
            let (id, accesses) = self.allocator.allocate(first.id, second.id, third.id);
            tag.id = if N > 1 { id } else { none };
            if accesses > 0 {
                tag.ready = self.spill(accesses, tag.ready);
            }
        }
        tag
    }

    /// Issues the stores and reloads of spilled operands, and gives the cycle in which they are
    /// back. The stack lies at the start of the SHAVE's own slice.
    #[inline(always)]
    fn spill(&mut self, accesses: u64, operands_ready: u64) -> u64 {
        // Each access takes both load/store units for a cycle.
        self.issue_load_store(VECTOR_BYTES, operands_ready);
        self.load_store_free = self.load_store_free.wrapping_add(accesses.wrapping_sub(1) << 1);
        self.processor.accesses = self.processor.accesses.wrapping_add(accesses);
        let bytes = VECTOR_BYTES.wrapping_mul(accesses as usize);
        self.processor.count_cmx_traffic(self.slice_start, bytes);
        (self.load_store_free.wrapping_sub(1) >> 1).wrapping_add(self.own_latency)
    }
}
