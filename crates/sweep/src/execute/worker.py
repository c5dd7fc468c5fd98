"""What a Dask worker runs for each point of a sweep.

It reaches the workers as text, so they need nothing but Dask, on any version of Python. For the
same reason it returns only built-in types.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any


class Unfit(Exception):
    """This worker cannot run points at all."""


def unpack(sweep: str, contents: dict[str, list[bytes]]) -> Path:
    """Write those of `contents` that are missing, and return the sweep's folder."""
    from distributed import get_worker

    folder = Path(get_worker().local_directory).absolute() / sweep
    (folder / "contents").mkdir(parents=True, exist_ok=True)
    with locked(folder):
        for digest, chunks in contents.items():
            path, draft = folder / "contents" / digest, folder / "draft"
            if not path.exists():
                with draft.open("wb") as file:
                    file.writelines(chunks)
                draft.chmod(0o755)
                draft.rename(path)
    return folder


def locked(folder: Path) -> Any:
    """A file that keeps the worker's other threads out until it is closed."""
    import fcntl

    file = (folder / "lock").open("w")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def find_simulator(folder: Path, digest: str | None, version: str) -> list[str]:
    """The client's own executable if it runs here, or else the worker's corefield."""
    choice = folder / "simulator.json"
    with locked(folder):
        if choice.exists():
            return list(json.loads(choice.read_text()))
        travelled = [[str(folder / "contents" / digest)]] if digest else []
        for command in [*travelled, [sys.executable, "-m", "corefield"], ["corefield"]]:
            try:
                answer = subprocess.run([*command, "--version"], capture_output=True, check=False)
            except OSError:
                continue
            if answer.stdout.split() == [b"corefield", version.encode()]:
                choice.write_text(json.dumps(command))
                return command
    raise Unfit(f"the worker on {os.uname().nodename} needs corefield {version} installed")


def run_point(
    sweep: str, order: dict[str, Any], job: dict[str, Any], contents: dict[str, list[bytes]]
) -> tuple[str, dict[str, bytes]]:
    """The outcome as JSON, and the files to keep."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    folder = unpack(sweep, contents)
    simulator = find_simulator(folder, order["simulator"], order["version"])
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        tempfile.TemporaryFile(dir=folder) as stdout,
        tempfile.TemporaryFile(dir=folder) as stderr,
    ):
        kept = Path(scratch) / "kept"
        places = {"contents": str(folder / "contents"), "scratch": scratch, "kept": str(kept)}
        request = json.dumps({"job": job, "timeout": order["timeout"], **places})
        command = [*simulator, "sweep", "--serve-point"]
        # Leaving this block, or dying, closes the pipe, and that ends the point.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr) as run:
            assert run.stdin is not None
            run.stdin.write(request.encode() + b"\n")
            run.stdin.flush()
            waiter = threading.Thread(target=run.wait, daemon=True)
            waiter.start()
            while waiter.is_alive() and getattr(task, "state", "") != "cancelled":
                if worker.status.name in ("closing", "closed"):
                    break
                waiter.join(0.1)
        stdout.seek(0)
        stderr.seek(0)
        if run.returncode != 0:
            why = stderr.read().decode(errors="replace").strip().removeprefix("error: ")
            raise Unfit(f"on {os.uname().nodename}: {why or f'status {run.returncode}'}")
        files = {str(p.relative_to(kept)): p.read_bytes() for p in kept.rglob("*") if p.is_file()}
        return stdout.read().decode(), files


def answer(*arguments: Any) -> tuple[str, dict[str, bytes]] | str:
    """What `run_point` returns, or why it cannot."""
    try:
        return run_point(*arguments)
    except Unfit as error:
        return str(error)
