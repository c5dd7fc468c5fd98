"""The cores, as a task sees them."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._native import Fp64
from .._support import as_bytes, convert, from_bytes
from ..errors import InputError
from .memory import Buffer, End, descriptor, element_type, width
from .registers import Operand, Register, constant, form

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

    _handle: _native.Ticket


@dataclass(frozen=True, repr=False)
class Mutex:
    """A hardware mutex, granted in the order asked. It lasts for one run."""

    _handle: _native.Mutex


@dataclass(frozen=True, repr=False)
class Mailbox:
    """A bounded queue of messages between any cores. It lasts for one run."""

    _handle: _native.Mailbox
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Task(Generic[Result]):
    """A task that has been started. `Leon.join` gives its result."""

    _handle: _native.Task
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
        self._processor = _native.Processor(self)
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

    def start(self, source: End, target: End, *linked: tuple[End, End]) -> Ticket:
        """Hand a transfer to the DMA engines, and go on. ``linked`` are further descriptors.

        All of the source moves; a target that is a plain buffer may be longer.
        """
        pairs = [(source, target), *linked]
        return Ticket(self._processor.start([descriptor(*ends) for ends in pairs]))

    async def wait(self, ticket: Ticket) -> None:
        """Wait until a transfer has ended."""
        self._processor.await_transfer(_expect(ticket, Ticket)._handle)
        await _suspend()

    async def copy(self, source: End, target: End) -> None:
        """Start a transfer and wait for it."""
        await self.wait(self.start(source, target))

    async def lock(self, mutex: Mutex) -> None:
        """Wait until this core holds ``mutex``."""
        self._processor.await_lock(_expect(mutex, Mutex)._handle)
        await _suspend()

    def unlock(self, mutex: Mutex) -> None:
        """Release ``mutex``, which this core must hold."""
        self._processor.unlock(_expect(mutex, Mutex)._handle)

    async def send(self, mailbox: Mailbox, message: ArrayLike) -> None:
        """Put ``message`` in a mailbox, waiting while it is full."""
        values = convert(message, _expect(mailbox, Mailbox).dtype)
        if values.shape != mailbox.shape:
            raise InputError(f"this mailbox takes the shape {mailbox.shape}, not {values.shape}")
        self._processor.await_send(mailbox._handle, as_bytes(values))
        await _suspend()

    async def receive(self, mailbox: Mailbox) -> Any:
        """Take the oldest message from a mailbox, waiting while it is empty."""
        self._processor.await_receive(_expect(mailbox, Mailbox)._handle)
        values = from_bytes(await _suspend(), mailbox.dtype)
        return values[: mailbox.shape[0]] if mailbox.shape else values[0].item()

    async def until(self, flag: Buffer, index: int, is_set: Callable[[Any], object] = bool) -> Any:
        """Poll one element until ``is_set`` accepts it, and return it.

        To the checker, all that the flag's writer did first then comes before.
        """
        if not callable(is_set):
            raise TypeError(f"is_set must be callable, not {type(is_set).__name__}")
        self._polled = _expect(flag, Buffer).dtype, is_set
        self._processor.await_flag(flag._handle, flag.dtype.itemsize, index)
        await _suspend()
        return self._seen

    def _accepts(self, element: bytes) -> object:
        """Whether a look at the flag ends `until`. The extension calls this."""
        dtype, is_set = self._polled
        self._seen = np.frombuffer(element, dtype).item()
        return is_set(self._seen)

    async def pause(self, cycles: int = 1) -> None:
        """Spend cycles, and let the other cores catch up."""
        self._processor.await_pause(cycles)
        await _suspend()

    async def now(self) -> int:
        """The chip's cycle count, once this core's work so far has been done."""
        self._processor.await_now()
        return int(await _suspend())

    def loop_back(self) -> None:
        """Account for the end of one turn of a compiled loop: increment, compare and branch."""
        self._processor.loop_back()

    def integer_ops(self, count: int) -> None:
        """Account for independent integer operations, such as index arithmetic done in Python."""
        self._processor.integer_ops(count)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.index}>"


class Shave(Processor):
    """A VLIW core with 128-bit vectors, which works on CMX, and stalls for any access to DDR.

    A plain ``for`` stands for a hardware loop, and costs nothing.
    """

    @functools.cached_property
    def _core(self) -> _native.Shave:
        return _native.Shave(self)

    @property
    def free_bytes(self) -> int:
        """The bytes that `alloc` can still give."""
        return self._core.free_bytes()

    def alloc(self, length: int, dtype: DTypeLike = np.float32) -> Buffer:
        """Zeroed elements in this SHAVE's slice of CMX, until the task ends."""
        dtype = element_type(dtype)
        return Buffer(self._run.chip, self._core.alloc(length, width(dtype)), dtype, length)

    def constant(
        self, values: ArrayLike, dtype: DTypeLike = np.float32, lanes: int | None = None
    ) -> Register:
        """A register of these lanes, or of one number in all that fit. Constants are free."""
        return constant(self, values, form(dtype, np.size(values) if np.ndim(values) else lanes))

    def load(self, buffer: Buffer, index: int, lanes: int | None = None) -> Register:
        """``lanes`` elements from ``index`` on; by default, 128 bits of them."""
        of = form(_expect(buffer, Buffer).dtype, lanes)
        return Register(self, self._core.load(of.code, buffer._handle, index), of)

    def store(self, buffer: Buffer, index: int, value: Operand) -> None:
        """Store the lanes of ``value`` from ``index`` on. A number is one lane."""
        dtype = _expect(buffer, Buffer).dtype
        if not isinstance(value, Register):
            value = self.constant(value, dtype, 1)
        if value.dtype != dtype:
            raise TypeError(f"the buffer holds {dtype}, not {value.dtype}; `convert` the register")
        if value._shave is not self:
            raise InputError("the register is another task's; pass data through CMX or a mailbox")
        self._core.store(value._form.code, buffer._handle, index, value._handle)


def _fp64(name: str, code: Fp64, meaning: str) -> Callable[..., float]:
    def operation(self: Leon, /, *operands: float) -> float:
        if len(operands) != (count := 2 if " b" in meaning else 1):
            raise TypeError(f"{name} takes {count} number{'s' * (count - 1)}, not {len(operands)}")
        return self._core.fp64(code, float(operands[0]), float(operands[-1]))

    operation.__name__, operation.__doc__ = name, f"{meaning}, with the time that it takes."
    return operation


class Leon(Processor):
    """The control core. It starts tasks, reaches both CMX and DDR, and alone has fp64."""

    add = _fp64("add", Fp64.ADD, "``a + b``")
    sub = _fp64("sub", Fp64.SUB, "``a - b``")
    mul = _fp64("mul", Fp64.MUL, "``a * b``")
    div = _fp64("div", Fp64.DIV, "``a / b``")
    max = _fp64("max", Fp64.MAX, "``max(a, b)``")
    sqrt = _fp64("sqrt", Fp64.SQRT, "The square root")
    abs = _fp64("abs", Fp64.ABS, "The magnitude")
    narrow = _fp64("narrow", Fp64.NARROW, "An fp64 number as fp32")
    widen = _fp64("widen", Fp64.WIDEN, "An fp32 number as fp64")

    @functools.cached_property
    def _core(self) -> _native.Leon:
        return _native.Leon(self)

    @property
    def leon_count(self) -> int:
        """The number of LEONs on the chip."""
        return self._core.count()

    def spawn(self, shave: int, body: Body[Result], *arguments: Any) -> Task[Result]:
        """Start ``body(core, *arguments)`` on a SHAVE, after any task that is there already."""
        return self._spawn(Shave(self._run, shave, body, arguments))

    def spawn_leon(self, leon: int, body: Body[Result], *arguments: Any) -> Task[Result]:
        """As `spawn`, on another LEON. The program itself runs on LEON 0."""
        return self._spawn(Leon(self._run, leon, body, arguments))

    def _spawn(self, core: Processor) -> Task[Any]:
        return Task(self._core.spawn(isinstance(core, Shave), core.index, core), core)

    async def join(self, task: Task[Result]) -> Result:
        """Wait for a task to end, and return its result. A run also waits for those not joined."""
        self._core.await_task(_expect(task, Task)._handle)
        await _suspend()
        result: Result = task._core._result
        return result

    def mutex(self) -> Mutex:
        """Claim one of the chip's mutexes."""
        return Mutex(self._core.mutex())

    def mailbox(self, dtype: DTypeLike = np.int32, length: int | None = None) -> Mailbox:
        """An empty mailbox for single numbers, or for arrays of ``length``, of 16 bytes at most."""
        dtype = element_type(dtype)
        if length is not None and length not in range(1, 16 // dtype.itemsize + 1):
            raise InputError(f"a message has 1 to 16 bytes, so not {length} of {dtype}")
        return Mailbox(self._core.mailbox(), dtype, () if length is None else (int(length),))

    def load(self, buffer: Buffer, index: int) -> Any:
        """One element from CMX or DDR, as a Python number."""
        dtype = _expect(buffer, Buffer).dtype
        return from_bytes(self._core.load(buffer._handle, index, width(dtype)), dtype).item()

    def store(self, buffer: Buffer, index: int, value: float) -> None:
        """Store one element in CMX or DDR."""
        dtype = _expect(buffer, Buffer).dtype
        stored = as_bytes(convert(value, dtype).reshape(()))
        self._core.store(buffer._handle, index, width(dtype), stored)
