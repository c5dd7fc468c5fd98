"""The Movidius Myriad. `run` runs a C program on it, and `Kernel` an OpenCL C kernel.

The rest is for kernels that are written as Python coroutines. Such a program is an ``async def``
that runs on a `Leon` and starts tasks on `Shave`s. Only what goes through a core or a `Register`
takes simulated time, and it issues in the order written. The names and the costs are those of the
Rust interface.
"""

from .chip import Myriad
from .compiled import Completed, Kernel, listing, run
from .cores import Leon, Mailbox, Mutex, Processor, Shave, Task, Ticket
from .memory import Buffer, Rows, Sink, Source
from .registers import Mask, Register

__all__ = [
    "Buffer",
    "Completed",
    "Kernel",
    "Leon",
    "Mailbox",
    "Mask",
    "Mutex",
    "Myriad",
    "Processor",
    "Register",
    "Rows",
    "Shave",
    "Sink",
    "Source",
    "Task",
    "Ticket",
    "listing",
    "run",
]
