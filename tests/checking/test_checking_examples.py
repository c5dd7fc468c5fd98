"""`--check` finds no error in the project's own examples and device library."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def errors(result):
    return [finding for finding in result.record["findings"] if finding["severity"] == "error"]


@pytest.fixture(scope="module")
def built(bench):
    bench.succeed("make", "-s", "-C", EXAMPLES / "parallella", f"OUT={bench.folder / 'examples'}")
    return bench.folder / "examples"


@pytest.mark.parametrize(
    "name", sorted(host.parent.name for host in EXAMPLES.glob("parallella/*/host.c"))
)
def test_host_examples(bench, built, name):
    result = bench.on_board(built / name, options=["--check"])
    assert (result.returncode, errors(result)) == (0, []), result.stderr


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
    result = bench.on_chip(*arguments, "--check")
    assert (result.returncode, errors(result)) == (0, []), result.stderr


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("name", "script", "cores"),
    [
        ("group.c", "internal", "2x3"),
        ("peripherals.c", "internal", "1x1"),
        ("jump.c", "internal", "1x1"),
        ("modes.c", "internal", "1x1"),
        ("libc.c", None, "1x1"),
        ("libc.c", "fast", "1x1"),
        ("libc.c", "legacy", "1x1"),
        ("libc.c", "private", "2x2"),
    ],
)
def test_the_device_libraries(bench, name, script, cores, level):
    result = bench.on_chip(bench.device(name, level, script=script), "--cores", cores, "--check")
    assert (result.returncode, errors(result)) == (3 if name == "libc.c" else 0, []), result.stderr
