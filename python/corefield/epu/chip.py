"""The chip: its memories, its flows and its predication."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._support import Path, RunOptions, as_bytes, run_options
from ..errors import InputError
from ..records import Record, _Reporter
from .elements import INT32, Element, Number, Type, call, element, expect
from .flows import Pair, Run, Tile, Window, pair
from .registers import Accumulator, LocalArray, Patches, Table
from .tensors import Shape, Tensor, padded, sizes
from .values import Mask, Var

Edge: TypeAlias = Literal["replicate", "mirror"] | Number
Order: TypeAlias = tuple[str, str, str]

_FIRST = Tile()


class Block:
    """A ``with`` statement that the chip knows of."""

    def __init__(self, chip: _native.Epu, kind: str, *arguments: object) -> None:
        self._chip, self._kind, self._arguments = chip, kind, arguments

    def __enter__(self) -> None:
        call(self._chip, f"chip.enter_{self._kind}", INT32, *self._arguments)

    def __exit__(self, *_: object) -> None:
        call(self._chip, f"chip.leave_{self._kind}", INT32)


class Epu:
    """A simulated EPU: ``"q8"``, ``"q16"``, ``"q32"`` or a machine file.

    Data goes from DDR to OCM (`load`), to the cores (`fetch`), and back (`write`, `store`).
    Transfers return at once, and the array waits only when it first needs their data. The first
    `Fault` stops the chip for good. With ``cycles_only``, it counts without tensor data.
    """

    def __init__(
        self, machine: Path = "q16", *, cycles_only: bool = False, **options: Unpack[RunOptions]
    ) -> None:
        self._chip = _native.Epu(run_options(machine, options))
        self._reporter = _Reporter()
        self._call("chip.cycles_only", bool(cycles_only))
        name, size, border, words, ocm_bytes, partitions = self._call("chip.config")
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
        self.partition_counts: tuple[int, ...] = partitions
        """The numbers of equal bands that the array can be split into."""

    def _call(self, operation: str, *arguments: object, of: Element = INT32) -> Any:
        return call(self._chip, operation, of, *arguments)

    def _flow(self, operation: str, tensor: Tensor, *arguments: object) -> Any:
        return self._call(operation, expect(tensor, Tensor)._handle, *arguments, of=tensor._element)

    def _fetched(self, operation: str, source: Tensor, *arguments: object) -> Var:
        return Var(self._chip, self._flow(operation, source, *arguments), source._element)

    @property
    def cycles(self) -> int:
        """The array's clock. Transfers may still be under way."""
        return int(self._call("chip.cycles"))

    @property
    def free_ocm(self) -> int:
        """Bytes of OCM that no tensor holds."""
        return int(self._call("chip.free_ocm"))

    @property
    def free_register_words(self) -> int:
        """Words of each register file that no value holds."""
        return int(self._call("chip.free_register_words"))

    def finish(self) -> Record:
        """Wait for every transfer, and return the record so far. More work may follow."""
        self._call("chip.finish")
        return self._reporter.tell(self.record())

    def record(self) -> Record:
        """As `finish`, but a fault or what the checker found is only listed, and not raised."""
        return Record(json.loads(self._call("chip.record")))

    def __str__(self) -> str:
        """Where the cycles have gone."""
        return str(self._call("chip.summary"))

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
        handle = self._call("tensor.ddr", padded(shape), stored, bool(steering), of=of)
        return Tensor(self._chip, handle, of, shape, False)

    def zeros(self, shape: Shape, dtype: Type = np.int32) -> Tensor:
        """A tensor of zeros in DDR."""
        of, shape = element(dtype), sizes(shape)
        handle = self._call("tensor.zeros", padded(shape), False, of=of)
        return Tensor(self._chip, handle, of, shape, False)

    def allocate(self, shape: Shape, dtype: Type = np.int32) -> Tensor:
        """An empty tensor in OCM."""
        of, shape = element(dtype), sizes(shape)
        return Tensor(
            self._chip, self._call("flow.allocate", padded(shape), of=of), of, shape, True
        )

    def load(self, source: Tensor | ArrayLike, dtype: Type | None = None) -> Tensor:
        """Start to bring a tensor from DDR to a new one in OCM. An array is put in `ddr` first."""
        if not isinstance(source, Tensor):
            source = self.ddr(source, dtype)
        expect(source, Tensor, None if dtype is None else element(dtype))
        handle = self._flow("flow.load", source)
        return Tensor(self._chip, handle, source._element, source.shape, True)

    def store(self, source: Tensor) -> Tensor:
        """Start to copy a tensor from OCM to a new one in DDR."""
        handle = self._flow("flow.store", source)
        return Tensor(self._chip, handle, source._element, source.shape, False)

    def copy(self, source: Tensor, target: Tensor) -> None:
        """Start a copy from DDR to OCM or back, between views of one shape."""
        expect(target, Tensor, expect(source, Tensor)._element)
        self._flow("flow.copy_out" if source._in_ocm else "flow.copy_in", source, target._handle)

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
        outside = (0, edge) if isinstance(edge, str) else (of.bits(edge), "constant")
        flow = bool(border), *outside, *pair(stride), *pair(offset)
        return self._fetched("flow.fetch", source, tuple(tile), *flow)

    def write(self, target: Tensor, tile: Tile, value: Var) -> None:
        """Start a flow of one tile out of the active cores. What falls outside is dropped."""
        self._flow("flow.write", target, tuple(tile), _value_for(target, value))

    def runs(self, length: int) -> Iterator[Run]:
        """The runs that cover ``length`` elements, with one for every core."""
        cores = self.size**2
        return (Run(start, min(start + cores, length)) for start in range(0, length, cores))

    def fetch_run(self, source: Tensor, run: Run, fill: Number = 0) -> Var:
        """Start a flow that gives each core the next element. Those left over receive ``fill``."""
        return self._fetched("flow.fetch_run", source, tuple(run), _bits_for(source, fill))

    def write_run(self, target: Tensor, run: Run, value: Var) -> None:
        """Start the opposite flow, from the active cores."""
        self._flow("flow.write_run", target, tuple(run), _value_for(target, value))

    def fetch_tap(
        self, source: Tensor, window: Window, positions: Run, tap: Pair, padding: Number = 0
    ) -> Var:
        """Start a flow that gives each core the element under one tap of its window."""
        arguments = Window._pairs(window), tuple(positions), pair(tap), _bits_for(source, padding)
        return self._fetched("flow.fetch_tap", source, *arguments)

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
        padding, (rows, cols) = _bits_for(source, padding), pair(window.size)
        part = tuple(elements or (0, padded(source.shape)[1] * rows * cols))
        handle = self._flow("patch.fetch", source, window._pairs(), tuple(positions), part, padding)
        return Patches(self._chip, handle, source._element)

    def stage(self, source: Tensor, run: Run | None = None) -> None:
        """Queue the elements of ``source``, or the rows of ``run``, on the broadcast bus."""
        self._flow("flow.stage", source, tuple(run or Run(0, expect(source, Tensor).size)))

    def pop(self, dtype: Type = np.int32) -> Var:
        """The next element from the broadcast bus."""
        of = element(dtype)
        return Var(self._chip, self._call("flow.pop", of=of), of)

    def mac(self, sums: Iterable[Accumulator], patches: Patches) -> None:
        """Add to each accumulator the dot product of the patch with the bus's next row."""
        handles = tuple(expect(each, Accumulator)._handle for each in sums)
        self._call("patch.mac", handles, expect(patches, Patches)._handle, of=patches._element)

    def gather(self, source: Tensor, index: Var) -> Var:
        """For each active core, the element at its ``index``, counted in row-major order."""
        return self._fetched("flow.gather", source, expect(index, Var)._handle)

    def scatter(self, target: Tensor, index: Var, value: Var) -> None:
        """Store each active core's ``value`` at its ``index``. Where they meet, the last wins."""
        self._flow("flow.scatter", target, expect(index, Var)._handle, _value_for(target, value))

    def filter(
        self, kind: Literal["gaussian", "median", "sobel"], source: Tensor, size: int = 3
    ) -> Tensor:
        """A picture of uint8 through one of the library's filters, into a new tensor in DDR."""
        if kind not in ("gaussian", "median", "sobel"):
            raise InputError(f'the filters are "gaussian", "median" and "sobel", not {kind!r}')
        target = self.zeros(expect(source, Tensor, element(np.uint8)).shape, np.uint8)
        self._flow(f"filter.{kind}", source, target._handle, size)
        return target

    def splat(self, value: Number, dtype: Type = np.int32) -> Var:
        """``value`` in every core."""
        of = element(dtype)
        return Var(self._chip, self._call("value.splat", of.bits(value), of=of), of)

    def row(self) -> Var:
        """Each core's row: negative in the north border, and `size` or more in the south."""
        return Var(self._chip, self._call("word.row"))

    def col(self) -> Var:
        """Each core's column."""
        return Var(self._chip, self._call("word.col"))

    def core_index(self) -> Var:
        """Each core's number, ``row * size + col``, which is its place in a `Run`."""
        return Var(self._chip, self._call("word.core_index"))

    def accumulator(self, *, wide: bool = False) -> Accumulator:
        """A sum at zero, of 32 bits or if ``wide`` of 64."""
        return Accumulator(self._chip, self._call("sum.wide" if wide else "sum.narrow"))

    def table(self, entries: Tensor) -> Table:
        """Broadcast a tensor in OCM into every register file."""
        return Table(self._chip, self._flow("flow.table", entries), entries._element)

    def local_array(self, length: int, value: Number = 0, dtype: Type = np.int32) -> LocalArray:
        """``length`` elements in every core, each set to ``value``."""
        of = element(dtype)
        handle = self._call("value.local_array", length, of.bits(value), of=of)
        return LocalArray(self._chip, handle, of)

    def when(self, condition: Mask) -> Block:
        """The array's ``if``, as a ``with`` statement. Blocks nest.

        The body always runs, and takes its cycles. The mask governs `Var.assign`, ``+=`` and its
        kin, accumulators, local arrays, writes to OCM and random access.
        """
        return Block(self._chip, "block", expect(condition, Mask)._handle, True)

    def unless(self, condition: Mask) -> Block:
        """The other arm: as `when`, for the cores where ``condition`` does not hold."""
        return Block(self._chip, "block", expect(condition, Mask)._handle, False)

    def scope(self, name: str) -> Block:
        """A ``with`` statement that names a stretch of the run, for faults and the profile."""
        return Block(self._chip, "scope", name)


def _value_for(tensor: Tensor, value: Var) -> _native.Handle:
    return expect(value, Var, expect(tensor, Tensor)._element)._handle


def _bits_for(tensor: Tensor, number: Number) -> int:
    return expect(tensor, Tensor)._element.bits(number)
