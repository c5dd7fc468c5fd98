"""Symmetric positive definite systems, solved to fp64 accuracy at fp32 speed."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._support import Path, RunOptions, from_bytes, run_options
from .errors import InputError, LinAlgError, LinAlgWarning
from .records import Record, _Reporter


class Sparse(Protocol):
    """One of SciPy's sparse matrices or arrays."""

    def toarray(self) -> Any: ...


Array: TypeAlias = NDArray[np.float64]
MatrixLike: TypeAlias = ArrayLike | Sparse
Method: TypeAlias = Literal["auto", "mixed", "fp64", "plain"]
Accuracy: TypeAlias = Literal["backward", "forward"]


class SolveOptions(RunOptions, total=False):
    """The keyword arguments of `solve`."""

    lower: bool | None
    machine: Path | None
    method: Method
    accuracy: Accuracy
    max_iterations: int | None
    symmetry_tolerance: float | None
    allow_singular: bool
    tile: int | None
    tier: Literal["naive", "intrinsics", "scheduled"] | None
    split: str | None
    residual: Literal["leon", "float-float"] | None
    assume_a: Literal["pos", "positive definite"]
    overwrite_a: bool
    overwrite_b: bool
    check_finite: bool


@overload
def solve(
    a: MatrixLike,
    b: MatrixLike,
    *,
    full_output: Literal[False] = ...,
    **options: Unpack[SolveOptions],
) -> Array: ...
@overload
def solve(
    a: MatrixLike, b: MatrixLike, *, full_output: Literal[True], **options: Unpack[SolveOptions]
) -> tuple[Array, Record]: ...
def solve(
    a: MatrixLike,
    b: MatrixLike,
    *,
    full_output: bool = False,
    lower: bool | None = None,
    machine: Path | None = None,
    method: Method = "auto",
    accuracy: Accuracy = "backward",
    max_iterations: int | None = None,
    symmetry_tolerance: float | None = None,
    allow_singular: bool = False,
    tile: int | None = None,
    tier: str | None = None,
    split: str | None = None,
    residual: str | None = None,
    assume_a: str = "pos",
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    **options: Unpack[RunOptions],
) -> Array | tuple[Array, Record]:
    """Solve ``a @ x = b``, where ``a`` is symmetric and positive definite.

    This stands in for ``scipy.linalg.solve(a, b, assume_a="pos")``. It factors in fp32 and corrects
    the answer until its backward error is at most ``sqrt(n) * 2**-53``.

    Parameters
    ----------
    a
        An (n, n) array or sparse matrix, or a stack of shape (..., n, n). An array of float64
        whose rows or whose columns are unbroken is not copied. A sparse matrix is made dense.
    b
        An (n,) or (n, k) array or sparse matrix, or a stack of shape (..., n, k). ``x`` has its
        shape, after the two stacks have been broadcast against each other.
    full_output
        Return ``(x, record)``. ``record["solve"]`` has the backward error and the condition number.
        A record describes one matrix, so ``a`` must not be a stack.
    lower
        Read only the lower triangle, or if false only the upper. By default the two must agree.
    machine
        A simulated chip to factor on, such as ``"myriad1"``, ``"e16"`` or ``"q16"``.
    method
        ``"mixed"`` factors in low precision at every size, ``"fp64"`` never does, and ``"auto"``
        takes the quicker. ``"plain"`` is textbook refinement, with no fallback.
    accuracy
        ``"forward"`` goes on until ``x`` itself is right to its last digits.
    max_iterations
        The most corrections to make with the low-precision factor.
    symmetry_tolerance
        How far ``a[i, j]`` and ``a[j, i]`` may differ, over ``sqrt(a[i, i] * a[j, j])``. By
        default 1e-12, or 1e-5 for float32 and 4e-3 for float16.
    allow_singular
        Return a solution even if no digit of it can be trusted, with a warning.
    tile, tier, split, residual
        Choices that some chips have, as for ``corefield solve``.
    assume_a, overwrite_a, overwrite_b, check_finite
        Accepted as SciPy's. The inputs are never changed, and always checked.
    **options
        The common `RunOptions`. Without a machine, only ``threads`` applies.

    Raises
    ------
    NotPositiveDefinite
        A kind of ``numpy.linalg.LinAlgError``.
    LinAlgError
        No digit of the solution can be trusted.
    InputError
        A kind of ``ValueError``: the shapes do not fit, an entry is not finite, or the triangles
        disagree.

    Warns
    -----
    LinAlgWarning
        If ``allow_singular`` has let an untrustworthy solution through.
    """
    if assume_a not in ("pos", "positive definite"):
        raise InputError(f"only positive definite systems are solved, not assume_a={assume_a!r}")
    _check_labels(_labels(a), b)
    dense = _dense(a, "a")
    keywords = run_options(machine, options, dtype=dense.dtype.char, allow_singular=allow_singular)
    keywords |= {"method": method, "accuracy": accuracy, "max_iterations": max_iterations}
    keywords |= {"tile": tile, "tier": tier, "split": split, "residual": residual}
    keywords["symmetry_tolerance"] = symmetry_tolerance

    def solve_one(matrix: Array, sides: Array) -> Array | tuple[Array, Record]:
        solved = _native.solve((matrix.data, _flag(lower)), _columns(sides).data, keywords)
        return _deliver(solved, sides.shape, full_output)

    if dense.ndim <= 2:
        matrix = _matrix(dense)
        return solve_one(matrix, _right_hand_sides(b, len(matrix)))
    if full_output or options.get("trace") is not None:
        raise InputError("a record or a trace describes one matrix, and a is a stack of them")
    return _solve_stack(dense, b, solve_one)


def _solve_stack(
    stack: NDArray[Any], b: MatrixLike, solve_one: Callable[[Array, Array], Any]
) -> Array:
    n = stack.shape[-1]
    if stack.shape[-2] != n:
        raise InputError(f"a must be a stack of square matrices, not of shape {stack.shape}")
    sides = _right_hand_sides(b, n)
    own_shape = sides.shape[-2:]
    try:
        batch = np.broadcast_shapes(stack.shape[:-2], sides.shape[:-2])
    except ValueError:
        shapes = f"{stack.shape} and {sides.shape}"
        raise InputError(
            f"the stacks a and b do not broadcast: their shapes are {shapes}"
        ) from None
    stack, sides = np.broadcast_to(stack, (*batch, n, n)), np.broadcast_to(sides, batch + own_shape)
    x = np.empty(batch + own_shape)
    for index in np.ndindex(batch):
        try:
            x[index] = solve_one(_matrix(stack[index]), sides[index])
        except (InputError, LinAlgError) as error:
            error.args = (f"in matrix {list(index)} of the stack: {error}", *error.args[1:])
            raise
    return x


class Cholesky:
    """A factorisation on the host, kept for any number of right-hand sides.

    Refinement needs ``a`` itself in every solve, so it is copied. With ``overwrite_a=True`` it is
    used where it lies: it is never written to, but must not change while this object is in use.
    The other arguments are those of `solve`. For hundreds of solves, ``method="fp64"`` is quicker.
    """

    def __init__(
        self,
        a: MatrixLike,
        lower: bool | None = None,
        overwrite_a: bool = False,
        check_finite: bool = True,
        *,
        method: Method = "auto",
        accuracy: Accuracy = "backward",
        max_iterations: int | None = None,
        symmetry_tolerance: float | None = None,
        allow_singular: bool = False,
        threads: int | None = None,
    ) -> None:
        dense = _dense(a, "a")
        matrix = _matrix(dense, private=not (overwrite_a or hasattr(a, "toarray")))
        keywords: dict[str, object] = {"method": method, "accuracy": accuracy}
        keywords |= {"max_iterations": max_iterations, "threads": threads}
        keywords |= {"symmetry_tolerance": symmetry_tolerance, "allow_singular": allow_singular}
        keywords["dtype"] = dense.dtype.char
        self._labels = _labels(a)
        self._factor = _native.Cholesky((matrix.data, _flag(lower)), keywords)
        self._order = len(matrix)
        # A signal handler that solves must meet the extension's refusal, and not wait for ever.
        self._turn = threading.RLock()

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of ``a``."""
        return self._order, self._order

    @property
    def path(self) -> str:
        """The factor that is held: ``"mixed"``, ``"fp64"``, or fp64 after a ``"fallback"``."""
        with self._turn:
            return self._factor.path()

    @overload
    def solve(self, b: MatrixLike, *, full_output: Literal[False] = ...) -> Array: ...
    @overload
    def solve(self, b: MatrixLike, *, full_output: Literal[True]) -> tuple[Array, Record]: ...
    def solve(self, b: MatrixLike, *, full_output: bool = False) -> Array | tuple[Array, Record]:
        """Solve ``a @ x = b``, as `corefield.solve` does. Threads take turns."""
        _check_labels(self._labels, b)
        sides = _right_hand_sides(b, self._order)
        with self._turn:
            solved = self._factor.solve(_columns(sides).data)
        return _deliver(solved, sides.shape, full_output)

    def __repr__(self) -> str:
        return f"<Cholesky of order {self._order}, {self.path}>"


cho_factor = Cholesky
"""SciPy's name for making a `Cholesky`."""


def cho_solve(
    factor: Cholesky, b: MatrixLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """``factor.solve(b)``, under SciPy's name."""
    if not isinstance(factor, Cholesky):
        raise TypeError("the factor must come from corefield.cho_factor")
    return factor.solve(b)


def _flag(lower: bool | None) -> bool | None:
    if isinstance(lower, str):
        raise TypeError(f"lower must be True, False or None, not {lower!r}")
    return None if lower is None else bool(lower)


def _labels(table: object) -> list[list[Any]]:
    """The labels of a pandas table's rows and columns, or of a series' rows."""
    axes = (getattr(table, name, None) for name in ("index", "columns"))
    return [list(tolist()) for axis in axes if (tolist := getattr(axis, "tolist", None))]


def _check_labels(of_a: list[list[Any]], b: object) -> None:
    if not of_a or not (axes := _labels(b)):
        return
    of_b, known = axes[0], set(axes[0])
    # Where a's rows are only numbered, its columns name them.
    for labels, axis in zip(of_a, ("index", "columns"), strict=False):
        if labels == of_b:
            return
        # Numbers may overlap by chance, as when one table counts from 0 and the other from 1.
        is_misplaced = (
            isinstance(label, str) and label != other and label in known
            for label, other in zip(labels, of_b, strict=False)
        )
        if set(labels) == known or any(is_misplaced):
            raise InputError(
                f"a and b have the same labels in different orders: pass b.loc[a.{axis}] to match "
                "them, or b.to_numpy() to take the rows as they stand"
            )


def _dense(values: MatrixLike, name: str) -> NDArray[Any]:
    """``values`` as a real array of their own type."""
    if type(values) is not np.ndarray:
        if hasattr(values, "toarray"):
            values = values.toarray()
        elif np.ma.is_masked(values):
            raise InputError(f"{name} has masked entries")
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must be real, not {array.dtype}")
    return array


def _real(array: NDArray[Any]) -> Array:
    """``array`` as aligned float64 in the host's byte order, copied only if it is not so."""
    if array.dtype != np.float64 or not array.flags.aligned or array.size == 0:
        return array.astype(np.float64)
    return cast(Array, array.view(np.float64))


def _matrix(a: NDArray[Any], private: bool = False) -> Array:
    given = _real(a)
    matrix = np.atleast_2d(given) if given.size == 1 else given
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a must be a square matrix, not of shape {given.shape}")
    near, far = sorted(matrix.strides)
    unbroken = near == 8 and far >= 8 * len(matrix)
    # What `_real` has converted is private already.
    if not unbroken or private and not given.flags.owndata:
        return matrix.copy("K")
    return matrix


def _right_hand_sides(b: MatrixLike, n: int) -> Array:
    columns = _real(_dense(b, "b"))
    shape = columns.shape or (1,)
    if shape[-2:][0] != n:
        shapes = f"({n},) or ({n}, k), or be a stack (..., {n}, k)"
        raise InputError(f"b must have the shape {shapes}, not {columns.shape}")
    if not (finite := np.isfinite(columns)).all():
        place = np.unravel_index(np.argmin(finite), columns.shape)
        index = ", ".join(map(str, place))
        raise InputError(f"b is not finite: b[{index}] is {columns[place]}")
    return columns


def _columns(sides: Array) -> Array:
    """Every right-hand side of a vector, a matrix or a stack, one after another."""
    return np.ravel(sides.swapaxes(-1, -2) if sides.ndim > 1 else sides)


def _deliver(
    solved: tuple[_native.Bytes, str, bool], shape: tuple[Any, ...], full_output: bool
) -> Array | tuple[Array, Record]:
    values, text, has_findings = solved
    x = from_bytes(values, np.float64).reshape(shape[:-2] + shape[-2:][::-1])
    x = x.swapaxes(-1, -2) if x.ndim > 1 else x
    if not (full_output or has_findings):
        return x
    record = Record(json.loads(text))
    for finding in record.findings:
        # With the record in hand, a study of plain refinement can see for itself how far it got.
        if finding.kind == "not-converged" and not full_output:
            raise LinAlgError(f'{finding}; raise max_iterations, or use method="mixed"')
    _Reporter(LinAlgWarning).tell(record)
    return (x, record) if full_output else x
