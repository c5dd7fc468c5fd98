//! Shadow memory: the last write and reads of every byte that has been touched.
//!
//! Pages are made on first touch. A page starts as one cell, and splits only as finely as the
//! accesses to it need, so a bulk copy costs less than the data and a word array a cell a word.

use std::ops::Range;

use super::{
    Site,
    order::{Route, Stamp},
};

const PAGE_SHIFT: u32 = 8;
pub(super) const PAGE_BYTES: u32 = 1 << PAGE_SHIFT;
const TABLE_SHIFT: u32 = 20;
/// The unordered readers that a cell remembers beside the latest.
const EXTRA_READERS: usize = 3;

/// One access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Mark {
    pub stamp: Stamp,
    pub site: Site,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cell {
    /// It is [`Stamp::CAREFUL`] whenever the cell's [`Extra`] holds anything.
    pub write: Mark,
    /// The latest read since then. Unless it is careful, its actor has been checked against the write.
    pub read: Mark,
}

/// What few cells need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extra {
    /// How the write came, if it was posted.
    pub route: Option<Route>,
    pub readers: [Mark; EXTRA_READERS],
}

pub(super) struct Page {
    /// A cell covers `1 << shift` bytes.
    pub shift: u32,
    pub cells: Box<[Cell]>,
    /// A bit for each byte whose value nobody has written.
    pub unwritten: [u8; PAGE_BYTES as usize / 8],
    /// Empty, or one for each cell.
    extras: Box<[Extra]>,
}

impl Page {
    fn new() -> Self {
        let cells = Box::new([Cell::default()]);
        Self { shift: PAGE_SHIFT, cells, unwritten: [0xFF; _], extras: Box::default() }
    }

    /// The cells of some bytes, after splitting them so that they cover no others.
    pub fn cells_of(&mut self, bytes: &Range<u32>) -> Range<usize> {
        let shift = (bytes.start | bytes.end).trailing_zeros();
        if shift < self.shift {
            fn spread<T: Copy>(items: &[T], times: usize) -> Box<[T]> {
                items.iter().flat_map(|&item| std::iter::repeat_n(item, times)).collect()
            }
            let times = 1 << (self.shift - shift);
            (self.cells, self.extras) = (spread(&self.cells, times), spread(&self.extras, times));
            self.shift = shift;
        }
        (bytes.start >> self.shift) as usize..(bytes.end >> self.shift) as usize
    }

    pub fn get(&self, index: usize) -> (Cell, Extra) {
        let cell = self.cells[index];
        let extra = self.extras.get(index).filter(|_| cell.write.stamp.has(Stamp::CAREFUL));
        (cell, extra.copied().unwrap_or_default())
    }

    pub fn set(&mut self, cells: Range<usize>, mut cell: Cell, extra: Extra) {
        if extra != Extra::default() {
            cell.write.stamp = cell.write.stamp.with(Stamp::CAREFUL);
            if self.extras.is_empty() {
                self.extras = vec![Extra::default(); self.cells.len()].into();
            }
        }
        if let Some(extras) = self.extras.get_mut(cells.clone()) {
            extras.fill(extra);
        }
        self.cells[cells].fill(cell);
    }

    /// The end of the run of equal cells that starts `cells`.
    pub fn run_end(&self, cells: &Range<usize>) -> usize {
        let first = self.get(cells.start);
        cells.clone().skip(1).find(|&index| self.get(index) != first).unwrap_or(cells.end)
    }

    pub fn is_unwritten(&self, byte: u32) -> bool {
        self.unwritten[byte as usize / 8] >> (byte % 8) & 1 != 0
    }

    #[inline]
    pub fn set_unwritten(&mut self, bytes: Range<u32>, unwritten: bool) {
        for group in bytes.start / 8..bytes.end.div_ceil(8) {
            let (from, to) =
                (bytes.start.saturating_sub(8 * group), (bytes.end - 8 * group).min(8));
            let mask = ((1u32 << to) - (1 << from)) as u8;
            let bits = &mut self.unwritten[group as usize];
            *bits = if unwritten { *bits | mask } else { *bits & !mask };
        }
    }
}

/// A table of pages for each MiB, no longer than the highest page touched.
#[derive(Default)]
pub(super) struct Shadow {
    tables: Vec<Vec<Option<Box<Page>>>>,
}

fn indices(address: u32) -> (usize, usize) {
    ((address >> TABLE_SHIFT) as usize, (address % (1 << TABLE_SHIFT) / PAGE_BYTES) as usize)
}

/// Cuts a span into pages: the address of each, and the bytes of it that the span covers.
#[inline]
pub(super) fn pieces(address: u32, len: u32) -> impl Iterator<Item = (u32, Range<u32>)> {
    let (mut next, end) = (u64::from(address), (u64::from(address) + u64::from(len)).min(1 << 32));
    std::iter::from_fn(move || {
        let (start, page) = (next, next & !u64::from(PAGE_BYTES - 1));
        next = end.min(page + u64::from(PAGE_BYTES));
        (start < end).then(|| (page as u32, (start - page) as u32..(next - page) as u32))
    })
}

impl Shadow {
    #[inline(always)]
    pub fn existing(&mut self, address: u32) -> Option<&mut Page> {
        let (table, page) = indices(address);
        self.tables.get_mut(table)?.get_mut(page)?.as_deref_mut()
    }

    pub fn peek(&self, address: u32) -> Option<&Page> {
        let (table, page) = indices(address);
        self.tables.get(table)?.get(page)?.as_deref()
    }

    pub fn page(&mut self, address: u32) -> &mut Page {
        let (table, page) = indices(address);
        if self.tables.len() <= table {
            self.tables.resize_with(table + 1, Vec::new);
        }
        let table = &mut self.tables[table];
        if table.len() <= page {
            table.resize_with(page + 1, || None);
        }
        table[page].get_or_insert_with(|| Box::new(Page::new()))
    }

    /// Makes a span as if it had never been touched.
    pub fn clear(&mut self, address: u32, len: u32) {
        for (base, bytes) in pieces(address, len) {
            let Some(page) = self.existing(base) else { continue };
            if bytes.len() == PAGE_BYTES as usize {
                let (table, page) = indices(base);
                self.tables[table][page] = None;
            } else {
                let cells = page.cells_of(&bytes);
                page.set(cells, Cell::default(), Extra::default());
                page.set_unwritten(bytes, true);
            }
        }
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        self.tables.iter().flatten().flatten().map(|page| &**page)
    }
}
