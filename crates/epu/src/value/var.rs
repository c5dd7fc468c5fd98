//! The typed value of kernel code, and where values come from.

use std::{marker::PhantomData, rc::Rc};

use super::{Cost, Layout, Register, Source};
use crate::{
    Element, Epu,
    element::Kind,
    error::Line,
    host::{self, Binary, Ternary, Unary},
    observers::Rule,
};

/// One value in every core, like quadric's `qVar_t`. It holds a word of each register file until
/// it is dropped.
///
/// Operators take values, references or plain numbers, and wrap at the width of `T`. `*` and `/`
/// keep a [`Fixed`](crate::Fixed) type's point. Comparisons such as [`lt`](Self::lt) give a
/// [`Mask`](crate::Mask). Printing a `Var` shows the grid with its border.
#[repr(transparent)]
pub struct Var<T = i32> {
    pub(crate) register: Register,
    marker: PhantomData<T>,
}

/// What an operation on a `Var<T>` accepts: a `Var<T>`, a reference to one, or a `T` for all cores.
pub trait Operand<T> {
    #[doc(hidden)]
    fn source(&self) -> Source<'_>;
}

impl<T: Element> Operand<T> for T {
    #[inline]
    fn source(&self) -> Source<'_> {
        Source::immediate(self.to_bits())
    }
}

impl<T: Element> Operand<T> for Var<T> {
    #[inline]
    fn source(&self) -> Source<'_> {
        Source::register(&self.register)
    }
}

impl<T: Element> Operand<T> for &Var<T> {
    #[inline]
    fn source(&self) -> Source<'_> {
        Source::register(&self.register)
    }
}

/// The operations with their types erased, so that each is compiled once.
impl Register {
    pub(super) fn unary(&self, operation: Unary, cost: Cost, site: Line) -> Self {
        let vectors = self.state.host.vectors();
        self.state.compute([Source::register(self)], Rule::All, cost, site, |out, [a]| {
            host::unary(vectors, operation, out, a);
        })
    }

    pub(super) fn binary(&self, operation: Binary, other: Source, cost: Cost, site: Line) -> Self {
        let vectors = self.state.host.vectors();
        self.state.compute(
            [Source::register(self), other],
            Rule::Binary(operation),
            cost,
            site,
            |out, [a, b]| {
                host::binary(vectors, operation, out, a, b);
            },
        )
    }

    #[inline(always)]
    pub(super) fn ternary(&self, operation: Ternary, [b, c]: [Source; 2], site: Line) -> Self {
        self.ternary_of(operation, b, c, site)
    }

    fn ternary_of(&self, operation: Ternary, b: Source, c: Source, site: Line) -> Self {
        let vectors = self.state.host.vectors();
        self.state.compute(
            [Source::register(self), b, c],
            Rule::Ternary(operation),
            Cost::Alu,
            site,
            |out, operands| {
                host::ternary(vectors, operation, out, operands);
            },
        )
    }

    /// A copy of `source`, on this value's chip.
    pub(super) fn copy_of(&self, source: Source, cost: Cost, site: Line) -> Self {
        self.state.compute([source], Rule::All, cost, site, |out, [a]| out.copy_from_slice(a))
    }

    /// Stores `source` here in the active cores.
    pub(super) fn assign(&mut self, source: Source, site: Line) {
        let state = Rc::clone(&self.state);
        let new = match state.masks.borrow().last() {
            Some(mask) => mask.ternary(Ternary::Select, [source, Source::register(self)], site),
            None => self.copy_of(source, Cost::Alu, site),
        };
        self.replace_with(new);
    }

    /// Makes `result`, which was just computed, this word's value in the active cores.
    pub(super) fn update(&mut self, mut result: Self, site: Line) {
        if let Some(mask) = self.state.masks.borrow().last() {
            let vectors = self.state.host.vectors();
            let sources = [mask, &result, self].map(Source::register);
            result = self.state.compute(
                sources,
                Rule::Ternary(Ternary::Select),
                Cost::Included,
                site,
                |out, operands| {
                    host::ternary(vectors, Ternary::Select, out, operands);
                },
            );
        }
        self.replace_with(result);
    }

    /// Part of the operation that made the value: brings it back within its type.
    pub(super) fn confined(mut self, confine: Unary) -> Self {
        let (state, len) = (Rc::clone(&self.state), self.layout.len(&self.state));
        if let Some(lanes) = &mut self.lanes {
            let host = &state.host;
            let mut confined = host.take_lanes();
            host::unary(host.vectors(), confine, &mut confined[..len], &lanes[..len]);
            host.return_lanes(std::mem::replace(lanes, confined));
        }
        self
    }
}

impl<T: Element> Var<T> {
    /// `register`'s lanes must be within the range of `T`.
    #[inline]
    pub(crate) fn new(register: Register) -> Self {
        Self { register, marker: PhantomData }
    }

    #[inline]
    pub(super) fn wrapping(register: Register) -> Self {
        Self::new(if T::KIND == Kind::I32 {
            register
        } else {
            register.confined(Unary::Wrap(T::KIND))
        })
    }

    #[inline]
    pub(super) fn saturating(register: Register) -> Self {
        let limits = Unary::Clamp(T::MIN.to_bits(), T::MAX.to_bits());
        Self::new(if T::KIND == Kind::I32 { register } else { register.confined(limits) })
    }

    /// For bindings that track types at run time: the same word as a `U`. Every lane must be
    /// within `U`'s range.
    #[doc(hidden)]
    pub fn retyped<U: Element>(&self) -> &Var<U> {
        // SAFETY: both are transparent wrappers of `Register`.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    /// As [`retyped`](Self::retyped), to change.
    #[doc(hidden)]
    pub fn retyped_mut<U: Element>(&mut self) -> &mut Var<U> {
        // SAFETY: both are transparent wrappers of `Register`.
        unsafe { &mut *std::ptr::from_mut(self).cast() }
    }

    /// Stores `value` here in the active cores. The others keep what they had.
    #[track_caller]
    pub fn assign(&mut self, value: impl Operand<T>) {
        self.register.assign(value.source(), Line::caller());
    }

    /// The stored integer, as 32 bits. It is already held that way, so this is free.
    #[inline]
    pub fn widen(self) -> Var<i32> {
        Var::new(self.register)
    }

    /// The stored integer as that of another type, keeping the low bits. Free from a type whose
    /// integers all fit.
    #[track_caller]
    pub fn cast<U: Element>(self) -> Var<U> {
        self.narrow(Unary::Wrap(U::KIND), Line::caller())
    }

    /// The stored integer as that of another type, clamped to its range. Free from a type whose
    /// integers all fit.
    #[track_caller]
    pub fn saturate<U: Element>(self) -> Var<U> {
        self.narrow(Unary::Clamp(U::MIN.to_bits(), U::MAX.to_bits()), Line::caller())
    }

    fn narrow<U: Element>(self, confine: Unary, site: Line) -> Var<U> {
        let fits = U::MIN.to_bits() <= T::MIN.to_bits() && T::MAX.to_bits() <= U::MAX.to_bits();
        Var::new(if fits { self.register } else { self.register.unary(confine, Cost::Alu, site) })
    }
}

/// A copy takes a cycle and another word.
impl<T: Element> Clone for Var<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::new(self.register.copy_of(self.source(), Cost::Alu, Line::caller()))
    }
}

impl Epu {
    /// `value` in every core.
    #[track_caller]
    pub fn splat<T: Element>(&self, value: T) -> Var<T> {
        let register = Register::uniform(&self.state, Some(value.to_bits()), Line::caller());
        self.state.pay(Cost::Alu, 0, Line::caller());
        Var::new(register)
    }

    /// Each core's row, like `qRow`: negative in the north border, N or more in the south.
    #[track_caller]
    pub fn row(&self) -> Var {
        self.coordinate(|row, _| row, Line::caller())
    }

    /// Each core's column, like `qCol`: negative in the west border, N or more in the east.
    #[track_caller]
    pub fn col(&self) -> Var {
        self.coordinate(|_, col| col, Line::caller())
    }

    /// Each core's number, `row * N + col`, which is its place in a [`Run`](crate::Run).
    #[track_caller]
    pub fn core_index(&self) -> Var {
        let mut register = Register::new(&self.state, Layout::ARRAY, true, Line::caller());
        self.state.pay(Cost::Alu, 0, Line::caller());
        if let Some(lanes) = &mut register.lanes {
            lanes.iter_mut().enumerate().for_each(|(index, lane)| *lane = index as i32);
        }
        Var::new(register)
    }

    fn coordinate(&self, pick: impl Fn(i32, i32) -> i32, site: Line) -> Var {
        let (span, border) = (self.config().span(), self.config().border);
        let mut register = Register::new(&self.state, Layout::bordered(border), true, site);
        self.state.pay(Cost::Alu, 0, site);
        if let Some(lanes) = &mut register.lanes {
            let first = -(border as i32);
            for (lanes, row) in lanes.chunks_mut(span).zip(first..) {
                lanes.iter_mut().zip(first..).for_each(|(lane, col)| *lane = pick(row, col));
            }
        }
        Var::new(register)
    }
}
