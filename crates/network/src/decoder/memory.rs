//! What a decoder keeps on the chip between steps: its weights and its caches.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use corefield_epu::Epu;
use corefield_graph::decoding::Step;

use crate::{
    error::{Checked, require},
    format::{Format, Words},
    lower::{CacheMemory, Caches, Refusal, Store, lower_with},
    plan::{ArrayPlan, Layer, Role},
    precision::{Choice, Formats, long_integers},
    reference::Values,
    run::{Finished, Session, Stopped},
};

/// The DDR of quadric's q16 card. A machine file has no figure for it.
const DDR_BYTES: usize = 4 << 30;

#[derive(Default)]
pub(super) struct Memory {
    session: Session,
    store: Store,
    /// The caches that the session holds.
    caches: Vec<CacheMemory>,
    /// The names of the constants that it holds.
    constants: HashSet<String>,
    /// The hashes of the small constants in the last plan.
    last_seen: HashSet<u64>,
    pub weight_bytes: usize,
}

/// Refuses weights and a cache of `capacity` positions that DDR cannot hold.
pub(super) fn check_fit(weights: usize, cache: usize, capacity: usize) -> Checked<()> {
    let megabytes = |bytes: usize| bytes.div_ceil(1_000_000);
    let remedy = match weights > DDR_BYTES {
        true => "use a model with 4-bit weights, or --precision 8",
        false => "ask for fewer tokens with --tokens, or give a shorter prompt",
    };
    require!(
        weights.saturating_add(cache) <= DDR_BYTES,
        "its weights ({} MB) and its cache for {capacity} tokens ({} MB) were expected to fit in the \
         chip's {} GiB of DDR; {remedy}",
        megabytes(weights),
        megabytes(cache),
        DDR_BYTES >> 30
    );
    Ok(())
}

impl Memory {
    /// The bytes of one position in all the caches.
    pub fn bytes_per_position(&self) -> usize {
        let bytes = |own: &CacheMemory| own.dims[0] * own.dims[2] * own.format.storage.bytes();
        self.caches.iter().map(bytes).sum()
    }

    pub fn forget_caches(&mut self) {
        self.caches.drain(..).for_each(|cache| self.session.forget(&cache.name));
    }

    /// Plans `step` around the weights and the caches that the chip has.
    pub fn plan(
        &mut self,
        step: &Step,
        (formats, choice): (&Formats, &Choice),
        capacity: usize,
    ) -> Result<ArrayPlan, Refusal> {
        let mut caches = Vec::new();
        for (index, cache) in step.caches.iter().enumerate() {
            let format = formats.format(choice, cache.value).ok_or(Refusal::NeedsCalibration)?;
            let [heads, filled, size] = cache.dims;
            let (name, dims) = (format!("cache/{index}"), [heads, capacity, size]);
            caches.push(CacheMemory { name, format, dims, filled });
        }
        let values = step.caches.iter().map(|cache| cache.value);
        let by_value: Caches = values.zip(caches.iter().cloned()).collect();
        self.store.start_plan(|name| self.session.holds(name));
        let is_long = long_integers(&step.graph, &Values::new());
        let mut plan = lower_with(formats, choice, &is_long, &mut self.store, Some(&by_value))?;
        self.keep_recurring_constants(&mut plan);
        let earlier = std::mem::replace(&mut self.caches, caches);
        for (old, new) in earlier.iter().zip(&self.caches) {
            if old.format != new.format {
                convert(&mut self.session, &mut plan, old, new.format);
            }
        }
        Ok(plan)
    }

    /// Scales, biases and tables are built anew for each plan. Those that the last plan had too are
    /// kept like weights, while those that depend on the position come from the host each time.
    fn keep_recurring_constants(&mut self, plan: &mut ArrayPlan) {
        let mut seen = HashSet::new();
        for buffer in 0..plan.buffers.len() {
            let contents = plan.buffers[buffer].contents.as_ref();
            let Some(words) = contents.filter(|_| !plan.residents.contains_key(&buffer)) else {
                continue;
            };
            let mut hasher = DefaultHasher::new();
            words.hash(&mut hasher);
            let hash = hasher.finish();
            if seen.insert(hash) && self.last_seen.contains(&hash) {
                plan.keep_constant(buffer, format!("constant/{hash:x}"));
            }
        }
        self.last_seen = seen;
    }

    /// Frees the constants that `plan` does not read, and checks that the rest fit beside the caches.
    pub fn make_room(&mut self, plan: &ArrayPlan, is_whole: bool, capacity: usize) -> Checked<()> {
        let constants = plan.residents.iter().filter(|(_, own)| own.role == Role::Constant);
        let (buffers, names): (Vec<usize>, HashSet<String>) =
            constants.map(|(&buffer, own)| (buffer, own.name.clone())).unzip();
        // A step that gives no logits leaves out the last layer, which the next will want.
        if is_whole {
            self.constants.drain().filter(|name| !names.contains(name)).for_each(|name| {
                self.session.forget(&name);
            });
        }
        self.constants.extend(names);
        let is_weights = |&&buffer: &&usize| plan.residents[&buffer].name.starts_with("weights/");
        let weights = buffers.iter().filter(is_weights).map(|&buffer| &plan.buffers[buffer]);
        self.weight_bytes = weights.map(|own| own.length * own.storage.bytes()).sum();
        check_fit(self.weight_bytes, self.bytes_per_position().saturating_mul(capacity), capacity)
    }

    pub fn run(
        &mut self,
        epu: &Epu,
        plan: &mut ArrayPlan,
        mut after_layer: impl FnMut(usize, &Layer),
    ) -> Result<Finished, Stopped> {
        self.session.run(epu, plan, false, |index, layer, _| after_layer(index, layer))
    }
}

/// Has `plan` start a cache afresh, from what it holds now in another `format`. That happens when a
/// text outgrows the cache's range. The host does it, as it stands for a range that a longer
/// calibration would have found beforehand.
fn convert(session: &mut Session, plan: &mut ArrayPlan, old: &CacheMemory, format: Format) {
    // A cycles-only run has no values to convert.
    let held = session.peek(&old.name).and_then(Result::ok);
    session.forget(&old.name);
    let buffers = plan.residents.iter().filter(|(_, own)| own.name == old.name);
    if let Some((words, first)) = held.zip(buffers.map(|(&buffer, _)| buffer).min()) {
        let codes = words.map(|code| format.code(old.format.value(code)));
        plan.buffers[first].contents = Some(Words::collect(format.storage, codes.into_iter()));
    }
}
