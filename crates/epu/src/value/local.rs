//! Stretches of the register file that each core indexes for itself.

use std::{marker::PhantomData, rc::Rc};

use corefield_observe::check::Use;

use super::{Cost, Layout, Operand, Register, Source, Var};
use crate::{
    Class, Element, Epu, Error, ErrorKind, Ocm, Result, error::Line, model::State, observers::Rule,
};

/// Some words of every register file, held until this is dropped.
pub(crate) struct Words {
    pub state: Rc<State>,
    entry: usize,
}

impl Words {
    pub fn reserve(state: &Rc<State>, count: usize, site: Line) -> Result<Self> {
        let words = Self { entry: state.reserve(count, site), state: Rc::clone(state) };
        state.check().map(|()| words)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        self.state.registers.borrow_mut().release(self.entry);
    }
}

/// A look-up table, of which every core holds a packed copy.
pub struct Table<T> {
    words: Words,
    entries: Option<Vec<i32>>,
    /// Which of them nobody wrote, if the checker knows of any.
    taints: Option<Vec<i32>>,
    marker: PhantomData<T>,
}

/// An array of which every core holds its own, one element to a word.
pub struct LocalArray<T = i32> {
    words: Words,
    len: usize,
    /// `len` elements for each core in turn.
    elements: Option<Vec<i32>>,
    /// Which of them nobody wrote, once the checker knows of any.
    taints: Option<Vec<i32>>,
    marker: PhantomData<T>,
}

impl Epu {
    /// Broadcasts the elements of `entries` into every register file, as a table.
    #[track_caller]
    pub fn table<T: Element>(&self, entries: &Ocm<T>) -> Result<Table<T>> {
        if entries.is_empty() {
            return Err(Error::argument("a table needs at least one entry"));
        }
        let (state, site) = (&self.state, Line::caller());
        let count = (entries.len() * size_of::<T>()).div_ceil(4);
        let words = Words::reserve(state, count, site)?;
        let known = state.broadcast_whole(&entries.handle, site)?;
        state.count_moves(0, count);
        let values = known.then(|| entries.peek()).transpose()?;
        let mut taints = entries.handle.view_taints();
        taints.iter_mut().for_each(|taints| state.note_read(taints, site));
        let entries = values.map(|values| values.into_iter().map(T::to_bits).collect());
        Ok(Table { words, entries, taints, marker: PhantomData })
    }

    /// `len` elements in every core, each set to `value`.
    #[track_caller]
    pub fn local_array<T: Element>(&self, len: usize, value: T) -> Result<LocalArray<T>> {
        let (state, site) = (&self.state, Line::caller());
        let words = Words::reserve(state, len, site)?;
        state.charge(Class::Compute, len as u64 * state.config.alu_cycles, site);
        state.count_moves(0, len);
        let elements = Some(vec![value.to_bits(); len * state.config.cores()]);
        Ok(LocalArray { words, len, elements, taints: None, marker: PhantomData })
    }
}

impl<T: Element> Table<T> {
    /// The entry at each core's `index`, which is clamped to the table.
    #[track_caller]
    pub fn lookup(&self, index: &Var) -> Var<T> {
        let (state, entries) = (&self.words.state, self.entries.as_deref().unwrap_or(&[0]));
        state.count_moves(0, 1);
        let last = entries.len() as i32 - 1;
        let mut found =
            state.compute([index.source()], Rule::All, Cost::Alu, Line::caller(), |out, [at]| {
                out.iter_mut()
                    .zip(at)
                    .for_each(|(out, &at)| *out = entries[at.clamp(0, last) as usize]);
            });
        if self.entries.is_none() {
            found.leave_out();
        } else if let (Some(table), Some(indices)) = (&self.taints, &index.register.lanes) {
            let own = index.register.taints();
            found.set_taints(|taints| {
                for (lane, taint) in taints.iter_mut().enumerate() {
                    let of_entry = table[indices[lane].clamp(0, last) as usize];
                    *taint = of_entry.max(own.map_or(0, |own| own[lane]));
                }
            });
        }
        Var::new(found)
    }
}

impl<T: Element> LocalArray<T> {
    /// The element at each core's `index`. An active core's index must be within the array.
    #[track_caller]
    pub fn get(&self, index: impl Operand<i32>) -> Var<T> {
        let (state, site) = (&self.words.state, Line::caller());
        let index = self.take_operand(index.source(), Cost::Alu, site);
        let mut found = Register::new(state, Layout::ARRAY, self.elements.is_some(), site);
        let mut known = false;
        if let (Some(lanes), Some(elements)) = (&mut found.lanes, &self.elements) {
            lanes.fill(0);
            known = visit(state, self.len, &index, site, |core, at| lanes[core] = elements[at]);
        }
        if !known {
            found.leave_out();
        } else if let Some(taints) = &self.taints {
            found.set_taints(|to| {
                _ = visit(state, self.len, &index, site, |core, at| to[core] = taints[at])
            });
        }
        Var::new(found)
    }

    /// Stores `value` at each active core's `index`, which must be within the array.
    #[track_caller]
    pub fn set(&mut self, index: impl Operand<i32>, value: impl Operand<T>) {
        let site = Line::caller();
        let value = self.take_operand(value.source(), Cost::Included, site);
        let index = self.take_operand(index.source(), Cost::Alu, site);
        let state = &self.words.state;
        let known = match (&mut self.elements, value.in_array(state, site)) {
            (Some(elements), Some(lanes)) => {
                visit(state, self.len, &index, site, |core, at| elements[at] = lanes[core])
            }
            _ => false,
        };
        if !known {
            self.elements = None;
        } else if value.is_tainted || self.taints.is_some() {
            let taints =
                self.taints.get_or_insert_with(|| vec![0; self.len * state.config.cores()]);
            let from = value.array_taints();
            visit(state, self.len, &index, site, |core, at| {
                taints[at] = from.as_ref().map_or(0, |from| from[core]);
            });
        }
    }

    fn take_operand(&self, source: Source, cost: Cost, site: Line) -> Register {
        let state = &self.words.state;
        state.count_moves(0, usize::from(matches!(cost, Cost::Alu)));
        state.compute([source], Rule::All, cost, site, |out, [lanes]| out.copy_from_slice(lanes))
    }
}

/// Calls `access` with each active core and the place of its element. False if that is unknown.
fn visit(
    state: &State,
    len: usize,
    index: &Register,
    site: Line,
    mut access: impl FnMut(usize, usize),
) -> bool {
    state.expect_written(index, Use::Address, site);
    let Some(indices) = index.in_array(state, site) else { return false };
    let all = state.with_active(site, |active| {
        for core in (0..state.config.cores()).filter(|&core| active.is_none_or(|on| on[core] != 0))
        {
            match usize::try_from(indices[core]) {
                Ok(at) if at < len => access(core, core * len + at),
                _ => {
                    return Err(state.out_of_bounds(core, indices[core], len, "local array", site));
                }
            }
        }
        Ok(())
    });
    matches!(all, Some(Ok(())))
}

impl State {
    #[cold]
    pub(crate) fn out_of_bounds(
        &self,
        core: usize,
        at: i32,
        len: usize,
        of: &str,
        site: Line,
    ) -> Error {
        let (row, col) = (core / self.config.size, core % self.config.size);
        let problem = format!(
            "the core at row {row}, column {col} asked for element {at} of a {of} of {len}; clamp \
             the index, or switch idle cores off with `when`"
        );
        self.fail(site, ErrorKind::OutOfBounds, problem)
    }
}
