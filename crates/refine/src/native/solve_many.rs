//! Triangular solves for many right-hand sides, as matrix products.

use std::ops::Range;

use super::{
    Host,
    block::{Elimination, Prefetcher},
    panel::Panel,
    scan::MAX_TILE,
    simd::{Isa, Real, SimdRoutine, Vector},
    strips::Strips,
    threads::TaskQueue,
};

/// The most strips of right-hand sides that share one pass over L.
const MAX_STRIPS_PER_TASK: usize = 4;

pub fn solve<T: Real>(host: &Host, l: &Strips<T>, columns: &mut [f64]) {
    let mut x = Panel::zeros(l.n, columns.len() / l.n, l.height);
    let tiny = T::TINY_IN_SOLUTION.to_f64();
    x.for_each(|_, at, packed| *packed = T::from_f64(columns[at].flush(tiny)));
    // Each right-hand side has a lane to itself, so the division into tasks cannot change a result.
    let threads = host.threads_for(x.strips().min(l.n * columns.len() / 2_000_000));
    let strips_per_task = x.strips().div_ceil(threads).min(MAX_STRIPS_PER_TASK);
    host.run(
        threads,
        &Sweeps {
            l,
            x: &x,
            strips_per_task,
            tasks: TaskQueue::new(x.strips().div_ceil(strips_per_task)),
        },
    );
    x.for_each(|_, at, packed| columns[at] = packed.to_f64());
}

struct Sweeps<'a, T> {
    l: &'a Strips<T>,
    x: &'a Panel<T>,
    strips_per_task: usize,
    tasks: TaskQueue,
}

impl<T: Real> SimdRoutine for Sweeps<'_, T> {
    #[inline(always)]
    fn run<I: Isa>(&self) {
        while let Some(task) = self.tasks.take() {
            let strips =
                task * self.strips_per_task..self.x.strips().min((task + 1) * self.strips_per_task);
            // SAFETY: each task is its own strips, and goes to one thread.
            unsafe {
                self.sweep::<T::Vector<I>, false>(strips.clone());
                self.sweep::<T::Vector<I>, true>(strips);
            }
        }
    }
}

impl<T: Real> Sweeps<'_, T> {
    /// # Safety
    /// `strips` must belong to this thread.
    #[inline(always)]
    unsafe fn sweep<V: Vector<Real = T>, const BACKWARD: bool>(&self, strips: Range<usize>) {
        let end = self.l.n.next_multiple_of(V::GROUP);
        let tiles = end.div_ceil(MAX_TILE);
        // Tiles are counted in the direction of the sweep.
        let span = |turn: usize| {
            let tile = if BACKWARD { tiles - 1 - turn } else { turn };
            tile * MAX_TILE..end.min((tile + 1) * MAX_TILE)
        };
        for turn in 0..tiles {
            let columns = span(turn);
            for earlier in 0..=turn {
                let on_diagonal = earlier == turn;
                for offset in (0..columns.len()).step_by(V::GROUP) {
                    let (column, depth) = match (on_diagonal, BACKWARD) {
                        (false, _) => (columns.start + offset, span(earlier)),
                        (true, false) => {
                            (columns.start + offset, columns.start..columns.start + offset)
                        }
                        (true, true) => {
                            (columns.end - offset - V::GROUP, columns.end - offset..columns.end)
                        }
                    };
                    // The groups of a strip of L share the fetching of its next tile.
                    let share = MAX_TILE * V::GROUP;
                    let next = self.l.column(column / V::HEIGHT, 0).wrapping_add(
                        depth.end * V::HEIGHT + column % V::HEIGHT / V::GROUP * share,
                    );
                    let finish = on_diagonal.then_some(T::TINY_IN_SOLUTION);
                    let elimination =
                        Elimination::<T, BACKWARD> { l: self.l, column, depth, finish };
                    for strip in strips.clone() {
                        let part = share / strips.len();
                        let start = next.wrapping_add((strip - strips.start) * part);
                        // SAFETY: L is final, and the columns in `depth` were finished before these.
                        unsafe {
                            elimination.apply(
                                self.x.rows::<V>(strip),
                                Prefetcher::new(start, part, MAX_TILE),
                            )
                        }
                    }
                }
            }
        }
    }
}
