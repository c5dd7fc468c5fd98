"""The profile's figures, against the architecture reference and the chips' own counters."""

import json

import pytest
from profile_support import MANDELBROT, PROFILED, ROOT, Run, assembled, corefield, pair


@pytest.mark.parametrize("name", PROFILED)
def test_every_core_adds_up_to_the_total(sample, name):
    run = sample(name)
    profile = run.profile
    assert profile["total"] == run.record["cycles"]
    assert {sum(core["cycles"]) for core in profile["cores"]} == {profile["total"]}
    for cause in range(len(profile["causes"]) - 1):
        by_core, by_function = (
            sum(item["cycles"][cause] for item in profile[section])
            for section in ["cores", "functions"]
        )
        assert by_core == by_function
    assert profile["bottleneck"] in run.stderr


@pytest.mark.parametrize("name", ["e16", "e1024"])
def test_an_epiphany_core_is_idle_only_once_its_own_clock_has_stopped(sample, name):
    run = sample(name)
    for core, own in zip(run.profile["cores"], run.record["cores"], strict=True):
        assert sum(core["cycles"][:-1]) == own["cycles"]


def test_the_other_chips_agree_with_their_own_counters(sample):
    epu, myriad = sample("filter"), sample("myriad")
    classes = {name: cycles for name, cycles in epu.record["epu"]["cycles"].items() if cycles}
    assert sorted(epu.by_cause(epu.profile["cores"][0]).values()) == sorted(classes.values())
    counted = myriad.record["myriad"]
    # The chip counts a pause as busy.
    at_work = [
        cause["kind"] in ("compute", "stall") or cause["name"] == "pause"
        for cause in myriad.profile["causes"]
    ]
    cycles = [zip(at_work, core["cycles"], strict=True) for core in myriad.profile["cores"]]
    assert sorted(sum(count for works, count in core if works) for core in cycles) == sorted(
        core["busy_cycles"] + core["contention_cycles"]
        for core in counted["leons"] + counted["shaves"]
    )
    assert sum(engine["bytes"] for engine in myriad.profile["engines"]) == counted["dma_bytes"] > 0


def test_a_loop_costs_what_the_reference_says(tmp_path):
    run = pair(tmp_path)
    assert run.by_cause(run.named("functions", "count")) == {"issue": 2000, "taken branch": 3 * 999}
    files = run.profile["files"]
    lines = {(files[line["file"]]["path"], line["line"]): line for line in run.profile["lines"]}
    assert run.by_cause(lines["sender.s", 2]) == {"issue": 1000}
    assert files[lines["sender.s", 2]["file"]]["text"]["2"] == "count:  sub     r0, r0, #1"


def test_a_slow_load_is_told_from_a_special_register(tmp_path):
    run = assembled(tmp_path, "_start: ldrb r1, [r0]\nspecial: movfs r2, config\ntrap 3\n")
    load, special = (run.by_cause(run.named("functions", name)) for name in ["_start", "special"])
    assert load["slow load"] == 2 and "special register" not in load
    assert special["special register"] > 0 and "slow load" not in special


def test_waiting_traffic_and_dma_are_counted_where_they_happen(tmp_path):
    run = pair(tmp_path)
    assert run.by_cause(run.named("cores", "core (0,2)"))["polling"] > 4500
    assert run.by_cause(run.named("cores", "core (0,1)")) == {"idle": run.profile["total"]}
    links = {(link["from"], link["to"]): link["bytes"] for link in run.profile["links"]}
    assert links == {("core (0,0)", "core (0,1)"): 516, ("core (0,1)", "core (0,2)"): 516}
    [engine] = run.profile["engines"]
    assert (engine["core"], engine["bytes"], engine["transfers"]) == (0, 512, 1)
    assert 64 <= engine["busy"] < 400
    assert run.profile["memories"][1]["banks"][2] == 64
    assert "Uneven work: core (0,0)" in run.profile["bottleneck"]


def test_a_full_link_is_named(tmp_path):
    flood = "_start: mov r0, #500\nmov r1, #0\nmovt r1, #0x8f00\nloop: str r0, [r1]\n"
    run = assembled(tmp_path, flood + "sub r0, r0, #1\nbne loop\ntrap 3\n", "--cores", "all")
    assert "eLink to external memory" in run.profile["bottleneck"]
    assert run.profile["roofline"]["levels"][2]["bytes"] == 16 * 500 * 4


def test_the_stack_reaches_down_to_its_high_water_mark(tmp_path):
    source = "_start: mov sp, #0x8000\nsub sp, sp, #400\nadd sp, sp, #400\nmov r0, #0\ntrap 3\n"
    [memory] = assembled(tmp_path, source).profile["memories"]
    assert memory["regions"][-1] == {"name": "stack", "kind": "stack", "start": 32368, "bytes": 400}


def test_a_run_that_fails_still_has_its_profile(tmp_path):
    run = assembled(tmp_path, "_start: add r0, r0, #1\nb _start\n", "--max-cycles=100", status=1)
    assert run.record["findings"] and run.page.exists()
    assert sum(run.profile["cores"][0]["cycles"]) == run.profile["total"]


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (MANDELBROT, "-DFRAMES=2"),
        (ROOT / "examples/epiphany/life.c", "-DGENERATIONS=4"),
        (ROOT / "benches/scale/programs/cannon.c", "-DROUNDS=3"),
        (ROOT / "benches/scale/programs/locks.c", "-DROUNDS=20"),
    ],
    ids=["barriers", "stores", "dma", "locks"],
)
def test_the_profile_changes_nothing_and_depends_on_no_engine_or_thread(tmp_path, source, flags):
    def record(*options):
        command = ("run", source, "--cores", "all", f"--cflags={flags}", "--record", "run.json")
        corefield(*command, *options, folder=tmp_path)
        return {**json.loads((tmp_path / "run.json").read_text()), "wall": None}

    expected = record("--trace", "expected", "--engine", "interp", "--threads", "1")
    for options in [("--threads", "1"), ("--threads", "4", "--jit-threshold", "1")]:
        assert record("--trace", "found", *options) == expected
        assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes()
    assert record("--profile", "--threads", "2") == expected
    del expected["profile"]
    assert record() == expected


def test_a_longer_run_makes_no_larger_page(tmp_path):
    loop = "_start: mov r0, #0\nmovt r0, #{}\nloop: sub r0, r0, #1\nbne loop\ntrap 3\n"
    short, long = (assembled(tmp_path, loop.format(n), name=f"{n:03}") for n in [2, 128])
    assert long.profile["total"] > 60 * short.profile["total"]
    assert long.page.stat().st_size < short.page.stat().st_size + 200


@pytest.mark.parametrize(("name", "source"), [("host", "device.c"), ("e16-solve", "cholesky.c")])
def test_a_program_that_a_host_loads_has_its_source(sample, name, source):
    profile = sample(name).profile
    assert profile["roofline"]["unit"] == "FLOP"
    assert any(file["path"].endswith(source) and file["text"] for file in profile["files"])


@pytest.mark.parametrize("name", ["network", "myriad", "e16-solve", "q8-solve"])
def test_layers_and_solves_have_phases_in_order(sample, name):
    profile = sample(name).profile
    edges = [phase[edge] for phase in profile["timeline"]["phases"] for edge in ["start", "end"]]
    assert edges and edges == sorted(edges) and edges[-1] <= profile["total"]


def test_a_full_dma_engine_is_named(tmp_path):
    (tmp_path / "in.pgm").write_bytes(b"P5 640 480 255\n" + bytes(640 * 480))
    run = Run(tmp_path, "median", "filter", "median", "in.pgm", "-o", "out.pgm")
    assert run.profile["bottleneck"].startswith("A full DMA engine: DDR is busy")


def test_only_source_files_are_quoted(tmp_path):
    (tmp_path / "notes.txt").write_text("private\n" * 9)
    (tmp_path / "a.c").write_text('#line 1 "notes.txt"\nint main(void) { return 0; }\n')
    run = Run(tmp_path, "a", "run", "a.c")
    assert any(file["path"].endswith("notes.txt") for file in run.profile["files"])
    assert "private" not in run.path.read_text()
