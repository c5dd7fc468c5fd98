//! A child process that cannot outstay its time, its parent or a Ctrl-C.

use std::{
    io::{self, Read},
    mem,
    os::unix::process::CommandExt,
    process::{self, Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use corefield_fabric::interrupt;

/// How much of each output stream is kept, from its end.
const TAIL_BYTES: usize = 16 << 10;
/// How often a waiting thread looks for Ctrl-C.
pub(super) const GLANCE: Duration = Duration::from_millis(20);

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
    let parent = process::id() as libc::pid_t;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    // SAFETY: these are plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            if libc::getppid() != parent {
                libc::_exit(1);
            }
            Ok(())
        })
    };
    let mut child = spawn(command)?;
    let (id, started) = (child.id(), Instant::now());
    let tails = [child.stdout.take().map(tail), child.stderr.take().map(tail)];
    let (exited, exit) = mpsc::channel();
    let watcher = thread::spawn(move || {
        // SAFETY: the call writes only to `info`, for which zeros are valid. With WNOWAIT the
        // child keeps its id, so that id still means its group below.
        while unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, id, &mut info, libc::WEXITED | libc::WNOWAIT) != 0
        } && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        let _ = exited.send(());
    });
    let cut_short = loop {
        if exit.recv_timeout(GLANCE).is_ok() {
            break None;
        } else if interrupt::requested() {
            break Some(End::Interrupted);
        } else if started.elapsed() > timeout {
            break Some(End::TimedOut);
        }
    };
    // SAFETY: the call takes no pointer.
    unsafe { libc::killpg(id as libc::pid_t, libc::SIGKILL) };
    // It may have left its group.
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
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                thread::sleep(GLANCE)
            }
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
