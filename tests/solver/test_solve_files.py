"""`corefield solve` on files as spreadsheets, pandas, R, Octave, NumPy and MATLAB save them."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from table_writers import WRITERS, pick, readings

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = os.environ.get("COREFIELD", str(ROOT / "target/debug/corefield"))
TABLES = int(os.environ.get("COREFIELD_TABLES", "400"))
A = np.array([[4, 1, 0, 0], [1, 5, 2, 0], [0, 2, 6, 0.5], [0, 0, 0.5, 7]])
B = np.array([[1.5], [0], [-2], [8]])


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solve(*arguments, output="x.npy"):
    """The solution and the messages, or None and the refusal."""
    command = [COREFIELD, "solve", *map(str, arguments), "-o", output]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert result.returncode in (0, 1) and "panicked" not in result.stderr, result.stderr
    return np.load(output) if result.returncode == 0 and output == "x.npy" else None, result.stderr


def assert_solved(*arguments):
    x, messages = solve(*arguments)
    assert x is not None, messages
    np.testing.assert_allclose(x.ravel(), np.linalg.solve(A, B).ravel(), rtol=1e-14)


def known_matrix(random, shape):
    """Numbers of at most 3 decimals, often all of one size, since that is when files are unclear."""
    low, high = pick(random, (0, 4), (1, 99), (1000, 9999), (1000, 999_999), (-3000, 3000))
    return random.uniform(low, high, shape).round(pick(random, 0, 0, 1, 2, 3)) + 0.0


def save(random, name, matrix):
    text = pick(random, *WRITERS)(random, matrix)
    Path(name).write_bytes(text.encode(pick(random, "utf-8", "utf-8", "utf-8-sig", "utf-16")))
    return text


def test_a_right_hand_side_gives_its_numbers_or_is_refused_for_having_two_readings():
    random, refused = np.random.default_rng(0), 0
    for _ in range(TABLES):
        n = random.integers(2, 7)
        b = known_matrix(random, (n, pick(random, 1, 1, 1, 2, 3)))
        text = save(random, "b.csv", b)
        np.save("a.npy", np.eye(n))
        x, messages = solve("a.npy", "b.csv")
        if x is None:
            refused += 1
            # Two kinds of doubt are not about a matrix of the right size.
            others = [each for each in readings(text) if len(each) == n or each.shape == (1, n)]
            is_other = re.search("a row too many|sparse matrix's entries|has a point", messages)
            assert len(others) > 1 or is_other, (text, messages)
            mark = "--decimal-point" if decimal_mark_is_point(text, b) else "--decimal-comma"
            assert mark in messages or f"--columns {b.shape[1]}" in messages, (text, messages)
            x, messages = solve("a.npy", "b.csv", "--columns", b.shape[1], mark)
        assert x is not None and np.array_equal(x, b), (text, messages, x)
    assert 0 < refused < TABLES / 4


def decimal_mark_is_point(text, matrix):
    return any(np.array_equal(each, matrix) for each in readings(text, marks="."))


def test_a_matrix_gives_its_numbers_or_is_refused_for_having_two_readings():
    random = np.random.default_rng(1)
    for _ in range(TABLES // 2):
        n = random.integers(1, 7)
        lower = np.tril(known_matrix(random, (n, n)), -1)
        a = lower + lower.T + np.eye(n) * (1 + n * np.ceil(abs(lower).max()))
        text = save(random, "a.csv", a)
        np.save("b.npy", a)
        x, messages = solve("a.csv", "b.npy")
        if x is None:
            assert sum(each.shape == (n, n) for each in readings(text)) > 1, (text, messages)
            mark = "--decimal-point" if decimal_mark_is_point(text, a) else "--decimal-comma"
            assert mark in messages
            x, messages = solve("a.csv", "b.npy", mark)
        assert x is not None and abs(x - np.eye(n)).max() < 1e-12, (text, messages, x)


def test_labels_are_matched_and_carried_to_the_solution():
    names = ["north", "south, far", "east", "west"]
    pd.DataFrame(A, names, names).iloc[[2, 0, 3, 1]].to_csv("a.csv")
    pd.DataFrame(B, names, ["wind"]).iloc[::-1].to_csv("b.csv", sep=";", decimal=",")
    assert_solved("a.csv", "b.csv")
    solve("a.csv", "b.csv", output="x.csv")
    expected = pd.DataFrame(np.linalg.solve(A, B), names, ["wind"])
    pd.testing.assert_frame_equal(pd.read_csv("x.csv", index_col=0), expected)


@pytest.mark.parametrize("base", [0, 1])
def test_triplets_are_never_taken_for_three_columns(base):
    def triplets(matrix):
        rows, columns = np.indices(matrix.shape).reshape(2, -1) + base
        return pd.DataFrame({"row": rows, "col": columns, "value": matrix.ravel()})

    triplets(A).query("value != 0").to_csv("a.csv", index=False, header=False)
    triplets(B).to_csv("b.csv", index=False, header=False)
    x, messages = solve("a.csv", "b.csv")
    assert x is None and "head them `row`, `column` and `value`" in messages
    triplets(B).query("value != 0").to_csv("b.csv")
    assert_solved("a.csv", "b.csv")


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "dia", "bsr"])
def test_scipys_sparse_archives(kind):
    options = {"blocksize": (2, 1)} if kind == "bsr" else {}
    for name, matrix in ("a.npz", A), ("b.npz", B):
        scipy.sparse.save_npz(name, getattr(scipy.sparse, f"{kind}_array")(matrix, **options))
    assert_solved("a.npz", "b.npz")
    if kind in ("csr", "coo"):
        scipy.sparse.save_npz("b.npz", getattr(scipy.sparse, f"{kind}_array")(B.ravel()))
        assert_solved("a.npz", "b.npz")


@pytest.mark.parametrize(
    "write",
    [
        lambda file, **arrays: np.savez(file, **arrays),
        lambda file, **arrays: np.savez_compressed(file, **arrays),
        lambda file, **arrays: scipy.io.savemat(file, arrays),
        lambda file, **arrays: scipy.io.savemat(file, arrays, do_compression=True),
    ],
)
def test_arrays_are_chosen_by_name_and_damage_is_refused(write):
    def save_all(name, **arrays):
        with open(name, "wb") as file:
            write(file, **arrays)

    save_all("both", K=A, f=B.ravel(), note="text", z=A * 1j, cube=np.ones((2, 2, 2)))
    assert_solved("both", "--a-name", "K", "--b-name", "f")
    assert re.search(r"holds K \(4 x 4\), f .*--a-name", solve("both")[1])
    for name, cause in ("z", "complex"), ("cube", "3-D"), ("k", "names no one array"):
        assert cause in solve("both", "--a-name", name)[1]
    save_all("a", K=A, order=4, note="text")
    assert_solved("a", "both", "--b-name", "f")

    whole, random = Path("a").read_bytes(), np.random.default_rng(0)
    for length in range(4, 270, 19):
        Path("short").write_bytes(whole[:length])
        assert solve("short", "--a-name", "order")[0] is None or length > 200
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] ^= 1 << int(random.integers(8))
        Path("damaged").write_bytes(damaged)
        x, messages = solve("damaged")
        assert x is not None or messages.startswith("error: damaged")


def test_a_sparse_matrix_in_a_matlab_structure():
    problem = {"name": "bridge", "id": 7, "A": scipy.sparse.csc_array(A), "b": B}
    scipy.io.savemat("p.mat", {"Problem": problem}, do_compression=True)
    assert_solved("p.mat", "--a-name", "Problem.A", "--b-name", "Problem.b")


def test_headings_name_the_rows_of_a_matrix_that_only_numbers_them():
    names = ["far north", "south", "east", "west"]
    pd.DataFrame(A, columns=names).to_csv("a.csv")
    pd.DataFrame(B, names).iloc[::-1].to_csv("b.csv")
    assert_solved("a.csv", "b.csv")
    pd.DataFrame(B).iloc[::-1].to_csv("b.csv")
    assert_solved("a.csv", "b.csv")
    # R's read.csv puts points for the spaces in headings.
    pd.DataFrame(A, columns=["p.1", "p.2", "p.3", "p.4"]).to_csv("a.csv", index=False)
    pd.DataFrame(B, ["p 1", "p 2", "p 3", "p 4"]).iloc[::-1].to_csv("b.csv")
    assert "labels do not match" in solve("a.csv", "b.csv")[1]


@pytest.mark.parametrize("keys", [[2001, 2002, 2003, 2004], [101, 205, 330, 470]])
def test_years_and_serial_numbers_are_not_taken_for_a_right_hand_side(keys):
    np.save("a.npy", A)
    pd.DataFrame(B, pd.Index(keys, name="when"), ["load"]).to_csv("b.csv")
    x, messages = solve("a.npy", "b.csv")
    assert x is None and "after row labels (--columns 1)" in messages
    assert_solved("a.npy", "b.csv", "--columns", 1)
    assert solve("a.npy", "b.csv", "--columns", 2)[0].shape == (4, 2)


def test_nor_is_the_index_of_a_table_that_was_saved_twice():
    np.save("a.npy", A)
    pd.DataFrame(B, columns=["load"]).to_csv("b.csv")
    pd.read_csv("b.csv").to_csv("b.csv")
    x, messages = solve("a.npy", "b.csv")
    assert x is None and "second column of row labels" in messages
    assert solve("a.npy", "b.csv", "--columns", 2)[0].shape == (4, 2)
