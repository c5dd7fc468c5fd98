//! Descriptions of what a flow moves, from the tuples that Python gives.

use corefield_epu::{Edge, Flow, Run, Tile, Window};

use crate::{
    arguments::{Sizes, choose, within},
    failure::Outcome,
};

pub fn tile(Sizes([batch, channel, row, col]): Sizes<4>) -> Tile {
    Tile { batch, channel, row, col }
}

/// `edge` is the name of what lies outside the tensor, and the number to use if that is a constant.
pub fn flow(border: bool, edge: (&str, i32), stride: [i64; 2], offset: [i64; 2]) -> Outcome<Flow> {
    let constant = Edge::Constant(edge.1);
    let edges = [("constant", constant), ("replicate", Edge::Replicate), ("mirror", Edge::Mirror)];
    let flow = Flow::new().border(border).edge(choose(edge.0, &edges)?);
    let [down, across] = stride.map(|stride| within(stride, 1, u16::MAX.into()));
    let [row, col] = offset.map(|offset| within(offset, i32::MIN.into(), i32::MAX.into()));
    Ok(flow.stride(down? as u16, across? as u16).offset(row? as i32, col? as i32))
}

pub fn run(Sizes([start, stop, rows, pitch, partitions]): Sizes<5>) -> Run {
    Run::new(start..stop).rows(rows, pitch).partitions(partitions)
}

pub fn window([size, stride, dilation, before, after]: [Sizes<2>; 5]) -> Window {
    Window::new(size.0).stride(stride.0).dilation(dilation.0).padding(before.0, after.0)
}
