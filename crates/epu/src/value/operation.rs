//! The one routine through which operations on registers pass.

use std::rc::Rc;

use super::{Layout, Register, Source, register::LaneView};
use crate::{
    Class,
    error::Line,
    model::{Config, State},
    observers::Rule,
};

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

impl Cost {
    /// The class and the cycles of each, in order.
    pub(crate) fn prices(config: &Config) -> [(Class, u64); 5] {
        [
            (Class::Compute, config.alu_cycles),
            (Class::Compute, 2 * config.alu_cycles),
            (Class::Compute, config.iterative_cycles),
            (Class::Predication, config.mask_cycles),
            (Class::Compute, 0),
        ]
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn pay(&self, cost: Cost, operands: usize, site: Line) {
        if matches!(cost, Cost::Included) {
            return self.count_moves(1, 0);
        }
        let (class, cycles) = self.prices[cost as usize];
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
        site: Line,
        kernel: impl FnOnce(&mut [i32], [&[i32]; K]),
    ) -> Register {
        let registers = sources.iter().filter_map(|source| source.register);
        let layout = registers.fold(Layout::UNIFORM, |layout, own| layout.meet(own.layout));
        let Some((lanes, operands)) = self.direct_lanes(&sources, layout) else {
            return self.compute_slowly(sources, layout, rule, cost, site, kernel);
        };
        let mut result = Register::new(self, layout, true, site);
        self.pay(cost, operands, site);
        if let Some(out) = &mut result.lanes {
            kernel(&mut out[..layout.len(self)], lanes);
            if self.has_taints.get() {
                self.pass_taints(rule, &{ sources }, &mut result);
            }
        }
        result
    }

    /// The operands' lanes and how many are registers, if all are this chip's, have arrived and
    /// need no conversion for a result with `layout`. That is nearly always so.
    #[inline(always)]
    fn direct_lanes<'a, const K: usize>(
        &self,
        sources: &'a [Source; K],
        layout: Layout,
    ) -> Option<([&'a [i32]; K], usize)> {
        let (mut lanes, mut operands, mut after_single): ([&[i32]; K], _, _) = ([&[]; K], 0, false);
        let len = layout.len(self);
        for (index, source) in sources.iter().enumerate() {
            let (own, all) = match source.register {
                None => (Layout::UNIFORM, std::slice::from_ref(&source.immediate)),
                Some(own) if own.ready.at > self.now() || !std::ptr::eq(&*own.state, self) => {
                    return None;
                }
                Some(own) => (own.layout, own.lanes.as_deref()?),
            };
            operands += usize::from(source.register.is_some());
            if own.has_form_of(layout) && !after_single {
                lanes[index] = all.get(..len)?;
            } else if own == Layout::UNIFORM && (index == K - 1 || (K == 3 && index == 1)) {
                (lanes[index], after_single) = (all.get(..1)?, true);
            } else {
                return None;
            }
        }
        Some((lanes, operands))
    }

    #[inline(never)]
    fn compute_slowly<const K: usize>(
        self: &Rc<Self>,
        sources: [Source; K],
        layout: Layout,
        rule: Rule,
        cost: Cost,
        site: Line,
        kernel: impl FnOnce(&mut [i32], [&[i32]; K]),
    ) -> Register {
        let (mut known, mut operands) = (true, 0);
        for source in &sources {
            if let Some(register) = source.register {
                self.wait(register.ready, site);
                known &= register.known_to(self, site);
                operands += 1;
            }
        }
        let mut result = Register::new(self, layout, known, site);
        self.pay(cost, operands, site);
        let Some(out) = &mut result.lanes else { return result };
        let out = &mut out[..layout.len(self)];
        match self.direct_lanes(&sources, layout) {
            Some((lanes, _)) => kernel(out, lanes),
            None => self.convert_and_run(&sources, layout, |lanes| kernel(out, lanes)),
        }
        if self.has_taints.get() {
            self.pass_taints(rule, &sources, &mut result);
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
        let views: [LaneView; K] = std::array::from_fn(|index| match sources[index].register {
            None => self.repeat(sources[index].immediate, layout),
            Some(register) => register.lanes_in(layout),
        });
        kernel(views.each_ref().map(|lanes| &lanes[..layout.len(self)]));
    }
}
