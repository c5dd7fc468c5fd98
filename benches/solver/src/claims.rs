//! The solver against itself: memory, decaying entries, each set of kernels, and the choice of path.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    error::Error,
    sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
};

use corefield_refine::{Cholesky, Kernel, Method, Triangle};

use crate::{
    peers::faer_fp32_factor,
    problem::{Problem, options},
    quickest, timed,
};

pub fn run(orders: &[usize]) -> Result<(), Box<dyn Error>> {
    let time = |problem: &Problem, method| {
        quickest(|| timed(|| problem.solve(method, 1, Some(Triangle::Lower)))).0
    };
    println!(
        "| n | memory / A, mixed | memory / A, fp64 | decaying / usual time | same bits on 1, 2, 3 threads |"
    );
    println!("|---|---|---|---|---|");
    for &n in orders {
        let usual = Problem::random(n, 1);
        let memory =
            |method| peak_bytes(|| drop(usual.solve(method, 2, None))) / (8 * n * n) as f64;
        let [one, two, three] = [1, 2, 3].map(|threads| usual.solve(Method::Mixed, threads, None));
        println!(
            "| {n} | {:.2} | {:.2} | {:.2} | {} |",
            memory(Method::Mixed),
            memory(Method::Fp64),
            time(&Problem::decaying(n), Method::Mixed) / time(&usual, Method::Mixed),
            one == two && two == three,
        );
    }
    println!("\n| n | GFLOPS of the fp32 factorisation on one thread |\n|---|---|");
    for &n in orders {
        let problem = Problem::random(n, 1);
        let rate = |seconds: f64| (n as f64).powi(3) / 3e9 / seconds;
        print!("| {n} | faer {:.0}", rate(quickest(|| (faer_fp32_factor(&problem), ())).0));
        for &kernel in Kernel::ALL.iter().filter(|kernel| kernel.is_available()) {
            let mut options = options(Method::Mixed, 1);
            options.kernel = Some(kernel);
            let factor = || Cholesky::new(problem.view(Some(Triangle::Lower)), &options).map(drop);
            let (seconds, outcome) = quickest(|| timed(factor));
            outcome?;
            print!(", {kernel} {:.0}", rate(seconds));
        }
        println!(" |");
    }
    println!("\n| n | right-hand sides | mixed, ms | fp64, ms | default |\n|---|---|---|---|---|");
    for &n in orders {
        for columns in [1, 4, 16, 48, 96, 480] {
            let problem = Problem::random(n, columns);
            let [mixed, fp64] =
                [Method::Mixed, Method::Fp64].map(|method| 1e3 * time(&problem, method));
            let default = problem.solve(Method::Auto, 1, None).path.name();
            println!("| {n} | {columns} | {mixed:.3} | {fp64:.3} | {default} |");
        }
    }
    Ok(())
}

static COUNTING: AtomicBool = AtomicBool::new(false);
static LIVE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// The most bytes that `work` has allocated at one time.
fn peak_bytes(work: impl FnOnce()) -> f64 {
    LIVE.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    COUNTING.store(true, Relaxed);
    work();
    COUNTING.store(false, Relaxed);
    PEAK.load(Relaxed) as f64
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    if COUNTING.load(Relaxed) {
        PEAK.fetch_max(LIVE.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}
