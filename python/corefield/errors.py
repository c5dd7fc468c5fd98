"""The exceptions that corefield raises, and the warnings that it gives.

Misuse of the interface raises Python's own ``TypeError``, ``IndexError`` and the like.
"""

from __future__ import annotations

import builtins
import json
import re
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .records import Record


class Error(Exception):
    """The base of every exception that is corefield's own."""


class InputError(Error, ValueError):
    """An argument or a file cannot be used."""


class MachineError(InputError):
    """A machine is unknown or of the wrong family, or one of its parameters makes no sense."""


class ProgramError(InputError):
    """A program or a kernel does not compile, assemble or load."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A system has no solution that meets the limit on the backward error."""


class NotPositiveDefinite(LinAlgError):
    """The fp64 factorisation met a pivot that is not positive."""


class Fault(Error, RuntimeError):
    """The simulated program went wrong."""

    kind: str = ""
    """The fixed word for the cause that the record has, such as ``"unaligned"``."""
    record: Record | None = None
    """The run up to the fault, where the call that failed was the whole run."""


class Deadlock(Fault):
    """Every core that has not finished waits for something that cannot happen."""


class CycleLimit(Fault):
    """The run passed ``max_cycles``."""


class CheckError(Fault):
    """The run ended, but ``check=True`` found errors. ``record.findings`` lists them all."""


class AccuracyError(Fault):
    """No number formats keep a network's outputs within the tolerance of its float run."""


class SweepError(Error):
    """A sweep was refused, or could not go on. A point that fails is a row, not an exception."""


class CorefieldWarning(RuntimeWarning):
    """A run ended well, but its record has a warning."""


class LinAlgWarning(CorefieldWarning):
    """A solution has a small backward error, but cannot be trusted."""


_FAULTS = {"deadlock": Deadlock, "cycle-limit": CycleLimit, "inaccurate": AccuracyError}
_OPTION = re.compile(
    r"(?<![\w/-])--(machine|set|threads|max-cycles|check|suppress|perturb|profile|trace|engine"
    r"|tile|tier|split|residual|calibrate|precision|tolerance|cycles-only|compare|mean|std"
    r"|method|accuracy|tokens|seed|temperature|onnx|ignore-eos|symmetry-tolerance)"
    r"(?![\w-])(?: <[^>]*>)?"
)


_RUST_SPELLINGS = {
    "`Flow::new().border(true)`": "`border=True`",
    "`Flow::offset`": "`offset=`",
    "`steering()`": "`steering=True`",
}


def _in_python_terms(message: str) -> str:
    """Spell command-line options and Rust's builders as the keyword arguments they are here."""
    for rust, python in _RUST_SPELLINGS.items():
        message = message.replace(rust, python)
    return _OPTION.sub(lambda option: option[1].replace("-", "_"), message)


def _make(name: str, message: str, kind: str | None, record: str | None) -> BaseException:
    """The exception for a failure in the extension."""
    from .records import Record

    if kind == "interrupted":
        return KeyboardInterrupt(message)
    if name == "SweepError":
        # A sweep's grid names options as the command line does.
        return SweepError(message)
    named = globals().get(name) or getattr(builtins, name)
    error: BaseException = _FAULTS.get(kind or "", named)(_in_python_terms(message))
    if isinstance(error, Fault):
        error.kind = kind or ""
        error.record = Record(json.loads(record)) if record else None
    return error
