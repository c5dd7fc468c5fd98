//! The SHAVE's operations on registers.

use std::array;

use super::{Shave, Unit};
use crate::{FloatLane, IntegerLane, Lane, Mask, Reg};

impl Shave {
    /// Issues arithmetic on `N` lanes of `T`, and gives the cycle in which its result is ready.
    #[inline(always)]
    fn compute<T: Lane, const N: usize>(&mut self, flops_a_lane: usize, ready: u64) -> u64 {
        let cycle = self.issue(unit_for::<T, N>(), ready);
        if T::IS_FLOAT {
            self.flops = self.flops.wrapping_add((flops_a_lane * N) as u64);
            cycle.wrapping_add(self.timing.float)
        } else {
            cycle.wrapping_add(self.timing.integer)
        }
    }

    /// Like `compute`, for a divide or a root, which holds its unit throughout.
    #[inline(always)]
    fn compute_slowly<T: Lane, const N: usize>(&mut self, ready: u64) -> u64 {
        self.compute::<T, N>(1, ready);
        let done = self.processor.clock.wrapping_add(self.timing.divide);
        self.slots[unit_for::<T, N>() as usize].free = done;
        done
    }

    /// Like `compute`, on the compare/move unit.
    #[inline(always)]
    fn rearrange(&mut self, ready: u64) -> u64 {
        self.issue(Unit::CompareMove, ready).wrapping_add(self.timing.moves)
    }

    /// `a + b`.
    #[inline(always)]
    pub fn add<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let ready = self.compute::<T, N>(1, a.ready.max(b.ready));
        if T::IS_F32 { Reg::from_bits(a.bits + b.bits, ready) } else { a.zip(b, ready, T::plus) }
    }

    /// `a - b`.
    #[inline(always)]
    pub fn sub<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let ready = self.compute::<T, N>(1, a.ready.max(b.ready));
        if T::IS_F32 { Reg::from_bits(a.bits - b.bits, ready) } else { a.zip(b, ready, T::minus) }
    }

    /// `a * b`.
    #[inline(always)]
    pub fn mul<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let ready = self.compute::<T, N>(1, a.ready.max(b.ready));
        if T::IS_F32 { Reg::from_bits(a.bits * b.bits, ready) } else { a.zip(b, ready, T::times) }
    }

    /// `sum + a * b`, in one operation. It rounds twice, unless it is fp32 and [`Shave::is_fused`].
    #[inline(always)]
    pub fn add_product<T: Lane, const N: usize>(
        &mut self,
        sum: Reg<T, N>,
        a: Reg<T, N>,
        b: Reg<T, N>,
    ) -> Reg<T, N> {
        let ready = self.compute::<T, N>(2, a.ready.max(b.ready).max(sum.ready));
        match (T::IS_F32, self.timing.fuser) {
            (true, None) => Reg::from_bits(sum.bits + a.bits * b.bits, ready),
            (true, Some(host)) => Reg::from_bits(host.add_product(sum.bits, a.bits, b.bits), ready),
            (false, _) => sum.zip(a.zip(b, ready, T::times), ready, T::plus),
        }
    }

    /// `sum - a * b`, rounded like [`Shave::add_product`].
    #[inline(always)]
    pub fn sub_product<T: Lane, const N: usize>(
        &mut self,
        sum: Reg<T, N>,
        a: Reg<T, N>,
        b: Reg<T, N>,
    ) -> Reg<T, N> {
        let ready = self.compute::<T, N>(2, a.ready.max(b.ready).max(sum.ready));
        match (T::IS_F32, self.timing.fuser) {
            (true, None) => Reg::from_bits(sum.bits - a.bits * b.bits, ready),
            (true, Some(host)) => {
                Reg::from_bits(host.add_product(sum.bits, a.bits * -1.0, b.bits), ready)
            }
            (false, _) => sum.zip(a.zip(b, ready, T::times), ready, T::minus),
        }
    }

    /// `a / b`.
    #[inline(always)]
    pub fn div<T: FloatLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let ready = self.compute_slowly::<T, N>(a.ready.max(b.ready));
        a.zip(b, ready, |a, b| T::narrow(a.widen() / b.widen()))
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt<T: FloatLane, const N: usize>(&mut self, a: Reg<T, N>) -> Reg<T, N> {
        let ready = self.compute_slowly::<T, N>(a.ready);
        a.zip(a, ready, |a, _| T::narrow(a.widen().sqrt()))
    }

    /// The sum of the lanes, added in pairs, on the scalar or the integer unit.
    #[inline(always)]
    pub fn sum<T: Lane, const N: usize>(&mut self, a: Reg<T, N>) -> Reg<T, 1> {
        let ready = self.compute::<T, 1>(N - 1, a.ready);
        let (mut lanes, mut live) = (a.lanes(), N);
        while live > 1 {
            let half = live.div_ceil(2);
            for lane in half..live {
                lanes[lane - half] = lanes[lane - half].plus(lanes[lane]);
            }
            live = half;
        }
        Reg::from_lanes([lanes[0]], ready)
    }

    /// Bitwise and.
    #[inline(always)]
    pub fn and<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        Reg::from_bits(a.bits & b.bits, self.compute::<T, N>(0, a.ready.max(b.ready)))
    }

    /// Bitwise or.
    #[inline(always)]
    pub fn or<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        Reg::from_bits(a.bits | b.bits, self.compute::<T, N>(0, a.ready.max(b.ready)))
    }

    /// Bitwise exclusive or.
    #[inline(always)]
    pub fn xor<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        Reg::from_bits(a.bits ^ b.bits, self.compute::<T, N>(0, a.ready.max(b.ready)))
    }

    /// Shifts each lane left.
    #[inline(always)]
    pub fn shl<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, bits: u32) -> Reg<T, N> {
        a.zip(a, self.compute::<T, N>(0, a.ready), |a, _| a.shifted_left(bits))
    }

    /// Shifts each lane right, keeping the sign of a signed type.
    #[inline(always)]
    pub fn shr<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, bits: u32) -> Reg<T, N> {
        a.zip(a, self.compute::<T, N>(0, a.ready), |a, _| a.shifted_right(bits))
    }

    /// `a` where it is less than `b`, and otherwise `b`.
    #[inline(always)]
    pub fn min<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        a.zip(b, self.rearrange(a.ready.max(b.ready)), |a, b| if a < b { a } else { b })
    }

    /// `a` where it is greater than `b`, and otherwise `b`.
    #[inline(always)]
    pub fn max<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        a.zip(b, self.rearrange(a.ready.max(b.ready)), |a, b| if a > b { a } else { b })
    }

    /// Where `a < b`.
    #[inline(always)]
    pub fn less<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Mask<N> {
        let ready = self.rearrange(a.ready.max(b.ready));
        let (a, b) = (a.lanes(), b.lanes());
        Mask { lanes: array::from_fn(|lane| a[lane] < b[lane]), ready }
    }

    /// `a` where `mask` holds, and `b` elsewhere.
    #[inline(always)]
    pub fn select<T: Lane, const N: usize>(
        &mut self,
        mask: Mask<N>,
        a: Reg<T, N>,
        b: Reg<T, N>,
    ) -> Reg<T, N> {
        let ready = self.rearrange(mask.ready.max(a.ready).max(b.ready));
        let (a, b) = (a.lanes(), b.lanes());
        Reg::from_lanes(array::from_fn(|at| if mask.lanes[at] { a[at] } else { b[at] }), ready)
    }

    /// Picks lanes from two registers: `0..N` are `a`'s and `N..2N` are `b`'s.
    ///
    /// # Panics
    ///
    /// If a pick is not below `2N`.
    #[inline(always)]
    pub fn shuffle<T: Lane, const N: usize, const M: usize>(
        &mut self,
        a: Reg<T, N>,
        b: Reg<T, N>,
        picks: [usize; M],
    ) -> Reg<T, M> {
        let ready = self.rearrange(a.ready.max(b.ready));
        let both = [a.lanes(), b.lanes()];
        Reg::from_lanes(array::from_fn(|lane| both[picks[lane] / N][picks[lane] % N]), ready)
    }

    /// Converts each lane, rounding to nearest. Integers saturate, and take NaN as 0.
    #[inline(always)]
    pub fn convert<U: Lane, T: Lane, const N: usize>(&mut self, a: Reg<T, N>) -> Reg<U, N> {
        let lanes = a.lanes();
        let converted = array::from_fn(|lane| U::narrow(lanes[lane].widen()));
        Reg::from_lanes(converted, self.rearrange(a.ready))
    }
}

#[inline(always)]
fn unit_for<T: Lane, const N: usize>() -> Unit {
    match (N, T::IS_FLOAT) {
        (1, true) => Unit::Scalar,
        (1, false) => Unit::Integer,
        _ => Unit::Vector,
    }
}
