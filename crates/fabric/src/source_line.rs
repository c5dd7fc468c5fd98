//! The line of a kernel's source that asked for an operation.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fmt,
    panic::Location,
    ptr::NonNull,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Set in the address of a [`Foreign`], which like a `Location` is aligned to more than a byte.
const FOREIGN: usize = 1;

/// Whether any thread has used [`SourceLine::stand_in`]. Until then, Rust kernels skip the thread-local.
static ANY_STAND_IN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static STAND_IN: Cell<Option<SourceLine>> = const { Cell::new(None) };
}

/// A line in a language other than Rust.
struct Foreign {
    file: &'static str,
    line: u32,
}

/// A line of a kernel's source, in Rust or in the language that drives the chip through bindings.
///
/// It is one word, since kernels pass it with every operation. Equal values are the same line, but
/// two calls on one line may give unequal values.
#[derive(Clone, Copy, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("{self}")]
pub struct SourceLine(NonNull<()>);

// SAFETY: it stands for a shared `'static` reference to data that never changes.
unsafe impl Send for SourceLine {}
// SAFETY: as above.
unsafe impl Sync for SourceLine {}

impl SourceLine {
    /// The caller's line, as `Location::caller` gives it, unless another [stands in](Self::stand_in).
    #[inline(always)]
    #[track_caller]
    pub fn caller() -> Self {
        let own = Self(NonNull::from(Location::caller()).cast());
        if ANY_STAND_IN.load(Relaxed) { own.replaced() } else { own }
    }

    #[cold]
    fn replaced(self) -> Self {
        STAND_IN.get().unwrap_or(self)
    }

    /// A line in another language. Each distinct line is kept for the life of the process.
    pub fn foreign(file: &str, line: u32) -> Self {
        static KNOWN: Mutex<BTreeMap<&str, BTreeMap<u32, SourceLine>>> =
            Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = known.get_key_value(file).map(|(&kept, _)| kept);
        let file = kept.unwrap_or_else(|| file.to_owned().leak());
        *known.entry(file).or_default().entry(line).or_insert_with(|| {
            let foreign = NonNull::from(Box::leak(Box::new(Foreign { file, line })));
            Self(foreign.cast().map_addr(|address| address | FOREIGN))
        })
    }

    /// Runs `work`, during which [`SourceLine::caller`] returns this line on this thread.
    pub fn stand_in<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<SourceLine>);

        impl Drop for Restore {
            fn drop(&mut self) {
                STAND_IN.set(self.0);
            }
        }

        ANY_STAND_IN.store(true, Relaxed);
        let _restore = Restore(STAND_IN.replace(Some(self)));
        work()
    }

    /// The file's name.
    pub fn file(self) -> &'static str {
        self.parts().0
    }

    /// The line, from 1.
    pub fn line(self) -> u32 {
        self.parts().1
    }

    /// The column, from 1; or 0 if it is not known.
    pub fn column(self) -> u32 {
        self.parts().2
    }

    fn parts(self) -> (&'static str, u32, u32) {
        let address = self.0.as_ptr();
        if address.addr() & FOREIGN == 0 {
            // SAFETY: an address without the `FOREIGN` bit is that of a `&'static Location`.
            let location: &'static Location = unsafe { &*address.cast() };
            return (location.file(), location.line(), location.column());
        }
        // SAFETY: an address with the `FOREIGN` bit is that of a leaked `Foreign`.
        let foreign: &Foreign = unsafe { &*address.map_addr(|marked| marked & !FOREIGN).cast() };
        (foreign.file, foreign.line, 0)
    }
}

/// `file:line:column`, or `file:line`.
impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (file, line, 0) => write!(f, "{file}:{line}"),
            (file, line, column) => write!(f, "{file}:{line}:{column}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_foreign_line_stands_in_for_as_long_as_it_is_asked_to() {
        let foreign = SourceLine::foreign("kernel.py", 7);
        assert_eq!(foreign, SourceLine::foreign("kernel.py", 7));
        assert_eq!(foreign.stand_in(|| SourceLine::caller().to_string()), "kernel.py:7");
        assert_eq!((SourceLine::caller().file(), SourceLine::caller().line()), (file!(), line!()));
    }
}
