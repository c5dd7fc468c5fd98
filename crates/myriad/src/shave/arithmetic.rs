//! The SHAVE's operations on registers.

use std::array;

use super::{Operands, Shave, Unit, halves};
use crate::{FloatLane, IntegerLane, Lane, Mask, Reg, observers::Taint, register::Tag};

impl Shave {
    /// Issues arithmetic on `N` lanes of `T`, and gives its result's tag from its operands'.
    #[inline(always)]
    fn compute<T: Lane, const N: usize>(
        &mut self,
        flops_a_lane: usize,
        operands: impl Operands,
    ) -> Tag {
        let operands = self.read_operands::<N>(operands);
        let cycle = self.issue(unit_for::<T, N>(), operands.ready);
        if T::IS_FLOAT {
            self.flops = self.flops.wrapping_add((flops_a_lane * N) as u64);
            operands.at(cycle.wrapping_add(self.timing.float))
        } else {
            operands.at(cycle.wrapping_add(self.timing.integer))
        }
    }

    /// Like `compute`, for a divide or a root, which holds its unit throughout.
    #[inline(always)]
    fn compute_slowly<T: Lane, const N: usize>(&mut self, operands: impl Operands) -> Tag {
        let result = self.compute::<T, N>(1, operands);
        let done = self.processor.clock.wrapping_add(self.timing.divide);
        self.slots[unit_for::<T, N>() as usize].free = done;
        result.at(done)
    }

    /// Like `compute`, on the compare/move unit, for a result of `N` lanes.
    #[inline(always)]
    fn rearrange<const N: usize>(&mut self, operands: impl Operands) -> Tag {
        let operands = self.read_operands::<N>(operands);
        operands.at(self.issue(Unit::CompareMove, operands.ready).wrapping_add(self.timing.moves))
    }

    /// `a + b`.
    #[inline(always)]
    pub fn add<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let tag = self.compute::<T, N>(1, [a.tag, b.tag]);
        if T::IS_F32 { Reg::from_bits(a.bits + b.bits, tag) } else { a.zip(b, tag, T::plus) }
    }

    /// `a - b`.
    #[inline(always)]
    pub fn sub<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let tag = self.compute::<T, N>(1, [a.tag, b.tag]);
        if T::IS_F32 { Reg::from_bits(a.bits - b.bits, tag) } else { a.zip(b, tag, T::minus) }
    }

    /// `a * b`.
    #[inline(always)]
    pub fn mul<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let tag = self.compute::<T, N>(1, [a.tag, b.tag]);
        if T::IS_F32 { Reg::from_bits(a.bits * b.bits, tag) } else { a.zip(b, tag, T::times) }
    }

    /// `sum + a * b`, in one operation. It rounds twice, unless it is fp32 and [`Shave::is_fused`].
    #[inline(always)]
    pub fn add_product<T: Lane, const N: usize>(
        &mut self,
        sum: Reg<T, N>,
        a: Reg<T, N>,
        b: Reg<T, N>,
    ) -> Reg<T, N> {
        let tag = self.compute::<T, N>(2, [a.tag, b.tag, sum.tag]);
        match (T::IS_F32, self.timing.fma) {
            (true, None) => Reg::from_bits(sum.bits + a.bits * b.bits, tag),
            (true, Some(host)) => Reg::from_bits(host.add_product(sum.bits, a.bits, b.bits), tag),
            (false, _)
                if T::IS_FLOAT
                    && let Some(bits) = halves::add_product(sum.bits, a.bits, b.bits) =>
            {
                Reg::from_bits(bits, tag)
            }
            (false, _) => sum.zip(a.zip(b, tag, T::times), tag, T::plus),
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
        let tag = self.compute::<T, N>(2, [a.tag, b.tag, sum.tag]);
        match (T::IS_F32, self.timing.fma) {
            (true, None) => Reg::from_bits(sum.bits - a.bits * b.bits, tag),
            (true, Some(host)) => {
                Reg::from_bits(host.add_product(sum.bits, a.bits * -1.0, b.bits), tag)
            }
            (false, _) => sum.zip(a.zip(b, tag, T::times), tag, T::minus),
        }
    }

    /// `a / b`.
    #[inline(always)]
    pub fn div<T: FloatLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let tag = self.compute_slowly::<T, N>([a.tag, b.tag]);
        a.zip(b, tag, |a, b| T::narrow(a.widen() / b.widen()))
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt<T: FloatLane, const N: usize>(&mut self, a: Reg<T, N>) -> Reg<T, N> {
        let tag = self.compute_slowly::<T, N>([a.tag]);
        a.zip(a, tag, |a, _| T::narrow(a.widen().sqrt()))
    }

    /// The sum of the lanes, added in pairs, on the scalar or the integer unit.
    #[inline(always)]
    pub fn sum<T: Lane, const N: usize>(&mut self, a: Reg<T, N>) -> Reg<T, 1> {
        let mut tag = self.compute::<T, 1>(N - 1, [a.tag]);
        let size = size_of::<T>();
        tag.taint = tag.taint.remap(Taint::NONE, 1, size, move |_| Taint::lane(0, N * size));
        let (mut lanes, mut live) = (a.lanes(), N);
        while live > 1 {
            let half = live.div_ceil(2);
            for lane in half..live {
                lanes[lane - half] = lanes[lane - half].plus(lanes[lane]);
            }
            live = half;
        }
        Reg::from_lanes([lanes[0]], tag)
    }

    /// Bitwise and.
    #[inline(always)]
    pub fn and<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        let mut tag = self.compute::<T, N>(0, [a.tag, b.tag]);
        // A written zero clears what it is combined with.
        tag.taint = tag.taint.remap(Taint::NONE, N * size_of::<T>(), 1, move |byte| {
            let is_zero = |value: Reg<T, N>| {
                bytemuck::bytes_of(&value.bits)[byte] == 0 && !value.tag.taint.has(byte)
            };
            u32::from(!is_zero(a) && !is_zero(b)) << byte
        });
        Reg::from_bits(a.bits & b.bits, tag)
    }

    /// Bitwise or.
    #[inline(always)]
    pub fn or<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        Reg::from_bits(a.bits | b.bits, self.compute::<T, N>(0, [a.tag, b.tag]))
    }

    /// Bitwise exclusive or.
    #[inline(always)]
    pub fn xor<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        Reg::from_bits(a.bits ^ b.bits, self.compute::<T, N>(0, [a.tag, b.tag]))
    }

    /// Shifts each lane left.
    #[inline(always)]
    pub fn shl<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, bits: u32) -> Reg<T, N> {
        a.zip(a, self.compute::<T, N>(0, [a.tag]), |a, _| a.shifted_left(bits))
    }

    /// Shifts each lane right, keeping the sign of a signed type.
    #[inline(always)]
    pub fn shr<T: IntegerLane, const N: usize>(&mut self, a: Reg<T, N>, bits: u32) -> Reg<T, N> {
        a.zip(a, self.compute::<T, N>(0, [a.tag]), |a, _| a.shifted_right(bits))
    }

    /// `a` where it is less than `b`, and otherwise `b`.
    #[inline(always)]
    pub fn min<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        a.zip(b, self.rearrange::<N>([a.tag, b.tag]), |a, b| if a < b { a } else { b })
    }

    /// `a` where it is greater than `b`, and otherwise `b`.
    #[inline(always)]
    pub fn max<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Reg<T, N> {
        a.zip(b, self.rearrange::<N>([a.tag, b.tag]), |a, b| if a > b { a } else { b })
    }

    /// Where `a < b`.
    #[inline(always)]
    pub fn less<T: Lane, const N: usize>(&mut self, a: Reg<T, N>, b: Reg<T, N>) -> Mask<N> {
        let mut tag = self.rearrange::<1>([a.tag, b.tag]);
        tag.taint = resize::<T, u8, N>(tag.taint);
        let (a, b) = (a.lanes(), b.lanes());
        Mask { lanes: array::from_fn(|lane| a[lane] < b[lane]), tag }
    }

    /// `a` where `mask` holds, and `b` elsewhere.
    #[inline(always)]
    pub fn select<T: Lane, const N: usize>(
        &mut self,
        mask: Mask<N>,
        a: Reg<T, N>,
        b: Reg<T, N>,
    ) -> Reg<T, N> {
        let mut tag = self.rearrange::<N>([mask.tag, a.tag, b.tag]);
        let chosen = pick::<T, N, N>(a, b, move |at| if mask.lanes[at] { at } else { N + at });
        tag.taint = chosen | resize::<u8, T, N>(mask.tag.taint);
        let (a, b) = (a.lanes(), b.lanes());
        Reg::from_lanes(array::from_fn(|at| if mask.lanes[at] { a[at] } else { b[at] }), tag)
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
        let mut tag = self.rearrange::<M>([a.tag, b.tag]);
        tag.taint = pick::<T, N, M>(a, b, move |lane| picks[lane]);
        let both = [a.lanes(), b.lanes()];
        Reg::from_lanes(array::from_fn(|lane| both[picks[lane] / N][picks[lane] % N]), tag)
    }

    /// Converts each lane, rounding to nearest. Integers saturate, and take NaN as 0.
    #[inline(always)]
    pub fn convert<U: Lane, T: Lane, const N: usize>(&mut self, a: Reg<T, N>) -> Reg<U, N> {
        let lanes = a.lanes();
        let converted = array::from_fn(|lane| U::narrow(lanes[lane].widen()));
        Reg::from_lanes(
            converted,
            Tag { taint: resize::<T, U, N>(a.tag.taint), ..self.rearrange::<N>([a.tag]) },
        )
    }
}

/// The taint of `N` lanes of `T`, for lanes of `U`.
#[inline(always)]
fn resize<T, U, const N: usize>(taint: Taint) -> Taint {
    taint.remap(Taint::NONE, N, size_of::<U>(), |lane| Taint::lane(lane, size_of::<T>()))
}

/// The taint of `M` lanes, each of which `choose` takes from the `2N` of two registers.
#[inline(always)]
fn pick<T, const N: usize, const M: usize>(
    a: Reg<T, N>,
    b: Reg<T, N>,
    choose: impl Fn(usize) -> usize,
) -> Taint {
    a.tag.taint.remap(b.tag.taint, M, size_of::<T>(), move |lane| {
        Taint::lane(choose(lane) % N, size_of::<T>()) << (16 * (choose(lane) / N % 2))
    })
}

#[inline(always)]
fn unit_for<T: Lane, const N: usize>() -> Unit {
    Unit::for_arithmetic(N, T::IS_FLOAT)
}
