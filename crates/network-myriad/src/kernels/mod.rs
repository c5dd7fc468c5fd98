//! The kernels, and how the LEON deals their tiles out to the SHAVEs.
//!
//! Every tensor lives in DDR. A SHAVE brings a tile's operands into its own slice of CMX by DMA,
//! computes, and sends the result back. It waits for each transfer, so the DMA engines and the
//! arithmetic overlap only between different SHAVEs.

mod dma;
pub(crate) mod leon;
pub(crate) mod map;
pub(crate) mod windows;

use std::{ops::Range, rc::Rc};

use corefield_graph::error::Checked;
use corefield_myriad::{Buffer, Leon, Shave, f16};

use crate::storage::{Storage, Stored};

/// The place of each of the network's buffers in DDR.
pub(crate) type Ddr = Rc<[Buffer<u8>]>;

/// What the kernels shape their tiles for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resources {
    pub shaves: usize,
    /// The bytes of CMX that each SHAVE has for tiles.
    pub cmx_bytes: usize,
}

pub(crate) enum Kernel {
    Map(map::Map),
    Windows(windows::Windows),
    Leon(leon::ScalarLoop),
}

impl Kernel {
    /// The tensors that it reads or writes.
    pub fn tensors(&self) -> Vec<Stored> {
        match self {
            Self::Map(map) => {
                map.inputs.iter().chain([&map.output]).map(|own| own.stored).collect()
            }
            Self::Windows(own) => {
                [own.data, own.output].into_iter().chain(own.weights).chain(own.bias).collect()
            }
            Self::Leon(own) => {
                let accesses = own.inputs.iter().chain([&own.output]).map(|access| access.stored);
                accesses.chain(own.indexing.as_ref().map(|indexing| indexing.indices)).collect()
            }
        }
    }

    /// Runs to its end. A product gives the shape of its tiles.
    pub async fn run(
        self,
        leon: &mut Leon,
        ddr: &Ddr,
        resources: Resources,
    ) -> Checked<Option<String>> {
        match self {
            Self::Map(map) => deal(leon, ddr, map::TiledMap::new(map, resources)).await,
            Self::Leon(own) => own.run(leon, ddr).await?,
            Self::Windows(own) => {
                let tiling = windows::Tiling::new(&own, resources);
                let mapping = own.weights.map(|_| tiling.to_string());
                match own.output.storage {
                    Storage::F16 => deal(leon, ddr, own.tiled::<f16, 8>(tiling)).await,
                    Storage::F32 => deal(leon, ddr, own.tiled::<f32, 4>(tiling)).await,
                    _ => deal(leon, ddr, own.tiled::<i32, 4>(tiling)).await,
                }
                return Ok(mapping);
            }
        }
        Ok(None)
    }
}

/// Work that is cut into tiles, which do not depend on one another.
trait Tiled: 'static {
    fn tiles(&self) -> usize;

    /// Does the tile of that number, with `cmx` to work in.
    async fn run_tile(&self, shave: &mut Shave, ddr: &Ddr, cmx: Buffer<u8>, tile: usize);
}

/// Starts a task on each SHAVE, which takes every so-manyth tile, and waits for them all.
async fn deal(leon: &mut Leon, ddr: &Ddr, work: impl Tiled) {
    let (shaves, work) = (leon.shave_count().min(work.tiles()), Rc::new(work));
    let start = |first: usize| {
        let (work, ddr) = (Rc::clone(&work), Rc::clone(ddr));
        leon.spawn(first, async move |shave| {
            let cmx = shave.alloc(shave.free_bytes());
            for tile in (first..work.tiles()).step_by(shaves) {
                work.run_tile(shave, &ddr, cmx, tile).await;
            }
        })
    };
    for task in (0..shaves).map(start).collect::<Vec<_>>() {
        leon.join(task).await;
    }
}

/// The size of the fewest equal parts of `total` that have at most `most` each.
fn even_part(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most.max(1)).max(1)).max(1)
}

/// `range` in parts of `size`, of which the last may be shorter.
fn parts(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// Takes the next digit of a tile's number, and gives that part of an axis of `total` elements.
fn take_part(number: &mut usize, total: usize, size: usize) -> Range<usize> {
    let count = total.div_ceil(size);
    let start = *number % count * size;
    *number /= count;
    start..total.min(start + size)
}
