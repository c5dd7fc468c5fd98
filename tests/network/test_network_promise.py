"""The promise: with status 0 every output is accurate, on the input that was given."""

import csv
import json
import os
import subprocess

import network_families as families
import network_hostile as hostile
import numpy as np
import onnx
import pytest
from network_support import Builder, Refused, infer, reference, relative_error, save_samples
from onnx import TensorProto


def kinds(run):
    return [finding["kind"] for finding in run.record["findings"]]


def formats(run):
    return {layer["format"] for layer in run.layers}


def test_hostile_graphs_are_right_or_seldom_refused():
    outcomes = {seed: hostile.outcome(seed) for seed in range(120)}
    assert {seed: own for seed, own in outcomes.items() if own[0] == "wrong"} == {}
    assert sum(verdict == "refused" for verdict, _ in outcomes.values()) <= 1


def test_scores_do_not_hide_behind_boxes():
    b = Builder()
    scores = b("Sigmoid", b.input("logits", [1, 8, 400]))
    model = b.model(b("Concat", b.input("boxes", [1, 4, 400]), scores, axis=1))
    inputs = {"boxes": b.normal(1, 4, 400, spread=200), "logits": b.normal(1, 8, 400) - 2}
    run, (expected,) = infer(model, inputs), reference(model, inputs).values()
    assert relative_error(run.output[0, 4:], expected[0, 4:]) < 0.02

    forced = infer(model, inputs, "--precision", "16")
    (own,) = forced.record["network"]["outputs"].values()
    assert own["overall_error"] == pytest.approx(relative_error(forced.output, expected), rel=0.01)
    assert own["overall_error"] < 0.001 and own["error"] > 0.02
    assert "inaccurate" in kinds(forced) and formats(forced) == {"16"}
    assert f"{100 * own['error']:.2f} % in its worst part" in forced.stdout


def test_an_input_beyond_its_calibration_is_counted_or_planned_for(tmp_path):
    b = Builder()
    model = b.model(b.dense(b.input("x", [8, 32]), 32, 32))
    samples = ("--calibrate", save_samples(tmp_path, [{"x": b.normal(8, 32)} for _ in range(4)]))
    usual = [infer(model, {"x": b.normal(8, 32)}, *samples) for _ in range(2)]
    assert kinds(usual[0]) == [] and usual[0].cycles == usual[1].cycles

    inputs = {"x": b.normal(8, 32)}
    inputs["x"][0, :3] = 50
    run, (expected,) = infer(model, inputs, *samples), reference(model, inputs).values()
    assert kinds(run) == ["replanned"] and "outgrows its calibration" in run.stderr
    assert relative_error(run.output, expected) < 0.02 and run.record["network"]["saturated"] == 0

    # The samples give both tensors a 16-bit format that ends at 8.
    forced = infer(model, inputs, *samples, "--precision", "16")
    assert forced.record["network"]["saturated"] == 3 + np.count_nonzero(np.abs(expected) > 8)


def test_a_looser_tolerance_is_cheaper_and_a_tighter_one_is_kept():
    model, (inputs,) = families.resnet(), families.pictures(1, seed=1)
    (expected,), cycles = reference(model, inputs).values(), []
    for tolerance in (30, 0.5, 0.002):
        run = infer(model, inputs, "--tolerance", str(tolerance))
        assert relative_error(run.output, expected) <= tolerance / 100
        cycles.append(run.cycles)
    assert cycles[0] < cycles[1] < cycles[2]


@pytest.mark.parametrize("family", [families.mobilenet_v2, families.bert])
@pytest.mark.parametrize(("precision", "product"), [("32", "32x32"), ("float", "floatxfloat")])
def test_the_top_rungs_are_accurate_on_every_machine(family, precision, product):
    make = families.sentences if family is families.bert else families.pictures
    model, (inputs,) = family(), make(1, seed=1)
    run = infer(model, inputs, "--precision", precision)
    assert relative_error(run.output, *reference(model, inputs).values()) < 1e-5
    assert product in formats(run)
    cramped = ("--machine", "q8", "--set", "ocm.bytes=12288")
    other = infer(model, inputs, "--precision", precision, *cramped)
    np.testing.assert_array_equal(other.output, run.output)


def test_mixed_units_get_scales_by_channel_and_by_row():
    b = Builder()
    by_channel, by_row = np.logspace(-5, 5, 256), np.logspace(-5, 5, 64)[:, None]
    model = b.model(b("MatMul", b.input("x", [64, 256]), b.normal(256, 256) / by_channel[:, None]))
    inputs = {"x": (b.normal(64, 256) * by_channel * by_row).astype(np.float32)}
    run, (expected,) = infer(model, inputs), reference(model, inputs).values()
    assert formats(run) == {"16x16r"}
    assert max(map(relative_error, run.output, expected)) < 0.001


def test_a_checked_run_has_the_counts_and_the_bits_of_a_plain_one():
    model, (inputs,) = families.resnet(), families.pictures(1, seed=1)
    plain, checked = hostile.runners.run_corefield(model, inputs), infer(model, inputs)
    assert {**plain.record, "wall": None} == {**checked.record, "wall": None}
    np.testing.assert_array_equal(plain.output, checked.output)


def test_a_promise_that_cannot_be_kept_fails_and_names_the_output_and_the_layer(tmp_path):
    b = Builder()
    x = b.input("x", [8, 512])
    sums = b("MatMul", x, b.normal(512, 8))
    onnx.save(b.model(b("Relu", x), b("Sin", b("Mul", sums, 1e7))), tmp_path / "chaos.onnx")
    options = ("--output", tmp_path / "out", "--record", tmp_path / "r.json")
    with pytest.raises(Refused, match=r"output `Sin_3_0` is .* arises at node \d `Mul_2"):
        hostile.runners.command(tmp_path / "chaos.onnx", *options)
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["findings"][-1]["kind"] == "inaccurate" and record["network"]["error"] > 0.02
    assert not (tmp_path / "out").exists()


def test_decisions_on_exact_values_are_exact():
    b = Builder()
    x = b("Cast", b.input("x", [4000], np.int64), to=TensorProto.FLOAT)
    third, tenth = b("Div", x, 3.0), b("Mul", x, 0.1)
    rounded = [b(operator, y) for operator in ("Floor", "Ceil", "Round") for y in (third, tenth)]
    whole = b("Cast", tenth, to=TensorProto.INT32)
    model = b.model(*rounded, whole, b("Equal", tenth, 0.3), b("LessOrEqual", third, 333.0))
    inputs = {"x": np.r_[-1000:2000, b.random.integers(-(2**24), 2**24, 1000)]}
    np.testing.assert_equal(infer(model, inputs).outputs, reference(model, inputs))


def test_whole_products_and_powers_are_exact():
    b = Builder()
    sums = b("MatMul", b.input("x", [8, 32]), b.normal(32, 16, spread=5).round())
    power = b("Cast", b("Pow", 2.0, b.input("k", [40])), to=TensorProto.INT64)
    model = b.model(b("Floor", b("Div", sums, 3.0)), power)
    inputs = {"x": b.normal(8, 32, spread=50).round(), "k": np.arange(40, dtype=np.float32)}
    np.testing.assert_equal(infer(model, inputs).outputs, reference(model, inputs))


def test_float64_inputs_are_refused_only_if_their_last_bits_matter():
    b = Builder()
    x = b.input("x", [8, 32], np.float64)
    model, noise = b.model(b("Sub", x, b("ReduceMean", x))), b.random.standard_normal((8, 32))
    assert relative_error(infer(model, {"x": noise}).output, noise - noise.mean()) < 0.02
    with pytest.raises(Refused, match="depends on bits of its float64 inputs"):
        infer(model, {"x": noise + 1.7e9})


def test_integers_have_64_bits():
    b = Builder(opset=18)
    x, y = b.input("x", [5, 7], np.int64), b.input("y", [7], np.int64)
    product = b("Mul", x, y)
    moved = b("Pad", b("Concat", b("Transpose", product), b("Transpose", x), axis=1), [1] * 4, -1)
    results = [b(operator, product, y) for operator in ("Add", "Div", "Mod", "Min", "Less")]
    results += [b("ReduceMax", product, [1]), b("CumSum", product, 1), b("ArgMin", product, axis=1)]
    results += [b("Cast", product, to=kind) for kind in (TensorProto.INT32, TensorProto.UINT32)]
    results += [moved, b("MatMul", x, y), b("Gather", product, [4, 0]), b("Abs", product)]
    back = b("Cast", b("Cast", product, to=TensorProto.FLOAT), to=TensorProto.INT64)
    model = b.model(*results, back, *b("TopK", product, [3], outputs=2))
    inputs = {"x": b.random.integers(-(2**35), 2**35, (5, 7)), "y": b.random.integers(1, 2**17, 7)}
    np.testing.assert_equal(infer(model, inputs).outputs, reference(model, inputs))


def test_a_wholly_masked_row_gives_nan_that_the_model_can_catch():
    b = Builder()
    shares = b("Softmax", b("Add", b.input("scores", [8, 8]), b.input("mask", [8, 8])))
    model = b.model(b("Where", b("IsNaN", shares), 0.0, shares))
    inputs = {"scores": b.normal(8, 8), "mask": np.triu(np.full((8, 8), -np.inf, np.float32))}
    run, (expected,) = infer(model, inputs), reference(model, inputs).values()
    assert not run.output[0].any() and relative_error(run.output, expected) < 0.02


def test_a_sweep_has_columns_for_errors_and_saturation(tmp_path):
    b = Builder()
    onnx.save(b.model(b.dense(b.input("x", [8, 32]), 32, 32)), tmp_path / "m.onnx")
    (tmp_path / "s.toml").write_text('command = "infer m.onnx"\n[grid]\n"--precision" = [8, 16]\n')
    subprocess.run([os.environ["COREFIELD"], "sweep", tmp_path / "s.toml"], check=True)
    eight, sixteen = csv.DictReader((tmp_path / "s.results/results.csv").read_text().splitlines())
    column = "network.outputs.Add_1_0.error"
    assert float(eight[column]) > 10 * float(sixteen[column]) > 0
    assert sixteen["network.saturated"] == "0"
