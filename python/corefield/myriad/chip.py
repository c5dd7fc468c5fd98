"""The chip as the host sees it."""

from __future__ import annotations

import contextlib
import json
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._support import Path, RunOptions, as_bytes, convert, run_options
from ..errors import Fault
from ..records import Record, _Reporter
from .cores import Body, Leon, Result, _Run
from .memory import Buffer, Sink, Source, element_type, width


def _elements(data: ArrayLike, dtype: DTypeLike | None) -> NDArray[Any]:
    """An array keeps its type. Python's numbers become the SHAVE's float32 and int32."""
    if dtype is None and not isinstance(data, np.ndarray):
        dtype = np.float32 if np.asarray(data).dtype.kind == "f" else np.int32
    return convert(data, element_type(np.asarray(data).dtype if dtype is None else dtype))


class Myriad:
    """A simulated Myriad: ``"myriad1"``, ``"myriad2"`` or a machine file.

    What the host does between runs takes no simulated time. Memory and the cycle count carry over
    from one run to the next, and buffers last as long as the chip.
    """

    def __init__(self, machine: Path = "myriad1", **options: Unpack[RunOptions]) -> None:
        self._chip = _native.Myriad(run_options(machine, options))
        self._checks, self._reporter = bool(options.get("check")), _Reporter()
        name, shaves, self._hertz = self._chip.config()
        self.machine: str = name
        """The machine's name."""
        self.shave_count: int = shaves
        """The number of SHAVEs."""

    @property
    def cycles(self) -> int:
        """The cycles that all runs have taken."""
        return self._chip.cycles()

    @property
    def seconds(self) -> float:
        """The same, at the machine's clock rate."""
        return self.cycles / self._hertz

    def zeros(self, length: int, dtype: DTypeLike = np.float32) -> Buffer:
        """Zeroed elements in DDR."""
        dtype = element_type(dtype)
        return Buffer(self._chip, self._chip.ddr(length, width(dtype)), dtype, length)

    def ddr(self, data: ArrayLike, dtype: DTypeLike | None = None) -> Buffer:
        """A copy of ``data`` in DDR, in row-major order."""
        array = _elements(data, dtype)
        buffer = self.zeros(array.size, array.dtype)
        buffer.write(array)
        return buffer

    def cmx(self, slice: int, length: int, dtype: DTypeLike = np.float32) -> Buffer:
        """Zeroed elements in a slice of CMX, for all cores to share. Slice ``i`` is SHAVE ``i``'s."""
        dtype = element_type(dtype)
        return Buffer(self._chip, self._chip.cmx(slice, length, width(dtype)), dtype, length)

    def source(self, data: ArrayLike, dtype: DTypeLike | None = None) -> Source:
        """Attach a peripheral that will deliver ``data``."""
        array = _elements(data, dtype)
        return Source(self._chip.source(as_bytes(array), width(array.dtype)), array.dtype)

    def sink(self, dtype: DTypeLike = np.float32) -> Sink:
        """Attach a peripheral that keeps what DMA writes to it."""
        dtype = element_type(dtype)
        return Sink(self._chip, self._chip.sink(width(dtype)), dtype)

    def run(self, main: Body[Result], *arguments: Any) -> Result:
        """Run ``main(leon, *arguments)`` until every task and transfer has ended; give its result.

        A `Fault`, or any exception in a task, ends the whole run and comes out here. It needs no
        event loop, and works inside one, as in Jupyter.
        """
        run = _Run(self._chip, self.shave_count, [])
        leon = Leon(run, 0, main, arguments)
        try:
            self._chip.run(leon)
        except Fault as fault:
            fault.record = self.record()
            raise
        finally:
            while run.tasks:
                # A task's `finally` clause may still try to use its core.
                with contextlib.suppress(Exception):
                    if coroutine := run.tasks.pop()._coroutine:
                        coroutine.close()
        if self._checks:
            self._reporter.tell(self.record())
        result: Result = leon._result
        return result

    def record(self) -> Record:
        """The record of all runs so far."""
        return Record(json.loads(self._chip.record()))

    def __str__(self) -> str:
        """Where the time has gone."""
        return self._chip.summary().rstrip()

    def __repr__(self) -> str:
        return f"<Myriad {self.machine}, {self.shave_count} SHAVEs>"
