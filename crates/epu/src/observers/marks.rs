//! Taint tracking: follows values that nobody wrote through the register files.
//!
//! A lane's mark is 0 if its value was written, and otherwise is the tag of its origin. Only values that
//! have a marked lane carry marks, and nothing here runs until the first such value appears.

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
    /// The mark of a result, from the value and the mark of each operand.
    fn apply(self, operands: &[(i32, i32)]) -> i32 {
        const ZERO: (i32, i32) = (0, 0);
        const ONES: (i32, i32) = (-1, 0);
        match (self, operands) {
            (Self::Binary(Binary::And | Binary::Multiply(_)), [ZERO, _] | [_, ZERO])
            | (Self::Binary(Binary::Or), [ONES, _] | [_, ONES])
            | (Self::Binary(Binary::AndNot), [ONES, _] | [_, ZERO])
            | (Self::Ternary(Ternary::MultiplyShift(_)), [ZERO, ..] | [_, ZERO, _]) => 0,
            (Self::Ternary(Ternary::Select), [ONES, (_, mark), _] | [ZERO, _, (_, mark)])
            | (Self::Ternary(Ternary::MultiplyAdd), [(_, mark), ZERO, _] | [(_, mark), _, ZERO]) => {
                *mark
            }
            _ => operands.iter().map(|&(_, mark)| mark).max().unwrap_or(0),
        }
    }
}

impl Register {
    /// The marks of a value that has some, stored as its lanes are.
    #[inline]
    pub(crate) fn marks(&self) -> Option<&[i32]> {
        (self.is_marked && self.lanes.is_some()).then_some(&self.marks[..])
    }

    /// The same for the array alone, core by core.
    #[inline]
    pub(crate) fn array_marks(&self) -> Option<Vec<i32>> {
        self.marks().map(|marks| self.state.restack(marks, self.layout, Layout::ARRAY))
    }

    /// Gives the value the marks that `fill` puts in lanes of zeros.
    #[cold]
    pub(crate) fn set_marks(&mut self, fill: impl FnOnce(&mut [i32])) {
        let len = self.layout.len(&self.state);
        self.marks.clear();
        self.marks.resize(len, 0);
        fill(&mut self.marks);
        self.is_marked = self.marks.iter().fold(0, |any, mark| any | mark) != 0;
        self.state.has_marks.set(self.state.has_marks.get() || self.is_marked);
    }

    /// As [`set_marks`](Self::set_marks), for marks that `site` has just read from OCM.
    #[cold]
    pub(crate) fn read_marks(&mut self, site: Line, fill: impl FnOnce(&mut [i32])) {
        let state = std::rc::Rc::clone(&self.state);
        self.set_marks(fill);
        if self.is_marked {
            state.note_read(&mut self.marks, site);
        }
    }
}

impl State {
    /// Replaces marks that come straight from an allocation by ones that also name this read.
    pub(crate) fn note_read(&self, marks: &mut [i32], site: Line) {
        let mut last = (0, 0);
        for mark in marks.iter_mut().filter(|mark| **mark != 0) {
            if *mark != last.0 {
                last = (*mark, self.mark_of_read(*mark, site));
            }
            *mark = last.1;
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

    /// Marks the lanes of `result` that depend on marked lanes of its operands.
    #[cold]
    pub(crate) fn pass_marks(&self, rule: Rule, sources: &[Source], result: &mut Register) {
        let is_marked = |source: &Source| source.register.is_some_and(|own| own.is_marked);
        if !sources.iter().any(is_marked) {
            return;
        }
        let (layout, len) = (result.layout, result.layout.len(self));
        let operand = |source: &Source| match source.register {
            None => (vec![source.immediate; len], None),
            Some(own) => (
                self.restack(own.lanes.as_deref().unwrap_or_default(), own.layout, layout),
                own.marks().map(|marks| self.restack(marks, own.layout, layout)),
            ),
        };
        let operands: Vec<_> = sources.iter().map(operand).collect();
        result.set_marks(|marks| {
            let mut lane = [(0, 0); 4];
            for (at, mark) in marks.iter_mut().enumerate() {
                for (to, (values, marks)) in lane.iter_mut().zip(&operands) {
                    *to = (values[at], marks.as_ref().map_or(0, |marks| marks[at]));
                }
                *mark = rule.apply(&lane[..operands.len()]);
            }
        });
    }

    /// Reports `value` if it is marked in an active core, since it is about to decide something.
    #[inline]
    pub(crate) fn expect_written(&self, value: &Register, purpose: Use, site: Line) {
        if value.is_marked {
            self.report_marked(value, purpose, site);
        }
    }

    #[cold]
    fn report_marked(&self, value: &Register, purpose: Use, site: Line) {
        let Some(marks) = value.array_marks() else { return };
        let marked = self.with_active(site, |active| {
            let matters = |&core: &usize| marks[core] != 0 && active.is_none_or(|on| on[core] != 0);
            (0..marks.len()).filter(matters).collect::<Vec<_>>()
        });
        let (Some(cores @ [first, ..]), Some(mut checker)) =
            (marked.as_deref(), self.observers.checker())
        else {
            return;
        };
        checker.report(site, marks[*first], |checker| {
            let user = self.side(&self.core_name(*first), "", site);
            let report = checker.unwritten(marks[*first], purpose, user);
            report.note(format!("this is so in {} of the {} cores", cores.len(), marks.len()))
        });
    }
}
