"""Random kernels with barriers, against Python generators that each run one work item."""

import os
import random

import numpy as np
import pytest
from corefield.myriad import Kernel

SEEDS = range(int(os.environ.get("COREFIELD_SEEDS", "12")))
SHARED, OWN = ["u0", "u1", "u2"], ["v0", "v1", "v2", "v3"]


class Writer:
    """Writes one program in both languages. The `u` are the same for all of a group's items."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0
        self.c, self.python = [], []

    def line(self, depth, c, python):
        self.c.append(c)
        self.python.append("    " * depth + python)

    def expression(self, names, size=2):
        if size == 0:
            return self.random.choice([*names, str(self.random.randrange(1, 99))])
        left, right = (
            self.expression(names, size - 1),
            self.expression(names, self.random.randrange(size)),
        )
        return f"((u({left}) {self.random.choice('+-*^+')} {right}) & 65535)"

    def block(self, depth, is_uniform):
        for _ in range(self.random.randint(2, 5) if depth < 3 else 1):
            self.statement(depth, is_uniform)

    def statement(self, depth, is_uniform):
        shared, pick = [*SHARED, "group", "count"], self.random.choice
        everything = [*shared, *OWN, *OWN, "item", "x", "y"]
        value, kinds = self.expression(everything), ["own", "own", "store", "load"]
        kinds += ["shared", "swap", "swap", "helper", "broadcast"] * is_uniform + ["if", "for"] * (
            depth < 4
        )
        match pick(kinds), pick(OWN), f"{self.expression(everything, 1)} % 4":
            case "own", name, _:
                self.line(depth, f"{name} = {value};", f"{name} = {value}")
            case "store", _, index:
                self.line(depth, f"table[{index}] = {value};", f"table[{index}] = {value}")
            case "load", name, index:
                self.line(depth, f"{name} = table[{index}];", f"{name} = table[{index}]")
            case "shared", _, _:
                assignment = f"{pick(SHARED)} = {self.expression(shared)}"
                self.line(depth, f"{assignment};", assignment)
            case "helper", name, _:
                self.line(
                    depth, f"{name} = reverse(slots, {value});", f"slots[item] = {value}; yield"
                )
                self.line(depth, "", f"{name} = slots[count - 1 - item]; yield")
            case ("swap" | "broadcast") as kind, name, _:
                name, names = (name, everything) if kind == "swap" else (pick(SHARED), shared)
                for step in (
                    f"slots[item] = {value}",
                    f"{name} = slots[{self.expression(names, 1)} % count]",
                ):
                    self.line(depth, f"{step}; barrier(CLK_LOCAL_MEM_FENCE);", f"{step}; yield")
            case kind, _, _:
                is_uniform &= self.random.random() < 0.7
                number = f"{self.expression(shared if is_uniform else everything, 1)} % 3"
                if kind == "if":
                    self.line(depth, f"if ({number}) {{", f"if {number}:")
                    self.block(depth + 1, is_uniform)
                    self.line(depth, "} else {", "else:")
                else:
                    self.loops += 1
                    turn = f"i{self.loops}"
                    self.line(
                        depth,
                        f"for (uint {turn} = {number} + 1; {turn}--;) {{",
                        f"for _ in range({number} + 1):",
                    )
                self.block(depth + 1, is_uniform)
                self.line(depth, "}", "")


C = """#define u (uint)
#define ITEM ((get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0))
#define COUNT (get_local_size(0) * get_local_size(1) * get_local_size(2))
__attribute__((noinline)) uint reverse(local uint *slots, uint value) {
    slots[ITEM] = value; barrier(CLK_LOCAL_MEM_FENCE);
    value = slots[COUNT - 1 - ITEM]; barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}
kernel void random(global uint *out, local uint *slots, uint u0) {
    uint item = ITEM, count = COUNT, x = get_local_id(0), y = get_local_id(1), group = get_group_id(0);
    uint u1 = 3, u2 = group, v0 = item, v1 = x, v2 = 7, v3 = y, table[4] = {1, 2, 3, item};
    BODY
    vstore8((uint8)(u0, u1, u2, v0, v1, v2, v3, table[v0 % 4]), group * count + item, out);
}"""
PYTHON = """def item_of(out, slots, u0, item, count, x, y, group, u=int):
    u1, u2, v0, v1, v2, v3, table = 3, group, item, x, 7, y, [1, 2, 3, item]
BODY
    out[group, item] = u0, u1, u2, v0, v1, v2, v3, table[v0 % 4]
    yield
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_gives_what_its_items_give_in_step(seed, tmp_path):
    writer = Writer(seed)
    writer.block(1, is_uniform=True)
    writer.block(1, is_uniform=True)
    (tmp_path / "k.cl").write_text(C.replace("BODY", "\n".join(writer.c)))
    kernel, scope = Kernel(tmp_path / "k.cl", cflags="-w"), {}
    exec(PYTHON.replace("BODY", "\n".join(writer.python)), scope)  # noqa: S102
    for x, y, z in (1, 1, 1), (5, 1, 1), (3, 2, 2):
        count = x * y * z
        out, expected = np.zeros((2, 3, count, 8), np.uint32)
        for group in range(3):
            slots = [0] * count
            positions = [(at, count, at % x, at // x % y, group) for at in range(count)]
            for _ in zip(
                *(scope["item_of"](expected, slots, seed, *it) for it in positions), strict=True
            ):
                pass
        kernel.run([out, 4 * count, seed], (3 * x, y, z), (x, y, z), shaves=2)
        np.testing.assert_array_equal(out, expected)
