"""The cores, as a task sees them."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._support import as_bytes, caller, convert, from_bytes
from ..errors import InputError
from .memory import Buffer, End, descriptor, element_type, width
from .registers import Form, Operand, Register, constant, form

Result = TypeVar("Result")
Kind = TypeVar("Kind")
Body: TypeAlias = Callable[..., Coroutine[Any, Any, Result] | Result]

_TO_THE_CHIP = object()


@types.coroutine
def _suspend() -> Generator[object, Any, Any]:
    return (yield _TO_THE_CHIP)


def _expect(thing: object, kind: type[Kind]) -> Kind:
    if not isinstance(thing, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(thing).__name__}")
    return thing


@dataclass(frozen=True, repr=False)
class Ticket:
    """A transfer under way. Its data has moved only once `Processor.wait` has returned."""

    _handle: _native.Handle


@dataclass(frozen=True, repr=False)
class Mutex:
    """A hardware mutex, granted in the order asked. It lasts for one run."""

    _handle: _native.Handle


@dataclass(frozen=True, repr=False)
class Mailbox:
    """A bounded queue of messages between any cores. It lasts for one run."""

    _handle: _native.Handle
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Task(Generic[Result]):
    """A task that has been started. `Leon.join` gives its result."""

    _handle: _native.Handle
    _core: Processor


@dataclass(frozen=True)
class _Run:
    """What the tasks of one run share."""

    chip: _native.Myriad
    shave_count: int
    tasks: list[Processor]


class Processor:
    """What a `Leon` and a `Shave` have in common: DMA and synchronisation.

    A task sees what other cores have written only after it awaits one of these.
    """

    def __init__(self, run: _Run, index: int, body: Body[Any], arguments: tuple[Any, ...]) -> None:
        if not callable(body):
            if inspect.iscoroutine(body):
                body.close()
            raise TypeError("a task is a function that takes its core; pass it without calling it")
        self.index = index
        """Which LEON or SHAVE this is, from 0."""
        self.shave_count = run.shave_count
        """The number of SHAVEs on the chip."""
        self._run, self._body, self._arguments = run, body, arguments
        self._coroutine: Coroutine[Any, Any, Any] | None = None
        self._result: Any = None
        run.tasks.append(self)

    def _step(self, reply: object) -> bool:
        """Run the task to its next wait, and say whether it has ended. The extension calls this."""
        if self._coroutine is None:
            self._result = self._body(self, *self._arguments)
            if not inspect.iscoroutine(self._result):
                return True
            self._coroutine = self._result
        try:
            awaited = self._coroutine.send(reply)
            while awaited is not _TO_THE_CHIP:
                awaited = self._coroutine.throw(TypeError("a task can await only its own core"))
        except StopIteration as end:
            self._result = end.value
            return True
        return False

    def _call(self, operation: str, *arguments: object, of: Form | str = "u8") -> Any:
        element, lanes = (of, 1) if isinstance(of, str) else (of.code, of.lanes)
        return _native.task_call(self, operation, element, lanes, caller(), arguments)

    async def _wait(self, name: str, *arguments: object) -> Any:
        self._call(f"await.{name}", *arguments)
        return await _suspend()

    def start(self, source: End, target: End, *linked: tuple[End, End]) -> Ticket:
        """Hand a transfer to the DMA engines, and go on. ``linked`` are further descriptors.

        All of the source moves; a target that is a plain buffer may be longer.
        """
        pairs = [(source, target), *linked]
        return Ticket(self._call("any.start", *(descriptor(*ends) for ends in pairs)))

    async def wait(self, ticket: Ticket) -> None:
        """Wait until a transfer has ended."""
        await self._wait("transfer", _expect(ticket, Ticket)._handle)

    async def copy(self, source: End, target: End) -> None:
        """Start a transfer and wait for it."""
        await self.wait(self.start(source, target))

    async def lock(self, mutex: Mutex) -> None:
        """Wait until this core holds ``mutex``."""
        await self._wait("lock", _expect(mutex, Mutex)._handle)

    def unlock(self, mutex: Mutex) -> None:
        """Release ``mutex``, which this core must hold."""
        self._call("any.unlock", _expect(mutex, Mutex)._handle)

    async def send(self, mailbox: Mailbox, message: ArrayLike) -> None:
        """Put ``message`` in a mailbox, waiting while it is full."""
        values = convert(message, _expect(mailbox, Mailbox).dtype)
        if values.shape != mailbox.shape:
            raise InputError(f"this mailbox takes the shape {mailbox.shape}, not {values.shape}")
        await self._wait("send", mailbox._handle, as_bytes(values))

    async def receive(self, mailbox: Mailbox) -> Any:
        """Take the oldest message from a mailbox, waiting while it is empty."""
        message = await self._wait("receive", _expect(mailbox, Mailbox)._handle)
        values = from_bytes(message, mailbox.dtype)
        return values[: mailbox.shape[0]] if mailbox.shape else values[0].item()

    async def until(self, flag: Buffer, index: int, is_set: Callable[[Any], object] = bool) -> Any:
        """Poll one element until ``is_set`` accepts it, and return it.

        To the checker, all that the flag's writer did first then comes before.
        """
        if not callable(is_set):
            raise TypeError(f"is_set must be callable, not {type(is_set).__name__}")
        self._polled = _expect(flag, Buffer).dtype, is_set
        await self._wait("until", flag._part, flag.dtype.itemsize, index)
        return self._seen

    def _accepts(self, element: bytes) -> object:
        """Whether a look at the flag ends `until`. The extension calls this."""
        dtype, is_set = self._polled
        self._seen = np.frombuffer(element, dtype).item()
        return is_set(self._seen)

    async def pause(self, cycles: int = 1) -> None:
        """Spend cycles, and let the other cores catch up."""
        await self._wait("pause", cycles)

    async def now(self) -> int:
        """The chip's cycle count, once this core's work so far has been done."""
        return int(await self._wait("now"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.index}>"


class Shave(Processor):
    """A VLIW core with 128-bit vectors, which works on CMX, and stalls for any access to DDR.

    A plain ``for`` stands for a hardware loop, and costs nothing.
    """

    @property
    def free_bytes(self) -> int:
        """The bytes that `alloc` can still give."""
        return int(self._call("shave.free_bytes"))

    def alloc(self, length: int, dtype: DTypeLike = np.float32) -> Buffer:
        """Zeroed elements in this SHAVE's slice of CMX, until the task ends."""
        dtype = element_type(dtype)
        handle = self._call("shave.alloc", length, of=width(dtype))
        return Buffer(self._run.chip, handle, dtype, length)

    def constant(
        self, values: ArrayLike, dtype: DTypeLike = np.float32, lanes: int | None = None
    ) -> Register:
        """A register of these lanes, or of one number in all that fit. Constants are free."""
        return constant(self, values, form(dtype, np.size(values) if np.ndim(values) else lanes))

    def load(self, buffer: Buffer, index: int, lanes: int | None = None) -> Register:
        """``lanes`` elements from ``index`` on; by default, 128 bits of them."""
        of = form(_expect(buffer, Buffer).dtype, lanes)
        return Register(self, self._call("shave.load", buffer._part, index, of=of), of)

    def store(self, buffer: Buffer, index: int, value: Operand) -> None:
        """Store the lanes of ``value`` from ``index`` on. A number is one lane."""
        dtype = _expect(buffer, Buffer).dtype
        if not isinstance(value, Register):
            value = self.constant(value, dtype, 1)
        if value.dtype != dtype:
            raise TypeError(f"the buffer holds {dtype}, not {value.dtype}; `convert` the register")
        if value._shave is not self:
            raise InputError("the register is another task's; pass data through CMX or a mailbox")
        value._call("store", buffer._part, index)

    def loop_back(self) -> None:
        """Account for the end of one turn of a compiled loop: increment, compare and branch."""
        self._call("shave.loop_back")

    def integer_ops(self, count: int) -> None:
        """Account for independent integer operations, such as index arithmetic done in Python."""
        self._call("shave.integer_ops", count)


def _fp64(name: str, meaning: str) -> Callable[..., float]:
    def operation(self: Leon, /, *operands: float) -> float:
        if len(operands) != (count := 2 if " b" in meaning else 1):
            raise TypeError(f"{name} takes {count} number{'s' * (count - 1)}, not {len(operands)}")
        return float(self._call(f"leon.{name}", *map(float, operands)))

    operation.__name__, operation.__doc__ = name, f"{meaning}, with the time that it takes."
    return operation


class Leon(Processor):
    """The control core. It starts tasks, reaches both CMX and DDR, and alone has fp64."""

    add = _fp64("add", "``a + b``")
    sub = _fp64("sub", "``a - b``")
    mul = _fp64("mul", "``a * b``")
    div = _fp64("div", "``a / b``")
    max = _fp64("max", "``max(a, b)``")
    sqrt = _fp64("sqrt", "The square root")
    abs = _fp64("abs", "The magnitude")
    narrow = _fp64("narrow", "An fp64 number as fp32")
    widen = _fp64("widen", "An fp32 number as fp64")

    @property
    def leon_count(self) -> int:
        """The number of LEONs on the chip."""
        return int(self._call("leon.count"))

    def spawn(self, shave: int, body: Body[Result], *arguments: Any) -> Task[Result]:
        """Start ``body(core, *arguments)`` on a SHAVE, after any task that is there already."""
        return self._spawn(Shave(self._run, shave, body, arguments))

    def spawn_leon(self, leon: int, body: Body[Result], *arguments: Any) -> Task[Result]:
        """As `spawn`, on another LEON. The program itself runs on LEON 0."""
        return self._spawn(Leon(self._run, leon, body, arguments))

    def _spawn(self, core: Processor) -> Task[Any]:
        handle = _native.spawn_task(self, caller(), isinstance(core, Shave), core.index, core)
        return Task(handle, core)

    async def join(self, task: Task[Result]) -> Result:
        """Wait for a task to end, and return its result. A run also waits for those not joined."""
        await self._wait("task", _expect(task, Task)._handle)
        result: Result = task._core._result
        return result

    def mutex(self) -> Mutex:
        """Claim one of the chip's mutexes."""
        return Mutex(self._call("leon.mutex"))

    def mailbox(self, dtype: DTypeLike = np.int32, length: int | None = None) -> Mailbox:
        """An empty mailbox for single numbers, or for arrays of ``length``, of 16 bytes at most."""
        dtype = element_type(dtype)
        if length is not None and length not in range(1, 16 // dtype.itemsize + 1):
            raise InputError(f"a message has 1 to 16 bytes, so not {length} of {dtype}")
        return Mailbox(self._call("leon.mailbox"), dtype, () if length is None else (int(length),))

    def load(self, buffer: Buffer, index: int) -> Any:
        """One element from CMX or DDR, as a Python number."""
        dtype = _expect(buffer, Buffer).dtype
        value = self._call("leon.load", buffer._part, index, of=width(dtype))
        return from_bytes(value, dtype).item()

    def store(self, buffer: Buffer, index: int, value: float) -> None:
        """Store one element in CMX or DDR."""
        dtype = _expect(buffer, Buffer).dtype
        stored = as_bytes(convert(value, dtype).reshape(()))
        self._call("leon.store", buffer._part, index, stored, of=width(dtype))

    def integer_ops(self, count: int) -> None:
        """Account for integer operations, such as book-keeping done in Python."""
        self._call("leon.integer_ops", count)
