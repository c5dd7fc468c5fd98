"""Kernels for the quadric EPU, written with Python's operators.

A `Var` is one value in every core, and each operator is one instruction for the whole array. The
names and the costs are those of the Rust interface. A fault raises at the line that caused it.
"""

from .chip import Epu
from .elements import Fixed
from .flows import Run, Tile, Window
from .registers import Accumulator, LocalArray, Patches, Table
from .tensors import Tensor
from .values import Mask, Neighbours, Var

__all__ = [
    "Accumulator",
    "Epu",
    "Fixed",
    "LocalArray",
    "Mask",
    "Neighbours",
    "Patches",
    "Run",
    "Table",
    "Tensor",
    "Tile",
    "Var",
    "Window",
]
