//! The left-looking factorisation, a panel of columns at a time, from DDR to DDR.

use corefield_epu::{Ddr, Epu, Ocm, Result};

use super::panel;

/// Columns in a panel, if OCM has the room.
const WIDEST: usize = 128;
/// OCM keeps room for this many panels that are passing through: the one being factored, the one
/// that updates it and the next, and two more for the gaps between them.
const PASSING: usize = 5;

/// A Cholesky factor that the array has computed.
#[derive(Default)]
pub(super) struct Factor {
    order: usize,
    /// Columns in each panel but the last.
    pub width: usize,
    /// Whether some panels did not fit in OCM, and came from DDR each time that they were needed.
    pub streamed: bool,
    /// The first pivot that was not positive. There are no panels from its own on.
    pub failure: Option<usize>,
    /// Each panel's columns in turn, from the row of its first pivot down.
    panels: Vec<Vec<i32>>,
}

/// A panel that has been factored.
struct Finished {
    ddr: Ddr<i32>,
    resident: Option<Ocm<i32>>,
}

impl Finished {
    /// Its last `rows` rows, in OCM.
    fn last_rows(&self, epu: &Epu, rows: usize) -> Result<Ocm<i32>> {
        let all = self.ddr.shape()[3];
        match &self.resident {
            Some(panel) => panel.slice(3, all - rows..all),
            None => epu.load(&self.ddr.slice(3, all - rows..all)?),
        }
    }
}

impl Factor {
    /// Factors the matrix whose lower triangle `entry` gives by row and column, in fixed point.
    pub fn compute(
        epu: &Epu,
        order: usize,
        entry: &dyn Fn(usize, usize) -> i32,
        progress: &dyn Fn(f64),
    ) -> Result<Self> {
        let _scope = epu.scope("cholesky");
        let words = epu.largest_free_ocm() / size_of::<i32>();
        let width = 1 << (words / (PASSING * order)).clamp(1, WIDEST).ilog2();
        let mut factor = Self { order, width, ..Self::default() };
        let mut finished: Vec<Finished> = Vec::new();
        let mut spare_words = words;
        for first in (0..order).step_by(width) {
            let (rows, columns) = (order - first, width.min(order - first));
            let start = epu.profile().cycles();
            let mut entries = vec![0; columns * rows];
            for (column, entries) in entries.chunks_mut(rows).enumerate() {
                let from_diagonal = entries.iter_mut().enumerate().skip(column);
                from_diagonal.for_each(|(row, to)| *to = entry(first + row, first + column));
            }
            let ddr = Ddr::from_vec([1, 1, columns, rows], entries)?;
            let target = epu.load(&ddr)?;
            let mut sources = finished.iter().map(|panel| panel.last_rows(epu, rows));
            let mut next = sources.next();
            while let Some(source) = std::mem::replace(&mut next, sources.next()) {
                panel::update(epu, &target, &source?)?;
            }
            if let Some(column) = panel::factor(epu, &target)? {
                factor.failure = Some(first + column);
                break;
            }
            epu.copy_out(&target, &ddr)?;
            factor.streamed |= rows > width && spare_words < (1 + PASSING) * target.len();
            if !factor.streamed {
                spare_words -= target.len();
            }
            finished.push(Finished { ddr, resident: (!factor.streamed).then_some(target) });
            epu.name_phase(&format!("columns {} to {}", first + 1, first + columns), start);
            let done = (first + columns) as f64 / order as f64;
            progress(done * done * (3.0 - 2.0 * done));
        }
        epu.finish()?;
        factor.panels =
            finished.into_iter().map(|panel| panel.ddr.into_vec()).collect::<Result<_>>()?;
        Ok(factor)
    }

    /// Column `index`, from the diagonal down.
    pub fn column(&self, index: usize) -> &[i32] {
        let within = index % self.width;
        let rows = self.order - (index - within);
        &self.panels[index / self.width][within * rows..][within..rows]
    }
}
