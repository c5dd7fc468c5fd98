//! A SHAVE's loop: take a task, bring the tiles within reach, run a kernel, and report.
//!
//! Tiles in CMX are used where they lie, in whichever slice. Tiles in DDR are staged in the SHAVE's
//! own slice, and the operands of the next update arrive while it works on this one.

use std::ops::Range;

use corefield_myriad::{
    Buffer, Mailbox, Shave, Ticket, Transfer,
    kernels::{Matrix, Tier, sub_outer_product},
};

use super::{gemv, graph::Pass, tiles::Tiles, triangular};

pub(super) type TaskMessage = [u32; 4];
pub(super) type CompletionMessage = [u32; 2];

const NONE: u32 = u32::MAX;
pub(super) const STOP: TaskMessage = [NONE; 4];

/// One tile task.
#[derive(Clone)]
pub(super) struct TileTask {
    pub pass: Pass,
    pub chain: usize,
    /// Empty for the chain's triangular task.
    pub updates: Range<usize>,
}

impl TileTask {
    pub fn encode(&self) -> TaskMessage {
        [self.pass as usize, self.chain, self.updates.start, self.updates.end].map(|n| n as u32)
    }

    /// `None` for [`STOP`].
    fn decode(message: TaskMessage) -> Option<Self> {
        let [pass, chain, start, end] = message.map(|word| word as usize);
        Some(Self { pass: *Pass::ALL.get(pass)?, chain, updates: start..end })
    }
}

pub(super) struct Completion {
    pub shave: usize,
    pub failed_pivot: Option<usize>,
}

impl Completion {
    fn encode(&self) -> CompletionMessage {
        [self.shave as u32, self.failed_pivot.map_or(NONE, |pivot| pivot as u32)]
    }

    pub fn decode([shave, pivot]: CompletionMessage) -> Self {
        Self { shave: shave as usize, failed_pivot: (pivot != NONE).then_some(pivot as usize) }
    }
}

/// A tile's row and column.
type Place = (usize, usize);

/// The staging buffer for the tile that a task changes; operands use the four after it.
const TARGET: usize = 0;

pub(super) struct Worker<'a> {
    shave: &'a mut Shave,
    tiles: &'a Tiles,
    tier: Tier,
    /// `None` when the tiles are in CMX.
    staging: Option<[Buffer<f32>; 5]>,
}

/// Runs the tasks that arrive in `inbox`, until [`STOP`] does.
pub(super) async fn serve(
    shave: &mut Shave,
    tiles: &Tiles,
    tier: Tier,
    inbox: Mailbox<TaskMessage>,
    completions: Mailbox<CompletionMessage>,
) {
    let mut worker = Worker::new(shave, tiles, tier);
    while let Some(tile_task) = TileTask::decode(worker.shave.receive(inbox).await) {
        worker.perform(&tile_task, completions).await;
    }
}

impl<'a> Worker<'a> {
    pub fn new(shave: &'a mut Shave, tiles: &'a Tiles, tier: Tier) -> Self {
        let staging =
            tiles.streamed.then(|| [(); 5].map(|()| shave.alloc(tiles.side * tiles.side)));
        Self { shave, tiles, tier, staging }
    }

    /// Runs one task, and tells the LEON.
    pub async fn perform(&mut self, tile_task: &TileTask, completions: Mailbox<CompletionMessage>) {
        // Finding the tiles' addresses and sizes.
        self.shave.integer_ops(16);
        let failed_pivot = match tile_task.pass {
            Pass::Factor => self.factor(tile_task).await,
            Pass::Forward | Pass::Backward => {
                self.substitute(tile_task).await;
                None
            }
        };
        let completion = Completion { shave: self.shave.index(), failed_pivot };
        self.shave.send(completions, completion.encode()).await;
    }

    async fn factor(&mut self, tile_task: &TileTask) -> Option<usize> {
        let (tier, place @ (row, column)) = (self.tier, self.tiles.place(tile_task.chain));
        let arriving = self.fetch(&[place], TARGET);
        let target = self.view(place, TARGET);
        let mut failed_pivot = None;
        match (tile_task.updates.clone(), row == column) {
            (updates, true) if updates.is_empty() => {
                self.arrive(arriving).await;
                failed_pivot = triangular::potrf(self.shave, tier, target);
            }
            (updates, false) if updates.is_empty() => {
                let trsm = |shave: &mut Shave, _, [l]: [Matrix; 1]| {
                    triangular::trsm(shave, tier, target, l);
                };
                self.stream(arriving, 0..1, |_| [(column, column)], trsm).await;
            }
            (updates, true) => {
                let syrk = |shave: &mut Shave, _, [a]: [Matrix; 1]| {
                    triangular::syrk(shave, tier, target, a);
                };
                self.stream(arriving, updates, |k| [(row, k)], syrk).await;
            }
            (updates, false) => {
                let gemm = |shave: &mut Shave, _, [a, b]: [Matrix; 2]| {
                    sub_outer_product(shave, tier, target, a, b);
                };
                self.stream(arriving, updates, |k| [(row, k), (column, k)], gemm).await;
            }
        }
        if let Some(staging) = self.staging {
            let home = self.tiles.buffer(row, column);
            self.shave.copy(staging[TARGET].slice(..home.len()), home).await;
        }
        failed_pivot.map(|pivot| column * self.tiles.side + pivot)
    }

    async fn substitute(&mut self, tile_task: &TileTask) {
        let (tiles, tier, forward) = (self.tiles, self.tier, tile_task.pass == Pass::Forward);
        let segment_of = |chain| if forward { chain } else { tiles.count - 1 - chain };
        let own = segment_of(tile_task.chain);
        let target = tiles.segment(own);
        if tile_task.updates.is_empty() {
            let kernel = if forward { triangular::syrv_forward } else { triangular::syrv_backward };
            let syrv = |shave: &mut Shave, _, [l]: [Matrix; 1]| kernel(shave, tier, target, l);
            return self.stream(None, 0..1, |_| [(own, own)], syrv).await;
        }
        let kernel = if forward { gemv::sub_product } else { gemv::sub_transposed_product };
        let place = |k| [(own.max(segment_of(k)), own.min(segment_of(k)))];
        let gemv = |shave: &mut Shave, k, [a]: [Matrix; 1]| {
            kernel(shave, tier, target, a, tiles.segment(segment_of(k)));
        };
        self.stream(None, tile_task.updates.clone(), place, gemv).await;
    }

    /// Runs `kernel` for each of `steps` on the tiles at `places(step)`, once `target` has arrived.
    async fn stream<const N: usize>(
        &mut self,
        target: Option<Ticket>,
        steps: Range<usize>,
        places: impl Fn(usize) -> [Place; N],
        kernel: impl Fn(&mut Shave, usize, [Matrix; N]),
    ) {
        let first_buffer = |step: usize| 1 + 2 * (step % 2);
        let mut arriving = self.fetch(&places(steps.start), first_buffer(steps.start));
        self.arrive(target).await;
        for step in steps.clone() {
            self.arrive(arriving.take()).await;
            if step + 1 < steps.end {
                arriving = self.fetch(&places(step + 1), first_buffer(step + 1));
            }
            let places = places(step);
            let operands = std::array::from_fn(|at| self.view(places[at], first_buffer(step) + at));
            kernel(self.shave, step, operands);
            self.shave.loop_back();
        }
    }

    /// Starts one linked transfer of tiles into consecutive staging buffers, if tiles are staged.
    fn fetch(&mut self, places: &[Place], first_buffer: usize) -> Option<Ticket> {
        let sources = places.iter().map(|&(row, column)| self.tiles.buffer(row, column));
        let mut moves = sources.zip(self.staging?.into_iter().skip(first_buffer));
        let first = moves.next().map(|(from, to)| Transfer::new(from, to))?;
        Some(self.shave.start(moves.fold(first, |transfer, (from, to)| transfer.then(from, to))))
    }

    async fn arrive(&mut self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            self.shave.wait(ticket).await;
        }
    }

    /// The tile at `place`, where it lies or else in that staging buffer.
    fn view(&self, (row, column): Place, buffer: usize) -> Matrix {
        let data = self.staging.map_or(self.tiles.buffer(row, column), |staging| staging[buffer]);
        self.tiles.view(data, row, column)
    }
}
