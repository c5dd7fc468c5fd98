"""The programs in examples/parallella."""

import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/parallella"


def greetings():
    for group in (0x808, 0x80A, 0x888, 0x88A):
        for row, col in ((0, 0), (0, 1), (1, 0), (1, 1)):
            core = group + 64 * row + col
            yield re.escape(f"Hello from core {core:#x}, ({row},{col}) in group {group:#x}\n")


EXPECTED = {
    "hello": "".join(greetings()),
    "swap": 'Core 0x808 holds "Hello from the right", sent by core 0x809\n'
    'Core 0x809 holds "Hello from the left", sent by core 0x808\n',
    "dma-ring": r"16 of 16 blocks came home with the right contents, in \d+ cycles\n",
    "cannon": r"128 x 128 product: 0 elements differ from the host's\n\d+ cycles on chip, .*\n",
}


@pytest.fixture(scope="module")
def built(bench):
    folder = bench.folder / "examples"
    assert bench.succeed("make", "-s", "-C", EXAMPLES, f"OUT={folder}").stderr == ""
    return folder


@pytest.mark.parametrize("name", EXPECTED)
def test_ten_runs_give_the_same_right_output_and_record(bench, built, name):
    runs = [bench.on_board(built / name) for _ in range(10)]
    for run in runs:
        del run.record["wall"]
        assert (run.returncode, run.stderr) == (0, "")
        assert (run.stdout, run.record) == (runs[0].stdout, runs[0].record)
    assert re.fullmatch(EXPECTED[name], runs[0].stdout)
    assert not runs[0].record["host"]["cycles_may_vary"]


@pytest.mark.parametrize("name", ["dma-ring", "cannon"])
def test_a_seed_changes_the_time_of_a_correct_program_and_nothing_else(bench, built, name):
    runs = [bench.on_board(built / name, options=("--perturb", seed)) for seed in (1, 1, 2)]
    assert all(re.fullmatch(EXPECTED[name], run.stdout) for run in runs)
    assert runs[0].stdout == runs[1].stdout != runs[2].stdout


def test_shared_memory_works_and_repeats_exactly(bench, built):
    run = bench.on_board(built / "shared-memory")
    totals = [sum((step * number) ** 2 for number in range(1, 1025)) for step in (1, 2, 3)]
    assert re.findall(r"add up to (\d+), which is right", run.stdout) == list(map(str, totals))
    assert run.record["host"] == {"cycles_may_vary": False, "reasons": []}
    assert bench.on_board(built / "shared-memory").record["cycles"] == run.record["cycles"]
