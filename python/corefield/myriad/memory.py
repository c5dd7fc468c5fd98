"""Buffers and streams: the ends of a DMA transfer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._native import ElementType
from .._support import as_bytes, convert, from_bytes
from ..errors import InputError

_WIDTHS = {1: ElementType.u8, 2: ElementType.u16, 4: ElementType.u32, 8: ElementType.u64}


def element_type(dtype: DTypeLike) -> np.dtype[Any]:
    """The type of a buffer's elements, in the host's byte order."""
    given = np.dtype(dtype)
    if given.kind not in "iuf" or given.itemsize > 8:
        raise TypeError(f"a buffer holds integers or floats of up to 64 bits, not {given}")
    return np.dtype(given.name)


def width(dtype: np.dtype[Any]) -> ElementType:
    """The unsigned type of the same size, which is all that moving elements depends on."""
    return _WIDTHS[dtype.itemsize]


class Buffer:
    """A run of elements in CMX or DDR. Slicing it gives a part, and copies nothing."""

    def __init__(
        self, chip: _native.Myriad, handle: _native.Buffer, dtype: np.dtype[Any], length: int
    ) -> None:
        self._chip, self._handle, self._dtype, self._length = chip, handle, dtype, length

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return self._dtype

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, part: slice) -> Buffer:
        if not isinstance(part, slice):
            raise TypeError("a core reads an element with `load`, and the host with `numpy()`")
        if (places := range(len(self))[part]).step != 1:
            raise InputError("a slice has no gaps; for strided DMA, use `rows`")
        return self._part(places.start * self._dtype.itemsize, len(places), self._dtype)

    def _part(self, first_byte: int, length: int, dtype: np.dtype[Any]) -> Buffer:
        handle = self._handle.part(first_byte, length * dtype.itemsize)
        return Buffer(self._chip, handle, dtype, length)

    def view(self, dtype: DTypeLike) -> Buffer:
        """The same bytes as elements of another type."""
        new = element_type(dtype)
        return self._part(0, len(self) * self._dtype.itemsize // new.itemsize, new)

    def rows(self, start: int, width: int, count: int, stride: int) -> Rows:
        """For strided DMA: ``count`` rows of ``width`` elements, from ``start``, ``stride`` apart."""
        return Rows(self, start, width, count, stride)

    def numpy(self) -> NDArray[Any]:
        """A copy of the elements. The host reads between runs, in no simulated time."""
        return from_bytes(self._chip.read(self._handle, width(self._dtype)), self._dtype)

    def write(self, data: ArrayLike) -> None:
        """Fill the start of the buffer. The host writes between runs, in no simulated time."""
        self._chip.write(self._handle, as_bytes(convert(data, self._dtype)))

    def _end(self) -> _native.DmaEnd:
        return self._handle.dma_end(None)

    def __repr__(self) -> str:
        return f"<Buffer of {len(self)} {self._dtype}>"


@dataclass(frozen=True)
class Rows:
    """Evenly spaced rows of a buffer. `Buffer.rows` makes it."""

    buffer: Buffer
    start: int
    width: int
    count: int
    stride: int

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return self.buffer.dtype

    def _end(self) -> _native.DmaEnd:
        return self.buffer._handle.dma_end((self.start, self.width, self.count, self.stride))


@dataclass(frozen=True, repr=False)
class Source:
    """A peripheral that delivers elements in order, such as a camera. Only DMA reads it."""

    _handle: _native.DmaEnd
    dtype: np.dtype[Any]

    def _end(self) -> _native.DmaEnd:
        return self._handle


@dataclass(frozen=True, repr=False)
class Sink:
    """A peripheral that accepts elements in order, such as a display. Only DMA writes it."""

    _chip: _native.Myriad
    _handle: _native.DmaEnd
    dtype: np.dtype[Any]

    def drain(self) -> NDArray[Any]:
        """Take all that it has received."""
        return from_bytes(self._chip.drain(self._handle, width(self.dtype)), self.dtype)

    def _end(self) -> _native.DmaEnd:
        return self._handle


End: TypeAlias = Buffer | Rows | Source | Sink


def descriptor(source: End, target: End) -> tuple[ElementType, _native.DmaEnd, _native.DmaEnd]:
    """One DMA descriptor, as the extension takes it."""
    for end in source, target:
        if not isinstance(end, End):
            raise TypeError(f"DMA moves buffers, rows and streams, not {type(end).__name__}")
    if source.dtype != target.dtype:
        raise TypeError(f"DMA cannot turn {source.dtype} into {target.dtype}")
    return width(source.dtype), source._end(), target._end()
