//! One word of every register file, and the one routine through which operations on them pass.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    rc::Rc,
};

use super::{Form, Layout};
use crate::{
    Class, ErrorKind,
    error::Site,
    host::Lanes,
    model::{Stamp, State},
    watch::Rule,
};

/// Just two pointers, since kernels move values about constantly.
pub struct Register {
    pub(crate) state: Rc<State>,
    word: ManuallyDrop<Box<Word>>,
}

/// What a [`Register`] holds. The register file keeps spare ones, with their lanes, for reuse.
pub struct Word {
    pub(crate) entry: usize,
    /// `None` where the value is left out.
    pub(crate) lanes: Option<Lanes>,
    pub(crate) layout: Layout,
    /// When the flow that fills it ends.
    pub(crate) ready: Stamp,
    /// Whether the checker has found a lane that nobody wrote. `marks` then says which.
    pub(crate) is_marked: bool,
    pub(crate) marks: Vec<i32>,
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

/// What an operation is charged.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    Alu,
    /// An ALU operation on two words.
    WideAlu,
    Iterative,
    Mask,
    /// Nothing: a further result of an operation that has been charged.
    Included,
}

/// A value's lanes in the layout that an operation needs: its own, or a converted copy.
pub(crate) enum Spread<'a> {
    Own(&'a [i32]),
    Copy(Lanes, &'a State),
}

impl Deref for Spread<'_> {
    type Target = [i32];

    #[inline]
    fn deref(&self) -> &[i32] {
        match self {
            Self::Own(lanes) => lanes,
            Self::Copy(lanes, _) => lanes,
        }
    }
}

impl Drop for Spread<'_> {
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
    pub(crate) fn new(state: &Rc<State>, layout: Layout, known: bool, site: Site) -> Self {
        let word = ManuallyDrop::new(state.reserve_word(site));
        let mut register = Self { state: Rc::clone(state), word };
        (register.layout, register.ready, register.is_marked) = (layout, Stamp::default(), false);
        match (known && !state.failed(), register.lanes.is_some()) {
            (true, false) => register.lanes = Some(state.host.take_lanes()),
            (false, true) => register.leave_out(),
            _ => {}
        }
        register
    }

    pub(crate) fn uniform(state: &Rc<State>, value: Option<i32>, site: Site) -> Self {
        let mut register = Self::new(state, Layout::UNIFORM, value.is_some(), site);
        if let (Some(lanes), Some(value)) = (&mut register.lanes, value) {
            lanes[0] = value;
        }
        register
    }

    /// Whether the value is there and is `state`'s. Another chip's value is a fault.
    #[inline]
    pub(crate) fn known_to(&self, state: &State, site: Site) -> bool {
        if !std::ptr::eq(&*self.state, state) {
            state.fail(site, ErrorKind::Argument, "this value belongs to another chip");
            return false;
        }
        self.lanes.is_some()
    }

    /// The lanes of the array alone, unless they are left out.
    #[inline]
    pub(crate) fn in_array(&self, state: &State, site: Site) -> Option<Spread<'_>> {
        self.known_to(state, site).then(|| self.spread(Layout::ARRAY))
    }

    #[inline]
    fn spread(&self, layout: Layout) -> Spread<'_> {
        let lanes = self.lanes.as_ref().expect("only known values are spread");
        match (self.layout.form(), layout.form()) {
            (Form::Uniform, Form::Array | Form::Bordered) => self.state.repeat(lanes[0], layout),
            (Form::Bordered, Form::Array) => Spread::Copy(self.state.crop(lanes), &self.state),
            _ => Spread::Own(lanes),
        }
    }

    /// Changes how the host stores the value to [`Form::Array`], so it can be updated in place.
    pub(crate) fn make_array(&mut self) {
        if let Some(marks) = self.array_marks() {
            self.marks = marks;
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
        (self.layout, self.ready, self.is_marked) = (other.layout, other.ready, other.is_marked);
        if other.is_marked {
            std::mem::swap(&mut self.marks, &mut other.marks);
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

    fn repeat(&self, value: i32, layout: Layout) -> Spread<'_> {
        let mut lanes = self.host.take_lanes();
        crate::host::fill(self.host.vectors(), &mut lanes[..layout.len(self)], value);
        Spread::Copy(lanes, self)
    }

    #[inline(always)]
    pub(crate) fn pay(&self, cost: Cost, operands: usize, site: Site) {
        let config = &self.config;
        let (class, cycles) = match cost {
            Cost::Alu => (Class::Compute, config.alu_cycles),
            Cost::WideAlu => (Class::Compute, 2 * config.alu_cycles),
            Cost::Iterative => (Class::Compute, config.iterative_cycles),
            Cost::Mask => (Class::Predication, config.mask_cycles),
            Cost::Included => return self.count_moves(1, 0),
        };
        self.count_moves(operands + 1, 0);
        self.charge(class, cycles, site);
    }

    /// Runs one operation: waits for its operands, charges it, and has `kernel` fill the result
    /// unless an operand is left out. The last operand may reach `kernel` as one lane for all, and
    /// so may the last two of three.
    #[inline(always)]
    pub(crate) fn compute<const K: usize>(
        self: &Rc<Self>,
        sources: [Source; K],
        rule: Rule,
        cost: Cost,
        site: Site,
        kernel: impl FnOnce(&mut [i32], [&[i32]; K]),
    ) -> Register {
        let (mut layout, mut known, mut operands) = (Layout::UNIFORM, true, 0);
        for source in &sources {
            if let Some(register) = source.register {
                self.wait(register.ready, site);
                layout = layout.meet(register.layout);
                known &= register.known_to(self, site);
                operands += 1;
            }
        }
        let mut result = Register::new(self, layout, known, site);
        self.pay(cost, operands, site);
        let Some(out) = &mut result.lanes else { return result };
        let out = &mut out[..layout.len(self)];
        // Mostly the operands are stored as the result is, and need no conversion.
        let (mut lanes, mut direct): ([&[i32]; K], _) = ([&[]; K], true);
        let mut after_single = false;
        for (index, source) in sources.iter().enumerate() {
            let form;
            (form, lanes[index]) = match source.register {
                None => (Form::Uniform, std::slice::from_ref(&source.immediate)),
                Some(register) => {
                    let own = register.lanes.as_deref().unwrap_or_default();
                    (register.layout.form(), &own[..register.layout.len(self)])
                }
            };
            let single = form == Form::Uniform;
            let may_be_single = index == K - 1 || (K == 3 && index == 1);
            direct &= if single {
                may_be_single || form == layout.form()
            } else {
                form == layout.form() && !after_single
            };
            after_single = single;
        }
        if direct {
            kernel(out, lanes);
        } else {
            self.convert_and_run(&sources, layout, |lanes| kernel(out, lanes));
        }
        if self.has_marks.get() {
            self.pass_marks(rule, &{ sources }, &mut result);
        }
        result
    }

    #[inline(never)]
    fn convert_and_run<const K: usize>(
        &self,
        sources: &[Source; K],
        layout: Layout,
        kernel: impl FnOnce([&[i32]; K]),
    ) {
        let spreads: [Spread; K] = std::array::from_fn(|index| match sources[index].register {
            None => self.repeat(sources[index].immediate, layout),
            Some(register) => register.spread(layout),
        });
        kernel(spreads.each_ref().map(|lanes| &lanes[..layout.len(self)]));
    }
}
