//! Finding a plan's chains.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    ops::Range,
};

use super::cut::{Block, Cut, Frame, Link, cut};
use crate::{
    format::{Storage, Words},
    graph::{Fold, MatMul},
    plan::{ArrayPlan, ArrayStep, BufferId, Map, Role},
};

/// The most steps of other work that a chain reaches across.
const MOST_STEPS_BETWEEN: usize = 128;

/// A sum over this much or less stays in OCM, unless that is tiny.
const SMALL_BYTES: usize = 16 << 10;

/// A buffer that a chain uses.
pub(super) struct Tensor {
    pub buffer: BufferId,
    pub storage: Storage,
    pub length: usize,
    /// Whether all the chain's steps keep to its lines, and cover it between them.
    pub goes_by_lines: bool,
    /// Whether nothing else uses it either, so that it need never exist whole.
    pub is_internal: bool,
    /// The steps from its first use in the chain to its last, and likewise for writes.
    pub users: Range<usize>,
    pub writers: Range<usize>,
    pub first_layer: usize,
    /// The elements that the chain reads and writes, with repeats.
    pub traffic: usize,
}

impl Tensor {
    pub fn bytes(&self) -> usize {
        self.length * self.storage.bytes()
    }

    pub fn zeros(&self) -> Words {
        Words::collect(self.storage, std::iter::repeat_n(0, self.length))
    }
}

pub(in crate::run) struct Chain<'a> {
    pub(super) frame: Frame,
    pub(super) links: Vec<Link<'a>>,
    /// In the order of their first use.
    pub(super) tensors: Vec<Tensor>,
    /// The bytes that the chain and the steps among it write to other buffers than its own.
    pub(super) other_bytes: usize,
    /// The cores that share each line of its sum.
    pub(super) cores_to_a_line: usize,
}

impl Chain<'_> {
    pub(super) fn tensor(&self, buffer: BufferId) -> &Tensor {
        self.tensors.iter().find(|own| own.buffer == buffer).expect("the chain uses this buffer")
    }

    pub(super) fn last_step(&self) -> usize {
        self.links[self.links.len() - 1].step
    }

    pub(super) fn products(&self) -> impl Iterator<Item = MatMul> {
        self.links.iter().filter_map(|link| match link.cut {
            Cut::Product(product) => Some(product),
            Cut::Map { .. } => None,
        })
    }

    /// The lines that are best kept in one block: those of a matrix.
    pub(super) fn period(&self) -> usize {
        let rows = self.products().map(|product| product.rows);
        if self.frame.inner > 1 { self.frame.inner } else { rows.min().unwrap_or(self.frame.outer) }
    }

    /// Blocks of up to `lines`, which is under a period or else a multiple of one.
    pub(super) fn blocks(&self, lines: usize) -> impl Iterator<Item = Block> + use<> {
        let (all, inner, span) = (self.frame.lines(), self.frame.inner, lines.max(self.period()));
        let ranges = (0..all).step_by(span).flat_map(move |first| {
            let end = all.min(first + span);
            (first..end).step_by(lines).map(move |start| start..end.min(start + lines))
        });
        ranges.enumerate().map(move |(number, Range { start, end })| Block {
            number,
            outer: start / inner..end.div_ceil(inner),
            inner: start % inner..(end - 1) % inner + 1,
        })
    }
}

struct Finder<'a> {
    plan: &'a ArrayPlan,
    /// Each step, with its layer.
    steps: Vec<(usize, &'a ArrayStep)>,
    /// For each buffer, the steps that write it and those that read it.
    writers: Vec<Vec<usize>>,
    readers: Vec<Vec<usize>>,
    results: HashSet<BufferId>,
}

/// The sum at the heart of a chain.
#[derive(Clone, Copy)]
struct Seed {
    step: usize,
    frame: Frame,
    width: usize,
    cores_to_a_line: usize,
}

/// The chains whose tensors are large enough to matter, in order. They do not overlap.
pub(in crate::run) fn find(plan: &ArrayPlan, ocm_bytes: usize) -> VecDeque<Chain<'_>> {
    let least_bytes = SMALL_BYTES.min(ocm_bytes / 64);
    let seed = |(step, work): (usize, &ArrayStep)| {
        let ArrayStep::Map(Map { inputs, taps: Some(taps), output, .. }) = work else {
            return None;
        };
        let (&[outer, cores_to_a_line, inner], source) =
            (&output.view.dims[..], &plan.buffers[inputs[0].buffer])
        else {
            return None;
        };
        let (frame, bytes) = (Frame { outer, inner }, source.length * source.storage.bytes());
        (taps.fold == Fold::Sum && frame.lines() > 1 && bytes > least_bytes).then(|| Seed {
            step,
            frame,
            width: source.length / frame.lines(),
            cores_to_a_line,
        })
    };
    let seeds: Vec<Seed> = plan.steps().enumerate().filter_map(seed).collect();
    let (mut chains, mut unclaimed) = (VecDeque::new(), 0);
    if seeds.is_empty() {
        return chains;
    }
    let finder = Finder::new(plan);
    for seed in seeds {
        let mut first = unclaimed.max(seed.step.saturating_sub(MOST_STEPS_BETWEEN));
        while first <= seed.step {
            let attempt =
                |with_readers| finder.extend(seed, finder.sources(seed, first, with_readers));
            match attempt(true).or_else(|_| attempt(false)) {
                Ok(links) if links.is_empty() => break,
                Ok(links) => {
                    let chain = finder.describe(seed, links);
                    unclaimed = chain.last_step() + 1;
                    chains.push_back(chain);
                    break;
                }
                Err(obstacle) => first = seed.step.min(obstacle + 1).max(first + 1),
            }
        }
    }
    chains
}

impl<'a> Finder<'a> {
    fn new(plan: &'a ArrayPlan) -> Self {
        let layers = plan.layers.iter().enumerate();
        let steps: Vec<_> = layers
            .flat_map(|(layer, own)| own.steps.iter().map(move |step| (layer, step)))
            .collect();
        let [mut writers, mut readers] = [(); 2].map(|()| vec![Vec::new(); plan.buffers.len()]);
        for (index, (_, step)) in steps.iter().enumerate() {
            writers[step.writes()].push(index);
            step.reads().into_iter().for_each(|buffer| readers[buffer].push(index));
        }
        Self { plan, steps, writers, readers, results: plan.results().collect() }
    }

    /// State may be a view with gaps, and several buffers may stand for the same state.
    fn is_state(&self, buffer: BufferId) -> bool {
        self.plan.residents.get(&buffer).is_some_and(|own| own.role != Role::Constant)
    }

    fn link(&self, seed: Seed, step: usize) -> Option<Link<'a>> {
        let (layer, work) = self.steps[step];
        let (cut, uses) = cut(work, seed.frame, &self.plan.buffers)?;
        if let (Cut::Product(own), ArrayStep::Product(product)) = (&cut, work) {
            // Every block reads all of a layer's weights, which pays only where they are small
            // beside the lines.
            let has_weights = own.batch == 1 && self.writers[product.weights].is_empty();
            let (narrow, wide) = (own.depth.min(own.columns), own.depth.max(own.columns));
            let pays = wide == seed.width && wide >= 2 * narrow && own.rows >= 2 * narrow;
            if has_weights && !(pays && seed.frame.inner == 1)
                || uses.iter().any(|own| own.keeps_to_lines && self.is_state(own.buffer))
            {
                return None;
            }
        }
        Some(Link { step, layer, work, cut, uses })
    }

    /// The seed, and the steps from `first` on that make its lines, back to any products.
    /// `with_readers` adds the earlier maps that read the same lines.
    fn sources(&self, seed: Seed, first: usize, with_readers: bool) -> BTreeMap<usize, Link<'a>> {
        let mut found = BTreeMap::new();
        let mut pending: Vec<Link> = self.link(seed, seed.step).into_iter().collect();
        while let Some(link) = pending.pop() {
            if found.contains_key(&link.step) {
                continue;
            }
            let is_map = matches!(link.cut, Cut::Map { .. });
            for own in link.reads().iter().filter(|own| is_map && own.keeps_to_lines) {
                let writers =
                    self.writers[own.buffer].iter().filter(|own| (first..link.step).contains(own));
                let links = writers.filter_map(|&step| self.link(seed, step));
                pending.extend(links.filter(|link| link.written().keeps_to_lines));
                let is_wanted = |step: &&usize| with_readers && (first..link.step).contains(step);
                let readers = self.readers[own.buffer].iter().filter(is_wanted);
                pending.extend(readers.filter_map(|&step| self.link(seed, step)).filter(|link| {
                    matches!(link.cut, Cut::Map { .. })
                        && link.uses.iter().all(|own| own.keeps_to_lines)
                }));
            }
            found.insert(link.step, link);
        }
        found
    }

    /// `sources`, and the steps that go on from them for as long as all keep to the lines. The error
    /// is a step before the seed that must have a source's result whole.
    fn extend(
        &self,
        seed: Seed,
        mut sources: BTreeMap<usize, Link<'a>>,
    ) -> Result<Vec<Link<'a>>, usize> {
        let Some(&first) = sources.keys().next() else { return Ok(Vec::new()) };
        let mut links: Vec<Link> = Vec::new();
        // For each buffer that the chain writes, whether all of those writes keep to lines.
        let (mut written, mut read) = (BTreeMap::<BufferId, bool>::new(), HashSet::new());
        for (step, &(_, work)) in self.steps.iter().enumerate().skip(first) {
            let target = work.writes();
            let is_obstacle = read.contains(&target)
                || self.is_state(target)
                || links.last().is_some_and(|last| step > last.step + MOST_STEPS_BETWEEN);
            let depends = work.reads().iter().chain([&target]).any(|own| written.contains_key(own));
            if !is_obstacle && !depends && !sources.contains_key(&step) {
                continue;
            }
            let fits = |link: &Link| {
                let mut shared =
                    link.uses.iter().filter_map(|own| Some((own, *written.get(&own.buffer)?)));
                !is_obstacle && shared.all(|(own, by_lines)| by_lines && own.keeps_to_lines)
            };
            match sources.remove(&step).or_else(|| self.link(seed, step)).filter(fits) {
                Some(link) => {
                    written.insert(target, link.written().keeps_to_lines);
                    read.extend(link.reads().iter().map(|own| own.buffer));
                    links.push(link);
                }
                None if step <= seed.step => return Err(step),
                None => break,
            }
        }
        Ok(links)
    }

    fn describe(&self, seed: Seed, links: Vec<Link<'a>>) -> Chain<'a> {
        let is_link = |step: &usize| links.binary_search_by_key(step, |link| link.step).is_ok();
        let mut tensors: Vec<Tensor> = Vec::new();
        for (link, buffer) in
            links.iter().flat_map(|link| link.uses.iter().map(move |own| (link, own.buffer)))
        {
            if tensors.iter().any(|own| own.buffer == buffer) {
                continue;
            }
            let (storage, length) =
                (self.plan.buffers[buffer].storage, self.plan.buffers[buffer].length);
            let uses =
                || links.iter().flat_map(|link| &link.uses).filter(|own| own.buffer == buffer);
            let writes = || links.iter().filter(|link| link.written().buffer == buffer);
            let writers = match (writes().next(), writes().next_back()) {
                (Some(first), Some(last)) => first.step..last.step + 1,
                _ => 0..0,
            };
            let traffic = uses().map(|own| own.elements).sum();
            let is_covered = match writers.is_empty() {
                true => traffic >= length,
                false => {
                    self.writers[buffer].iter().all(is_link)
                        && writes().map(|link| link.written().elements).sum::<usize>() >= length
                }
            };
            let goes_by_lines =
                is_covered && !self.is_state(buffer) && uses().all(|own| own.keeps_to_lines);
            let is_internal = goes_by_lines
                && !writers.is_empty()
                && !self.results.contains(&buffer)
                && self.readers[buffer].iter().all(is_link);
            let last = links.iter().rfind(|link| link.uses.iter().any(|own| own.buffer == buffer));
            let (users, first_layer) = (link.step..last.unwrap_or(link).step + 1, link.layer);
            tensors.push(Tensor {
                buffer,
                storage,
                length,
                goes_by_lines,
                is_internal,
                users,
                writers,
                first_layer,
                traffic,
            });
        }
        let span = &self.steps[links[0].step..=links[links.len() - 1].step];
        let others: HashSet<BufferId> = span.iter().map(|(_, step)| step.writes()).collect();
        let is_own = |buffer: &&BufferId| {
            self.results.contains(buffer)
                || tensors.iter().any(|own| own.is_internal && own.buffer == **buffer)
        };
        let others = others
            .iter()
            .filter(|buffer| !is_own(buffer))
            .map(|&buffer| &self.plan.buffers[buffer]);
        let other_bytes = others.map(|buffer| buffer.length * buffer.storage.bytes()).sum();
        Chain {
            frame: seed.frame,
            links,
            tensors,
            other_bytes,
            cores_to_a_line: seed.cores_to_a_line,
        }
    }
}
