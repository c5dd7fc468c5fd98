"""The default schedule against the reference, on the project's examples."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
WINDOWS = ([], ["--set", "schedule.window=1"])


def results(run):
    return {key: run.record[key] for key in ("cycles", "instructions", "cores", "profile")}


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
    usual, exact = (bench.on_chip(*arguments, "--profile", *window) for window in WINDOWS)
    assert (usual.returncode, usual.stdout) == (0, exact.stdout)
    assert results(usual) == results(exact)


@pytest.mark.parametrize("name", ["cannon", "dma-ring", "hello", "swap"])
def test_host_examples(bench, name):
    built = bench.folder / "examples"
    bench.succeed("make", "-s", "-C", EXAMPLES / "parallella", f"OUT={built}")
    usual, exact = (bench.on_board(built / name, options=["--profile", *it]) for it in WINDOWS)
    assert (usual.returncode, exact.returncode) == (0, 0)
    assert results(usual) == results(exact)
