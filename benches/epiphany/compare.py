"""Times the same C programs natively, under qemu-riscv64, and on corefield with timing on.

    cargo build --release && python3 benches/epiphany/compare.py

Needs the SDK, gcc, and Debian's qemu-user and gcc-riscv64-linux-gnu. Prints a Markdown table.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
FLAGS = ["-O2", "-fno-tree-vectorize"]
HELLO = '#include <stdio.h>\nint main(void) { printf("hello, %d\\n", 42); }\n'


@dataclass
class Timing:
    seconds: float
    output: bytes
    summary: str


def timed(command: list[str]) -> Timing:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=True)
    return Timing(time.perf_counter() - start, done.stdout, done.stderr.decode())


def sdk_environment(corefield: str) -> dict[str, str]:
    script = 'eval "$("$0" sdk env)" && env -0'
    listing = subprocess.check_output(["sh", "-c", script, corefield], text=True)
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def build(source: Path, folder: Path, corefield: str) -> dict[str, list[str]]:
    """Compiles `source` for each contender, and returns the commands that run it."""
    script = f"{os.environ['EPIPHANY_HOME']}/bsps/current/internal.ldf"
    commands = {}
    for name, compiler, runner in [
        ("native", ["gcc"], []),
        ("qemu", ["riscv64-linux-gnu-gcc", "-static"], ["qemu-riscv64"]),
        ("e1", ["e-gcc"], [corefield, "run", "--machine", "e1"]),
        ("e16", ["e-gcc", "-T", script], [corefield, "run", "--machine", "e16"]),
    ]:
        executable = str(folder / f"{source.stem}.{name}")
        subprocess.run([*compiler, *FLAGS, str(source), "-o", executable], check=True)
        commands[name] = [*runner, executable]
    return commands


def compare(commands: dict[str, list[str]], repeats: int) -> dict[str, Timing]:
    """The best of `repeats` runs of each, taken in turns. All must print the same."""
    rounds = [{name: timed(command) for name, command in commands.items()} for _ in range(repeats)]
    outputs = {timing.output for timings in rounds for timing in timings.values()}
    if len(outputs) != 1:
        raise SystemExit(f"{commands['native'][0]}: the outputs differ: {outputs}")
    return {
        name: min((timings[name] for timings in rounds), key=lambda timing: timing.seconds)
        for name in commands
    }


def hello_world(folder: Path, corefield: str) -> str:
    (folder / "hello.c").write_text(HELLO)
    subprocess.run(["e-gcc", "-O2", "hello.c", "-o", "hello.elf"], cwd=folder, check=True)
    command = [corefield, "run", str(folder / "hello.elf")]
    seconds = statistics.median(timed(command).seconds for _ in range(50))
    kibibytes = int(timed(["time", "-f%M", *command]).summary.split()[-1])
    return f"Hello world: {seconds * 1e3:.1f} ms (median of 50), {kibibytes / 1024:.1f} MiB at most"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corefield", default=str(HERE.parents[1] / "target/release/corefield"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    os.environ.update(sdk_environment(arguments.corefield))

    pairs = [
        ("qemu", "native"),
        ("e1", "native"),
        ("e16", "native"),
        ("e1", "qemu"),
        ("e16", "qemu"),
    ]
    print("| Program | Native, s |", *(f"{a} / {b} |" for a, b in pairs), "e16, MIPS |")
    print("|---" * (len(pairs) + 3) + "|")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for source in sorted((HERE / "programs").glob("*.c")):
            best = compare(build(source, Path(folder), arguments.corefield), arguments.repeats)
            rows.append([best[a].seconds / best[b].seconds for a, b in pairs])
            instructions = int(best["e16"].summary.split(" instructions")[0].split()[-1])
            cells = [f"{value:.2f} |" for value in [best["native"].seconds, *rows[-1]]]
            print(f"| {source.stem} |", *cells, f"{instructions / best['e16'].seconds / 1e6:.0f} |")
        means = [f"**{statistics.geometric_mean(column):.2f}** |" for column in zip(*rows)]
        print("| Geometric mean | |", *means, "|\n")
        print(hello_world(Path(folder), arguments.corefield))


if __name__ == "__main__":
    main()
