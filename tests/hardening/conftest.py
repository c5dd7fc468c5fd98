import contextlib
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = str(Path(os.environ.get("COREFIELD", ROOT / "target/debug/corefield")).resolve())

PRINT = """b go ` .org 0x100 ` go: mov r0, #1 ` mov r1, text ` mov r2, #3 ` trap 0
mov r0, #0 ` {} ` text: .ascii "hi\\n" """
SPIN = "mov r1, #1 ` spin: add r0, r0, r1 ` add r1, r1, r0 ` str r0, [r4, #999] ` b spin"
RECORD = """{"format": 1, "machine": "e16", "cycles": 5, "findings": [], "wall": {"seconds": 1}}"""


class Desk:
    """A folder of small inputs, in which commands run with a temporary folder of their own."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        (folder / "tmp").mkdir()
        self.write("hello.s", PRINT.format("trap 3"))
        self.write("chatter.s", PRINT.format("b go"))
        self.write("busy.s", PRINT.format(SPIN))
        self.write("grey.pgm", b"P5 40 40 255 " + np.random.default_rng(0).bytes(1600))
        self.write("record.json", RECORD)
        self.write("commands.txt", "print 1 + 1\ncontinue\n")
        self.write("grid.toml", 'command = "run hello.s"\n[grid]\nclock_mhz = [100, 200]\n')
        np.save(folder / "a.npy", np.eye(30) + 0.1)
        self.model("relu.onnx", "(float[1, 64] x) => (float[1, 64] y) { y = Relu(x) }")

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def model(self, name, graph):
        text = f'<ir_version: 10, opset_import: ["" : 17]> test {graph}'
        onnx.save(onnx.parser.parse_model(text), self.folder / name)

    def files(self):
        """The content of every file."""
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def start(self, words, limits=None, **streams):
        """Starts a command as a shell does a job: in a process group of its own."""

        def prepare():
            for name, most in (limits or {}).items():
                resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

        usual = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [COREFIELD, *words.split()],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.folder / "tmp")},
            text=True,
            process_group=0,
            preexec_fn=prepare,  # noqa: PLW1509
            **usual | streams,
        )
        self.started.append(process)
        return process

    def run(self, words, **keywords):
        """The status and the messages."""
        return self.finish(self.start(words, **keywords))

    def finish(self, process):
        _, messages = process.communicate(timeout=60)
        assert "panicked" not in (messages or "")
        return process.returncode, messages


@pytest.fixture
def desk(tmp_path):
    yield (desk := Desk(tmp_path))
    # A test that has failed may have left its command running.
    for process in desk.started:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
