"""Networks on the Myriad: its formats, its report, and its times against a real stick's."""

import csv
import importlib
import json
import os
import statistics
import subprocess
import sys

import network_families as families
import numpy as np
import onnx
import pytest
from network_support import (
    ROOT,
    Builder,
    Refused,
    command,
    infer,
    reference,
    relative_error,
    runners,
    save_samples,
)

sys.path.insert(0, str(ROOT / "benches/network"))
accuracy = importlib.import_module("myriad_accuracy")

MYRIAD = ("--machine", "myriad2")
# A slice with 1 KiB for tiles cuts every window into many chunks.
CRAMPED = ("--machine", "myriad1", "--set", "cmx.code_kib=127")


def formats(run):
    return [layer["format"] for layer in run.layers]


def counts(run):
    measured = ("error", "saturated")
    return [{key: layer[key] for key in layer if key not in measured} for layer in run.layers]


def kinds(run):
    return [finding["kind"] for finding in run.record["findings"]]


@pytest.fixture(scope="module")
def googlenet():
    return accuracy.measure([])


def test_googlenet_takes_the_sticks_time(googlenet):
    full = googlenet[12]
    assert full.layer_ms.keys() == accuracy.LAYER_MS.keys() and len(full.layer_ms) == 75
    assert full.total_ms == pytest.approx(accuracy.TOTAL_MS, rel=0.05)
    assert statistics.mean(accuracy.long_layer_errors(full)) < 0.2


def test_time_and_power_follow_the_number_of_shaves(googlenet):
    factor = accuracy.stick_factor(googlenet)
    for shaves, (time, watts) in accuracy.SCALING.items():
        assert googlenet[shaves].total_ms + accuracy.HOST_MS == pytest.approx(time, rel=0.15)
        assert factor * googlenet[shaves].watts == pytest.approx(watts, rel=0.1)


def test_the_manual_has_todays_tables(googlenet):
    assert accuracy.tables(googlenet) in (ROOT / "docs/networks/myriad.md").read_text()


@pytest.mark.parametrize("family", [*families.VISION, families.bert])
def test_family(family):
    make = families.sentences if family is families.bert else families.pictures
    model, (inputs,) = family(), make(1, seed=1)
    (expected,) = reference(model, inputs).values()
    checked = infer(model, inputs, *MYRIAD)
    assert relative_error(checked.output, expected) < 0.02 and "fp16" in formats(checked)
    assert kinds(checked) == ["self-calibration"]
    assert sum(layer["total_cycles"] for layer in checked.layers) == checked.cycles
    assert all(sum(own["cycles"].values()) == own["total_cycles"] for own in checked.layers)

    # The checker has every operation issued, and a plain run takes the shortcuts.
    plain = runners.run_corefield(model, inputs, *MYRIAD)
    assert {**plain.record, "wall": None} == {**checked.record, "wall": None}
    np.testing.assert_array_equal(plain.output, checked.output)

    wide = runners.run_corefield(model, inputs, *CRAMPED, "--precision", "32")
    assert relative_error(wide.output, expected) < 1e-5 and "fp16" not in formats(wide)
    assert counts(infer(model, inputs, *CRAMPED, "--precision=32", "--cycles-only")) == counts(wide)


def test_local_response_normalisation_is_one_pass_over_its_input():
    b = Builder()
    model = b.model(b("LRN", b.input("x", [2, 40, 9, 31]), size=5, alpha=0.01))
    inputs = {"x": b.normal(2, 40, 9, 31, spread=300)}
    for machine in (CRAMPED, MYRIAD):
        run = infer(model, inputs, *machine, "--precision", "16")
        assert relative_error(run.output, *reference(model, inputs).values()) < 1e-3
    assert run.layers[0]["ddr_bytes"] < 3 * 2 * inputs["x"].size


def test_shaves_without_a_tile_are_not_taken_to_wait_for_dma():
    b = Builder()
    weights = b.normal(2, 1, 32, 8)
    model = b.model(b("LSTM", b.input("x", [10, 1, 8]), *weights, hidden_size=8))
    (layer,) = infer(model, {}, *MYRIAD, "--precision=16", "--cycles-only").layers
    assert layer["cycles"]["wait"] > layer["total_cycles"] / 2 and layer["limit"] == "shave"


def test_only_what_is_beyond_fp16s_range_gets_fp32(tmp_path):
    b = Builder()
    model = b.model(*(b.dense(b.input(name, [8, 32]), 32, 32) for name in ("calm", "loud")))
    usual = {"calm": b.normal(8, 32), "loud": b.normal(8, 32)}
    inputs = {**usual, "loud": usual["loud"] * 1e6}
    run = infer(model, inputs, *MYRIAD, "--calibrate", save_samples(tmp_path, [usual]))
    assert formats(run) == ["fp16", "fp32"] and kinds(run) == ["replanned"]
    assert run.record["network"]["plans"] == 1

    forced = infer(model, inputs, *MYRIAD, "--precision", "16")
    assert kinds(forced) == ["inaccurate"] and forced.layers[1]["saturated"] > 100


def test_only_what_loses_too_many_digits_gets_fp32():
    b = Builder()
    x, y = b.input("x", [8, 32]), b.input("y", [8, 32])
    model = b.model(b.dense(x, 32, 32), b("Sub", y, b("ReduceMean", y)))
    inputs = {"x": b.normal(8, 32), "y": b.normal(8, 32) + 1000}
    run = infer(model, inputs, *MYRIAD)
    assert formats(run) == ["fp16", "fp32", "fp32"] and run.record["network"]["plans"] > 1
    for name, expected in reference(model, inputs).items():
        assert relative_error(run.outputs[name], expected) < 0.02
    assert counts(infer(model, inputs, *MYRIAD, "--cycles-only")) == counts(run)
    assert sum(layer["total_cycles"] for layer in run.layers) == run.cycles


def test_a_promise_that_cannot_be_kept_fails_and_leaves_a_record(tmp_path):
    b = Builder()
    sums = b("MatMul", b.input("x", [8, 512]), b.normal(512, 8))
    onnx.save(b.model(b("Sin", b("Mul", sums, 1e7))), tmp_path / "chaos.onnx")
    options = ("--output", tmp_path / "out", "--record", tmp_path / "r.json")
    with pytest.raises(Refused, match=r"output `Sin_2_0` is .* in fp32 throughout"):
        command(tmp_path / "chaos.onnx", *MYRIAD, *options)
    assert json.loads((tmp_path / "r.json").read_text())["findings"][-1]["kind"] == "inaccurate"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--precision", "8"), "fp16 or fp32"),
        (("--set", "ddr.size_mib=1"), "ddr.size_mib"),
        (("--max-cycles", "100000"), "--max-cycles 100000"),
    ],
)
def test_refusals(options, message):
    b = Builder()
    with pytest.raises(Refused, match=message):
        infer(b.model(b.dense(b.input("x", [1, 1024]), 1024, 1024)), {}, *MYRIAD, *options)


def test_a_profile_has_the_layers_on_its_timeline_and_changes_no_count(tmp_path):
    model, (inputs,) = families.resnet(), families.pictures(1, seed=1)
    watched = ("--profile", "--trace", tmp_path / "trace", "--report", tmp_path / "r.html")
    run = runners.run_corefield(model, inputs, *MYRIAD, *watched)
    assert counts(run) == counts(runners.run_corefield(model, inputs, *MYRIAD))
    assert {own["name"] for own in run.record["profile"]["functions"]} == {
        layer["name"] for layer in run.layers
    }
    for written in ((tmp_path / "trace").read_bytes(), (tmp_path / "r.html").read_bytes()):
        assert all(layer["name"].encode() in written for layer in run.layers)


def test_one_sweep_compares_the_epu_and_the_myriads(tmp_path):
    onnx.save(families.resnet(), tmp_path / "m.onnx")
    grid = '[grid]\nmachine = ["q16", "myriad1", "myriad2"]\n'
    (tmp_path / "s.toml").write_text(f'command = "infer m.onnx"\n{grid}')
    subprocess.run([os.environ["COREFIELD"], "sweep", tmp_path / "s.toml"], check=True)
    rows = csv.DictReader((tmp_path / "s.results/results.csv").read_text().splitlines())
    epu, first, second = (float(row["network.latency_seconds"]) for row in rows)
    assert epu < second < first
