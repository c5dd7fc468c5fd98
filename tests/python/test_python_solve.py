"""`corefield.solve` and the kept factorisation, against SciPy."""

import pickle
import tracemalloc
import warnings

import corefield
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse

N = 230  # Above the order at which the mixed path takes over.


def system(n=N, columns=None):
    random = np.random.default_rng(n)
    half = random.uniform(-1, 1, (n, n))
    a = half + half.T + 3 * n**0.5 * np.eye(n)
    return a, random.uniform(-1, 1, n if columns is None else (n, columns))


def misaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(array.shape)
    moved[...] = array
    assert not moved.flags.aligned
    return moved


def spread(array, steps):
    wide = np.full([size * abs(step) for size, step in zip(array.shape, steps)], np.nan)
    view = wide[tuple(slice(None, None, step) for step in steps[: array.ndim])]
    view[...] = array
    return view


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def corner(array):
    return np.pad(array, (0, 3), constant_values=np.nan)[tuple(map(slice, array.shape))]


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "corner": corner,
    "corner of Fortran": lambda array: corner(array.T).T,
    "every other row": lambda array: spread(array, (2, 1)),
    "strided": lambda array: spread(array, (2, 3)),
    "reversed": lambda array: spread(array, (-1, -1)),
    "rows reversed": lambda array: spread(array, (-1, 1)),
    "misaligned": misaligned,
    "read-only": read_only,
    "byte-swapped": lambda array: array.astype(">f8"),
    "explicitly little-endian": lambda array: array.astype(np.dtype("f8").newbyteorder("<")),
    "long double": lambda array: array.astype(np.longdouble),
    "list": np.ndarray.tolist,
}
UNCOPIED = ["C", "Fortran", "corner", "corner of Fortran", "every other row", "read-only"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("lower", [None, True, False])
def test_every_layout_gives_scipys_answer(layout, lower):
    for columns in None, 3:
        a, b = system(columns=columns)
        expected = scipy.linalg.solve(a, b, assume_a="pos")
        if lower is not None:
            a[np.triu_indices(N, 1) if lower else np.tril_indices(N, -1)] = np.nan
        given_a, given_b = LAYOUTS[layout](a), LAYOUTS[layout](b)
        for x in (
            corefield.solve(given_a, given_b, lower=lower),
            corefield.cho_solve(corefield.cho_factor(given_a, lower), given_b),
        ):
            assert x.shape == b.shape and x.dtype == np.float64 and x.flags.writeable
            np.testing.assert_allclose(x, expected, rtol=0, atol=1e-15)
        np.testing.assert_array_equal(given_a, a)
        np.testing.assert_array_equal(given_b, b)


def numpy_peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", UNCOPIED)
def test_a_matrix_with_unbroken_rows_or_columns_is_not_copied(layout):
    a, b = system()
    a = LAYOUTS[layout](a)
    corefield.solve(a, b)
    assert numpy_peak(lambda: corefield.solve(a, b)) < a.nbytes / 20
    assert numpy_peak(lambda: corefield.cho_factor(a, overwrite_a=True)) < a.nbytes / 20
    assert a.nbytes <= numpy_peak(lambda: corefield.cho_factor(a)) < 1.1 * a.nbytes


def test_a_matrix_that_is_converted_is_not_copied_again():
    a, _ = system()
    single = a.astype(np.float32)
    assert numpy_peak(lambda: corefield.cho_factor(single)) < 1.3 * a.nbytes


def test_broadcast_integer_and_tiny_arguments():
    a, _ = system(5)
    b = np.broadcast_to(np.arange(5)[:, None], (5, 4))
    np.testing.assert_allclose(corefield.solve(a, b), np.linalg.solve(a, b), atol=1e-15)
    assert corefield.solve([[4, 1], [1, 3]], [6, 7]).tolist() == [1, 2]
    assert corefield.solve(np.eye(2, dtype=bool), np.float32([1, 2])).tolist() == [1, 2]
    assert corefield.solve(4, 2) == 0.5
    assert corefield.solve(np.broadcast_to(4.0, (1, 1)), [[2, 8]]).tolist() == [[0.5, 2]]
    assert corefield.solve(np.empty((0, 0)), np.empty((0, 3))).shape == (0, 3)
    assert corefield.solve(a, np.empty((5, 0))).shape == (5, 0)
    with pytest.raises(corefield.NotPositiveDefinite):
        corefield.solve(np.broadcast_to(1.0, (3, 3)), np.ones(3))


def test_a_factor_outlives_its_matrix_and_changes_to_it():
    a, b = system()
    expected = corefield.solve(a, b)
    copied, borrowed = corefield.cho_factor(a), corefield.cho_factor(a.copy(), overwrite_a=True)
    a[...] = 0
    for factor in copied, borrowed:
        assert (factor.path, factor.shape) == ("mixed", (N, N))
        np.testing.assert_array_equal(factor.solve(b), expected)


def test_a_fallback_is_recorded_and_leaves_the_inputs_alone():
    a, b = scipy.linalg.hilbert(10), np.ones(10)
    _, record = corefield.solve(a, b, method="mixed", overwrite_a=True, full_output=True)
    assert record["solve"]["fell_back"] and record["solve"]["backward_error"] <= 10**0.5 * 2**-53
    assert (a == scipy.linalg.hilbert(10)).all() and (b == 1).all()


@pytest.mark.parametrize("order", "CF")
def test_refusals_name_the_entry_as_python_does(order):
    a, b = system(6, 2)
    a = np.array(a, order=order)
    a[1, 4] += 1
    with pytest.raises(ValueError, match=rf"not symmetric.*a\[1, 4\] is {a[1, 4]}"):
        corefield.solve(a, b)
    a[1, 4] = np.inf
    with pytest.raises(ValueError, match=r"a\[1, 4\] is inf"):
        corefield.solve(a, b)
    b[5, 0] = np.nan
    with pytest.raises(ValueError, match=r"b\[5, 0\] is nan"):
        corefield.solve(a, np.array(b, order=order), lower=True)


@pytest.mark.parametrize(
    "a, b, options, error, words",
    [
        ([[1, 2], [2, 1]], [1, 1], {}, np.linalg.LinAlgError, "pivot 2"),
        (np.eye(2) * 1j, [1, 1], {}, TypeError, "real"),
        (np.eye(2), ["1", "2"], {}, TypeError, "real"),
        (np.ones((2, 3)), [1, 1], {}, ValueError, "square"),
        (np.eye(2), np.ones(4), {}, ValueError, r"\(2,\) or \(2, k\)"),
        ([np.eye(2), -np.eye(2)], [1, 1], {}, corefield.NotPositiveDefinite, r"matrix \[1\] of"),
        (np.ones((2, 1, 1)), np.ones((3, 1, 1)), {}, ValueError, "do not broadcast"),
        (np.ones((2, 1, 1)), [1], {"full_output": True}, ValueError, "describes one matrix"),
        (np.float32([[0.7, 2.1], [2.1, 6.3]]), [1, 0], {}, np.linalg.LinAlgError, "no digit"),
        ([[0.1, 0.3], [0.3, 0.9]], [1, 0], {}, np.linalg.LinAlgError, "allow_singular=True"),
        (np.ma.masked_equal(np.eye(2), 0), [1, 1], {}, ValueError, "masked"),
        ([[1e-300]], [1e300], {}, corefield.LinAlgError, "range"),
        (np.eye(2), [1, 1], {"method": "fast"}, ValueError, '"mixed"'),
        (np.eye(2), [1, 1], {"assume_a": "gen"}, ValueError, "positive definite"),
        (np.eye(2), [1, 1], {"machine": "q17"}, corefield.MachineError, "q16"),
        (np.eye(2), [1, 1], {"max_cycles": 5}, ValueError, "^max_cycles needs a simulated chip"),
        (np.eye(2), [1, 1], {"machine": "q8", "max_cycles": 5}, corefield.CycleLimit, "5"),
        (np.eye(2), [1, 1], {"maxcycles": 5}, TypeError, "max_cycles"),
    ],
)
def test_errors_have_fitting_types_and_survive_pickling(a, b, options, error, words):
    with pytest.raises(error, match=words) as caught:
        corefield.solve(a, b, **options)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "kind", ["csr_array", "csc_matrix", "coo_array", "dia_matrix", "lil_array"]
)
def test_sparse_matrices_are_solved(kind):
    a, b = system(9, 2)
    sparse = getattr(scipy.sparse, kind)
    expected = corefield.solve(a, b)
    np.testing.assert_array_equal(corefield.solve(sparse(a), sparse(b)), expected)
    np.testing.assert_array_equal(corefield.cho_factor(sparse(a)).solve(b), expected)


@pytest.mark.parametrize(
    "of_a, of_b",
    [((3,), (4,)), ((3,), (4, 2)), ((3,), (3, 4, 2)), ((2, 1), (3, 4, 1)), ((), (2, 3, 4, 2))],
)
def test_stacks_broadcast_as_in_scipy(of_a, of_b):
    random = np.random.default_rng(0)
    half, b = random.uniform(size=(*of_a, 4, 4)), random.uniform(size=of_b)
    a = half + half.mT + 8 * np.eye(4)
    expected = scipy.linalg.solve(a, b, assume_a="pos")
    np.testing.assert_allclose(corefield.solve(a, b), expected, rtol=0, atol=1e-15, strict=True)


def test_symmetry_is_judged_at_the_precision_of_the_array():
    random = np.random.default_rng(0)
    x, w, b = (random.uniform(size=size).astype(np.float32) for size in ((500, 20), 500, 20))
    a = (x.T * w) @ x
    expected = np.linalg.solve(a.astype(float), b)
    for found in (
        corefield.solve(a, b),
        corefield.cho_factor(a).solve(b),
        corefield.solve(a[None], b)[0],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())
    with pytest.raises(ValueError, match="not symmetric"):
        corefield.solve(a.astype(float), b)


def test_pandas_labels_in_different_orders_are_refused():
    a = pd.DataFrame([[1, 0], [0, 10]], index=["x", "y"], columns=["x", "y"])
    b = pd.Series({"y": 50, "x": 2})
    for solve in (lambda b: corefield.solve(a, b)), corefield.cho_factor(a).solve:
        with pytest.raises(ValueError, match="different orders"):
            solve(b)
        np.testing.assert_allclose(solve(b.loc[a.index]), [2, 5])


def test_a_singular_matrix_that_is_allowed_warns_at_the_callers_line():
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        corefield.solve([[0.1, 0.3], [0.3, 0.9]], [1, 0], allow_singular=True)
    assert [(each.category, each.filename) for each in given] == [
        (corefield.LinAlgWarning, __file__)
    ]


def test_plain_refinement_never_passes_off_a_miss_as_a_solution():
    a, b = system()
    with pytest.raises(corefield.LinAlgError, match="missed"):
        corefield.solve(a, b, method="plain", max_iterations=0)


@pytest.mark.parametrize("machine", ["myriad1", "q8", "e16"])
def test_a_chip_solves_as_it_does_for_the_command_line(machine, tmp_path, command_record):
    a, b = system(40)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    x, record = corefield.solve(a, b, machine=machine, full_output=True)
    np.testing.assert_allclose(x, scipy.linalg.solve(a, b, assume_a="pos"), rtol=0, atol=1e-15)
    assert record.cycles > 0 and not record["solve"]["fell_back"]
    files = tmp_path / "a.npy", tmp_path / "b.npy"
    assert {**record, "wall": None} == command_record("solve", *files, "--machine", machine)


def test_labels_are_checked_against_the_columns_of_a_table_with_numbered_rows():
    a, b = pd.DataFrame(np.diag([1, 2, 4]), columns=[*"xyz"]), pd.Series([4, 1, 2], [*"zxy"])
    with pytest.raises(corefield.InputError, match=r"b.loc\[a.columns\]"):
        corefield.solve(a, b)
    with pytest.raises(corefield.InputError, match="different orders"):
        corefield.solve(a, b.rename({"y": "w"}))
    assert corefield.solve(a, b.loc[a.columns]).tolist() == [1, 1, 1]
