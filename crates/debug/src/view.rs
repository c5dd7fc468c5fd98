//! A paused target, as the debugger reads it.

use std::{cell::RefCell, sync::Arc};

use corefield_debug_target::{CoreState, Target};
use corefield_program::Image;

use crate::{
    Result, refuse,
    statements::{Statement, Statements},
};

/// The most programs whose statements are remembered. A host may load any number.
const MAX_PROGRAMS: usize = 64;

/// The statements of the programs that have been looked at.
#[derive(Default)]
pub struct StatementCache(RefCell<Vec<Arc<Statements>>>);

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub target: &'a dyn Target,
    cache: &'a StatementCache,
    /// A core that has stopped at the beginning of a statement.
    pub focus: Option<(u32, &'a Statement)>,
}

impl<'a> View<'a> {
    pub fn new(target: &'a dyn Target, cache: &'a StatementCache) -> Self {
        Self { target, cache, focus: None }
    }

    /// The bits of an address that lie within one core.
    pub fn offset_mask(self) -> u32 {
        (1 << self.target.architecture().offset_bits()) - 1
    }

    /// The id of the core that `address` would lie in, which is 0 for a local address.
    pub fn owner(self, address: u32) -> u32 {
        address >> self.target.architecture().offset_bits()
    }

    /// `address` as `core` would pass it to another.
    pub fn global(self, core: u32, address: u32) -> u32 {
        let base = core << self.target.architecture().offset_bits();
        if self.owner(address) == 0 { base | address } else { address }
    }

    /// How messages name a core: `core 0x809 (0,1)`.
    pub fn core_name(self, core: u32) -> String {
        let (row, col) = self.target.position(core).unwrap_or_default();
        format!("core {core:#05x} ({row},{col})")
    }

    /// The word at `address`, as `core` sees it.
    pub fn word(self, core: u32, address: u32) -> Option<u32> {
        let mut bytes = [0; 4];
        self.target.read(self.global(core, address), &mut bytes).then(|| u32::from_le_bytes(bytes))
    }

    pub fn statements(self, core: u32) -> Option<Arc<Statements>> {
        let (program, mut known) = (self.target.image(core)?, self.cache.0.borrow_mut());
        if let Some(found) = known.iter().find(|it| Arc::ptr_eq(&it.program, program)) {
            return Some(Arc::clone(found));
        }
        if known.len() == MAX_PROGRAMS {
            known.remove(0);
        }
        known.push(Arc::new(Statements::new(program)));
        known.last().cloned()
    }

    /// One core for each of the programs that are loaded.
    pub fn programs(self) -> Vec<(u32, &'a Arc<Image>)> {
        let mut found: Vec<(u32, &Arc<Image>)> = Vec::new();
        for core in self.target.used_cores() {
            let is_new =
                |program: &&Arc<Image>| !found.iter().any(|(_, it)| Arc::ptr_eq(it, program));
            found.extend(self.target.image(core).filter(is_new).map(|program| (core, program)));
        }
        found
    }

    /// `len` bytes at `address`, as `core` sees them.
    pub fn read(self, core: u32, address: u32, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        if !self.target.read(self.global(core, address), &mut bytes) {
            let first_bad = (0..len as u32)
                .map(|offset| address.wrapping_add(offset))
                .find(|&at| !self.target.read(self.global(core, at), &mut [0]))
                .unwrap_or(address);
            refuse!(
                "cannot read {first_bad:#010x}, which is {}",
                self.target.describe_address(first_bad)
            );
        }
        Ok(bytes)
    }

    /// As many of `len` bytes at `address` as can be read.
    pub fn read_some(self, core: u32, address: u32, len: usize) -> Vec<u8> {
        self.read(core, address, len).unwrap_or_else(|_| {
            let byte = |offset| {
                let mut byte = [0];
                let address = self.global(core, address.checked_add(offset)?);
                self.target.read(address, &mut byte).then_some(byte[0])
            };
            (0..len as u32).map_while(byte).collect()
        })
    }

    /// The variable or function at `address`, as `core` sees it, with its core if that is another.
    pub fn name_of(self, core: u32, address: u32, size: u32) -> Option<String> {
        let owner = self.owner(address);
        match self.target.image(owner) {
            Some(program) => {
                let name = program.variable_at(address & self.offset_mask(), size)?;
                Some(if owner == core { name } else { format!("{name} on {owner:#05x}") })
            }
            None => self.target.image(core)?.variable_at(address, size),
        }
    }

    /// What a core is doing, in a few words.
    pub fn activity(self, core: u32) -> String {
        match self.target.state(core).unwrap_or(CoreState::Running) {
            CoreState::Exited(status) => format!("exited with status {status}"),
            CoreState::Polling(address) => match self.name_of(core, address, 1) {
                Some(name) => format!("polling {name}"),
                None => format!("polling {address:#010x}"),
            },
            CoreState::AtBarrier => "at a barrier".into(),
            CoreState::Idle => "idle".into(),
            CoreState::Looping => "in an endless loop".into(),
            CoreState::Halted => "halted".into(),
            CoreState::Running => "running".into(),
        }
    }

    /// The core that the user calls `text`: its id, its row and column, or its number from 0.
    pub fn find_core(self, text: &str) -> Result<u32> {
        let (cores, cols) = self.target.grid();
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let at = |row: u32, col: u32| {
            cores.chunks(cols as usize).nth(row as usize)?.get(col as usize).copied()
        };
        let bare = text.trim_matches(['(', ')']);
        let found = match (bare.strip_prefix("0x"), bare.split_once(',')) {
            (Some(digits), _) => u32::from_str_radix(digits, 16).ok(),
            (_, Some((row, col))) => {
                number(row).zip(number(col)).and_then(|(row, col)| at(row, col))
            }
            _ => number(bare).and_then(|index| at(index / cols, index % cols)),
        };
        match found.filter(|id| cores.contains(id)) {
            Some(id) => Ok(id),
            None => refuse!(
                "there is no core `{text}`; give an id such as {:#05x}, a row and column such as \
                 0,0, or a number below {}",
                cores[0],
                cores.len()
            ),
        }
    }
}
