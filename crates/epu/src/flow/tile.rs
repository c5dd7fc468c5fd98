//! Flows of tiles: N x N patches of one channel, laid on the array as they lie in the tensor.

use std::rc::Rc;

use super::{
    FlowSize,
    footprint::{AxisFootprint, Footprint},
};
use crate::{
    Element, Epu, Error, ErrorKind, Ocm, Result, Shape, Var,
    error::Line,
    host::{self, Rectangle},
    memory::{Handle, Segment},
    model::State,
    value::{Form, Layout, Register},
};

/// Which element of a tensor the core in row 0, column 0 stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tile {
    /// Along axis 0.
    pub batch: usize,
    /// Along axis 1.
    pub channel: usize,
    /// Along axis 2.
    pub row: usize,
    /// Along axis 3.
    pub col: usize,
}

/// The order in which tiles follow each other within a batch, from the slowest axis to the fastest.
/// To lay other axes on the array, [`permute`](crate::Tensor::permute) the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each channel in turn, in reading order.
    ChannelRowCol,
    /// Each channel in turn, down its columns.
    ChannelColRow,
    /// All channels of one place before the next, in reading order.
    RowColChannel,
    /// All channels of one place before the next, down the columns.
    ColRowChannel,
    /// A row of tiles from each channel in turn.
    RowChannelCol,
    /// A column of tiles from each channel in turn.
    ColChannelRow,
}

/// What a core receives for a place outside the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// The element with this stored integer.
    Constant(i32),
    /// The nearest element: `a a | a b c`.
    Replicate,
    /// The mirror image, about the outermost element: `c b | a b c`.
    Mirror,
}

/// How a tile is fetched. The core in row `r` receives the tensor's row
/// `(tile.row + r) * stride + offset`, and likewise for columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    border: bool,
    edge: Edge,
    stride: [u16; 2],
    offset: [i32; 2],
}

impl Default for Flow {
    fn default() -> Self {
        Self::new()
    }
}

impl Flow {
    /// No border, zeros outside the tensor, a stride of 1 and no offset.
    pub const fn new() -> Self {
        Self { border: false, edge: Edge::Constant(0), stride: [1, 1], offset: [0, 0] }
    }

    /// Whether the border cores are filled too, so that the tile's outer cores have neighbours.
    pub const fn border(self, border: bool) -> Self {
        Self { border, ..self }
    }

    /// What lies outside the tensor.
    pub const fn edge(self, edge: Edge) -> Self {
        Self { edge, ..self }
    }

    /// How many elements apart neighbouring cores are.
    pub const fn stride(self, rows: u16, cols: u16) -> Self {
        Self { stride: [rows, cols], ..self }
    }

    /// Moves every tile: to a region of interest whose border is the real data around it, or to
    /// one tap of a window.
    pub const fn offset(self, rows: i32, cols: i32) -> Self {
        Self { offset: [rows, cols], ..self }
    }
}

impl Epu {
    /// The tiles that cover `shape`. Those at its far edges may be ragged.
    pub fn tiles(&self, shape: Shape, order: Order) -> impl Iterator<Item = Tile> + use<> {
        let size = self.config().size;
        let counts = [shape[0], shape[1], shape[2].div_ceil(size), shape[3].div_ceil(size)];
        let fastest_first = match order {
            Order::ChannelRowCol => [3, 2, 1, 0],
            Order::ChannelColRow => [2, 3, 1, 0],
            Order::RowColChannel => [1, 3, 2, 0],
            Order::ColRowChannel => [1, 2, 3, 0],
            Order::RowChannelCol => [3, 1, 2, 0],
            Order::ColChannelRow => [2, 1, 3, 0],
        };
        let mut at = [0; 4];
        (0..counts.iter().product()).map(move |_: usize| {
            let tile = Tile { batch: at[0], channel: at[1], row: at[2] * size, col: at[3] * size };
            for axis in fastest_first {
                at[axis] += 1;
                if at[axis] < counts[axis] {
                    break;
                }
                at[axis] = 0;
            }
            tile
        })
    }

    /// Starts a flow of one tile into the cores. The array waits when it first uses the value.
    #[track_caller]
    pub fn fetch<T: Element>(&self, source: &Ocm<T>, tile: Tile, flow: Flow) -> Result<Var<T>> {
        if let Edge::Constant(bits) = flow.edge
            && T::from_bits(bits).to_bits() != bits
        {
            let name = std::any::type_name::<T>();
            return Err(Error::argument(format!("the edge value {bits} does not fit in {name}")));
        }
        self.state.fetch_tile(&source.handle, tile, flow, Line::caller()).map(Var::new)
    }

    /// Fetches every tile of `source`, like `fetchAllTiles`. Each takes a register word.
    #[track_caller]
    pub fn fetch_all<T: Element>(
        &self,
        source: &Ocm<T>,
        order: Order,
        flow: Flow,
    ) -> Result<Vec<Var<T>>> {
        let [batches, channels, rows, cols] = source.shape();
        let [down, across] = flow.stride.map(|stride| usize::from(stride.max(1)));
        let mut values = Vec::new();
        for tile in
            self.tiles([batches, channels, rows.div_ceil(down), cols.div_ceil(across)], order)
        {
            values.push(self.fetch(source, tile, flow)?);
        }
        Ok(values)
    }

    /// Starts a flow of one tile out of the active cores. What falls outside `target` is dropped,
    /// so to write a region of interest, pass that [`region`](crate::Tensor::region).
    #[track_caller]
    pub fn write<T: Element>(&self, target: &Ocm<T>, tile: Tile, value: &Var<T>) -> Result<()> {
        self.state.write_tile(&target.handle, tile, &value.register, Line::caller())
    }

    /// Writes one value to each tile of `target`.
    #[track_caller]
    pub fn write_all<T: Element>(
        &self,
        target: &Ocm<T>,
        order: Order,
        values: &[Var<T>],
    ) -> Result<()> {
        let tiles = self.tiles(target.shape(), order);
        let (shape, count) = (target.shape(), self.tiles(target.shape(), order).count());
        if count != values.len() {
            return Err(Error::argument(format!(
                "{shape:?} has {count} tiles, not {}",
                values.len()
            )));
        }
        for (tile, value) in tiles.zip(values) {
            self.write(target, tile, value)?;
        }
        Ok(())
    }
}

/// The storage offset of the plane that `tile` is in.
#[inline]
fn plane_offset(ocm: &Handle, tile: &Tile, site: Line) -> Result<usize> {
    let shape = ocm.view.shape;
    if tile.batch >= shape[0] || tile.channel >= shape[1] || tile.row.max(tile.col) > 1 << 31 {
        return Err(Error::at(site, ErrorKind::Argument, format!("{tile:?} is not in {shape:?}")));
    }
    Ok(ocm.view.offset_of([tile.batch, tile.channel, 0, 0]))
}

impl State {
    fn fetch_tile(
        self: &Rc<Self>,
        ocm: &Handle,
        tile: Tile,
        flow: Flow,
        site: Line,
    ) -> Result<Register> {
        let plane = plane_offset(ocm, &tile, site)?;
        if flow.stride.contains(&0) {
            return Err(Error::at(site, ErrorKind::Argument, "a flow's stride must be at least 1"));
        }
        let depth = if flow.border { self.config.border } else { 0 };
        let layout = if depth > 0 { Layout::bordered(depth) } else { Layout::ARRAY };
        let (span, view) = (self.config.size + 2 * depth, &ocm.view);
        let line = |axis: usize, origin: usize| {
            let stride = flow.stride[axis];
            let first =
                (origin as i64 - depth as i64) * i64::from(stride) + i64::from(flow.offset[axis]);
            AxisFootprint::new(first, stride.into(), span, view.shape[2 + axis])
        };
        let (down, across) = (line(0, tile.row), line(1, tile.col));
        let (rows, cols) = (down.end - down.start, across.end - across.start);
        let mut register =
            self.flow_in(ocm, layout, FlowSize { rows: span, elements: rows * cols }, site)?;
        let footprint = Footprint { view, plane, down, across, span, edge: flow.edge };
        if let Some(lanes) = &mut register.lanes {
            let fill = if let Edge::Constant(bits) = flow.edge { bits } else { 0 };
            footprint.read(self.host.vectors(), ocm.kind, lanes, &ocm.bytes(), fill);
            if let Some(taints) = ocm.taints() {
                let read =
                    |to: &mut [i32]| footprint.read(self.host.vectors(), ocm.kind, to, &taints, 0);
                register.read_taints(site, read);
            }
        }
        Ok(register)
    }

    fn write_tile(&self, ocm: &Handle, tile: Tile, value: &Register, site: Line) -> Result<()> {
        let (config, [.., height, width]) = (&self.config, ocm.view.shape);
        let [.., row_stride, col_stride] = ocm.view.strides;
        let area = Rectangle {
            offset: plane_offset(ocm, &tile, site)? + tile.row * row_stride + tile.col * col_stride,
            rows: height.saturating_sub(tile.row).min(config.size),
            cols: width.saturating_sub(tile.col).min(config.size),
            row_stride,
            col_stride,
            lane_pitch: config.size,
        };
        let elements = area.rows * area.cols;
        let known = self.flow_out(ocm, value, FlowSize { rows: config.size, elements }, site)?;
        if elements == 0 {
            return Ok(());
        }
        self.check_bus(ocm, site, |visit| {
            let rows = (0..area.rows).map(|row| area.offset + row * row_stride);
            rows.for_each(|offset| {
                visit(Segment { at: 0, len: area.cols, offset, stride: col_stride })
            });
        });
        let store = |mask: Option<&[i32]>| {
            let (vectors, memory) = (self.host.vectors(), &mut ocm.bytes_mut());
            if let (Form::Bordered, Some(lanes), None) = (value.layout.form(), &value.lanes, mask) {
                let area = Rectangle { lane_pitch: config.span(), ..area };
                let lanes = &lanes[config.border * (config.span() + 1)..];
                host::narrow(vectors, ocm.kind, memory, lanes, None, &area);
            } else if let Some(lanes) = value.in_array(self, site) {
                host::narrow(vectors, ocm.kind, memory, &lanes, mask, &area);
            }
            self.write_taints(ocm, value, |memory, taints| {
                host::narrow(vectors, ocm.kind, memory, taints, mask, &area);
            });
        };
        ocm.note_write(known && self.with_active(site, store).is_some());
        Ok(())
    }
}
