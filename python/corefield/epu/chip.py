"""The chip: its memories, its flows and its predication."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._support import Path, RunOptions, as_bytes, run_options
from ..errors import InputError
from ..records import Record, _Reporter
from .elements import Number, Type, element, expect
from .flows import Pair, Run, Tile, Window, pair
from .registers import Accumulator, LocalArray, Patches, Table
from .tensors import Shape, Tensor, padded, sizes
from .values import Mask, Var

Edge: TypeAlias = Literal["replicate", "mirror"] | Number
Order: TypeAlias = tuple[str, str, str]

_FIRST = Tile()


class Block:
    """A ``with`` statement that the chip knows of."""

    def __init__(self, enter: Callable[[], None], leave: Callable[[], None]) -> None:
        self._enter, self._leave = enter, leave

    def __enter__(self) -> None:
        self._enter()

    def __exit__(self, *_: object) -> None:
        self._leave()


class Epu:
    """A simulated EPU: ``"q8"``, ``"q16"``, ``"q32"`` or a machine file.

    Data goes from DDR to OCM (`load`), to the cores (`fetch`), and back (`write`, `store`).
    Transfers return at once, and the array waits only when it first needs their data. The first
    `Fault` stops the chip for good. With ``cycles_only``, it counts without tensor data.
    """

    def __init__(
        self, machine: Path = "q16", *, cycles_only: bool = False, **options: Unpack[RunOptions]
    ) -> None:
        self._chip = _native.Epu(run_options(machine, options), bool(cycles_only))
        self._reporter = _Reporter()
        name, (size, border, words, ocm_bytes), partitions = self._chip.config()
        self.machine: str = name
        """The machine's name."""
        self.size: int = size
        """Cores along one side of the array."""
        self.border: int = border
        """The depth of the ring of border cores."""
        self.register_words: int = words
        """32-bit words in each core's register file."""
        self.ocm_bytes: int = ocm_bytes
        """The size of on-chip memory."""
        self.partition_counts: tuple[int, ...] = tuple(partitions)
        """The numbers of equal bands that the array can be split into."""

    @property
    def cycles(self) -> int:
        """The array's clock. Transfers may still be under way."""
        return self._chip.cycles()

    @property
    def free_ocm(self) -> int:
        """Bytes of OCM that no tensor holds."""
        return self._chip.free_ocm()

    @property
    def free_register_words(self) -> int:
        """Words of each register file that no value holds."""
        return self._chip.free_register_words()

    def finish(self) -> Record:
        """Wait for every transfer, and return the record so far. More work may follow."""
        self._chip.finish()
        return self._reporter.tell(self.record())

    def record(self) -> Record:
        """As `finish`, but a fault or what the checker found is only listed, and not raised."""
        return Record(json.loads(self._chip.record()))

    def __str__(self) -> str:
        """Where the cycles have gone."""
        return self._chip.summary()

    def __repr__(self) -> str:
        return f"<Epu {self.machine}, {self.size} x {self.size} cores>"

    def ddr(self, data: ArrayLike, dtype: Type | None = None, *, steering: bool = False) -> Tensor:
        """A copy of ``data`` in DDR, which takes no cycles.

        int64 becomes int32 and bool uint8; floats need a `Fixed` type. A ``steering`` tensor keeps
        its data in a cycles-only run, for addresses and loops that depend on it.
        """
        array = np.asarray(data)
        if dtype is None:
            dtype = {"int64": "int32", "bool": "uint8"}.get(array.dtype.name, array.dtype)
        of, shape = element(dtype), sizes(array.shape)
        stored = as_bytes(of.encode(array))
        handle = self._chip.ddr(padded(shape), of.code, stored, bool(steering))
        return Tensor(handle, of, shape, False)

    def zeros(self, shape: Shape, dtype: Type = np.int32) -> Tensor:
        """A tensor of zeros in DDR."""
        of, shape = element(dtype), sizes(shape)
        return Tensor(self._chip.zeros(padded(shape), of.code), of, shape, False)

    def allocate(self, shape: Shape, dtype: Type = np.int32) -> Tensor:
        """An empty tensor in OCM."""
        of, shape = element(dtype), sizes(shape)
        return Tensor(self._chip.allocate(padded(shape), of.code), of, shape, True)

    def load(self, source: Tensor | ArrayLike, dtype: Type | None = None) -> Tensor:
        """Start to bring a tensor from DDR to a new one in OCM. An array is put in `ddr` first."""
        if not isinstance(source, Tensor):
            source = self.ddr(source, dtype)
        expect(source, Tensor, None if dtype is None else element(dtype))
        return Tensor(self._chip.load(source._handle), source._element, source.shape, True)

    def store(self, source: Tensor) -> Tensor:
        """Start to copy a tensor from OCM to a new one in DDR."""
        return Tensor(self._chip.store(_tensor(source)), source._element, source.shape, False)

    def copy(self, source: Tensor, target: Tensor) -> None:
        """Start a copy from DDR to OCM or back, between views of one shape."""
        expect(target, Tensor, expect(source, Tensor)._element)
        self._chip.copy(source._handle, target._handle)

    def tiles(self, shape: Shape, order: Order = ("channel", "row", "col")) -> Iterator[Tile]:
        """The tiles that cover ``shape``. ``order`` names the axes from slowest to fastest."""
        if sorted(order) != ["channel", "col", "row"]:
            raise InputError(f"{order} is not an order of channel, row and col")
        batches, channels, rows, cols = padded(sizes(shape))
        places = {
            "channel": range(channels),
            "row": range(0, rows, self.size),
            "col": range(0, cols, self.size),
        }
        slow, middle, fast = order
        return (
            Tile(batch, **{slow: first, middle: second, fast: third})
            for batch in range(batches)
            for first in places[slow]
            for second in places[middle]
            for third in places[fast]
        )

    def fetch(
        self,
        source: Tensor,
        tile: Tile = _FIRST,
        *,
        border: bool = False,
        edge: Edge = 0,
        stride: Pair = 1,
        offset: Pair = 0,
    ) -> Var:
        """Start a flow of one tile into the cores.

        The core in row ``r`` receives the tensor's row ``(tile.row + r) * stride + offset``, and
        likewise for columns. ``border`` fills the border cores too, so that the tile's outer cores
        have neighbours. ``edge`` is what lies outside the tensor: a number, ``"replicate"`` or
        ``"mirror"``.
        """
        of = expect(source, Tensor)._element
        outside = (edge, 0) if isinstance(edge, str) else ("constant", of.bits(edge))
        flow = bool(border), outside, pair(stride), pair(offset)
        return Var(self._chip.fetch(source._handle, tuple(tile), *flow), of)

    def write(self, target: Tensor, tile: Tile, value: Var) -> None:
        """Start a flow of one tile out of the active cores. What falls outside is dropped."""
        self._chip.write(_tensor(target), tuple(tile), _value_for(target, value))

    def runs(self, length: int) -> Iterator[Run]:
        """The runs that cover ``length`` elements, with one for every core."""
        cores = self.size**2
        return (Run(start, min(start + cores, length)) for start in range(0, length, cores))

    def fetch_run(self, source: Tensor, run: Run, fill: Number = 0) -> Var:
        """Start a flow that gives each core the next element. Those left over receive ``fill``."""
        handle = self._chip.fetch_run(_tensor(source), tuple(run), source._element.bits(fill))
        return Var(handle, source._element)

    def write_run(self, target: Tensor, run: Run, value: Var) -> None:
        """Start the opposite flow, from the active cores."""
        self._chip.write_run(_tensor(target), tuple(run), _value_for(target, value))

    def fetch_tap(
        self, source: Tensor, window: Window, positions: Run, tap: Pair, padding: Number = 0
    ) -> Var:
        """Start a flow that gives each core the element under one tap of its window."""
        place = Window._pairs(window), tuple(positions), pair(tap)
        of = expect(source, Tensor)._element
        return Var(self._chip.fetch_tap(source._handle, *place, of.bits(padding)), of)

    def fetch_patches(
        self,
        source: Tensor,
        window: Window,
        positions: Run,
        elements: tuple[int, int] | None = None,
        padding: Number = 0,
    ) -> Patches:
        """Start a flow that gives each core the patch under its window, packed for `mac`.

        A patch's elements count over channels, then the window's rows and columns, as a
        convolution's weights do. ``elements`` is the start and stop of a part of them.
        """
        fill, (rows, cols) = expect(source, Tensor)._element.bits(padding), pair(window.size)
        part = tuple(elements or (0, padded(source.shape)[1] * rows * cols))
        place = window._pairs(), tuple(positions), part
        return Patches(self._chip.fetch_patches(source._handle, *place, fill), source._element)

    def stage(self, source: Tensor, run: Run | None = None) -> None:
        """Queue the elements of ``source``, or the rows of ``run``, on the broadcast bus."""
        self._chip.stage(_tensor(source), tuple(run or Run(0, source.size)))

    def pop(self, dtype: Type = np.int32) -> Var:
        """The next element from the broadcast bus."""
        of = element(dtype)
        return Var(self._chip.pop(of.code), of)

    def mac(self, sums: Iterable[Accumulator], patches: Patches) -> None:
        """Add to each accumulator the dot product of the patch with the bus's next row."""
        handles = tuple(expect(each, Accumulator)._handle for each in sums)
        self._chip.mac(handles, expect(patches, Patches)._handle)

    def gather(self, source: Tensor, index: Var) -> Var:
        """For each active core, the element at its ``index``, counted in row-major order."""
        return Var(self._chip.gather(_tensor(source), expect(index, Var)._handle), source._element)

    def scatter(self, target: Tensor, index: Var, value: Var) -> None:
        """Store each active core's ``value`` at its ``index``. Where they meet, the last wins."""
        self._chip.scatter(_tensor(target), expect(index, Var)._handle, _value_for(target, value))

    def filter(
        self, kind: Literal["gaussian", "median", "sobel"], source: Tensor, size: int = 3
    ) -> Tensor:
        """A picture of uint8 through one of the library's filters, into a new tensor in DDR."""
        target = self.zeros(expect(source, Tensor, element(np.uint8)).shape, np.uint8)
        self._chip.filter(kind, source._handle, target._handle, size)
        return target

    def splat(self, value: Number, dtype: Type = np.int32) -> Var:
        """``value`` in every core."""
        of = element(dtype)
        return Var(self._chip.splat(of.bits(value), of.code), of)

    def row(self) -> Var:
        """Each core's row: negative in the north border, and `size` or more in the south."""
        return Var(self._chip.row())

    def col(self) -> Var:
        """Each core's column."""
        return Var(self._chip.col())

    def core_index(self) -> Var:
        """Each core's number, ``row * size + col``, which is its place in a `Run`."""
        return Var(self._chip.core_index())

    def accumulator(self, *, wide: bool = False) -> Accumulator:
        """A sum at zero, of 32 bits or if ``wide`` of 64."""
        return Accumulator(self._chip.accumulator(bool(wide)))

    def table(self, entries: Tensor) -> Table:
        """Broadcast a tensor in OCM into every register file."""
        return Table(self._chip.table(_tensor(entries)), entries._element)

    def local_array(self, length: int, value: Number = 0, dtype: Type = np.int32) -> LocalArray:
        """``length`` elements in every core, each set to ``value``."""
        of = element(dtype)
        return LocalArray(self._chip.local_array(length, of.bits(value), of.code), of)

    def when(self, condition: Mask) -> Block:
        """The array's ``if``, as a ``with`` statement. Blocks nest.

        The body always runs, and takes its cycles. The mask governs `Var.assign`, ``+=`` and its
        kin, accumulators, local arrays, writes to OCM and random access.
        """
        mask = expect(condition, Mask)._handle
        return Block(lambda: self._chip.enter_block(mask, True), self._chip.leave_block)

    def unless(self, condition: Mask) -> Block:
        """The other arm: as `when`, for the cores where ``condition`` does not hold."""
        mask = expect(condition, Mask)._handle
        return Block(lambda: self._chip.enter_block(mask, False), self._chip.leave_block)

    def scope(self, name: str) -> Block:
        """A ``with`` statement that names a stretch of the run, for faults and the profile."""
        return Block(lambda: self._chip.enter_scope(name), self._chip.leave_scope)


def _tensor(tensor: Tensor) -> _native.Tensor:
    return expect(tensor, Tensor)._handle


def _value_for(tensor: Tensor, value: Var) -> _native.Var:
    return expect(value, Var, tensor._element)._handle
