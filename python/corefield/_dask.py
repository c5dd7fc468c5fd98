"""The Dask client of a sweep.

`corefield sweep --scheduler` runs this file as a program, and `corefield.sweep` calls `serve` with
a client of the user's. Either talks with the sweep over a socket of its own, since anybody on a
cluster can print on its clients' standard output. The first line that arrives is the order, each
line sent back is a message, and when the socket closes the sweep is over.

No function of ours is pickled: that would send bytecode, which another version of Python cannot
run. A task is a built-in function, and the workers' code goes to it as text.
"""

import contextlib
import json
import logging
import os
import queue
import shutil
import socket
import sys
import threading
import uuid
import warnings
from pathlib import Path
from typing import Any

CHUNK_BYTES = 64 << 20
# Tasks handed to the scheduler ahead of their results.
WINDOW = 4096
TASK = "exec(source, globals()) or answer(*arguments)"


class Refusal(Exception):
    """The sweep cannot go on."""


class Channel:
    """The connection with the sweep."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        with connection.makefile("rb") as file:
            # A sweep that has nothing to run sends nothing.
            self.order: dict[str, Any] = json.loads(file.readline() or b"{}")
        # The position of each job that has finished, and None once the sweep is over.
        self.events: queue.Queue[int | None] = queue.Queue()
        self.closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.recv(1)
        self.events.put(None)
        self.closed.set()

    def say(self, **message: Any) -> None:
        # If the sweep has gone, the next event says so.
        with contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(message).encode() + b"\n")


def keep(files: dict[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise Refusal(f"a worker returned a file named {name!r}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def send_inputs(client: Any, folder: Path) -> dict[str, list[Any]]:
    """As a task's result, and unlike scattered data, a chunk outlives the workers that held it."""
    chunks = {}
    for path in folder.iterdir():
        with path.open("rb") as file:
            chunks[path.name] = [
                client.submit(bytes, file.read(CHUNK_BYTES), key=f"input-{uuid.uuid4().hex}")
                for _ in range(0, path.stat().st_size, CHUNK_BYTES)
            ]
    return chunks


def conduct(client: Any, sweep: str, channel: Channel, running: dict[int, Any]) -> None:
    """Submit every job and report each outcome, until all are done or the sweep is over."""
    from distributed import KilledWorker

    order = dict(channel.order)
    jobs, kept, source = order.pop("jobs"), order.pop("kept"), order.pop("worker")
    chunks = send_inputs(client, Path(order["contents"]))

    def needs(job: dict[str, Any]) -> dict[str, Any]:
        digests = [order["simulator"], *(file["digest"] for file in job["files"].values())]
        return {digest: chunks[digest] for digest in digests if digest}

    # Dask prefers the worker that has a task's inputs, so give each worker a share at the start.
    workers = list(client.nthreads())
    if not workers:
        channel.say(note="the cluster has no workers yet; waiting for some")
    for index in range(len(jobs) + WINDOW):
        if index < len(jobs):
            first = index < 2 * len(workers)
            running[index] = client.submit(
                eval,
                TASK,
                {"source": source, "arguments": [sweep, order, jobs[index], needs(jobs[index])]},
                key=f"point-{uuid.uuid4().hex}",
                retries=2,
                workers=[workers[index % len(workers)]] if first else None,
                allow_other_workers=first,
            )
            running[index].add_done_callback(lambda _, index=index: channel.events.put(index))
        if index >= WINDOW:
            done = channel.events.get()
            if done is None:
                return
            try:
                answer = running.pop(done).result()
            except KilledWorker:
                channel.say(lost=done)
                continue
            if isinstance(answer, str):
                raise Refusal(answer)
            outcome, files = answer
            keep(files, Path(kept[done]))
            channel.say(finished=[done, json.loads(outcome)])


def forget(client: Any, sweep: str) -> None:
    """Delete the sweep's inputs from the workers."""
    workers = client.sync(client.scheduler.identity)["workers"]
    for address, worker in workers.items():
        folder = os.path.join(worker["local_directory"], sweep)
        client.run(shutil.rmtree, folder, True, workers=[address], on_error="ignore")


def serve(client: Any, channel: Channel) -> None:
    """Run the sweep's jobs with `client`, and leave nothing of them on its cluster."""
    if not channel.order:
        return
    sweep, address = f"corefield-{uuid.uuid4().hex}", client.scheduler.address
    running: dict[int, Any] = {}
    try:
        conduct(client, sweep, channel, running)
    except Refusal as error:
        channel.say(error=str(error))
    except Exception as error:  # noqa: BLE001 - Dask raises many kinds, and all end the sweep.
        channel.say(error=f"the Dask cluster at {address} failed: {type(error).__name__}: {error}")
    if client.status == "running":
        # A cluster that has just gone has nothing left to tidy.
        with contextlib.suppress(OSError):
            client.cancel(list(running.values()))
            forget(client, sweep)


def main() -> None:
    channel = Channel(socket.socket(fileno=0))

    def leave() -> None:
        channel.closed.wait()
        # Whatever Dask is waiting for, nobody wants the answer any more.
        threading.Event().wait(3)
        os._exit(1)

    threading.Thread(target=leave, daemon=True).start()
    try:
        import distributed
    except ImportError:
        channel.say(
            error=f"--scheduler needs Dask, which {sys.executable} lacks; run `pip install "
            "distributed`, or name another Python in COREFIELD_PYTHON"
        )
        return
    warnings.filterwarnings("ignore", "Sending large graph")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    address = channel.order["address"]
    try:
        client: Any = distributed.Client(address)  # type: ignore[no-untyped-call, unused-ignore]
    except (OSError, TypeError, ValueError) as error:
        channel.say(error=f"cannot reach a Dask scheduler at {address}: {error}")
        return
    with client:
        # What other users of the cluster print is no part of this sweep.
        for topic in ("print", "warn"):
            client.subscribe_topic(topic, lambda _: None)
        serve(client, channel)


if __name__ == "__main__":
    main()
