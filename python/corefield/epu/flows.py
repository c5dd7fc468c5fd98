"""Descriptions of what a flow moves."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..errors import InputError

Pair: TypeAlias = int | tuple[int, int]


def pair(value: Pair) -> tuple[int, int]:
    """Rows and columns, from one number for both or from two."""
    rows, cols = value if isinstance(value, tuple | list) else (value, value)
    return operator.index(rows), operator.index(cols)


class Tile(NamedTuple):
    """Which element of a tensor the core in row 0, column 0 stands for."""

    batch: int = 0
    channel: int = 0
    row: int = 0
    col: int = 0


class Run(NamedTuple):
    """The elements from ``start`` to before ``stop``, counted in row-major order, one to a core.

    With ``rows``, it is that many such rows, each ``pitch`` elements after the one before. Row ``i``
    belongs to partition ``i % partitions``, where the partitions are equal bands of the array.
    """

    start: int
    stop: int
    rows: int = 1
    pitch: int = 0
    partitions: int = 1


@dataclass(frozen=True)
class Window:
    """A window that slides over rows and columns. Each field is one number for both, or a pair."""

    size: Pair
    stride: Pair = 1
    dilation: Pair = 1
    before: Pair = 0
    """Padding above and to the left."""
    after: Pair = 0
    """Padding below and to the right."""

    def _pairs(self) -> tuple[tuple[int, int], ...]:
        return tuple(map(pair, (self.size, self.stride, self.dilation, self.before, self.after)))

    def positions(self, rows: int, cols: int) -> tuple[int, int]:
        """The rows and columns of positions that it takes over an input of this size."""
        counts = []
        for length, size, stride, dilation, before, after in zip((rows, cols), *self._pairs()):
            room = before + length + after - (size - 1) * dilation - 1
            if room < 0 or min(size, stride, dilation) < 1:
                raise InputError(f"{self} has no position in {rows} x {cols} elements")
            counts.append(room // stride + 1)
        return counts[0], counts[1]
