//! Ctrl-C, as a request that long work looks at from time to time.
//!
//! A command line runs inside [`guard`]. Work that calls [`requested`] then stops in its own way,
//! and says how far it got. Any other work is ended for it, with nothing left behind.

mod cleanup;
mod signals;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub(crate) use cleanup::CleanupEntry;
pub use cleanup::Scratch;
pub use signals::guard;

static REQUESTED: AtomicBool = AtomicBool::new(false);
/// Whether some work has seen the present request.
static NOTICED: AtomicBool = AtomicBool::new(false);
static HOLDS: AtomicUsize = AtomicUsize::new(0);

/// Whether the user has asked for the work to stop. It then ends with an `interrupted` finding.
#[inline]
pub fn requested() -> bool {
    let requested = REQUESTED.load(Relaxed);
    if requested {
        NOTICED.store(true, Relaxed);
    }
    requested
}

/// Makes or withdraws the request. A signal handler may call this.
pub fn set(requested: bool) {
    NOTICED.store(false, Relaxed);
    REQUESTED.store(requested, Relaxed);
}

/// While one of these lives, Ctrl-C only makes the request, and never ends the process.
#[must_use]
pub struct Hold(());

/// Keeps Ctrl-C from ending the process, as at a prompt.
pub fn hold() -> Hold {
    HOLDS.fetch_add(1, Relaxed);
    Hold(())
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, Relaxed);
    }
}
