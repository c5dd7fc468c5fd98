"""The Dask client of `corefield sweep --scheduler`; dask.rs runs it.

The first line of standard input is the order, and each line of standard output a message. When
standard input closes, the sweep is over. Functions here reach the workers by value, so those need
nothing but Dask.
"""

import json
import logging
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
import warnings
from pathlib import Path
from typing import Any

CHUNK_BYTES = 64 << 20
# Tasks handed to the scheduler ahead of their results.
WINDOW = 4096


class Unfit(Exception):
    """A worker cannot run points at all."""


def identity(chunk: bytes) -> bytes:
    """As a task's result, and unlike scattered data, a chunk outlives the workers that held it."""
    return chunk


def unpack(sweep: str, contents: dict[str, list[bytes]]) -> Path:
    """On a worker: write those of `contents` that are missing, and return the sweep's folder."""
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
    """On a worker: the client's own executable if it runs here, or else the worker's corefield."""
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
    """On a worker: the outcome as JSON, and the files to keep."""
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


def forget(sweep: str, dask_worker: Any) -> None:
    """On a worker: delete the sweep's inputs."""
    shutil.rmtree(Path(dask_worker.local_directory) / sweep, ignore_errors=True)


def say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def keep(files: dict[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise Unfit(f"a worker returned a file named {name!r}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def conduct(client: Any, sweep: str, order: dict[str, Any], events: "queue.Queue[Any]") -> None:
    """Submit every job and report each outcome, until all are done or None comes as an event."""
    from distributed import KilledWorker

    chunks = {}
    for path in Path(order["contents"]).iterdir():
        with path.open("rb") as file:
            chunks[path.name] = [
                client.submit(identity, file.read(CHUNK_BYTES), key=f"input-{uuid.uuid4().hex}")
                for _ in range(0, path.stat().st_size, CHUNK_BYTES)
            ]
    jobs, kept = order.pop("jobs"), order.pop("kept")

    def needs(job: dict[str, Any]) -> dict[str, Any]:
        digests = [order["simulator"], *(file["digest"] for file in job["files"].values())]
        return {digest: chunks[digest] for digest in digests if digest}

    # Dask prefers the worker that has a task's inputs, so give each worker a share at the start.
    workers = list(client.nthreads())
    if not workers:
        say(note="the cluster has no workers yet; waiting for some")
    running = {}
    for index in range(len(jobs) + WINDOW):
        if index < len(jobs):
            first = index < 2 * len(workers)
            running[index] = client.submit(
                run_point,
                *(sweep, order, jobs[index], needs(jobs[index])),
                key=f"point-{uuid.uuid4().hex}",
                retries=2,
                workers=[workers[index % len(workers)]] if first else None,
                allow_other_workers=first,
            )
            running[index].add_done_callback(lambda _, index=index: events.put(index))
        if index >= WINDOW:
            done = events.get()
            if done is None:
                return
            try:
                outcome, files = running.pop(done).result()
            except KilledWorker:
                say(lost=done)
                continue
            keep(files, Path(kept[done]))
            say(finished=[done, json.loads(outcome)])


def main() -> None:
    order = json.loads(sys.stdin.readline())
    events: queue.Queue[Any] = queue.Queue()

    def watch() -> None:
        while os.read(0, 1):
            pass
        events.put(None)
        # Whatever Dask is waiting for, nobody wants the answer any more.
        threading.Event().wait(3)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        import distributed
    except ImportError:
        say(
            error=f"--scheduler needs Dask, which {sys.executable} lacks; run `pip install "
            "distributed`, or name another Python in COREFIELD_PYTHON"
        )
        return
    warnings.filterwarnings("ignore", "Sending large graph")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    address, sweep = order["address"], f"corefield-{uuid.uuid4().hex}"
    try:
        client = distributed.Client(address)  # type: ignore[no-untyped-call, unused-ignore]
    except (OSError, ValueError) as error:
        say(error=f"cannot reach a Dask scheduler at {address}: {error}")
        return
    with client:
        try:
            conduct(client, sweep, order, events)
        except Unfit as error:
            say(error=str(error))
        except BrokenPipeError:
            pass
        except Exception as error:  # noqa: BLE001 - Dask raises many kinds, and all end the sweep.
            say(error=f"the Dask cluster at {address} failed: {type(error).__name__}: {error}")
        if client.status == "running":
            client.run(forget, sweep, on_error="ignore")  # type: ignore[no-untyped-call, unused-ignore]


if __name__ == "__main__":
    main()
