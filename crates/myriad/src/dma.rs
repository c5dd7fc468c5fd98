//! DMA descriptors as a program writes them.

use std::marker::PhantomData;

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::{
    Buffer,
    fault::{FaultKind, Line, raise},
};

/// A peripheral that delivers `T`s in order, such as a camera. Only DMA can read it.
#[derive(Clone, Copy, Debug)]
pub struct Source<T> {
    pub(crate) stream: usize,
    pub(crate) element: PhantomData<T>,
}

/// A peripheral that accepts `T`s in order, such as a display. Only DMA can write it.
#[derive(Clone, Copy, Debug)]
pub struct Sink<T> {
    pub(crate) stream: usize,
    pub(crate) element: PhantomData<T>,
}

/// One end of a descriptor: a [`Buffer`], some [`Buffer::rows`] of one, a [`Source`] or a [`Sink`].
#[derive(Clone, Copy, Debug)]
pub struct Region<T>(Shape<T>);

#[derive(Clone, Copy, Debug)]
enum Shape<T> {
    Whole(Buffer<T>),
    Rows { buffer: Buffer<T>, start: usize, width: usize, count: usize, stride: usize },
    Source(usize),
    Sink(usize),
}

impl<T: Pod> Buffer<T> {
    /// For a strided descriptor: `count` rows of `width` elements, the first at element `start` and
    /// each `stride` elements after the one before.
    pub fn rows(self, start: usize, width: usize, count: usize, stride: usize) -> Region<T> {
        Region(Shape::Rows { buffer: self, start, width, count, stride })
    }
}

impl<T> From<Buffer<T>> for Region<T> {
    fn from(buffer: Buffer<T>) -> Self {
        Self(Shape::Whole(buffer))
    }
}

impl<T> From<Source<T>> for Region<T> {
    fn from(source: Source<T>) -> Self {
        Self(Shape::Source(source.stream))
    }
}

impl<T> From<Sink<T>> for Region<T> {
    fn from(sink: Sink<T>) -> Self {
        Self(Shape::Sink(sink.stream))
    }
}

impl<T: Pod> Shape<T> {
    /// `None` for a stream, which has no length of its own.
    fn elements(self) -> Option<usize> {
        match self {
            Self::Whole(buffer) => Some(buffer.len),
            Self::Rows { width, count, .. } => Some(width.saturating_mul(count)),
            Self::Source(_) | Self::Sink(_) => None,
        }
    }

    /// Checks that this end can give or take `elements`, and expresses it in bytes.
    #[track_caller]
    fn resolve(self, verb: &str, elements: usize) -> End {
        let (buffer, start, width, count, stride) = match self {
            Self::Source(stream) | Self::Sink(stream) => return End::Stream { stream, offset: 0 },
            Self::Whole(buffer) => (buffer, 0, elements, 1, elements),
            Self::Rows { buffer, start, width, count, stride } => {
                (buffer, start, width, count, stride)
            }
        };
        if width.saturating_mul(count) != elements {
            raise(
                FaultKind::DmaOutOfBounds,
                format_args!("DMA of {elements} elements does not match {count} rows of {width}"),
            );
        }
        if elements == 0 {
            return End::Memory(Rows { address: buffer.address, width: 0, count: 0, stride: 0 });
        }
        let stride = if count == 1 { width } else { stride };
        let end = (count - 1).saturating_mul(stride).saturating_add(width).saturating_add(start);
        if end > buffer.len {
            raise(
                FaultKind::DmaOutOfBounds,
                format_args!(
                    "DMA {verb} past the end of a buffer: it reaches element {}, and the buffer \
                     has {} (allocated at {})",
                    end - 1,
                    buffer.len,
                    buffer.origin
                ),
            );
        }
        if stride < width {
            let overlap = format_args!("DMA rows of {width} elements overlap at stride {stride}");
            raise(FaultKind::Misuse, overlap);
        }
        // Rows that touch are one burst.
        let (width, count) = if stride == width { (elements, 1) } else { (width, count) };
        let size = size_of::<T>();
        let address = buffer.address + start * size;
        End::Memory(Rows { address, width: width * size, count, stride: stride * size })
    }
}

/// Evenly spaced runs of bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub address: usize,
    pub width: usize,
    pub count: usize,
    pub stride: usize,
}

impl Rows {
    /// Bytes from the first to the last, gaps included.
    pub fn span(&self) -> usize {
        self.count.saturating_sub(1) * self.stride + self.width
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum End {
    Memory(Rows),
    /// The offset is claimed when the transfer reaches the DMA queue.
    Stream {
        stream: usize,
        offset: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub from: End,
    pub to: End,
    pub bytes: usize,
    pub line: Line,
}

/// A list of linked DMA descriptors, which one engine works through in order.
///
/// A descriptor moves all of its origin. A destination that is a plain buffer may be longer, and is
/// filled from its start. From a [`Source`], the destination gives the length.
#[derive(Clone, Debug)]
#[must_use = "a transfer does nothing until a core starts it"]
pub struct Transfer {
    pub(crate) descriptors: SmallVec<[Descriptor; 2]>,
}

impl Transfer {
    /// A transfer of one descriptor.
    #[track_caller]
    pub fn new<T: Pod>(from: impl Into<Region<T>>, to: impl Into<Region<T>>) -> Self {
        Self { descriptors: SmallVec::new() }.then(from, to)
    }

    /// Links one more descriptor to the end.
    #[track_caller]
    pub fn then<T: Pod>(mut self, from: impl Into<Region<T>>, to: impl Into<Region<T>>) -> Self {
        let (Region(from), Region(to)) = (from.into(), to.into());
        if matches!(from, Shape::Sink(_)) || matches!(to, Shape::Source(_)) {
            raise(FaultKind::Misuse, format_args!("DMA cannot read a sink or write a source"));
        }
        let Some(elements) = from.elements().or(to.elements()) else {
            raise(FaultKind::Misuse, format_args!("DMA needs memory at one end at least"));
        };
        self.descriptors.push(Descriptor {
            from: from.resolve("reads", elements),
            to: to.resolve("writes", elements),
            bytes: elements * size_of::<T>(),
            line: Line::caller(),
        });
        self
    }
}

/// Stands for a transfer under way. Its data has moved only once a wait on this has ended.
#[derive(Debug)]
#[must_use = "the data has not moved until the ticket has been waited for"]
pub struct Ticket(pub(crate) usize);
