//! Ctrl-C, as a request that long work looks at from time to time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// Whether the user has asked for the work to stop. It then ends with an `interrupted` finding.
#[inline]
pub fn requested() -> bool {
    REQUESTED.load(Relaxed)
}

/// Makes or withdraws the request. A signal handler may call this.
pub fn set(requested: bool) {
    REQUESTED.store(requested, Relaxed);
}
