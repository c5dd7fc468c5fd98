"""Holds simulated Epiphany timings to the published ones. Cycle counts do not depend on the host."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benches/accuracy"))

from accuracy import PAGE, with_tables
from experiments import bandwidth, events, measure
from gate import KNOWN_MISSES, experiments, faults
from rig import Rig


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return measure(Rig(tmp_path_factory.mktemp("accuracy")))


def test_every_experiment_has_a_row(rows):
    counts = {"P": 4, "L": 2, "T": 7, "X": 5, "A": 4}
    names = {f"{kind}{number + 1}" for kind, count in counts.items() for number in range(count)}
    assert {row.name for row in rows} == names


def test_the_figures_are_within_their_limits(rows):
    assert faults(rows) == []


def test_every_known_miss_is_a_row(rows):
    assert set(KNOWN_MISSES) <= {(row.name, row.what) for row in rows}


def test_no_relative_of_a_fitted_row_counts_as_not_fitted(rows):
    free = {row.name for it in experiments(rows) if not it.fitted for row in it.rows}
    assert free == {"P1", "P2", "T3", "T7", "X5", "A1", "A2", "A3", "A4"}


@pytest.mark.parametrize(
    ("experiment", "setting", "complaint"),
    [
        (bandwidth, "dma.item=2.3", "T1, 8 KiB by DMA to a neighbour"),
        # These bring a known miss nearer to the published figure, and take it further away.
        (events, "link.read_latency=530", "P3, Filter in external memory: clock"),
        (events, "link.read_latency=480", "P3, Filter in external memory: clock"),
    ],
)
def test_a_changed_timing_fails_the_gate(experiment, setting, complaint, tmp_path):
    changed = list(experiment(Rig(tmp_path, ["--set", setting])))
    assert any(fault.startswith(complaint) for fault in faults(changed)), faults(changed)


def test_the_page_shows_the_present_figures(rows):
    page = PAGE.read_text()
    assert page == with_tables(page, rows), "run benches/accuracy/accuracy.py --write"
