"""`--trace-instructions`."""

import json
import os
import subprocess

from profile_support import COREFIELD, assembled, corefield

LOOP = "_start: mov r0, #300\nloop: sub r0, r0, #1\nbne loop\ntrap 3\n"


def test_each_instruction_has_one_line_and_the_lines_sort_by_time(tmp_path):
    plain = assembled(tmp_path, LOOP, "--cores", "1x2").record
    command = ("run", "program.s", "--cores", "1x2", "--trace-instructions", "--record", "a.json")
    done = corefield(*command, folder=tmp_path)
    *lines, _ = done.stderr.splitlines()
    assert done.stdout == ""
    assert json.loads((tmp_path / "a.json").read_text())["cores"] == plain["cores"]

    rows = [line.split(maxsplit=4) for line in sorted(lines)]
    cycles = [int(row[0]) for row in rows]
    assert cycles == sorted(cycles) and len(rows) == plain["instructions"]
    for core in ["0x808", "0x809"]:
        own = [row for row in rows if row[1] == core]
        assert [row[4].split()[0] for row in own] == ["mov", *["sub", "bne"] * 300, "trap"]
        assert [int(row[2]) for row in own] == list(range(602))
        # Two instructions, and three cycles for the branch.
        assert int(own[103][0]) - int(own[101][0]) == 5


def test_an_endless_run_stops_when_its_reader_has_gone(tmp_path):
    (tmp_path / "a.s").write_text("_start: add r0, r0, #1\nb _start\n")
    reader, writer = os.pipe()
    os.close(reader)
    command = [COREFIELD, "run", "a.s", "--trace-instructions"]
    done = subprocess.run(command, cwd=tmp_path, stderr=writer, timeout=60, check=False)
    os.close(writer)
    assert done.returncode == 1
