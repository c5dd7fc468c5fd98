"""Sweeps: one workload over a grid of machines and parameters."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _dask, _native
from .__main__ import find_program
from .errors import InputError, SweepError
from .records import _data_frame, _framed

if TYPE_CHECKING:
    import pandas

__all__ = ["SweepError", "SweepResults", "sweep"]


@dataclass(frozen=True)
class SweepResults:
    """The table of a sweep. In Jupyter it shows the sweep's page."""

    rows: list[dict[str, Any]] = field(repr=False)
    """A dictionary for each point, from the name of a column to its value or to None."""
    folder: Path
    """Holds ``results.csv``, ``results.parquet``, ``report.html`` and the stored points."""
    ran: int
    """How many points this call ran."""
    reused: int
    """How many it found stored."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    @property
    def pareto(self) -> list[dict[str, Any]]:
        """The rows on the Pareto front."""
        return [row for row in self.rows if row["pareto"]]

    def frame(self) -> pandas.DataFrame:
        """The table as a pandas data frame."""
        return _data_frame(self.rows, None)

    def record(self, row: Mapping[str, Any]) -> dict[str, Any] | None:
        """The whole run record of the point in ``row``, if it wrote one."""
        if not isinstance(row["key"], str):
            return None
        stored = json.loads((self.folder / "points" / f"{row['key']}.json").read_bytes())
        record: dict[str, Any] | None = stored["record"]
        return record

    def _repr_html_(self) -> str:
        return _framed((self.folder / "report.html").read_text(encoding="utf-8"))


def sweep(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    *,
    output: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    retry: bool = False,
    progress: bool = True,
) -> SweepResults:
    """Run the points of a sweep that are not yet stored, as ``corefield sweep`` does.

    Args:
        spec: A sweep file, or a dictionary with the same keys. In a dictionary, paths start from
            the current folder, and a list may be any iterable, such as a range or an array.
        output: The folder for the results: by default ``NAME.results`` beside the file, or
            ``sweep.results`` for a dictionary.
        workers: How many points to run at once on this machine; by default, one a processor.
        scheduler: A Dask scheduler's address, or a ``distributed.Client`` or cluster. A client is
            used as it is, with its own security and protocol.
        retry: Run again the points that failed or timed out before.
        progress: Report progress on ``sys.stderr``.

    Raises:
        SweepError: The sweep has a mistake, or its cluster cannot be used.
        FileNotFoundError: There is no such sweep file.
        KeyboardInterrupt: On Ctrl-C. The points that had finished stay stored.
    """
    keywords: dict[str, object] = {"workers": workers, "retry": retry, "progress": progress}
    if isinstance(spec, Mapping):
        lines = (f"{_toml(str(key))} = {_toml(value)}\n" for key, value in spec.items())
        keywords["text"], file = "".join(lines), Path("sweep")
    else:
        os.stat(file := Path(spec))
    folder = Path(file.with_suffix(".results") if output is None else output).absolute()
    keywords["environment"] = _environment()
    if scheduler is not None and workers is not None:
        raise SweepError("`workers` is for this machine, and does not go with `scheduler`")
    with contextlib.ExitStack() as stack:
        if scheduler is None or isinstance(scheduler, str):
            keywords["scheduler"] = scheduler
        else:
            keywords["client"] = stack.enter_context(_serving(scheduler))
        try:
            found = json.loads(_native.sweep((file, folder, find_program()), keywords))
        except InputError as error:
            raise SweepError(str(error)) from None
    rows = [dict(zip(found["columns"], row, strict=True)) for row in found["rows"]]
    if errors := [row["error"] for row in rows if row["error"]]:
        message = f"{len(errors)} of {len(rows)} points did not succeed; the first: {errors[0]}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return SweepResults(rows, folder, found["ran"], found["reused"])


def _environment() -> dict[str, str]:
    """The variables with which the points and a Dask client find this Python and this package."""
    environment = {"COREFIELD_PYTHON": os.environ.get("COREFIELD_PYTHON", sys.executable)}
    if (home := Path(__file__).parents[1]).name != "site-packages":
        paths = [str(home), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


@contextlib.contextmanager
def _serving(scheduler: Any) -> Iterator[socket.socket]:
    """A socket through which the sweep reaches this client or cluster.

    Another process could not stand in for it: it may hold temporary keys, or have no address.
    """
    is_client = hasattr(scheduler, "submit")
    if not is_client and not hasattr(scheduler, "scheduler_address"):
        raise TypeError("scheduler must be an address, a distributed.Client or a cluster")
    if scheduler.asynchronous:
        raise TypeError("a sweep waits for its points, so its Dask client cannot be asynchronous")
    with contextlib.ExitStack() as stack:
        client = scheduler
        if not is_client:
            import distributed

            connect: Any = distributed.Client
            client = stack.enter_context(connect(scheduler, set_as_default=False))
        if client.status != "running":
            raise SweepError(f"the Dask client is {client.status}")
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(True)

        def serve() -> None:
            with ours:
                try:
                    _dask.serve(client, _dask.Channel(ours))
                finally:
                    ours.shutdown(socket.SHUT_RDWR)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        # The thread withdraws its tasks, unless the cluster has stopped answering.
        stack.callback(thread.join, 3)
        stack.enter_context(theirs)
        # Closing would not be enough if a forked process had a copy of the socket.
        stack.callback(theirs.shutdown, socket.SHUT_RDWR)
        yield theirs


def _toml(value: Any) -> str:
    """``value`` as TOML, on one line."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(str(k))} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return "[" + ", ".join(map(_toml, value)) + "]"
    raise TypeError(f"a sweep cannot hold {value!r}, of type {type(value).__name__}")
