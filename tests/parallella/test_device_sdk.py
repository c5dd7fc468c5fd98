"""The compiler, the start-up code, the linker scripts and e-lib."""

import os
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LIBC_OUTPUT = "1 42 0.25 18446744073709551615 1\n1 12345678901234567890\nat exit last"


def run(bench, program, *options):
    return bench.run(bench.corefield, "run", program, *options)


@pytest.mark.parametrize("level", ["-O0", "-Og", "-O1", "-O2", "-O3", "-Os"])
def test_c_programs_work_at_every_level(bench, level):
    result = run(bench, bench.device("libc.c", level, script=None))
    assert (result.returncode, result.stdout) == (3, LIBC_OUTPUT)


@pytest.mark.parametrize("script", ["fast", "legacy", "private"])
@pytest.mark.parametrize("flags", [(), ("-fleading-underscore", "-DOLD")])
def test_the_c_library_works_from_external_memory(bench, script, flags):
    result = run(bench, bench.device("libc.c", *flags, script=script))
    assert (result.returncode, result.stdout) == (3, LIBC_OUTPUT)


@pytest.mark.parametrize(("script", "home"), [("internal", 0), ("fast", 0), ("legacy", 0x8E5)])
@pytest.mark.parametrize("prefix", ["", "_"])
def test_scripts_have_the_vendors_symbols_and_sections(bench, script, home, prefix):
    flags = [f"-Wl,--defsym={prefix}_CORE_ROW_=33,--defsym={prefix}_CORE_COL_=9"]
    flags += ["-fleading-underscore"] * bool(prefix)
    program = bench.device("symbols.c", f"-DPROGRAM_SLICE={home}", *flags, script=script)
    assert run(bench, program).returncode == 0


@pytest.mark.parametrize("flags", [("-O0",), ("-O2",), ("-Os", "-fleading-underscore")])
def test_e_lib(bench, flags):
    assert run(bench, bench.device("group.c", *flags), "--cores", "2x3").returncode == 0
    assert run(bench, bench.device("peripherals.c", *flags)).returncode == 0


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("words", [2, 3, 400])
def test_a_handlers_variables_spare_its_saved_registers(bench, level, words):
    assert (
        run(bench, bench.device("peripherals.c", level, f"-DHANDLER_WORDS={words}")).returncode == 0
    )


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3", "-Os"])
def test_a_function_leaves_the_fpu_in_its_callers_mode(bench, level):
    assert run(bench, bench.device("modes.c", level)).returncode == 0


@pytest.mark.parametrize("flags", [("-O2",), ("-O0", "-fleading-underscore")])
def test_longjmp_restores_every_register_that_outlives_a_call(bench, flags):
    assert run(bench, bench.device("jump.c", *flags)).returncode == 0


def test_every_core_has_its_own_stdio_and_heap_under_private_ldf(bench):
    result = run(bench, bench.device("libc.c", "-DLINE_END", script="private"), "--cores", "all")
    assert sorted(result.stdout.splitlines()) == sorted(LIBC_OUTPUT.splitlines() * 16)


def test_old_programs_work_with_their_own_script_as_elf_and_srec(old_bench):
    program = old_bench.device("old.c", "-T", HERE / "device/old.ldf", script=None)
    old_bench.succeed("e-objcopy", "--srec-forceS3", "--output-target", "srec", program, "old.srec")
    assert run(old_bench, program).returncode == 0
    assert run(old_bench, "old.srec").returncode == 0


def test_a_script_may_count_on_the_c_library_being_there(bench):
    """The eSDK's scripts leave bank 0 by way of that section, even in a program that calls none of it."""
    (bench.folder / "bank.ldf").write_text("""
        MEMORY { ALL : ORIGIN = 0x58, LENGTH = 0x7000  BANK0 : ORIGIN = 0x58, LENGTH = 0x1000 }
        SECTIONS {
            ivt_reset 0 : { *.o(IVT_RESET) }
            loader_cfg 0x40 : { *(loader_cfg) }
            .reserved_crt0 : { *.o(RESERVED_CRT0) } > ALL
            .data_bank0 . : { *.o(.data_bank0) } > BANK0
            NEW_LIB_RO ADDR(.data_bank0) + SIZEOF(.data_bank0) : { *.o(libgloss_epiphany) } > ALL
            .init : { *(.init .fini) } > ALL
            .text : { *(.text .text.*) } > ALL
            .data : { *(.ctors .dtors .data* .rodata* .init_array .fini_array .eh_frame) } > ALL
            .bss : ALIGN(8) { __bss_start = .; *(.bss) _end = .; } > ALL
            __stack = 0x7ff0;
        }""")
    source = 'int x __attribute__((section(".data_bank0"))) = 5; int main(void) { return x; }'
    (bench.folder / "bank.c").write_text(source)
    assert run(bench, bench.build("e-gcc", "-T", "bank.ldf", "bank.c")).returncode == 5


def test_an_empty_program_leaves_the_core_nearly_empty(bench):
    (bench.folder / "empty.c").write_text("int main(void) { return 0; }")
    program = bench.build("e-gcc", "-T", bench.home / "bsps/current/internal.ldf", "empty.c")
    assert int(bench.succeed("e-size", program).stdout.splitlines()[1].split()[3]) < 850


def test_e_run_runs_printf_from_48_kib_of_flat_memory(bench):
    """Programs that place their own sections leave the C library no more room than it once took."""
    (bench.folder / "float.c").write_text('#include <stdio.h>\nmain() { printf("%.1f", 1.5); }')
    sections = (
        "-Wl,--section-start=.init=0x200,--section-start=IVT_RESET=0,--defsym=__stack=0xefff0"
    )
    program = bench.build("e-gcc", sections, "-Ttext=0x300", "-Tdata=0xb800", "float.c")
    assert "--e-core-mem" in bench.succeed("e-run", "--help").stdout
    assert bench.succeed("e-run", "--e-rows=1", "--e-core-mem", "1M", program).stdout == "1.5"


def test_the_vendors_options_are_accepted(bench):
    flags = ("-fsoftware-cache", "-mlra", "-mno-sched-prolog", "-Os")
    assert run(bench, bench.device("peripherals.c", *flags)).returncode == 0


def test_stale_libraries_are_rebuilt_without_the_compiler(bench, tmp_path):
    moved = tmp_path / "sdk"
    shutil.copytree(bench.home / "tools/e-gnu", moved / "tools/e-gnu", symlinks=True)
    (moved / "tools/e-gnu/epiphany-elf/lib/libe-lib.a").unlink()
    header = moved / "tools/e-gnu/epiphany-elf/include/e_dma.h"
    header.write_text("stale")
    with header.open() as in_use:
        result = bench.succeed(bench.corefield, "sdk", "env", env={"COREFIELD_SDK": str(moved)})
        assert in_use.read() == "stale" and "e_dma_copy" in header.read_text()
    assert b"build-libraries" not in (moved / "tools/host/lib/libe-hal.so").read_bytes()
    assert f"export EPIPHANY_HOME='{moved}'" in result.stdout
    assert "libraries" in result.stderr and "compiler" not in result.stderr
    assert (moved / "tools/e-gnu/epiphany-elf/lib/libe-lib.a").exists()
    again = bench.succeed(bench.corefield, "sdk", "env", env={"COREFIELD_SDK": str(moved)})
    assert again.stderr == ""


@pytest.mark.parametrize(
    ("action", "folder", "path", "message"),
    [
        (["env"], "sdk", None, "run `corefield sdk install`"),
        (
            ["install"],
            "my sdk",
            None,
            "set COREFIELD_SDK to a folder with a plainer name",
        ),
        (["install"], "sdk", "/nonexistent", "apt-get install gcc g++ make"),
        (["install"], "sdk", "/nonexistent", "dnf install gcc gcc-c++ make"),
        (["install"], "sdk", "/nonexistent", "pacman -S gcc make"),
        (["install", "--from", "/etc/passwd"], "sdk", None, "cannot install /etc/passwd"),
        (
            ["install", "--sources", "."],
            "sdk",
            None,
            "does not hold binutils-2.40.tar.xz",
        ),
    ],
)
def test_installing_explains_what_is_missing(bench, tmp_path, action, folder, path, message):
    environment = {"COREFIELD_SDK": str(tmp_path / folder)} | ({"PATH": path} if path else {})
    result = bench.run(bench.corefield, "sdk", *action, env=environment)
    assert result.returncode == 1 and message in result.stderr and result.stdout == ""


def test_a_packed_sdk_works_in_another_place(bench, tmp_path):
    pack, elsewhere = tmp_path / "sdk.tar.gz", {"COREFIELD_SDK": str(tmp_path / "sdk")}
    bench.succeed(bench.corefield, "sdk", "pack", pack)
    assert "exists already" in bench.run(bench.corefield, "sdk", "pack", pack).stderr
    bench.succeed(bench.corefield, "sdk", "install", "--from", pack, env=elsewhere)
    script = f"""set -e; . {tmp_path}/sdk/setup.sh; cd {tmp_path}
        e-gcc -O2 -T $EPIPHANY_HOME/bsps/current/internal.ldf {HERE}/device/worker.c -le-lib -o w.elf
        tools=$EPIPHANY_HOME/tools/host
        gcc -pthread {HERE}/host/interface.c -I$tools/include -L$tools/lib -le-hal -o host
        ./host groups w.elf; ldd host; e-gcc -print-libgcc-file-name"""
    paths = bench.succeed(
        "sh", "-c", script, env={"PATH": os.defpath, "LD_LIBRARY_PATH": ""}
    ).stdout
    assert paths.count(f"{tmp_path}/sdk/") == 2 and str(bench.home) not in paths


def test_a_failed_build_resumes_at_the_step_that_failed(bench, tmp_path):
    """Here `sh` is a mock, which notes each step and fails the first time that it builds GCC."""
    (tmp_path / "sh").write_text(
        f'#!/bin/sh\necho "$2" >>{tmp_path}/steps\n[ "$2" != build-gcc ] || {{ echo no room; exit 1; }}'
    )
    (tmp_path / "sh").chmod(0o755)
    path = f"{tmp_path}:{bench.environment['PATH']}"
    for _ in range(2):
        environment = {"COREFIELD_SDK": str(tmp_path / "sdk"), "PATH": path}
        result = bench.run(bench.corefield, "sdk", "install", env=environment)
        assert result.returncode == 1 and "building GCC failed:\n    no room" in result.stderr
    assert (tmp_path / "steps").read_text().split()[-3:] == [
        "configure-gcc",
        "build-gcc",
        "build-gcc",
    ]
