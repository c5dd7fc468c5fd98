"""Runs of `corefield run` that would otherwise end well with a wrong answer."""

import pytest

PRELUDE = """#include <e-lib.h>
#include <stdlib.h>
#define SELF (e_group_config.core_row * e_group_config.group_cols + e_group_config.core_col)
#define ON_1(name) (*(volatile __typeof__(name) *)e_get_global_address(0, 1, &name))
"""


def run(bench, source, cores, *flags):
    (bench.folder / "quiet.c").write_text(PRELUDE + source)
    return bench.on_chip("quiet.c", "--cores", cores, *flags)


@pytest.mark.parametrize("cores", ["2x2", "3x3", "1x4"])
def test_each_core_has_a_heap_of_its_own(bench, cores):
    source = """volatile int shared SECTION("shared_dram") = 5;
        int main(void) {
            volatile int *block = malloc(4000);
            for (int i = 0; i < 1000; i++) block[i] = SELF;
            e_wait(E_CTIMER_0, 1000000);
            for (int i = 0; i < 1000; i++) if (block[i] != SELF) return 1;
            return shared != 5;
        }"""
    result = run(bench, source, cores)
    assert (result.returncode, result.kinds) == (0, [])


@pytest.mark.parametrize("level", ["-O1", "-O2", "-Os"])
@pytest.mark.parametrize(
    ("declaration", "flag", "test"),
    [
        ("int flag", "flag", "!flag"),
        ("char flags[4]", "flags[2]", "flags[2] != 3"),
        ("struct { int data, ready; } box", "box.ready", "box.ready < 2"),
    ],
)
def test_a_hoisted_flag_fails_the_run(bench, level, declaration, flag, test):
    source = f"""{declaration};
        int main(void) {{
            if (SELF == 0) {{ e_wait(E_CTIMER_0, 1000); ON_1({flag}) = 3; return 0; }}
            while ({test}) continue;
        }}"""
    result = run(bench, source, "1x2", f"--cflags={level}")
    assert (result.returncode, result.kinds) == (1, ["deadlock"])
    assert all(words in result.stderr for words in [f"`{flag}`", "volatile", "(0,1)"])


@pytest.mark.parametrize(
    "ending",
    [
        "for (;;) continue;",
        "if (state == 0) for (;;) continue;",
        "if (state == 0) { state = 1; for (;;) continue; }",
        '__asm__ volatile("idle");',
    ],
)
def test_a_core_that_stops_in_main_is_named(bench, ending):
    result = run(
        bench, f"volatile int state; int main(void) {{ if (SELF == 1) {{ {ending} }} }}", "1x2"
    )
    assert (result.returncode, result.kinds) == (0, ["no-exit"])
    assert "(0,1)" in result.stderr and "(0,0)" not in result.stderr
