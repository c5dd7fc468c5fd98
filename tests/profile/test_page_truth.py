"""A run has one simulated time and one outcome, wherever they are shown."""

import csv
import json
import re
from pathlib import Path

import pytest
from page_support import Page
from profile_support import assembled, corefield

RELEASED = Path(__file__).parents[1] / "released/records"
UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1}
COUNT = "_start: mov r0, #%d\n1: sub r0, r0, #1\nbne 1b\n"
WHOLE = COUNT % 20000 + "trap 3\n"


def time_in(text):
    number, unit = re.search(r"([\d.]+)\s(ns|us|µs|ms|s)\b", text).groups()
    return float(number) * UNITS[unit]


def compared(browser, folder, first, second):
    corefield("report", first, second, "-o", folder / "both.html", folder=folder)
    return Page(browser, folder / "both.html")


@pytest.mark.parametrize(
    ("machine", "command"),
    [
        ("e16", "run whole.s"),
        ("q8", "filter median in.pgm -o out.pgm"),
        ("q16", "infer net.onnx"),
        ("e16", "solve A.npy"),
        ("q8", "solve A.npy"),
        ("myriad2", "solve A.npy"),
    ],
)
def test_terminal_page_and_sweep_give_one_time(browser, sample, tmp_path, machine, command):
    inputs = sample("native").path.parent
    (tmp_path / "whole.s").write_text(WHOLE)
    for name in ["in.pgm", "net.onnx", "A.npy"]:
        (tmp_path / name).write_bytes((inputs / name).read_bytes())
    # A slow clock gives the terminal's milliseconds enough digits.
    options = [f"--machine={machine}", "--set=clock_mhz=10", "--record=r.json"]
    done = corefield(*command.split(), *options, folder=tmp_path)
    record = json.loads((tmp_path / "r.json").read_text())
    on_host = 0 if "myriad" in record else record.get("offload", {}).get("host_seconds", 0)
    assert (on_host > 0) == (command == "solve A.npy" and machine != "myriad2")
    assert record["seconds"] == pytest.approx(record["cycles"] / 10e6 + on_host, rel=1e-12)
    assert record["outcome"] == "ok" and "failure" not in record

    line = re.search(
        rf"^({machine}: \d+ cycles|simulated time).*", done.stdout + done.stderr, re.MULTILINE
    )
    assert time_in(line[0]) == pytest.approx(record["seconds"], abs=0.51e-6)
    corefield("report", "r.json", folder=tmp_path)
    shown = Page(browser, tmp_path / "r.html").tiles()["Simulated time"]
    assert time_in(shown) == pytest.approx(float(f"{record['seconds']:.3g}"))
    grid = f'[grid]\nmachine = "{machine}"\nclock_mhz = 10'
    (tmp_path / "s.toml").write_text(f'command = "{command}"\n{grid}')
    corefield("sweep", "s.toml", folder=tmp_path)
    [row] = csv.DictReader((tmp_path / "s.results/results.csv").read_text().splitlines())
    assert (float(row["seconds"]), row["outcome"]) == (record["seconds"], "ok")


@pytest.mark.parametrize(
    ("source", "options", "status", "outcome", "reason"),
    [
        (WHOLE, ["--max-cycles=1000"], 1, "cut-short", "still running at the limit of 1000"),
        ("movt r1, #0x4000\nstr r0, [r1]\ntrap 3\n", ["--machine=e16"], 1, "failed", "0x4000"),
        ("mov r0, #7\ntrap 3\n", ["--cores=1x2"], 7, "failed", "the program exited with status 7"),
    ],
)
def test_a_run_that_went_wrong_leads_with_that_and_is_never_faster(
    browser, tmp_path, source, options, status, outcome, reason
):
    assembled(tmp_path, WHOLE, name="whole")
    run = assembled(tmp_path, source, *options, name="bad", status=status)
    assert run.record["outcome"] == outcome and reason in run.record["failure"]
    assert run.record["failure"] in run.stderr
    page = Page(browser, run.page)
    assert page.text("main > :first-child .sentence") == run.record["failure"]
    assert page.tiles().get("Exit status") == ("7" if status == 7 else None)
    for names in [("whole.json", "bad.json"), ("bad.json", "whole.json")]:
        page = compared(browser, tmp_path, *names)
        assert re.match("bad.json (failed|was cut short), so", page.text(".sentence"))
        assert reason in page.text() and not page.all(".overview .yes, .overview .no")
        assert not re.search("faster|slower", page.text())


def test_failures_that_leave_no_finding_are_in_the_record(sample, tmp_path):
    inputs = sample("native").path.parent
    for command, status in [
        (("host", "--", "sh", "-c", "exit 4"), 4),
        (("solve", inputs / "A.npy", "--method=plain", "--max-iterations=1"), 1),
    ]:
        corefield(command[0], "--record=r.json", *command[1:], folder=tmp_path, status=status)
        record = json.loads((tmp_path / "r.json").read_text())
        assert record["outcome"] == "failed"
        assert record.get("exit_status") == (4 if status == 4 else None)


def test_the_hosts_time_counts_in_a_comparison_of_solves(browser, sample, tmp_path):
    runs = sorted(map(sample, ["e16-solve", "q8-solve"]), key=lambda run: run.record["seconds"])
    fast, slow = (run.record["offload"] for run in runs)
    ratio = slow["seconds"] / fast["seconds"]
    assert abs(slow["chip_seconds"] / fast["chip_seconds"] / ratio - 1) > 0.1
    page = compared(browser, tmp_path, runs[1].path, runs[0].path)
    assert f" is {ratio:.3g} times faster than " in page.text(".sentence")
    page = compared(browser, tmp_path, runs[0].path, sample("native").path)
    assert "cannot be compared in speed" in page.text(".sentence")


def test_fewer_cycles_at_a_slower_clock_do_not_win(browser, tmp_path):
    for name, turns, clock in [("many", 20000, 1000), ("few", 10000, 100)]:
        (tmp_path / "p.s").write_text(COUNT % turns + "trap 3\n")
        corefield(
            "run", "p.s", f"--set=clock_mhz={clock}", f"--record={name}.json", folder=tmp_path
        )
    page = compared(browser, tmp_path, "many.json", "few.json")
    assert page.text(".sentence") == "few.json is 5 times slower than many.json, in simulated time."
    assert page.texts(".overview tr:has(.yes) td:first-child") == ["Instructions"]


@pytest.mark.parametrize(
    ("name", "time", "failure"),
    [
        ("profiled", lambda it: it["cycles"] / (1e6 * it["profile"]["clock_mhz"]), None),
        ("solve", lambda it: it["offload"]["seconds"], None),
        ("plain", None, None),
        ("cut-short", None, "still running at the limit of 100 cycles (--max-cycles)"),
        ("exited", None, "the program exited with status 7"),
    ],
)
def test_records_of_the_release_open(browser, tmp_path, name, time, failure):
    path = RELEASED / f"{name}.json"
    corefield("report", path, "-o", tmp_path / "r.html")
    page = Page(browser, tmp_path / "r.html")
    page.try_every_choice()
    assert page.texts(".failure .sentence") == ([failure] if failure else [])
    if time:
        expected = time(json.loads(path.read_text()))
        assert time_in(page.tiles()["Simulated time"]) == pytest.approx(expected, rel=0.005)
    verdict = compared(browser, tmp_path, RELEASED / "solve.json", path).text(".sentence")
    assert ("cannot be compared" in verdict) == (time is None)
