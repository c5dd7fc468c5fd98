"""A SHAVE's registers, and their operators."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._native import LaneOperator
from .._support import as_bytes, convert, element_code, from_bytes
from ..errors import InputError

if TYPE_CHECKING:
    from .cores import Shave

Operand: TypeAlias = "Register | ArrayLike"

_TYPES = ("float32", "float16", "int32", "uint32", "int16", "uint16", "int8", "uint8")


class Form:
    """The type and the number of a register's lanes. There is one for each pair."""

    def __init__(self, dtype: np.dtype[Any], lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.code = element_code(dtype.kind, dtype.itemsize), lanes

    def __str__(self) -> str:
        return f"{self.lanes} x {self.dtype}"


_known = functools.cache(Form)


def form(dtype: DTypeLike, lanes: int | None) -> Form:
    """By default there are as many lanes as fill the 128 bits."""
    return _checked(np.dtype(dtype), lanes)


@functools.lru_cache(maxsize=256, typed=True)
def _checked(dtype: np.dtype[Any], lanes: int | None) -> Form:
    if (name := dtype.name) not in _TYPES:
        raise TypeError(f"a SHAVE has no {name}: its types are {', '.join(_TYPES)}")
    most = 16 // np.dtype(name).itemsize
    lanes = most if lanes is None else operator.index(lanes)
    if lanes not in (1, 2, 4, 8, 16) or lanes > most:
        raise InputError(f"a register holds a power of two of {name}, up to {most}, not {lanes}")
    return _known(np.dtype(name), lanes)


def constant(shave: Shave, values: ArrayLike, of: Form) -> Register:
    lanes = as_bytes(np.broadcast_to(convert(values, of.dtype), of.lanes))
    return Register(shave, shave._core.constant(lanes), of)


def _operators(code: LaneOperator) -> tuple[Callable[[Register, Operand], Register], ...]:
    """An operator and its reflected form."""

    def plain(self: Register, other: Operand) -> Register:
        return self._apply(code, other)

    def reflected(self: Register, other: Operand) -> Register:
        return self._like(other)._apply(code, self)

    return plain, reflected


class Register:
    """Up to 128 bits of lanes in a SHAVE. One lane is a scalar.

    Each operator issues one operation, which waits until its operands are ready. The other operand
    is a register of the same form, or a number or a list of them, which is a constant and free.
    Integers wrap. ``<`` and ``>`` give a `Mask`. Only `read` shows the lanes to Python code.
    """

    __slots__ = ("_core", "_form", "_handle", "_shave")
    # NumPy's scalars then leave mixed arithmetic to our operators.
    __array_ufunc__ = None

    def __init__(self, shave: Shave, handle: _native.Register, of: Form) -> None:
        self._shave, self._core, self._handle, self._form = shave, shave._core, handle, of

    __add__, __radd__ = _operators(LaneOperator.ADD)
    __sub__, __rsub__ = _operators(LaneOperator.SUB)
    __mul__, __rmul__ = _operators(LaneOperator.MUL)
    __truediv__, __rtruediv__ = _operators(LaneOperator.DIV)
    __and__, __rand__ = _operators(LaneOperator.AND)
    __or__, __ror__ = _operators(LaneOperator.OR)
    __xor__, __rxor__ = _operators(LaneOperator.XOR)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its lanes."""
        return self._form.dtype

    @property
    def lanes(self) -> int:
        """The number of its lanes."""
        return self._form.lanes

    def _make(self, handle: _native.Register, of: Form | None = None) -> Register:
        return Register(self._shave, handle, of or self._form)

    def _apply(self, code: LaneOperator, other: Operand) -> Register:
        right = self._like(other)._handle
        return self._make(self._core.apply(code, self._form.code, self._handle, right))

    def _like(self, other: Operand) -> Register:
        if not isinstance(other, Register):
            return constant(self._shave, other, self._form)
        if other._form is not self._form:
            raise TypeError(f"expected {self._form}, not {other._form}; see `convert`, `broadcast`")
        if other._shave is not self._shave:
            raise InputError("the register is another task's; pass data through CMX or a mailbox")
        return other

    def __lshift__(self, bits: int) -> Register:
        return self._make(self._core.shl(self._form.code, self._handle, bits))

    def __rshift__(self, bits: int) -> Register:
        return self._make(self._core.shr(self._form.code, self._handle, bits))

    def __lt__(self, other: Operand) -> Mask:
        return Mask(self, self._core.less(self._form.code, self._handle, self._like(other)._handle))

    def __gt__(self, other: Operand) -> Mask:
        return self._like(other) < self

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a SHAVE compares only with < and >; `read` gives the lanes to Python")

    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> NoReturn:
        raise TypeError("to branch on a register, `read` it")

    def read(self) -> NDArray[Any]:
        """The lanes, for Python code to branch on. This waits for them, and issues a branch."""
        return from_bytes(self._core.read(self._handle), self.dtype)[: self.lanes]

    def add_product(self, a: Operand, b: Operand) -> Register:
        """``self + a * b``, in one operation."""
        operands = self._handle, self._like(a)._handle, self._like(b)._handle
        return self._make(self._core.add_product(self._form.code, operands))

    def sub_product(self, a: Operand, b: Operand) -> Register:
        """``self - a * b``, in one operation."""
        operands = self._handle, self._like(a)._handle, self._like(b)._handle
        return self._make(self._core.sub_product(self._form.code, operands))

    def sqrt(self) -> Register:
        """The square root of floats."""
        return self._make(self._core.sqrt(self._form.code, self._handle))

    def sum(self) -> Register:
        """The sum of the lanes, added in pairs, as a scalar."""
        return self._make(self._core.sum(self._form.code, self._handle), form(self.dtype, 1))

    def min(self, other: Operand) -> Register:
        """This where it is less than ``other``, and otherwise ``other``."""
        return self._apply(LaneOperator.MIN, other)

    def max(self, other: Operand) -> Register:
        """This where it is greater than ``other``, and otherwise ``other``."""
        return self._apply(LaneOperator.MAX, other)

    def convert(self, dtype: DTypeLike) -> Register:
        """Each lane as another type, rounded to nearest. Integers saturate, and take NaN as 0."""
        of = form(dtype, self.lanes)
        return self._make(self._core.convert(self._form.code, self._handle, of.code[0]), of)

    def view(self, dtype: DTypeLike) -> Register:
        """The same bits as lanes of another type, at no cost."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Register(self._shave, self._handle, form(dtype, lanes))

    def broadcast(self, lane: int = 0, lanes: int | None = None) -> Register:
        """One lane, repeated ``lanes`` times or to fill the register, at no cost."""
        lane, of = range(self.lanes)[lane], form(self.dtype, lanes)
        return self._make(self._core.broadcast(of.code, self._handle, lane), of)

    def shuffle(self, picks: Sequence[int], other: Operand | None = None) -> Register:
        """The lanes that ``picks`` number. Those of ``other`` follow this register's own."""
        of, count = form(self.dtype, len(picks)), self.lanes * (1 if other is None else 2)
        places = [divmod(range(count)[pick], self.lanes) for pick in picks]
        lanes = [second * 16 // self.dtype.itemsize + lane for second, lane in places]
        right = (self if other is None else self._like(other))._handle
        return self._make(self._core.shuffle(of.code, self._handle, right, lanes), of)

    def __repr__(self) -> str:
        return f"<Register of {self._form}>"


class Mask:
    """The outcome of a comparison, for each lane."""

    def __init__(self, compared: Register, handle: _native.LaneMask) -> None:
        self._compared, self._handle = compared, handle

    def select(self, yes: Operand, no: Operand) -> Register:
        """``yes`` where it holds, and ``no`` elsewhere, in lanes as wide as those compared."""
        model = next((each for each in (yes, no) if isinstance(each, Register)), self._compared)
        own, compared = model._form, self._compared._form
        if (own.lanes, own.dtype.itemsize) != (compared.lanes, compared.dtype.itemsize):
            raise TypeError(f"a mask from {compared} cannot select among {own}")
        choices = model._like(yes)._handle, model._like(no)._handle
        return model._make(model._core.select(own.code, self._handle, *choices))

    def __bool__(self) -> NoReturn:
        raise TypeError("a mask has a value for each lane; use `select`, or `read` the registers")
