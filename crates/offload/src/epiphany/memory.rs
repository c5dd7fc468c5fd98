//! Where a solve keeps things in external memory. `struct job` in `cholesky.c` is the other side.

use corefield_epiphany::Layout;
use corefield_refine::BackendError;

const JOB_BYTES: u64 = 40;

/// The global address of each array.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    /// The side of a tile.
    pub tile: usize,
    /// Tiles along a side of the matrix.
    pub tiles: usize,
    pub job: u32,
    matrix: u32,
    tile_stamps: u32,
    pub failed_pivots: u32,
    panels: u32,
    pub panel_stamps: u32,
}

/// What the cores are started for.
#[derive(Clone, Copy)]
pub(super) enum Command {
    /// Factor the band of tiles that starts at this column.
    Factor(usize),
    /// Solve for this many vectors, at most the side of a tile.
    Solve(usize),
}

impl Memory {
    pub fn new(layout: &Layout, order: usize, tile: usize) -> Result<Self, BackendError> {
        let (external, tiles) = (layout.external(), order.div_ceil(tile));
        let (rows, tile_bytes) = (tiles as u64, 4 * (tile * tile) as u64);
        let triangle = rows * (rows + 1) / 2;
        let mut used = 0;
        let sizes =
            [JOB_BYTES, triangle * tile_bytes, 4 * triangle, 4 * rows, rows * tile_bytes, 4 * rows];
        let [job, matrix, tile_stamps, failed_pivots, panels, panel_stamps] = sizes.map(|bytes| {
            let start = external.start.wrapping_add(used as u32);
            used += bytes.next_multiple_of(8);
            start
        });
        if used > external.len() as u64 {
            Err(format!(
                "a system of order {order} needs {} MiB of external memory, and {} has {} MiB \
                 (`external.bytes`)",
                used.div_ceil(1 << 20),
                layout.name(),
                external.len() >> 20
            ))?;
        }
        Ok(Self { tile, tiles, job, matrix, tile_stamps, failed_pivots, panels, panel_stamps })
    }

    fn index(row: usize, column: usize) -> usize {
        row * (row + 1) / 2 + column
    }

    fn nth_tile(&self, array: u32, index: usize) -> u32 {
        array + (4 * self.tile * self.tile * index) as u32
    }

    /// A tile of the lower triangle.
    pub fn tile_at(&self, row: usize, column: usize) -> u32 {
        self.nth_tile(self.matrix, Self::index(row, column))
    }

    /// The word that a core sets once that tile of the factor is stored.
    pub fn stamp_of(&self, row: usize, column: usize) -> u32 {
        self.tile_stamps + 4 * Self::index(row, column) as u32
    }

    /// The pieces of the vectors that lie beside a row of tiles.
    pub fn panel(&self, row: usize) -> u32 {
        self.nth_tile(self.panels, row)
    }

    /// The words of `struct job`.
    pub fn describe(&self, command: Command, stamp: u32) -> [u32; JOB_BYTES as usize / 4] {
        let (first_column, vectors) = match command {
            Command::Factor(column) => (column, 0),
            Command::Solve(vectors) => (0, vectors),
        };
        [
            self.tiles as u32,
            first_column as u32,
            vectors as u32,
            stamp,
            self.matrix,
            self.tile_stamps,
            self.failed_pivots,
            self.panels,
            self.panel_stamps,
            0,
        ]
    }
}
