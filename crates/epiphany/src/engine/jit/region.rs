//! A translated region, and the call into it.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
};

use super::plan::{Leave, Point};
use crate::{
    cpu::{Cpu, pipeline::Pipeline},
    engine::{Limits, View},
    memory::{Mapping, Ram},
};

/// Translated code keeps one counter: cycles left above this bit, instructions run below it.
pub(super) const CYCLE_SHIFT: u32 = 21;
/// The most cycles of one call. At two instructions a cycle, the count cannot overflow its bits.
const MAX_SLICE: u64 = 1 << (CYCLE_SHIFT - 2);

/// The time that translated code is given.
pub(super) struct Budget {
    pub counter: i64,
    /// Whether it goes on to the first backward jump after its time, in place of stopping short.
    pub may_overrun: bool,
}

/// The state in which translated code may be entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EntryKey {
    pub pc: u32,
    /// LS and LE, while a hardware loop is running.
    pub hardware_loop: Option<(u32, u32)>,
    pub pipeline: Pipeline,
}

impl EntryKey {
    pub fn of(cpu: &Cpu) -> Self {
        let hardware_loop = (cpu.lc != 0).then_some((cpu.ls, cpu.le));
        Self { pc: cpu.pc, hardware_loop, pipeline: cpu.pipeline }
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
    /// No path without a backward jump takes more cycles than this.
    pub span: u32,
}

pub(super) struct Region {
    pub entries: Vec<Entry>,
    exits: Vec<Exit>,
    source: Source,
    code: Mapping,
    misses: Cell<u64>,
    replacement: RefCell<Weak<Region>>,
}

/// Takes the processor, the memory's data, the budget and an entry; returns an exit.
type Function = unsafe extern "C" fn(*mut Cpu, *mut u8, *mut Budget, u32) -> u32;

impl Region {
    pub fn new(entries: Vec<Entry>, exits: Vec<Exit>, source: Source, code: Mapping) -> Self {
        Self { entries, exits, source, code, misses: Cell::new(0), replacement: RefCell::default() }
    }

    fn memory<'a>(&self, view: &'a View) -> &'a Ram {
        let ram = view.near(self.source.memory.0, 1);
        ram.filter(|ram| (ram.base, ram.size) == self.source.memory)
            .expect("all cores have the same memories")
    }

    /// Whether the memory holds the code that this was made from.
    pub fn matches(&self, view: &View) -> bool {
        let ram = self.memory(view);
        self.source.instructions.iter().all(|&(pc, len, word)| ram.load(pc, len) as u32 == word)
    }

    pub fn contains(&self, pc: u32) -> bool {
        self.source.instructions.binary_search_by_key(&pc, |&(address, ..)| address).is_ok()
    }

    pub fn set_marks(&self, view: &View, mark: u8, on: bool) {
        let ram = self.memory(view);
        for &(pc, len, _) in &self.source.instructions {
            ram.set_mark(pc, len.into(), mark, on);
        }
    }

    /// Runs from `entry`, unless there is too little time for that.
    #[inline]
    pub fn run(&self, entry: usize, cpu: &mut Cpu, view: &View, limits: Limits) -> Option<Exit> {
        let slice = limits.hard.min(limits.soft).saturating_sub(cpu.cycle).min(MAX_SLICE);
        let may_overrun = cpu.cycle + slice + u64::from(self.source.span) < limits.hard;
        if !may_overrun && slice <= self.entries[entry].horizon.into() {
            return None;
        }
        if self.source.reads_timers {
            cpu.expose_timers(slice as u32);
        }
        let mut budget = Budget { counter: (slice << CYCLE_SHIFT) as i64, may_overrun };
        // SAFETY: the mapping holds a function of this type. It accesses `budget`, the fields of
        // `cpu`, storing only valid values, and the data and marks of a memory of the size that
        // `memory` has just checked, at offsets that it tests against that size first.
        let number = unsafe {
            let function = std::mem::transmute::<*mut u8, Function>(self.code.start());
            function(cpu, self.memory(view).data(), &raw mut budget, entry as u32)
        };
        let exit @ Exit { point, .. } = self.exits[number as usize];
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

    /// Counts one unforeseen exit, and says whether it is time to translate again. That time
    /// comes ever more rarely, in case doing so does not help.
    pub fn count_miss(&self, threshold: u32) -> bool {
        self.misses.set(self.misses.get() + 1);
        let period =
            (u64::from(threshold) * (self.source.instructions.len() as u64 + 16) / 8).max(1);
        self.misses.get().is_multiple_of(period) && (self.misses.get() / period).is_power_of_two()
    }

    pub fn replacement(&self) -> Option<Rc<Self>> {
        self.replacement.borrow().upgrade()
    }

    pub fn replace_with(&self, better: &Rc<Self>) {
        *self.replacement.borrow_mut() = Rc::downgrade(better);
    }
}
