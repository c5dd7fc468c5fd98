"""What `--check` costs on the Epiphany, in time and in memory. Prints Markdown tables.

    cargo build --release && python3 benches/checking/cost.py

Needs the SDK and GNU time. Times are processor times on one thread, the best of several runs.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
ONE_CORE = {
    "calls": 100000,
    "crc": 8000,
    "matmul": 1500,
    "multiply": 5000,
    "sieve": 3000,
    "sort": 500,
}
# Each has a source, the compiler's options and its cores.
PROGRAMS = {
    name: (ROOT / f"benches/epiphany/programs/{name}.c", f"-DROUNDS={rounds}", "1x1")
    for name, rounds in ONE_CORE.items()
} | {
    "life, 16 cores": (ROOT / "examples/epiphany/life.c", "-DGENERATIONS=500", "all"),
    "stores and barriers, 16 cores": (HERE / "exchange.c", "-DROUNDS=600", "all"),
    "DMA and barriers, 16 cores": (HERE / "exchange.c", "-DROUNDS=600 -DBY_DMA", "all"),
}


def build(corefield: str, source: Path, flags: str, output: Path) -> None:
    script = f'eval "$("$0" sdk env)" && e-gcc -O2 -g {flags} "$1" -o "$2" -le-lib'
    subprocess.run(["sh", "-c", script, corefield, source, output], check=True)


def seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peak_bytes(command: list[str]) -> int:
    done = subprocess.run(["time", "-f%M", *command], check=True, capture_output=True)
    return 1024 * int(done.stderr.split()[-1])


def compare_times(corefield: str, other: str | None, repeats: int, program: Path) -> None:
    print(f"| Program | Unchecked, s | {'Over the other' if other else 'Checked / unchecked'} |")
    print("|---|---|---|")
    ratios = []
    for name, (source, flags, cores) in PROGRAMS.items():
        build(corefield, source, f"{flags} -T $EPIPHANY_HOME/bsps/current/internal.ldf", program)
        run = ["run", str(program), "--cores", cores, "--threads", "1"]
        peer = [other, *run] if other else [corefield, *run, "--check"]
        rounds = [(seconds([corefield, *run]), seconds(peer)) for _ in range(repeats)]
        plain, peers = map(min, zip(*rounds))
        ratios.append(plain / peers if other else peers / plain)
        print(f"| {name} | {plain:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | **{statistics.geometric_mean(ratios):.2f}** |")


def compare_memory(corefield: str, program: Path) -> None:
    sizes = [1, 4, 16]
    print("\n| Extra bytes for each byte touched |", *(f"{size} MiB |" for size in sizes))
    print("|---" * (len(sizes) + 1) + "|")
    for name, item in [("By words", "int"), ("By bytes", "char")]:
        cells = []
        for size in sizes:
            build(corefield, HERE / "touch.c", f"-DITEM={item} -DBYTES={size << 20}", program)
            run = [corefield, "run", str(program), "--machine", "e1"]
            extra = peak_bytes([*run, "--check"]) - peak_bytes(run)
            cells.append(f"{extra / (size << 20):.1f} |")
        print(f"| {name} |", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--other", help="compare unchecked runs with those of this build instead")
    arguments = parser.parse_args()
    corefield = os.environ.get("COREFIELD", str(ROOT / "target/release/corefield"))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "program.elf"
        compare_times(corefield, arguments.other, arguments.repeats, program)
        if not arguments.other:
            compare_memory(corefield, program)


if __name__ == "__main__":
    main()
