"""Times the multi-core programs on one host thread and on two, beside an earlier release.

    cargo build --release && python3 benches/scale/release.py PATH/TO/EARLIER/corefield

Needs the SDK. Prints a Markdown table.
"""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from scale import HERE, ROUNDS, Bench, Run, heading, row

# These roll back often. Their results depend on timing, so an inexact schedule changes them.
ROLLBACKS = {"interrupts": 2000, "mailbox": 2000, "polling": 2000}
USUAL = "--cores all --threads 1"
SHARED = "--cores all --threads 2"
REFERENCE = f"{USUAL} --set schedule.window=1"


def quickest(program: Path, *contenders: tuple[Bench, str]) -> list[Run]:
    """The best run of each contender, taken in turns."""
    repeats = range(contenders[0][0].repeats)
    rounds = [[bench.once(program, options) for bench, options in contenders] for _ in repeats]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds)]


def compare(ours: Bench, theirs: Bench) -> None:
    heading(
        "Program",
        "Time, s",
        "Speed / release's",
        "The same on two threads",
        "The same on 1024 cores",
        "Memory / release's: 16 cores; 1024",
        "Speed / release's exact mode",
    )
    speeds = []
    for name, rounds in (ROUNDS | ROLLBACKS).items():
        program = ours.build(name, rounds)
        contenders = [(bench, options) for options in (USUAL, SHARED) for bench in (ours, theirs)]
        new, old, new_shared, old_shared = quickest(program, *contenders)
        speed, shared = old.seconds / new.seconds, old_shared.seconds / new_shared.seconds
        large, exact, memory = "", "", f"{new.mebibytes / old.mebibytes:.2f}"
        if name in ROLLBACKS:
            exact = f"{theirs.once(program, REFERENCE).seconds / new.seconds:.1f}"
            reference = ours.once(program, REFERENCE)
            if (new.output, new.cycles) != (reference.output, reference.cycles):
                raise SystemExit(f"{name}: the default differs from the reference")
        else:
            speeds.append((speed, shared))
            program = ours.build(name, 2 if name == "locks" else rounds // 32)
            options = f"--machine e1024 {USUAL}"
            many, before = quickest(program, (ours, options), (theirs, options))
            large = f"{before.seconds / many.seconds:.2f}"
            memory += f"; {many.mebibytes / before.mebibytes:.2f}"
        row(name, f"{new.seconds:.2f}", f"{speed:.2f}", f"{shared:.2f}", large, memory, exact)
    one, two = (statistics.geometric_mean(column) for column in zip(*speeds[:4]))
    print(f"\nThe first four, as a geometric mean: {one:.2f}, and {two:.2f} on two threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="the earlier release's program")
    parser.add_argument("--corefield", default=str(HERE.parents[1] / "target/release/corefield"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = Bench(arguments.corefield, Path(folder), arguments.repeats)
        compare(ours, replace(ours, corefield=arguments.release))


if __name__ == "__main__":
    main()
