//! The driver over a back end that is not the host.

use std::io;

use corefield_refine::{
    Backend, BackendError, Cholesky, Error, Method, Options, Path, Pivots, ScaledMatrix, StepKind,
    Task, Warning, Work, solve_with,
};

use crate::common::{Dense, largest, random_values, with_method};

/// A scalar fp32 machine that keeps its bills.
#[derive(Default)]
struct Scalar {
    rows: Vec<Vec<f32>>,
    bills: Vec<Work>,
    shifts: Vec<f64>,
    fallback_cost: usize,
    fault: Option<io::ErrorKind>,
}

impl Backend for Scalar {
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError> {
        self.rows.clear();
        self.shifts.push(shift);
        for i in 0..a.order() {
            assert!((0.5..2.0).contains(&a.get(i, i)));
            let mut row: Vec<f32> = Vec::new();
            for (j, above) in self.rows.iter().enumerate() {
                let sum: f32 = row.iter().zip(above).map(|(a, b)| a * b).sum();
                row.push((a.get(i, j) as f32 - sum) / above[j]);
            }
            let squares: f32 = row.iter().map(|value| value * value).sum();
            let pivot = (a.get(i, i) * (1.0 + shift)) as f32 - squares;
            if pivot.is_nan() || pivot <= 0.0 {
                return Ok(Pivots::FailedAt(i));
            }
            row.push(pivot.sqrt());
            self.rows.push(row);
        }
        Ok(Pivots::Positive)
    }

    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError> {
        if let Some(kind) = self.fault {
            return Err(io::Error::from(kind).into());
        }
        for column in columns.chunks_mut(self.rows.len()) {
            assert!((1.0..2.0).contains(&largest(column.iter().copied())));
            let mut x: Vec<f32> = column.iter().map(|&value| value as f32).collect();
            for (i, row) in self.rows.iter().enumerate() {
                x[i] = (x[i] - (0..i).map(|j| row[j] * x[j]).sum::<f32>()) / row[i];
            }
            for (i, row) in self.rows.iter().enumerate().rev() {
                x[i] /= row[i];
                (0..i).for_each(|j| x[j] -= row[j] * x[i]);
                column[i] = x[i].into();
            }
        }
        Ok(())
    }

    fn charge(&mut self, work: Work) -> Result<(), BackendError> {
        self.bills.push(work);
        Ok(())
    }

    fn fallback_cost(&self, _: usize, _: usize) -> usize {
        self.fallback_cost
    }
}

#[test]
fn another_machine_takes_the_mixed_path_at_every_size_and_is_charged_for_residuals() {
    for n in [1, 2, 3, 10, 150] {
        let (a, b) = (Dense::random(n, 1), random_values(2 * n, 2));
        let mut factor =
            Cholesky::with_backend(Scalar::default(), a.view(), &Options::default()).unwrap();
        let solution = factor.solve(&b).unwrap();
        a.assert_solved(&solution.x, &b);
        assert_eq!(solution.path, Path::Mixed);
        let residuals = factor.backend().bills.iter().filter(|work| work.task == Task::Residual);
        assert_eq!(residuals.count(), solution.history.len());
    }
}

#[test]
fn the_host_falls_back_for_a_machine_without_fp64_and_charges_it() {
    let (a, mut machine) = (Dense::hilbert(11), Scalar::default());
    let b = a.times(&[1.0; 11]);
    let solution = solve_with(&mut machine, a.view(), &b, &Options::default()).unwrap();
    a.assert_solved(&solution.x, &b);
    assert!(solution.fell_back());
    let bill = machine.bills.iter().find(|work| work.task == Task::Fallback).unwrap();
    assert_eq!(bill.adds, (11 * 11 * 11 - 11) / 6);
}

#[test]
fn a_shift_saves_the_mixed_path_where_the_fallback_is_dear() {
    let a = Dense::from_fn(20, |i, j| if i == j { 1.0 + 1e-9 } else { 1.0 });
    let mut machine = Scalar { fallback_cost: 1000, ..Scalar::default() };
    let b = random_values(20, 3);
    let solution = solve_with(&mut machine, a.view(), &b, &Options::default()).unwrap();
    a.assert_solved(&solution.x, &b);
    assert!(machine.shifts[1] > 0.0 && solution.path == Path::Mixed, "{solution:?}");
    // The eigenvalues are 20 and 1e-9; the shifted factor alone would suggest under 1e8.
    assert!((4e9..2e11).contains(&solution.condition.unwrap().scaled), "{solution:?}");
}

#[test]
fn a_shift_does_not_hide_an_indefinite_matrix() {
    let a = Dense::from_fn(20, |i, j| if i == j { 1.0 - 1e-9 } else { 1.0 });
    let mut machine = Scalar { fallback_cost: 1000, ..Scalar::default() };
    let outcome = solve_with(&mut machine, a.view(), &[1.0; 20], &Options::default());
    assert!(matches!(outcome, Err(Error::NotPositiveDefinite { pivot: 1 })), "{outcome:?}");
}

#[test]
fn plain_refinement_stops_at_its_limit_and_admits_failure() {
    let (a, mut options) = (Dense::hilbert(6), with_method(Method::Plain));
    let b = a.times(&[1.0; 6]);
    options.max_iterations = Some(1);
    let short = solve_with(&mut Scalar::default(), a.view(), &b, &options).unwrap();
    assert!(!short.converged && short.warnings == [Warning::LimitMissed]);
    let kinds: Vec<_> = short.history.iter().map(|step| step.kind).collect();
    assert_eq!(kinds, [StepKind::Solve, StepKind::Correction]);

    options.max_iterations = Some(100);
    let long = solve_with(&mut Scalar::default(), a.view(), &b, &options).unwrap();
    assert!(long.converged && long.history.starts_with(&short.history));

    let singular = Dense::from_fn(2, |_, _| 1.0);
    let outcome = solve_with(&mut Scalar::default(), singular.view(), &[1.0; 2], &options);
    assert!(matches!(outcome, Err(Error::BrokeDown { pivot: 1 })));
}

#[test]
fn a_machines_own_error_reaches_the_caller() {
    let mut machine = Scalar { fault: Some(io::ErrorKind::Deadlock), ..Scalar::default() };
    let outcome =
        solve_with(&mut machine, Dense::hilbert(2).view(), &[1.0; 2], &Options::default());
    let Err(Error::Backend(error)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(error.downcast::<io::Error>().unwrap().kind(), io::ErrorKind::Deadlock);
}
