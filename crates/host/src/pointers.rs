//! Whether a host has used a mapped pointer, and whether it may be spinning on one.
//!
//! The library keeps the `.base` pointers in mappings of their own, which it never touches. The
//! kernel enters a page there only when the program first uses it, even as a system call's buffer.

use std::{fs, io, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

/// `sdk/e-hal/src/probe.c` answers this signal.
const PROBE_SIGNAL: Signal = Signal::URG;
/// The unit of processor time in `/proc`, on every Linux that can be a host.
const TICK: Duration = Duration::from_millis(10);

/// What the system shows of a host.
pub(crate) struct Process {
    /// Its first thread is running, or ready to.
    pub is_busy: bool,
    /// Its first thread has ended, after which its mappings are not shown.
    pub main_thread_has_ended: bool,
    pub has_threads: bool,
    pub processor_time: Duration,
}

impl Process {
    pub fn with_id(id: i32) -> Option<Self> {
        let status = fs::read(format!("/proc/{id}/stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let fields: Vec<&str> = status.rsplit_once(") ")?.1.split(' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
        let has_threads = number(17)? > 1;
        Some(Self {
            is_busy: fields[0] == "R",
            main_thread_has_ended: fields[0] == "Z" && has_threads,
            has_threads,
            processor_time: TICK * number(11)?.saturating_add(number(12)?),
        })
    }
}

/// Asks a host whether it spins on a pointer, unless a debugger would stop at each of its steps.
/// Says whether it did.
pub(crate) fn probe(process: i32) -> bool {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    String::from_utf8_lossy(&status).contains("\nTracerPid:\t0\n")
        && Pid::from_raw(process).is_some_and(|id| kill_process(id, PROBE_SIGNAL).is_ok())
}

/// The board's shared memory, as it shows in another process's list of mappings.
#[derive(Clone, Copy)]
pub(crate) struct SharedFile {
    pub inode: u64,
    /// The library's own mapping is this long. The others are shorter.
    pub size: u64,
    /// The cores' memories lie before this.
    pub external_offset: u64,
}

/// The memories that a host has used through pointers. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Touched {
    Nothing,
    External,
    Cores,
}

impl SharedFile {
    pub fn touched_by(self, process: i32) -> io::Result<Touched> {
        let mappings = fs::read(format!("/proc/{process}/smaps"))?;
        let (mut mapping, mut touched) = (Touched::Nothing, Touched::Nothing);
        for line in String::from_utf8_lossy(&mappings).lines() {
            if line.strip_prefix("Rss:").is_some_and(|resident| resident.trim() != "0 kB") {
                touched = touched.max(mapping);
            }
            // A mapping's first line starts with its address, and the rest with a capital.
            if !line.starts_with(|letter: char| letter.is_ascii_uppercase()) {
                mapping = self.public_mapping(line).unwrap_or(Touched::Nothing);
            }
        }
        Ok(touched)
    }

    fn public_mapping(self, line: &str) -> Option<Touched> {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let size = u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?;
        let offset = u64::from_str_radix(fields.nth(1)?, 16).ok()?;
        let inode: u64 = fields.nth(1)?.parse().ok()?;
        (inode == self.inode && size < self.size && fields.next()?.starts_with("/memfd:"))
            .then_some(if offset < self.external_offset {
                Touched::Cores
            } else {
                Touched::External
            })
    }
}
