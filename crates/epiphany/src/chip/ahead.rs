//! Running cores ahead of the board, on their own memory.
//!
//! When the turn of a cruising core comes, all cruising cores run, as one batch. Which cores those
//! are and how far each goes is settled beforehand, and none can see another meanwhile, so it makes
//! no difference how many host threads share the batch.

use std::mem::offset_of;

use super::{
    Board, MIN_SOFT_WINDOW,
    crew::{Crew, Job},
    node::{Node, State},
};
use crate::{
    engine::{Limits, Stop},
    watch::{Agent, Origin},
};

/// The most cycles that a core runs in one turn, even when it is alone.
const MAX_TURN: u64 = 1 << 20;
/// A host thread is worth its while for this many cycles of a batch.
const CYCLES_PER_THREAD: u64 = 1 << 13;

/// What the board keeps in order to run batches.
pub(super) struct Batches {
    /// A bit for each node whose core was cruising after its last turn.
    cruising: Vec<u64>,
    jobs: Vec<Job>,
    threads: usize,
    /// Started for the first batch that is large enough.
    pub crew: Option<Crew>,
}

impl Batches {
    pub fn new(nodes: usize, threads: usize) -> Self {
        Self {
            cruising: vec![0; nodes.div_ceil(64)],
            jobs: Vec::new(),
            threads: threads.min(nodes),
            crew: None,
        }
    }

    fn set_cruising(&mut self, node: usize, cruising: bool) {
        let word = &mut self.cruising[node / 64];
        *word = *word & !(1 << (node % 64)) | u64::from(cruising) << (node % 64);
    }
}

impl Board {
    /// Gives the core of `node` its turn, which is due at `time`. Nothing runs past `end`.
    pub(super) fn run_ahead(&mut self, node: usize, time: u64, end: u64) {
        let this = &mut self.nodes[node];
        let others = self.agenda.first_except(node).min(this.dma[0].time).min(this.dma[1].time);
        let start = this.core.cpu.cycle;
        let window = this.pace.window(start).min(self.parameters.window);
        let limits = if self.parameters.window < MIN_SOFT_WINDOW {
            let window_end = others.max(start).saturating_add(self.parameters.window);
            Limits::exactly(self.hard_limit(node, end).min(window_end))
        } else if !this.pace.is_cruising(start) && self.nodes.len() > 1 {
            Limits { hard: self.hard_limit(node, end), soft: start + window, posts: true }
        } else if others > start + window {
            // It goes on until somebody else acts. A store of its own may cause that, so it stops there.
            Limits {
                hard: self.hard_limit(node, end),
                soft: others.saturating_add(window),
                posts: false,
            }
        } else {
            self.batches.set_cruising(node, true);
            return self.run_batch(node, time.max(start), end);
        };
        let stop = self.execute(node, limits);
        self.end_turn(node, start, stop);
    }

    /// The cycle by which the core must have stopped, so as to meet on time what is known to come.
    #[inline]
    fn hard_limit(&self, node: usize, end: u64) -> u64 {
        let this = &self.nodes[node];
        let item = self.parameters.dma_item.min(self.parameters.dma_read_item);
        let transfers = this.dma.iter().map(|channel| channel.earliest_end(item));
        transfers.fold(this.inbox_time().min(end).min(this.core.cpu.cycle + MAX_TURN), u64::min)
    }

    /// Runs all cruising cores from `time`, at which it is the turn of `first`.
    fn run_batch(&mut self, first: usize, time: u64, end: u64) {
        let (mut jobs, mut cycles) = (std::mem::take(&mut self.batches.jobs), 0);
        for word in 0..self.batches.cruising.len() {
            let mut bits = self.batches.cruising[word];
            while bits != 0 {
                let node = 64 * word + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                if let Some(job) = self.job(node, node == first, time, end) {
                    cycles += job.limits.hard.min(job.limits.soft).saturating_sub(job.start);
                    jobs.push(job);
                }
            }
        }
        let threads =
            self.batches.threads.min(jobs.len()).min((cycles / CYCLES_PER_THREAD) as usize);
        let in_order =
            self.watchers.as_mut().is_some_and(|watchers| watchers.get_mut().need_order());
        if threads > 1 && !in_order {
            let Self { batches: Batches { crew, threads: most, .. }, nodes, engine, .. } = self;
            let crew = crew.get_or_insert_with(|| Crew::new(*most, engine));
            // SAFETY: the offset is that of a node's core.
            unsafe { crew.run(&mut jobs, nodes, offset_of!(Node, core), threads, engine) };
            for job in &jobs {
                self.note_stop(job.node, job.start, job.stop.expect("a host thread has failed"));
            }
        } else {
            jobs.iter_mut().for_each(|job| job.stop = Some(self.execute(job.node, job.limits)));
        }
        for Job { node, start, stop, .. } in jobs.drain(..) {
            self.end_turn(node, start, stop.expect("every job has run"));
            self.reschedule(node);
        }
        self.batches.jobs = jobs;
    }

    /// The part of `node` in a batch that starts at `time`, if it has one.
    #[inline]
    fn job(&mut self, node: usize, its_turn: bool, time: u64, end: u64) -> Option<Job> {
        let this = &self.nodes[node];
        let start = this.core.cpu.cycle;
        let window = this.pace.window(start).min(self.parameters.window);
        if !its_turn {
            let free = matches!(this.state, State::Ready)
                && this.halt.is_none()
                && this.core.cpu.is_active();
            if !free || !this.core.view.outbox.is_empty() || start >= time + window / 2 {
                return None;
            }
            if !this.pace.is_cruising(start) || self.try_to_park(node) {
                self.batches.set_cruising(node, false);
                self.reschedule(node);
                return None;
            }
        }
        self.land_early(node);
        let limits = Limits { hard: self.hard_limit(node, end), soft: time + window, posts: true };
        Some(Job { node, start: self.nodes[node].core.cpu.cycle, limits, stop: None })
    }

    #[inline]
    fn end_turn(&mut self, node: usize, start: u64, stop: Stop) {
        let this = &mut self.nodes[node];
        let (cycle, early) =
            (this.core.cpu.cycle, stop != Stop::Paused || !this.core.cpu.is_active());
        this.prober.count_turn(cycle - start, early);
        this.pace.ran(cycle - start, early);
        self.batches.set_cruising(node, this.pace.is_cruising(cycle));
    }

    /// Runs a core on its own memory.
    #[inline]
    pub(super) fn execute(&mut self, node: usize, limits: Limits) -> Stop {
        let start = self.nodes[node].core.cpu.cycle;
        let stop = match self.watchers {
            None => self.engine.run_as::<false>(&mut self.nodes[node].core, limits, None),
            Some(_) => self.execute_watched(node, limits),
        };
        self.note_stop(node, start, stop);
        stop
    }

    #[inline(never)]
    fn execute_watched(&mut self, node: usize, limits: Limits) -> Stop {
        while self.ending.is_none() {
            let probe =
                self.watchers.as_mut().and_then(|watchers| watchers.get_mut().probe.as_deref_mut());
            let probe = probe.filter(|probe| probe.sees_instructions());
            let stop = self.engine.run(&mut self.nodes[node].core, limits, probe);
            self.hand_over_log(node);
            match stop {
                Stop::ForWatchers { probe: true } => self.pause(),
                Stop::ForWatchers { probe: false } => {}
                _ => return stop,
            }
        }
        Stop::Paused
    }

    /// Notes why a core that has run from cycle `start` has stopped.
    #[inline]
    fn note_stop(&mut self, node: usize, start: u64, stop: Stop) {
        let this = &mut self.nodes[node];
        let cycle = this.core.cpu.cycle;
        if cycle > start {
            this.last_active = cycle;
        }
        this.state = match stop {
            Stop::Paused | Stop::BadLoop | Stop::ForWatchers { .. } => State::Ready,
            Stop::Polling => State::Polling,
            Stop::Request { pc, request } => {
                this.asking = Origin { agent: Agent::Core(node as u16), pc, cycle };
                State::Requesting(request)
            }
        };
        if stop == Stop::BadLoop {
            let start = this.core.cpu.ls;
            let problem = "this hardware loop may not work on silicon, where LS must be a multiple of 8, \
                           LE 4 more than one, and the body at least eight 32-bit instructions";
            self.warn_at(node, start, "hardware-loop", problem);
        }
    }
}
