"""`--check` on the programs beside this file.

The first line of each says what is to be found, what the report must mention, and where it runs.
`//~` marks the lines that the report must show, and `-DFIXED` gives a faulty program's twin.
"""

import json
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FAULTY = sorted((HERE / "faulty").glob("*.c"))
CORRECT = sorted((HERE / "correct").glob("*.c"))
HEADER = re.compile(
    r"// (?P<kind>\S+)(?: in `(?P<words>[^`]+)`)?(?: on (?P<cores>\dx\d))?"
    r"(?: with (?P<script>\w+)\.ldf)?(?P<host> with a host)?:"
)


def each(sources):
    return pytest.mark.parametrize("source", sources, ids=lambda source: source.stem)


def header(source):
    return HEADER.match(source.read_text())


def marked_lines(source, mark):
    return {n for n, line in enumerate(source.read_text().splitlines(), 1) if re.search(mark, line)}


def run(bench, source, flags, *options):
    setting = header(source)
    device = bench.device(source, *flags, script=setting["script"] or "internal")
    if setting["host"]:
        return bench.on_board(bench.host(source, "-g", *flags), device, options=options)
    return bench.on_chip(device, "--cores", setting["cores"], *options)


def shown_lines(result, source):
    sides = [side for finding in result.record["findings"] for side in finding["sides"]]
    return {side["line"] for side in sides if side.get("file") == str(source)}


@each(FAULTY)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_fault_is_found_at_its_lines(bench, source, level):
    result, kind = run(bench, source, [level], "--check"), header(source)["kind"]
    assert set(result.kinds) == {kind}, result.stderr
    assert shown_lines(result, source) == marked_lines(source, "//~"), result.stderr
    assert (header(source)["words"] or "") in result.stderr
    assert result.returncode == (0 if kind == "bank-conflict" else 1)


@each(FAULTY)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_its_twin_gets_no_finding(bench, source, level):
    for options in ([], ["--perturb", "1"]):
        result = run(bench, source, [level, "-DFIXED"], "--check", *options)
        assert (result.returncode, result.kinds) == (0, []), result.stderr


@each([it for it in FAULTY if header(it)["kind"] == "deadlock" and not header(it)["host"]])
def test_a_deadlock_is_reported_without_check(bench, source):
    result = run(bench, source, ["-O2"])
    assert (result.returncode, result.kinds) == (1, ["deadlock"])
    assert shown_lines(result, source) == marked_lines(source, "//~$"), result.stderr
    assert header(source)["words"] in result.stderr


@each(CORRECT)
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_a_correct_idiom_gets_no_finding(bench, source, level):
    for options in ([], ["--perturb", "1"], ["--perturb", "2"]):
        result = run(bench, source, [level], "--check", *options)
        assert (result.returncode, result.kinds) == (0, []), f"{options}\n{result.stderr}"


@each([it for it in FAULTY if it.stem != "host_waits_first"])
def test_findings_are_the_same_on_both_engines_and_any_threads(bench, source):
    ways = (
        ["--engine", "interp", "--threads", "1"],
        ["--jit-threshold", "1", "--threads", "2"],
        ["--threads", "7"],
    )
    records = [run(bench, source, ["-O2"], "--check", *way).record | {"wall": 0} for way in ways]
    assert records[0]["findings"] and records[0] == records[1] == records[2]


@each(CORRECT)
def test_checking_changes_nothing_in_the_run(bench, source):
    plain, checked = (run(bench, source, ["-O2"], *options) for options in ([], ["--check"]))
    assert plain.record | {"wall": 0} == checked.record | {"wall": 0}


def test_a_report_has_both_sides_and_says_what_to_do(bench):
    source = HERE / "faulty/delay_for_flag.c"
    text = run(bench, source, ["-O2"], "--check").record["findings"][0]["message"]
    text = re.sub(r"(cycle|pc) \w+", r"\1 N", text.replace(str(source), source.name))
    assert (
        re.sub(r"0x8090\w{4}", "ADDRESS", text)
        == (HERE / "delay_for_flag.txt").read_text().rstrip()
    )


def test_a_finding_on_sixteen_cores_is_printed_once(bench):
    result = run(bench, HERE / "faulty/unlocked_counter.c", ["-O2"], "--check")
    assert result.stderr.count("error[race]") == 1
    assert len(result.record["findings"][0]["actors"]) == 16


@pytest.mark.parametrize(
    ("rule", "kinds"),
    [
        ("race variable=result", []),
        ("* function=ma* file=faulty/delay_for_flag.c line=9", []),
        ("ordering variable=result", ["race"]),
        ("race variable=ready", ["race"]),
    ],
)
def test_a_file_suppresses_findings(bench, tmp_path, rule, kinds):
    (tmp_path / "known").write_text(f"format = 1\n{rule}  # on purpose\n")
    options = ("--check", "--suppress", tmp_path / "known")
    result = run(bench, HERE / "faulty/delay_for_flag.c", ["-O2"], *options)
    assert (result.returncode, result.kinds) == (len(kinds), kinds)


@pytest.mark.parametrize("name", ["delay_for_flag", "host_writes_late"])
def test_a_bad_file_of_suppressions_is_refused(bench, tmp_path, name):
    (tmp_path / "known").write_text("format = 1\nrace varible=x\n")
    options = ("--check", "--suppress", tmp_path / "known")
    result = run(bench, HERE / f"faulty/{name}.c", ["-O2"], *options)
    assert result.returncode == 1 and "known:2: there is no key `varible`" in result.stderr


@pytest.mark.parametrize("name", ["delay_for_flag", "host_writes_late", "wrong_value"])
def test_findings_reach_the_page(bench, tmp_path, name):
    page = tmp_path / "page.html"
    result = run(bench, HERE / f"faulty/{name}.c", ["-O2"], "--check", "--report", page)
    assert json.dumps(result.record["findings"][0]["headline"]) in page.read_text()


@pytest.mark.parametrize(("flags", "status"), [(["-O2"], 1), (["-O2", "-DFIXED"], 0)])
def test_a_host_that_is_started_directly_fails_too(bench, flags, status):
    source = HERE / "faulty/host_writes_late.c"
    programs = bench.host(source, "-g", *flags), bench.device(source, *flags)
    result = bench.run(*programs, env={"COREFIELD_OPTIONS": "--check"})
    assert (result.returncode, result.stderr.count("error[race]")) == (status, status)


def test_a_seed_shows_a_wrong_result_again_and_again(bench):
    source = HERE / "faulty/data_on_third_core.c"
    assert run(bench, source, ["-O2"]).returncode == 0
    seeds = (str(seed) for seed in range(100))
    seed = next(seed for seed in seeds if run(bench, source, ["-O2"], "--perturb", seed).returncode)
    again = run(bench, source, ["-O2"], "--perturb", seed, "--check")
    assert again.record["cores"][1]["exit_status"] == 1 and "has arrived" in again.stderr


@pytest.mark.parametrize("flags", [(), ("-s",), ("-fleading-underscore",), ("-flto",)])
def test_software_floating_point_gets_no_finding_whatever_its_names(bench, flags):
    source = bench.folder / "doubles.c"
    source.write_text("""#include <stdio.h>
        volatile double zero;
        volatile float small;
        int main(void) { printf("%f %g %e %f", 1.5, zero * 3, zero - zero, (float)(small / 3.0)); }""")
    result = bench.on_chip(bench.device(source, "-O2", *flags, script="fast"), "--check")
    assert (result.stdout, result.kinds) == ("1.500000 0 0.000000e+00 0.000000", []), result.stderr
