"""The memories and registers that the host reads and writes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._support import as_bytes, convert, from_bytes
from ..errors import InputError

if TYPE_CHECKING:
    from .board import Board


class Memory:
    """Memory as the host sees it. Reading and writing take no simulated time.

    A place is an offset in bytes, or for a core also the name of a symbol in its program.
    """

    def __init__(self, board: _native.Board, start: int, size: int, reach: int) -> None:
        self._board, self._reach = board, reach
        self.start = start
        """The global address of offset 0."""
        self.size = size
        """Its size in bytes."""

    def address(self, place: int | str) -> int:
        """The global address of a place."""
        if not 0 <= (offset := operator.index(place)) < self._reach:  # type: ignore[arg-type]
            raise IndexError(f"offset {offset:#x} is outside 0 to {self._reach - 1:#x}")
        return self.start + offset

    def read(
        self, place: int | str, dtype: DTypeLike = np.int32, shape: int | Sequence[int] = ()
    ) -> Any:
        """An array of this type and shape from ``place`` on; by default, one 32-bit integer."""
        dtype = np.dtype(dtype)
        sizes = [operator.index(size) for size in np.atleast_1d(shape).tolist()]
        length = math.prod(sizes) * dtype.itemsize
        if min(sizes, default=0) < 0 or length >= 1 << 32:
            raise InputError(f"no memory holds an array of shape {shape}")
        array = from_bytes(self._board.read(self.address(place), length), dtype)
        return array.reshape([*sizes, *dtype.shape])[()]

    def write(
        self, place: int | str, data: ArrayLike | bytes, dtype: DTypeLike | None = None
    ) -> None:
        """Write bytes, an array or numbers from ``place`` on.

        An array keeps its own type, unless ``dtype`` is given. Python's numbers, and lists of
        them, become 32-bit words and ``float``s.
        """
        array: NDArray[Any]
        if isinstance(data, bytes | bytearray | memoryview):
            array = np.frombuffer(bytes(data), np.uint8)
        elif dtype is not None:
            array = convert(data, dtype)
        elif isinstance(data, np.ndarray | np.generic):
            array = np.asarray(data)
        elif (array := np.asarray(data)).dtype.kind == "f":
            array = convert(array, np.float32)
        else:
            signed = array.dtype.kind != "i" or array.size == 0 or array.min() < 0
            array = convert(array, np.int32 if signed else np.uint32)
        self._board.write(self.address(place), as_bytes(array))


def _register_offsets() -> dict[str, int]:
    dma = ["config", "stride", "count", "srcaddr", "dstaddr", "auto0", "auto1", "status"]
    files = {
        0xF0000: [f"r{number}" for number in range(64)],
        0xF0400: ["config", "status", "pc", "debugstatus"],
        0xF0414: ["lc", "ls", "le", "iret", "imask", "ilat", "ilatst", "ilatcl", "ipend"],
        0xF0438: ["ctimer0", "ctimer1", "fstatus"],
        0xF0448: ["debugcmd"],
        0xF0500: [f"dma{channel}{name}" for channel in range(2) for name in dma],
        0xF0604: ["memstatus", "memprotect"],
        0xF0700: ["meshconfig", "coreid", "multicast", "resetcore"],
    }
    return {name: at + 4 * i for at, names in files.items() for i, name in enumerate(names)}


_OFFSETS = _register_offsets()
_ALIASES = {"fp": "r11", "ip": "r12", "sp": "r13", "lr": "r14"}


class Registers(Mapping[str, int]):
    """A core's registers by the manual's names, such as ``"r0"``, ``"sp"`` and ``"pc"``.

    Each reads as an unsigned word, and can be assigned to.
    """

    def __init__(self, core: Core) -> None:
        self._core = core

    def _offset(self, name: str) -> int:
        name = str(name).lower()
        return _OFFSETS[_ALIASES.get(name, name)]

    def __getitem__(self, name: str) -> int:
        return int(self._core.read(self._offset(name), np.uint32))

    def __setitem__(self, name: str, value: int) -> None:
        self._core.write(self._offset(name), operator.index(value))

    def __iter__(self) -> Iterator[str]:
        return iter(_OFFSETS)

    def __len__(self) -> int:
        return len(_OFFSETS)


class Core(Memory):
    """One core: its memory, its registers and what it is doing. ``board[row, col]`` gives it."""

    def __init__(self, board: Board, row: int, col: int) -> None:
        self.row, self.col = row, col
        self.id = board._first_core + 64 * row + col
        """Its number on the mesh, which is the top 12 bits of its addresses."""
        self._programs = board._programs
        super().__init__(board._board, self.id << 20, board._core_bytes, reach=1 << 20)

    def address(self, place: int | str) -> int:
        """The global address of an offset or a symbol. A symbol may be in external memory."""
        if isinstance(place, str):
            if self.id not in self._programs:
                raise KeyError(f"{self!r} holds no program, so it has no symbol {place!r}")
            place = self._programs[self.id].address(place)
            if place >> 20:
                return place
        return super().address(place)

    @property
    def registers(self) -> Registers:
        """Its registers."""
        return Registers(self)

    @property
    def state(self) -> str:
        """``"idle"``, ``"running"``, ``"polling"``, ``"looping"``, ``"halted"`` or ``"exited"``."""
        return self._board.core_state(self.id)[0]

    @property
    def exit_status(self) -> int | None:
        """What its program ended with, if it has."""
        return self._board.core_state(self.id)[1]

    def __repr__(self) -> str:
        return f"<Core {self.id:#05x} ({self.row},{self.col}), {self.state}>"
