//! Shadow memory. For each byte it holds the last write, the reads since then, and whether the
//! value is one that nobody wrote.
//!
//! Pages are made on first touch. A page starts as one cell, and splits only as finely as the
//! accesses to it need, so a bulk copy costs less than the data and a word array a cell a word.

use std::ops::Range;

use super::{
    At, Location,
    happens_before::{Epoch, Route},
};

/// The tag of a byte that has been written.
pub const WRITTEN: u8 = 0;
/// The tag of an unwritten byte with no [origin](super::Origins). All memory starts like this.
pub const FRESH: u8 = u8::MAX;

const PAGE_SHIFT: u32 = 8;
pub(super) const PAGE_BYTES: u32 = 1 << PAGE_SHIFT;
const TABLE_SHIFT: u32 = 20;

/// An access as shadow memory remembers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Entry {
    pub epoch: Epoch,
    pub location: Location,
}

impl Entry {
    pub fn at(self) -> At {
        At { actor: self.epoch.actor(), cycle: self.epoch.cycle(), location: self.location }
    }

    pub fn is_access(self) -> bool {
        !self.epoch.is_nobody() && !self.epoch.has(Epoch::NOT_A_READ)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cell {
    /// It has [`Epoch::SLOW_PATH`] whenever the cell's [`Extra`] holds anything.
    pub write: Entry,
    /// The latest read since then. Unless it has [`Epoch::SLOW_PATH`], it is known to follow the write.
    pub read: Entry,
}

/// What few cells need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extra {
    /// How the write came, if it was posted.
    pub route: Option<Route>,
    /// Earlier reads that do not happen before the latest.
    pub readers: [Entry; 3],
}

pub(super) struct Page {
    /// A cell covers `1 << shift` bytes.
    pub shift: u32,
    pub cells: Box<[Cell]>,
    /// A bit for each byte whose value nobody has written.
    pub unwritten: [u8; PAGE_BYTES as usize / 8],
    /// The tags of those bytes, unless all are [`FRESH`].
    tags: Option<Box<[u8; PAGE_BYTES as usize]>>,
    /// Empty, or one for each cell.
    extras: Box<[Extra]>,
}

impl Page {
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
        let extra = self.extras.get(index).filter(|_| cell.write.epoch.has(Epoch::SLOW_PATH));
        (cell, extra.copied().unwrap_or_default())
    }

    pub fn set(&mut self, cells: Range<usize>, mut cell: Cell, extra: Extra) {
        if extra != Extra::default() {
            cell.write.epoch = cell.write.epoch.with(Epoch::SLOW_PATH);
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

    fn tag(&self, byte: usize) -> u8 {
        match self.unwritten[byte / 8] >> (byte % 8) & 1 {
            0 => WRITTEN,
            _ => self.tags.as_ref().map_or(FRESH, |tags| tags[byte]),
        }
    }

    #[inline(always)]
    fn fill(&mut self, bytes: Range<u32>, tag: u8) {
        for group in bytes.start / 8..bytes.end.div_ceil(8) {
            let (from, to) =
                (bytes.start.saturating_sub(8 * group), (bytes.end - 8 * group).min(8));
            let mask = ((1u32 << to) - (1 << from)) as u8;
            let bits = &mut self.unwritten[group as usize];
            *bits = if tag == WRITTEN { *bits & !mask } else { *bits | mask };
        }
        if tag != WRITTEN && (tag != FRESH || self.tags.is_some()) {
            let tags = self.tags.get_or_insert_with(|| Box::new([FRESH; _]));
            tags[bytes.start as usize..bytes.end as usize].fill(tag);
        }
    }
}

/// The shadow of a 32-bit address space.
#[derive(Default)]
pub struct Shadow {
    /// A table of pages for each MiB, no longer than the highest page touched.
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
    /// Gives a span's bytes a tag: [`WRITTEN`], [`FRESH`] or that of an origin.
    #[inline(always)]
    pub fn fill(&mut self, address: u32, len: u32, tag: u8) {
        for (base, bytes) in pieces(address, len) {
            match self.existing(base) {
                Some(page) => page.fill(bytes, tag),
                None if tag == FRESH => {}
                None => self.page(base).fill(bytes, tag),
            }
        }
    }

    /// Whether every byte of a span is written. It is quick for up to 16 bytes in one page.
    #[inline(always)]
    pub fn is_written(&self, address: u32, len: u32) -> bool {
        let offset = (address % PAGE_BYTES) as usize;
        match self.peek(address).and_then(|page| page.unwritten[offset / 8..].first_chunk()) {
            Some(&bits) if len <= 16 => u32::from_le_bytes(bits) >> (offset % 8) << (32 - len) == 0,
            _ => self.unwritten(address, len).next().is_none(),
        }
    }

    /// The offset and the tag of each unwritten byte of a span.
    pub fn unwritten(&self, address: u32, len: u32) -> impl Iterator<Item = (u32, u8)> {
        pieces(address, len).flat_map(move |(base, bytes)| {
            let page = self.peek(base);
            let groups = bytes.start as usize / 8..bytes.end.div_ceil(8) as usize;
            let all_written =
                page.is_some_and(|page| page.unwritten[groups].iter().all(|&b| b == 0));
            let tag = move |byte| page.map_or(FRESH, |page| page.tag(byte as usize));
            let bytes = if all_written { 0..0 } else { bytes };
            bytes.map(move |byte| (base + byte - address, tag(byte))).filter(|it| it.1 != WRITTEN)
        })
    }

    /// The last write to a byte.
    pub fn last_write(&self, address: u32) -> Option<At> {
        let page = self.peek(address)?;
        let write = page.cells[((address % PAGE_BYTES) >> page.shift) as usize].write;
        write.is_access().then(|| write.at())
    }

    /// The last byte of a span that has been written, and by what.
    pub fn highest_write(&self, address: u32, len: u32) -> Option<(u32, At)> {
        let written = self.cells(address, len).filter(|(_, cell)| cell.write.is_access());
        written.last().map(|(bytes, cell)| (bytes.end - 1, cell.write.at()))
    }

    /// The accesses to a span that are remembered, each with its address.
    pub fn accesses(&self, address: u32, len: u32) -> impl Iterator<Item = (u32, At)> {
        self.cells(address, len).flat_map(|(bytes, cell)| {
            let entries = [cell.write, cell.read].into_iter().filter(|entry| entry.is_access());
            entries.map(move |entry| (bytes.start, entry.at()))
        })
    }

    /// The cells that exist for a span, each with the part of the span that it covers.
    fn cells(&self, address: u32, len: u32) -> impl Iterator<Item = (Range<u32>, Cell)> {
        let pages =
            pieces(address, len).filter_map(|(base, bytes)| Some((base, bytes, self.peek(base)?)));
        pages.flat_map(|(base, bytes, page)| {
            (bytes.start >> page.shift..=(bytes.end - 1) >> page.shift).map(move |index| {
                let (start, end) = (index << page.shift, (index + 1) << page.shift);
                let covered = base + start.max(bytes.start)..base + end.min(bytes.end);
                (covered, page.cells[index as usize])
            })
        })
    }

    #[inline(always)]
    pub(super) fn existing(&mut self, address: u32) -> Option<&mut Page> {
        let (table, page) = indices(address);
        self.tables.get_mut(table)?.get_mut(page)?.as_deref_mut()
    }

    #[inline]
    pub(super) fn peek(&self, address: u32) -> Option<&Page> {
        let (table, page) = indices(address);
        self.tables.get(table)?.get(page)?.as_deref()
    }

    pub(super) fn page(&mut self, address: u32) -> &mut Page {
        let (table, page) = indices(address);
        if self.tables.len() <= table {
            self.tables.resize_with(table + 1, Vec::new);
        }
        let table = &mut self.tables[table];
        if table.len() <= page {
            table.resize_with(page + 1, || None);
        }
        table[page].get_or_insert_with(|| {
            let (cells, extras) = (Box::new([Cell::default()]), Box::default());
            Box::new(Page { shift: PAGE_SHIFT, cells, unwritten: [0xFF; _], tags: None, extras })
        })
    }

    /// Makes a span as if it had never been touched.
    pub(super) fn clear(&mut self, address: u32, len: u32) {
        for (base, bytes) in pieces(address, len) {
            let Some(page) = self.existing(base) else { continue };
            if bytes.len() == PAGE_BYTES as usize {
                let (table, page) = indices(base);
                self.tables[table][page] = None;
            } else {
                let cells = page.cells_of(&bytes);
                page.set(cells, Cell::default(), Extra::default());
                page.fill(bytes, FRESH);
            }
        }
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = &Page> {
        self.tables.iter().flatten().flatten().map(|page| &**page)
    }
}
