"""`corefield solve` on the Epiphany, judged by NumPy and SciPy."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = os.environ.get("COREFIELD", str(ROOT / "target/debug/corefield"))


def definite(n):
    """With rows of very different sizes."""
    root = np.random.default_rng(n).standard_normal((n, n))
    sizes = 3.0 ** (np.arange(n) % 7)
    return (root @ root.T + np.eye(n)) * np.outer(sizes, sizes)


def run(folder, a, options, columns=1, **keywords):
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", np.cos(np.arange(len(a) * columns)).reshape(-1, columns))
    command = [COREFIELD, "solve", "a.npy", "b.npy", "-o", "x.npy", "--record", "r.json"]
    command += ["--machine", *options.split()]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False, **keywords
    )


def solve(folder, a, options, columns=1):
    """The record of a solve that meets dsposv's limit, by a residual in extended precision."""
    result = run(folder, a, options, columns)
    assert result.returncode == 0, result.stderr
    x, b = np.load(folder / "x.npy"), np.load(folder / "b.npy")
    residual = np.abs(b - a.astype(np.longdouble) @ x).max(axis=0)
    assert np.all(residual <= len(a) ** 0.5 * 2.0**-53 * np.abs(a).sum(1).max() * np.abs(x).max(0))
    return json.loads((folder / "r.json").read_text())


@pytest.mark.parametrize(
    ("options", "n", "columns"),
    [
        ("e1", 1, 1),
        ("e16", 9, 11),
        ("e16", 65, 2),
        ("e16 --set grid.rows=3 --set grid.cols=2 --perturb 1", 47, 1),
        ("e16 --set grid.rows=2 --set grid.cols=5 --set schedule.window=1", 56, 1),
        ("e64", 130, 1),
        ("e16 --set local.bytes=0x4000 --set external.base=0x40000000", 200, 1),
    ],
)
def test_any_grid_reaches_fp64_with_no_fallback_or_finding(tmp_path, options, n, columns):
    record = solve(tmp_path, definite(n), options + " --check", columns)
    assert not record["solve"]["fell_back"] and record["solve"]["iterations"] <= 4
    assert [finding for finding in record["findings"] if finding["severity"] != "advice"] == []


def test_every_core_factors_and_the_grid_does_not_change_the_answer(tmp_path):
    n, answers, times = 512, [], []
    for machine, cores in [("e16", 16), ("e64", 64)]:
        record = solve(tmp_path, definite(n), machine)
        offload, work = record["offload"], [core["instructions"] for core in record["cores"]]
        assert not record["solve"]["fell_back"] and offload["tile"] == 32
        # A factorisation has n³ / 6 multiply-adds, and a core issues at most one in a cycle.
        assert len(work) == cores and min(work) > n**3 / 6 / cores / 2
        assert offload["phases"]["factor"] > n**3 / 6 / cores
        assert sum(offload["phases"].values()) == record["cycles"]
        assert (
            0
            < offload["host_seconds"]
            == pytest.approx(offload["seconds"] - offload["chip_seconds"])
        )
        answers.append(np.load(tmp_path / "x.npy"))
        times.append(offload["phases"]["factor"])
    assert np.array_equal(*answers) and times[1] < times[0]


def test_a_failed_pivot_is_named_and_the_host_takes_over(tmp_path):
    a = definite(70)
    a[45, 45] = -1
    result = run(tmp_path, a, "e16 --method plain")
    assert result.returncode == 1 and "46" in result.stderr
    assert solve(tmp_path, scipy.linalg.hilbert(11), "e16")["solve"]["fell_back"]


def test_the_profile_names_the_device_code(tmp_path):
    record = solve(tmp_path, definite(65), "e16 --profile --report page.html")
    assert "update_block" in json.dumps(record["profile"])
    assert "update_block" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("options", "n", "message"),
    [
        ("e16 --tile 36", 8, "must be a multiple of 4 from 4 to 32"),
        ("e16 --set local.bytes=8192", 8, "needs 12 KiB in each core"),
        ("e16 --set external.bytes=0x100000", 730, "needs 2 MiB of external memory"),
        ("e16 --max-cycles 1000", 8, "--max-cycles"),
    ],
)
def test_refusals_say_what_to_change(tmp_path, options, n, message):
    result = run(tmp_path, np.eye(n), options)
    assert result.returncode == 1 and message in result.stderr
    assert not (tmp_path / "x.npy").exists()


def test_a_missing_sdk_is_explained(tmp_path):
    result = run(tmp_path, np.eye(2), "e16", env={**os.environ, "COREFIELD_SDK": str(tmp_path)})
    assert result.returncode == 1 and "run `corefield sdk install`" in result.stderr
