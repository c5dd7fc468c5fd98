"""Runs the EPU's library kernels on NumPy arrays, through crates/epu/examples/driver."""

import json
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ROOT = Path(__file__).resolve().parents[2]


def build_driver(profile: str = "dev") -> str:
    """Builds the driver, and gives its path."""
    command = ["cargo", "build", "--quiet", "--package", "corefield-epu", "--example", "driver"]
    command += ["--profile", profile, "--message-format", "json-render-diagnostics"]
    built = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    return str(next(message["executable"] for message in messages if message.get("executable")))


@dataclass
class Outcome:
    outputs: list[NDArray[Any]]
    profile: dict[str, Any]
    seconds: list[float]
    vectors: str


class Driver:
    """A running driver, whose tensors pass through files in `folder`.

    With `check`, a kernel fails if the checker finds an error in it.
    """

    def __init__(self, program: str, folder: Path, check: bool = False) -> None:
        self.folder, self.check = folder, check
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True)

    def close(self) -> None:
        self.process.communicate()

    def run(
        self,
        kernel: str,
        inputs: Sequence[NDArray[Any]],
        outputs: Sequence[tuple[Sequence[int], DTypeLike]],
        in_ocm: Collection[int] = (),
        **fields: Any,
    ) -> Outcome:
        """Runs one kernel. `in_ocm` numbers the inputs and then the outputs."""
        shapes = [(array.shape, array.dtype) for array in inputs] + list(outputs)
        files = [str(self.folder / f"{index}.raw") for index in range(len(shapes))]
        tensors = [
            {
                "file": files[index],
                "shape": [int(size) for size in shape],
                "type": np.dtype(dtype).name,
                "in_ocm": index in in_ocm,
            }
            for index, (shape, dtype) in enumerate(shapes)
        ]
        for array, file in zip(inputs, files, strict=False):
            array.tofile(file)
        case = {"machine": "q16", "settings": [], "threads": 1, "vectors": "avx512", "repeats": 1}
        case |= {"kernel": kernel, "inputs": tensors[: len(inputs)], **fields}
        case |= {"outputs": tensors[len(inputs) :], "check": self.check}
        assert self.process.stdin and self.process.stdout
        print(json.dumps(case, default=int), file=self.process.stdin, flush=True)
        report = json.loads(self.process.stdout.readline() or '{"error": "the driver died"}')
        if "error" in report:
            raise RuntimeError(f"{report['error']}\n{case}")
        arrays = [
            np.fromfile(file, dtype).reshape(shape)
            for file, (shape, dtype) in zip(files[len(inputs) :], outputs, strict=True)
            if not fields.get("cycles_only")
        ]
        return Outcome(arrays, report["profile"], report["seconds"], report["vectors"])
