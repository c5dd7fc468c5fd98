//! The solver on an EPU: the array factors in fixed point, and the host does the rest in fp64.
//!
//! The factor of a matrix with a unit diagonal has no entry above 1, so one binary point serves all
//! of it. A solution has no such bound, which is why the triangular solves are the host's.

mod factor;
mod panel;

use corefield_epu::Epu;
use corefield_fabric::{Chip, Record};
use corefield_refine::{
    Backend, BackendError, Error, Pivots, Progress, ProgressCallback, ScaledMatrix, Solution, Work,
    solve_with,
};
use factor::Factor;
use panel::ONE;
use serde_json::json;

use crate::request::{ChipReport, HostClock, Request};

/// [`Target::solve`](crate::Target::solve) on an EPU.
pub(crate) fn run(
    request: Request<'_>,
    record: &mut Record,
) -> Result<(Solution, ChipReport), Error> {
    let megaflops =
        request.machine.number("host.megaflops", 1.0..=1e9).map_err(BackendError::from)?;
    let epu = Epu::build(request.machine, request.run)?;
    let mut backend = EpuBackend {
        epu: &epu,
        host: HostClock::new(megaflops * 1e6),
        progress: request.options.progress.as_ref(),
        scales: Vec::new(),
        factor: Factor::default(),
    };
    let outcome = solve_with(&mut backend, request.a, request.b, request.options);
    epu.fill_record(record);
    let report = ChipReport {
        chip_seconds: epu.profile().seconds(),
        host_seconds: backend.host.seconds(),
        section: json!({ "tile": backend.factor.width, "streamed": backend.factor.streamed }),
    };
    Ok((outcome?, report))
}

struct EpuBackend<'a> {
    epu: &'a Epu,
    host: HostClock,
    progress: Option<&'a ProgressCallback>,
    /// What brings the driver's diagonal, which is only near 1, to 1.
    scales: Vec<f64>,
    factor: Factor,
}

impl Backend for EpuBackend<'_> {
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError> {
        let n = a.order();
        let diagonal = |index| a.get(index, index) * (1.0 + shift);
        // A diagonal entry that is not positive stays so, and fails as a pivot in its turn.
        let scale =
            |index| if diagonal(index) > 0.0 { diagonal(index).sqrt().recip() } else { 1.0 };
        self.scales = (0..n).map(scale).collect();
        let entry = |row: usize, column: usize| {
            let value = if row == column { diagonal(row) } else { a.get(row, column) };
            (value * self.scales[row] * self.scales[column] * f64::from(ONE)).round() as i32
        };
        // Two multiplications and a conversion for each entry of a triangle.
        self.host.count(3 * (n * (n + 1) / 2) as u64);
        let progress = |done| ProgressCallback::report(self.progress, Progress::Factoring(done));
        self.factor = Factor::compute(self.epu, n, &entry, &progress)?;
        Ok(self.factor.failure.map_or(Pivots::Positive, Pivots::FailedAt))
    }

    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError> {
        let n = self.scales.len();
        // The factor is held as whole numbers, each `ONE` times its value.
        let rescale = |x: &mut [f64]| {
            x.iter_mut().zip(&self.scales).for_each(|(x, scale)| *x *= scale * f64::from(ONE));
        };
        for x in columns.chunks_mut(n) {
            rescale(x);
            for j in 0..n {
                let (l, (head, below)) = (self.factor.column(j), x.split_at_mut(j + 1));
                head[j] /= f64::from(l[0]);
                below.iter_mut().zip(&l[1..]).for_each(|(x, &l)| *x -= f64::from(l) * head[j]);
            }
            for j in (0..n).rev() {
                let l = self.factor.column(j);
                let sum: f64 = x[j + 1..].iter().zip(&l[1..]).map(|(x, &l)| x * f64::from(l)).sum();
                x[j] = (x[j] - sum) / f64::from(l[0]);
            }
            rescale(x);
            self.host.count(2 * (n * n) as u64);
        }
        Ok(())
    }

    fn charge(&mut self, work: Work) -> Result<(), BackendError> {
        self.host.charge(work);
        Ok(())
    }

    /// An entry is rounded once for each panel before its own, so this allows two units.
    fn roundoff(&self) -> f64 {
        2.0 / f64::from(ONE)
    }

    /// The fallback takes the host n³/3 operations, and a step 4n².
    fn fallback_cost(&self, n: usize, columns: usize) -> usize {
        n / (12 * columns.max(1))
    }
}
