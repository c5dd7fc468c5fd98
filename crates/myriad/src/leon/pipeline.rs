//! The LEON's loads, stores, arithmetic and branches, and the cycles that each takes.
//!
//! The LEON issues one instruction a cycle. Its floating-point unit works beside the integer
//! pipeline, so loads and loop control go on while a result is on its way. Operands are plain
//! numbers, and the model cannot see which result an operation needs. It therefore takes each
//! floating-point operation, and each store, to need the result before it.
//!
//! Clocks and counters use wrapping arithmetic, as the SHAVE's do.

use bytemuck::Pod;

use super::{Leon, cache::LINE_BYTES};
use crate::{Buffer, observers::Taint};

impl Leon {
    /// Loads one element from CMX or DDR, through the data cache.
    #[inline(always)]
    #[track_caller]
    pub fn load<T: Pod>(&mut self, buffer: Buffer<T>, index: usize) -> T {
        let address = buffer.address_of("load", index, 1);
        self.advance(self.access_cycles::<T>());
        let value = self.processor.read::<T, true>(address).0;
        for offset in (0..size_of::<T>()).step_by(LINE_BYTES) {
            let address = address.wrapping_add(offset);
            if self.cache.misses(address) {
                let is_in_ddr = self.processor.count_traffic(address, LINE_BYTES);
                self.advance(if is_in_ddr { self.timing.ddr_miss } else { self.timing.cmx_miss });
            }
        }
        value
    }

    /// Stores one element in CMX or DDR. The write buffer hides the memory's latency.
    #[inline(always)]
    #[track_caller]
    pub fn store<T: Pod>(&mut self, buffer: Buffer<T>, index: usize, value: T) {
        let address = buffer.address_of("store", index, 1);
        self.wait_for_result();
        self.advance(self.access_cycles::<T>().wrapping_add(self.timing.store_extra));
        self.processor.write::<T, true>(address, value, Taint::NONE);
    }

    /// The end of one turn of a loop: an increment, a compare and a branch.
    ///
    /// A LEON has no hardware loops, so every loop that stands for its code should call this.
    #[inline(always)]
    #[track_caller]
    pub fn loop_back(&mut self) {
        self.branch();
        self.integer_ops(2);
    }

    /// Accounts for `count` integer operations, such as book-keeping done in plain Rust.
    #[inline(always)]
    #[track_caller]
    pub fn integer_ops(&mut self, count: u32) {
        self.advance(count.into());
        self.operations.integer = self.operations.integer.wrapping_add(count.into());
        self.note_branch(Taint::NONE, 0);
    }

    /// `a + b`.
    #[inline(always)]
    pub fn add(&mut self, a: f64, b: f64) -> f64 {
        self.float(self.timing.float, a + b)
    }

    /// `a - b`.
    #[inline(always)]
    pub fn sub(&mut self, a: f64, b: f64) -> f64 {
        self.float(self.timing.float, a - b)
    }

    /// `a * b`.
    #[inline(always)]
    pub fn mul(&mut self, a: f64, b: f64) -> f64 {
        self.float(self.timing.float, a * b)
    }

    /// `a / b`.
    #[inline(always)]
    pub fn div(&mut self, a: f64, b: f64) -> f64 {
        self.float(self.timing.divide, a / b)
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt(&mut self, a: f64) -> f64 {
        self.float(self.timing.root, a.sqrt())
    }

    /// The magnitude. Clearing the sign bit is one integer operation.
    #[inline(always)]
    #[track_caller]
    pub fn abs(&mut self, a: f64) -> f64 {
        self.integer_ops(1);
        a.abs()
    }

    /// The greater of two values, or NaN if either is NaN. It is a compare, and a branch on that.
    #[inline(always)]
    pub fn max(&mut self, a: f64, b: f64) -> f64 {
        let greater = self.float(self.timing.float, if a > b || a.is_nan() { a } else { b });
        self.wait_for_result();
        self.branch();
        greater
    }

    /// Rounds to fp32.
    #[inline(always)]
    pub fn narrow(&mut self, a: f64) -> f32 {
        self.float(self.timing.float, a as f32)
    }

    /// Widens to fp64.
    #[inline(always)]
    pub fn widen(&mut self, a: f32) -> f64 {
        self.float(self.timing.float, f64::from(a))
    }

    /// Issues a floating-point operation whose result is ready `latency` cycles later.
    #[inline(always)]
    fn float<T>(&mut self, latency: u64, result: T) -> T {
        self.wait_for_result();
        self.result_ready = self.processor.clock.wrapping_add(latency);
        self.advance(1);
        self.operations.scalar = self.operations.scalar.wrapping_add(1);
        result
    }

    /// Stalls until the last floating-point operation has its result.
    #[inline(always)]
    pub(super) fn wait_for_result(&mut self) {
        self.processor.clock = self.processor.clock.max(self.result_ready);
    }

    #[inline(always)]
    fn branch(&mut self) {
        self.advance(1);
        self.operations.branch = self.operations.branch.wrapping_add(1);
    }

    #[inline(always)]
    fn advance(&mut self, cycles: u64) {
        self.processor.clock = self.processor.clock.wrapping_add(cycles);
    }

    #[inline(always)]
    fn access_cycles<T>(&self) -> u64 {
        self.timing.load_cycles(size_of::<T>())
    }
}
