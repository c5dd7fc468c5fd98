"""Holds simulated Epiphany timings to the published ones. Cycle counts do not depend on the host."""

import sys
from pathlib import Path
from statistics import mean

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benches/accuracy"))

from accuracy import PAGE, with_tables
from experiments import measure
from rig import Rig


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return measure(Rig(tmp_path_factory.mktemp("accuracy")))


def test_every_experiment_has_a_row(rows):
    counts = {"P": 4, "L": 2, "T": 7, "X": 5, "A": 4}
    names = {f"{kind}{number + 1}" for kind, count in counts.items() for number in range(count)}
    assert {row.name for row in rows} == names


def test_every_grade_a_row_is_within_10_percent(rows):
    assert [row for row in rows if row.grade == "A" and abs(row.error) > 0.10] == []


def test_grade_b_rows_are_within_20_percent_on_average(rows):
    graded = [row for row in rows if row.grade == "B"]
    assert mean(abs(row.error) for row in graded) <= 0.20
    assert mean(abs(row.error) for row in graded if not row.fitted) <= 0.20


def test_grade_b_rows_above_35_percent_have_a_diagnosis(rows):
    far = [row for row in rows if row.grade == "B" and abs(row.error) > 0.35]
    page = PAGE.read_text()
    assert [row for row in far if f"### {row.diagnosis}\n" not in page] == []


def test_the_page_shows_the_present_figures(rows):
    page = PAGE.read_text()
    assert page == with_tables(page, rows), "run benches/accuracy/accuracy.py --write"
