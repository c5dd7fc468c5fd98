"""The board, and its work groups."""

from __future__ import annotations

import json
import math
import operator
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, Unpack

from .. import _native
from .._support import (
    Path,
    RunOptions,
    encoded,
    flags,
    protect_inputs,
    readable,
    run_options,
    words,
)
from ..errors import Fault, InputError
from ..records import Record, _Reporter
from .memory import Core, Memory
from .program import Program

Cores: TypeAlias = Literal["all"] | tuple[int, int]
Engine: TypeAlias = Literal["jit", "interp"]


class Group:
    """A rectangle of cores that work together, like the one that ``e_open`` gives.

    ``group[row, col]`` counts from its own corner, and iterating gives its cores row by row.
    """

    def __init__(self, board: Board, row: int, col: int, rows: int, cols: int) -> None:
        self._owner = board
        self._rectangle = row, col, rows, cols

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return self._rectangle[2:]

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, position: tuple[int, int]) -> Core:
        row, col, _, _ = self._within(*position, 1, 1)
        return Core(self._owner, row, col)

    def __iter__(self) -> Iterator[Core]:
        rows, cols = self.shape
        return (self[row, col] for row in range(rows) for col in range(cols))

    def _within(self, *part: int) -> tuple[int, int, int, int]:
        row, col, rows, cols = map(operator.index, part)
        top, left, height, width = self._rectangle
        if not (0 <= row < row + rows <= height and 0 <= col < col + cols <= width):
            what = "core" if (rows, cols) == (1, 1) else f"group of {rows} x {cols}"
            raise IndexError(f"there is no {what} at ({row},{col}) among {height} x {width} cores")
        return top + row, left + col, rows, cols

    def group(self, row: int, col: int, rows: int = 1, cols: int = 1) -> Group:
        """The ``rows`` x ``cols`` cores from (``row``, ``col``), as a work group of their own."""
        return Group(self._owner, *self._within(row, col, rows, cols))

    def load(
        self,
        program: Program | Path,
        *,
        core: tuple[int, int] | None = None,
        args: Iterable[str | bytes] = (),
    ) -> Program:
        """Reset every core of the group, or just ``core``, and load a program there.

        The program is told its place in this group, and ``args`` become its ``argv[1:]``. The cores
        stay idle until `start`, so that their inputs can be written first.
        """
        board = self._owner
        if not isinstance(program, Program):
            program = Program(program, flat=board._board.is_flat())
        argv = [os.fsencode(word) for word in (os.path.basename(program.name), *words(args))]
        cores = self if core is None else self.group(*core)
        board._board.load(program._program, cores._rectangle, self._rectangle, argv)
        board._programs.update({each.id: program for each in cores})
        return program

    def start(self) -> None:
        """Start those of its cores that have a program."""
        loaded = [core for core in self if core.id in self._owner._programs]
        if not loaded:
            raise RuntimeError("none of these cores has a program; call load first")
        for core in loaded:
            self._owner._board.start((core.row, core.col, 1, 1))

    def __repr__(self) -> str:
        row, col, rows, cols = self._rectangle
        return f"<Group of {rows} x {cols} at ({row},{col})>"


class Board(Group):
    """A simulated Epiphany with its external memory. It is also the `Group` of all its cores.

    Simulated time passes only in `run` and `step`.

    Parameters
    ----------
    machine
        ``"e1"``, ``"e16"``, ``"e64"``, ``"e1024"``, or a machine file.
    engine
        Results and cycle counts do not depend on it.
    dirs
        Folders whose files guests may use. Without any they see none.
    input
        What guests read from standard input.
    **options
        The common `RunOptions`.
    """

    def __init__(
        self,
        machine: Path = "e16",
        *,
        engine: Engine = "jit",
        dirs: Path | Iterable[Path] = (),
        input: str | bytes = b"",
        **options: Unpack[RunOptions],
    ) -> None:
        keywords = run_options(machine, options, engine=engine, dirs=dirs)
        self._adopt(_native.Board(keywords, encoded(input)), options)

    def _adopt(self, native: _native.Board, options: RunOptions) -> None:
        self._board = native
        name, self._first_core, rows, cols, self._core_bytes, start, end = self._board.layout()
        self._rectangle = 0, 0, rows, cols
        self._programs: dict[int, Program] = {}
        self._output = bytearray()
        self._checks, self._reporter = bool(options.get("check")), _Reporter()
        self.machine = name
        """The machine's name."""
        self.external = Memory(self._board, start, end - start, reach=end - start)
        """The external memory, which host and cores share."""
        self.memory = Memory(self._board, 0, 1 << 32, reach=1 << 32)
        """All memory and registers, by global address."""

    @property
    def _owner(self) -> Board:  # type: ignore[override]
        # An attribute would be a cycle, and keep the board's memory until a collection.
        return self

    @property
    def cycles(self) -> int:
        """The present time."""
        return self._board.counts()[0]

    @property
    def instructions(self) -> int:
        """Instructions executed by all cores."""
        return self._board.counts()[1]

    @property
    def seconds(self) -> float:
        """The present time, at the machine's clock rate."""
        cycles, _, megahertz = self._board.counts()
        return cycles / megahertz / 1e6

    @property
    def output(self) -> str:
        """All that guests have printed. Bytes that are not UTF-8 are escaped as in file names."""
        self._output += self._board.take_output()
        return self._output.decode(errors="surrogateescape")

    def run(self) -> int:
        """Run until nothing more can happen, and return the first exit status that is not zero.

        This raises `Deadlock` if cores still wait, another `Fault` if one goes wrong, and with
        ``check=True`` `CheckError`. To run cores that wait for the host, use `step`.
        """
        try:
            status = self._board.run()
        except Fault as fault:
            fault.record = self.record()
            raise
        finally:
            self._reporter.warn(self._board.take_warnings())
        if self._checks:
            self._reporter.tell(self.record())
        return status

    def step(self, cycles: int = 1) -> bool:
        """Let ``cycles`` cycles pass, and say whether anything is still at work.

        Cores that only wait for the host are not, and cost no host time.
        """
        if operator.index(cycles) < 0:
            raise InputError(f"time cannot go back {-cycles} cycles")
        try:
            return self._board.step(cycles)
        finally:
            self._reporter.warn(self._board.take_warnings())

    def reset(self) -> None:
        """Reset every core and drop all transactions in flight. Memory keeps its contents."""
        self._board.reset()

    def describe(self) -> str:
        """Where each core that has run is, and what it waits for."""
        return self._board.describe()

    def record(self) -> Record:
        """The record of all that has run so far."""
        return Record(json.loads(self._board.record()))

    def __repr__(self) -> str:
        return f"<Board {self.machine}, {self.shape[0]} x {self.shape[1]} cores>"


@dataclass(frozen=True)
class Completed:
    """The outcome of `run`."""

    status: int
    """The first exit status that is not zero, or else 0."""
    output: str
    """What the program printed."""
    record: Record
    board: Board
    """The board as the program left it."""


def run(
    program: Program | Path,
    *,
    cores: Cores | None = None,
    args: Iterable[str | bytes] = (),
    machine: Path | None = None,
    cflags: str | Iterable[str] = "",
    engine: Engine = "jit",
    dirs: Path | Iterable[Path] = (),
    input: str | bytes = b"",
    **options: Unpack[RunOptions],
) -> Completed:
    """Load a program, start it and run it to its end, as ``corefield run`` does.

    ``cores`` is ``"all"`` or (rows, columns); the default is one core. The default machine is
    ``e16``, or ``e1`` for a C file or a program with flat memory that runs alone. The other
    arguments are those of `Program`, `Board` and `Board.load`.
    """
    protect_inputs(options, [program])
    if isinstance(program, Program) and cflags:
        raise InputError("cflags cannot change a program that is compiled already")
    keywords = run_options(machine, options, cores=cores, engine=engine, dirs=dirs)
    keywords |= {"cflags": flags(cflags), "args": words(args)}
    source = program._program if isinstance(program, Program) else readable(program)
    native, loaded, shape, record, ending = _native.run(source, encoded(input), keywords)

    board = Board.__new__(Board)
    board._adopt(native, options)
    program = program if isinstance(program, Program) else Program._around(loaded)
    board._programs = {core.id: program for core in board.group(0, 0, *shape)}
    try:
        made = Record(json.loads(record))
        if isinstance(ending, int):
            return Completed(ending, board.output, board._reporter.tell(made), board)
        board._reporter.warn(each.message for each in made.findings if each.severity == "warning")
        raise ending
    except Fault as fault:
        if board.output:
            fault.add_note(f"The program's output ended with:\n{board.output[-2000:]}")
        raise
