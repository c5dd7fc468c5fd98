//! A child process that is killed at its time limit, on Ctrl-C, or when its parent dies.

use std::{
    io::{self, ErrorKind, Read},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use corefield_fabric::interrupt;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

/// How much of each output stream is kept, from its end.
const TAIL_BYTES: usize = 16 << 10;
/// How often a waiting thread looks for Ctrl-C.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) enum End {
    Exited(ExitStatus),
    TimedOut,
    Interrupted,
}

pub(crate) struct Ended {
    pub end: End,
    pub stdout: String,
    pub stderr: String,
}

/// Makes SIGTERM and SIGHUP act as Ctrl-C does, so that a sweep whose batch job or terminal ends
/// still writes its tables. One that is ignored, as under `nohup`, stays so.
pub fn stop_on_signals() {
    extern "C" fn stop(_: libc::c_int) {
        interrupt::set(true);
    }
    for signal in [libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to atomics.
        unsafe {
            if libc::signal(signal, stop as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Runs `command` in a process group of its own, all of which has been killed when this returns.
pub(crate) fn supervise(command: &mut Command, timeout: Duration) -> io::Result<Ended> {
    let parent = Some(process::getpid());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    // SAFETY: these are plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before that call.
            if process::getppid() == parent { Ok(()) } else { Err(ErrorKind::Other.into()) }
        })
    };
    let mut child = spawn(command)?;
    let (id, started) = (Pid::from_child(&child), Instant::now());
    let tails = [child.stdout.take().map(tail), child.stderr.take().map(tail)];
    let (exited, exit) = mpsc::channel();
    let watcher = thread::spawn(move || {
        // With NOWAIT the child keeps its id, so that id still means its group below.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(id), options));
        let _ = exited.send(());
    });
    let cut_short = loop {
        if exit.recv_timeout(POLL_INTERVAL).is_ok() {
            break None;
        } else if interrupt::requested() {
            break Some(End::Interrupted);
        } else if started.elapsed() > timeout {
            break Some(End::TimedOut);
        }
    };
    let _ = process::kill_process_group(id, Signal::KILL);
    // The child may have left its group.
    child.kill()?;
    let _ = watcher.join();
    let status = child.wait()?;
    // A process that has left the group may hold the pipes for ever.
    let [stdout, stderr] = tails.map(|tail| {
        tail.and_then(|it| it.recv_timeout(Duration::from_secs(2)).ok()).unwrap_or_default()
    });
    Ok(Ended { end: cut_short.unwrap_or(End::Exited(status)), stdout, stderr })
}

/// A program that has just been copied is "busy" while another thread's child, not yet past its
/// exec, holds the descriptor that wrote it.
fn spawn(command: &mut Command) -> io::Result<Child> {
    for _ in 0..250 {
        match command.spawn() {
            Err(it) if it.kind() == ErrorKind::ExecutableFileBusy => thread::sleep(POLL_INTERVAL),
            other => return other,
        }
    }
    command.spawn()
}

fn tail(mut pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut kept = Vec::new();
        while pipe.by_ref().take(1 << 16).read_to_end(&mut kept).is_ok_and(|length| length > 0) {
            kept.drain(..kept.len().saturating_sub(TAIL_BYTES));
        }
        let _ = sender.send(String::from_utf8_lossy(&kept).into_owned());
    });
    receiver
}
