//! Softmax, attention and normalisation, a block of lines at a time.
//!
//! These make several passes over a tensor, and each pass needs only one *line* of it: the
//! elements that one sum takes in. A *chain* is the steps around such a sum that all keep to the
//! same lines. Where its tensors would otherwise cross DDR between the steps, all the steps run on
//! one block of lines before the next block, and only that block of each tensor exists, in OCM.
//!
//! Chains are found from what the steps read and write, so no spelling of an operation is special.
//! Each step computes what it would have computed anyway, so no bit of a result changes.

mod cut;
mod find;
mod homes;

use std::{collections::HashMap, ops::Range};

use corefield_epu::{Result, kernels::pipeline};
use cut::{Block, Cut, Link, boxes};
pub(super) use find::{Chain, find};
use homes::Homes;

use super::{Runner, map::map, memory::Held, product::Operands};
use crate::{
    graph::MatMul,
    plan::{ArrayStep, BufferId, Geometry, Map, Product, Scaling, Taps},
    view::View,
};

/// A chain that goes by blocks. Its steps wait for the last of them, because other steps that lie
/// among them make what they read.
pub(super) struct Waiting<'a> {
    chain: Chain<'a>,
    /// The buffers that exist whole.
    wholes: HashMap<BufferId, Held>,
}

impl<'a> Runner<'a> {
    /// Takes the present step if it belongs to a chain that goes by blocks, and says whether it
    /// did. The chain runs at its last step.
    pub(super) fn joins_chain(&mut self) -> Result<bool> {
        if let Some(chain) = self.chains.pop_front_if(|chain| chain.links[0].step == self.step) {
            self.placement.fetch_constants(self.step)?;
            if homes::gains_from_blocks(&chain, &self.placement) {
                self.waiting = Some(Waiting { chain, wholes: HashMap::new() });
            }
        }
        let Some(Waiting { chain, wholes }) = &mut self.waiting else { return Ok(false) };
        let Some(link) = chain.links.iter().find(|link| link.step == self.step) else {
            return Ok(false);
        };
        if chain.tensor(link.work.writes()).is_internal {
            self.placement.fetch_constants(self.step)?;
        } else {
            self.placement.prepare(self.step)?;
        }
        for own in link.uses.iter().filter(|own| !chain.tensor(own.buffer).is_internal) {
            wholes.insert(own.buffer, self.placement.get(own.buffer));
        }
        let (layer, is_last) = (link.layer, chain.last_step() == self.step);
        if let Some(waiting) = self.waiting.take_if(|_| is_last) {
            self.settle(layer);
            self.run_chain(waiting)?;
        }
        Ok(true)
    }

    fn run_chain(&mut self, Waiting { chain, wholes }: Waiting<'a>) -> Result<()> {
        let homes = Homes::allocate(self.epu, &chain, wholes)?;
        let runner = std::cell::RefCell::new(&mut *self);
        let request = |block: &Block| {
            for tensor in &chain.tensors {
                if homes.load(tensor, block)? {
                    runner.borrow_mut().settle(tensor.first_layer);
                }
            }
            Ok(())
        };
        pipeline(chain.blocks(homes.lines), request, |block, ()| {
            let mut runner = runner.borrow_mut();
            for link in &chain.links {
                let written = chain.tensor(link.work.writes());
                runner.epu.enter_layer(link.layer);
                if written.writers.start == link.step {
                    homes.open(written, link.layer)?;
                }
                match (link.work, &link.cut) {
                    (ArrayStep::Map(own), Cut::Map { views, axes }) => {
                        runner.map_block(own, (views, *axes), &homes, &block)?;
                    }
                    (ArrayStep::Product(own), &Cut::Product(whole)) => {
                        runner.product_block(link, own, whole, &homes, &block)?;
                    }
                    _ => unreachable!("a link's cut is of its step's kind"),
                }
                if written.writers.end == link.step + 1 {
                    homes.store(written, &block)?;
                    if runner.inspect && written.is_internal && runner.is_result(link) {
                        let whole =
                            runner.results.entry(link.layer).or_insert_with(|| written.zeros());
                        homes.peek_into(written, &block, whole)?;
                    }
                }
                runner.settle(link.layer);
            }
            Ok(())
        })?;
        for link in &chain.links {
            match (self.is_result(link), homes.whole(link.work.writes())) {
                (true, Some(whole)) => self.note_result(link.layer, whole)?,
                (true, None) => self.layers[link.layer].stays_on_chip = homes.is_on_chip,
                (false, _) => {}
            }
        }
        Ok(())
    }

    fn is_result(&self, link: &Link) -> bool {
        self.plan.layers[link.layer].stored.buffer == link.work.writes()
    }

    fn map_block(
        &self,
        step: &Map,
        (views, [outer, inner]): (&[View], [usize; 2]),
        homes: &Homes,
        block: &Block,
    ) -> Result<()> {
        let dims = &views[0].dims;
        let tables = step.program.table_buffer.and_then(|buffer| homes.whole(buffer));
        let taps = step.taps.as_ref().map(|taps| Taps {
            offsets: homes.address(step.inputs[0].buffer, block, &taps.offsets),
            ..taps.clone()
        });
        for before in boxes(&dims[..outer], block.outer.clone()) {
            for after in boxes(&dims[inner..], block.inner.clone()) {
                let ranges = || (0..).zip(&before).chain((inner..).zip(&after));
                let accesses = step.inputs.iter().chain([&step.output]).zip(views);
                let operands = accesses.map(|(access, view)| {
                    let narrow = |view: View, (axis, range): (usize, &Range<usize>)| {
                        view.slice(axis, range.start, range.len(), 1)
                    };
                    homes.operand(access.buffer, block, ranges().fold(view.clone(), narrow))
                });
                let mut inputs: Vec<_> = operands.collect();
                let output = inputs.pop().expect("the output is the last operand");
                map(self.epu, inputs, taps.as_ref(), (&step.program, tables), output)?;
            }
        }
        Ok(())
    }

    fn product_block(
        &mut self,
        link: &Link,
        step: &Product,
        whole: MatMul,
        homes: &Homes,
        block: &Block,
    ) -> Result<()> {
        // Lines are the rows of all matrices in turn, or else the columns of each.
        let by_rows = homes.frame.inner == 1;
        let parts = if by_rows {
            boxes(&[whole.batch, whole.rows], block.outer.clone())
        } else {
            vec![vec![block.outer.clone(), 0..whole.rows]]
        };
        for part in parts {
            let (matrices, rows) = (part[0].clone(), part[1].clone());
            let columns = if by_rows { 0..whole.columns } else { block.inner.clone() };
            let first = matrices.start * whole.rows + rows.start;
            let outer =
                if by_rows { first..first + matrices.len() * rows.len() } else { matrices.clone() };
            let lines = |buffer| homes.lines_of(buffer, block, outer.clone());
            let entire = |buffer| homes.whole(buffer).expect("it is not cut into lines").clone();
            let (depth, mut operands) =
                (whole.depth, Operands::of(step, |buffer| homes.any(buffer, block)));
            operands.output = lines(step.output)?;
            operands.residual = step.residual.map(lines).transpose()?;
            operands.data = match by_rows {
                true => lines(step.data)?,
                false => homes.matrices(step.data, [whole.batch, whole.rows, depth], &matrices)?,
            };
            operands.weights = match (by_rows, whole.transposed) {
                (false, false) => lines(step.weights)?,
                (false, true) => entire(step.weights).region(
                    [whole.batch, whole.columns, depth],
                    [&matrices, &columns, &(0..depth)],
                )?,
                (true, false) => {
                    homes.matrices(step.weights, [whole.batch, depth, whole.columns], &matrices)?
                }
                (true, true) => {
                    homes.matrices(step.weights, [whole.batch, whole.columns, depth], &matrices)?
                }
            };
            if let Scaling::Requantise { parameters, layout, by_matrix } = step.scaling {
                let (all, count) = (entire(parameters), layout.row().count());
                let (own, which) =
                    if by_matrix { (whole.batch, matrices.clone()) } else { (1, 0..1) };
                let rows =
                    all.region([own, whole.columns, count], [&which, &columns, &(0..count)])?;
                operands.parameters = Some(rows);
            }
            let part =
                MatMul { batch: matrices.len(), rows: rows.len(), columns: columns.len(), ..whole };
            let step = Product { geometry: Geometry::MatMul(part), ..step.clone() };
            self.product(link.layer, &step, operands)?;
        }
        Ok(())
    }
}
