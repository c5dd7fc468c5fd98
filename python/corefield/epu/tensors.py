"""Tensors in DDR and OCM, and their views."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from types import EllipsisType
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._support import from_bytes
from ..errors import InputError
from .elements import Element, Fixed, Held, Type, element

Shape: TypeAlias = int | Iterable[int]
Index: TypeAlias = SupportsIndex | slice | EllipsisType


def sizes(shape: Shape) -> tuple[int, ...]:
    """``shape`` as a tuple of at most four integers."""
    given = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if len(given) > 4:
        raise InputError(f"a tensor has at most four axes, not the {len(given)} of {given}")
    return given


def padded(shape: tuple[int, ...], fill: int = 1) -> tuple[int, ...]:
    """All four axes: batch, channel, row and column."""
    return (fill,) * (4 - len(shape)) + shape


class Tensor(Held[_native.Tensor]):
    """An array of up to four axes, in DDR or in OCM. The last two are its rows and columns.

    Indexing and the other views share its elements, and take no cycles. Its memory is freed with
    the last of them.
    """

    __slots__ = ("_in_ocm", "_shape")

    def __init__(
        self, handle: _native.Tensor, of: Element, shape: tuple[int, ...], in_ocm: bool
    ) -> None:
        super().__init__(handle, of)
        self._shape, self._in_ocm = shape, in_ocm

    @property
    def shape(self) -> tuple[int, ...]:
        """The size along each axis."""
        return self._shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def dtype(self) -> np.dtype[Any] | Fixed:
        """The type of its elements."""
        return self._element.dtype

    @property
    def memory(self) -> str:
        """``"ddr"`` or ``"ocm"``."""
        return "ocm" if self._in_ocm else "ddr"

    def numpy(self) -> NDArray[Any]:
        """A copy of the elements, as every transfer issued so far leaves them. It takes no cycles.

        Fixed-point numbers come as float64.
        """
        stored = from_bytes(self._handle.peek(), self._element.stored)
        return self._element.decode(stored.reshape(self._shape))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor is in the simulated chip, so an array of it is a copy")
        return np.asarray(self.numpy(), dtype)

    def _view(self, handle: _native.Tensor, shape: tuple[int, ...]) -> Tensor:
        return Tensor(handle, self._element, shape, self._in_ocm)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Tensor:
        """A region, by integers and slices as in NumPy. Steps must be positive."""
        indices = list(key) if isinstance(key, tuple) else [key]
        gap = next((at for at, index in enumerate(indices) if index is ...), len(indices))
        del indices[gap : gap + 1]
        if len(indices) > len(self._shape):
            raise IndexError(f"too many indices for a tensor of shape {self._shape}")
        indices[gap:gap] = [slice(None)] * (len(self._shape) - len(indices))
        ranges: list[range] = [range(1)] * (4 - len(indices))
        kept = []
        for index, size in zip(indices, self._shape):
            if isinstance(index, slice):
                kept.append(len(ranges))
                ranges.append(range(size)[index])
            elif -size <= (at := operator.index(index)) < size:  # type: ignore[arg-type]
                ranges.append(range(at % size, at % size + 1))
            else:
                raise IndexError(f"index {at} is outside an axis of size {size}")
        if any(part.step < 0 for part in ranges):
            raise InputError("a tensor cannot be read backwards")
        starts = tuple(part.start for part in ranges)
        stops = tuple(max(part.start, part.stop) for part in ranges)
        steps = tuple(part.step for part in ranges)
        order = (*(axis for axis in range(4) if axis not in kept), *kept)
        region = self._handle.region(starts, stops, steps).permute(order)
        return self._view(region, tuple(len(ranges[axis]) for axis in kept))

    def transpose(self, *axes: int) -> Tensor:
        """The axes in this order, or else reversed."""
        count = len(self._shape)
        order = axes or tuple(reversed(range(count)))
        if sorted(order) != list(range(count)):
            raise InputError(f"{axes} is not an order of the {count} axes")
        whole = (*range(4 - count), *(4 - count + axis for axis in order))
        return self._view(self._handle.permute(whole), tuple(self._shape[axis] for axis in order))

    def reshape(self, shape: Shape) -> Tensor:
        """The same elements in row-major order, in another shape. One size may be -1."""
        new = sizes(shape)
        if new.count(-1) == 1 and (rest := -math.prod(new)) > 0:
            new = tuple(self.size // rest if size == -1 else size for size in new)
        return self._view(self._handle.reshape(padded(new)), new)

    def expand(self, shape: Shape) -> Tensor:
        """Axes of size 1 repeated to reach ``shape``, as in NumPy's broadcasting."""
        new = sizes(shape)
        return self._view(self._handle.expand(padded(new)), new)

    def strided(self, offset: int, shape: Shape, strides: Shape) -> Tensor:
        """Any view of an unbroken tensor. The offset and the strides count elements."""
        new, apart = sizes(shape), sizes(strides)
        if len(new) != len(apart):
            raise InputError(f"the shape {new} needs as many strides, not {apart}")
        return self._view(self._handle.strided(offset, padded(new), padded(apart, 0)), new)

    def view(self, dtype: Type) -> Tensor:
        """The same bits as another type of the same size."""
        of = element(dtype)
        return Tensor(self._handle.reinterpret(of.code), of, self._shape, self._in_ocm)

    def __repr__(self) -> str:
        return f"<Tensor of {self.dtype} {self._shape} in {self.memory.upper()}>"
