"""`corefield debug`, as a user types it."""

import json
import os
import pty
import random
import re
import select
from pathlib import Path

import pytest
from debug_support import COREFIELD, PROGRAMS, PROMPT, build, corefield, debug, line_of, mark_in

FOUR = ("--cores", "2x2")


def at(name: str, mark: str) -> str:
    return f"{name}.c:{line_of(name, mark)}"


def test_next_and_step_follow_the_source() -> None:
    commands = ["start", *["next"] * 6, *["step"] * 5, "finish", "finish"]
    answers = debug(commands, build("calls"))
    marks = [mark_in(answer) for answer in answers[:13]]
    assert marks[:8] == ["first", "loop", "call", "inline", "loop", "call", "inline", "add"]
    assert marks[9:] == ["loop", "call", "test", "call"]
    assert answers[12].startswith("The function returned 6.")
    assert answers[13] == "error: this is the outermost frame"


def test_reverse_steps_retrace_forward_ones() -> None:
    for forwards, backwards in [("next", "rn"), ("step", "rs"), ("stepi", "rsi"), ("nexti", "rni")]:
        answers = debug(["start", *[forwards] * 10, *[backwards] * 10], build("calls"))
        places = [re.findall(r"cycle \d+: .*", answer) for answer in answers]
        assert places[11:] == places[9::-1], forwards
        assert len({place[0] for place in places}) == 11


def test_backtrace_shows_recursion_and_each_frames_variables() -> None:
    commands = [f"break {at('calls', 'base')} if total == 3", "run", "bt", "up 2", "p n", "up"]
    answers = debug([*commands, "info locals", "down 9", "reverse-finish"], build("calls"))
    assert answers[2].splitlines() == [
        f"#0 factorial (n = 1) at {at('calls', 'base')}",
        f"#1 factorial (n = 2) at {at('calls', 'recurse')}",
        f"#2 factorial (n = 3) at {at('calls', 'recurse')}",
        f"#3 main at {at('calls', 'call')}",
    ]
    assert answers[4] == "n = 3"
    assert {"limit = 3", "i = 3"} <= set(answers[6].splitlines())
    assert "factorial (n = 2)" in answers[8] and mark_in(answers[8]) == "recurse"


def test_optimised_code_has_frames_for_inlined_calls() -> None:
    answers = debug(["break add", "run", "c", "c", "bt", "p total"], build("calls", "-O2"))
    assert answers[4].splitlines() == [
        f"#0 add (amount = 6) at {at('calls', 'add')}",
        f"#1 main at {at('calls', 'inline')}",
    ]
    assert answers[5] == "total = 3"


def test_values_are_shown_as_they_were_written() -> None:
    expected = {
        "p triangle.corners": "{{x = 1, y = 2}, {x = 3, y = 4}, {x = -5, y = 6}}",
        "p triangle.colour": "BLUE",
        "p triangle.next->area": "1.0",
        "p/x triangle.bits": "0x40200000",
        "p grid": "{{1, 2, 3}, {4, 5, 6}}",
        "p grid[0][1]@3": "{2, 3, 4}",
        "p third": repr(1 / 3),
        "p word": '"mesh"',
        "p word[1]": "101 'e'",
        "p triangle.tilt = -2": "-2",
        "p triangle.is_filled": "1",
        "set $r40 = 77": "77",
    }
    answers = debug(["start", *expected, "x/3dw grid[1]", "x/s triangle.name"], build("calls"))
    assert [answer.split(" = ", 1)[1] for answer in answers[1:-2]] == list(expected.values())
    assert answers[-2].endswith("<grid[1][0]>: 4 5 6") and answers[-1].endswith('"triangle"')


def random_expression(pick: random.Random, depth: int) -> str:
    """An expression whose value C defines, given -fwrapv."""
    if depth == 0:
        leaves = "large small triangle.tilt triangle.corners[2].x grid[1][2] *word BLUE 0x80000000"
        return pick.choice([*leaves.split(), "7u", "-3", "sizeof(point)", "(int)(third*100)"])
    a, b, c = (random_expression(pick, depth - 1) for _ in range(3))
    operator = pick.choice(["+", "-", "*", "&", "|", "^", "<", ">=", "==", "!=", "&&", "||"])
    cast = pick.choice(["short", "unsigned char", "unsigned", "long long", "_Bool"])
    forms = [f"{a} {operator} {b}"] * 4 + [f"({a} ? {b} : {c})", f"({cast}) {a}", f"~ {a}"]
    return pick.choice([*forms, f"({a}) / 7", f"({a}) % 5u", f"(({a}) >> 3)", f"- ({a})"])


def test_expressions_mean_what_the_compiler_makes_of_them(tmp_path: Path) -> None:
    pick = random.Random(1)
    expressions = [random_expression(pick, 1 + index % 3) for index in range(150)]
    expressions += ["&grid[1][1] - grid[0]", "*(*(grid + 1) + 2)", "sizeof triangle"]
    (tmp_path / "all.h").write_text("".join(f"SHOW({text})\n" for text in expressions))
    program = build("calls", f"-w -fwrapv -DEXPRESSIONS='\"{tmp_path}/all.h\"'")
    answers = debug(["start", *(f"p (long long) ({text})" for text in expressions)], program)
    compiled = corefield("run", program).stdout.splitlines()[1:]
    ours = [answer.rsplit(" = ", 1)[-1] for answer in answers[1:]]
    assert list(zip(expressions, ours, strict=True)) == list(
        zip(expressions, compiled, strict=True)
    )


def test_breakpoints_are_per_core_or_for_all() -> None:
    commands = ["break churn core 1,0", "run", "p seed", "delete", f"break {at('mesh', 'say')}"]
    answers = debug([*commands, "c", "c", "c", "c", "c"], build("mesh"), *FOUR)
    assert "core 0x848 (1,0)" in answers[1] and answers[2] == "seed = 2"
    cores = [re.findall(r"^core (0x\w+)", answer, re.MULTILINE)[0] for answer in answers[5:9]]
    assert sorted(cores) == ["0x808", "0x809", "0x848", "0x849"]
    assert answers[9].endswith("The run ended with status 0.")


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_watchpoints_name_remote_and_dma_writers(flags: str) -> None:
    commands = ["watch mailbox core 0,1", "watch copy core 1,1", "c", "origin", "c", "c", "rc"]
    answers = debug(commands, build("mesh", flags), *FOUR)
    assert "mailbox = 42 (was 0) on core 0x809" in answers[2]
    assert re.search(rf"written by core 0x808 .* in main at {at('mesh', 'post')}", answers[2])
    assert answers[3].startswith("core 0x808") and mark_in(answers[3]) == "post"
    assert answers[4] == answers[2]
    assert "copy[5] = 102 (was 0) on core 0x849" in answers[5]
    assert re.search(r"written by DMA channel \d of core 0x848 .*<source\[\d\]>", answers[5])


def test_backtrace_crosses_an_interrupt_and_steps_pass_over_one() -> None:
    commands = ["break tick core 0", "run", "bt", "delete", "finish", "finish", "next", "each me"]
    answers = debug(commands, build("mesh"), *FOUR)
    assert re.findall(r"#\d (\w+)", answers[2]) == ["tick", "churn", "main"]
    assert ": churn" in answers[4] and ": main" in answers[6]
    assert [line.split(": ")[1] for line in answers[7].splitlines()] == list("0123")


@pytest.mark.parametrize("options", [(), ("--set", "schedule.window=1"), ("--perturb", "3")])
@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_stopping_changes_no_cycle_and_no_output(
    flags: str, options: tuple[str, ...], tmp_path: Path
) -> None:
    words = (build("mesh", flags), *FOUR, *options, "--jit-threshold", "20", "--record")
    plain = corefield("run", *words, tmp_path / "plain.json")
    cycles = json.loads((tmp_path / "plain.json").read_text())["cycles"]
    pick = random.Random(f"{flags}{options}")
    motions = [
        "step",
        "next",
        "stepi",
        "nexti",
        "continue",
        "continue",
        "finish",
        "rs",
        "rn",
        "rsi",
        "rc",
    ]
    commands = ["break tick", "break e_barrier", "awatch turns core 0", "watch copy core all"]
    for _ in range(40):
        commands += [f"core {pick.randrange(4)}", pick.choice(motions), "bt all", "info reg all"]
        commands += [f"goto {pick.randrange(cycles)}"] * (pick.random() < 0.2)
    script = "\n".join([*commands, "delete", "continue"])
    debugged = corefield("debug", *words, tmp_path / "debugged.json", script=script)
    printed = re.findall(r"^\d \d [a-z]$", debugged.stdout, re.MULTILINE)
    assert printed == plain.stdout.splitlines() and len(printed) == 4
    records = [
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("plain", "debugged")
    ]
    assert {**records[0], "wall": None} == {**records[1], "wall": None}
    assert len(set(re.findall(r"cycle (\d+):", debugged.stdout))) > 20


def test_sixteen_cores_stop_at_the_same_places_with_and_without_the_jit() -> None:
    life = PROGRAMS.parents[2] / "examples/epiphany/life.c"
    words = (life, "--cores", "all", "--cflags", "-DGENERATIONS=3")
    commands = ["goto 150000", "cores", "watch received core 5", "rc", "origin", "rsi", "cores"]
    script = "\n".join([*commands, "delete", "continue"])
    plain, debugged = corefield("run", *words), corefield("debug", *words, script=script)
    assert plain.stdout in debugged.stdout and plain.stderr == debugged.stderr
    assert "written by core" in debugged.stdout and debugged.returncode == 0
    assert debugged.stdout == corefield("debug", *words, "--engine=interp", script=script).stdout


def test_a_fault_is_traced_back_to_its_cause() -> None:
    answers = debug(["run", "watch pointer", "rc", "bt", "p pointer"], build("faults"), "--", "w")
    assert answers[0].startswith("The run failed (unmapped).") and mark_in(answers[0]) == "wild"
    assert mark_in(answers[2]) == "spoil" and answers[3].startswith("#0 spoil")
    assert answers[4].endswith("<target>")


def test_a_change_is_kept_by_replays_and_dropped_by_a_new_run() -> None:
    commands = ["run", "start", "set flag = 1", "next", "rn", "p flag", "c", "run"]
    answers = debug(commands, build("faults"), "--", "h")
    assert answers[0].startswith("The run failed (deadlock).") and mark_in(answers[0]) == "hang"
    assert answers[5:] == ["flag = 1", "The run ended with status 0.", answers[0]]


def test_replays_repeat_input_and_print_nothing_twice(tmp_path: Path) -> None:
    (tmp_path / "in").write_text("one\ntwo\n")
    commands = [f"break {at('faults', 'echo')}", "c", "c", "rc", "x/s line", "c", "c"]
    answers = debug(commands, build("faults"), "--input", tmp_path / "in", "--", "input")
    assert answers[4].endswith('"one\\n"')
    assert re.findall("^got .*", "\n".join(answers), re.MULTILINE) == ["got one", "got two"]


def test_bkpt_stops_and_the_status_is_the_guests() -> None:
    result = corefield("debug", build("faults"), "--", "b", script="run\ncontinue")
    assert "The program executed BKPT." in result.stdout and result.returncode == 7


def test_assembly_is_stepped_by_line(tmp_path: Path) -> None:
    (tmp_path / "a.s").write_text("mov r0, #5\nadd r0, r0, #2\ntrap 3\n")
    answers = debug(["step", "step", "p $r0", "reverse-step", "p $r0"], tmp_path / "a.s")
    assert answers[1].endswith("3  trap 3") and (answers[2], answers[4]) == ("$r0 = 7", "$r0 = 5")


def test_a_host_programs_cores_can_be_debugged() -> None:
    commands = ["watch question core 0,1", "c", "next", "rn", "set question = 4", "delete", "c"]
    answers = debug(commands, "--host", "--", build("asker"), build("doubler"))
    assert "question = 21 (was 0)" in answers[1] and "written by the host" in answers[1]
    assert mark_in(answers[2]) == "answer" and "cannot go backwards" in answers[3]
    assert answers[6] == "answer 8\nThe run ended with status 3."


def test_mistakes_are_explained_and_the_session_goes_on() -> None:
    expected = {
        "frobnicate": "no command `frobnicate`",
        "break nowhere": "no function or label `nowhere`",
        "break other.c:3": "no code comes from a file called `other.c`",
        "break calls.c:999": "no code at or after line 999",
        "break main core 9,9": "no core `9,9`",
        "break main if total = 1": "compares with `==`",
        "print 1 +": "ends too soon",
        "print 1 / 0": "division by zero",
        "print factorial(3)": "cannot call",
        "print " + "(" * 100: "nests at most",
        "watch $r0": "not in memory",
        "x/4xw 0x40000000": "cannot read 0x40000000",
        "delete 5": "no breakpoint 5",
        "step many": "expected a whole number",
        "origin": "not stopped at a watchpoint",
    }
    for answer, part in zip(debug(list(expected), build("calls")), expected.values(), strict=True):
        assert answer.startswith("error: ") and part in answer
    assert corefield("debug", build("calls"), script="frobnicate").returncode == 1
    assert debug(["core 3,3", "stepi"], build("mesh"), *FOUR)[1].endswith("has no program")


def test_the_prompt_has_history_and_ctrl_c_stops_the_run() -> None:
    program = build("faults")
    process, terminal = pty.fork()
    if process == 0:
        words = [COREFIELD, "debug", program, "--", "endless"]
        os.execve(COREFIELD, words, os.environ | {"TERM": "xterm"})

    def expect(text: str) -> None:
        seen = b""
        while not re.search(text.encode(), seen, re.DOTALL):
            assert select.select([terminal], [], [], 30)[0], seen
            seen += os.read(terminal, 4096)

    prompt = ".*" + re.escape(PROMPT)
    try:
        expect(prompt)
        for keys, answer in [
            (b"print 6 * 7\r", "= 42" + prompt),
            (b"\x1b[A\x7f8\r", "= 48" + prompt),
            (b"print 1 + 1\rprint 2 + 3\r", "= 2.*= 5" + prompt),
            (b"continue\r", r"continue\S*\r\n"),
            (b"\x03", "Interrupted.*endless" + prompt),
            (b"stepi\r", "=>" + prompt),
            (b"\r", "=>" + prompt),
        ]:
            os.write(terminal, keys)
            expect(answer)
        os.write(terminal, b"\x04")
        assert os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) == 0
    finally:
        os.close(terminal)
