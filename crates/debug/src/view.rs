//! A paused board, as the debugger reads it.

use std::{cell::RefCell, sync::Arc};

use corefield_epiphany::{
    Board, CoreState, Program,
    debug::{Inspector, globalise},
};

use crate::{
    Result, refuse,
    statements::{Statement, Statements},
};

/// The most programs whose statements are remembered. A host may load any number.
const MAX_PROGRAMS: usize = 64;

/// The statements of the programs that have been looked at.
#[derive(Default)]
pub struct Library(RefCell<Vec<Arc<Statements>>>);

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub board: Inspector<'a>,
    library: &'a Library,
    /// A core that has stopped at the beginning of a statement.
    pub focus: Option<(u32, &'a Statement)>,
}

impl<'a> View<'a> {
    pub fn new(board: &'a Board, library: &'a Library) -> Self {
        Self { board: Inspector(board), library, focus: None }
    }

    pub fn statements(self, core: u32) -> Option<Arc<Statements>> {
        let (program, mut known) = (self.board.program(core)?, self.library.0.borrow_mut());
        if let Some(found) = known.iter().find(|it| it.program.is_same(program)) {
            return Some(Arc::clone(found));
        }
        if known.len() == MAX_PROGRAMS {
            known.remove(0);
        }
        known.push(Arc::new(Statements::new(program)));
        known.last().cloned()
    }

    /// One core for each of the programs that are loaded.
    pub fn programs(self) -> Vec<(u32, &'a Program)> {
        let mut found: Vec<(u32, &Program)> = Vec::new();
        for core in self.board.cores() {
            let is_new = |program: &&Program| !found.iter().any(|(_, it)| it.is_same(program));
            found.extend(self.board.program(core).filter(is_new).map(|program| (core, program)));
        }
        found
    }

    /// `len` bytes at `address`, as `core` sees them.
    pub fn read(self, core: u32, address: u32, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        if !self.board.read(globalise(address, core), &mut bytes) {
            let layout = self.board.0.layout();
            let first_bad = (0..len as u32)
                .map(|offset| address.wrapping_add(offset))
                .find(|&at| !self.board.read(globalise(at, core), &mut [0]))
                .unwrap_or(address);
            refuse!("cannot read {first_bad:#010x}, which is {}", layout.describe(first_bad));
        }
        Ok(bytes)
    }

    /// As many of `len` bytes at `address` as can be read.
    pub fn read_some(self, core: u32, address: u32, len: usize) -> Vec<u8> {
        self.read(core, address, len).unwrap_or_else(|_| {
            let byte = |offset| {
                let mut byte = [0];
                let address = globalise(address.checked_add(offset)?, core);
                self.board.read(address, &mut byte).then_some(byte[0])
            };
            (0..len as u32).map_while(byte).collect()
        })
    }

    /// The variable or function at `address`, as `core` sees it, with its core if that is another.
    pub fn name_of(self, core: u32, address: u32, size: u32) -> Option<String> {
        let owner = address >> 20;
        match self.board.program(owner) {
            Some(program) => {
                let name = program.variable_at(address - (owner << 20), size)?;
                Some(if owner == core { name } else { format!("{name} on {owner:#05x}") })
            }
            None => self.board.program(core)?.variable_at(address, size),
        }
    }

    /// What a core is doing, in a few words.
    pub fn activity(self, core: u32) -> String {
        match (self.board.0.core_state(core), self.board.polled(core)) {
            (Some(CoreState::Exited(status)), _) => format!("exited with status {status}"),
            (Some(CoreState::Polling), Some(address)) => match self.name_of(core, address, 1) {
                Some(name) => format!("polling {name}"),
                None => format!("polling {address:#010x}"),
            },
            (Some(CoreState::Idle), _) if self.board.is_at_barrier(core) => "at a barrier".into(),
            (Some(CoreState::Idle), _) => "idle".into(),
            (Some(CoreState::Looping), _) => "in an endless loop".into(),
            (Some(CoreState::Halted), _) => "halted".into(),
            _ => "running".into(),
        }
    }

    /// The core that the user calls `text`: its id, its row and column, or its number from 0.
    pub fn find_core(self, text: &str) -> Result<u32> {
        let chip = self.board.0.layout().chip();
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let at = |row: u32, col: u32| {
            (row < chip.rows() && col < chip.cols()).then(|| chip.first_core() + 64 * row + col)
        };
        let bare = text.trim_matches(['(', ')']);
        let found = match (bare.strip_prefix("0x"), bare.split_once(',')) {
            (Some(digits), _) => u32::from_str_radix(digits, 16).ok(),
            (_, Some((row, col))) => {
                number(row).zip(number(col)).and_then(|(row, col)| at(row, col))
            }
            _ => number(bare).and_then(|index| at(index / chip.cols(), index % chip.cols())),
        };
        match found.filter(|&id| chip.position(id).is_some()) {
            Some(id) => Ok(id),
            None => refuse!(
                "there is no core `{text}`; give an id such as {:#05x}, a row and column such as \
                 0,0, or a number below {}",
                chip.first_core(),
                chip.rows() * chip.cols()
            ),
        }
    }
}
