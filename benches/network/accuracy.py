"""Runs exported models with default settings, and prints each one's error, formats and cycles.

    python benches/network/export_models.py FOLDER
    python benches/network/accuracy.py FOLDER [NAME...] [--against PROGRAM]

Errors are against onnxruntime. With `--against`, another build of corefield runs each model too,
and the cycles and the processor time are also given as ratios to its own.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

COREFIELD = os.environ.get("COREFIELD", "target/release/corefield")


def infer(program: str, folder: Path, files: list[Path], out: Path) -> tuple[dict[str, Any], float]:
    """The record of one run, and the processor seconds that it took."""
    words = [program, "infer", str(folder / "model.onnx"), "--threads=1", f"--output={out}"]
    words += [f"--record={out}/record.json", *(f"--input={file.stem}={file}" for file in files)]
    if (folder / "samples").exists():
        words.append(f"--calibrate={folder / 'samples'}")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return json.loads((out / "record.json").read_text()), seconds


def difference(found: np.ndarray, expected: np.ndarray) -> str:
    if expected.dtype.kind != "f" or found.shape != expected.shape:
        return "the same" if np.array_equal(found, expected) else "DIFFERENT"
    error = np.linalg.norm(found - expected.astype(np.float64)) / np.linalg.norm(expected)
    same = np.mean(found.argmax(-1) == expected.argmax(-1))
    return f"{error:.3%}, and {same:.1%} of rows peak at the same place"


def measure(folder: Path, other: str | None, out: Path) -> None:
    files = sorted(folder.glob("input/*.npy"))
    record, seconds = infer(COREFIELD, folder, files, out)
    network, formats = record["network"], Counter[str]()
    for layer in network["layers"]:
        formats[layer["format"]] += layer["total_cycles"]
    shares = ", ".join(
        f"{name} {own / record['cycles']:.0%}" for name, own in formats.most_common()
    )
    print(f"{folder.name}: {record['cycles']} cycles, {network['plans']} plan(s), {seconds:.2f} s")
    print(f"  cycles by format: {shares}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    results = session.run(None, {file.stem: np.load(file) for file in files})
    for output, expected in zip(session.get_outputs(), results, strict=True):
        own = network["outputs"].get(output.name)
        found = difference(np.load(out / f"{output.name}.npy"), expected)
        print(f"  {output.name}: {found}" + (f"; worst part {own['error']:.2%}" if own else ""))
    if other:
        theirs, their_seconds = infer(other, folder, files, out)
        print(f"  {record['cycles'] / theirs['cycles']:.3f} times the other's cycles,", end=" ")
        print(f"and {seconds / their_seconds:.2f} times its time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--against", metavar="PROGRAM")
    arguments = parser.parse_args()
    found = sorted(path.parent.name for path in arguments.folder.glob("*/model.onnx"))
    for name in arguments.names or found:
        with tempfile.TemporaryDirectory() as out:
            measure(arguments.folder / name, arguments.against, Path(out))


if __name__ == "__main__":
    main()
