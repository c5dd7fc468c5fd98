#!/usr/bin/env python3
"""Prints the table of published against simulated Epiphany timings.

The status is 1 if they miss a limit of gate.py.

Options that this script does not know go to corefield, as in `--set dma.item=3`. The program is
$COREFIELD, or else target/debug/corefield.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from experiments import Row, measure
from gate import KNOWN_MISSES, experiments, faults, groups, mean_error
from rig import REPOSITORY, Rig

PAGE = REPOSITORY / "docs/epiphany/accuracy.md"
START, END = "<!-- The tables are written by benches/accuracy/accuracy.py. -->\n", "<!-- End. -->\n"


def number(value: float, exact: bool = False) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value if exact else round(value, 2):g}"


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |\n"


def tables(rows: Sequence[Row]) -> str:
    """A summary by grade, and then every row."""
    text = line("Grade", "Experiments", "Mean error", "Largest error of a row")
    text += "|---|---|--:|--:|\n"
    for title, group in groups(experiments(rows)).items():
        names = "; ".join(experiment.name for experiment in group)
        largest = max(abs(row.error) for experiment in group for row in experiment.rows)
        text += line(title, names, f"{100 * mean_error(group):.1f} %", f"{100 * largest:.1f} %")
    text += "\n" + line("Row", "Grade", "What", "Published", "Simulated", "Error", "Used to fit")
    text += "|---|---|---|--:|--:|--:|---|\n"
    for row in rows:
        published, error = number(row.published, exact=True), f"{100 * row.error:+z.1f} %"
        if (row.name, row.what) in KNOWN_MISSES:
            error = f"[{error}](#known-misses)"
        if row.limit:
            published, error = f"under {published}", error if row.error else "met"
        simulated = number(row.simulated)
        text += line(row.name, row.grade, row.what, published, simulated, error, row.fitted)
    return text


def with_tables(page: str, rows: Sequence[Row]) -> str:
    return page[: page.index(START)] + START + tables(rows) + page[page.index(END) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--write", action="store_true", help=f"also update {PAGE.relative_to(REPOSITORY)}"
    )
    arguments, options = parser.parse_known_args()
    if arguments.write and options:
        parser.error("the page gives the default settings, so --write takes no other option")
    try:
        with tempfile.TemporaryDirectory() as folder:
            rows = measure(Rig(Path(folder), options))
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")
    print(tables(rows), end="")
    if arguments.write:
        PAGE.write_text(with_tables(PAGE.read_text(), rows))
    if found := faults(rows):
        sys.exit("\n".join(f"error: {fault}" for fault in found))


if __name__ == "__main__":
    main()
