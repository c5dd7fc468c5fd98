//! The program that `corefield host` starts.

use std::{
    env,
    ffi::{CStr, OsString},
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use corefield_sdk::{EnvironmentOptions, Sdk};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, set_parent_process_death_signal};

use crate::HostError;

const EM_ARM: u16 = 40;
const EM_EPIPHANY: u16 = 0x1223;

/// The library takes this signal to mean that the simulator has ended. Other programs die of it.
const SIMULATOR_GONE: Signal = Signal::POWER;

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(crate) struct HostProgram {
    name: String,
    child: Child,
    /// Readable once the program has ended. Old kernels have no such thing.
    end: Option<OwnedFd>,
}

impl HostProgram {
    pub fn start(
        words: &[OsString],
        sdk: &Sdk,
        corefield: &Path,
        board_name: &str,
        is_debugged: bool,
    ) -> Result<Self, HostError> {
        let (program, arguments) =
            words.split_first().ok_or_else(|| HostError::plain("no host program was given"))?;
        let name = program.display().to_string();
        let cannot_run = |cause: &str| HostError::plain(format!("cannot run {name}: {cause}"));

        let mut variables = sdk.environment(corefield, &EnvironmentOptions::inherited());
        // A platform that the user has chosen stays.
        variables.retain(|(name, _)| *name != "EPIPHANY_HDF" || env::var_os(name).is_none());
        let mut search_path = sdk.root().join("tools/session:").into_os_string();
        search_path.extend(
            variables.iter().filter(|(name, _)| *name == "PATH").map(|(_, path)| path.clone()),
        );
        let path =
            find(Path::new(program), &search_path).ok_or_else(|| cannot_run("no such program"))?;

        let helpers = sdk.root().join("tools/host/libexec");
        let mut command = Command::new(&path);
        match elf_machine(&path) {
            Some(EM_EPIPHANY) => {
                return Err(cannot_run("it is a program for the cores; use `corefield run`"));
            }
            Some(EM_ARM) => {
                command = Command::new(helpers.join("run-arm"));
                command.arg(&path);
            }
            Some(_) if !path.starts_with("/bin") && !path.starts_with("/usr/bin") => {}
            // A script or a shell may go on to start an ARM program.
            _ => {
                if env::var_os("LD_PRELOAD").is_none() {
                    command.env("LD_PRELOAD", helpers.join("arm-exec.so"));
                }
            }
        }
        command.args(arguments).envs(variables);
        command.env("PATH", search_path).env("COREFIELD_BOARD", board_name);
        // SAFETY: these are plain system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                if is_debugged {
                    libc::signal(libc::SIGINT, libc::SIG_IGN);
                }
                Ok(set_parent_process_death_signal(Some(SIMULATOR_GONE))?)
            })
        };
        let child = command.spawn().map_err(|cause| cannot_run(&cause.to_string()))?;
        let end = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
        Ok(Self { name, child, end })
    }

    pub fn end(&self) -> Option<BorrowedFd<'_>> {
        self.end.as_ref().map(AsFd::as_fd)
    }

    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// What to tell the user, if a signal that is worth a word ended the program.
    pub fn describe_death(&self, status: ExitStatus) -> Option<String> {
        let signal =
            status.signal().filter(|signal| ![libc::SIGINT, libc::SIGPIPE].contains(signal))?;
        // SAFETY: `strsignal` returns a C string, which is copied before any other call.
        let meaning = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
        Some(format!("the host program {} died of signal {signal} ({meaning})", self.name))
    }
}

impl Drop for HostProgram {
    /// A program that is still running gets a moment to flush its output and leave by itself.
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_millis(300);
        while matches!(self.status(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        // Both fail only if the program has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The status that a shell would report.
pub(crate) fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// Ctrl-C reaches the host too, which may want to go on using the board.
pub(crate) fn leave_interrupts_to_host() {
    extern "C" fn note(_: libc::c_int) {
        WAS_INTERRUPTED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe {
        libc::signal(libc::SIGINT, note as extern "C" fn(libc::c_int) as usize);
        libc::signal(libc::SIGQUIT, libc::SIG_IGN);
    }
}

/// Whether there has been a Ctrl-C since [`leave_interrupts_to_host`].
pub(crate) fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Relaxed)
}

/// Finds a program as a shell would, and failing that in the current folder.
fn find(program: &Path, search_path: &OsString) -> Option<PathBuf> {
    let is_bare_name = program.parent() == Some(Path::new(""));
    let folders = env::split_paths(search_path).filter(|_| is_bare_name);
    folders.chain([".".into()]).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The `e_machine` of an ELF file; `None` for any other file, such as a script.
fn elf_machine(path: &Path) -> Option<u16> {
    let mut header = [0; 20];
    corefield_fabric::open_input(path).ok()?.read_exact(&mut header).ok()?;
    header.starts_with(b"\x7fELF").then(|| u16::from_le_bytes([header[18], header[19]]))
}
