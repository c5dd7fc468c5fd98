//! The array's work on panels in OCM. A panel's axis 2 counts columns, and its axis 3 rows.
//!
//! Each core takes one row, and keeps a 64-bit sum for each of many columns. The other factor of
//! each product is the same for all rows, so it comes over the broadcast bus. When few rows are
//! left, the array is split into partitions that take different columns.

use std::ops::Range;

use corefield_epu::{Config, Epu, Ocm, Result, Rounding, Run, Var};

const FRACTION_BITS: u32 = 30;
/// 1 in fixed point. The range is from -2 to 2.
pub(super) const ONE: i32 = 1 << FRACTION_BITS;
/// Register words that an update needs besides three for each column.
const WORKING_WORDS: usize = 12;

/// Factors a panel whose first row is that of its first pivot. Gives the column of a pivot that is
/// not positive. What is above the diagonal ends up meaningless.
pub(super) fn factor(epu: &Epu, panel: &Ocm<i32>) -> Result<Option<usize>> {
    let [.., columns, rows] = panel.shape();
    if columns == 1 {
        return Ok((!divide_by_root(epu, panel)?).then_some(0));
    }
    let half = columns.next_power_of_two() / 2;
    let left = panel.slice(2, 0..half)?;
    if let Some(column) = factor(epu, &left)? {
        return Ok(Some(column));
    }
    let right = panel.region([0..1, 0..1, half..columns, half..rows])?;
    update(epu, &right, &left.slice(3, half..rows)?)?;
    Ok(factor(epu, &right)?.map(|column| half + column))
}

/// Divides a column by the root of its first entry, if that is positive.
fn divide_by_root(epu: &Epu, column: &Ocm<i32>) -> Result<bool> {
    let _scope = epu.scope("pivot");
    epu.stage_run(column, Run::new(0..1))?;
    let pivot = epu.pop::<i32>()?;
    if pivot.le(0).any()? {
        return Ok(false);
    }
    let root = pivot.fixed_sqrt(FRACTION_BITS);
    for run in epu.runs(column.len()) {
        let quotient = epu.fetch_run(column, run, 0)?.fixed_div(&root, FRACTION_BITS);
        epu.write_run(column, run, &quotient)?;
    }
    Ok(true)
}

/// Subtracts from `target` the product of `source` and the transpose of its first rows. Both have
/// the same rows.
pub(super) fn update(epu: &Epu, target: &Ocm<i32>, source: &Ocm<i32>) -> Result<()> {
    let _scope = epu.scope("update");
    let [.., columns, rows] = target.shape();
    let partitions = best_partitions(epu.config(), rows, columns);
    let cores = epu.config().cores() / partitions;
    let most_sums = (epu.free_register_words().saturating_sub(WORKING_WORDS) / 3).max(1);
    for column in (0..columns).step_by(most_sums * partitions) {
        let sums = most_sums.min((columns - column) / partitions);
        // Rows above the first of these columns are above the diagonal.
        for row in (column..rows).step_by(cores) {
            let block = Block { rows: row..rows.min(row + cores), column, sums, partitions };
            block.update(epu, target, source)?;
        }
    }
    Ok(())
}

/// The split of the array under which one column of a source is applied soonest.
fn best_partitions(config: &Config, rows: usize, columns: usize) -> usize {
    let cycles = |&partitions: &usize| {
        let cores = config.cores() / partitions;
        let flow = partitions * rows.min(cores).div_ceil(config.size) * config.row_cycles as usize;
        // A pop and a 64-bit MAC for each sum, and the test for overflow.
        rows.div_ceil(cores) * flow.max(3 * columns / partitions + 2)
    };
    let even = config.partition_counts().filter(|&count| columns.is_multiple_of(count));
    even.min_by_key(cycles).unwrap_or(1)
}

/// The part of a target that the register files hold at one time.
struct Block {
    rows: Range<usize>,
    /// Partition `p` has `sums` columns, from `column + p * sums` on.
    column: usize,
    sums: usize,
    partitions: usize,
}

impl Block {
    /// `places` in the column `first` of a panel of `height` rows, and then `pitch` further on for
    /// each later partition.
    fn run(&self, height: usize, first: usize, places: &Range<usize>, pitch: usize) -> Run {
        Run::new(first * height + places.start..first * height + places.end)
            .rows(self.partitions, pitch)
            .partitions(self.partitions)
    }

    fn update(&self, epu: &Epu, target: &Ocm<i32>, source: &Ocm<i32>) -> Result<()> {
        let [.., depth, height] = source.shape();
        let request = |k: usize| -> Result<Var> {
            let multipliers = self.column..self.column + self.sums;
            epu.stage_run(source, self.run(height, k, &multipliers, self.sums))?;
            epu.fetch_run(source, self.run(height, k, &self.rows, 0), 0)
        };
        let in_target = |sum| self.run(height, self.column + sum, &self.rows, self.sums * height);

        let mut next = Some(request(0)?);
        let mut sums: Vec<_> = (0..self.sums).map(|_| epu.wide_accumulator()).collect();
        let mut old = Vec::with_capacity(self.sums);
        let mut squares = epu.splat(0);
        for k in 1..=depth {
            let following = (k < depth).then(|| request(k)).transpose()?;
            let Some(own) = std::mem::replace(&mut next, following) else { break };
            // The old entries flow in a few at a time, behind the MACs.
            while old.len() * depth < k * self.sums {
                old.push(epu.fetch_run(target, in_target(old.len()), 0)?);
            }
            let square = own.mul_shift(&own, FRACTION_BITS as i32, Rounding::Floor);
            squares = squares.saturating_add(square);
            for sum in &mut sums {
                sum.mac(&own, epu.pop::<i32>()?);
            }
        }
        // A row of a true factor has a length of 1. The sums of a longer one may have wrapped, so
        // it is filled with a value that fails as a pivot.
        let is_too_long = squares.eq(i32::MAX);
        for (index, (sum, old)) in sums.iter().zip(&old).enumerate() {
            let change = sum.mul_shift(-1, FRACTION_BITS as i32, Rounding::HalfEven);
            let new = is_too_long.select(-ONE, old.saturating_add(change));
            epu.write_run(target, in_target(index), &new)?;
        }
        Ok(())
    }
}
