"""The names, folders and tools that other people's programs count on."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


def write(bench, name, text):
    (bench.folder / name).write_text(text)
    return name


@pytest.mark.parametrize("options", [(), ("--cores", "2x2")])
def test_cpp_runs_on_the_cores(bench, options):
    assert bench.on_chip(HERE / "device/classes.cpp", *options).returncode == 116


def test_cpp_builds_with_the_old_prefix(old_bench):
    script = old_bench.home / "bsps/current/fast.ldf"
    program = old_bench.build("e-g++", "-T", script, HERE / "device/classes.cpp", "-le-lib")
    assert old_bench.on_chip(program).returncode == 116


def test_link_time_optimisation_inlines_across_files_and_keeps_handlers(bench):
    assert bench.on_chip(bench.device("peripherals.c", "-O2", "-flto")).returncode == 0
    write(bench, "one.c", "int seven(void); int main(void) { return 6 * seven(); }")
    write(bench, "two.c", "int seven(void) { return 7; }")
    program = bench.build("e-gcc", "-O2", "-flto", "one.c", "two.c")
    assert "seven" not in bench.succeed("e-nm", program).stdout
    assert bench.on_chip(program).returncode == 42


def test_the_old_library_clears_mutexes_and_barriers_and_leaves_bool_alone(bench, old_bench):
    source = """#include <e-lib.h>
        #ifdef bool
        #define HAS_BOOL 4
        #else
        #define HAS_BOOL 0
        #endif
        extern unsigned dma_data_size[8];
        volatile e_barrier_t flags[1] = {1}, *targets[1];
        e_mutex_t mutex = 2;
        int main(void) {
            e_barrier_init(flags, targets);
            e_mutex_init(0, 0, &mutex, NULL);
            e_wait(E_CTIMER_0, 100);
            return flags[0] + *(volatile int *)&mutex + HAS_BOOL + dma_data_size[4];
        }"""
    for each, status in [(bench, 0x47), (old_bench, 0x40)]:
        program = each.device(each.folder / write(each, "objects.c", source))
        assert each.on_chip(program).returncode == status


def test_e_hal_leaves_the_loaders_names_to_the_program(stand_in_bench):
    source = """#include <e-hal.h>
        typedef enum { L_D0, L_D1 } e_loader_diag_t;
        int e_load_group(char *, struct e_epiphany_t *, int, int, int, int, int);
        int ee_read_word();
        int main(void) { struct e_mem_t memory; struct e_shmtable *table; return e_init(0); }"""
    tools = stand_in_bench.home / "tools/host.armv7l"
    paths = f"-I{tools}/include", f"-L{tools}/lib"
    name = write(stand_in_bench, "own.c", source)
    stand_in_bench.succeed(stand_in_bench.build("arm-linux-gnueabihf-gcc", name, *paths, "-le-hal"))


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_under_host_the_plain_compilers_build_as_on_the_board(bench, compiler):
    source = "#include <e-hal.h>\nint main(void) { return e_init(0) + sizeof(void *) + (char)-8; }"
    tools = "/opt/adapteva/esdk/tools/host"
    build = f"{compiler} -mfpu=neon {write(bench, 'plain.c', source)} -I{tools}/include -o plain"
    result = bench.on_board("sh", "-c", f"{build} -L{tools}/lib -le-hal && ./plain")
    assert (result.returncode, result.stderr) == (4 + 248, "")


def test_a_host_may_take_e_libs_headers_from_sys_include(bench):
    source = '#include <stdio.h>\n#include <e-hal.h>\n#include <e_common.h>\nint x SECTION("a");'
    folders = "tools/host/include", "tools/e-gnu/epiphany-elf/sys-include"
    paths = [f"-I{bench.home}/{folder}" for folder in folders]
    bench.succeed("gcc", "-fsyntax-only", *paths, write(bench, "both.c", source))


def test_the_boards_tools(bench):
    script = f"""set -e
        export EPIPHANY_HDF=$EPIPHANY_HOME/bsps/current/parallella_E16G3_1GB.hdf
        e-loader -r -s {bench.device("worker.c", "-O2")} 1 2
        e-hw-rev; e-dump-regs -s 1 2; e-clear-shmtable"""
    output = bench.on_board("sh", "-c", script).stdout
    assert "Hardware Version" in output and "Released 0" in output
    assert ["coreid", "0x0000084a"] in [line.split() for line in output.splitlines()]


def test_e_meshdump_gives_the_bytes_that_objcopy_does(bench):
    program = bench.device("worker.c", "-O2")
    bench.succeed("e-objcopy", "-O", "binary", program, "image.bin")
    memory = bytearray(1 << 15)
    for line in bench.succeed("e-meshdump", "-r", "33", program).stdout.splitlines():
        _, _, high, low, address, mode, _ = (int(field, 16) for field in line.split("_"))
        start, size = address - 0x84800000, 1 << mode // 2
        memory[start : start + size] = (high << 32 | low).to_bytes(8, "little")[:size]
    assert memory.startswith((bench.folder / "image.bin").read_bytes())


def test_e_sim_has_presets_and_a_host_mode(bench):
    read_id = ["--host", "e-read", "-r", "7", "7", "f0704"]
    assert bench.succeed("e-sim", "-p", "parallella64", *read_id).stdout == "0x000009cf\n"
    assert bench.succeed("e-sim", "--preset=parallella1k", *read_id).stdout == "0x000009c7\n"
    program = bench.device("group.c", "-O2")
    assert "on 6 cores" in bench.succeed("e-sim", "-r", "2", "-c", "3", program).stderr
    assert "no preset" in bench.run("e-sim", "-p", "parallella2", program).stderr


def test_s_records_get_the_symbols_of_the_file_that_they_came_from(bench, tmp_path):
    source = """#include <e-lib.h>
        int main(void) { *(volatile int *)0x12345678 = e_group_config.group_rows; }"""
    program = bench.device(bench.folder / write(bench, "wild.c", source))
    other, records = bench.device("worker.c", "-O2"), tmp_path / "wild.srec"
    bench.succeed("e-objcopy", "--srec-forceS3", "-O", "srec", program, records)
    (tmp_path / "wild.elf").write_bytes(other.read_bytes())
    bare = bench.on_chip(records)
    assert "0x12345678" in bare.stderr and " in " not in bare.stderr.splitlines()[1]
    assert "wild.c:2" in bench.on_chip(records, "--symbols", program).stderr
    assert "(--symbols)" in bench.on_chip(records, "--symbols", other).stderr
    missing = bench.run(bench.corefield, "host", "--symbols", "gone.elf", "--", "echo", "started")
    assert (missing.returncode, missing.stdout) == (1, "") and "gone.elf: " in missing.stderr

    (tmp_path / "renamed.elf").write_bytes(program.read_bytes())
    named = bench.on_chip(records)
    assert "wild.c:2" in named.stderr and named.record["cycles"] == bare.record["cycles"]
    assert "wild.c:2" in bench.on_board("e-loader", "-s", records).stderr
    commands = "break main\ncontinue\nprint e_group_config.group_id\n"
    assert "2056" in bench.run(bench.corefield, "debug", records, input=commands).stdout
