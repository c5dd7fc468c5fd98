"""The default time window against a one-cycle window, on the project's examples."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
WINDOWS = ([], ["--set", "schedule.window=1"])


@pytest.mark.parametrize(
    "arguments",
    [
        [EXAMPLES / "epiphany/life.c", "--cores", "all"],
        [EXAMPLES / "profile/mandelbrot.c", "--cores", "all"],
        [EXAMPLES / "epiphany/swap/west.s@0,0", EXAMPLES / "epiphany/swap/east.s@0,1"],
    ],
    ids=lambda arguments: arguments[0].stem,
)
def test_device_examples(bench, arguments):
    usual, exact = (bench.on_chip(*arguments, *window) for window in WINDOWS)
    assert (usual.returncode, usual.stdout) == (0, exact.stdout)
    assert usual.record["cycles"] == pytest.approx(exact.record["cycles"], rel=0.02)


def working_cycles(record):
    """Summed over the cores. The run's total is mostly the host's time to load them."""
    profile = record["profile"]
    causes = [cause["name"] for cause in profile["causes"]]
    is_working = [name not in ("idle", "asleep") for name in causes]
    return sum(
        cycles
        for core in profile["cores"]
        for cycles, counts in zip(core["cycles"], is_working)
        if counts
    )


@pytest.mark.parametrize("name", ["cannon", "dma-ring", "hello", "swap"])
def test_host_examples(bench, name):
    built = bench.folder / "examples"
    bench.succeed("make", "-s", "-C", EXAMPLES / "parallella", f"OUT={built}")
    usual, exact = (bench.on_board(built / name, options=["--profile", *it]) for it in WINDOWS)
    assert (usual.returncode, exact.returncode) == (0, 0)
    assert usual.record["cycles"] == pytest.approx(exact.record["cycles"], rel=0.02)
    # With a window of 1, DMA takes turns on the off-chip link item by item, and not in bursts.
    assert working_cycles(usual.record) == pytest.approx(working_cycles(exact.record), rel=0.05)
