"""`corefield solve`, judged by NumPy, SciPy and exact rational arithmetic."""

import gzip
import json
import math
import os
import pty
import resource
import subprocess
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = os.environ.get("COREFIELD", str(ROOT / "target/debug/corefield"))
MATRICES = os.environ.get("COREFIELD_MATRICES")
REAL_MATRICES = ["1138_bus", "bcsstk03", "bcsstk14", "mesh3e1", "nos7", "plat362"]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    command = [COREFIELD, "solve", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def solve(*arguments):
    """The solution and the run record."""
    result = run(*arguments, "-o", "x.npy", "--record", "record.json")
    assert result.returncode == 0, result.stderr
    return np.load("x.npy"), json.loads(Path("record.json").read_text())


def refusal(*arguments, **options):
    """The message of a run that must fail and leave the folder as it was."""
    Path("x.csv").write_text("precious")
    before = sorted(os.listdir())
    result = run(*arguments, "-o", "x.csv", **options)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    assert Path("x.csv").read_text() == "precious"
    assert sorted(os.listdir()) == before
    return result.stderr


def definite(n, seed=0):
    factor = np.random.default_rng(seed).standard_normal((n, n))
    product = factor @ factor.T + n * np.eye(n)
    return (product + product.T) / 2


def exact_backward_error(a, x, b):
    a = scipy.sparse.coo_array(a)
    exact_x = [Fraction(value) for value in x]
    residual = [Fraction(value) for value in b]
    for row, column, value in zip(a.row, a.col, a.data, strict=True):
        residual[row] -= Fraction(value) * exact_x[column]
    return float(max(map(abs, residual))) / (abs(a).sum(axis=1).max() * abs(x).max())


@pytest.mark.skipif(not MATRICES, reason="needs the SuiteSparse matrices, in COREFIELD_MATRICES")
@pytest.mark.parametrize("name", REAL_MATRICES)
def test_real_matrices_meet_the_limit_of_dsposv(name):
    path = Path(MATRICES) / f"{name}.mtx"
    a = scipy.io.mmread(path).toarray()
    b = np.array([math.fsum(row) for row in a])
    condition = np.linalg.cond(a, 1)
    mixed = ["--method", "mixed"]
    for options in [
        [],
        mixed,
        [*mixed, "--kernel", "portable"],
        [*mixed, "--accuracy", "forward"],
        ["--method", "fp64"],
    ]:
        x, record = solve(path, *options)
        assert exact_backward_error(a, x, b) <= math.sqrt(len(b)) * 2**-53, options
        assert record["findings"] == []
        assert condition / 4 < record["solve"]["condition"] < condition * 3, options
        if "mixed" in options and "forward" not in options:
            assert record["solve"]["fell_back"] == (name == "plat362"), options


def test_files_that_numpy_and_scipy_write_all_give_the_same_bits():
    a, b = definite(7), np.random.default_rng(1).standard_normal((7, 3))
    for name, matrix in [("a", a), ("b", b)]:
        np.save(f"{name}.npy", matrix)
        np.save(f"{name}-fortran.npy", np.asfortranarray(matrix).astype(">f8"))
        np.savetxt(f"{name}.csv.gz", matrix, delimiter=",", header="made by numpy")
        np.savetxt(f"{name}.txt", matrix)
        scipy.io.mmwrite(f"{name}.mtx", matrix)
        with gzip.open(f"{name}-sparse.mtx.gz", "wb") as packed:
            scipy.io.mmwrite(packed, scipy.sparse.coo_array(matrix))
    expected, _ = solve("a.npy", "b.npy")
    np.testing.assert_allclose(expected, scipy.linalg.solve(a, b), rtol=0, atol=1e-15)
    for ending in ["-fortran.npy", ".csv.gz", ".txt", ".mtx", "-sparse.mtx.gz"]:
        assert np.array_equal(solve(f"a{ending}", f"b{ending}")[0], expected), ending

    for name, load in [
        ("x.mtx", scipy.io.mmread),
        ("x.mtx.gz", scipy.io.mmread),
        ("x.csv.gz", lambda path: np.loadtxt(path, delimiter=",")),
        ("x.txt", np.loadtxt),
    ]:
        assert run("a.npy", "b.npy", "-o", name).returncode == 0
        assert np.array_equal(load(name), expected), name
    printed = run("a.npy", "b.npy")
    assert np.array_equal(np.loadtxt(printed.stdout.splitlines(), delimiter=","), expected)
    assert "3 right-hand sides" in printed.stderr


@pytest.mark.parametrize("shape", [(4,), (4, 1), (1, 4), (4, 2), (4, 0)])
def test_the_solution_takes_the_shape_of_the_right_hand_side(shape):
    np.save("a.npy", 4 * np.eye(4, dtype=np.int16))
    np.save("b.npy", np.full(shape, 2, dtype=np.float32))
    assert np.array_equal(solve("a.npy", "b.npy")[0], np.full(shape, 0.5))


def test_an_empty_system_has_an_empty_solution():
    np.save("a.npy", np.zeros((0, 0)))
    assert solve("a.npy")[0].shape == (0,)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("triangle", ["lower", "upper"])
def test_one_triangle_can_be_named(order, triangle):
    a = definite(5)
    half = np.tril(a) if triangle == "lower" else np.triu(a)
    np.save("a.npy", np.asarray(half, order=order))
    np.save("b.npy", a @ np.arange(5))
    assert "--triangle" in refusal("a.npy", "b.npy")
    x, _ = solve("a.npy", "b.npy", "--triangle", triangle)
    np.testing.assert_allclose(x, np.arange(5), atol=1e-14)
    np.testing.assert_allclose(solve("a.npy", "--triangle", triangle)[0], 1, rtol=1e-14)


def test_a_right_hand_side_inherits_the_decimal_commas_of_its_matrix():
    Path("a.csv").write_text("0,5;0\n0;0,25\n")
    Path("b.csv").write_text("1,5\n2,25\n")
    np.testing.assert_allclose(solve("a.csv", "b.csv")[0], [[3], [9]], rtol=1e-15)


def test_the_record_names_the_path_and_repeats_on_any_thread_count():
    np.save("a.npy", definite(700))
    (x, record), (other_x, other) = (solve("a.npy", "--threads", count) for count in [1, 3])
    wall = record.pop("wall")
    assert 0 < wall["solve_seconds"] < wall["seconds"]
    del other["wall"]
    assert record == other and np.array_equal(x, other_x)
    summary = record["solve"]
    assert (record["machine"], summary["path"], summary["fell_back"]) == (
        "native",
        "mixed",
        False,
    )
    assert len(summary["history"]) == summary["iterations"] + 1
    assert summary["history"][-1]["backward_error"] == summary["backward_error"]

    np.save("a.npy", definite(9))
    assert "fp64, which is quicker" in run("a.npy", "-o", "x.npy").stdout
    assert not solve("a.npy")[1]["solve"]["fell_back"]


def exact_solution(a, b):
    rows = [[*map(Fraction, row), Fraction(value)] for row, value in zip(a, b, strict=True)]
    for k in range(len(rows)):
        pivot = rows[k] = [value / rows[k][k] for value in rows[k]]
        rows = [
            row if row is pivot else [own - row[k] * other for own, other in zip(row, pivot)]
            for row in rows
        ]
    return np.array([float(row[-1]) for row in rows])


def test_a_fallback_says_why_and_doubled_precision_confirms_a_doubtful_solution():
    a, b = scipy.linalg.hilbert(12), np.ones(12)
    np.save("a.npy", a)
    np.save("b.npy", b)
    x, record = solve("a.npy", "b.npy", "--method", "mixed")
    assert "fell back to fp64, because" in record["solve"]["reason"] and record["findings"] == []
    np.testing.assert_allclose(x, exact_solution(a, b), rtol=1e-12)


@pytest.mark.parametrize("machine", ["native", "q8", "myriad1"])
def test_a_solution_with_no_trustworthy_digit_is_given_only_on_request(machine):
    Path("a.csv").write_text("0.1,0.3\n0.3,0.9\n")
    Path("b.csv").write_text("1\n0\n")
    system = "a.csv", "b.csv", "--machine", machine
    message = refusal(*system)
    assert "no digit of the solution can be trusted" in message and "--allow-singular" in message
    assert run(*system, "--record", "record.json").returncode == 1
    [finding] = json.loads(Path("record.json").read_text())["findings"]
    assert (finding["kind"], finding["severity"]) == ("ill-conditioned", "error")
    x, record = solve(*system, "--allow-singular")
    assert abs(x).max() > 1e15 and record["findings"][0]["severity"] == "warning"


def test_singularity_is_judged_at_the_precision_of_the_file():
    np.save("a.npy", np.float32([[0.7, 2.1], [2.1, 6.3]]))
    assert "--allow-singular" in refusal("a.npy")
    # The same values in float64 are taken as exact.
    np.save("a.npy", np.load("a.npy").astype(float))
    np.testing.assert_allclose(solve("a.npy")[0], 1, rtol=1e-6)


def test_symmetry_is_judged_at_the_precision_of_the_file():
    random = np.random.default_rng(0)
    x, w, b = (random.uniform(size=size).astype(np.float32) for size in ((500, 20), 500, 20))
    a = (x.T * w) @ x
    assert not np.array_equal(a, a.T)
    np.save("b.npy", b)
    np.save("a.npy", a)
    np.savez("a.npz", a)
    scipy.io.savemat("a.mat", {"A": a})
    scipy.io.mmwrite("a.mtx", a)
    for name, digits in [("all.txt", "%.18e"), ("nine.txt", "%.9g"), ("six.txt", "%g")]:
        np.savetxt(name, a, digits)
    expected = np.linalg.solve(a.astype(float), b)
    for name in ["a.npy", "a.npz", "a.mat", "a.mtx", "all.txt", "nine.txt", "six.txt"]:
        np.testing.assert_allclose(
            solve(name, "b.npy")[0], expected, atol=1e-3 * abs(expected).max()
        )
    assert "not symmetric" in refusal("a.npy", "--symmetry-tolerance", 1e-12)
    np.save("a.npy", a * (1 + 1e-9 * random.uniform(size=a.shape)))
    np.savetxt("a.txt", np.load("a.npy"))
    assert "not symmetric" in refusal("a.npy") and "not symmetric" in refusal("a.txt")


def test_plain_refinement_that_misses_the_limit_is_a_failure():
    np.save("a.npy", definite(30))
    result = run("a.npy", "--method", "plain", "--max-iterations", 0, "-o", "x.npy")
    assert result.returncode == 1 and "missed the backward-error limit" in result.stderr
    assert not Path("x.npy").exists()


def test_plain_refinement_gives_no_solution_of_a_singular_system():
    allowed = 0
    for seed in range(12):
        samples = np.random.default_rng(seed).normal(size=(5, 6))
        np.save("a.npy", samples.T @ samples)
        result = run("a.npy", "--method", "plain")
        assert result.returncode == 1 and not result.stdout
        if "--allow-singular" in result.stderr:
            result, allowed = run("a.npy", "--method", "plain", "--allow-singular"), allowed + 1
            assert result.returncode == 0 and "warning" in result.stderr
    assert allowed > 0


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (
            "4,1\n1,nan\n",
            None,
            "a.csv: the matrix is not finite: row 2, column 2 is NaN",
        ),
        (
            "4,inf\n1,3\n",
            "1\n1\n",
            "a.csv: the matrix is not finite: row 1, column 2 is inf",
        ),
        (
            "4,1\n1,3\n",
            "1\n-inf\n",
            "b.csv: the right-hand side is not finite: row 2, column 1",
        ),
        (
            "4,2\n1,3\n",
            None,
            "a.csv: the matrix is not symmetric: row 2, column 1 is 1.0",
        ),
        (
            "1,2\n2,1\n",
            None,
            "not positive definite: the fp64 factorisation fails at pivot 2",
        ),
        ("4,1,5\n1,3,5\n", None, "a.csv: the matrix must be square, but it is 2 x 3"),
        ("4,1\n1,3\n", "1\n2\n3\n", "b.csv: the right-hand side must have 2 rows"),
        ("4,1\n1,x\n", None, 'a.csv, line 2: column 2: "x" is not a number'),
        ("1e308,9e307\n9e307,1e308\n", None, "a.csv: the sum of row 1 overflows"),
        ("1e-300\n", "1e300\n", "outside the range of fp64 at row 1"),
    ],
)
def test_bad_input_is_refused_with_its_place(a, b, expected):
    Path("a.csv").write_text(a)
    Path("b.csv").write_text(b or "")
    assert expected in refusal("a.csv", *(["b.csv"] if b else []))


@pytest.mark.parametrize("n", [8000, 46341, 3_000_000])
def test_a_matrix_beyond_memory_is_refused(n):
    """At 8000 the matrix fits in the limit, and its factor does not."""

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (720 << 20, 720 << 20))

    Path("a.mtx").write_text(f"%%MatrixMarket matrix coordinate real symmetric\n{n} {n} 1\n1 1 1\n")
    message = refusal("a.mtx", "--method", "fp64", "--threads", 1, preexec_fn=limit_memory)
    assert "a.mtx" in message and "too large for memory" in message


def test_outputs_and_options_that_cannot_work_are_refused_first():
    Path("a.csv").write_text("2\n")
    for arguments, expected in [
        (["missing.csv"], "cannot read missing.csv"),
        (["missing.csv", "-o", "x.xlsx"], "the name must end in"),
        (["missing.csv", "-o", "nowhere/x.csv"], "cannot write nowhere/x.csv"),
        (["a.csv", "-o", "./a.csv"], "-o would replace this input"),
        (["a.csv", "-o", "x.csv", "--record", "x.csv"], "would write the same file"),
        (["a.csv", "--max-cycles", 5], "--max-cycles needs a simulated chip"),
        (["a.csv", "--method", "plain", "--accuracy", "forward"], "--accuracy forward"),
    ]:
        result = run(*arguments)
        assert result.returncode == 1 and expected in result.stderr, result.stderr
    assert os.listdir() == ["a.csv"] and Path("a.csv").read_text() == "2\n"


def test_a_closed_pipe_is_no_error():
    np.save("a.npy", definite(3))
    reader, writer = os.pipe()
    os.close(reader)
    for output in [[], ["-o", "x.npy"]]:
        command = [COREFIELD, "solve", "a.npy", *output]
        assert subprocess.run(command, stdout=writer, check=False).returncode == 0
    os.close(writer)


def test_long_work_shows_progress_on_a_terminal():
    os.mkfifo("a.csv")
    screen, terminal = pty.openpty()
    command = [COREFIELD, "solve", "a.csv", "-o", "x.npy"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        with open("a.csv", "w") as slow_file:
            time.sleep(0.6)
            slow_file.write("2\n")
        assert process.wait() == 0
    os.set_blocking(screen, False)
    assert b"reading a.csv" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
