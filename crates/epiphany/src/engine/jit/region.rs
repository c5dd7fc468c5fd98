//! A translated region, and the call into it.

use std::{
    hash::{Hash, Hasher},
    ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use corefield_native::Mapping;

use super::{
    counts::Meanings,
    host_mode,
    installed::Instance,
    plan::{Leave, Point},
    source::Source,
    state::Mode,
};
use crate::{
    cpu::{Cpu, pipeline::Pipeline, registers::status},
    engine::{
        Core, Limits, LogEntry, Posted, Tally, Tracking, View,
        outbox::Targets,
        undo::{Replaced, spare},
    },
};

/// Translated code keeps one counter: cycles left above this bit, instructions run below it.
pub(super) const CYCLE_SHIFT: u32 = 21;
/// The most cycles of one call. At two instructions a cycle, the count cannot overflow its bits.
const MAX_SLICE: u64 = 1 << (CYCLE_SHIFT - 2);
/// The same while a log is kept, which then needs little room.
const LOGGED_SLICE: u64 = 1 << 10;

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
    /// What each timer has counted until the head of the present trace, apart from time.
    pub events: [u32; 2],
}

/// The state in which translated code may be entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EntryKey {
    pub pc: u32,
    /// LS and LE, while a hardware loop is running.
    pub hardware_loop: Option<(u32, u32)>,
    pub pipeline: Pipeline,
    pub mode: Mode,
    pub tracking: Tracking,
}

impl Hash for EntryKey {
    /// The other fields seldom tell keys apart, and hashing them would slow every lookup.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let place = u64::from(self.pc) << 2 | self.tracking as u64;
        (place << 30 ^ u64::from(self.mode.config), self.pipeline).hash(state);
    }
}

impl EntryKey {
    #[inline(always)]
    pub fn of(Core { cpu, view, .. }: &Core) -> Self {
        let hardware_loop = (cpu.lc != 0).then_some((cpu.ls, cpu.le));
        let (mode, tracking) = (Mode::of(cpu), view.undo.tracking);
        Self { pc: cpu.pc, hardware_loop, pipeline: cpu.pipeline, mode, tracking }
    }
}

pub(super) struct Entry {
    pub key: EntryKey,
    /// What the code is told, in order to start there.
    pub selector: u32,
    /// The most cycles that may pass before the code next checks its time.
    pub horizon: u32,
    /// Whether it is the head of a loop that only waits.
    pub polls: bool,
}

/// One way out of a region.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub point: Point,
    /// The code stores the pc itself, because it came from a register.
    pub computed_pc: bool,
    pub leave: Leave,
}

pub(super) struct Region {
    pub entries: Vec<Entry>,
    pub exits: Vec<Exit>,
    pub source: Source,
    /// That of the plan that it was made from.
    pub fingerprint: u64,
    pub code: Mapping,
    /// The tables in which its jumps look up their targets.
    pub _jump_tables: Vec<Box<[u8]>>,
    pub meanings: Meanings,
    /// Whether it writes a log.
    pub logs: bool,
    pub misses: Mutex<Misses>,
}

/// How often a region has lacked a path, and the one made because of that.
#[derive(Default)]
pub(super) struct Misses {
    count: u64,
    attempts: u32,
    replacement: Weak<Region>,
}

/// Takes the processor, the memory's data, the budget and an entry; returns an exit.
pub(super) type Function = unsafe extern "C" fn(*mut Cpu, *mut u8, *mut Budget, u32) -> u32;

impl Region {
    fn misses(&self) -> MutexGuard<'_, Misses> {
        self.misses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a miss, and says whether it is time to think of translating again, at `price` misses
    /// for each instruction.
    pub fn count_miss(&self, price: u64) -> bool {
        let mut misses = self.misses();
        misses.count += 1;
        let period = (price * (self.source.steps.min(500) as u64 + 16)).div_ceil(8);
        misses.count.is_multiple_of(period << misses.attempts)
    }

    /// Makes that time come half as often, in case translating again does not help.
    pub fn put_off_replacement(&self) {
        self.misses().attempts += 1;
    }

    pub fn replacement(&self) -> Option<Arc<Self>> {
        self.misses().replacement.upgrade()
    }

    pub fn replace_with(&self, better: &Arc<Self>) {
        self.misses().replacement = Arc::downgrade(better);
    }
}

impl Instance {
    /// Runs from `entry`, unless there is too little time for that. Returns why it has left, and
    /// the instruction that has just jumped, if one has.
    #[inline(always)]
    pub fn run(
        &mut self,
        entry: usize,
        cpu: &mut Cpu,
        view: &mut View,
        limits: Limits,
        tally: Option<&mut Tally>,
        mut log: Option<&mut Vec<LogEntry>>,
    ) -> Option<(Leave, Option<u32>)> {
        let Region { source, entries, exits, code, logs, .. } = &*self.region;
        assert_eq!(*logs, log.is_some());
        if entries[entry].polls && cpu.cycle >= limits.polls_from {
            return Some((Leave::BeforePoll, None));
        }
        let longest = if *logs { LOGGED_SLICE } else { MAX_SLICE };
        let counts_events = cpu.timers_watch_instructions();
        let hard = if counts_events { limits.hard.min(cpu.event_deadline()) } else { limits.hard };
        let slice = hard.min(limits.soft).saturating_sub(cpu.cycle).min(longest);
        let may_overrun = cpu.cycle + slice + u64::from(source.span) < hard;
        if !may_overrun && slice <= entries[entry].horizon.into() {
            return None;
        }
        if source.reads_timers {
            cpu.expose_timers(slice as u32);
        }
        let (data, outbox) = (source.memory(view).data(), &mut view.outbox);
        let room = if source.posts { outbox.room(cpu) } else { 0 };
        let posted = spare(&mut outbox.stores, room);
        // A cycle issues at most two instructions, and each logs at most twice.
        let most_steps = 4 * (slice as usize + source.span as usize + 1);
        let steps = log.as_mut().map_or(ptr::null_mut(), |log| spare(log, most_steps));
        // A cycle issues at most one store, which replaces at most two words.
        let (undo, tracks) = (&mut view.undo, source.tracking != Tracking::Off);
        assert!(!tracks || source.memory.0 == 0);
        let replaced = spare(&mut undo.entries, if tracks { most_steps / 2 } else { 0 });
        let mut budget = Budget {
            counter: (slice << CYCLE_SHIFT) as i64,
            may_overrun,
            polls_above: match limits.polls_from.saturating_sub(cpu.cycle) {
                lead @ ..MAX_SLICE => (slice as i64 - lead as i64) << CYCLE_SHIFT,
                _ => i64::MIN,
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
            events: [0; 2],
        };
        // SAFETY: the mapping holds a function of this type. It accesses `budget`, the fields of
        // `cpu`, storing only valid values, and the data and word tables of a memory of the size that
        // `memory` has just checked, at offsets that it tests against that size first. It stamps
        // only a memory at address 0, which has stamps. It uses the counters that the region has
        // meanings for, and its jump tables within their lengths, and appends whole entries to the outbox and the logs, within the room just
        // made.
        let number = unsafe {
            let function = std::mem::transmute::<*mut u8, Function>(code.start());
            let arguments = (&raw mut *cpu, data, &raw mut budget, entries[entry].selector);
            let (number, underflowed) = host_mode::call(function, source.host_mode, arguments);
            cpu.status |= u32::from(underflowed) * status::BUS;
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
        let exit @ Exit { point, .. } = &exits[number as usize];
        cpu.cycle +=
            (slice as i64 - (budget.counter >> CYCLE_SHIFT)) as u64 + u64::from(point.cycles);
        cpu.instructions +=
            (budget.counter as u64 & ((1 << CYCLE_SHIFT) - 1)) + u64::from(point.instructions);
        cpu.pipeline = point.pipeline;
        point.mode.apply(cpu);
        if counts_events {
            cpu.count_events([0, 1].map(|timer| budget.events[timer] + point.events[timer]));
        }
        if !exit.computed_pc {
            cpu.pc = point.pc;
        }
        Some((exit.leave, point.jumped_from))
    }
}
