#!/usr/bin/env python3
"""Prints how processor time and peak memory grow when each kind of job is ten times as large.

It needs GNU time. Words on the command line choose the jobs whose titles hold them all.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

COREFIELD = shutil.which(os.environ.get("COREFIELD", "corefield")) or "corefield"
# Each core counts in its own memory and in its neighbour's.
COUNTING = """b go ` .org 0x100
go: mov r0, %low({0}) ` movt r0, %high({0}) ` mov r1, #0x4000 ` str r0, [r1]
    movfs r2, coreid ` mov r3, #1 ` eor r2, r2, r3 ` lsl r2, r2, #20 ` orr r2, r2, r1
next: ldr r3, [r1] ` add r3, r3, #1 ` str r3, [r1] ` str r3, [r2, #1] ` sub r0, r0, #1 ` bne next
    trap 3"""


def write(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def assembly(lines: int) -> str:
    steps = (f"l{n}: add r0, r0, #1\nbeq l{max(n - 90, 0)}\n" for n in range(lines // 2))
    return write("in.s", "".join(steps))


def assembled(lines: int, name: str) -> str:
    subprocess.run([COREFIELD, "asm", assembly(lines), "-o", name], check=True)
    return name


def counting(turns: int, options: str) -> str:
    return f"run {write('in.s', COUNTING.format(turns))} --cores all {options}"


def mesh(cores: int) -> str:
    rows = round(cores / 32)
    return counting(2000, f"--machine e1024 --set grid.rows={rows}")


def matrix(entries: int, name: str) -> str:
    order = round(entries**0.5)
    values = np.eye(order) + 1 / (3 + np.add.outer(np.arange(order), np.arange(order)))
    if name.endswith(".npy"):
        np.save(name, values)
    else:
        np.savetxt(name, values, "%.9g", ",")
    return name


def picture(pixels: int) -> str:
    side = round(pixels**0.5)
    Path("in.pgm").write_bytes(b"P5 %d %d 255 " % (side, side) + np.random.bytes(side * side))
    return "filter sobel in.pgm -o out.png"


def network(layers: int, side: int) -> str:
    shape = f"float[1, 16, {side}, {side}]"
    nodes = (
        f"c{n} = Conv<pads = [1, 1, 1, 1]>(x{n}, w) x{n + 1} = Tanh(c{n})" for n in range(layers)
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 17]> chain ({shape} x0) => ({shape} x{layers}) '
        f"{{ {' '.join(nodes)} }}"
    )
    weights = np.random.default_rng(0).standard_normal((16, 16, 3, 3), np.float32) / 12
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "in.onnx")
    return "infer in.onnx"


def sweep(points: int) -> str:
    write("in.s", "mov r0, #0 ` trap 3")
    grid = f"grid.clock_mhz = {{ from = 1, to = {points} }}"
    return "sweep " + write("in.toml", f'command = "run in.s"\n{grid}\n')


def debugging(steps: int) -> str:
    commands = write("in.txt", "stepi\nprint $r0\n" * steps)
    return f"debug {write('in.s', COUNTING.format(steps))} --cores 1x2 -x {commands}"


# The job, its usual size, and what makes its files and its command.
JOBS: list[tuple[str, int, Callable[[int], str]]] = [
    ("Assembling, by lines", 40_000, lambda n: f"asm {assembly(n)} -o out.elf"),
    ("Listing an ELF file, by instructions", 40_000, lambda n: f"disasm {assembled(n, 'in.elf')}"),
    ("Listing S-records, by instructions", 40_000, lambda n: f"disasm {assembled(n, 'in.srec')}"),
    ("A run on 16 cores, by turns of a loop", 20_000, lambda n: counting(n, "")),
    ("The same with `--check`", 20_000, lambda n: counting(n, "--check")),
    ("The same with `--report`", 20_000, lambda n: counting(n, "--report out.html")),
    ("A run, by cores", 96, mesh),
    ("Solving from CSV, by entries", 250_000, lambda n: f"solve {matrix(n, 'in.csv')}"),
    (
        "Solving on `e16`, by entries",
        100_000,
        lambda n: f"solve {matrix(n, 'in.npy')} --machine e16",
    ),
    ("A filter, by pixels", 2_000_000, picture),
    ("A network, by layers", 200, lambda n: network(n, 8)),
    ("A network, by pixels", 10_000, lambda n: network(4, round(n**0.5))),
    ("A sweep, by points", 30, sweep),
    ("The debugger, by steps", 500, debugging),
]


def measure(command: str) -> tuple[float, float]:
    """Processor seconds and peak megabytes."""
    # A process that Python starts would inherit its peak, so GNU time stands between.
    timed = ["time", "-o", "usage", "-f", "%M", COREFIELD, *command.split()]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if run.returncode:
        sys.exit(f"corefield {command} failed:\n{run.stderr.decode()}")
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    shutil.rmtree("in.results", ignore_errors=True)
    return seconds, int(Path("usage").read_text()) * 1024e-6


if __name__ == "__main__":
    COREFIELD = os.path.abspath(COREFIELD)
    print("| Job | Usual size | Seconds | Times as long | MB | Times as much |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for title, size, prepare in JOBS:
            if all(word in title for word in sys.argv[1:]):
                (time, peak), large = measure(prepare(size)), measure(prepare(10 * size))
                cells = f"{time:.2f} | {large[0] / time:.1f} | {peak:.0f} | {large[1] / peak:.1f}"
                print(f"| {title} | {size:,} | {cells} |", flush=True)
