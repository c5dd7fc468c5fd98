"""Times the same C natively and on one core of the Myriad, with timing on.

    cargo build --release && python3 benches/myriad/compiled.py

Needs clang, and gcc 12 or later. Prints a Markdown table of ratios to the native run. Each time is
processor time, less that of a run with no turns, which leaves out clang but not the JIT.
"""

import argparse
import platform
import resource
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Each takes about a quarter of a second natively.
TURNS = {
    "crc": 8000,
    "sort": 700,
    "matmul": 6000,
    "stencil": 400_000,
    "half_dot": 10_000,
    "half_filter": 40_000,
}
PLACES = {
    "SHAVE, CMX": "-DON_SHAVE -DDATA=MYRIAD_LOCAL",
    "SHAVE, DDR": "-DON_SHAVE -DDATA=MYRIAD_DDR",
    "LEON, DDR": "-DDATA=MYRIAD_DDR",
}
# The host then rounds each fp16 operation, as the Myriad does.
NATIVE = ["gcc", "-O2", "-DDATA=", "-ffp-contract=off", "-fexcess-precision=16"]


def timed(command: list[str], turns: int) -> tuple[float, bytes]:
    """The processor time of a command, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([*command, str(turns)], capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout


def compare(commands: list[list[str]], turns: int, repeats: int) -> list[float]:
    """The best time of each command, from runs taken in turns. All must print the same."""
    empty = [[timed(command, 0)[0] for command in commands] for _ in range(repeats + 1)]
    full = [[timed(command, turns) for command in commands] for _ in range(repeats)]
    if len({output for runs in full for _, output in runs}) != 1:
        raise SystemExit(f"the outputs differ: {full[0]}")
    return [
        min(runs[at][0] for runs in full) - min(runs[at] for runs in empty)
        for at in range(len(commands))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programs", nargs="*", default=list(TURNS), help="the programs to time")
    parser.add_argument("--corefield", default=str(HERE.parents[1] / "target/release/corefield"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Program | Native | " + " | ".join(PLACES) + " |")
    print("|---" * (2 + len(PLACES)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.programs:
            source, native = str(HERE / "programs" / f"{name}.c"), f"{folder}/{name}"
            has_f16c = name.startswith("half") and platform.machine() == "x86_64"
            subprocess.run([*NATIVE, *["-mf16c"] * has_f16c, source, "-o", native], check=True)
            run = [arguments.corefield, "run", source, "--machine", "myriad2"]
            commands = [[native], *([*run, f"--cflags={flags}", "--"] for flags in PLACES.values())]
            own, *others = compare(commands, TURNS[name], arguments.repeats)
            ratios = " | ".join(f"{seconds / own:.1f}x" for seconds in others)
            print(f"| `{name}` | {own:.2f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
