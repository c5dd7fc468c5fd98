"""The board, driven as a host program would."""

import corefield
import numpy as np
import pytest
from corefield import epiphany
from corefield.epiphany import Board, Program

# Waits until the host sets `go`, and then doubles `value`.
SERVER = """
        mov r1, #go
wait:   ldr r0, [r1]
        sub r0, r0, #0
        beq wait
        mov r1, #value
        ldr r2, [r1]
        add r2, r2, r2
        str r2, [r1]
        mov r0, #0
        trap 3
        .data
go:     .word 0
value:  .word 0
"""

RACE = """
#include <e-lib.h>
int total;
int main(void) {
    *(volatile int *)e_get_global_address(0, 0, &total) += 1;
    return 0;
}
"""


def test_a_host_hands_work_to_waiting_cores():
    board = Board("e16")
    group = board.group(1, 1, 2, 3)
    group.load(Program.assemble(SERVER))
    group.start()
    assert not board.step(10_000) and board.cycles == 10_000
    assert {core.state for core in group} == {"polling"} and board[0, 0].state == "idle"
    for number, core in enumerate(group):
        core.write("value", -number)
        core.write("go", 1)
    assert board.run() == 0
    assert [core.read("value") for core in group] == [0, -2, -4, -6, -8, -10]
    assert (group[1, 2].id, group[1, 2].exit_status) == (0x88B, 0)
    assert group[0, 1].registers["R2"] == 2**32 - 2
    assert board.record().frame("cores")["id"].tolist() == [core.id for core in group]


def test_stepping_ends_where_running_does():
    source = "mov r0, #50 \n loop: sub r0, r0, #1 \n bne loop \n mov r0, #7 \n trap 3"
    whole = epiphany.run(Program.assemble(source))
    board = Board()
    board.load(Program.assemble(source), core=(0, 0))
    board.start()
    seen = set()
    while board.step():
        seen.add(board[0, 0].registers["r0"])
    assert seen == set(range(51))
    assert (board[0, 0].exit_status, whole.status) == (7, 7)
    assert board.instructions == whole.record["instructions"] == 103


def test_memory_holds_what_was_written_in_any_layout():
    board = Board()
    matrix = np.arange(12, dtype=">f4").reshape(3, 4).T
    board.external.write(16, matrix)
    np.testing.assert_array_equal(board.memory.read(0x8E000010, np.float32, (4, 3)), matrix)
    core = board[3, 3]
    core.write(0x100, b"\x01\x02")
    core.write(0x104, [0xDEADBEEF])
    core.write(0x108, 1.5)
    core.write(0x10C, [-1, 2], np.int16)
    assert core.read(0x100, np.uint32, 4).tolist() == [0x201, 0xDEADBEEF, 0x3FC00000, 0x2FFFF]
    core.registers["sp"] = -16
    assert core.read(0xF0034, np.uint32) == 0xFFFFFFF0 and core.registers["coreid"] == 0x8CB


@pytest.mark.parametrize(
    "misuse, error",
    [
        (lambda board: board[4, 0], IndexError),
        (lambda board: board.group(3, 3, 2, 1), IndexError),
        (lambda board: board[0, 0].read(0x7FFE), IndexError),
        (lambda board: board[0, 0].write(1 << 20, 0), IndexError),
        (lambda board: board.external.read(-4), IndexError),
        (lambda board: board[0, 0].read("missing"), KeyError),
        (lambda board: board[0, 0].write(0, 1 << 32), OverflowError),
        (lambda board: board[0, 0].write(0, "text"), TypeError),
        (lambda board: board.load("missing.elf"), FileNotFoundError),
        (lambda board: board.load(__file__), corefield.ProgramError),
        (lambda board: board.start(), RuntimeError),
        (lambda board: Program.assemble("frob r0"), corefield.ProgramError),
        (lambda board: Board("q16"), corefield.MachineError),
        (lambda board: Board(set={"grid.rosw": 2}), corefield.MachineError),
        (lambda board: Board(threads=0), ValueError),
    ],
)
def test_misuse_raises_a_fitting_exception(misuse, error):
    with pytest.raises(error):
        misuse(Board())


def test_faults_carry_their_kind_and_their_record():
    with pytest.raises(corefield.Deadlock, match=r"\(go\)") as caught:
        epiphany.run(Program.assemble(SERVER))
    assert caught.value.record.findings[0].kind == caught.value.kind == "deadlock"
    with pytest.raises(corefield.Fault) as caught:
        epiphany.run(Program.assemble("mov r0, #1 \n ldr r0, [r0]"))
    assert caught.value.kind == "unaligned"
    spinner = Program.assemble("loop: add r0, r0, #1 \n b loop")
    with pytest.raises(corefield.CycleLimit, match="max_cycles") as caught:
        epiphany.run(spinner, max_cycles=1000)
    with pytest.raises(corefield.CycleLimit):
        Board(max_cycles=1000).step(1001)


def test_c_gets_its_arguments_and_its_input(tmp_path):
    path = tmp_path / "echo.c"
    path.write_text(
        "#include <stdio.h>\n"
        "int main(int argc, char **argv) {\n"
        '    printf("%s %c %d\\n", argv[1], getchar(), N);\n'
        "    return argc;\n"
        "}\n"
    )
    done = epiphany.run(path, args=["two words"], input="x", cflags="-DN=5")
    assert (done.status, done.output, done.record.machine) == (2, "two words x 5\n", "e1")
    with pytest.raises(corefield.ProgramError, match="'N' undeclared|‘N’ undeclared"):
        epiphany.run(path)


def test_the_record_is_the_command_lines(repository, command_record):
    life = repository / "examples/epiphany/life.c"
    done = epiphany.run(life, cores="all")
    assert {**done.record, "wall": None} == command_record("run", life, "--cores", "all")


def test_the_checker_raises_and_the_profiler_counts():
    program = Program.compile(RACE)
    with pytest.raises(corefield.CheckError, match=r"program\.c:5") as caught:
        epiphany.run(program, cores=(1, 2), check=True)
    assert caught.value.kind == "race"
    record = epiphany.run(program, cores=(1, 2), profile=True).record
    assert record.frame("profile.cores")["cycles"].tolist()[:2] == [record.cycles] * 2
    assert "main" in record.frame("profile.functions")["name"].tolist()
