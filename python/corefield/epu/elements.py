"""The number types of the EPU, and the base of all that Python holds of a chip."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, SupportsFloat, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._support import convert, element_code
from ..errors import InputError


@dataclass(frozen=True)
class Fixed:
    """The type of 32-bit fixed-point numbers with this many bits after the point, from 0 to 31."""

    fraction_bits: int

    def __post_init__(self) -> None:
        if not 0 <= operator.index(self.fraction_bits) <= 31:
            raise InputError(f"a word has 0 to 31 fraction bits, not {self.fraction_bits}")

    def __str__(self) -> str:
        return f"Fixed({self.fraction_bits})"


Type: TypeAlias = DTypeLike | Fixed
Number: TypeAlias = SupportsIndex | SupportsFloat


class Element:
    """An element type, with what the extension needs to know of it. There is one for each type."""

    def __init__(self, dtype: np.dtype[Any] | Fixed) -> None:
        self.dtype = dtype
        self.point = dtype.fraction_bits if isinstance(dtype, Fixed) else None
        self.stored = np.dtype(np.int32) if isinstance(dtype, Fixed) else dtype
        self.code = element_code(self.stored.kind, self.stored.itemsize)
        self.least, self.most = int(np.iinfo(self.stored).min), int(np.iinfo(self.stored).max)

    def bits(self, number: Any) -> int:
        """The stored integer for a Python number."""
        if self.point is None:
            bits = operator.index(number)
        else:
            bits = round(float(convert(number, np.float64)) * (1 << self.point))
        if not self.least <= bits <= self.most:
            raise OverflowError(f"{number} does not fit in {self.dtype}")
        return bits

    def encode(self, values: ArrayLike) -> NDArray[Any]:
        """The stored integers for an array."""
        if self.point is None:
            return convert(values, self.stored)
        bits = np.rint(convert(values, np.float64) * (1 << self.point))
        if not np.all((self.least <= bits) & (bits <= self.most)):
            raise OverflowError(f"not every value fits in {self.dtype}")
        return np.asarray(bits, self.stored)

    def decode(self, stored: NDArray[Any]) -> NDArray[Any]:
        return stored if self.point is None else np.asarray(stored / (1 << self.point))


_known = functools.cache(Element)
_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32")


def element(dtype: Type) -> Element:
    if isinstance(dtype, Fixed):
        return _known(dtype)
    name = "int32" if dtype is int else np.dtype(dtype).name
    if name not in _INTEGERS:
        raise TypeError(f"the EPU has no {name}: its types are {', '.join(_INTEGERS)} and Fixed(n)")
    return _known(np.dtype(name))


INT32 = element(np.int32)
Handle = TypeVar("Handle")


class Held(Generic[Handle]):
    """Something in a chip's registers or memory, which is freed when this object is."""

    __slots__ = ("_element", "_handle")
    # NumPy's scalars then leave mixed arithmetic to our operators.
    __array_ufunc__ = None

    def __init__(self, handle: Handle, of: Element = INT32) -> None:
        self._handle, self._element = handle, of

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is part of a chip, and cannot be copied this way")


Kind = TypeVar("Kind", bound=Held[Any])


def expect(thing: object, kind: type[Kind], of: Element | None = None) -> Kind:
    """``thing``, if it is of this class and element type."""
    if not isinstance(thing, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(thing).__name__}")
    if of is not None and thing._element is not of:
        raise TypeError(
            f"expected {of.dtype}, not {thing._element.dtype}; "
            "`widen`, `cast` and `saturate` change a value's type"
        )
    return thing
