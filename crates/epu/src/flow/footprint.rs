//! Which elements a square of cores reads, at a tensor's edges too.

use crate::{
    Edge,
    element::Kind,
    host::{self, Rectangle, Vectors},
    memory::View,
};

impl Edge {
    fn resolve(self, place: i64, len: usize) -> Option<usize> {
        let last = len as i64 - 1;
        match self {
            _ if (0..=last).contains(&place) => Some(place as usize),
            Self::Replicate if len > 0 => Some(place.clamp(0, last) as usize),
            Self::Mirror if len > 0 => {
                Some((last - (place.rem_euclid((2 * last).max(1)) - last).abs()) as usize)
            }
            _ => None,
        }
    }
}

/// The places along one axis of a tensor that a line of cores reads.
#[derive(Clone, Copy)]
pub(super) struct AxisFootprint {
    first: i64,
    stride: usize,
    /// The cores whose places are inside the tensor are those from `start` to before `end`.
    pub start: usize,
    pub end: usize,
}

impl AxisFootprint {
    #[inline(always)]
    pub fn new(first: i64, stride: usize, cores: usize, len: usize) -> Self {
        let cores_before = |place: i64| match (place - first).max(0) as usize {
            distance if stride == 1 => distance.min(cores),
            distance => distance.div_ceil(stride).min(cores),
        };
        Self { first, stride, start: cores_before(0), end: cores_before(len as i64) }
    }

    fn place(self, core: usize) -> i64 {
        self.first + (core * self.stride) as i64
    }
}

/// Which elements of a tensor a square of cores reads.
pub(super) struct Footprint<'a> {
    pub view: &'a View,
    pub plane: usize,
    pub down: AxisFootprint,
    pub across: AxisFootprint,
    pub span: usize,
    pub edge: Edge,
}

impl Footprint<'_> {
    /// Cores that `edge` gives no element receive `fill`.
    #[inline(always)]
    pub fn read(&self, vectors: Vectors, kind: Kind, lanes: &mut [i32], memory: &[u8], fill: i32) {
        let Self { view, plane, down, across, span, edge } = *self;
        let (rows, cols) = (down.end - down.start, across.end - across.start);
        let [.., row_stride, col_stride] = view.strides;
        // Fills cores from (`row`, `col`) on, `rows` by `cols` of them, from the tensor's (y, x) on.
        let read = |lanes: &mut [i32], (row, col), (y, x), (rows, cols)| {
            let area = Rectangle {
                offset: plane + y * row_stride + x * col_stride,
                rows,
                cols,
                row_stride: row_stride * down.stride,
                col_stride: col_stride * across.stride,
                lane_pitch: span,
            };
            let first: usize = row * span + col;
            host::widen(vectors, kind, &mut lanes[first..], memory, &area);
        };
        if rows * cols == span * span {
            return read(lanes, (0, 0), (down.first as usize, across.first as usize), (span, span));
        }
        host::fill(vectors, lanes, fill);
        // Reads rows of cores whole: their part inside the tensor, then each column outside it.
        let mut read_rows = |row: usize, y: usize, rows: usize| {
            if cols > 0 {
                let x = across.place(across.start) as usize;
                read(lanes, (row, across.start), (y, x), (rows, cols));
            }
            for col in (0..across.start).chain(across.end..span) {
                if let Some(x) = edge.resolve(across.place(col), view.shape[3]) {
                    read(lanes, (row, col), (y, x), (rows, 1));
                }
            }
        };
        if rows > 0 {
            read_rows(down.start, down.place(down.start) as usize, rows);
        }
        for row in (0..down.start).chain(down.end..span) {
            if let Some(y) = edge.resolve(down.place(row), view.shape[2]) {
                read_rows(row, y, 1);
            }
        }
    }
}
