"""`corefield sweep` on local cores."""

import json
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import psutil
import pytest
from sweep_support import COREFIELD, EXAMPLES, wait_until, without_host_times


def direct(folder, *words):
    record = folder / "direct.json"
    words = [COREFIELD, words[0], "--record", record, *words[1:]]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return json.loads(record.read_text())


def test_the_example_agrees_with_direct_runs_and_has_the_right_front(project):
    shutil.copy(EXAMPLES / "sweeps/rings.png", project.folder)
    project.write((EXAMPLES / "sweeps/blur.toml").read_text())
    assert "36 points: 36 ok" in project.run()
    table = pd.read_parquet(project.folder / "s.results/results.parquet")
    text = pd.read_csv(project.folder / "s.results/results.csv")
    filled = table.dropna(axis="columns")
    pd.testing.assert_frame_equal(filled, text.dropna(axis="columns"), check_exact=True)

    keys = ["grid.size", "ocm.bytes", "ddr.bytes_per_cycle"]
    for _, row in table.iloc[[0, 22]].iterrows():
        settings = [f"--set={key}={row[key]}" for key in keys]
        words = ["filter", "gaussian", "rings.png", "--size=5", "-o", "x.png", *settings]
        assert row["cycles"] == direct(project.folder, *words)["cycles"]
    size, ocm, width = (table[key] for key in keys)
    assert (table["area"] == size**2 + ocm / 1024 + 8 * width).all()
    assert (table["seconds"] == table["cycles"] / 1e9).all()
    scores = table[["cycles", "area"]].to_numpy()
    beaten = [((scores <= mine).all(1) & (scores < mine).any(1)).any() for mine in scores]
    assert list(~table["pareto"]) == beaten
    assert 1 < sum(beaten) < 35


def test_a_solve_over_families_and_options(project):
    shutil.copy(EXAMPLES / "sweeps/membrane.mtx", project.folder)
    project.write("keep = true\n" + (EXAMPLES / "sweeps/solve.toml").read_text())
    assert "18 points: 18 ok" in project.run()
    row = next(row for row in project.rows() if row["split"] == "2+6")
    record = direct(project.folder, "solve", "membrane.mtx", "--machine=myriad1", "--split=2+6")
    assert int(row["cycles"]) == record["cycles"]
    assert float(row["solve.backward_error"]) == record["solve"]["backward_error"]
    assert [it.name for it in (project.folder / "s.results/points" / row["key"]).iterdir()] == [
        "x.npy"
    ]


def test_machine_files_placed_programs_and_paths_outside_the_folder(project):
    west, east = EXAMPLES / "epiphany/swap/west.s", project.folder.parent / "sweep-east.s"
    shutil.copy(EXAMPLES / "epiphany/swap/east.s", east)
    (project.folder / "base.toml").write_text('extends = "e16"\nmesh.hop = 40\n')
    (project.folder / "slow.toml").write_text('extends = "base.toml"\nclock_mhz = 100\n')
    project.write(f"""command = ["run", "{west}@0,0", "../sweep-east.s@0,1"]
        [grid]
        machine = ["e16", "slow.toml"]
        pipeline.branch_penalty = [0, 9]""")
    project.run()
    row = project.rows()[3]
    words = [f"{west}@0,0", f"{east}@0,1", "--machine=slow.toml", "--set=pipeline.branch_penalty=9"]
    assert int(row["cycles"]) == direct(project.folder, "run", *words)["cycles"]
    assert float(row["seconds"]) == int(row["cycles"]) / 100e6
    (project.folder / "base.toml").write_text('extends = "e16"\nmesh.hop = 41\n')
    assert "2 run and 2 reused" in project.run()


def test_c_programs_bring_their_headers_and_hosts_their_devices(project):
    (project.folder / "lib").mkdir()
    (project.folder / "lib/a.h").write_text('#include "b.h"\n')
    (project.folder / "lib/b.h").write_text("#define LIMIT 2\n")
    (project.folder / "x.c").write_text('#include "lib/a.h"\nint main(void) { return N > LIMIT; }')
    project.write('command = "run x.c --cflags=-DN={n}"\n[grid]\nn = [2, 3]')
    project.run()
    assert [row["status"] for row in project.rows()] == ["ok", "failed"]
    (project.folder / "lib/b.h").write_text("#define LIMIT 3\n")
    assert "2 points: 2 ok" in project.run()

    shutil.copytree(EXAMPLES / "parallella", project.folder / "p", ignore=lambda *_: ["build"])
    make = 'eval "$("$0" sdk env)" && make -C p build/hello build/hello.elf'
    subprocess.run(["bash", "-c", make, COREFIELD], cwd=project.folder, check=True)
    project.write('command = "host p/build/hello"\n[grid]\n--perturb = [1, 2]')
    assert "2 points: 2 ok" in project.run()
    with (project.folder / "p/build/hello.elf").open("ab") as device:
        device.write(b"changed")
    assert "2 run and 0 reused" in project.run()


def test_results_are_keyed_by_content(project):
    weight = project.folder / "weight.txt"
    weight.write_text("7")
    start = 'command = "./kernel {case}"\ninputs = ["weight.txt"]\n[grid]\n'
    project.write(start + 'case = ["a", "b"]\n--depth = 1\n--perturb = 1')
    project.run()
    first = project.rows()
    # Neither a file's date, nor the order of the keys, nor further points matter.
    weight.write_text("7")
    project.write(start + '--perturb = 1\n--depth = 1\ncase = ["c", "b", "a"]')
    assert "1 run and 2 reused" in project.run()
    weight.write_text("8")
    assert "3 run and 0 reused" in project.run()
    assert {row["cycles"] for row in project.rows()} == {"8"}
    weight.write_text("7")
    assert "0 run and 3 reused" in project.run()

    stored = project.folder / "s.results/points" / f"{first[0]['key']}.json"
    stored.write_text(stored.read_text()[:50])
    assert "1 run and 2 reused" in project.run()
    stored.write_text('{"format": 2}')
    assert "reads results of format 1" in project.run(status=1)


def test_failing_and_hanging_points_are_recorded_and_the_rest_go_on(project):
    text = 'command = "./kernel {case}"\n[grid]\ncase = ["fail", "hang", "silent", "a"]'
    project.write("timeout = 1.5\n" + text)
    assert "4 points: 1 ok, 2 failed, 1 timeout" in project.run()
    assert [(row["status"], row["error"]) for row in project.rows()] == [
        ("failed", "it went wrong"),
        ("timeout", "still running after the `timeout` of 1.5 s"),
        ("failed", "it wrote no record to the file of --record"),
        ("ok", ""),
    ]
    wait_until(lambda: not project.survivors())
    assert "0 run and 4 reused" in project.run()
    project.write("timeout = 0.2\n" + text)
    assert "3 run and 1 reused" in project.run("--retry")
    project.write("timeout = 0.3\n" + text)
    assert "1 run and 3 reused" in project.run()


def test_values_that_clash_only_at_some_points_make_those_invalid(project):
    project.write("""command = "./kernel a"
        [grid]
        machine = ["myriad1", "myriad2"]
        shave.count = [8, 12]""")
    project.run()
    assert [row["status"] for row in project.rows()] == ["ok", "invalid", "ok", "ok"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_sweep_leaves_no_process_and_resumes(project, how):
    project.write('command = "./kernel {case}"\n[grid]\ncase = ["a", "b", "gated1", "gated2", "c"]')
    sweep = project.start("--workers=2")
    points = project.folder / "s.results/points"
    wait_until(lambda: len(project.starts()) == 4 and len(list(points.glob("*.json"))) == 2)
    assert "another sweep is running" in project.run(status=1)
    sweep.send_signal(how)
    sweep.communicate()
    wait_until(lambda: not project.survivors())
    if how != signal.SIGKILL:
        assert sweep.returncode == 130
        assert [row["status"] for row in project.rows()] == 2 * ["ok"] + 3 * ["pending"]

    project.gate.touch()
    project.log.write_text("")
    assert "3 run and 2 reused" in project.run()
    assert project.started() == ["c", "gated1", "gated2"]
    assert not (points / ".scratch").exists()
    project.run("--output=whole")
    assert without_host_times(project.rows()) == without_host_times(project.rows("whole"))


def point_of(sweep):
    """The sweep's one running point, once it has set up its own handling of signals."""
    found = []

    def is_ready():
        found[:] = psutil.Process(sweep.pid).children()
        return found and found[0].num_threads() > 1

    wait_until(is_ready)
    return found[0]


def test_a_point_ended_from_outside_is_tried_again_but_a_guests_status_stands(project):
    (project.folder / "spin.s").write_text("1: add r0, r0, #1\nb 1b")
    project.write('command = "run spin.s"\n[grid]\nmachine = "e16"')
    sweep = project.start()
    for how in signal.SIGTERM, signal.SIGINT:
        point = point_of(sweep)
        point.send_signal(how)
        wait_until(lambda point=point: not point.is_running())
    assert "1 point: 1 killed" in sweep.communicate()[0]

    (project.folder / "spin.s").write_text("mov r0, #143\ntrap 3")
    assert "1 point: 1 failed" in project.run(status=1)


def test_a_corefield_replaced_midway_stores_nothing(project):
    program = Path(shutil.copy(COREFIELD, project.folder))
    (project.folder / "spin.s").write_text("1: add r0, r0, #1\nb 1b")
    project.write('command = "run spin.s"\n[grid]\nmachine = "e16"')
    sweep = project.start(program=program)
    point = point_of(sweep)
    program.touch()
    point.send_signal(signal.SIGABRT)
    assert "it was replaced during the sweep" in sweep.communicate()[1]
    assert not list(project.folder.glob("s.results/points/*.json"))


def test_a_missing_sdk_is_one_error_and_no_stored_failure(project):
    (project.folder / "A.csv").write_text("4")
    project.write('command = "solve A.csv"\n[grid]\nmachine = ["q8", "e16"]')
    project.environment["COREFIELD_SDK"] = str(project.folder / "none")
    assert "run `corefield sdk install`" in project.run(status=1)
    assert not (project.folder / "s.results").exists()


def test_text_stays_text(project):
    texts = ["=1+1", "@SUM(A1)", '</title><script>alert("x")</script>', 'a,b\n"c"; $(id) \'é']
    project.write(f"""description = "<img src=x onerror=alert(1)>"
        command = "./kernel {{case}}"
        [grid]
        case = {json.dumps(texts)}
        machine = ["q8", "q16"]""")
    project.run()
    assert [row["case"] for row in project.rows()[::2]] == ["'=1+1", "'@SUM(A1)", *texts[2:]]
    assert list(pd.read_parquet(project.folder / "s.results/results.parquet")["case"][::2]) == texts

    tags, data = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), data.append
    parser.feed((project.folder / "s.results/report.html").read_text())
    assert "svg" in tags
    assert "img" not in tags and tags.count("script") == 1
    assert f"case = {texts[2]}" in data


def test_a_name_in_no_record_is_refused_after_the_points_are_stored(project):
    shutil.copy(EXAMPLES / "sweeps/rings.png", project.folder)
    text = (
        'command = "filter sobel rings.png"\n[grid]\nmachine = "q8"\n[pareto]\nmaximize = "epu.%s"'
    )
    project.write(text % "mac")
    assert "s.toml:5: no point has a column `epu.mac`; did you mean `epu.macs`?" in project.run(
        status=1
    )
    project.write(text % "macs")
    assert "0 run and 1 reused" in project.run()


def test_a_plot_of_equal_times_shows_their_size(project):
    (project.folder / "a.csv").write_text("4,1\n1,3\n")
    project.write('command = "solve a.csv"\n[grid]\nmachine = ["q8", "q16"]')
    project.run()
    page = (project.folder / "s.results/report.html").read_text()
    ticks = re.findall(r'text-anchor="end">([-\d.e]+)<', page)
    assert ticks and all(1e-7 < float(tick) < 1e-5 for tick in ticks)
