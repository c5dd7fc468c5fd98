//! One word of every register file.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    rc::Rc,
};

use super::{Form, Layout};
use crate::{
    ErrorKind,
    error::Line,
    host::Lanes,
    model::{Stamp, State},
};

/// A value in every core. It is only two pointers, since kernels move values constantly.
pub struct Register {
    pub(crate) state: Rc<State>,
    word: ManuallyDrop<Box<Word>>,
}

/// What a [`Register`] holds. The register file keeps spare ones, with their lanes, for reuse.
pub struct Word {
    pub(crate) entry: usize,
    /// `None` if a cycles-only run leaves the value out.
    pub(crate) lanes: Option<Lanes>,
    pub(crate) layout: Layout,
    /// When the flow that fills it ends.
    pub(crate) ready: Stamp,
    /// Whether the checker has found a lane that nobody wrote. `taints` then says which.
    pub(crate) is_tainted: bool,
    pub(crate) taints: Vec<i32>,
}

impl Deref for Register {
    type Target = Word;

    #[inline]
    fn deref(&self) -> &Word {
        &self.word
    }
}

impl DerefMut for Register {
    #[inline]
    fn deref_mut(&mut self) -> &mut Word {
        &mut self.word
    }
}

impl Drop for Register {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `word` is taken only here, and `self` is not used again.
        let word = unsafe { ManuallyDrop::take(&mut self.word) };
        self.state.registers.borrow_mut().release_word(word);
    }
}

/// An operand: a register, or else an immediate. As an enum it would be passed through memory.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub(crate) register: Option<&'a Register>,
    pub(crate) immediate: i32,
}

impl<'a> Source<'a> {
    #[inline]
    pub(crate) fn register(register: &'a Register) -> Self {
        Self { register: Some(register), immediate: 0 }
    }

    #[inline]
    pub(crate) fn immediate(immediate: i32) -> Self {
        Self { register: None, immediate }
    }
}

/// A value's lanes in the layout that an operation needs: its own, or a converted copy.
pub(crate) enum LaneView<'a> {
    Own(&'a [i32]),
    Copy(Lanes, &'a State),
}

impl Deref for LaneView<'_> {
    type Target = [i32];

    #[inline]
    fn deref(&self) -> &[i32] {
        match self {
            Self::Own(lanes) => lanes,
            Self::Copy(lanes, _) => lanes,
        }
    }
}

impl Drop for LaneView<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Self::Copy(lanes, state) = self {
            state.host.return_lanes(std::mem::take(lanes));
        }
    }
}

impl Register {
    /// A new word, whose lanes the caller fills if it is `known`.
    #[inline(always)]
    pub(crate) fn new(state: &Rc<State>, layout: Layout, known: bool, site: Line) -> Self {
        let word = ManuallyDrop::new(state.reserve_word(site));
        let mut register = Self { state: Rc::clone(state), word };
        (register.layout, register.ready, register.is_tainted) = (layout, Stamp::default(), false);
        match (known && !state.failed(), register.lanes.is_some()) {
            (true, false) => register.lanes = Some(state.host.take_lanes()),
            (false, true) => register.leave_out(),
            _ => {}
        }
        register
    }

    pub(crate) fn uniform(state: &Rc<State>, value: Option<i32>, site: Line) -> Self {
        let mut register = Self::new(state, Layout::UNIFORM, value.is_some(), site);
        if let (Some(lanes), Some(value)) = (&mut register.lanes, value) {
            lanes[0] = value;
        }
        register
    }

    /// Whether the value is there and is `state`'s. Another chip's value is a fault.
    #[inline]
    pub(crate) fn known_to(&self, state: &State, site: Line) -> bool {
        if !std::ptr::eq(&*self.state, state) {
            state.fail(site, ErrorKind::Argument, "this value belongs to another chip");
            return false;
        }
        self.lanes.is_some()
    }

    /// The lanes of the array alone, unless they are left out.
    #[inline]
    pub(crate) fn in_array(&self, state: &State, site: Line) -> Option<LaneView<'_>> {
        self.known_to(state, site).then(|| self.lanes_in(Layout::ARRAY))
    }

    #[inline]
    pub(super) fn lanes_in(&self, layout: Layout) -> LaneView<'_> {
        let lanes = self.lanes.as_ref().expect("only known values are spread");
        match (self.layout.form(), layout.form()) {
            (Form::Uniform, Form::Array | Form::Bordered) => self.state.repeat(lanes[0], layout),
            (Form::Bordered, Form::Array) => LaneView::Copy(self.state.crop(lanes), &self.state),
            _ => LaneView::Own(lanes),
        }
    }

    /// Changes how the host stores the value to [`Form::Array`], so it can be updated in place.
    pub(crate) fn make_array(&mut self) {
        if let Some(taints) = self.array_taints() {
            self.taints = taints;
        }
        match (self.layout.form(), &mut self.word.lanes) {
            (Form::Uniform, Some(lanes)) => {
                let value = lanes[0];
                crate::host::fill(self.state.host.vectors(), lanes, value);
            }
            (Form::Bordered, Some(lanes)) => {
                let cropped = self.state.crop(lanes);
                self.state.host.return_lanes(std::mem::replace(lanes, cropped));
            }
            _ => {}
        }
        self.layout = Layout::ARRAY;
    }

    pub(crate) fn leave_out(&mut self) {
        if let Some(lanes) = self.lanes.take() {
            self.state.host.return_lanes(lanes);
        }
    }

    /// Takes over the value of `other`, keeping this word.
    pub(crate) fn replace_with(&mut self, mut other: Self) {
        std::mem::swap(&mut self.lanes, &mut other.lanes);
        (self.layout, self.ready, self.is_tainted) = (other.layout, other.ready, other.is_tainted);
        if other.is_tainted {
            std::mem::swap(&mut self.taints, &mut other.taints);
        }
    }
}

impl State {
    /// The array's rows, among lanes that are stored with the border.
    #[inline]
    pub(crate) fn array_rows<'a>(&self, lanes: &'a [i32]) -> impl Iterator<Item = &'a [i32]> {
        let (size, span) = (self.config.size, self.config.span());
        lanes[self.config.border * (span + 1)..]
            .chunks(span)
            .take(size)
            .map(move |row| &row[..size])
    }

    fn crop(&self, lanes: &[i32]) -> Lanes {
        let mut cropped = self.host.take_lanes();
        for (to, from) in cropped.chunks_mut(self.config.size).zip(self.array_rows(lanes)) {
            to.copy_from_slice(from);
        }
        cropped
    }

    pub(super) fn repeat(&self, value: i32, layout: Layout) -> LaneView<'_> {
        let mut lanes = self.host.take_lanes();
        crate::host::fill(self.host.vectors(), &mut lanes[..layout.len(self)], value);
        LaneView::Copy(lanes, self)
    }
}
