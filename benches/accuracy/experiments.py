"""Published measurements of Epiphany silicon, each with the program that re-creates it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import mean

from rig import Rig

CLOCK_HZ = 600e6
MIB = 1 << 20


@dataclass(frozen=True)
class Row:
    """One figure. `fitted` names what was adjusted to it; `limit` marks a bound, not a value."""

    name: str
    grade: str
    what: str
    published: float
    simulated: float
    fitted: str = ""
    limit: bool = False

    @property
    def error(self) -> float:
        """Relative to the published figure. A bound is met or missed, and zero must be exact."""
        if self.limit:
            return max(0.0, self.simulated / self.published - 1)
        if self.published == 0:
            return float(self.simulated != 0)
        return self.simulated / self.published - 1


def hops(one: int, other: int) -> int:
    return abs(one // 4 - other // 4) + abs(one % 4 - other % 4)


def loops(rig: Rig) -> Iterator[Row]:
    hardware, branching, few, many = rig.run(rig.build("loops", "-O2"))
    yield Row("P1", "A", "Saved by a hardware loop, a turn", 5, (branching - hardware) / 512)
    yield Row("P2", "A", "FFT butterfly, a turn", 18, (many - few) / 512)


def events(rig: Rig) -> Iterator[Row]:
    flags = "-O3 -mlong-calls -mfp-mode=round-nearest -ffp-contract=fast -funroll-loops"
    *counts, idle = rig.run(rig.build("events", flags, "legacy"))
    published = [
        ("clock", 565000, ""),
        ("idle", 0, ""),
        ("integer instructions", 752, ""),
        ("FPU instructions", 512, ""),
        ("dual issues", 184, ""),
        ("E1 stalls", 1904, "what the event counts"),
        ("RA stalls", 126500, "what the event counts"),
        ("external fetch stalls", 510000, "prefetch"),
        ("external load stalls", 120500, ""),
    ]
    for (event, value, fitted), count in zip(published, counts, strict=True):
        what = f"Filter in external memory: {event}"
        yield Row("P3", "B", what, value, count, fitted)
    yield Row("P4", "C", "Idle after three calls in external memory", 86300, idle, "prefetch")


def read_latency(rig: Rig) -> Iterator[Row]:
    times = rig.run(rig.build("read_latency", "-O0", "fast"), cores="all")
    loads = [(hops(pair // 16, pair % 16), time / 10) for pair, time in enumerate(times)]
    by_hops = [mean(time for way, time in loads if way == count) for count in range(7)]
    yield Row("L1", "A", "Remote load, each hop", 3, (by_hops[6] - by_hops[0]) / 6)
    yield Row("L1", "B", "Remote load, no hops", 18, by_hops[0], "`mesh.read_latency`")


def ping_pong(rig: Rig) -> Iterator[Row]:
    program = rig.build("ping_pong", "-O0", "fast")
    published = {1: 14.5, 4: 14.58, 2: 15.895, 8: 15.85, 3: 17.2, 9: 17.29, 12: 17.47}
    published |= {7: 19, 13: 19.095, 14: 20.045}
    for core, value in published.items():
        timer, total = rig.run(program, str(core), cores="all")
        first = core == 1
        if first:
            yield Row("L2", "B", "The timer calls", 89, timer, "`pipeline.special_read_stall`")
        what = f"Half a round trip to core {core}"
        yield Row("L2", "B", what, value, (total / 100 - timer) / 2, first * "`mesh.write_latency`")


def bandwidth(rig: Rig) -> Iterator[Row]:
    write, read, copy, out, back = rig.run(rig.build("bandwidth", "-O3"))
    yield Row("T1", "A", "8 KiB by DMA to a neighbour", 2404, write, "`dma.item`")
    yield Row("T2", "A", "8 KiB by DMA from a neighbour", 9749, read, "`dma.read_item`")
    yield Row("T3", "B", "8 KiB by `memcpy` to a neighbour", 9299, copy)
    yield Row("X1", "B", "8 KiB by DMA to external memory", 9504, out, "`link.burst`")
    what = "8 KiB by `memcpy` from external memory"
    yield Row("X2", "B", what, 1119132, back, "`link.read_latency`")


def dma_reply(rig: Rig) -> Iterator[Row]:
    program = rig.build("dma_reply", "-O0", "fast")

    def cycles(*arguments: int) -> int:
        return rig.run(program, *map(str, arguments), cores="all")[0]

    sizes = {8: 443, 512: 657, 4096: 2066, 12288: 5414}
    fitted = {8: "`pipeline.special_read_stall`", 4096: "`dma.item_to_running_core`"}
    for size, value in sizes.items():
        what = f"{size} bytes to core 15, and a reply"
        yield Row("T4", "B", what, value, cycles(size, 15), fitted.get(size, ""))
    for size in (8, 512, 4096):
        yield Row("T5", "B", f"{size} bytes to core 3, and a reply", sizes[size], cycles(size, 3))
    rivals = {(1, 0): 2075, (1, 3): 2075, (1, 11): 2075, (1, 11, 2, 7): 2192, (3, 11, 2, 7): 2125}
    for flows, value in rivals.items():
        names = " and ".join(f"{a} to {b}" for a, b in zip(flows[::2], flows[1::2], strict=True))
        yield Row("T6", "B", f"4096 bytes, beside {names}", value, cycles(4096, 15, *flows))


def all_to_one(rig: Rig) -> Iterator[Row]:
    (cycles,) = rig.run(rig.build("all_to_one", "-O0"), cores="all")
    yield Row("T7", "C", "8 KiB from each of 15 cores to one", 70313, cycles, limit=True)


def host_writes(rig: Rig) -> Iterator[Row]:
    program = rig.build_for_host("host_writes")
    core, external = (
        rig.host_cycles(program, target, "32") - rig.host_cycles(program, target, "0")
        for target in ("core", "external")
    )
    fitted = "the host's rates"
    yield Row("X3", "C", "1 MiB from the host to a core", CLOCK_HZ / 30, core, fitted, limit=True)
    what = "Host writes to external memory, MiB/s"
    yield Row("X3", "C", what, 100.71, CLOCK_HZ / external, fitted)


def pictures(rig: Rig) -> Iterator[Row]:
    published = {"invert": (703903, 10957514), "sobel": (977654, 14933029)}
    programs = {side: rig.build("picture", f"-O0 -DSIDE={side}", "fast") for side in (128, 512)}
    for name, (kind, values) in zip(("X4", "X5"), published.items(), strict=True):
        for (side, program), value in zip(programs.items(), values, strict=True):
            (cycles,) = rig.run(program, kind, cores="all")
            fitted = "`link.read`" if (kind, side) == ("invert", 512) else ""
            what = f"{kind.capitalize()} {side} x {side} in external memory"
            yield Row(name, "B", what, value, cycles, fitted)


def applications(rig: Rig) -> Iterator[Row]:
    def gigaflops(source: str, operations: int, machine: str = "e16") -> float:
        program = rig.build(source, "-O2 -ffast-math -fno-tree-vectorize -mfp-mode=round-nearest")
        (cycles,) = rig.run(program, cores="all", machine=machine)
        return operations / cycles * CLOCK_HZ / 1e9

    stencil = gigaflops("stencil", 10 * 60 * 60 * 64 * 4, "e64")
    yield Row("A1", "C", "Stencil on 64 cores, GFLOPS", 65.2, stencil)
    product = gigaflops("matrix_product", 2 * 128**3)
    yield Row("A2", "C", "Matrix product, GFLOPS", 9.1, product)
    yield Row("A3", "C", "Matrix product of order 128, GFLOPS", 12, product)
    yield Row("A4", "C", "N-body, GFLOPS", 8.28, gigaflops("n_body", 20 * 1024**2))


EXPERIMENTS: list[Callable[[Rig], Iterator[Row]]] = [
    loops,
    events,
    read_latency,
    ping_pong,
    bandwidth,
    dma_reply,
    all_to_one,
    host_writes,
    pictures,
    applications,
]


def measure(rig: Rig) -> list[Row]:
    """Runs every experiment, and returns the rows in the order of their names."""
    rows = [row for experiment in EXPERIMENTS for row in experiment(rig)]
    return sorted(rows, key=lambda row: ("PLTXA".index(row.name[0]), row.name))
