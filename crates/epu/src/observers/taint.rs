//! Taint tracking: follows values that nobody wrote through the register files.
//!
//! A lane's taint is 0 if its value was written, and otherwise is the tag of its origin. Only values
//! with a tainted lane carry taints, and nothing here runs until the first such value appears.

use corefield_observe::check::Use;

use crate::{
    error::Line,
    host::{Binary, Ternary},
    model::State,
    value::{Form, Layout, Register, Source},
};

/// Which operation made a value, for those whose result may not depend on every operand.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    All,
    Binary(Binary),
    Ternary(Ternary),
}

impl Rule {
    /// The taint of a result, from the value and the taint of each operand.
    fn apply(self, operands: &[(i32, i32)]) -> i32 {
        const ZERO: (i32, i32) = (0, 0);
        const ONES: (i32, i32) = (-1, 0);
        match (self, operands) {
            (Self::Binary(Binary::And | Binary::Multiply(_)), [ZERO, _] | [_, ZERO])
            | (Self::Binary(Binary::Or), [ONES, _] | [_, ONES])
            | (Self::Binary(Binary::AndNot), [ONES, _] | [_, ZERO])
            | (Self::Ternary(Ternary::MultiplyShift(_)), [ZERO, ..] | [_, ZERO, _]) => 0,
            (Self::Ternary(Ternary::Select), [ONES, (_, taint), _] | [ZERO, _, (_, taint)])
            | (
                Self::Ternary(Ternary::MultiplyAdd),
                [(_, taint), ZERO, _] | [(_, taint), _, ZERO],
            ) => *taint,
            _ => operands.iter().map(|&(_, taint)| taint).max().unwrap_or(0),
        }
    }
}

impl Register {
    /// The taints of a value that has some, stored as its lanes are.
    #[inline]
    pub(crate) fn taints(&self) -> Option<&[i32]> {
        (self.is_tainted && self.lanes.is_some()).then_some(&self.taints[..])
    }

    /// The same for the array alone, core by core.
    #[inline]
    pub(crate) fn array_taints(&self) -> Option<Vec<i32>> {
        self.taints().map(|taints| self.state.restack(taints, self.layout, Layout::ARRAY))
    }

    /// Gives the value the taints that `fill` puts in lanes of zeros.
    #[cold]
    pub(crate) fn set_taints(&mut self, fill: impl FnOnce(&mut [i32])) {
        let len = self.layout.len(&self.state);
        self.taints.clear();
        self.taints.resize(len, 0);
        fill(&mut self.taints);
        self.is_tainted = self.taints.iter().fold(0, |any, taint| any | taint) != 0;
        self.state.has_taints.set(self.state.has_taints.get() || self.is_tainted);
    }

    /// As [`set_taints`](Self::set_taints), for taints that `site` has just read from OCM.
    #[cold]
    pub(crate) fn read_taints(&mut self, site: Line, fill: impl FnOnce(&mut [i32])) {
        let state = std::rc::Rc::clone(&self.state);
        self.set_taints(fill);
        if self.is_tainted {
            state.note_read(&mut self.taints, site);
        }
    }
}

impl State {
    /// Replaces taints that come straight from an allocation by ones that also name this read.
    pub(crate) fn note_read(&self, taints: &mut [i32], site: Line) {
        let mut last = (0, 0);
        for taint in taints.iter_mut().filter(|taint| **taint != 0) {
            if *taint != last.0 {
                last = (*taint, self.taint_of_read(*taint, site));
            }
            *taint = last.1;
        }
    }

    /// Lanes that are stored as `from` says, stored as `to` says.
    pub(crate) fn restack(&self, lanes: &[i32], from: Layout, to: Layout) -> Vec<i32> {
        match (from.form(), to.form()) {
            (Form::Uniform, _) => vec![lanes[0]; to.len(self)],
            (Form::Bordered, Form::Array) => self.array_rows(lanes).flatten().copied().collect(),
            _ => lanes[..to.len(self)].to_vec(),
        }
    }

    /// Taints the lanes of `result` that depend on tainted lanes of its operands.
    #[cold]
    pub(crate) fn pass_taints(&self, rule: Rule, sources: &[Source], result: &mut Register) {
        let is_tainted = |source: &Source| source.register.is_some_and(|own| own.is_tainted);
        if !sources.iter().any(is_tainted) {
            return;
        }
        let (layout, len) = (result.layout, result.layout.len(self));
        let operand = |source: &Source| match source.register {
            None => (vec![source.immediate; len], None),
            Some(own) => (
                self.restack(own.lanes.as_deref().unwrap_or_default(), own.layout, layout),
                own.taints().map(|taints| self.restack(taints, own.layout, layout)),
            ),
        };
        let operands: Vec<_> = sources.iter().map(operand).collect();
        result.set_taints(|taints| {
            let mut lane = [(0, 0); 4];
            for (at, taint) in taints.iter_mut().enumerate() {
                for (to, (values, taints)) in lane.iter_mut().zip(&operands) {
                    *to = (values[at], taints.as_ref().map_or(0, |taints| taints[at]));
                }
                *taint = rule.apply(&lane[..operands.len()]);
            }
        });
    }

    /// Reports `value` if it is tainted in an active core, since it is about to decide something.
    #[inline]
    pub(crate) fn expect_written(&self, value: &Register, purpose: Use, site: Line) {
        if value.is_tainted {
            self.report_tainted(value, purpose, site);
        }
    }

    #[cold]
    fn report_tainted(&self, value: &Register, purpose: Use, site: Line) {
        let Some(taints) = value.array_taints() else { return };
        let tainted = self.with_active(site, |active| {
            let matters =
                |&core: &usize| taints[core] != 0 && active.is_none_or(|on| on[core] != 0);
            (0..taints.len()).filter(matters).collect::<Vec<_>>()
        });
        let (Some(cores @ [first, ..]), Some(mut checker)) =
            (tainted.as_deref(), self.observers.checker())
        else {
            return;
        };
        checker.report(site, taints[*first], |checker| {
            let user = self.side(&self.core_name(*first), "", site);
            let report = checker.unwritten(taints[*first], purpose, user);
            report.note(format!("this is so in {} of the {} cores", cores.len(), taints.len()))
        });
    }
}
