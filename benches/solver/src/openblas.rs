//! The OpenBLAS in SciPy's wheel, called directly so that Python costs it nothing.
//!
//! Copies and workspace are prepared outside the timed calls.

use std::{
    env,
    error::Error,
    ffi::{CStr, c_char, c_int, c_void},
};

use libloading::Library;

use crate::{problem::Problem, timed};

pub struct OpenBlas(Library);

/// Calls a Fortran routine, all of whose arguments are pointers.
macro_rules! fortran {
    ($library:expr, $name:literal, $($argument:expr),*) => {{
        type Routine = unsafe extern "C" fn($(fortran!(@pointer $argument)),*);
        let routine = *$library.get::<Routine>($name).expect("OpenBLAS has this routine");
        timed(|| routine($($argument as *const _ as *const c_void),*)).0
    }};
    (@pointer $argument:expr) => { *const c_void };
}

impl OpenBlas {
    pub fn load() -> Result<Self, Box<dyn Error>> {
        let path = env::var_os("OPENBLAS").ok_or("OPENBLAS is not set; use benches/solver/run")?;
        // SAFETY: the library's initialisers only detect the processor and start threads.
        Ok(Self(unsafe { Library::new(path) }?))
    }

    /// Its version, and the kernels that it chose.
    pub fn describe(&self) -> String {
        // SAFETY: this is the function's C signature, and it returns a static string.
        unsafe {
            let describe =
                self.0.get::<extern "C" fn() -> *const c_char>(b"scipy_openblas_get_config");
            CStr::from_ptr(describe.expect("OpenBLAS has this routine")()).to_string_lossy().into()
        }
    }

    pub fn set_threads(&self, threads: usize) {
        // SAFETY: this is the function's C signature.
        let set = unsafe { self.0.get::<extern "C" fn(c_int)>(b"scipy_openblas_set_num_threads") };
        set.expect("OpenBLAS has this routine")(threads as c_int);
    }

    pub fn dposv(&self, problem: &Problem, triangle: u8) -> (f64, Vec<f64>) {
        let (mut a, mut x) = (problem.a.clone(), problem.b.clone());
        let (n, mut info) = (problem.n as c_int, 0);
        let (a_start, x_start) = (a.as_mut_ptr(), x.as_mut_ptr());
        // SAFETY: the arrays have the sizes that LAPACK documents for one right-hand side.
        let seconds = unsafe {
            fortran!(
                self.0,
                b"scipy_dposv_",
                &triangle,
                &n,
                &1,
                a_start,
                &n,
                x_start,
                &n,
                &raw mut info
            )
        };
        assert_eq!(info, 0);
        (seconds, x)
    }

    pub fn dsposv(&self, problem: &Problem, triangle: u8) -> (f64, Vec<f64>) {
        let mut a = problem.a.clone();
        let (mut x, mut work) = (vec![1.0; problem.n], vec![1.0; problem.n]);
        let mut single_work = vec![1.0_f32; problem.n * (problem.n + 1)];
        let (n, mut steps, mut info) = (problem.n as c_int, 0, 0);
        // SAFETY: the arrays have the sizes that LAPACK documents for one right-hand side.
        let seconds = unsafe {
            fortran!(
                self.0,
                b"scipy_dsposv_",
                &triangle,
                &n,
                &1,
                a.as_mut_ptr(),
                &n,
                problem.b.as_ptr(),
                &n,
                x.as_mut_ptr(),
                &n,
                work.as_mut_ptr(),
                single_work.as_mut_ptr(),
                &raw mut steps,
                &raw mut info
            )
        };
        assert!(info == 0 && steps >= 0, "dsposv fell back");
        (seconds, x)
    }

    /// The seconds for one product of square fp32 matrices.
    pub fn sgemm(&self, order: usize) -> f64 {
        let mut random = fastrand::Rng::with_seed(3);
        let mut matrix = || (0..order * order).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
        let (a, b, mut c, n) = (matrix(), matrix(), matrix(), order as c_int);
        // SAFETY: all three matrices are `order` x `order`.
        unsafe {
            fortran!(
                self.0,
                b"scipy_sgemm_",
                &b'N',
                &b'N',
                &n,
                &n,
                &n,
                &1.0_f32,
                a.as_ptr(),
                &n,
                b.as_ptr(),
                &n,
                &1.0_f32,
                c.as_mut_ptr(),
                &n
            )
        }
    }
}
