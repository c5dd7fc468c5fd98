//! How much of OCM a session may keep between runs, and which buffers have first claim on it.

use std::collections::BTreeMap;

use corefield_epu::Epu;

use crate::plan::{ArrayPlan, ArrayStep, BufferId, Geometry, Role};

/// A resident buffer that might stay in OCM.
pub(super) struct Candidate<'a> {
    pub name: &'a str,
    pub bytes: usize,
    /// The first layer that uses it.
    pub layer: usize,
    /// How often the array uses each element. The lower it is, the less work there is for the
    /// buffer's transfer to hide behind.
    reuse: usize,
}

/// State, or a gather's table: a run reads only a part of it.
const PARTLY_READ: usize = usize::MAX;

/// The OCM that a tensor of that size takes.
pub(super) fn aligned(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(4)
}

/// The plan's resident buffers, with those that gain most from OCM first. `bytes` gives their sizes.
pub(super) fn candidates(plan: &ArrayPlan, bytes: impl Fn(&str) -> usize) -> Vec<Candidate<'_>> {
    let mut found: BTreeMap<&str, Candidate> = BTreeMap::new();
    for (layer, own) in plan.layers.iter().enumerate() {
        for step in &own.steps {
            for buffer in step.reads().into_iter().chain([step.writes()]) {
                let Some(resident) = plan.residents.get(&buffer) else { continue };
                let name = resident.name.as_str();
                let reuse = match resident.role {
                    Role::Constant => reuse(step, buffer),
                    Role::State { .. } => PARTLY_READ,
                };
                let new = || Candidate { name, bytes: aligned(bytes(name)), layer, reuse };
                let candidate = found.entry(name).or_insert_with(new);
                candidate.reuse = candidate.reuse.min(reuse);
            }
        }
    }
    let mut candidates: Vec<Candidate> = found.into_values().collect();
    candidates.sort_by_key(|candidate| (candidate.reuse, candidate.bytes, candidate.layer));
    candidates
}

fn reuse(step: &ArrayStep, buffer: BufferId) -> usize {
    match step {
        ArrayStep::Gather(gather) if gather.data == buffer => PARTLY_READ,
        ArrayStep::Product(product) if product.weights == buffer => match product.geometry {
            Geometry::Conv(conv) => conv.batch * conv.slides[0].output * conv.slides[1].output,
            Geometry::MatMul(product) => product.rows,
        },
        _ => 1,
    }
}

/// The bytes that may stay in OCM while `plan` runs, where `pinned` bytes are there already and the
/// `candidates` are not.
pub(super) fn budget(
    epu: &Epu,
    plan: &ArrayPlan,
    pinned: usize,
    candidates: &[Candidate],
) -> usize {
    let capacity = epu.config().ocm_bytes;
    // Kernels stage their blocks in an eighth of OCM.
    let usable = capacity - capacity / 8;
    let (alive, largest) = working_set(plan, usable);
    // Results are freed in another order than they were made in, which leaves gaps.
    let room = usable.saturating_sub(alive + largest);
    if pinned + candidates.iter().map(|candidate| candidate.bytes).sum::<usize>() <= room {
        return room;
    }
    // The rest come from DDR in every run, one arriving while another is in use. The size is taken
    // over all the plan's constants, so that the budget does not depend on what is pinned.
    let constants = plan.residents.iter().filter(|(_, own)| own.role == Role::Constant);
    let fetched = constants.map(|(&buffer, _)| bytes(plan, buffer)).max().unwrap_or(0);
    room.saturating_sub((2 * fetched).min(capacity / 4))
}

fn bytes(plan: &ArrayPlan, buffer: BufferId) -> usize {
    plan.buffers[buffer].length * plan.buffers[buffer].storage.bytes()
}

/// Among the buffers that last for one run and have no more than `most` bytes: the most bytes that
/// are alive at once, and the size of the largest.
fn working_set(plan: &ArrayPlan, most: usize) -> (usize, usize) {
    let (mut lives, mut count) = (vec![None; plan.buffers.len()], 0);
    for (index, step) in plan.steps().enumerate() {
        for buffer in step.reads().into_iter().chain([step.writes()]) {
            lives[buffer].get_or_insert((index, index)).1 = index;
        }
        count += 1;
    }
    let (mut made, mut freed, mut largest) = (vec![0; count], vec![0; count], 0);
    for (buffer, life) in lives.into_iter().enumerate() {
        let size = bytes(plan, buffer);
        if let Some((first, last)) = life
            && size <= most
            && !plan.residents.contains_key(&buffer)
        {
            made[first] += size;
            freed[last] += size;
            largest = largest.max(size);
        }
    }
    let (mut alive, mut peak) = (0, 0);
    for (made, freed) in made.into_iter().zip(freed) {
        peak = peak.max(alive + made);
        alive = alive + made - freed;
    }
    (peak, largest)
}
