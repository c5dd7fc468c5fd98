//! One word of every register file, and the one routine through which operations on them pass.

use std::{ops::Deref, rc::Rc};

use crate::{
    Class, ErrorKind,
    error::Site,
    host::Lanes,
    model::{Stamp, State},
};

/// Which cores hold a value, and how the host stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Every core holds the same, the border too. One lane.
    Uniform,
    /// Only the array: N x N lanes, row by row.
    Array,
    /// The array and its border, row by row. Says how deep the border is valid on each `Side`.
    Bordered([u8; 4]),
}

impl Layout {
    /// The cores for which both hold a value.
    #[inline]
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Uniform, layout) | (layout, Self::Uniform) => layout,
            (Self::Bordered(a), Self::Bordered(b)) => {
                Self::Bordered([a[0].min(b[0]), a[1].min(b[1]), a[2].min(b[2]), a[3].min(b[3])])
            }
            _ => Self::Array,
        }
    }

    #[inline]
    pub fn len(self, state: &State) -> usize {
        match self {
            Self::Uniform => 1,
            Self::Array => state.config.cores(),
            Self::Bordered(_) => state.config.span() * state.config.span(),
        }
    }
}

pub struct Register {
    pub(crate) state: Rc<State>,
    entry: usize,
    /// `None` where the value is left out.
    pub(crate) lanes: Option<Lanes>,
    pub(crate) layout: Layout,
    /// When the flow that fills it ends.
    pub(crate) ready: Stamp,
}

impl Drop for Register {
    #[inline]
    fn drop(&mut self) {
        self.state.registers.borrow_mut().release(self.entry);
        if let Some(lanes) = self.lanes.take() {
            self.state.host.return_lanes(lanes);
        }
    }
}

/// An operand.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Immediate(i32),
    Register(&'a Register),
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
    #[inline]
    pub(crate) fn new(state: &Rc<State>, layout: Layout, known: bool, site: Site) -> Self {
        let entry = state.reserve(1, site);
        let lanes = (known && !state.failed()).then(|| state.host.take_lanes());
        Self { state: Rc::clone(state), entry, lanes, layout, ready: Stamp::default() }
    }

    pub(crate) fn uniform(state: &Rc<State>, value: Option<i32>, site: Site) -> Self {
        let mut register = Self::new(state, Layout::Uniform, value.is_some(), site);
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
        self.known_to(state, site).then(|| self.spread(Layout::Array))
    }

    #[inline]
    fn spread(&self, layout: Layout) -> Spread<'_> {
        let lanes = self.lanes.as_ref().expect("only known values are spread");
        match (self.layout, layout) {
            (Layout::Uniform, Layout::Array | Layout::Bordered(_)) => {
                self.state.repeat(lanes[0], layout)
            }
            (Layout::Bordered(_), Layout::Array) => {
                Spread::Copy(self.state.crop(lanes), &self.state)
            }
            _ => Spread::Own(lanes),
        }
    }

    /// Changes how the host stores the value to [`Layout::Array`], so it can be updated in place.
    pub(crate) fn make_array(&mut self) {
        match (self.layout, &mut self.lanes) {
            (Layout::Uniform, Some(lanes)) => {
                let value = lanes[0];
                crate::host::fill(self.state.host.vectors(), lanes, value);
            }
            (Layout::Bordered(_), Some(lanes)) => {
                let cropped = self.state.crop(lanes);
                self.state.host.return_lanes(std::mem::replace(lanes, cropped));
            }
            _ => {}
        }
        self.layout = Layout::Array;
    }

    pub(crate) fn leave_out(&mut self) {
        if let Some(lanes) = self.lanes.take() {
            self.state.host.return_lanes(lanes);
        }
    }

    /// Takes over the value of `other`, keeping this word.
    pub(crate) fn replace_with(&mut self, mut other: Self) {
        std::mem::swap(&mut self.lanes, &mut other.lanes);
        (self.layout, self.ready) = (other.layout, other.ready);
    }
}

impl State {
    fn crop(&self, lanes: &[i32]) -> Lanes {
        let config = &self.config;
        let mut cropped = self.host.take_lanes();
        let rows = lanes[config.border * (config.span() + 1)..].chunks(config.span());
        for (to, from) in cropped[..config.cores()].chunks_mut(config.size).zip(rows) {
            to.copy_from_slice(&from[..config.size]);
        }
        cropped
    }

    fn repeat(&self, value: i32, layout: Layout) -> Spread<'_> {
        let mut lanes = self.host.take_lanes();
        crate::host::fill(self.host.vectors(), &mut lanes[..layout.len(self)], value);
        Spread::Copy(lanes, self)
    }

    #[inline]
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
    /// unless an operand is left out. The last operand may reach `kernel` as one lane for all.
    #[inline(always)]
    pub(crate) fn compute<const K: usize>(
        self: &Rc<Self>,
        sources: [Source; K],
        cost: Cost,
        site: Site,
        kernel: impl FnOnce(&mut [i32], [&[i32]; K]),
    ) -> Register {
        let (mut layout, mut known, mut operands) = (Layout::Uniform, true, 0);
        for source in &sources {
            if let Source::Register(register) = source {
                self.wait(register.ready, site);
                layout = layout.meet(register.layout);
                known &= register.known_to(self, site);
                operands += 1;
            }
        }
        let mut result = Register::new(self, layout, known, site);
        self.pay(cost, operands, site);
        if let Some(out) = &mut result.lanes {
            let len = layout.len(self);
            let spreads: [Spread; K] = std::array::from_fn(|index| {
                let may_be_single = index == K - 1 || len == 1;
                match &sources[index] {
                    Source::Immediate(value) if may_be_single => {
                        Spread::Own(std::slice::from_ref(value))
                    }
                    Source::Immediate(value) => self.repeat(*value, layout),
                    Source::Register(Register {
                        layout: Layout::Uniform,
                        lanes: Some(lanes),
                        ..
                    }) if may_be_single => Spread::Own(&lanes[..1]),
                    Source::Register(register) => register.spread(layout),
                }
            });
            kernel(&mut out[..len], spreads.each_ref().map(|lanes| &lanes[..len.min(lanes.len())]));
        }
        result
    }
}
