"""The host's clocks, sleeps and polling loops, against the cores' own timers."""

import pytest

BY_CALL = ["clocks", "counted_reads", "short_sleeps", "other_waits", "read_after_start"]
BY_CALL += ["pulses_by_call"]
BY_POINTER = ["pulses_by_pointer", "pulses_by_copy", "pointer_keeps_time"]
BY_POINTER += ["polling_costs_the_core_nothing"]


def run(bench, name, kind="native", options=()):
    host = bench.host("timing.c", "-O0", "-pthread", kind=kind)
    return bench.on_board(host, name, bench.device("worker.c", "-O2"), options=options)


@pytest.mark.parametrize("name", BY_CALL + BY_POINTER)
def test_a_host_sees_the_boards_time_and_repeats_exactly(bench, name):
    kinds = ["native", "i386"] + ["arm"] * (name in BY_CALL)
    results = [run(bench, name, kind) for kind in kinds]
    for result in results:
        assert (result.returncode, result.stdout, result.kinds) == (0, "", []), result.stderr
        assert not result.record["host"]["cycles_may_vary"]
    assert len({result.record["cycles"] for result in results}) == 1


@pytest.mark.parametrize("name", ["counting_spin", "slow_spin"])
def test_a_loop_that_does_more_than_poll_ends_and_may_vary(bench, name):
    result = run(bench, name)
    assert result.returncode == 0 and result.record["host"]["cycles_may_vary"]


def test_timing_its_own_computing_is_noted_once(bench):
    assert run(bench, "own_computing").stderr.count("mostly its own computing") == 1
    assert run(bench, "clocks").stderr == ""


def test_a_trace_is_read_saved_and_listed(bench):
    assert run(bench, "trace").returncode == 0
    (saved,) = bench.folder.glob("trace_*_test.etr")
    bench.succeed("e-trace-dump", saved, "trace.txt")
    listing = (bench.folder / "trace.txt").read_text()
    assert "CoreId: 0x808" in listing and "Severity: 2, EventId:  10, bp: 3, data:  77" in listing


def test_the_verdict_of_a_profile_leaves_loading_out(bench):
    profile = run(bench, "counting_spin", options=["--profile"]).record["profile"]
    assert profile["loading"] == 600 * 1500
    shares = [float(word) for word in profile["bottleneck"].split() if word[0].isdigit()]
    idle = profile["cores"][0]["cycles"][-1]
    assert idle > profile["total"] / 2 and shares[0] == pytest.approx(
        100 * max(profile["cores"][0]["cycles"][:-1]) / (profile["total"] - profile["loading"]),
        abs=0.1,
    )


@pytest.mark.parametrize("cycles", ["2000000..3000000", "0..1000000"])
def test_a_profile_covers_the_cycles_that_are_asked_for(bench, cycles):
    start, end = map(int, cycles.split(".."))
    record = run(bench, "counted_reads", options=["--profile-cycles", cycles]).record
    profile = record["profile"]
    *busy, idle = profile["cores"][0]["cycles"]
    assert record["cycles"] > 12_000_000 and profile.get("start", 0) == start
    # The core starts when its load has taken 900,000 cycles, and a few calls 600 each.
    assert idle == pytest.approx(max(0, 903_000 - start), abs=2000)
    assert sum(busy) + idle == profile["total"] == pytest.approx(end - start, abs=100)


@pytest.mark.parametrize("name", ["long_reads", "pointer"])
def test_a_host_that_runs_beside_the_cores_never_sees_a_rollback(bench, name):
    host = bench.host("beside.c", "-O2", "-pthread")
    result = bench.on_board(host, name, bench.device("rolled_back.c", "-O2"))
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
