"""e-hal, e-loader and the tools, used rightly."""

import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KINDS = ["native", "i386", "arm"]
REPEATABLE = ["layout", "groups", "copies", "long_write_wakes_core", "regions"]
REPEATABLE += ["absolute_addresses", "sweeps", "sleeps", "slow_calls", "polls", "control"]
REPEATABLE += ["pointer_wakes_core", "pointer_as_buffer"]
# Only an x86 host can be asked whether it spins on a pointer.
SPINNING = ["pointer_polls", "pointer_changes_code"]
VARYING = ["threads", "late_thread", "forks"]


def scenario(bench, name, kind="native"):
    return (
        bench.host("interface.c", "-pthread", kind=kind),
        name,
        bench.device("worker.c", "-O2"),
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", REPEATABLE + SPINNING + VARYING)
def test_scenario(bench, name, kind):
    result = bench.on_board(*scenario(bench, name, kind))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    if kind != "arm" or "pointer" not in name:
        assert result.record["host"]["cycles_may_vary"] == (name in VARYING)


@pytest.mark.parametrize("name", REPEATABLE + SPINNING + VARYING)
def test_scenario_started_directly(bench, name):
    options = {"COREFIELD_OPTIONS": f"--record {name}.json", "LD_LIBRARY_PATH": ""}
    assert bench.succeed(*scenario(bench, name), env=options).stderr == ""
    record = json.loads((bench.folder / f"{name}.json").read_text())
    assert record["host"]["cycles_may_vary"] == (name in VARYING)


def test_every_kind_of_host_and_engine_takes_the_same_cycles(bench):
    runs = [bench.on_board(*scenario(bench, "control", kind)) for kind in KINDS]
    runs.append(bench.on_board(*scenario(bench, "control"), options=["--engine", "interp"]))
    assert len({(run.record["cycles"], run.record["instructions"]) for run in runs}) == 1


@pytest.mark.parametrize("kind", ["native", "i386"])
def test_registers_are_reached_through_their_pointer(bench, kind):
    bench.succeed(*scenario(bench, "register_pointer", kind))


@pytest.mark.parametrize(
    "libraries",
    [
        ("-le-loader",),
        ("-le-loader", "-le-hal", "-lpthread", "-lrt"),
        ("-le-hal", "-le-loader", "-le-trace"),
        ("-static", "-le-hal", "-le-loader"),
    ],
)
def test_every_link_line_works(bench, libraries):
    host = bench.host("interface.c", libraries=libraries)
    bench.succeed(host, "sleeps", bench.device("worker.c", "-O2"))


def test_the_headers_suit_c89_and_cpp(bench):
    names = sorted(path.name for path in (bench.home / "tools/host/include").iterdir())
    (bench.folder / "all.c").write_text("".join(f"#include <{name}>\n" for name in names))
    for compiler in (["gcc", "-std=c89"], ["g++", "-xc++"]):
        include = f"-I{bench.home}/tools/host/include"
        bench.succeed(*compiler, "-Wall", "-Werror", "-fsyntax-only", include, "all.c")


def test_an_arm_binary_of_2014_gets_that_releases_structs(bench):
    compiler, source = "arm-linux-gnueabihf-gcc", HERE / "host/old_binary.c"
    stub = bench.build(compiler, "-DSTUB", "-shared", "-Wl,-soname,libe-hal.so", source)
    assert bench.on_board(bench.build(compiler, source, stub)).stdout == "32 8 4 4 77 849 77\n"


@pytest.mark.parametrize("prefix", ["", "env ", "sudo -E LD_LIBRARY_PATH=/nowhere "])
def test_a_run_script_can_start_an_arm_binary(bench, prefix):
    script = bench.folder / "run.sh"
    script.write_text(f'#!/bin/bash\n{prefix}"$@"\n')
    script.chmod(0o755)
    result = bench.on_board("./run.sh", *scenario(bench, "groups", "arm"))
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("bits", "pointer_size"), [("32", 4), ("64", 8)])
def test_the_stand_in_builds_sloppy_arm_code_for_this_machine(stand_in_bench, bits, pointer_size):
    tools = stand_in_bench.home / "tools/host"
    flags = [
        "-mfpu=neon",
        "-mfloat-abi=hard",
        "-I",
        tools / "include",
        "-L",
        tools / "lib",
    ]
    command = ["arm-linux-gnueabihf-gcc", HERE / "host/sloppy.c", *flags, "-le-hal"]
    stand_in_bench.succeed(*command, env={"COREFIELD_HOST_BITS": bits})
    assert stand_in_bench.succeed("./a.out").stdout == f"200 {pointer_size} -1\n"


def test_the_stand_in_takes_the_old_dialects(old_bench):
    (old_bench.folder / "old.c").write_text("inline one() { return 1; } main() { return !one(); }")
    (old_bench.folder / "old.cc").write_text("#include <complex.h>\ncomplex float z; int main() {}")
    old_bench.succeed(old_bench.build("arm-linux-gnueabihf-gcc", "old.c"))
    old_bench.succeed("arm-linux-gnueabihf-g++", "-c", "old.cc")


def test_the_tools_see_one_board(bench):
    script = f"""set -e
        e-write 1 2 2000 deadbeef 0x12
        e-write -1 1000 cafe
        echo 77 | e-write 3 3 10
        e-reset
        e-read 1 2 2000 2
        e-read -r -1 1000
        e-read -r 3 3 10
        e-loader --start {bench.device("worker.c", "-O2")} 2 1 1 2
        e-read -r 2 2 4008
    """
    result = bench.on_board("sh", "-c", script)
    assert result.stdout.splitlines() == [
        "[0x00002000] = 0xdeadbeef",
        "[0x00002004] = 0x00000012",
        "0x0000cafe",
        "0x00000077",
        "0x088a8891",
    ]


def test_a_scripts_sleep_lets_the_cores_run(bench):
    script = f"""set -e
        e-loader {bench.device("worker.c", "-O2")}
        e-write 0 0 4000 1 {600_000 * 100:x}
        e-write 0 0 f042c 1
        e-read -r 0 0 4008
        sleep 0.1
        e-read -r 0 0 4008
    """
    assert bench.on_board("sh", "-c", script).stdout.split() == [
        "0x00000000",
        "0x00000001",
    ]


def test_the_hdf_file_or_the_machine_option_chooses_the_board(bench):
    e64 = {"EPIPHANY_HDF": str(bench.home / "bsps/parallella64/platform.hdf")}
    read_id = ["e-read", "-r", "7", "7", "f0704"]
    assert bench.succeed(*read_id, env=e64).stdout == "0x000009cf\n"
    assert bench.on_board(*read_id, env=e64).record["machine"] == "e64"
    assert bench.on_board(*read_id, options=["--machine", "e1024"]).stdout == "0x000009c7\n"

    stock = Path(bench.environment["EPIPHANY_HDF"]).read_text().replace("CHIP_COL 8", "CHIP_COL 4")
    (bench.folder / "moved.hdf").write_text(stock, encoding="utf-16", newline="\r\n")
    moved = bench.succeed("e-read", "-r", "0", "0", "f0704", env={"EPIPHANY_HDF": "moved.hdf"})
    assert moved.stdout == "0x00000804\n"
