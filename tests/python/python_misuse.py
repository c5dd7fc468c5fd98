"""Calls the chips' methods at random, with arguments good and bad: `python_misuse.py SEED ROUNDS`.

Whatever a call returns becomes an argument of later ones. Any ordinary exception is in order. A
Rust panic is not one, so it ends this program, as a crash does. It prints how many calls worked.
"""

import inspect
import random
import resource
import sys
import warnings

import numpy as np
from corefield import Fault, epiphany, epu, myriad

SMALL = [0, 1, 1, 2, 3, 4, 8, 16, 64]
EXTREME = [-1, 31, 32, 255, 65536, 2**31 - 1, -(2**31), 2**32 - 1, 2**32, 2**63, -(2**64)]
WORDS = [
    "north",
    "east",
    "mirror",
    "replicate",
    "floor",
    "sum",
    "median",
    "r0",
    "pc",
    "dma0config",
    "resetcore",
    "x",
]
TYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.float16, np.float32, np.float64]
OPERATORS = ["add", "sub", "mul", "truediv", "mod", "and", "or", "xor", "lshift", "rshift"]
SPECIAL = [f"__{side}{name}__" for name in OPERATORS for side in ("", "r", "i")]
SPECIAL += [
    f"__{name}__"
    for name in ["lt", "gt", "eq", "neg", "invert", "abs", "getitem", "setitem", "str"]
]


class Abuser:
    def __init__(self, seed):
        self.random, self.worked = random.Random(seed), 0

    def number(self):
        return self.random.choice(SMALL if self.random.random() < 0.9 else EXTREME)

    def argument(self, wanted, things):
        """Mostly something that the annotation allows."""
        choose, number = self.random.choice, self.number
        numbers = lambda count: tuple(number() for _ in range(count))
        makers = {
            "int": number,
            "Number": number,
            "Operand": lambda: choose([number(), *things[-8:]]),
            "float": lambda: choose([0.5, -1e300, float("nan"), float("inf")]),
            "Shape": lambda: numbers(choose(range(5))),
            "Pair": lambda: numbers(2),
            "Type": lambda: choose([*TYPES, epu.Fixed(0), epu.Fixed(31)]),
            "ArrayLike": lambda: np.ones(self.random.choices(SMALL, k=2), choose(TYPES)),
            "Tile": lambda: epu.Tile(0, 0, *numbers(2)),
            "Run": lambda: epu.Run(*numbers(choose([2, 2, 5]))),
            "Window": lambda: epu.Window(*numbers(choose([1, 1, 5]))),
            "Index": lambda: slice(*numbers(choose([2, 3]))),
            "slice": lambda: slice(*numbers(2)),
            "Iterable": lambda: self.random.choices(things, k=2),
            "Sequence": lambda: numbers(2),
            "End": lambda: choose(things),
            "Body": lambda: self.task,
            "Callable": lambda: bool,
            "str": lambda: choose(WORDS),
            "Side": lambda: choose(WORDS),
            "None": lambda: None,
        }
        fitting = [make for name, make in makers.items() if name in wanted]
        fitting += [lambda it=it: it for it in things if type(it).__name__ in wanted]
        return choose(fitting if fitting and self.random.random() < 0.95 else [*makers.values()])()

    def call(self, things):
        target = self.random.choice(things[:1] * len(things) + things)
        names = [name for name in dir(type(target)) if name[0] != "_" or name in SPECIAL]
        method = getattr(target, self.random.choice(names))
        if not callable(method):
            return method
        positional, named = [], {}
        for name, parameter in inspect.signature(method).parameters.items():
            if parameter.default is parameter.empty:
                positional.append(self.argument(str(parameter.annotation), things))
            elif self.random.random() < 0.4:
                named[name] = self.argument(str(parameter.annotation), things)
        return method(*positional, **named)

    async def abuse(self, things, calls):
        for _ in range(calls):
            try:
                result = self.call(things)
                if inspect.iscoroutine(result):
                    result = await result
                if hasattr(result, "__enter__"):
                    getattr(result, self.random.choice(["__enter__", "__exit__"]))()
            except Exception as error:  # noqa: BLE001
                if getattr(error, "kind", None):
                    return
                continue
            self.worked += 1
            if type(result).__module__.split(".")[:2] == type(things[0]).__module__.split(".")[:2]:
                things.append(result)

    def task(self, core, *_):
        return self.abuse([core, *self.shared], 60 if isinstance(core, myriad.Shave) else 25)

    def round(self):
        options = {name: self.random.random() < 0.3 for name in ("check", "profile")}
        options["max_cycles"] = 10**6
        chip = epu.Epu("q8", cycles_only=self.random.random() < 0.1, **options)
        things = [chip, chip.row(), chip.accumulator()]
        things += [chip.load(np.ones((2, 9, 9), kind)) for kind in (np.uint8, np.int32)]
        board = epiphany.Board(**options)
        board.load(epiphany.Program.assemble("x: b x"))
        for subjects, calls in (things, 150), ([board, board[0, 0], board[0, 1].registers], 20):
            try:
                self.abuse(subjects, calls).send(None)
            except StopIteration:
                subjects[0].record()

        chip = myriad.Myriad(**options)
        self.shared = [chip.cmx(0, 64, self.random.choice(TYPES)) for _ in range(3)]
        self.shared += [chip.zeros(64), chip.source(np.ones(9, np.float32)), chip.sink()]
        for main in self.task, lambda leon: leon.spawn(0, self.task):
            try:
                chip.run(main)
            except Fault:
                chip.record()


if __name__ == "__main__":
    # Extreme sizes must fail to allocate, and not fill the machine.
    with open("/proc/self/statm") as status:
        limit = int(status.read().split()[0]) * resource.getpagesize() + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    warnings.simplefilter("ignore")
    abuser = Abuser(int(sys.argv[1]))
    for _ in range(int(sys.argv[2])):
        abuser.round()
    print(abuser.worked)
