"""Values in the cores, and their operators."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from .. import _native
from .elements import INT32, Element, Fixed, Held, Number, Type, call, element, expect

Operand: TypeAlias = "Var | Number"
Side: TypeAlias = Literal["north", "south", "west", "east"]
Rounding: TypeAlias = Literal["floor", "half-up", "half-even"]


def operand(value: Operand, of: Element) -> _native.Handle | int:
    """A value of this element type, or a number for all cores, as the extension takes it."""
    return expect(value, Var, of)._handle if isinstance(value, Held) else of.bits(value)


def _operators(name: str) -> tuple[Callable[[Var, Operand], Var], ...]:
    """An operator, its reflected form and its assigning form."""

    def plain(self: Var, other: Operand) -> Var:
        if self._element.point is not None and name in ("mul", "div"):
            return self._make(f"word.{name}", operand(other, self._element), self._element.point)
        return self._make(f"value.{name}", self._right(name, other))

    def reflected(self: Var, other: Operand) -> Var:
        if name in ("add", "mul", "and", "or", "xor"):
            return plain(self, other)
        # An instruction takes a constant only on its right.
        handle = self._call("value.splat", self._element.bits(other))
        return plain(Var(self._chip, handle, self._element), self)

    def assigning(self: Var, other: Operand) -> Var:
        if self._element.point is not None and name in ("mul", "div"):
            self.assign(plain(self, other))
        else:
            self._call(f"update.{name}", self._right(name, other), self._handle)
        return self

    return plain, reflected, assigning


def _comparison(name: str) -> Callable[[Var, Operand], Mask]:
    def compare(self: Var, other: Operand) -> Mask:
        other_value = operand(other, self._element)
        return Mask(self._chip, self._call(f"value.{name}", self._handle, other_value))

    return compare


class Var(Held):
    """One value in every core. It holds a word of each register file for as long as it lives.

    Operators take a `Var` of the same type, or a number. They follow the chip, and not Python:
    results wrap at the width of the type, and ``/`` and ``%`` round towards zero. Comparisons give
    a `Mask`. ``+=`` and its kin change the value in place, in the active cores only. Printing a
    `Var` shows every core.
    """

    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __mod__, __rmod__, __imod__ = _operators("rem")
    __and__, __rand__, __iand__ = _operators("and")
    __or__, __ror__, __ior__ = _operators("or")
    __xor__, __rxor__, __ixor__ = _operators("xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("shl")
    __rshift__, __rrshift__, __irshift__ = _operators("shr")
    __lt__, __le__, __ge__, __gt__ = map(_comparison, ("lt", "le", "ge", "gt"))
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    @property
    def dtype(self) -> np.dtype[Any] | Fixed:
        """The type of its elements."""
        return self._element.dtype

    def _make(self, operation: str, *arguments: object, of: Element | None = None) -> Var:
        of = of or self._element
        return Var(self._chip, self._call(operation, self._handle, *arguments), of)

    def _right(self, name: str, other: Operand) -> _native.Handle | int:
        """The right operand. A shift's is a whole number of any type."""
        if name not in ("shl", "shr"):
            return operand(other, self._element)
        return integer(other)

    def _point(self, name: str) -> int:
        if self._element.point is None:
            raise TypeError(f"{name} needs a Fixed type, not {self.dtype}")
        return self._element.point

    def __neg__(self) -> Var:
        return self._make("value.neg")

    def __invert__(self) -> Var:
        return self._make("value.not")

    def __abs__(self) -> Var:
        return self._make("value.abs")

    def __floordiv__(self, other: Operand) -> NoReturn:
        raise TypeError("the EPU's division rounds towards zero, and is written /")

    def __bool__(self) -> NoReturn:
        raise TypeError("a Var differs from core to core; use `with epu.when(x != 0):`")

    def assign(self, value: Operand) -> None:
        """Store ``value`` here in the active cores. Python's own ``=`` rebinds a name in all."""
        self._call("update.assign", operand(value, self._element), self._handle)

    def copy(self) -> Var:
        """A copy, which takes a cycle and another word."""
        return self._make("value.copy")

    def min(self, other: Operand) -> Var:
        """The smaller, in each core."""
        return self._make("value.min", operand(other, self._element))

    def max(self, other: Operand) -> Var:
        """The larger, in each core."""
        return self._make("value.max", operand(other, self._element))

    def clamp(self, low: Number, high: Number) -> Var:
        """At least ``low``, and then at most ``high``."""
        return self._make("value.clamp", self._element.bits(low), self._element.bits(high))

    def saturating_add(self, other: Operand) -> Var:
        """The sum, clamped to the range of the type."""
        return self._make("value.saturating_add", operand(other, self._element))

    def mul_shift(self, multiplier: Operand, shift: Operand, rounding: Rounding = "half-up") -> Var:
        """``self * multiplier / 2**shift`` of the stored integers, rounded once and saturated.

        The result has 32 bits, and keeps a `Fixed` type.
        """
        of = INT32 if self._element.point is None else self._element
        return self._make("word.mul_shift", integer(multiplier), integer(shift), rounding, of=of)

    def leading_zeros(self) -> Var:
        """The number of zero bits above the highest one, in the 32-bit word."""
        return self._make("word.leading_zeros", of=INT32)

    def widen(self) -> Var:
        """The stored integer as int32. It is held that way already, so this is free."""
        return self._make("word.share", of=INT32)

    def _fits(self, of: Element) -> bool:
        return of.least <= self._element.least and self._element.most <= of.most

    def cast(self, dtype: Type) -> Var:
        """The stored integer as that of another type, keeping the low bits.

        It does not move a binary point, and is free from a type whose integers all fit.
        """
        shared = self._make("word.share", of=element(dtype))
        return shared if self._fits(shared._element) else shared._make("value.add", 0)

    def saturate(self, dtype: Type) -> Var:
        """As `cast`, but clamped to the range of the type."""
        if self._fits(of := element(dtype)):
            return self._make("word.share", of=of)
        return self.widen()._make("value.clamp", of.least, of.most, of=of)

    def sqrt(self) -> Var:
        """The square root, rounded down; 0 for a negative value."""
        if self._element.point is None:
            return self._make("value.sqrt")
        return self._make("word.sqrt", self._element.point)

    def hypot(self, other: Operand) -> Var:
        """The length of the vector (``self``, ``other``), rounded and saturated."""
        return self._make("value.hypot", operand(other, self._element))

    def exp(self) -> Var:
        """e to this fixed-point power, saturated."""
        return self._make("word.exp", self._point("exp"))

    def log(self) -> Var:
        """The natural logarithm of a fixed-point value; the least value for zero or less."""
        return self._make("word.log", self._point("log"))

    def sin_cos(self) -> tuple[Var, Var]:
        """The sine and cosine of a fixed-point angle in radians."""
        sine, cosine = self._call("word.sin_cos", self._handle, self._point("sin_cos"))
        return Var(self._chip, sine, self._element), Var(self._chip, cosine, self._element)

    def atan2(self, x: Var) -> Var:
        """The angle in radians of the fixed-point vector (``x``, ``self``)."""
        return self._make("word.atan2", expect(x, Var, self._element)._handle, self._point("atan2"))

    def north(self) -> Var:
        """What the core one row up holds. The array's edge reads the border, and uses a layer."""
        return self._make("value.neighbour", "north")

    def south(self) -> Var:
        """What the core one row down holds."""
        return self._make("value.neighbour", "south")

    def west(self) -> Var:
        """What the core one column to the left holds."""
        return self._make("value.neighbour", "west")

    def east(self) -> Var:
        """What the core one column to the right holds."""
        return self._make("value.neighbour", "east")

    def neighbours(self) -> Neighbours:
        """All four neighbours' values, for the price of one exchange."""
        handles = self._call("word.neighbours", self._handle)
        return Neighbours(*(Var(self._chip, handle, self._element) for handle in handles))

    def shifted(self, side: Side, hops: int = 1, fill: Number = 0) -> Var:
        """What the core ``hops`` away towards ``side`` holds, or ``fill`` outside the array."""
        return self._make("value.shifted", side, hops, self._element.bits(fill))

    def reduce(self, how: Literal["sum", "max", "min"] = "sum") -> Var:
        """All cores' values combined in 32 bits. The result is in the core at row 0, column 0."""
        of = INT32 if self._element.point is None else self._element
        return self._make("word.reduce", how, of=of)

    def __str__(self) -> str:
        grid: str = self._call("show.value", self._handle)
        if not (point := self._element.point):
            return grid
        # Each number keeps the width of its stored integer, so that the rules stay in line.
        return re.sub(r" +-?\d+", lambda cell: _as_fixed(cell[0], point), grid)

    def __repr__(self) -> str:
        return f"<Var of {self.dtype}>\n{self}"


def _as_fixed(cell: str, point: int) -> str:
    texts = (f"{int(cell) / (1 << point):.{digits}g}" for digits in range(6, 0, -1))
    return next((text for text in texts if len(text) < len(cell)), "~0").rjust(len(cell))


def integer(value: Operand) -> _native.Handle | int:
    """An index, a multiplier or a shift: a value of any type, or a whole number."""
    return expect(value, Var)._handle if isinstance(value, Held) else INT32.bits(value)


class Neighbours(NamedTuple):
    """What each core's four neighbours hold."""

    north: Var
    south: Var
    west: Var
    east: Var


class Mask(Held):
    """True or false in every core. Combine masks with ``&``, ``|``, ``^`` and ``~``."""

    __slots__ = ()

    def _combine(self, name: str, other: Mask) -> Mask:
        handle = self._call(f"mask.{name}", self._handle, expect(other, Mask)._handle)
        return Mask(self._chip, handle)

    def __and__(self, other: Mask) -> Mask:
        return self._combine("and", other)

    def __or__(self, other: Mask) -> Mask:
        return self._combine("or", other)

    def __xor__(self, other: Mask) -> Mask:
        return self._combine("xor", other)

    def __invert__(self) -> Mask:
        return Mask(self._chip, self._call("mask.not", self._handle))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a Mask differs from core to core; use `with epu.when(mask):` or `mask.any()`, "
            "and & | ~ for and, or and not"
        )

    def any(self) -> bool:
        """Whether it is true in any active core, for Python code to branch on."""
        return bool(self._call("mask.any", self._handle))

    def select(self, yes: Operand, no: Operand, dtype: Type = np.int32) -> Var:
        """``yes`` where it is true, and ``no`` elsewhere. ``dtype`` serves if both are numbers."""
        values = [value for value in (yes, no) if isinstance(value, Var)]
        of = values[0]._element if values else element(dtype)
        arguments = self._handle, operand(yes, of), operand(no, of)
        return Var(self._chip, call(self._chip, "value.select", of, *arguments), of)

    def __str__(self) -> str:
        return str(self._call("show.mask", self._handle))

    def __repr__(self) -> str:
        return f"<Mask>\n{self}"
