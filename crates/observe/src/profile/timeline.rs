//! Rows of activity over time, in a fixed number of steps that double in length as a run grows.

use std::ops::Range;

use super::Profile;

/// The steps of all rows together, at most, and of one row at least.
const CELLS: usize = 1 << 21;
const FEWEST_STEPS: usize = 64;
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#[derive(Clone)]
pub(super) struct Rows {
    /// For each row, the active cycles in each step. Empty until the row is first used.
    rows: Vec<Vec<u64>>,
    steps: usize,
    /// A step is `1 << shift` cycles.
    shift: u32,
}

impl Rows {
    pub fn new(count: usize) -> Self {
        let steps = 1 << (CELLS / count.max(1)).clamp(FEWEST_STEPS, 4096).ilog2();
        Self { rows: vec![Vec::new(); count], steps, shift: 0 }
    }

    pub fn step(&self) -> u64 {
        1 << self.shift
    }

    /// Spreads `amount` active cycles evenly over `cycles`, which is not empty.
    #[inline]
    pub fn add(&mut self, row: usize, cycles: Range<u64>, amount: u64) {
        let step = cycles.start >> self.shift;
        match self.rows[row].get_mut(step as usize) {
            Some(cell) if (cycles.end - 1) >> self.shift == step => *cell += amount,
            _ => self.spread(row, cycles, amount),
        }
    }

    #[inline(never)]
    fn spread(&mut self, row: usize, Range { start, end }: Range<u64>, amount: u64) {
        self.reach(end);
        let cells = &mut self.rows[row];
        cells.resize(self.steps, 0);
        let mut given = 0;
        for step in start >> self.shift..=(end - 1) >> self.shift {
            let covered = (u128::from(step + 1) << self.shift).min(end.into()) - u128::from(start);
            let due = (covered * u128::from(amount) / u128::from(end - start)) as u64;
            cells[step as usize] += due - given;
            given = due;
        }
    }

    /// Makes the steps long enough to cover every cycle before `end`.
    pub fn reach(&mut self, end: u64) {
        while end.saturating_sub(1) >> self.shift >= self.steps as u64 {
            for cells in self.rows.iter_mut().filter(|cells| !cells.is_empty()) {
                let half = cells.len() / 2;
                (0..half).for_each(|step| cells[step] = cells[2 * step] + cells[2 * step + 1]);
                cells[half..].fill(0);
            }
            self.shift += 1;
        }
    }

    /// A core's rows of compute, stalls and waiting, from `first`. What the second lacks of
    /// `stalls` is taken evenly from the first.
    pub fn encode_core(&self, first: usize, stalls: u64, total: u64) -> [String; 3] {
        let (mut compute, mut stall) = (self.rows[first].clone(), self.rows[first + 1].clone());
        let lacking = stalls.saturating_sub(stall.iter().sum());
        let share = (lacking as f64 / compute.iter().sum::<u64>().max(1) as f64).min(1.0);
        stall.resize(self.steps, 0);
        for (compute, stall) in compute.iter_mut().zip(&mut stall) {
            let moved = ((*compute as f64 * share).round() as u64).min(*compute);
            (*compute, *stall) = (*compute - moved, *stall + moved);
        }
        [&compute, &stall, &self.rows[first + 2]].map(|cells| self.digits(cells, total))
    }

    /// A row as the record holds it, for a run of `total` cycles.
    pub fn encode(&self, row: usize, total: u64) -> String {
        self.digits(&self.rows[row], total)
    }

    fn digits(&self, cells: &[u64], total: u64) -> String {
        let digit = |(step, &active): (usize, &u64)| {
            let length = total.saturating_sub((step as u64) << self.shift).clamp(1, self.step());
            // The least activity stays visible.
            let level = (63.0 * active as f64 / length as f64).round() as usize;
            char::from(DIGITS[level.clamp(usize::from(active > 0), 63)])
        };
        let mut text: String = cells.iter().enumerate().map(digit).collect();
        text.truncate(text.trim_end_matches('A').len());
        text
    }
}

impl Profile {
    /// Halves the timeline's size by doubling its step, unless few steps are left. Says whether
    /// it did.
    pub fn coarsen_timeline(&mut self) -> bool {
        let step = self.timeline.step.max(1);
        if self.total / step < FEWEST_STEPS as u64 {
            return false;
        }
        let level = |digit: &u8| DIGITS.iter().position(|own| own == digit).unwrap_or(0);
        let mean = |pair: &[u8]| DIGITS[pair.iter().map(level).sum::<usize>().div_ceil(2)] as char;
        let cores = self.cores.iter_mut().flat_map(|core| &mut core.timeline);
        for row in cores.chain(self.engines.iter_mut().map(|engine| &mut engine.timeline)) {
            *row = row.as_bytes().chunks(2).map(mean).collect();
        }
        self.timeline.step = 2 * step;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cycle_is_lost_as_the_steps_grow() {
        let mut rows = Rows::new(1);
        let (mut time, mut sum) = (0, 0);
        for length in 1..3000 {
            rows.add(0, time..time + length, length / 3);
            (time, sum) = (time + length + 7, sum + length / 3);
        }
        assert_eq!((rows.rows[0].len(), rows.step()), (4096, 2048));
        assert_eq!(rows.rows[0].iter().sum::<u64>(), sum);
    }

    #[test]
    fn a_row_shows_the_share_of_each_step() {
        let mut rows = Rows::new(1);
        rows.add(0, 0..6, 6);
        rows.add(0, 12..13, 1);
        rows.reach(16_000);
        assert_eq!(rows.encode(0, 16_000), "/gAQ");
    }
}
