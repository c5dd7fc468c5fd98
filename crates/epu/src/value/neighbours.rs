//! Exchange between neighbouring cores.

use super::{Layout, Register, Var};
use crate::{Class, Element, ErrorKind, Route, error::Line};

/// A side of the array, or of a core. Row 0 is in the north and column 0 in the west.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Towards lower rows.
    North,
    /// Towards higher rows.
    South,
    /// Towards lower columns.
    West,
    /// Towards higher columns.
    East,
}

impl Side {
    fn opposite(self) -> Self {
        [Self::South, Self::North, Self::East, Self::West][self as usize]
    }
}

/// What each core's four neighbours hold.
pub struct Neighbours<T> {
    /// The value one row up.
    pub north: Var<T>,
    /// The value one row down.
    pub south: Var<T>,
    /// The value one column to the left.
    pub west: Var<T>,
    /// The value one column to the right.
    pub east: Var<T>,
}

impl Register {
    /// Charges `hops` pushes of this value to `ports` neighbours at once.
    #[inline(always)]
    fn push(&self, hops: usize, ports: usize, site: Line) {
        let state = &self.state;
        let cycles = hops as u64 * state.config.hop_cycles;
        state.wait(self.ready, site);
        state.charge(Class::DataArray, cycles, site);
        state.count_traffic(Route::Neighbour, 4 * hops * ports * state.config.cores(), cycles);
        state.count_moves(hops, hops * ports);
    }

    /// This does not depend on the type of the elements, so it is compiled once.
    fn exchange(&self, side: Side, site: Line) -> Self {
        self.push(1, 1, site);
        self.receive(side, site)
    }

    #[inline(always)]
    fn receive(&self, side: Side, site: Line) -> Self {
        let state = &self.state;
        if self.layout == Layout::UNIFORM {
            let mut same = Self::uniform(state, self.lanes.as_ref().map(|lanes| lanes[0]), site);
            self.taints().inspect(|taints| same.set_taints(|to| to[0] = taints[0]));
            return same;
        }
        let Some(ahead) = self.layout.depth(side).checked_sub(1) else {
            state.fail(site, ErrorKind::UnfetchedBorder, self.describe_missing_border(side));
            return Self::uniform(state, None, site);
        };
        let behind = state.config.border.min(self.layout.depth(side.opposite()) + 1);
        let layout = self.layout.with_depth(side, ahead).with_depth(side.opposite(), behind);
        let mut result = Self::new(state, layout, self.lanes.is_some(), site);
        // Lanes that wrap round to the next row land in border cores that are not valid.
        let span = state.config.span();
        let (read, write) = [(0, span), (span, 0), (0, 1), (1, 0)][side as usize];
        let kept = span * span - read - write;
        let pass = |to: &mut [i32], from: &[i32]| {
            to[write..write + kept].copy_from_slice(&from[read..read + kept]);
        };
        if let (Some(to), Some(from)) = (&mut result.lanes, &self.lanes) {
            pass(to, from);
            self.taints().inspect(|taints| result.set_taints(|to| pass(to, taints)));
        }
        result
    }

    #[cold]
    fn describe_missing_border(&self, side: Side) -> String {
        let side = format!("{side:?}").to_lowercase();
        let why = match (self.layout, self.state.config.border) {
            (_, 0) => "this machine has no border cores (`grid.border` is 0)".to_owned(),
            (Layout::ARRAY, _) => "this value, or one that it was computed from, has no border; \
                                   fetch it with `Flow::new().border(true)`"
                .to_owned(),
            (_, depth) => format!(
                "the border is {depth} deep (`grid.border`), and earlier exchanges used it up; \
                 fetch another tile with `Flow::offset`"
            ),
        };
        format!("the {side} edge of the array reads border values that were never fetched: {why}")
    }

    fn shift(&self, side: Side, hops: usize, fill: i32, site: Line) -> Self {
        let (state, size) = (&self.state, self.state.config.size);
        let hops = hops.min(size);
        self.push(hops, 1, site);
        let from = self.in_array(state, site);
        let mut result = Self::new(state, Layout::ARRAY, from.is_some(), site);
        let vertical = matches!(side, Side::North | Side::South);
        let (line, step) = if vertical { (size * size, hops * size) } else { (size, hops) };
        let pass = |to: &mut [i32], from: &[i32]| {
            for (to, from) in to[..size * size].chunks_mut(line).zip(from.chunks(line)) {
                match side {
                    Side::North | Side::West => to[step..].copy_from_slice(&from[..line - step]),
                    Side::South | Side::East => to[..line - step].copy_from_slice(&from[step..]),
                }
            }
        };
        if let (Some(to), Some(from)) = (&mut result.lanes, from) {
            to.fill(fill);
            pass(to, &from);
            self.array_taints().inspect(|taints| result.set_taints(|to| pass(to, taints)));
        }
        result
    }
}

macro_rules! sides {
    ($($(#[$doc:meta])* $name:ident $side:ident)*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.neighbour(Side::$side)
        }
    )*};
}

impl<T: Element> Var<T> {
    /// What each core's neighbour on `side` holds. The cores at that edge read the border, so this
    /// uses up one layer of it there, and it is a fault if none is left.
    #[track_caller]
    pub fn neighbour(&self, side: Side) -> Self {
        Self::new(self.register.exchange(side, Line::caller()))
    }

    sides! {
        /// The value one row up. See [`neighbour`](Self::neighbour).
        north North
        /// The value one row down.
        south South
        /// The value one column to the left.
        west West
        /// The value one column to the right.
        east East
    }

    /// All four neighbours' values for the price of one exchange, like `qAllNeighbors`.
    #[track_caller]
    pub fn neighbours(&self) -> Neighbours<T> {
        let site = Line::caller();
        self.register.push(1, 4, site);
        let [north, south, west, east] = [Side::North, Side::South, Side::West, Side::East]
            .map(|side| Self::new(self.register.receive(side, site)));
        Neighbours { north, south, west, east }
    }

    /// What the core `hops` away towards `side` holds, or `fill` where that is outside the array.
    /// The border takes no part.
    #[track_caller]
    pub fn shifted(&self, side: Side, hops: usize, fill: T) -> Self {
        Self::new(self.register.shift(side, hops, fill.to_bits(), Line::caller()))
    }
}
