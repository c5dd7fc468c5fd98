//! The scheduler, which runs on the LEON and hands tile tasks to SHAVEs through mailboxes.
//!
//! A task is handed out as soon as its inputs are final and a SHAVE of its group is idle. An update
//! task takes all the updates of its chain that are ready by then. The tables are plain Rust, and
//! each look at one is counted as integer operations.

use std::{cmp::Reverse, collections::BinaryHeap, rc::Rc};

use corefield_myriad::{Leon, Mailbox, Task};

use super::{
    Plan,
    graph::Pass,
    tiles::Tiles,
    worker::{self, Completion, CompletionMessage, TaskMessage, TileTask, Worker},
};

/// Integer operations for one look at a chain or a SHAVE, and for one push or pop of a queue.
const LOOK_OPS: u32 = 4;
const QUEUE_OPS: u32 = 12;

const TRIANGULAR: usize = 0;
const UPDATE: usize = 1;

#[derive(Clone, Copy, Default)]
struct Chain {
    /// Updates handed out so far.
    issued: usize,
    /// Updates whose inputs are final.
    available: usize,
    /// Whether it is in a queue or on a SHAVE.
    is_active: bool,
    is_finished: bool,
}

/// What the LEON knows of one SHAVE.
struct ShaveState {
    /// Its mailbox and task, once it has been needed.
    started: Option<(Mailbox<TaskMessage>, Task<()>)>,
    /// Or else the task that was started for its tile task alone.
    single_task: Option<Task<()>>,
    tile_task: Option<TileTask>,
    /// Whether it takes tasks of each group.
    serves: [bool; 2],
}

pub(super) struct Scheduler {
    tiles: Rc<Tiles>,
    plan: Plan,
    workers: Vec<ShaveState>,
    completions: Mailbox<CompletionMessage>,
    chains: Vec<Chain>,
    /// The chains that have a task ready, for each group.
    ready: [BinaryHeap<Reverse<usize>>; 2],
    tasks: u64,
}

impl Scheduler {
    pub fn new(leon: &mut Leon, tiles: Rc<Tiles>, plan: Plan) -> Self {
        let shaves = plan.split.map_or(leon.shave_count(), |split| split.shaves());
        let worker = |shave| {
            let is_triangular = plan.split.map(|split| shave < split.triangular());
            let serves = is_triangular.map_or([true, true], |first| [first, !first]);
            ShaveState { started: None, single_task: None, tile_task: None, serves }
        };
        Self {
            tiles,
            plan,
            workers: (0..shaves).map(worker).collect(),
            completions: leon.mailbox(),
            chains: Vec::new(),
            ready: Default::default(),
            tasks: 0,
        }
    }

    /// Runs every task of `pass`, telling `progress` the fraction of chains finished. Gives the
    /// pivot, if one failed.
    pub async fn run(
        &mut self,
        leon: &mut Leon,
        pass: Pass,
        progress: &dyn Fn(f64),
    ) -> Option<usize> {
        self.chains.clear();
        self.chains.resize(pass.chains(&self.tiles), Chain::default());
        for _ in &self.chains {
            leon.integer_ops(1);
            leon.loop_back();
        }
        self.examine(leon, pass, 0);
        let (mut running, mut finished, mut failure) = (0, 0, None);
        let mut dependents = Vec::new();
        loop {
            while let Some((shave, tile_task)) = self.next_task(leon, pass, failure.is_some()) {
                self.hand_out(leon, shave, tile_task).await;
                running += 1;
                leon.loop_back();
            }
            if running == 0 {
                return failure;
            }
            let report = Completion::decode(leon.receive(self.completions).await);
            let tile_task =
                self.workers[report.shave].tile_task.take().expect("only a busy SHAVE reports");
            if let Some(task) = self.workers[report.shave].single_task.take() {
                leon.join(task).await;
            }
            running -= 1;
            leon.loop_back();
            failure = failure.or(report.failed_pivot);
            self.chains[tile_task.chain].is_active = false;
            if !tile_task.updates.is_empty() {
                self.examine(leon, pass, tile_task.chain);
                continue;
            }
            self.chains[tile_task.chain].is_finished = true;
            finished += 1;
            progress(f64::from(finished) / self.chains.len() as f64);
            pass.dependents(&self.tiles, tile_task.chain, &mut dependents);
            for &chain in &dependents {
                self.examine(leon, pass, chain);
                leon.loop_back();
            }
        }
    }

    /// Ends the SHAVEs' loops, and gives the number of tasks that they ran.
    pub async fn stop_workers(self, leon: &mut Leon) -> u64 {
        let started: Vec<_> =
            self.workers.into_iter().filter_map(|worker| worker.started).collect();
        for &(mailbox, _) in &started {
            leon.send(mailbox, worker::STOP).await;
            leon.loop_back();
        }
        for (_, task) in started {
            leon.join(task).await;
            leon.loop_back();
        }
        self.tasks
    }

    /// Notes which updates of a chain have become possible, and queues it if it can go on.
    fn examine(&mut self, leon: &mut Leon, pass: Pass, number: usize) {
        let (tiles, mut chain) = (&*self.tiles, self.chains[number]);
        let is_finished = |other: usize| self.chains[other].is_finished;
        let updates = pass.updates(tiles, number);
        leon.integer_ops(LOOK_OPS);
        while chain.available < updates
            && pass.update_needs(tiles, number, chain.available).into_iter().all(is_finished)
        {
            leon.integer_ops(LOOK_OPS);
            leon.loop_back();
            chain.available += 1;
        }
        let can_finish =
            chain.issued == updates && pass.finish_needs(tiles, number).is_none_or(is_finished);
        if !chain.is_active && !chain.is_finished && (can_finish || chain.issued < chain.available)
        {
            leon.integer_ops(QUEUE_OPS);
            self.ready[if can_finish { TRIANGULAR } else { UPDATE }].push(Reverse(number));
            chain.is_active = true;
        }
        self.chains[number] = chain;
    }

    /// Pairs the most urgent task that an idle SHAVE can take with that SHAVE.
    fn next_task(&mut self, leon: &mut Leon, pass: Pass, halt: bool) -> Option<(usize, TileTask)> {
        let candidate = |group: usize| {
            let &Reverse(chain) = self.ready[group].peek().filter(|_| !halt)?;
            let is_free = |worker: &ShaveState| worker.tile_task.is_none() && worker.serves[group];
            Some((chain, group, self.workers.iter().position(is_free)?))
        };
        leon.integer_ops(2 * LOOK_OPS);
        let (number, group, shave) =
            [TRIANGULAR, UPDATE].into_iter().filter_map(candidate).min()?;
        leon.integer_ops(QUEUE_OPS);
        self.ready[group].pop();
        let chain = &mut self.chains[number];
        let tile_task = TileTask { pass, chain: number, updates: chain.issued..chain.available };
        chain.issued = chain.available;
        self.workers[shave].tile_task = Some(tile_task.clone());
        self.tasks += 1;
        Some((shave, tile_task))
    }

    async fn hand_out(&mut self, leon: &mut Leon, shave: usize, tile_task: TileTask) {
        if !self.plan.starts_each_task {
            let mailbox = self.mailbox_of(leon, shave);
            return leon.send(mailbox, tile_task.encode()).await;
        }
        let (tiles, tier, completions) = (Rc::clone(&self.tiles), self.plan.tier, self.completions);
        self.workers[shave].single_task = Some(leon.spawn(shave, async move |shave| {
            Worker::new(shave, &tiles, tier).perform(&tile_task, completions).await;
        }));
    }

    /// A SHAVE is started when it is first needed, since that takes the LEON's time.
    fn mailbox_of(&mut self, leon: &mut Leon, shave: usize) -> Mailbox<TaskMessage> {
        let start = || {
            let (tiles, tier, completions) =
                (Rc::clone(&self.tiles), self.plan.tier, self.completions);
            let inbox = leon.mailbox();
            let task = leon.spawn(shave, async move |shave| {
                worker::serve(shave, &tiles, tier, inbox, completions).await;
            });
            (inbox, task)
        };
        self.workers[shave].started.get_or_insert_with(start).0
    }
}
