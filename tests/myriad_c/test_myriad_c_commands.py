"""`corefield run` and `corefield opencl` on a Myriad, and sweeps of them."""

import csv
import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = Path(os.environ.get("COREFIELD", ROOT / "target/debug/corefield")).resolve()
FILES = {
    "main.c": "#include <stdio.h>\nint twice(int);\n"
    'int main(int count, char **words) { printf("%s\\n", words[count - 1]); return twice(SEED); }',
    "twice.c": "int twice(int x) { return 2 * x; }",
    "wait.c": "#include <myriad.h>\n#include <length.h>\nint main(void) { myriad_pause(LENGTH); }",
    "include/length.h": "#define LENGTH 1000",
    "scale.cl": "kernel void scale(global const float *x, global float *y, float by) {\n"
    "    y[get_global_id(0)] = by * x[get_global_id(0)];\n}",
}
SCALE = "opencl scale.cl --global 12 --local 1 --arg x=x.npy --arg y=zeros:3,4"


@pytest.fixture
def command(tmp_path):
    (tmp_path / "include").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    np.save(tmp_path / "x.npy", np.arange(12, dtype=">f4").reshape(4, 3).T)

    def run(words, status=0, **variables):
        result = subprocess.run(
            [COREFIELD, *words.split()],
            cwd=tmp_path,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result

    return run


def test_several_files_make_one_program(command, tmp_path):
    result = command(
        "run main.c twice.c --machine myriad1 --cflags -DSEED=3 --record r.json -- a b", 6
    )
    record = json.loads((tmp_path / "r.json").read_text())
    assert (result.stdout, record["exit_status"], record["outcome"]) == ("b\n", 6, "failed")
    assert f"myriad1: {record['cycles']} cycles" in result.stderr


@pytest.mark.parametrize(
    "words", ["run wait.c --machine myriad2 --cflags -Iinclude", f"{SCALE} --arg by=2 --shaves 1"]
)
def test_a_profile_names_the_source(command, tmp_path, words):
    result = command(f"{words} --report page.html --trace run.pftrace --record r.json")
    line, text = ("wait.c:3", "myriad_pause") if "wait" in words else ("scale.cl:2", "by * x")
    assert line in result.stderr and ".rs" not in (tmp_path / "r.json").read_text()
    assert text in (tmp_path / "page.html").read_text()
    assert (tmp_path / "run.pftrace").stat().st_size > 0


def test_a_kernel_reads_and_writes_npy_files(command, tmp_path):
    assert "`y`: float32 [3, 4], from -5.5 to" in command(f"{SCALE} --arg by=-0.5 -o out").stdout
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), np.load(tmp_path / "x.npy") / -2)
    assert "scale on a SHAVE" in command("opencl scale.cl --listing").stdout


def test_a_kernel_that_fails_writes_no_array(command, tmp_path):
    result = command(f"{SCALE.replace('12', '13')} --arg by=1 -o out", 1)
    assert "scale.cl:2" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run twice.c --machine myriad1 --cores all", "--cores is only for an Epiphany"),
        ("run twice.c@0,0 --machine myriad1", "@ROW,COL is only for an Epiphany"),
        ("run twice.c --machine myriad1 --gdb 0", "--gdb is only for an Epiphany"),
        ("run twice.c --machine myriad1 --trace-instructions", "only for an Epiphany"),
        ("run twice.c --main-on shave", "--main-on is for a Myriad"),
        ("run twice.c --machine myriad1", "`main`"),
        ("run main.c --machine myriad1", "main.c:3"),
        ("run absent.c --machine myriad1", "absent.c"),
        ("run scale.cl --machine myriad1", "`corefield opencl` runs"),
        ("run wait.c --machine myriad1 --cflags -Iinclude --max-cycles 900", "wait.c:3"),
        (SCALE, "needs an --arg for by"),
        (f"{SCALE} --arg bye=1", "did you mean `by`"),
        (f"{SCALE} --arg by=1 --arg by=2", "gives `by` twice"),
        (f"{SCALE} --arg by=x.npy", "`float by` needs a number"),
        (f"{SCALE} --arg by=1e99", "needs a number that fits float32"),
        (f"{SCALE},99999999 --arg by=1", "bytes of DDR"),
        (f"{SCALE} --arg by=1 --shaves 13", "has 12 SHAVEs"),
        (f"{SCALE} --arg by=1 --machine q8", "myriad"),
    ],
)
def test_a_mistake_is_refused(command, words, cause):
    assert cause in command(words, 1).stderr


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("int *p; if (*p) puts(words[0]);", "uninitialized"),
        ('int zero = 0; printf("%d", 10 / zero);', "C leaves undefined"),
        ("int far = 33; return 1 << far;", "C leaves undefined"),
        ("volatile char big[count << 30]; return big[0];", "stack overflow"),
    ],
)
def test_a_mistake_in_the_program_is_named_once_with_its_line(command, tmp_path, statement, cause):
    (tmp_path / "p.c").write_text(
        f"#include <stdio.h>\nint main(int count, char **words) {{\n{statement}\n}}"
    )
    message = command("run p.c --machine myriad1", 1).stderr
    assert "p.c:3" in message and len([it for it in message.splitlines() if cause in it]) == 1


def test_sleeping_takes_simulated_time(command, tmp_path):
    (tmp_path / "p.c").write_text("""#include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            struct timespec time = {1, 2000000};
            sleep(30), usleep(40000), nanosleep(&time, NULL);
            clock_gettime(CLOCK_MONOTONIC, &time);
            printf("%d s %ld ms", (int)time.tv_sec, time.tv_nsec / 1000000);
        }""")
    assert command("run p.c --machine myriad2").stdout == "31 s 42 ms"


def test_modf_splits_as_pythons_does(command, tmp_path):
    (tmp_path / "p.c").write_text(r"""#include <math.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            while (*++words) {
                double x = atof(*words), whole, part = modf(x, &whole);
                float narrow_whole, narrow_part = modff(x, &narrow_whole);
                printf("%g %g %g %g\n", part, whole, narrow_part, narrow_whole);
            }
        }""")
    words = "2.75 -2.75 -3 -0.0 0.25 1e30 inf -inf nan"
    lines = command(f"run p.c --machine myriad1 -- {words}").stdout.splitlines()
    assert lines == [" ".join(f"{it:g}" for it in 2 * math.modf(float(x))) for x in words.split()]


def test_a_listing_quotes_only_regular_files(command, tmp_path):
    os.mkfifo(tmp_path / "pipe.c")
    (tmp_path / "p.c").write_text(
        'int main(int count, char **words) {\ncount *= count;\n#line 1 "pipe.c"\nreturn count / 3; }'
    )
    listing = command("run p.c --machine myriad1 --listing main").stdout
    assert "count *= count" in listing and "pipe.c:1" in listing


def test_only_c_on_a_myriad_needs_clang(command, tmp_path):
    missing = {"PATH": str(tmp_path / "include"), "COREFIELD_CLANG": ""}
    assert "clang-19" in command("run twice.c --machine myriad1", 1, **missing).stderr
    assert "clang-19" in command(f"{SCALE} --arg by=1", 1, **missing).stderr
    np.save(tmp_path / "a.npy", np.eye(8))
    command("solve a.npy --machine myriad1", **missing)


def test_sweeps_follow_the_headers_that_clang_reads(command, tmp_path):
    def cycles(words, grid):
        (tmp_path / "s.toml").write_text(f'command = "{words}"\n[grid]\n{grid}')
        command("sweep s.toml -j 1", COREFIELD_SDK=str(tmp_path / "none"))
        with open(tmp_path / "s.results/results.csv") as table:
            return [int(row["cycles"]) for row in csv.DictReader(table)]

    program = f"run wait.c --cflags=-I{tmp_path}/include", 'machine = ["myriad1", "myriad2"]'
    before = cycles(*program)
    (tmp_path / "include/length.h").write_text("#define LENGTH 1500")
    assert cycles(*program) == [count + 500 for count in before]
    slow, quick = cycles(f"{SCALE} --arg by=2", "ddr.latency_cycles = [500, 100]")
    assert slow - quick == 2 * 400
