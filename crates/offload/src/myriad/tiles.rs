//! Where the fp32 factor lives: square tiles of the lower triangle, in CMX or else in DDR.

use corefield_myriad::{Buffer, Fault, Myriad, kernels::Matrix};

use super::{Plan, Residual, float_float};

/// A streaming SHAVE holds the tile that it changes and two pairs of operands.
const STAGED_TILES: usize = 5;

/// The factor's tiles, and the vector that SPOTRS works on.
///
/// A finished diagonal tile holds the reciprocals of L's diagonal. The last row and column of
/// tiles are padded to a multiple of 4 with the identity.
pub(super) struct Tiles {
    pub order: usize,
    pub side: usize,
    /// Tiles along one side of the matrix.
    pub count: usize,
    pub streamed: bool,
    /// Column by column, from the diagonal down.
    buffers: Vec<Buffer<f32>>,
    /// The row and column of each of those.
    places: Vec<(usize, usize)>,
    /// In CMX, padded with zeros to a multiple of 4.
    pub vector: Buffer<f32>,
}

impl Tiles {
    pub fn allocate(chip: &mut Myriad, plan: &Plan, order: usize) -> Result<Self, Fault> {
        let last_slice = chip.cmx_free_bytes().len() - 1;
        let vector = chip.cmx(last_slice, order.next_multiple_of(4))?;
        let free = chip.cmx_free_bytes();
        let shaves = chip.shave_count();
        let reserved = |slice| match plan.residual {
            Residual::FloatFloat if slice < shaves => float_float::LOCAL_BYTES,
            _ => 0,
        };
        let room = |side| -> Vec<usize> {
            let spare = |(slice, free): (usize, &usize)| free.saturating_sub(reserved(slice));
            free.iter().enumerate().map(spare).map(|bytes| bytes / tile_bytes(side)).collect()
        };
        let fits = |side| room(side).iter().sum::<usize>() >= triangle(order.div_ceil(side));
        let least_free = free[..shaves].iter().copied().min().unwrap_or(0);
        let side = plan.tile.unwrap_or_else(|| match resident_side(order) {
            side if fits(side) => side,
            _ => streaming_side(least_free),
        });

        let count = order.div_ceil(side);
        let places: Vec<_> =
            (0..count).flat_map(|column| (column..count).map(move |row| (row, column))).collect();
        let streamed = !fits(side);
        // Tiles are dealt round the slices, so that tasks at work together seldom share a port.
        let room = room(side);
        let rounds = 0..room.iter().copied().max().unwrap_or(0);
        let mut slices = rounds.flat_map(|round| {
            (0..room.len()).filter({
                let room = &room;
                move |&slice| room[slice] > round
            })
        });
        let mut buffers = Vec::with_capacity(places.len());
        for _ in &places {
            buffers.push(match slices.next().filter(|_| !streamed) {
                Some(slice) => chip.cmx(slice, side * side)?,
                None => chip.ddr(side * side)?,
            });
        }
        Ok(Self { order, side, count, streamed, buffers, places, vector })
    }

    /// Whether the factor would still lie in CMX if `bytes` of each slice went to something else.
    pub fn fit_beside(chip: &Myriad, plan: &Plan, order: usize, bytes: usize) -> bool {
        let side = plan.tile.unwrap_or(resident_side(order));
        let taken = bytes + order.next_multiple_of(4) * size_of::<f32>();
        let room = |free: &usize| Some(free.checked_sub(taken)? / tile_bytes(side));
        let room: Option<usize> = chip.cmx_free_bytes().iter().map(room).sum();
        room.is_some_and(|tiles| tiles >= triangle(order.div_ceil(side)))
    }

    /// The number of tiles.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// The number of the tile at (`row`, `column`), on or below the diagonal.
    pub fn number(&self, row: usize, column: usize) -> usize {
        self.len() - triangle(self.count - column) + row - column
    }

    /// The row and column of a tile.
    pub fn place(&self, number: usize) -> (usize, usize) {
        self.places[number]
    }

    /// The matrix's rows in the `index`th row of tiles.
    pub fn extent(&self, index: usize) -> usize {
        self.side.min(self.order - index * self.side)
    }

    /// A tile's elements, up to the end of its last column of padding.
    pub fn buffer(&self, row: usize, column: usize) -> Buffer<f32> {
        let len = self.extent(column).next_multiple_of(4) * self.side;
        self.buffers[self.number(row, column)].slice(..len)
    }

    /// `data`, which is that tile or a copy of it, as a matrix.
    pub fn view(&self, data: Buffer<f32>, row: usize, column: usize) -> Matrix {
        Matrix::new(data, self.extent(row), self.extent(column), self.side)
    }

    /// The part of the vector beside the `index`th row of tiles, as one column.
    pub fn segment(&self, index: usize) -> Matrix {
        Matrix::new(self.vector.slice(index * self.side..), self.extent(index), 1, 0)
    }
}

fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}

fn tile_bytes(side: usize) -> usize {
    side * side * size_of::<f32>()
}

/// Small tiles keep more SHAVEs busy, and large ones spare the scheduler.
fn resident_side(order: usize) -> usize {
    if order <= 256 { 16 } else { 32 }
}

/// The largest tiles that can be staged, since traffic to DDR falls as they grow.
fn streaming_side(free_bytes: usize) -> usize {
    let fits = |&side: &usize| STAGED_TILES * tile_bytes(side) <= free_bytes;
    [64, 48, 32, 16, 8].into_iter().find(fits).unwrap_or(4)
}
