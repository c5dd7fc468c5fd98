"""What the bindings of all chips share."""

from __future__ import annotations

import os
import shlex
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._native import ElementType
from .errors import InputError

Path: TypeAlias = str | os.PathLike[str]

_PACKAGE = os.path.dirname(__file__) + os.sep

os.register_at_fork(after_in_child=_native.note_fork)


class RunOptions(TypedDict, total=False):
    """The keyword arguments that mean the same on every chip, and on the command line."""

    set: Mapping[str, bool | int | float | str] | None
    """Changes to the machine's parameters, as in ``{"grid.rows": 2}``."""
    threads: int | None
    """The most host threads to use. Results do not depend on it."""
    max_cycles: int | None
    """Raise `CycleLimit` after this many simulated cycles."""
    check: bool
    """Look for races, ordering hazards and corrupted memory, and raise `CheckError` for them."""
    suppress: Path | Iterable[Path] | None
    """Files that describe findings to leave out."""
    perturb: int | None
    """A seed with which to vary latencies, within what the hardware allows."""
    profile: bool
    """Put in the record where the cycles went."""
    trace: Path | None
    """Profile, and write a Perfetto trace to this file when the record is first made."""


def protect_inputs(options: RunOptions, inputs: Iterable[object]) -> None:
    """Refuse a trace that would replace any of the ``inputs`` that are paths, under any name."""
    if (trace := options.get("trace")) is None or not os.path.isfile(trace):
        return
    for path in inputs:
        is_file = isinstance(path, str | os.PathLike) and os.path.isfile(cast(Path, path))
        if is_file and os.path.samefile(cast(Path, path), trace):
            raise InputError(f"trace would replace the input {path}; name another file")


def run_options(machine: Path | None, options: RunOptions, **own: object) -> dict[str, object]:
    """The keywords for the extension: a machine, the common options, and a job's ``own``."""
    for name in options.keys() - RunOptions.__annotations__.keys():
        known = ", ".join(RunOptions.__annotations__)
        raise TypeError(f"unexpected keyword argument {name!r}; the common options are {known}")
    suppress = options.get("suppress") or []
    files = [suppress] if isinstance(suppress, str | os.PathLike) else list(suppress)
    protect_inputs(options, [machine, *files])
    return {**options, "machine": machine, "suppress": files, **own}


def readable(path: Path) -> str:
    """``path``, or the ``OSError`` that says why it cannot be read."""
    path = os.fspath(path)
    os.stat(path)
    # Opening a pipe would take its data from whoever reads it next.
    if os.path.isfile(path) or os.path.isdir(path):
        open(path, "rb").close()
    return path


def flags(cflags: str | Iterable[str]) -> list[str]:
    """A compiler's options, one for each word of its command line."""
    return shlex.split(cflags) if isinstance(cflags, str) else list(cflags)


def words(args: Iterable[str | bytes]) -> list[str]:
    """A simulated program's arguments."""
    if isinstance(args, str | bytes):
        raise TypeError("args must be a list of words")
    return [os.fsdecode(word) for word in args]


def encoded(text: str | bytes) -> bytes:
    """A simulated program's input."""
    return text.encode() if isinstance(text, str) else text


def caller() -> tuple[str, int]:
    """The file and line of the nearest code outside this package. The extension calls this."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0


def warn(message: str, category: type[Warning]) -> None:
    """Give a warning at the nearest line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def element_code(kind: str, itemsize: int) -> ElementType:
    """The extension's name for NumPy's numbers of this kind and size."""
    return cast(ElementType, getattr(ElementType, f"{kind}{8 * itemsize}"))


def convert(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """``values`` as an array of ``dtype``. Floats may round, but integers must keep their values."""
    array, target = np.asarray(values), np.dtype(dtype)
    if array.dtype == target or array.size == 0:
        return array.astype(target, copy=False)
    if array.dtype == object and all(isinstance(value, int) for value in array.flat):
        return array.astype(target)
    if array.dtype.kind not in ("biuf" if target.kind == "f" else "biu"):
        raise TypeError(f"{array.dtype} values cannot become {target}")
    if target.kind in "iu":
        limits = np.iinfo(target.name)
        for extreme in int(array.min()), int(array.max()):
            if not limits.min <= extreme <= limits.max:
                raise OverflowError(f"{extreme} does not fit in {target}")
    return array.astype(target)


def as_bytes(array: NDArray[Any]) -> memoryview:
    """The elements in row-major order and the host's byte order, copied only if they are not so."""
    if array.dtype.hasobject:
        raise TypeError("an array of Python objects has no bytes to give a chip")
    dense = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return dense.reshape(-1).view(np.uint8).data


def from_bytes(data: _native.Bytes, dtype: DTypeLike) -> NDArray[Any]:
    """An array that takes over memory from the extension."""
    return np.frombuffer(cast(bytearray, data), np.dtype(dtype))
