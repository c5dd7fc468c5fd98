"""A fast, deterministic simulator and SDK for many-core chips with scratchpads and DMA.

`solve` and `cho_factor` solve positive definite systems, `Network` runs ONNX models, `generate`
runs a language model, and `sweep` runs a workload over a grid of machines. `corefield.epiphany`,
`corefield.epu` and `corefield.myriad` program the chips. Every run gives a `Record`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import VERSION

if TYPE_CHECKING:
    from . import epiphany, epu, errors, myriad
    from ._support import RunOptions
    from .errors import (
        AccuracyError,
        CheckError,
        CorefieldWarning,
        CycleLimit,
        Deadlock,
        Error,
        Fault,
        InputError,
        LinAlgError,
        LinAlgWarning,
        MachineError,
        NotPositiveDefinite,
        ProgramError,
        SweepError,
    )
    from .generation import Generation, generate
    from .network import Inference, Inferences, Network
    from .records import Finding, Record, frame
    from .solver import Cholesky, cho_factor, cho_solve, solve
    from .sweeps import SweepResults, sweep

__version__: str = VERSION
__all__ = [
    "AccuracyError",
    "CheckError",
    "Cholesky",
    "CorefieldWarning",
    "CycleLimit",
    "Deadlock",
    "Error",
    "Fault",
    "Finding",
    "Generation",
    "Inference",
    "Inferences",
    "InputError",
    "LinAlgError",
    "LinAlgWarning",
    "MachineError",
    "Network",
    "NotPositiveDefinite",
    "ProgramError",
    "Record",
    "RunOptions",
    "SweepError",
    "SweepResults",
    "cho_factor",
    "cho_solve",
    "epiphany",
    "epu",
    "errors",
    "frame",
    "generate",
    "myriad",
    "solve",
    "sweep",
]

# Names load on first use, so that the command line starts without NumPy.
if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name in ("epiphany", "epu", "errors", "myriad"):
            return import_module(f".{name}", __name__)
        homes = "errors", "_support", "records", "solver", "network", "generation", "sweeps"
        modules = (vars(import_module(f".{home}", __name__)) for home in homes)
        globals()[name] = next(module[name] for module in modules if name in module)
        return globals()[name]

    def __dir__():
        return [*__all__, "__version__"]
