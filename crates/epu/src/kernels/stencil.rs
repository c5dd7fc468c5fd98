//! Running a stencil over every tile of a tensor of any size.

use super::{
    Inlet, Outlet, blocks, expect_shape, pipeline,
    staging::{fit_block, pairs, pieces, staged_bytes, volume},
};
use crate::{
    Edge, Element, Epu, Error, Flow, Ocm, Order, Region, Result, Shape, Side, Tensor, Tile, Var,
};

/// The largest radius of a stencil.
const MAX_RADIUS: usize = 64;

/// One tile of a stencil's input, and what lies around it.
pub struct Neighbourhood<'a, T> {
    epu: &'a Epu,
    source: &'a Ocm<T>,
    tile: Tile,
    flow: Flow,
    /// Where the block's first output lies in `source`.
    origin: [i32; 2],
    radius: usize,
    centre: Var<T>,
}

impl<T: Element> Neighbourhood<'_, T> {
    /// The tile with its border, for exchanges between neighbours.
    pub fn centre(self) -> Var<T> {
        self.centre
    }

    /// Each element within the stencil's radius of every core's own, in reading order. Those beyond
    /// the border's reach come by further flows.
    pub fn window(self) -> Result<Vec<Var<T>>> {
        let (radius, depth) = (self.radius, self.epu.config().border);
        if radius <= depth {
            return Ok(square(self.centre, [radius; 2], [radius; 2]));
        }
        let side = 2 * radius + 1;
        let mut values = Vec::new();
        for (rows, cols) in pairs(pieces(side, 2 * depth + 1), pieces(side, 2 * depth + 1)) {
            let before = [&rows, &cols].map(|range| range.len() / 2);
            let after = [rows.len() - 1 - before[0], cols.len() - 1 - before[1]];
            let offset = |axis: usize, start: usize| {
                self.origin[axis] + (start + before[axis]) as i32 - radius as i32
            };
            let flow = self.flow.offset(offset(0, rows.start), offset(1, cols.start));
            let middle = self.epu.fetch(self.source, self.tile, flow)?;
            values.extend(pairs(rows, cols).zip(square(middle, before, after)));
        }
        values.sort_by_key(|&(place, _)| place);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }
}

/// `middle` and the values up to `before` and `after` cores away along rows and columns.
fn square<T: Element>(middle: Var<T>, before: [usize; 2], after: [usize; 2]) -> Vec<Var<T>> {
    let rows = line(middle, [Side::North, Side::South], [before[0], after[0]]);
    rows.into_iter()
        .flat_map(|row| line(row, [Side::West, Side::East], [before[1], after[1]]))
        .collect()
}

/// `middle` and the values up to `reach` cores away on two sides, in order.
pub(super) fn line<T: Element>(middle: Var<T>, sides: [Side; 2], reach: [usize; 2]) -> Vec<Var<T>> {
    let mut values = Vec::with_capacity(reach[0] + reach[1] + 1);
    values.push(middle);
    for hop in 0..reach[0] {
        values.push(values[hop].neighbour(sides[0]));
    }
    values.reverse();
    for hop in 0..reach[1] {
        values.push(values[reach[0] + hop].neighbour(sides[1]));
    }
    values
}

/// Stores what `operation` makes of each tile's [`Neighbourhood`], for outputs that depend on
/// inputs up to `radius` away in their own channel. `edge` says what lies outside the tensor.
#[track_caller]
pub fn stencil<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    radius: usize,
    edge: Edge,
    mut operation: impl FnMut(Neighbourhood<T>) -> Result<Var<O>>,
) -> Result<()> {
    let _scope = epu.scope("stencil");
    let shape = input.shape();
    expect_shape("the output", output.shape(), shape)?;
    if radius > MAX_RADIUS {
        return Err(Error::argument(format!(
            "a stencil's radius is at most {MAX_RADIUS}, not {radius}"
        )));
    }
    // Blocks overlap by enough that the whole border always holds true values.
    let halo = radius.max(epu.config().border);
    let read = |[batches, channels, rows, cols]: Shape| {
        batches * channels * (rows + 2 * halo).min(shape[2]) * (cols + 2 * halo).min(shape[3])
    };
    let bytes = |block| read(block) * staged_bytes(input) + volume(block) * staged_bytes(output);
    let block = fit_block(epu, shape, epu.config().size, bytes);
    let (mut inlet, mut outlet) = (Inlet::new(epu, read(block)), Outlet::new(epu, volume(block)));
    let request = |region: &Region| {
        let mut wider = region.clone();
        for axis in [2, 3] {
            wider[axis] =
                region[axis].start.saturating_sub(halo)..shape[axis].min(region[axis].end + halo);
        }
        inlet.request(&input.region(wider)?)
    };
    pipeline(blocks(shape, block), request, |region, source| {
        let origin = [2, 3].map(|axis| region[axis].start.min(halo) as i32);
        let flow = Flow::new().border(true).edge(edge).offset(origin[0], origin[1]);
        let part = output.region(region)?;
        let (source, target) = (&source, outlet.open(&part)?);
        let tiles = epu.tiles(part.shape(), Order::ChannelRowCol);
        pipeline(
            tiles,
            |&tile| epu.fetch(source, tile, flow),
            |tile, centre| {
                let around = Neighbourhood { epu, source, tile, flow, origin, radius, centre };
                epu.write(&target, tile, &operation(around)?)
            },
        )?;
        outlet.close(&target, &part)
    })
}
