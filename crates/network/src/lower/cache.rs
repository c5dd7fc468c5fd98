//! A decoder's keys and values, which grow in place in the memory that a session keeps.

use std::collections::HashMap;

use super::{Lowered, Lowering};
use crate::{
    format::Format,
    graph::{Id, Operation},
    plan::{Access, ArrayPlan, ArrayStep, BufferId, Geometry, Map, Stored},
    program::Program,
    view::View,
};

/// The memory of one cache.
#[derive(Clone)]
pub(crate) struct CacheMemory {
    /// Its name in the session.
    pub name: String,
    pub format: Format,
    /// Heads, the positions that there is room for, and the elements of a head.
    pub dims: [usize; 3],
    /// The positions that are filled once the step has run.
    pub filled: usize,
}

/// The caches of a step, by the value that each stands for.
pub(crate) type Caches = HashMap<Id, CacheMemory>;

/// What a plan does with one cache.
pub(super) struct Appended {
    memory: CacheMemory,
    /// All of its memory.
    whole: BufferId,
    /// A dense copy of its filled positions.
    copy: BufferId,
}

impl CacheMemory {
    pub fn elements(&self) -> usize {
        self.dims.iter().product()
    }

    fn window(&self) -> View {
        View::dense(&self.dims).slice(1, 0, self.filled, 1)
    }
}

impl Lowering<'_> {
    /// Writes the operation's input after the positions that `memory` holds, and gives all of them.
    pub(super) fn append(
        &mut self,
        operation: &Operation,
        memory: &CacheMemory,
    ) -> Lowered<Stored> {
        let (new, format) = (operation.inputs[0], memory.format);
        let count = self.graph.values[new].len() / (memory.dims[0] * memory.dims[2]);
        let places = View::dense(&memory.dims).slice(1, memory.filled - count, count, 1);
        let (new, buffer) = (self.stored(new)?, self.buffer(format.storage, memory.elements()));
        let whole = Stored { buffer, format };
        self.copy_into(new, whole, places);
        let window = memory.window();
        let (shape, filled) = (window.dims.clone(), vec![Access { buffer, view: window }]);
        let copy = self.map(filled, Program::identity(), &shape, format.storage);
        self.appended.push(Appended { memory: memory.clone(), whole: buffer, copy });
        Ok(Stored { buffer: copy, format })
    }
}

/// Names the caches' buffers for a session. A copy that only products multiply by, a head at a
/// time, is left out: those stream the cache from where it lies.
pub(super) fn keep(plan: &mut ArrayPlan, appended: Vec<Appended>) {
    let mut needs_copy = vec![false; plan.buffers.len()];
    let heads: HashMap<BufferId, usize> =
        appended.iter().map(|own| (own.copy, own.memory.dims[0])).collect();
    for step in plan.steps() {
        let mut reads = step.reads();
        if let ArrayStep::Product(product) = step
            && let Geometry::MatMul(shape) = product.geometry
            && heads.get(&product.weights) == Some(&shape.batch)
            && let Some(at) = reads.iter().position(|&buffer| buffer == product.weights)
        {
            reads.swap_remove(at);
        }
        reads.into_iter().for_each(|buffer| needs_copy[buffer] = true);
    }
    plan.host_reads().for_each(|buffer| needs_copy[buffer] = true);
    for Appended { memory, whole, copy } in appended {
        plan.keep_state(whole, &memory.name, memory.elements(), None);
        if !needs_copy[copy] {
            plan.keep_state(copy, &memory.name, memory.elements(), Some(memory.window()));
        }
    }
    let is_spare = |step: &ArrayStep| {
        matches!(step, ArrayStep::Map(Map { output, .. })
            if heads.contains_key(&output.buffer) && !needs_copy[output.buffer])
    };
    plan.layers.iter_mut().for_each(|layer| layer.steps.retain(|step| !is_spare(step)));
}
