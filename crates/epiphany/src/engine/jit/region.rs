//! A translated region, and the call into it.

use std::{
    ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use super::{
    counts::Meanings,
    host_mode,
    installed::Instance,
    plan::{Leave, Point},
};
use crate::{
    cpu::{Cpu, pipeline::Pipeline},
    engine::{
        Core, Limits, LogEntry, Posted, SpinTrials, Tally, Tracking, View, outbox::Targets,
        undo::Replaced,
    },
    memory::{Mapping, Ram},
};

/// Translated code keeps one counter: cycles left above this bit, instructions run below it.
pub(super) const CYCLE_SHIFT: u32 = 21;
/// The most cycles of one call. At two instructions a cycle, the count cannot overflow its bits.
const MAX_SLICE: u64 = 1 << (CYCLE_SHIFT - 2);
/// The same while a log is kept, which then needs little room.
const LOGGED_SLICE: u64 = 1 << 10;

/// A slice that has run for this many cycles ends before a polling loop. The write that the loop
/// waits for is likely to come meanwhile, and would roll the slice back.
const POLL_LEAD: i64 = 128;

/// The time and the room that translated code is given.
pub(super) struct Budget {
    pub counter: i64,
    /// Whether it goes on to the first backward jump after its time, in place of stopping short.
    pub may_overrun: bool,
    /// It enters a polling loop only while the counter is at least this.
    pub polls_above: i64,
    /// The core's clock when the counter has no cycles left.
    pub deadline: u64,
    /// The outbox: the place for the next store, and the end of the room.
    pub posted: *mut Posted,
    pub posted_end: *mut Posted,
    pub targets: *const Targets,
    /// The place for the undo log's next entry, and its stamp in both bytes.
    pub undo: *mut Replaced,
    pub stamps: u16,
    /// The place for the next step.
    pub log: *mut LogEntry,
    pub counts: *mut u64,
    pub weight: u64,
    pub lowest_sp: u32,
}

/// The state in which translated code may be entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EntryKey {
    pub pc: u32,
    /// LS and LE, while a hardware loop is running.
    pub hardware_loop: Option<(u32, u32)>,
    pub pipeline: Pipeline,
    pub tracking: Tracking,
}

impl EntryKey {
    pub fn of(Core { cpu, view, .. }: &Core) -> Self {
        let hardware_loop = (cpu.lc != 0).then_some((cpu.ls, cpu.le));
        Self { pc: cpu.pc, hardware_loop, pipeline: cpu.pipeline, tracking: view.undo.tracking }
    }
}

pub(super) struct Entry {
    pub key: EntryKey,
    /// The most cycles that may pass before the code next checks its time.
    pub horizon: u32,
}

/// One way out of a region.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub point: Point,
    /// The code stores the pc itself, because it came from a register.
    pub computed_pc: bool,
    pub leave: Leave,
}

/// The code that a region was made from.
pub(super) struct Source {
    /// The base and size of the memory that holds it: the only one that the region accesses.
    pub memory: (u32, u32),
    /// Each instruction's address, length and encoding, in order of address.
    pub instructions: Vec<(u32, u8, u32)>,
    pub reads_timers: bool,
    pub posts: bool,
    /// Whether it counts on the host to read denormals as zero.
    pub zeroes_denormals: bool,
    pub tracking: Tracking,
    /// The addresses of the branches that it takes without the interpreter.
    pub branches: Vec<u32>,
    /// No path without a backward jump takes more cycles than this.
    pub span: u32,
}

pub(super) struct Region {
    pub entries: Vec<Entry>,
    pub exits: Vec<Exit>,
    pub source: Source,
    pub code: Mapping,
    pub meanings: Meanings,
    /// Whether it writes a log.
    pub logs: bool,
    pub misses: Mutex<Misses>,
}

/// How often a region has lacked a path, and the one made because of that.
#[derive(Default)]
pub(super) struct Misses {
    count: u64,
    replacement: Weak<Region>,
}

/// Takes the processor, the memory's data, the budget and an entry; returns an exit.
pub(super) type Function = unsafe extern "C" fn(*mut Cpu, *mut u8, *mut Budget, u32) -> u32;

impl Region {
    fn misses(&self) -> MutexGuard<'_, Misses> {
        self.misses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn memory<'a>(&self, view: &'a View) -> &'a Ram {
        let ram = view.near(self.source.memory.0, 1);
        ram.filter(|ram| (ram.base, ram.size) == self.source.memory)
            .expect("all cores have the same memories")
    }

    /// Whether a core can use this: its memory holds the code that this was made from, and this
    /// leaves at its breakpoints and at the polling loops that it has learnt.
    pub fn suits(&self, view: &View, polls: &SpinTrials) -> bool {
        let (ram, Source { instructions, branches, .. }) = (self.memory(view), &self.source);
        let holds = |pc: &u32| instructions.binary_search_by_key(pc, |it| it.0).is_ok();
        instructions.iter().all(|&(pc, len, word)| ram.load(pc, len) as u32 == word)
            && !view.breakpoints.iter().any(holds)
            && !branches.iter().any(|branch| polls.learnt.contains(branch))
    }

    /// Notes that the core may have run any of this code, which its marks are about to stop saying.
    pub fn note_loads(&self, view: &View) {
        self.source.instructions.iter().for_each(|&(pc, len, _)| view.note_load(pc, len));
    }

    pub fn set_marks(&self, view: &View, mark: u8, on: bool) {
        let ram = self.memory(view);
        for &(pc, len, _) in &self.source.instructions {
            ram.set_mark(pc, len.into(), mark, on);
        }
    }

    /// Counts one unforeseen exit, and says whether it is time to translate again. That time
    /// comes ever more rarely, in case doing so does not help.
    pub fn count_miss(&self, threshold: u32) -> bool {
        let mut misses = self.misses();
        misses.count += 1;
        let period =
            (u64::from(threshold) * (self.source.instructions.len() as u64 + 16) / 8).max(1);
        misses.count.is_multiple_of(period) && (misses.count / period).is_power_of_two()
    }

    pub fn replacement(&self) -> Option<Arc<Self>> {
        self.misses().replacement.upgrade()
    }

    pub fn replace_with(&self, better: &Arc<Self>) {
        self.misses().replacement = Arc::downgrade(better);
    }
}

impl Instance {
    /// Runs from `entry`, unless there is too little time for that.
    #[inline]
    pub fn run(
        &mut self,
        entry: usize,
        cpu: &mut Cpu,
        view: &mut View,
        limits: Limits,
        tally: Option<&mut Tally>,
        mut log: Option<&mut Vec<LogEntry>>,
    ) -> Option<Exit> {
        let Region { source, entries, exits, code, logs, .. } = &*self.region;
        assert_eq!(*logs, log.is_some());
        let longest = if *logs { LOGGED_SLICE } else { MAX_SLICE };
        let slice = limits.hard.min(limits.soft).saturating_sub(cpu.cycle).min(longest);
        let may_overrun = cpu.cycle + slice + u64::from(source.span) < limits.hard;
        if !may_overrun && slice <= entries[entry].horizon.into() {
            return None;
        }
        if source.reads_timers {
            cpu.expose_timers(slice as u32);
        }
        let (data, outbox) = (self.region.memory(view).data(), &mut view.outbox);
        let room = if source.posts { outbox.room(cpu) } else { 0 };
        let posted = spare(&mut outbox.stores, room);
        // A cycle issues at most two instructions, and each logs at most twice.
        let most_steps = 4 * (slice as usize + source.span as usize + 1);
        let steps = log.as_mut().map_or(ptr::null_mut(), |log| spare(log, most_steps));
        // A cycle issues at most one store, which replaces at most two words.
        let (undo, tracks) = (&mut view.undo, source.tracking != Tracking::Off);
        assert!(!tracks || source.memory.0 == 0);
        let replaced = undo.spare(if tracks { most_steps / 2 } else { 0 });
        let mut budget = Budget {
            counter: (slice << CYCLE_SHIFT) as i64,
            may_overrun,
            polls_above: match undo.stamp {
                0 => i64::MIN,
                _ => (slice as i64 - POLL_LEAD) << CYCLE_SHIFT,
            },
            deadline: cpu.cycle + slice,
            posted,
            posted_end: posted.wrapping_add(room),
            targets: Arc::as_ptr(&outbox.targets),
            undo: replaced,
            stamps: u16::from(undo.stamp) * 0x101,
            log: steps,
            weight: tally.as_ref().map_or(0, |tally| tally.weight),
            counts: self.counts.as_mut_ptr(),
            lowest_sp: u32::MAX,
        };
        // SAFETY: the mapping holds a function of this type. It accesses `budget`, the fields of
        // `cpu`, storing only valid values, and the data and marks of a memory of the size that
        // `memory` has just checked, at offsets that it tests against that size first. It stamps
        // only a memory at address 0, which has stamps. It uses the counters that the region has
        // meanings for, and appends whole entries to the outbox and the logs, within the room just
        // made.
        let number = unsafe {
            let function = std::mem::transmute::<*mut u8, Function>(code.start());
            let number = match source.zeroes_denormals {
                true => host_mode::call(function, (cpu, data, &raw mut budget, entry as u32)),
                false => function(cpu, data, &raw mut budget, entry as u32),
            };
            outbox.stores.set_len(outbox.stores.len() + budget.posted.offset_from_unsigned(posted));
            undo.entries.set_len(undo.entries.len() + budget.undo.offset_from_unsigned(replaced));
            if let Some(log) = log {
                log.set_len(log.len() + budget.log.offset_from_unsigned(steps));
            }
            number
        };
        if let Some(tally) = tally {
            tally.lowest_sp = tally.lowest_sp.min(budget.lowest_sp);
        }
        let exit @ Exit { point, .. } = exits[number as usize];
        cpu.cycle +=
            (slice as i64 - (budget.counter >> CYCLE_SHIFT)) as u64 + u64::from(point.cycles);
        cpu.instructions +=
            (budget.counter as u64 & ((1 << CYCLE_SHIFT) - 1)) + u64::from(point.instructions);
        cpu.pipeline = point.pipeline;
        if !exit.computed_pc {
            cpu.pc = point.pc;
        }
        Some(exit)
    }
}

/// Room for `count` more items at the end of `items`.
#[inline]
fn spare<T>(items: &mut Vec<T>, count: usize) -> *mut T {
    items.reserve(count);
    items.as_mut_ptr().wrapping_add(items.len())
}
