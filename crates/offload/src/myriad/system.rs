//! Where the fp64 matrix and the LEON's vectors live.
//!
//! Szydzik's poster keeps its data in CMX, and so does the solver while the factor fits beside them.
//! A larger system lies in DDR, where each of the LEON's cache misses takes longer.

use corefield_myriad::{Buffer, Fault, Myriad};
use corefield_refine::Symmetric;

use super::{Plan, Residual, tiles::Tiles};

const VECTORS: usize = 4;

/// The system in the chip's memory. The LEON scales the matrix where it lies.
pub(super) struct System {
    pub order: usize,
    /// Both triangles, so that rows and columns are alike: a band of rows in each slice of CMX, or
    /// all of them in DDR.
    bands: Vec<Buffer<f64>>,
    band_rows: usize,
    pub x: Buffer<f64>,
    pub b: Buffer<f64>,
    /// The residual, and the vector that a solve overwrites.
    pub r: Buffer<f64>,
    pub spare: Buffer<f64>,
}

impl System {
    /// Takes room for the system, and writes `a` there as it was given.
    pub fn load(chip: &mut Myriad, plan: &Plan, a: Symmetric<'_>) -> Result<Self, Fault> {
        let (order, slices) = (a.order(), chip.cmx_free_bytes().len());
        // Each buffer takes whole 128-bit words.
        let slice_bytes = (order.div_ceil(slices) + VECTORS) * order.next_multiple_of(2) * 8;
        // Float-float residuals fetch the matrix by DMA, which needs it in one piece.
        let in_cmx =
            plan.residual == Residual::Leon && Tiles::fit_beside(chip, plan, order, slice_bytes);
        let band_rows = if in_cmx { order.div_ceil(slices) } else { order };
        let mut take = |number: usize, len: usize| match in_cmx {
            true => chip.cmx(number % slices, len),
            false => chip.ddr(len),
        };
        let (x, b, r, spare) = (take(0, order)?, take(1, order)?, take(2, order)?, take(3, order)?);
        let bands = (0..order.div_ceil(band_rows)).map(|band| take(band, band_rows * order));
        let bands = bands.collect::<Result<_, _>>()?;
        let system = Self { order, bands, band_rows, x, b, r, spare };
        let mut entries = Vec::with_capacity(order);
        for row in 0..order {
            entries.clear();
            entries.extend((0..order).map(|column| a.get(row, column)));
            chip.write(system.row(row), &entries);
        }
        Ok(system)
    }

    pub fn row(&self, row: usize) -> Buffer<f64> {
        self.bands[row / self.band_rows]
            .slice(row % self.band_rows * self.order..)
            .slice(..self.order)
    }

    /// The matrix in one piece, as it lies for float-float residuals.
    pub fn whole_matrix(&self) -> Buffer<f64> {
        self.bands[0].slice(..self.order * self.order)
    }
}
