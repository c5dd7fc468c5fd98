"""Prints what profiling an Epiphany program costs: in time, and in memory as the run grows.

    cargo build --release && python3 benches/profile/cost.py

Needs the SDK and GNU time. Runs take turns, so that all meet the same noise, and the best counts.
"""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = os.environ.get("COREFIELD", str(ROOT / "target/release/corefield"))
COMPILE = 'eval "$("$0" sdk env)" && e-gcc -T "$EPIPHANY_HOME/bsps/current/internal.ldf" "$@"'
MODES = [(), ("--report", "page.html"), ("--trace", "run.pftrace")]
SINGLE, GROUP = "benches/epiphany/programs", "benches/scale/programs"


@dataclass(frozen=True)
class Workload:
    source: str
    cores: int
    # The macro that sets the length of the run, and its value.
    length: int
    macro: str = "ROUNDS"

    def label(self) -> str:
        return f"`{Path(self.source).name}` | {self.cores}"

    def build(self, folder: Path, length: int) -> list[str]:
        """Compiles it, and returns the command that runs it."""
        program = str(folder / f"{length}.elf")
        options = ["-O2", "-g", f"-D{self.macro}={length}", str(ROOT / self.source), "-le-lib"]
        subprocess.run(["sh", "-c", COMPILE, COREFIELD, *options, "-o", program], check=True)
        machine = ["--machine", f"e{max(self.cores, 16)}"]
        return [COREFIELD, "run", program, *machine, "--cores", "all" if self.cores > 1 else "1x1"]


TIMED = [
    Workload(f"{SINGLE}/calls.c", 1, 100_000),
    Workload(f"{SINGLE}/crc.c", 1, 12_000),
    Workload(f"{SINGLE}/matmul.c", 1, 3000),
    Workload(f"{SINGLE}/sieve.c", 1, 12_000),
    Workload(f"{SINGLE}/sort.c", 1, 1200),
    Workload("examples/profile/mandelbrot.c", 16, 600, "FRAMES"),
    Workload(f"{GROUP}/stencil.c", 16, 1000),
    Workload(f"{GROUP}/cannon.c", 16, 400),
    Workload(f"{GROUP}/locks.c", 16, 2000),
]
GROWN = [
    Workload(f"{SINGLE}/sort.c", 1, 200),
    Workload(f"{GROUP}/cannon.c", 16, 100),
    Workload(f"{GROUP}/stencil.c", 1024, 5),
]


@dataclass
class Run:
    seconds: float
    cycles: int
    mebibytes: float


def run(command: list[str], folder: Path) -> Run:
    start = time.perf_counter()
    done = subprocess.run(["time", "-f%M", *command], cwd=folder, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    *_, summary, kibibytes = done.stderr.splitlines()
    return Run(seconds, int(summary.split()[1]), int(kibibytes) / 1024)


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def print_times(folder: Path, repeats: int) -> None:
    heading("Program", "Cores", "Plain", "`--report`", "`--trace`")
    for workload in TIMED:
        command = workload.build(folder, workload.length)
        rounds = [[run([*command, *mode], folder) for mode in MODES] for _ in range(repeats)]
        if len({one.cycles for runs in rounds for one in runs}) != 1:
            raise SystemExit(f"{workload.source}: profiling changed the cycles")
        plain, *others = (min(one.seconds for one in runs) for runs in zip(*rounds, strict=True))
        row(workload.label(), f"{plain:.2f} s", *(f"{other / plain:.2f}x" for other in others))


def print_growth(folder: Path) -> None:
    heading("Program", "Cores", "Cycles", "Peak memory", "Page", "Trace")
    for workload in GROWN:
        for length in [workload.length, 10 * workload.length]:
            command = [*workload.build(folder, length), *MODES[1], *MODES[2]]
            result = run(command, folder)
            sizes = [f"{(folder / name).stat().st_size / 1e6:.2f} MB" for _, name in MODES[1:]]
            row(workload.label(), f"{result.cycles:,}", f"{result.mebibytes:.1f} MiB", *sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_times(Path(folder), arguments.repeats)
        print()
        print_growth(Path(folder))


if __name__ == "__main__":
    main()
