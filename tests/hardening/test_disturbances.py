"""Ctrl-C, a full disk and a closed pipe leave no damaged file, process or shared memory."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

# Each writes the file that is named first.
WRITERS = [
    "out.elf asm hello.s -o out.elf",
    "out.json run hello.s --record out.json",
    "out.html run hello.s --report out.html",
    "out.trace run hello.s --trace out.trace",
    "out.json host --record out.json -- true",
    "out.json debug hello.s -x commands.txt --record out.json",
    "out.html report record.json -o out.html",
    "out.png filter sobel grey.pgm -o out.png",
    "out.jpg filter sobel grey.pgm -o out.jpg",
    "y.npy infer relu.onnx --output .",
    "out.npy solve a.npy -o out.npy",
    "out.mtx.gz solve a.npy -o out.mtx.gz --machine q8",
]
PRINTERS = [
    "--help",
    "machines",
    "machines e16",
    "completions bash",
    "sdk env",
    "demo",
    "disasm hello.s",
    "run chatter.s",
    "infer --list-ops",
    "infer relu.onnx",
    "solve a.npy",
    "debug hello.s -x commands.txt",
    "sweep grid.toml --dry-run",
    "sweep grid.toml",
]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def members(group):
    """The names of the live processes in a process group."""
    names = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
            state, _, its_group = rest.split()[:3]
            names += [name] * (state != "Z" and int(its_group) == group)
    return names


def has_worked(process):
    """Whether it has had a fifth of a second of processor time."""
    return int(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11]) >= 20


def is_waiting_for_input(process):
    return any(path.resolve().name == "input" for path in Path(f"/proc/{process.pid}/fd").iterdir())


@contextlib.contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("line", WRITERS)
def test_a_write_that_is_cut_short_keeps_the_old_file(desk, line):
    name, command = line.split(" ", 1)
    desk.write(name, "precious")
    before = desk.files()
    status, messages = desk.run(command, limits={"FSIZE": 20})
    assert status == 1 and "File too large" in messages
    assert desk.files() == before


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_is_an_error_that_names_the_file(desk, line):
    name, command = line.split(" ", 1)
    (desk.folder / name).symlink_to("/dev/full")
    status, messages = desk.run(command)
    assert status == 1 and f"{name}: No space left" in messages


def test_a_sweep_on_a_full_disk_keeps_its_tables_and_stores_no_failure(desk):
    assert desk.run("sweep grid.toml")[0] == 0
    desk.write("grid.toml", desk.files()["grid.toml"].replace(b"200", b"200, 300"))
    before = desk.files()
    status, messages = desk.run("sweep grid.toml", limits={"FSIZE": 200})
    assert status == 1 and "File too large" in messages
    assert desk.files() == before
    status, messages = desk.run("sweep grid.toml")
    assert status == 0 and "1 run and 2 reused" in messages


@pytest.mark.parametrize("command", [*PRINTERS[1:], "run hello.s"])
def test_output_that_is_lost_to_a_full_disk_is_an_error(desk, command):
    with open("/dev/full", "w") as full:
        status, messages = desk.run(command, stdout=full)
    assert status == 1 and "No space left" in messages


@pytest.mark.parametrize("command", PRINTERS)
def test_a_closed_pipe_ends_a_command_quietly(desk, command):
    with closed_pipe() as pipe:
        status, messages = desk.run(command, stdout=pipe)
    assert status in (0, 141) or status == 1 and "output was closed" in messages


@pytest.mark.parametrize("line", WRITERS)
def test_files_are_written_though_nobody_reads_the_messages(desk, line):
    name, command = line.split(" ", 1)
    with closed_pipe() as pipe:
        status, _ = desk.run(command, stderr=pipe)
    assert status in (0, 141) and desk.files()[name]


@pytest.mark.parametrize("options", ["", "--engine interp", "--check --profile"])
def test_ctrl_c_on_a_run_says_where_each_core_was(desk, options):
    process = desk.start(f"run busy.s --cores 1x2 --record out.json {options}")
    assert process.stdout.readline() == "hi\n"
    wait_until(lambda: has_worked(process))
    # As `timeout` does it: to the process, and then to its group.
    os.kill(process.pid, signal.SIGINT)
    os.killpg(process.pid, signal.SIGINT)
    status, messages = desk.finish(process)
    assert status == 130 and "0x808" in messages and "0x809" in messages and "busy.s:2" in messages
    assert "interrupted" in [
        each["kind"] for each in json.loads(desk.files()["out.json"])["findings"]
    ]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_scripted_debugger(desk, ending):
    before, process = desk.files(), desk.start("debug busy.s -x commands.txt")
    wait_until(lambda: has_worked(process))
    os.killpg(process.pid, ending)
    assert desk.finish(process)[0] == 128 + ending
    assert desk.files() == before and not members(process.pid)


@pytest.mark.parametrize(
    "command",
    [
        "solve big.npy -o x.npy --machine e16 --tile 4",
        "solve big.npy -o x.npy --machine myriad1 --tier naive --tile 4",
        "solve big.npy -o x.npy --machine q8 --set grid.size=1",
        "infer big.onnx --output out --set grid.size=1",
        "study refinement --systems 9000000 -o out",
    ],
)
def test_ctrl_c_ends_long_work_and_writes_no_result(desk, command):
    np.save(desk.folder / "big.npy", np.eye(1500, dtype=np.float32) + 0.1)
    products = " ".join(f"x{n + 1} = MatMul(x{n}, x0)" for n in range(99))
    desk.model("big.onnx", f"(float[900, 900] x0) => (float[900, 900] x99) {{ {products} }}")
    before, process = desk.files(), desk.start(command)
    wait_until(lambda: has_worked(process))
    os.killpg(process.pid, signal.SIGINT)
    assert desk.finish(process)[0] == 130
    assert desk.files() == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_command_that_is_blocked(desk, ending):
    os.mkfifo(desk.folder / "input")
    with open(desk.folder / "input", "r+b", buffering=0):
        process = desk.start("solve input")
        wait_until(lambda: is_waiting_for_input(process))
        process.send_signal(ending)
        assert desk.finish(process)[0] == 128 + ending


def test_a_signal_leaves_no_draft(desk):
    np.save(desk.folder / "b.npy", np.random.default_rng(0).random((30, 50_000)))
    desk.write("x.csv.gz", "precious")
    before, process = desk.files(), desk.start("solve a.npy b.npy -o x.csv.gz")
    wait_until(lambda: any(desk.folder.glob(".corefield-*")))
    process.terminate()
    assert desk.finish(process)[0] == 143
    assert desk.files() == before


def test_ctrl_c_ends_a_compiler_that_it_did_not_reach(desk):
    os.mkfifo(desk.folder / "never.h")
    desk.write("stuck.c", '#include "never.h"')
    process = desk.start("run stuck.c")
    wait_until(lambda: "cc1" in members(process.pid))
    process.send_signal(signal.SIGINT)
    assert desk.finish(process)[0] == 130
    wait_until(lambda: not members(process.pid))
    assert not any((desk.folder / "tmp").iterdir())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_host_program_and_its_board_end_with_the_simulator(desk, ending):
    desk.write("host.sh", "e-reset && e-loader -s busy.s 0 0 >/dev/null && exec tail -f host.sh")
    process = desk.start("host -- sh host.sh")
    wait_until(lambda: "tail" in members(process.pid))
    # The board's memory has no name, so it goes with the last process that maps it.
    maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
    shared = [line for line in maps if line.split()[1].endswith("s")]
    assert shared and all("/memfd:" in line for line in shared)
    (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
    status, messages = desk.finish(process)
    assert status in (128 + ending, -signal.SIGKILL)
    assert ending != signal.SIGINT or "core 0x808 (0,0): running" in messages
    wait_until(lambda: not members(process.pid))
