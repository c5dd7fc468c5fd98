"""The solver in C: its accuracy by a residual of our own, and its cycles beside the built-in's."""

import json
import os
import re
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = Path(os.environ.get("COREFIELD", ROOT / "target/debug/corefield")).resolve()
TIERS = ["naive", "intrinsics", "scheduled"]


def corefield(folder, *words):
    command = [COREFIELD, *map(str, words)]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=200, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def solve_in_c(folder, tier, order, *options):
    sources = [ROOT / f"examples/myriad/solver/{name}.c" for name in ("main", "scheduler", tier)]
    return corefield(folder, "run", *sources, *options, "--dir", ".", "--", order, "x.txt")


def lehmer(order):
    numbers = np.arange(1.0, order + 1)
    return np.minimum.outer(numbers, numbers) / np.maximum.outer(numbers, numbers)


def shave_flops(record):
    return sum(shave["flops"] for shave in record["myriad"]["shaves"])


def assert_meets_the_limit(folder, order):
    a, x = lehmer(order), np.loadtxt(folder / "x.txt", ndmin=1)
    exact = [Fraction(value) for value in x]
    residual = max(
        abs(1 - sum(Fraction(entry) * value for entry, value in zip(row, exact, strict=True)))
        for row in a
    )
    assert residual <= np.sqrt(order) * 2.0**-53 * np.linalg.norm(a, np.inf) * abs(x).max()


@pytest.mark.parametrize("tier", TIERS)
def test_each_tier_meets_the_limit_in_about_the_cycles_of_the_built_in_one(tmp_path, tier):
    printed = solve_in_c(tmp_path, tier, 150, "--machine", "myriad1", "--record", "c.json")
    assert_meets_the_limit(tmp_path, 150)
    np.save(tmp_path / "a.npy", lehmer(150))
    np.save(tmp_path / "b.npy", np.ones(150))
    options = ("--machine", "myriad1", "--method", "plain", "--tier", tier, "--record", "r.json")
    corefield(tmp_path, "solve", "a.npy", "b.npy", "-o", "x.npy", *options)
    ours, built_in = (json.loads((tmp_path / it).read_text()) for it in ("c.json", "r.json"))
    cycles = {name: int(count) for name, count in re.findall(r"(.*\S) +(\d+) cycles", printed)}
    phases = built_in["offload"]["phases"]
    assert cycles["whole solve"] == pytest.approx(built_in["cycles"], rel=0.25)
    assert cycles["residuals"] == pytest.approx(phases["leon_residual"], rel=0.1)
    # On the quickest tier, SPOTRF waits for the LEON to hand out its tasks.
    if tier != "scheduled":
        assert cycles["SPOTRF"] == pytest.approx(phases["factor"], rel=0.15)
    # The built-in naive kernels leave out the padding.
    if tier != "naive":
        assert shave_flops(ours) == shave_flops(built_in)


@pytest.mark.parametrize(
    ("tier", "order", "machine"),
    [("scheduled", 1, "myriad1"), ("scheduled", 43, "myriad2"), ("intrinsics", 18, "myriad2")],
)
def test_tiles_that_are_not_full_are_solved_with_no_race(tmp_path, tier, order, machine):
    solve_in_c(tmp_path, tier, order, "--machine", machine, "--check")
    assert_meets_the_limit(tmp_path, order)


def test_the_product_that_is_scheduled_by_hand_keeps_the_vector_unit_busy(tmp_path):
    sources = [ROOT / f"examples/myriad/solver/{it}.c" for it in ("main", "scheduler", "scheduled")]
    options = ("--machine", "myriad1", "--listing", "sub_outer_product")
    listing = corefield(tmp_path, "run", *sources, *options)
    assert "a loop of 16 cycles a turn, pipelined 2 deep and bound by the vector unit" in listing
    assert "sums[j][i] -= left * right[j];" in listing
