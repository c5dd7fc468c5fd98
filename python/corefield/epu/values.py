"""Values in the cores, and their operators."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from .. import _native
from .._native import Comparison, FixedPoint, Operator, Unary
from .elements import INT32, Element, Fixed, Held, Number, Type, element, expect

Operand: TypeAlias = "Var | Number"
Side: TypeAlias = Literal["north", "south", "west", "east"]
Rounding: TypeAlias = Literal["floor", "half-up", "half-even"]


def operand(value: Operand, of: Element) -> _native.Var | int:
    """A value of this element type, or a number for all cores, as the extension takes it."""
    return expect(value, Var, of)._handle if isinstance(value, Held) else of.bits(value)


def _operators(operator: Operator) -> tuple[Callable[[Var, Operand], Var], ...]:
    """An operator, its reflected form and its assigning form."""
    commutes = operator in (Operator.ADD, Operator.MUL, Operator.AND, Operator.OR, Operator.XOR)
    is_shift = operator in (Operator.SHL, Operator.SHR)
    fixed = {Operator.MUL: FixedPoint.MUL, Operator.DIV: FixedPoint.DIV}.get(operator)

    def right(self: Var, other: Operand) -> _native.Var | int:
        return integer(other) if is_shift else operand(other, self._element)

    def plain(self: Var, other: Operand) -> Var:
        if fixed and (point := self._element.point) is not None:
            return Var(self._handle.fixed(fixed, point, right(self, other)), self._element)
        return Var(self._handle.apply(operator, right(self, other)), self._element)

    def reflected(self: Var, other: Operand) -> Var:
        if commutes:
            return plain(self, other)
        # An instruction takes a constant only on its right.
        return plain(self._like(self._handle.splat(self._element.bits(other))), self)

    def assigning(self: Var, other: Operand) -> Var:
        if fixed and self._element.point is not None:
            self.assign(plain(self, other))
        else:
            self._handle.update(operator, right(self, other))
        return self

    return plain, reflected, assigning


def _comparison(comparison: Comparison) -> Callable[[Var, Operand], Mask]:
    def compare(self: Var, other: Operand) -> Mask:
        return Mask(self._handle.compare(comparison, operand(other, self._element)))

    return compare


class Var(Held[_native.Var]):
    """One value in every core. It holds a word of each register file for as long as it lives.

    Operators take a `Var` of the same type, or a number. They follow the chip, and not Python:
    results wrap at the width of the type, and ``/`` and ``%`` round towards zero. Comparisons give
    a `Mask`. ``+=`` and its kin change the value in place, in the active cores only. Printing a
    `Var` shows every core.
    """

    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators(Operator.ADD)
    __sub__, __rsub__, __isub__ = _operators(Operator.SUB)
    __mul__, __rmul__, __imul__ = _operators(Operator.MUL)
    __truediv__, __rtruediv__, __itruediv__ = _operators(Operator.DIV)
    __mod__, __rmod__, __imod__ = _operators(Operator.REM)
    __and__, __rand__, __iand__ = _operators(Operator.AND)
    __or__, __ror__, __ior__ = _operators(Operator.OR)
    __xor__, __rxor__, __ixor__ = _operators(Operator.XOR)
    __lshift__, __rlshift__, __ilshift__ = _operators(Operator.SHL)
    __rshift__, __rrshift__, __irshift__ = _operators(Operator.SHR)
    __lt__, __le__ = _comparison(Comparison.LT), _comparison(Comparison.LE)
    __ge__, __gt__ = _comparison(Comparison.GE), _comparison(Comparison.GT)
    __eq__, __ne__ = map(_comparison, (Comparison.EQ, Comparison.NE))  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    @property
    def dtype(self) -> np.dtype[Any] | Fixed:
        """The type of its elements."""
        return self._element.dtype

    def _like(self, handle: _native.Var) -> Var:
        return Var(handle, self._element)

    def _wide(self, handle: _native.Var) -> Var:
        """A result of 32 bits, which keeps a `Fixed` type."""
        return Var(handle, INT32 if self._element.point is None else self._element)

    def _point(self, name: str) -> int:
        if self._element.point is None:
            raise TypeError(f"{name} needs a Fixed type, not {self.dtype}")
        return self._element.point

    def __neg__(self) -> Var:
        return self._like(self._handle.unary(Unary.NEGATE))

    def __invert__(self) -> Var:
        return self._like(self._handle.unary(Unary.INVERT))

    def __abs__(self) -> Var:
        return self._like(self._handle.unary(Unary.ABS))

    def __floordiv__(self, other: Operand) -> NoReturn:
        raise TypeError("the EPU's division rounds towards zero, and is written /")

    def __bool__(self) -> NoReturn:
        raise TypeError("a Var differs from core to core; use `with epu.when(x != 0):`")

    def assign(self, value: Operand) -> None:
        """Store ``value`` here in the active cores. Python's own ``=`` rebinds a name in all."""
        self._handle.update(None, operand(value, self._element))

    def copy(self) -> Var:
        """A copy, which takes a cycle and another word."""
        return self._like(self._handle.unary(Unary.COPY))

    def min(self, other: Operand) -> Var:
        """The smaller, in each core."""
        return self._like(self._handle.apply(Operator.MIN, operand(other, self._element)))

    def max(self, other: Operand) -> Var:
        """The larger, in each core."""
        return self._like(self._handle.apply(Operator.MAX, operand(other, self._element)))

    def clamp(self, low: Number, high: Number) -> Var:
        """At least ``low``, and then at most ``high``."""
        of = self._element
        return Var(self._handle.clamp(of.bits(low), of.bits(high), of.code), of)

    def saturating_add(self, other: Operand) -> Var:
        """The sum, clamped to the range of the type."""
        return self._like(self._handle.apply(Operator.SATURATING, operand(other, self._element)))

    def mul_shift(self, multiplier: Operand, shift: Operand, rounding: Rounding = "half-up") -> Var:
        """``self * multiplier / 2**shift`` of the stored integers, rounded once and saturated.

        The result has 32 bits, and keeps a `Fixed` type.
        """
        return self._wide(self._handle.mul_shift(integer(multiplier), integer(shift), rounding))

    def leading_zeros(self) -> Var:
        """The number of zero bits above the highest one, in the 32-bit word."""
        return Var(self._handle.leading_zeros())

    def widen(self) -> Var:
        """The stored integer as int32. It is held that way already, so this is free."""
        return Var(self._handle.share(INT32.code))

    def _fits(self, of: Element) -> bool:
        return of.least <= self._element.least and self._element.most <= of.most

    def cast(self, dtype: Type) -> Var:
        """The stored integer as that of another type, keeping the low bits.

        It does not move a binary point, and is free from a type whose integers all fit.
        """
        of = element(dtype)
        shared = self._handle.share(of.code)
        return Var(shared if self._fits(of) else shared.apply(Operator.ADD, 0), of)

    def saturate(self, dtype: Type) -> Var:
        """As `cast`, but clamped to the range of the type."""
        if self._fits(of := element(dtype)):
            return Var(self._handle.share(of.code), of)
        return Var(self._handle.clamp(of.least, of.most, of.code), of)

    def sqrt(self) -> Var:
        """The square root, rounded down; 0 for a negative value."""
        if (point := self._element.point) is None:
            return self._like(self._handle.unary(Unary.SQRT))
        return self._like(self._handle.fixed(FixedPoint.SQRT, point, 0))

    def hypot(self, other: Operand) -> Var:
        """The length of the vector (``self``, ``other``), rounded and saturated."""
        return self._like(self._handle.apply(Operator.HYPOT, operand(other, self._element)))

    def exp(self) -> Var:
        """e to this fixed-point power, saturated."""
        return self._like(self._handle.fixed(FixedPoint.EXP, self._point("exp"), 0))

    def log(self) -> Var:
        """The natural logarithm of a fixed-point value; the least value for zero or less."""
        return self._like(self._handle.fixed(FixedPoint.LN, self._point("log"), 0))

    def sin_cos(self) -> tuple[Var, Var]:
        """The sine and cosine of a fixed-point angle in radians."""
        sine, cosine = map(self._like, self._handle.fixed_sin_cos(self._point("sin_cos")))
        return sine, cosine

    def atan2(self, x: Var) -> Var:
        """The angle in radians of the fixed-point vector (``x``, ``self``)."""
        other = expect(x, Var, self._element)._handle
        return self._like(self._handle.fixed_atan2(other, self._point("atan2")))

    def north(self) -> Var:
        """What the core one row up holds. The array's edge reads the border, and uses a layer."""
        return self._like(self._handle.neighbour("north"))

    def south(self) -> Var:
        """What the core one row down holds."""
        return self._like(self._handle.neighbour("south"))

    def west(self) -> Var:
        """What the core one column to the left holds."""
        return self._like(self._handle.neighbour("west"))

    def east(self) -> Var:
        """What the core one column to the right holds."""
        return self._like(self._handle.neighbour("east"))

    def neighbours(self) -> Neighbours:
        """All four neighbours' values, for the price of one exchange."""
        return Neighbours(*map(self._like, self._handle.neighbours()))

    def shifted(self, side: Side, hops: int = 1, fill: Number = 0) -> Var:
        """What the core ``hops`` away towards ``side`` holds, or ``fill`` outside the array."""
        return self._like(self._handle.shifted(side, hops, self._element.bits(fill)))

    def reduce(self, how: Literal["sum", "max", "min"] = "sum") -> Var:
        """All cores' values combined in 32 bits. The result is in the core at row 0, column 0."""
        return self._wide(self._handle.reduce(how))

    def __str__(self) -> str:
        grid = str(self._handle)
        if not (point := self._element.point):
            return grid
        # Each number keeps the width of its stored integer, so that the rules stay in line.
        return re.sub(r" +-?\d+", lambda cell: _as_fixed(cell[0], point), grid)

    def __repr__(self) -> str:
        return f"<Var of {self.dtype}>\n{self}"


def _as_fixed(cell: str, point: int) -> str:
    texts = (f"{int(cell) / (1 << point):.{digits}g}" for digits in range(6, 0, -1))
    return next((text for text in texts if len(text) < len(cell)), "~0").rjust(len(cell))


def integer(value: Operand) -> _native.Var | int:
    """An index, a multiplier or a shift: a value of any type, or a whole number."""
    return expect(value, Var)._handle if isinstance(value, Held) else INT32.bits(value)


class Neighbours(NamedTuple):
    """What each core's four neighbours hold."""

    north: Var
    south: Var
    west: Var
    east: Var


class Mask(Held[_native.Mask]):
    """True or false in every core. Combine masks with ``&``, ``|``, ``^`` and ``~``."""

    __slots__ = ()

    def __and__(self, other: Mask) -> Mask:
        return Mask(self._handle.both(expect(other, Mask)._handle))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self._handle.either(expect(other, Mask)._handle))

    def __xor__(self, other: Mask) -> Mask:
        return Mask(self._handle.differs(expect(other, Mask)._handle))

    def __invert__(self) -> Mask:
        return Mask(self._handle.invert())

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a Mask differs from core to core; use `with epu.when(mask):` or `mask.any()`, "
            "and & | ~ for and, or and not"
        )

    def any(self) -> bool:
        """Whether it is true in any active core, for Python code to branch on."""
        return self._handle.any()

    def select(self, yes: Operand, no: Operand, dtype: Type = np.int32) -> Var:
        """``yes`` where it is true, and ``no`` elsewhere. ``dtype`` serves if both are numbers."""
        values = [value for value in (yes, no) if isinstance(value, Var)]
        of = values[0]._element if values else element(dtype)
        return Var(self._handle.select(operand(yes, of), operand(no, of), of.code), of)

    def __str__(self) -> str:
        return str(self._handle)

    def __repr__(self) -> str:
        return f"<Mask>\n{self}"
