"""Bad calls, bad files, and hosts and simulators that die."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest


def scenario(bench, name, worker=None):
    return bench.host("mistakes.c"), name, worker or bench.device("worker.c", "-O2")


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        (
            "start_empty_core",
            "host-error",
            "error: cannot start core 0x84a (1,2): it holds no prog",
        ),
        (
            "group_outside_chip",
            "host-error",
            "4 x 4 cores at (2,2) lies outside the chip",
        ),
        ("outside_group", "host-error", "e_read: core (4,0) is outside the group"),
        ("past_memory", "host-error", "4 bytes from address 0x7ffe pass the end"),
        ("global_address", "host-error", "0x80802000 is neither in a core's memory"),
        ("past_window", "host-error", "pass the end of the buffer, which has 16"),
        (
            "window_outside_memory",
            "host-error",
            "offset 0x8e000000 is outside external memory",
        ),
        (
            "free_unallocated",
            "host-warning",
            "warning: e_free: this e_mem_t was never allocated",
        ),
        (
            "skip_reset",
            "no-reset",
            "warning: the host loads a program without calling e_reset_sys",
        ),
        (
            "write_before_load",
            "lost-write",
            "has cleared what the host wrote at 0x6001",
        ),
        (
            "unaligned_register",
            "host-warning",
            "0xf0705 is in the middle of a register",
        ),
        (
            "restart",
            "no-reset",
            "warning: the host starts a core whose program has ended",
        ),
    ],
)
def test_a_bad_call_is_explained_and_the_host_goes_on(bench, name, kind, message):
    result = bench.on_board(*scenario(bench, name))
    assert (result.returncode, result.stdout) == (0, "")
    assert message in result.stderr and set(result.kinds) == {kind}


def test_a_bad_file_is_not_loaded(bench):
    (bench.folder / "cut.elf").write_bytes(bench.device("worker.c", "-O2").read_bytes()[:100])
    flat = bench.device("worker.c", "-O2", script=None)
    for file in [
        "missing.elf",
        "cut.elf",
        bench.folder,
        bench.host("mistakes.c"),
        flat,
    ]:
        result = bench.on_board(*scenario(bench, "load_file", file))
        assert result.returncode == 0
        assert result.stderr.startswith("error: e_load: ") and Path(file).name in result.stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["e-read", "0", "0"], 2, "missing ADDRESS\nusage: e-read"),
        (["e-write", "0", "0", "10", "xyz"], 2, "not a 32-bit hexadecimal number: xyz"),
        (["e-read", "0", "0", "8000"], 1, "0x8000 is neither in a core's memory"),
        (["env", "EPIPHANY_HDF=/etc/passwd", "e-reset"], 1, "/etc/passwd:1: "),
        (["env", "EPIPHANY_HDF=none.hdf", "e-reset"], 1, "cannot read none.hdf"),
        (["no-such-host"], 1, "cannot run no-such-host: no such program"),
    ],
)
def test_bad_commands_are_explained(bench, command, status, message):
    result = bench.on_board(*command)
    assert result.returncode == status and message in result.stderr


def test_a_device_program_is_not_taken_for_a_host(bench):
    assert "use `corefield run`" in bench.on_board(bench.device("worker.c", "-O2")).stderr


def test_a_wild_store_ends_the_run_with_its_source_line(bench):
    command = scenario(bench, "wild_store")
    for result in (bench.on_board(*command), bench.run(*command)):
        assert (result.returncode, result.stdout) == (1, "started\n")
        assert "0x12345678" in result.stderr and "worker.c:" in result.stderr
        assert result.stderr.count("error:") == 1


@pytest.mark.parametrize("name", ["wait_in_vain", "wait_in_vain_after_pointer", "spin_in_vain"])
def test_polling_a_board_that_cannot_answer_is_a_deadlock(bench, name):
    result = bench.on_board(*scenario(bench, name))
    assert (result.returncode, result.kinds) == (1, ["deadlock"])
    assert "keeps reading 0x80804008" in result.stderr and "waiting for 0x" in result.stderr


@pytest.mark.parametrize("name", ["sleep_in_vain", "sleep_on_pointer"])
def test_a_host_that_sleeps_in_vain_is_warned_and_meets_the_cycle_limit(bench, name):
    result = bench.on_board(*scenario(bench, name), options=["--max-cycles", "6800000000"])
    assert (result.returncode, result.kinds) == (1, ["waiting-in-vain", "cycle-limit"])
    assert result.record["cycles"] == 6_800_000_000


def test_the_hosts_fate_is_the_exit_status(bench):
    assert bench.on_board(*scenario(bench, "exit_with_7")).returncode == 7
    result = bench.on_board(*scenario(bench, "crash"))
    assert (result.returncode, result.kinds) == (128 + signal.SIGSEGV, ["host-died"])
    assert "died of signal 11" in result.stderr


@pytest.mark.parametrize(("kind", "is_told"), [("native", True), ("i386", False)])
def test_a_failing_host_with_wide_pointers_is_told_that_its_structs_differ(bench, kind, is_told):
    command = bench.host("mistakes.c", kind=kind), "exit_with_7", bench.device("worker.c", "-O2")
    for result in (bench.on_board(*command), bench.run(*command)):
        assert result.returncode == 7 and ("64-bit pointers" in result.stderr) == is_told


def test_a_program_with_no_reset_vector_is_named(bench):
    (bench.folder / "bare.s").write_text(".global _start\n_start: idle\n")
    program = bench.build("e-gcc", "-nostdlib", "-Wl,-N,-Ttext=0x100", "bare.s")
    result = bench.on_board(*scenario(bench, "load_file", program))
    assert f"{program} has put no reset vector" in result.stderr and "no-vector" in result.kinds


def processes_of(session):
    """The ids and names of a session's processes that have not ended."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, rest = path.read_text().split(" (", 1)[1].rsplit(") ", 1)
        except OSError:
            continue
        state, _, _, its_session = rest.split()[:4]
        if int(its_session) == session and state != "Z":
            found[int(path.parent.name)] = name
    return found


@pytest.mark.parametrize("launch", ["direct", "host", "script"])
@pytest.mark.parametrize("victim", ["host", "simulator"])
@pytest.mark.parametrize("name", ["spin_on_pointer", "sleep_for_ever"])
def test_when_one_side_is_killed_the_other_says_so_and_ends(bench, launch, victim, name):
    wrapper = [bench.corefield, "host", "--"]
    prefix = {
        "direct": [],
        "host": wrapper,
        "script": [*wrapper, "sh", "-c", '"$@"; exit', "sh"],
    }
    with subprocess.Popen(
        [*prefix[launch], *scenario(bench, name)],
        env=bench.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            host = int(process.stdout.readline())
            names = processes_of(process.pid)
            (simulator,) = (number for number in names if names[number] == "corefield")
            os.kill(host if victim == "host" else simulator, signal.SIGKILL)
            _, errors = process.communicate(timeout=30)
            deadline = time.monotonic() + 30
            while processes_of(process.pid) and time.monotonic() < deadline:
                time.sleep(0.01)
            assert processes_of(process.pid) == {}
        finally:
            for number in processes_of(process.pid):
                os.kill(number, signal.SIGKILL)
    assert process.returncode != 0
    if victim == "simulator":
        assert errors.count("the simulator has ended") == 1
    else:
        assert ("Killed" if launch == "script" else "error: the host program") in errors


def test_two_runs_do_not_meet(bench):
    inner = f"{bench.corefield} host -- sh -c 'e-read -r 0 0 100; e-write 0 0 100 2'"
    result = bench.on_board("sh", "-c", f"e-write 0 0 100 1; {inner}; e-read -r 0 0 100")
    assert result.stdout.split() == ["0x00000000", "0x00000001"]
