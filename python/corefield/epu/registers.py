"""What the register files hold besides single values."""

from __future__ import annotations

from .. import _native
from .elements import Held, expect
from .values import Operand, Rounding, Var, integer, operand


class Patches(Held[_native.Patches]):
    """A run of elements in each core, packed for `Epu.mac`. `Epu.fetch_patches` makes it."""

    __slots__ = ()


class Accumulator(Held[_native.Accumulator]):
    """A wrapping sum in every core, to which only active cores add. `Epu.accumulator` makes it."""

    __slots__ = ()

    def mac(self, a: Var, b: Operand) -> None:
        """Add ``a * b``, of the stored integers. Factors of 8 or 16 bits use the MAC units."""
        self._handle.mac(expect(a, Var)._handle, operand(b, a._element))

    def add(self, value: Operand | Patches) -> None:
        """Add a value, or the sum of each core's patch."""
        if isinstance(value, Patches):
            self._handle.add_patches(value._handle)
        else:
            self._handle.add(integer(value))

    def mul_shift(self, multiplier: Operand, shift: Operand, rounding: Rounding = "half-up") -> Var:
        """``self * multiplier / 2**shift``, rounded once and saturated to 32 bits."""
        return Var(self._handle.mul_shift(integer(multiplier), integer(shift), rounding))

    def into_low(self) -> Var:
        """The low 32 bits. This is free, and uses the accumulator up."""
        return Var(self._handle.take_low())

    def into_words(self) -> tuple[Var, Var]:
        """The low 32 bits and the high. This uses the accumulator up."""
        low, high = self._handle.take_words()
        return Var(low), Var(high)


class Table(Held[_native.Table]):
    """A look-up table, of which every core holds a copy. `Epu.table` makes it."""

    __slots__ = ()
    # Indices are clamped, so iterating by them would never end.
    __iter__ = None

    def __getitem__(self, index: Var) -> Var:
        """The entry at each core's ``index``, which is clamped to the table."""
        return Var(self._handle.lookup(expect(index, Var)._handle), self._element)


class LocalArray(Held[_native.LocalArray]):
    """An array of which every core holds and indexes its own. `Epu.local_array` makes it."""

    __slots__ = ()
    __iter__ = None

    def __getitem__(self, index: Operand) -> Var:
        return Var(self._handle.get(integer(index)), self._element)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self._handle.set(integer(index), operand(value, self._element))
