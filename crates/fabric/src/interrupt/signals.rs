//! The command line's signal handlers. They only wake a thread, which does the rest.
//!
//! `sigaction` and `_exit` come from `libc`: `rustix` has neither, and `signal-hook` cannot tell
//! whether a signal is ignored.

use std::{
    any::Any,
    io::{self, Read},
    mem,
    os::unix::net::UnixStream,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
    ptr,
    sync::{Once, OnceLock, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use libc::c_int;

use super::{HOLDS, NOTICED, REQUESTED, cleanup};

/// How long work has to notice Ctrl-C.
const GRACE: Duration = Duration::from_millis(500);
/// A wrapper such as `timeout` delivers one Ctrl-C twice, within this time.
const ECHO: Duration = Duration::from_millis(50);
/// Stands for a Ctrl-C that only makes the request.
const REQUEST: u8 = 0;

/// Where the handler writes the number of each signal.
static WAKER: OnceLock<UnixStream> = OnceLock::new();

/// Runs a program's whole `work`, so that no signal leaves a draft or a process behind.
///
/// Ctrl-C sets [`requested`](super::requested), and the status becomes 130. The process ends at
/// once on a second Ctrl-C, SIGTERM or SIGHUP, and after half a second if nothing has looked at the
/// request. A file that passes the system's limit of size is an error of the write, and output
/// whose reader has gone gives status 141. The handlers stay for the life of the process.
pub fn guard(work: impl FnOnce() -> ExitCode) -> ExitCode {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        // Without a spare descriptor or thread, signals keep their usual effect.
        let _ = install();
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if printing_failure(panic.payload()).is_none() {
                usual(panic);
            }
        }));
    });
    let status =
        panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(
            |payload| match printing_failure(&*payload) {
                Some(text) if text.ends_with(&format!("(os error {})", libc::EPIPE)) => {
                    status_of(libc::SIGPIPE).into()
                }
                Some(text) => crate::report_error(text),
                None => panic::resume_unwind(payload),
            },
        );
    if super::requested() { status_of(libc::SIGINT).into() } else { status }
}

/// The message, if `println!` or one of its kin panicked because it could not write.
fn printing_failure(payload: &dyn Any) -> Option<&String> {
    payload.downcast_ref::<String>().filter(|text| text.starts_with("failed printing to std"))
}

/// What a shell reports for a process that `signal` has ended.
fn status_of(signal: c_int) -> u8 {
    128 + signal as u8
}

fn install() -> io::Result<()> {
    let (reader, writer) = UnixStream::pair()?;
    // A shell's `> >(tee log)` is our child, but not ours to end.
    let inherited = cleanup::children("self");
    thread::Builder::new().name("signals".to_owned()).stack_size(1 << 18).spawn(move || {
        let signal = await_end(reader);
        cleanup::end_descendants(&inherited);
        cleanup::remove_files();
        // SAFETY: this ends the process, and runs no code that other threads could be using.
        unsafe { libc::_exit(status_of(signal).into()) }
    })?;
    WAKER.get_or_init(|| writer);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ] {
        // SAFETY: zero is a valid `sigaction`, and `handle` does only what a handler may.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            // `nohup`, and a script's `&`, ask that a signal be ignored.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = handle as extern "C" fn(c_int) as usize;
                action.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
    Ok(())
}

extern "C" fn handle(signal: c_int) {
    let byte = match signal {
        libc::SIGXFSZ => return,
        libc::SIGINT if !REQUESTED.load(Relaxed) || HOLDS.load(Relaxed) > 0 => {
            super::set(true);
            REQUEST
        }
        _ => signal as u8,
    };
    // A handler must leave `errno` alone. The reader never closes, so this write succeeds.
    _ = WAKER.get().map(|waker| rustix::io::write(waker, &[byte]));
}

/// Returns the signal that is to end the process, once there is one.
fn await_end(mut reader: UnixStream) -> c_int {
    let is_unnoticed = || REQUESTED.load(Relaxed) && !NOTICED.load(Relaxed);
    let mut asked = Instant::now();
    loop {
        let mut byte = [REQUEST];
        let timed = reader.set_read_timeout(is_unnoticed().then_some(GRACE));
        match timed.and_then(|()| reader.read_exact(&mut byte)).map(|()| byte[0]) {
            Ok(REQUEST) => asked = Instant::now(),
            Ok(signal) if c_int::from(signal) == libc::SIGINT && asked.elapsed() < ECHO => {}
            Ok(signal) => return signal.into(),
            Err(_) if is_unnoticed() && HOLDS.load(Relaxed) == 0 => return libc::SIGINT,
            Err(_) => {}
        }
    }
}
