//! Predication: each core decides for itself whether an assignment happens.

use std::{ops, rc::Rc};

use corefield_observe::check::Use;

use super::{Cost, Operand, Register, Source, Var};
use crate::{
    Element, Epu, ErrorKind, Result,
    error::Line,
    host::{Binary, Ternary, Unary},
    model::State,
};

/// True or false in every core: the result of a comparison. Combine masks with `&`, `|`, `^` and
/// `!`. Like a [`Var`], it holds a register word.
pub struct Mask(pub(crate) Register);

impl Mask {
    /// `yes` where this is true and `no` elsewhere.
    #[track_caller]
    pub fn select<T: Element>(&self, yes: impl Operand<T>, no: impl Operand<T>) -> Var<T> {
        Var::new(self.0.ternary(Ternary::Select, [yes.source(), no.source()], Line::caller()))
    }

    /// Whether this is true in any active core of the array, for scalar code to branch on.
    #[track_caller]
    pub fn any(&self) -> Result<bool> {
        let (state, site) = (&self.0.state, Line::caller());
        let active = self.within_enclosing(Binary::And, site);
        state.check()?;
        let lanes =
            active.in_array(state, site).ok_or_else(|| state.left_out("condition", site))?;
        Ok(lanes[..state.config.cores()].iter().any(|&lane| lane != 0))
    }

    fn within_enclosing(&self, combine: Binary, site: Line) -> Register {
        let masks = self.0.state.masks.borrow();
        let enclosing = masks.last().map_or(Source::immediate(-1), Source::register);
        let mut combined = self.0.binary(combine, enclosing, Cost::Mask, site);
        self.0.state.expect_written(&combined, Use::Branch, site);
        // One finding is enough: what the block then stores counts as written.
        combined.is_tainted = false;
        combined
    }
}

macro_rules! logic {
    ($($trait:ident $method:ident $operation:ident),*) => {$(
        logic!(@ $trait $method $operation, Mask);
        logic!(@ $trait $method $operation, &Mask);
    )*};
    (@ $trait:ident $method:ident $operation:ident, $left:ty) => {
        impl<R: std::borrow::Borrow<Mask>> ops::$trait<R> for $left {
            type Output = Mask;

            #[track_caller]
            fn $method(self, other: R) -> Mask {
                let other = Source::register(&other.borrow().0);
                Mask(self.0.binary(Binary::$operation, other, Cost::Alu, Line::caller()))
            }
        }
    };
}

logic!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Not for &Mask {
    type Output = Mask;

    #[track_caller]
    fn not(self) -> Mask {
        Mask(self.0.unary(Unary::Not, Cost::Alu, Line::caller()))
    }
}

impl ops::Not for Mask {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        !&self
    }
}

impl Epu {
    /// Runs `body` with only those of the active cores for which `condition` holds. Blocks nest.
    ///
    /// `body` always runs, once, and takes its cycles. What the mask governs is every change to
    /// something that exists already: [`Var::assign`], `+=` and its kin, accumulators, local
    /// arrays, and writes to OCM. Inactive cores make no random accesses.
    #[track_caller]
    pub fn when<R>(&self, condition: &Mask, body: impl FnOnce() -> R) -> R {
        let _block = self.enter(condition, true);
        body()
    }

    /// The other arm: as [`when`](Self::when), with the cores for which `condition` does not hold.
    #[track_caller]
    pub fn unless<R>(&self, condition: &Mask, body: impl FnOnce() -> R) -> R {
        let _block = self.enter(condition, false);
        body()
    }

    /// For bindings, which have no closures: `when` if `holds`, and otherwise `unless`, until the
    /// result is dropped. Blocks must be dropped innermost first.
    #[doc(hidden)]
    #[track_caller]
    pub fn enter(&self, condition: &Mask, holds: bool) -> Block {
        let (state, site) = (&self.state, Line::caller());
        condition.0.known_to(state, site);
        let mask =
            condition.within_enclosing(if holds { Binary::And } else { Binary::AndNot }, site);
        state.masks.borrow_mut().push(mask);
        Block(Rc::clone(state), site)
    }
}

/// A predicated block, which ends when this is dropped.
#[doc(hidden)]
pub struct Block(Rc<State>, Line);

impl Drop for Block {
    fn drop(&mut self) {
        self.0.masks.borrow_mut().pop();
        self.0.pay(Cost::Mask, 0, self.1);
    }
}

impl State {
    /// Calls `body` with a lane for each core of the array that is nonzero if the core is active,
    /// or with `None` if all are. Gives `None` instead if the mask is left out.
    #[inline]
    pub(crate) fn with_active<R>(
        &self,
        site: Line,
        body: impl FnOnce(Option<&[i32]>) -> R,
    ) -> Option<R> {
        match self.masks.borrow().last() {
            None => Some(body(None)),
            Some(mask) => mask.in_array(self, site).map(|lanes| body(Some(&lanes))),
        }
    }

    /// The fault of needing a value that is not there.
    #[cold]
    pub(crate) fn left_out(&self, what: &str, site: Line) -> crate::Error {
        let problem = format!(
            "this {what} depends on tensor data, which a cycles-only run leaves out; mark the DDR \
             tensors that it comes from with `steering()`"
        );
        self.fail(site, ErrorKind::DataLeftOut, problem)
    }
}
