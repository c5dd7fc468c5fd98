//! The address map: which core, memory or register an address means.

use std::{fmt, ops::Range};

use corefield_fabric::Machine;

use crate::{Error, cpu::registers::*, isa::names};

/// The bits of an address that lie within one core.
pub(crate) const OFFSET_MASK: u32 = 0xF_FFFF;

/// Where the Parallella's FPGA puts the board's shared memory.
const PARALLELLA_MEMORY: Range<u32> = 0x8E00_0000..0x9000_0000;

/// A rectangle of cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    first: u32,
    rows: u32,
    cols: u32,
}

impl Group {
    /// The id of the north-west core.
    pub fn first_core(&self) -> u32 {
        self.first
    }

    /// The number of rows.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> u32 {
        self.cols
    }

    /// The ids of the cores, row by row.
    pub fn cores(self) -> impl Iterator<Item = u32> {
        (0..self.rows)
            .flat_map(move |row| (0..self.cols).map(move |col| self.first + 64 * row + col))
    }

    /// The row and column of core `id` within the group.
    #[inline]
    pub fn position(&self, id: u32) -> Option<(u32, u32)> {
        let (row, col) =
            ((id / 64).wrapping_sub(self.first / 64), (id % 64).wrapping_sub(self.first % 64));
        (row < self.rows && col < self.cols).then_some((row, col))
    }
}

/// What an access reaches. Nodes are numbered row by row from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Sram { node: usize, offset: u32 },
    Register { node: usize, offset: u32 },
    External,
}

impl Place {
    /// The node and the offset in it, of a place that is not external.
    #[inline]
    pub fn in_node(self) -> (usize, u32) {
        match self {
            Self::Sram { node, offset } | Self::Register { node, offset } => (node, offset),
            Self::External => unreachable!("external memory is not in a node"),
        }
    }
}

/// The address map of an Epiphany machine. It displays as a table.
#[derive(Clone, Debug)]
pub struct Layout {
    name: String,
    chip: Group,
    local_bytes: u32,
    pub(crate) banks: u32,
    external: Range<u32>,
    pub(crate) flat: bool,
}

impl Layout {
    /// Reads the map of `machine`, and refuses one that cannot work.
    pub fn new(machine: &Machine) -> Result<Self, Error> {
        machine.expect_family("epiphany")?;
        let refuse = |key: &str, why: String| Err(machine.invalid(key, why).into());
        let chip = Group {
            first: machine.integer("grid.first_core", 0..=0xFFF)?,
            rows: machine.integer("grid.rows", 1..=64)?,
            cols: machine.integer("grid.cols", 1..=64)?,
        };
        if chip.first == 0 {
            return refuse(
                "grid.first_core",
                "no core can sit at (0,0): id 0 means \"this core\"".into(),
            );
        }
        for (key, start, count) in
            [("grid.rows", chip.first / 64, chip.rows), ("grid.cols", chip.first % 64, chip.cols)]
        {
            if start + count > 64 {
                return refuse(
                    machine.latest_of(&["grid.first_core", key]),
                    format!(
                        "the mesh ends at 63, and this grid has {count} `{key}` from {start}; \
                         `grid.first_core` is 64 times its first row plus its first column"
                    ),
                );
            }
        }
        let local_bytes = machine.integer("local.bytes", 0x1000..=GENERAL_BASE)?;
        let banks = machine.integer("local.banks", 1..=64)?;
        if !local_bytes.is_multiple_of(0x1000) || !local_bytes.is_multiple_of(8 * banks) {
            return refuse(
                machine.latest_of(&["local.banks", "local.bytes"]),
                format!(
                    "local memory must be whole 4 KiB pages, in equal banks; this is {local_bytes} bytes in {banks}"
                ),
            );
        }
        let base: u32 = machine.integer("external.base", 1 << 20..=u32::MAX)?;
        let bytes = machine.integer("external.bytes", 0..=(u32::MAX - base).min(1 << 30))?;
        for (key, value) in [("external.base", base), ("external.bytes", bytes)] {
            if value & OFFSET_MASK != 0 || value == 0 {
                return refuse(key, "it must be a whole number of MiB, at least 1".into());
            }
        }
        let external = base..base + bytes;
        if let Some(id) = chip.cores().find(|id| external.contains(&(id << 20))) {
            let why = format!(
                "then the {} x {} grid covers external memory: core {id:#05x} ({},{}) is at {:#010x}",
                chip.rows,
                chip.cols,
                id / 64,
                id % 64,
                id << 20
            );
            let keys =
                ["grid.first_core", "grid.cols", "grid.rows", "external.base", "external.bytes"];
            return refuse(machine.latest_of(&keys), why);
        }
        let flat = machine.boolean("external.flat")?;
        if flat && chip.rows * chip.cols > 1 {
            return refuse(
                machine.latest_of(&["grid.rows", "grid.cols", "external.flat"]),
                "only a single core can have flat memory".into(),
            );
        }
        Ok(Self { name: machine.name().to_owned(), chip, local_bytes, banks, external, flat })
    }

    /// The machine's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// All the cores.
    pub fn chip(&self) -> Group {
        self.chip
    }

    /// The `rows` x `cols` cores from (`row`, `col`), counted from the chip's first core.
    pub fn group(&self, row: u32, col: u32, rows: u32, cols: u32) -> Result<Group, Error> {
        let fits =
            |start: u32, count: u32, all: u32| count > 0 && start < all && count <= all - start;
        if fits(row, rows, self.chip.rows) && fits(col, cols, self.chip.cols) {
            return Ok(Group { first: self.chip.first + 64 * row + col, rows, cols });
        }
        let problem = format!(
            "it has {} x {} cores, so there is no group of {rows} x {cols} at ({row},{col})",
            self.chip.rows, self.chip.cols
        );
        Err(Error::input(format!("machine {}", self.name), problem))
    }

    /// The size of each core's memory.
    pub fn local_bytes(&self) -> u32 {
        self.local_bytes
    }

    /// The addresses of the external memory.
    pub fn external(&self) -> Range<u32> {
        self.external.clone()
    }

    /// The number of the node with core id `id`.
    #[inline]
    pub(crate) fn node(&self, id: u32) -> Option<usize> {
        self.chip.position(id).map(|(row, col)| (row * self.chip.cols + col) as usize)
    }

    /// What the `len` bytes at a global address are, if they all are one thing.
    #[inline]
    pub(crate) fn place(&self, address: u32, len: usize) -> Option<Place> {
        let within = |start: u32, range: Range<u32>| {
            start >= range.start && start as usize + len <= range.end as usize
        };
        let Some(node) = self.node(address >> 20) else {
            return within(address, self.external()).then_some(Place::External);
        };
        let offset = address & OFFSET_MASK;
        if within(offset, 0..self.local_bytes) {
            return Some(Place::Sram { node, offset });
        }
        let files = [GENERAL_BASE..GENERAL_END, CHIP_BASE..CHIP_END, SPECIAL_BASE..SPECIAL_END];
        files
            .into_iter()
            .any(|file| within(offset, file))
            .then_some(Place::Register { node, offset })
    }

    /// Where a Parallella takes an offset into external memory that a core uses as an address.
    ///
    /// Its FPGA keeps only the low 25 bits of what leaves the chip to the east, and programs count on
    /// that for such offsets. Other addresses that leave to the east are wild pointers, and stay faults.
    pub(crate) fn remap(&self, address: u32) -> Option<u32> {
        let Range { start, end } = PARALLELLA_MEMORY;
        let is_parallella = !self.flat && self.external == PARALLELLA_MEMORY;
        let goes_east = address >> 20 >= self.chip.first % 64 + self.chip.cols;
        (is_parallella && goes_east && address < end - start).then(|| start + address)
    }

    /// How messages name core `id`: with its row and column on the chip.
    pub fn core_name(&self, id: u32) -> String {
        let (row, col) = self.chip.position(id).unwrap_or_default();
        format!("core {id:#05x} ({row},{col})")
    }

    /// Says in words what lies at `address`.
    pub fn describe(&self, address: u32) -> String {
        let (id, offset) = (address >> 20, address & OFFSET_MASK);
        let owner = if id == 0 { "the core's own".to_owned() } else { self.core_name(id) + "," };
        let bank_bytes = self.local_bytes / self.banks;
        match self.place(globalise(address, self.chip.first), 1) {
            Some(Place::External) => {
                format!("external memory, offset {:#x}", address - self.external.start)
            }
            Some(Place::Sram { .. }) => format!(
                "{owner} local memory at offset {offset:#06x}: bank {}, {:#x} bytes in",
                offset / bank_bytes,
                offset % bank_bytes
            ),
            Some(Place::Register { .. }) if offset < GENERAL_END => {
                format!("{owner} register r{}", (offset - GENERAL_BASE) / 4)
            }
            Some(Place::Register { .. }) => match names::special_name(offset) {
                Some(name) => format!("{owner} register {}", name.to_uppercase()),
                None => format!("{owner} register at offset {offset:#x}"),
            },
            None if id == 0 || self.node(id).is_some() => {
                format!(
                    "{owner} reserved offset {offset:#x}; local memory ends at {:#x}",
                    self.local_bytes - 1
                )
            }
            None => format!(
                "nothing: {} has no core or memory at mesh row {}, column {}",
                self.name,
                id / 64,
                id % 64
            ),
        }
    }
}

/// `address` as core `id` would pass it to another: with its own id in place of id 0.
#[inline]
pub(crate) fn globalise(address: u32, id: u32) -> u32 {
    if address >> 20 == 0 { id << 20 | address } else { address }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Group { first, rows, cols } = self.chip;
        writeln!(
            f,
            "An address is a 6-bit row, a 6-bit column and a 20-bit offset; row and column 0 mean the core itself."
        )?;
        writeln!(
            f,
            "\n{rows} x {cols} cores, from mesh row {}, column {}, at:",
            first / 64,
            first % 64
        )?;
        for row in 0..rows {
            let base = |col: u32| format!("{:#010x}", (first + 64 * row + col) << 20);
            let line: Vec<String> = match cols {
                ..=8 => (0..cols).map(base).collect(),
                _ => vec![base(0), base(1), "...".to_owned(), base(cols - 1)],
            };
            writeln!(f, "  {}", line.join("  "))?;
        }
        writeln!(f, "\nOffsets in each core:")?;
        let bank_bytes = self.local_bytes / self.banks;
        for (bank, start) in (0..self.local_bytes).step_by(bank_bytes as usize).enumerate() {
            writeln!(
                f,
                "  {start:#07x}-{:#07x}  bank {bank}, {} KiB",
                start + bank_bytes - 1,
                bank_bytes / 1024
            )?;
        }
        for (start, end, what) in [
            (GENERAL_BASE, GENERAL_END, "r0 to r63"),
            (CHIP_BASE, CHIP_END, "chip and link registers"),
            (SPECIAL_BASE, SPECIAL_END, "special registers"),
        ] {
            writeln!(f, "  {start:#07x}-{:#07x}  {what}", end - 1)?;
        }
        let Range { start, end } = self.external;
        let speed = if self.flat { ", as quick as local memory" } else { "" };
        writeln!(
            f,
            "\nExternal memory:\n  {start:#010x}-{:#010x}  {} MiB{speed}",
            end - 1,
            (end - start) >> 20
        )
    }
}
