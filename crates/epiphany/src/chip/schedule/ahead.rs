//! Running cores ahead of the board, one slice at a time or a batch of slices on several threads.

use super::{
    Board, Kind, Moment, NEVER, Scheduler,
    governor::Governor,
    pool::{Pool, Task},
    reference::LONGEST_RUN,
};
use crate::{
    Error,
    chip::tile::{State, Tile},
    engine::{Limits, Posted, interpreter::Request},
};

/// The most stores that wait in an outbox. The next one ends the slice.
const OUTBOX_CAPACITY: usize = 256;
/// The longest slice, whatever the machine file says. A slice's undo log grows with it.
const LONGEST_SLICE: u64 = 1 << 16;
/// A slice ends at the first backward jump after its time, or else this many cycles later.
const OVERRUN: u64 = 1 << 16;
/// A slice that has run for this many cycles ends before a polling loop.
const POLL_LEAD: u64 = 64;
/// The shortest slice that is worth a place in a batch.
const SHORTEST_IN_BATCH: u64 = 1 << 10;
/// A core that has just been woken or served runs only this long by itself. If it is then still at
/// work, it joins a batch, as do others that have been woken meanwhile.
const FIRST_SLICE: u64 = 1 << 8;
/// A host thread is worth its while for this many cycles of a batch.
const CYCLES_PER_THREAD: u64 = 1 << 13;

/// What the scheduler keeps in order to share slices among threads.
pub(super) struct Batches {
    /// A bit for each node whose last slice was long, and lasted for all its time.
    busy: Vec<u64>,
    tasks: Vec<Task>,
    threads: usize,
    governor: Governor,
    /// Started for the first batch that is large enough.
    pool: Option<Pool>,
}

impl Batches {
    pub fn new(nodes: usize, threads: usize) -> Self {
        let busy = vec![0; nodes.div_ceil(64)];
        let (threads, governor) = (threads.min(nodes), Governor::new(threads.min(nodes) > 1));
        Self { busy, tasks: Vec::new(), threads, governor, pool: None }
    }

    fn is_busy(&self, node: usize) -> bool {
        self.busy[node / 64] >> (node % 64) & 1 != 0
    }

    fn set_busy(&mut self, node: usize, busy: bool) {
        let word = &mut self.busy[node / 64];
        *word = *word & !(1 << (node % 64)) | u64::from(busy) << (node % 64);
    }
}

impl Scheduler {
    #[inline]
    fn slice_cycles(&self, tile: &Tile) -> u64 {
        let cycles = self.windows[tile.node].cycles(tile.core.cpu.cycle, self.windows.len());
        cycles.min(self.longest_slice).min(LONGEST_SLICE)
    }

    /// The limits of a slice of `tile` that lasts until about `cycle`.
    #[inline]
    fn limits(&self, tile: &Tile, cycle: u64) -> Limits {
        let room = OUTBOX_CAPACITY - tile.core.view.outbox.used();
        let posts = if self.windows[tile.node].posts() { room } else { 0 };
        let is_its_moment = self.present == Moment::new(self.now(), Kind::Core, tile.node);
        let ahead_from = self.now() + u64::from(is_its_moment);
        Limits {
            hard: self.end.min(cycle + OVERRUN),
            soft: cycle,
            posts,
            breakpoints: true,
            ahead_from,
            // A tally is taken back by running the slice again, which must end at the same place.
            polls_from: if tile.core.tally.is_some() {
                NEVER
            } else {
                tile.core.cpu.cycle + POLL_LEAD
            },
        }
    }

    #[inline]
    fn end_slice(&mut self, tile: &Tile) {
        if self.batches.threads > 1 {
            let busy = tile.is_running() && self.slice_cycles(tile) >= SHORTEST_IN_BATCH;
            self.batches.set_busy(tile.node, busy);
        }
        self.reschedule_core(tile);
    }

    /// Notes whether the mesh has held up a store of the core of `node`.
    #[inline]
    pub(in crate::chip) fn note_store(&mut self, node: usize, held_up: bool) {
        self.windows[node].stored(held_up);
    }
}

impl Board {
    /// Does what [`Board::run_reference`] does. If it is `PROBED`, it stops at the moment of a core
    /// that is at a breakpoint, and returns that core's node.
    pub(super) fn run_ahead<const PROBED: bool>(&mut self) -> Result<Option<usize>, Error> {
        while let Some(moment) = self.next_event()? {
            let node = moment.node();
            if moment.kind() == Kind::Core {
                self.end_bursts(node);
            }
            match moment.kind() {
                Kind::Arrival => self.deliver_all(moment.cycle()),
                Kind::Dma => self.step_all_dma(moment.cycle())?,
                Kind::Core => match self.tiles[node].core.view.outbox.next().copied() {
                    Some(store) => self.send_posted(node, store),
                    None if PROBED && self.tiles[node].is_at_breakpoint() => return Ok(Some(node)),
                    None if self.prepare_core(node)? || self.may_run_early(node) => {
                        self.run_core(node)
                    }
                    None => {}
                },
            }
        }
        Ok(None)
    }

    /// Delivers the messages of this cycle, which come before all else in it.
    #[inline(never)]
    fn deliver_all(&mut self, cycle: u64) {
        while self.network.in_flight.next_arrival() == cycle {
            self.deliver_next();
        }
    }

    /// Takes the steps of DMA in this cycle, which come next.
    #[inline(never)]
    fn step_all_dma(&mut self, cycle: u64) -> Result<(), Error> {
        while let moment = self.scheduler.channels.first()
            && moment.cycle() == cycle
        {
            self.scheduler.present = moment;
            self.step_dma(moment.node())?;
        }
        Ok(())
    }

    /// Sends the next store in a core's outbox. The core has run on as if that were all, so if
    /// there is more to it, the core goes back to where the reference has it.
    #[inline(always)]
    fn send_posted(&mut self, node: usize, store: Posted) {
        let now = self.scheduler.now();
        if self.tiles[node].far_polls.is_due_at_store() {
            return self.roll_back(node, now + 1);
        }
        let sent = self.send_posted_store(node, store);
        if sent == now {
            let tile = &mut self.tiles[node];
            tile.core.view.outbox.pop();
            return self.scheduler.cores.set(node, tile.core_time());
        }
        self.roll_back(node, now + 1);
        let tile = &mut self.tiles[node];
        if let State::Requesting(Request::Store { .. }) = tile.state {
            tile.state = State::Ready;
        }
        self.finish_store(node, now, sent);
        self.reschedule_core(node);
    }

    /// Whether a core that has just been served may as well run on, although it is stalled until
    /// later. That spares an event for each access to external memory.
    #[inline]
    fn may_run_early(&self, node: usize) -> bool {
        let (tile, scheduler) = (&self.tiles[node], &self.scheduler);
        tile.is_running()
            && (scheduler.now()..scheduler.end).contains(&tile.core.cpu.cycle)
            && !scheduler.batches.is_busy(node)
            && !self.layout.flat
    }

    /// Runs the core of `node`, which nothing else keeps from it.
    #[inline(never)]
    fn run_core(&mut self, node: usize) {
        let (now, tile) = (self.tiles[node].core.cpu.cycle, &self.tiles[node]);
        // A core that has always been alone has nothing to undo, and is quicker for not keeping
        // the means to. Flat memory has no room for them.
        if !tile.has_run_ahead()
            && let until = self.alone_until(node)
            && (until == NEVER || self.layout.flat)
        {
            let until = until.min(self.scheduler.end).min(now + LONGEST_RUN);
            self.execute(node, Limits { breakpoints: true, ..Limits::exactly(until) });
            return self.reschedule_core(node);
        }
        let (mut cycles, batches) =
            (self.scheduler.slice_cycles(tile), &mut self.scheduler.batches);
        if batches.is_busy(node) {
            batches.governor.note_batch(now);
            if batches.governor.shares {
                return self.run_batch(node, cycles);
            }
        } else if batches.governor.shares && cycles >= SHORTEST_IN_BATCH {
            cycles = FIRST_SLICE;
        }
        let limits = self.scheduler.limits(tile, now + cycles);
        self.tiles[node].run_slice(&mut self.engine, limits);
        self.scheduler.end_slice(&self.tiles[node]);
    }

    /// Runs a slice of `cycles` for `first`, and one for each busy core whose clock is near.
    #[inline(never)]
    fn run_batch(&mut self, first: usize, cycles: u64) {
        if self.network.mesh.has_claims() {
            (0..self.tiles.len()).for_each(|node| {
                if self.scheduler.batches.is_busy(node) {
                    self.end_bursts(node);
                }
            });
        }
        let Self { scheduler, tiles, engine, .. } = self;
        let (mut tasks, now, mut work) =
            (std::mem::take(&mut scheduler.batches.tasks), scheduler.now(), 0);
        for (word, &bits) in scheduler.batches.busy.iter().enumerate() {
            let rest = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            for bits in rest.take_while(|&bits| bits != 0) {
                let node = 64 * word + bits.trailing_zeros() as usize;
                let (start, tile) = (tiles[node].core.cpu.cycle, &mut tiles[node]);
                let joins = node == first
                    || (now..scheduler.end.min(now + cycles / 2)).contains(&start)
                        && tile.is_running()
                        && tile.make_room_for_slice(scheduler.horizon(node));
                if joins {
                    let until = (now + cycles).min(start + scheduler.slice_cycles(tile));
                    work += until - start;
                    tasks.push(Task { node, limits: scheduler.limits(tile, until) });
                }
            }
        }
        let Batches { threads: most, pool, .. } = &mut scheduler.batches;
        let threads = (*most).min(tasks.len()).min((work / CYCLES_PER_THREAD) as usize);
        if threads > 1 {
            pool.get_or_insert_with(|| Pool::new(*most, engine))
                .run(&tasks, tiles, threads, engine);
        } else {
            tasks.iter().for_each(|task| tiles[task.node].run_slice(engine, task.limits));
        }
        tasks.drain(..).for_each(|task| scheduler.end_slice(&tiles[task.node]));
        scheduler.batches.tasks = tasks;
    }
}
