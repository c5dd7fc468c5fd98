"""What the register files hold besides single values."""

from __future__ import annotations

from .elements import Held, call, expect
from .values import Operand, Rounding, Var, integer, operand


class Patches(Held):
    """A run of elements in each core, packed for `Epu.mac`. `Epu.fetch_patches` makes it."""

    __slots__ = ()


class Accumulator(Held):
    """A wrapping sum in every core, to which only active cores add. `Epu.accumulator` makes it."""

    __slots__ = ()

    def mac(self, a: Var, b: Operand) -> None:
        """Add ``a * b``, of the stored integers. Factors of 8 or 16 bits use the MAC units."""
        of = expect(a, Var)._element
        call(self._chip, "value.mac", of, self._handle, a._handle, operand(b, of))

    def add(self, value: Operand | Patches) -> None:
        """Add a value, or the sum of each core's patch."""
        if isinstance(value, Patches):
            value._call("patch.add", self._handle, value._handle)
        else:
            self._call("sum.add", self._handle, integer(value))

    def mul_shift(self, multiplier: Operand, shift: Operand, rounding: Rounding = "half-up") -> Var:
        """``self * multiplier / 2**shift``, rounded once and saturated to 32 bits."""
        arguments = self._handle, integer(multiplier), integer(shift), rounding
        return Var(self._chip, self._call("sum.mul_shift", *arguments))

    def into_low(self) -> Var:
        """The low 32 bits. This is free, and uses the accumulator up."""
        return Var(self._chip, self._call("sum.into_low", self._handle))

    def into_words(self) -> tuple[Var, Var]:
        """The low 32 bits and the high. This uses the accumulator up."""
        low, high = self._call("sum.into_words", self._handle)
        return Var(self._chip, low), Var(self._chip, high)


class Table(Held):
    """A look-up table, of which every core holds a copy. `Epu.table` makes it."""

    __slots__ = ()
    # Indices are clamped, so iterating by them would never end.
    __iter__ = None

    def __getitem__(self, index: Var) -> Var:
        """The entry at each core's ``index``, which is clamped to the table."""
        handle = self._call("value.lookup", self._handle, expect(index, Var)._handle)
        return Var(self._chip, handle, self._element)


class LocalArray(Held):
    """An array of which every core holds and indexes its own. `Epu.local_array` makes it."""

    __slots__ = ()
    __iter__ = None

    def __getitem__(self, index: Operand) -> Var:
        return Var(self._chip, self._call("value.get", self._handle, integer(index)), self._element)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self._call("value.set", self._handle, integer(index), operand(value, self._element))
