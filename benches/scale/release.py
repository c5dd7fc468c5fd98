"""Times the multi-core programs on one host thread, beside an earlier release.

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
        "Time / release's",
        "Memory / release's",
        "The same on 1024 cores",
        "Release's exact mode / time",
    )
    ratios = []
    for name, rounds in (ROUNDS | ROLLBACKS).items():
        program = ours.build(name, rounds)
        new, old = quickest(program, (ours, USUAL), (theirs, USUAL))
        large = exact = ""
        if name in ROLLBACKS:
            exact = f"{theirs.once(program, REFERENCE).seconds / new.seconds:.1f}"
            reference = ours.once(program, REFERENCE)
            if (new.output, new.cycles) != (reference.output, reference.cycles):
                raise SystemExit(f"{name}: the default differs from the reference")
        else:
            ratios.append(new.seconds / old.seconds)
            program = ours.build(name, 2 if name == "locks" else rounds // 32)
            options = f"--machine e1024 {USUAL}"
            many, before = quickest(program, (ours, options), (theirs, options))
            large = f"{many.seconds / before.seconds:.2f}; {many.mebibytes / before.mebibytes:.2f}"
        time, memory = new.seconds / old.seconds, new.mebibytes / old.mebibytes
        row(name, f"{new.seconds:.2f}", f"{time:.2f}", f"{memory:.2f}", large, exact)
    print(f"\nThe first four, as a geometric mean: {statistics.geometric_mean(ratios):.2f}")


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
