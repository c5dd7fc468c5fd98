//! Where each buffer lies while the plan runs: results stay in OCM if they fit, and weights are
//! fetched as many layers ahead as there is room for.

use std::rc::Rc;

use corefield_epu::{Epu, Profile, Result};

use super::{
    memory::Held,
    session::{Pinned, Session},
};
use crate::plan::{ArrayPlan, ArrayStep, Buffer, BufferId, Role};

/// Constants of up to this size are fetched whole even when their step must wait for them.
const SMALL_BYTES: usize = 16 << 10;

const MOST_STEPS_AHEAD: usize = 256;

/// What one step reads and writes.
struct Uses {
    layer: usize,
    reads: Vec<BufferId>,
    writes: BufferId,
    /// A gather's table, of which only a few rows are read.
    sparse: Option<BufferId>,
}

pub(super) struct Placement<'a> {
    epu: &'a Epu,
    buffers: Vec<Buffer>,
    held: Vec<Option<Held>>,
    /// For each buffer, the place in OCM that the session keeps for it, if it is not there yet.
    homes: Vec<Option<Rc<Pinned>>>,
    steps: Vec<Uses>,
    /// For each buffer, the last step that uses it; none for the network's outputs and state.
    last_uses: Vec<Option<usize>>,
    /// For each buffer, whether the host filled it.
    given: Vec<bool>,
    /// For each step, the size of the constants that later steps read whole.
    later_bytes: Vec<usize>,
    /// The first step whose constants have not been considered for prefetching.
    horizon: usize,
}

impl<'a> Placement<'a> {
    /// Moves the contents of the plan's buffers to DDR, and finds those that `session` keeps.
    pub fn new(epu: &'a Epu, plan: &mut ArrayPlan, session: &Session) -> Result<Self> {
        let buffers = &plan.buffers;
        let mut steps = Vec::new();
        let mut steers = vec![false; buffers.len()];
        for (layer, step) in
            (0..).zip(&plan.layers).flat_map(|(n, layer)| layer.steps.iter().map(move |s| (n, s)))
        {
            let mut sparse = None;
            if let ArrayStep::Gather(gather) = step {
                (steers[gather.indices.buffer], sparse) = (true, Some(gather.data));
            }
            if let ArrayStep::Scatter(scatter) = step {
                steers[scatter.indices.buffer] = true;
            }
            steps.push(Uses { layer, reads: step.reads(), writes: step.writes(), sparse });
        }
        let mut last_uses = vec![None; buffers.len()];
        for (index, step) in steps.iter().enumerate().rev() {
            for &buffer in step.reads.iter().chain([&step.writes]) {
                last_uses[buffer].get_or_insert(index);
                steers[buffer] |= steers[step.writes];
            }
        }
        plan.results().for_each(|buffer| last_uses[buffer] = None);
        let (mut held, mut given, mut homes) = (Vec::new(), Vec::new(), Vec::new());
        for (id, (buffer, steers)) in plan.buffers.iter_mut().zip(steers).enumerate() {
            let (is_given, found, home) = match (plan.residents.get(&id), buffer.contents.take()) {
                (Some(resident), _) => {
                    let (found, home) = session.find(resident, buffer.length, steers)?;
                    (resident.role == Role::Constant, Some(found), home)
                }
                (None, Some(words)) => (true, Some(Held::from_words(words, steers)?), None),
                (None, None) => (false, None, None),
            };
            given.push(is_given);
            held.push(found);
            homes.push(home);
        }
        // The contents have been taken, so this copies only sizes and types.
        let (buffers, later_bytes) = (plan.buffers.clone(), vec![0; steps.len()]);
        let mut placement =
            Self { epu, buffers, held, homes, steps, last_uses, given, later_bytes, horizon: 0 };
        for step in (1..placement.steps.len()).rev() {
            let own: usize =
                placement.wanted(step).into_iter().map(|buffer| placement.bytes(buffer)).sum();
            placement.later_bytes[step - 1] = placement.later_bytes[step] + own;
        }
        Ok(placement)
    }

    /// A buffer that is alive.
    pub fn get(&self, buffer: BufferId) -> Held {
        self.held[buffer]
            .clone()
            .expect("a step uses only buffers that have been filled and not freed")
    }

    pub fn is_given(&self, buffer: BufferId) -> bool {
        self.given[buffer]
    }

    fn bytes(&self, buffer: BufferId) -> usize {
        self.buffers[buffer].length * self.buffers[buffer].storage.bytes()
    }

    /// Whether `bytes` of OCM can be taken, with enough left for kernels to stage their blocks.
    pub fn has_room(&self, bytes: usize) -> bool {
        let capacity = self.epu.config().ocm_bytes;
        bytes + capacity / 8 <= self.epu.free_ocm()
            && bytes + capacity / 32 <= self.epu.largest_free_ocm()
    }

    /// The OCM that fetching a buffer takes.
    fn bytes_to_allocate(&self, buffer: BufferId) -> usize {
        if self.homes[buffer].is_some() { 0 } else { self.bytes(buffer) + 8 }
    }

    fn is_in_ddr(&self, buffer: BufferId) -> bool {
        self.held[buffer].as_ref().is_some_and(|held| !held.is_on_chip())
    }

    /// The host-filled buffers that a step reads whole, and that are still only in DDR.
    fn wanted(&self, step: usize) -> Vec<BufferId> {
        let Uses { reads, sparse, .. } = &self.steps[step];
        let is_wanted = |&buffer: &BufferId| {
            let is_whole = *sparse != Some(buffer) || self.homes[buffer].is_some();
            self.given[buffer] && self.is_in_ddr(buffer) && is_whole
        };
        reads.iter().copied().filter(is_wanted).collect()
    }

    fn load(&mut self, buffer: BufferId, step: usize) -> Result<()> {
        if let Some(home) = self.homes[buffer].take() {
            if !home.is_filled.get() {
                self.get(buffer).transfer_to(self.epu, &home.held)?;
                home.is_filled.set(true);
            }
            self.held[buffer] = Some(home.held.clone());
        } else if self.is_in_ddr(buffer) {
            self.epu.name_next_tensor("weights or input", self.steps[step].layer);
            self.held[buffer] = Some(self.get(buffer).load(self.epu)?);
        }
        Ok(())
    }

    /// Whether a buffer is in DDR, or would be put there if it were made now.
    pub fn goes_to_ddr(&self, buffer: BufferId) -> bool {
        match &self.held[buffer] {
            Some(held) => !held.is_on_chip(),
            None => self.last_uses[buffer].is_none() || !self.has_room(self.bytes(buffer)),
        }
    }

    /// Makes room for the result of `step`, and fetches its constants.
    pub fn prepare(&mut self, step: usize) -> Result<()> {
        let output = self.steps[step].writes;
        if self.held[output].is_none() {
            let Buffer { storage, length, .. } = self.buffers[output];
            let stays = !self.goes_to_ddr(output);
            if stays {
                self.epu.name_next_tensor("result", self.steps[step].layer);
            }
            self.held[output] = Some(Held::new(self.epu, storage, length, stays)?);
        }
        self.fetch_constants(step)
    }

    /// Fetches those of a step's constants that are not better streamed. Streaming hides their own
    /// transfer, but keeps the link from fetching ahead, so it suits only a constant that outweighs
    /// all later ones.
    pub fn fetch_constants(&mut self, step: usize) -> Result<()> {
        for buffer in self.wanted(step) {
            if self.homes[buffer].is_some()
                || self.bytes(buffer) <= self.later_bytes[step].max(SMALL_BYTES)
                    && self.has_room(self.bytes(buffer))
            {
                self.load(buffer, step)?;
            }
        }
        Ok(())
    }

    /// Starts to fetch the constants of the steps after `step`, and says what was started for
    /// which layer.
    ///
    /// The link to DDR serves its requests in order, so nothing is queued in front of a step that
    /// needs the link itself.
    pub fn prefetch(&mut self, step: usize) -> Result<Vec<(usize, Profile)>> {
        let mut started = Vec::new();
        let mut results = 0;
        self.horizon = self.horizon.max(step + 1);
        for next in (step + 1..self.steps.len()).take(MOST_STEPS_AHEAD) {
            let Uses { reads, writes, .. } = &self.steps[next - 1];
            let leaves_chip = match &self.held[*writes] {
                Some(held) => !held.is_on_chip(),
                None => self.last_uses[*writes].is_none(),
            };
            let is_too_large = self.held[*writes].is_none() && !self.has_room(self.bytes(*writes));
            if leaves_chip || is_too_large || reads.iter().any(|&buffer| self.is_in_ddr(buffer)) {
                break;
            }
            // Results have first claim on OCM, and several are alive at once.
            results = results.max(3 * self.bytes(self.steps[next].writes));
            if next < self.horizon {
                continue;
            }
            let wanted = self.wanted(next);
            let bytes: usize = wanted.iter().map(|&buffer| self.bytes_to_allocate(buffer)).sum();
            if !self.has_room(results + bytes) {
                break;
            }
            let before = self.epu.profile();
            wanted.into_iter().try_for_each(|buffer| self.load(buffer, next))?;
            started.push((self.steps[next].layer, self.epu.profile() - before));
            self.horizon = next + 1;
        }
        Ok(started)
    }

    /// Frees the buffers that no step after `step` uses.
    pub fn release(&mut self, step: usize) {
        let Uses { reads, writes, .. } = &self.steps[step];
        for &buffer in
            reads.iter().chain([writes]).filter(|&&buffer| self.last_uses[buffer] == Some(step))
        {
            self.held[buffer] = None;
        }
    }
}
