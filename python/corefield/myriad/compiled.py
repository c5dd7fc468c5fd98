"""C programs and OpenCL C kernels, which clang compiles for the Myriad."""

from __future__ import annotations

import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._support import (
    Path,
    RunOptions,
    as_bytes,
    encoded,
    flags,
    from_bytes,
    protect_inputs,
    readable,
    run_options,
    words,
)
from ..errors import Fault, InputError
from ..records import Record, _Reporter

Engine: TypeAlias = Literal["jit", "interp"]
Core: TypeAlias = Literal["leon", "shave"]
Argument: TypeAlias = NDArray[Any] | np.generic | float | Sequence[float]


@dataclass(frozen=True)
class Completed:
    """The outcome of `run`, or of `Kernel.run`."""

    status: int
    """The program's exit status, which for a kernel is 0."""
    output: str
    """What it printed."""
    record: Record


def _completed(record: str, printed: bytes, fault: BaseException | None) -> Completed:
    made, output, reporter = json.loads(record), printed.decode(errors="replace"), _Reporter()
    try:
        if fault is None:
            return Completed(made.get("exit_status", 0), output, reporter.tell(Record(made)))
        reporter.warn(each.message for each in Record(made).findings if each.severity == "warning")
        raise fault
    except Fault as error:
        if output:
            error.add_note(f"The program's output ended with:\n{output[-2000:]}")
        raise


def _files(program: Path | Iterable[Path], options: RunOptions) -> list[str]:
    files = [program] if isinstance(program, str | os.PathLike) else list(program)
    if not files:
        raise InputError("a program needs at least one file")
    protect_inputs(options, files)
    return [readable(file) for file in files]


def run(
    program: Path | Iterable[Path],
    *,
    args: Iterable[str | bytes] = (),
    machine: Path = "myriad1",
    cflags: str | Iterable[str] = "",
    main_on: Core = "leon",
    engine: Engine = "jit",
    dirs: Path | Iterable[Path] = (),
    input: str | bytes = b"",
    **options: Unpack[RunOptions],
) -> Completed:
    """Compile one C file or several, and run the program to its end, as ``corefield run`` does.

    It reads ``input`` as its standard input, and may use the files under ``dirs``.
    """
    keywords = run_options(machine, options, main_on=main_on, engine=engine, dirs=dirs)
    keywords |= {"cflags": flags(cflags), "args": words(args)}
    return _completed(*_native.run_c(_files(program, options), encoded(input), keywords))


def listing(
    program: Path | Iterable[Path],
    function: str,
    *,
    machine: Path = "myriad1",
    cflags: str | Iterable[str] = "",
    main_on: Core = "leon",
    **options: Unpack[RunOptions],
) -> str:
    """The schedule of a C function, cycle by cycle. Its name may end in ``@leon`` or ``@shave``."""
    keywords = run_options(machine, options, main_on=main_on, cflags=flags(cflags))
    return _native.list_c(_files(program, options), function, keywords)


def _sizes(sizes: int | Iterable[int] | None) -> list[int] | None:
    return None if sizes is None else list(sizes) if isinstance(sizes, Iterable) else [sizes]


def _numbers(name: str, value: object) -> list[object]:
    items = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    listed = list(items) if isinstance(items, list | tuple) else [items]
    if not all(isinstance(item, numbers.Real) for item in listed):
        raise TypeError(f"`{name}` cannot be {type(value).__name__}; give it numbers")
    return listed


class Kernel:
    """The OpenCL C kernel ``name`` of a ``.cl`` file, or else its only one."""

    def __init__(
        self, file: Path, name: str | None = None, *, cflags: str | Iterable[str] = ""
    ) -> None:
        self._file = readable(file)
        self._kernel = _native.Kernel(self._file, name, flags(cflags))
        self.name: str = self._kernel.name()
        """The kernel's name."""
        self.parameters: list[str] = [name for name, _ in self._kernel.parameters()]
        """The names of its parameters, in order."""

    def run(
        self,
        arguments: Sequence[Argument] | Mapping[str, Argument],
        global_size: int | Iterable[int],
        local_size: int | Iterable[int] | None = None,
        *,
        shaves: int | None = None,
        machine: Path = "myriad2",
        engine: Engine = "jit",
        **options: Unpack[RunOptions],
    ) -> Completed:
        """Run the kernel, with ``arguments`` in order or by name, and change its arrays in place.

        A pointer to global or constant memory takes a NumPy array of its own type, which the kernel
        sees in row-major order. A pointer to local memory takes its size in bytes. A run that
        raises an exception changes no array.
        """
        protect_inputs(options, [self._file])
        values = self._in_order(arguments)
        keywords = run_options(machine, options, shaves=shaves, engine=engine)
        keywords |= {"global_size": _sizes(global_size), "local_size": _sizes(local_size)}
        arrays: dict[int, NDArray[Any]] = {}
        passed: list[object] = []
        for (name, takes_array), value in zip(self._kernel.parameters(), values, strict=True):
            if not takes_array:
                passed.append(_numbers(name, value))
            elif not isinstance(value, np.ndarray | np.void):
                raise TypeError(f"`{name}` needs a NumPy array, not {type(value).__name__}")
            elif same := [at for at, other in arrays.items() if _is_same(np.asarray(value), other)]:
                passed.append(same[0])
            else:
                array = arrays[len(passed)] = np.asarray(value)
                passed.append((array.dtype.name, as_bytes(array)))
        ending, results = self._kernel.run(passed, keywords)
        completed = _completed(*ending)
        changed = {at: result for at, result in enumerate(results) if result is not None}
        for at in changed:
            self._check_writable(at, arrays)
        for at, result in changed.items():
            native = arrays[at].dtype.newbyteorder("=")
            arrays[at][...] = from_bytes(result, native).reshape(arrays[at].shape)
        return completed

    def listing(self, machine: Path = "myriad2", **options: Unpack[RunOptions]) -> str:
        """The kernel's schedule, cycle by cycle, with its loops over groups and items."""
        return self._kernel.listing(run_options(machine, options))

    def _in_order(self, arguments: Sequence[Argument] | Mapping[str, Argument]) -> list[Argument]:
        signature, count = self._kernel.signature(), len(self.parameters)
        if isinstance(arguments, Mapping):
            for name in arguments.keys() - self.parameters:
                raise TypeError(f"`{signature}` has no parameter {name!r}")
            if missing := [name for name in self.parameters if name not in arguments]:
                raise TypeError(f"`{signature}` needs an argument for {', '.join(missing)}")
            return [arguments[name] for name in self.parameters]
        if not isinstance(arguments, list | tuple):
            raise TypeError("the arguments must be a list, or a dictionary by name")
        if len(arguments) != count:
            raise TypeError(f"`{signature}` takes {count} arguments, not {len(arguments)}")
        return list(arguments)

    def _check_writable(self, changed: int, arrays: Mapping[int, NDArray[Any]]) -> None:
        """Each array had a copy of its own on the chip, which is wrong for two that overlap."""
        name, array = self.parameters[changed], arrays[changed]
        if not array.flags.writeable:
            raise InputError(f"the kernel changed `{name}`, but that array is read-only")
        for at, other in arrays.items():
            if at != changed and np.shares_memory(array, other):
                raise InputError(
                    f"the kernel changed `{name}`, which partly overlaps `{self.parameters[at]}`; "
                    "give the same array for both, or a copy"
                )

    def __repr__(self) -> str:
        return f"<Kernel {self._kernel.signature()}>"


def _is_same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether both are the same elements of the same memory."""
    keys = "data", "shape", "strides", "typestr"
    return all(first.__array_interface__[key] == second.__array_interface__[key] for key in keys)
