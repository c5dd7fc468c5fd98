//! Work that is asked to stop does so, wherever it has got to, and leaves a kept factor usable.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use corefield_refine::{Cholesky, Error, Method, Options, Symmetric, solve};

/// How many more times the solver is told to go on.
static PATIENCE: AtomicIsize = AtomicIsize::new(0);

#[test]
fn an_interruption_at_any_point_loses_nothing() {
    let n = 450;
    let a: Vec<f64> = (0..n * n).map(|at| if at / n == at % n { 2.0 } else { 1.0 }).collect();
    let (a, b) = (Symmetric::new(&a, n).unwrap(), vec![n as f64 + 1.0; n]);
    let mut options = Options::default();
    options.method = Method::Mixed;
    let expected = solve(a, &b, &options).unwrap().x;
    options.interrupted = Some(|| PATIENCE.fetch_sub(1, Relaxed) <= 0);

    let (mut in_factorisation, mut in_solve) = (0, 0);
    for patience in 0.. {
        PATIENCE.store(patience, Relaxed);
        let mut factor = match Cholesky::new(a, &options) {
            Err(Error::Interrupted) => {
                in_factorisation += 1;
                continue;
            }
            factor => factor.unwrap(),
        };
        match factor.solve(&b) {
            Err(Error::Interrupted) => in_solve += 1,
            solution => {
                assert_eq!(solution.unwrap().x, expected);
                break;
            }
        }
        PATIENCE.store(isize::MAX, Relaxed);
        assert_eq!(factor.solve(&b).unwrap().x, expected);
    }
    assert!(in_factorisation > 1 && in_solve > 1, "{in_factorisation} and {in_solve}");
}
