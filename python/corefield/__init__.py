"""A fast, deterministic simulator and SDK for many-core chips with scratchpads and DMA."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import VERSION

__version__: str = VERSION

# Names load on first use, so that the command line starts without NumPy.
_HOMES = {"sweeps": ["SweepError", "SweepResults", "sweep"]}

if not TYPE_CHECKING:

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f".{home}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
