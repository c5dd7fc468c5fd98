"""The limits that simulated timings must keep. docs/epiphany/accuracy.md explains them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from experiments import Row

# These repeat another's program with other arguments, and the same parameters decide their times.
REPEATS = {"T5": "T4", "T6": "T4"}

TIGHT_LIMIT, LOOSE_LIMIT = 0.10, 0.20

# The rows that are past their limit for a cause that the page gives, with their errors.
KNOWN_MISSES = {
    ("P3", "Filter in external memory: clock"): -0.303,
    ("P3", "Filter in external memory: integer instructions"): -0.347,
    ("P3", "Filter in external memory: dual issues"): 1.261,
    ("P3", "Filter in external memory: E1 stalls"): -0.455,
    ("P3", "Filter in external memory: RA stalls"): -0.438,
    ("P3", "Filter in external memory: external fetch stalls"): -0.233,
    ("P3", "Filter in external memory: external load stalls"): -0.410,
    ("A2", "Matrix product, GFLOPS"): 0.221,
    ("A4", "N-body, GFLOPS"): -0.363,
}
# How far a known miss may move, in either direction.
PIN_WIDTH = 0.005


@dataclass(frozen=True)
class Experiment:
    """Rows that share their errors, and so count once."""

    rows: Sequence[Row]

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(row.name for row in self.rows))

    @property
    def grade(self) -> str:
        """The lowest grade of its rows."""
        return max(row.grade for row in self.rows)

    @property
    def fitted(self) -> bool:
        """Fitting one row moves the others too, so none of them can validate the model."""
        return any(row.fitted for row in self.rows)

    @property
    def errors(self) -> list[float]:
        """The size of each row's error. A bound has none."""
        return [abs(row.error) for row in self.rows if not row.limit]


def experiments(rows: Sequence[Row]) -> list[Experiment]:
    families = defaultdict(list)
    for row in rows:
        families[REPEATS.get(row.name, row.name)].append(row)
    return [Experiment(family) for family in families.values()]


def groups(every: Sequence[Experiment]) -> dict[str, list[Experiment]]:
    """The experiments that have an error, by grade and by whether they were fitted."""
    grouped = defaultdict(list)
    for experiment in sorted(every, key=lambda it: (it.fitted, it.grade)):
        if experiment.errors:
            title = f"{experiment.grade}, {'fitted' if experiment.fitted else 'not fitted'}"
            grouped[title].append(experiment)
    return grouped


def mean_error(group: Sequence[Experiment]) -> float:
    return mean(mean(experiment.errors) for experiment in group)


def row_fault(row: Row, fitted: bool) -> str | None:
    pinned = KNOWN_MISSES.get((row.name, row.what))
    if pinned is not None:
        return f"is pinned at {pinned:+.1%}" if abs(row.error - pinned) > PIN_WIDTH else None
    if row.limit:
        return "must meet the bound" if row.error else None
    limit = TIGHT_LIMIT if fitted or row.grade == "A" else LOOSE_LIMIT
    return f"its limit is {limit:.0%}" if abs(row.error) > limit else None


def faults(rows: Sequence[Row]) -> list[str]:
    """A sentence for each limit that is missed."""
    every = experiments(rows)
    of_rows = [
        f"{row.name}, {row.what}: the error is {row.error:+.1%}, and {fault}"
        for experiment in every
        for row in experiment.rows
        if (fault := row_fault(row, experiment.fitted))
    ]
    return of_rows + [
        f"grade {title}: the mean error, {mean_error(group):.1%}, is over {LOOSE_LIMIT:.0%}"
        for title, group in groups(every).items()
        if mean_error(group) > LOOSE_LIMIT
    ]
