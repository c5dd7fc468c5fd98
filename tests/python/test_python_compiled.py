"""A `Network` compiles once, and no later run is the worse for that."""

from concurrent.futures import ThreadPoolExecutor

import corefield
import numpy as np
import onnx.parser
import onnxruntime
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::corefield.CorefieldWarning")

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def parsed(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> net {graph}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


DENSE = parsed(
    "(float[n, 64] x) => (float[n, 10] y) { h = MatMul(x, a) r = Relu(h) y = MatMul(r, b) }",
    a=normal(64, 96),
    b=normal(96, 10),
)
SAMPLES = normal(6, 8, 64)


def assert_right(model, inputs, outputs):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
    assert outputs["y"].shape == expected.shape
    assert np.linalg.norm(outputs["y"] - expected) <= 0.02 * np.linalg.norm(expected)


def assert_same(found, expected):
    np.testing.assert_array_equal(found.outputs["y"], expected.outputs["y"])
    assert {**found.record, "wall": None} == {**expected.record, "wall": None}


@pytest.mark.parametrize("precision", ["auto", 8])
def test_with_samples_every_run_is_that_of_a_new_network(precision):
    network, made = corefield.Network(DENSE), []
    for x, machine, samples in [
        (normal(8, 64), "q16", SAMPLES),
        (normal(8, 64), "q16", SAMPLES),
        (normal(8, 64), "q8", SAMPLES),
        (500 * normal(8, 64), "q8", SAMPLES),
        (normal(8, 64), "myriad2" if precision == "auto" else "q32", SAMPLES),
        (normal(8, 64), "q16", SAMPLES),
        (normal(3, 64), "q16", SAMPLES),
        (normal(3, 64), "q16", 4 * SAMPLES),
    ]:
        keywords = {"calibrate": samples, "precision": precision}
        result = network.run(x, machine, **keywords)
        assert_same(result, corefield.Network(DENSE).run(x, machine, **keywords))
        made.append(result.new_plans > 0)
    assert made == [True, False, False, precision == "auto", False, False, True, True]


def test_without_samples_the_plan_settles_and_every_run_keeps_the_promise():
    network, x = corefield.Network(DENSE), normal(8, 64)
    first, again = network.run(x), network.run(x)
    assert_same(again, first)
    assert again.new_plans == 0
    made = []
    for scale in [1] * 12 + [1e4, 1e-4, 1e-4]:
        x = np.float32(scale) * normal(8, 64)
        result = network.run(x)
        assert_right(DENSE, {"x": x}, result.outputs)
        made.append(result.new_plans > 0)
    assert sum(made[:12]) <= 2 and made[12:14] == [True, True]


def test_a_forced_precision_without_samples_is_planned_for_each_input():
    network = corefield.Network(DENSE)
    for x in normal(8, 64), normal(8, 64) / 1000:
        assert_same(network.run(x, precision=8), corefield.Network(DENSE).run(x, precision=8))


def test_a_changed_condition_replans():
    model = parsed("""(float[4, 8] x) => (float[4, 8] y) {
        sum = ReduceSum <keepdims = 0> (x)
        zero = Constant <value_float = 0.0> ()
        rises = Greater(sum, zero)
        y = If(rises) <
            then_branch = up () => (float[4, 8] a) { a = Tanh(x) },
            else_branch = down () => (float[4, 8] b) { b = Mul(x, x) }>
    }""")
    network, made = corefield.Network(model), []
    samples = [np.full((4, 8), value, np.float32) for value in (-2, 2)]
    for sign in 1, 1, -1, -1, 1:
        x = sign * RANDOM.uniform(0.5, 2, (4, 8)).astype(np.float32)
        result = network.run(x, calibrate=samples)
        assert_right(model, {"x": x}, result.outputs)
        made.append(result.new_plans > 0)
    assert made == [True, False, True, False, True]


def test_weights_and_wide_integers_among_the_inputs_replan():
    model = parsed(
        "(float[1, 2, 6, 6] x, float[3, 2, 3, 3] w) => (float[1, 3, 4, 4] y) { y = Conv(x, w) }"
    )
    network, x = corefield.Network(model), normal(1, 2, 6, 6)
    for w in normal(2, 3, 2, 3, 3):
        assert_right(model, {"x": x, "w": w}, network.run({"x": x, "w": w}).outputs)
    network = corefield.Network(parsed("(int64[2] x) => (int64[2] y) { y = Add(x, x) }"))
    for x in np.array([[1, 2], [2**30, 3], [-(2**40), 5], [6, 7]]):
        np.testing.assert_array_equal(network.run(x).outputs["y"], 2 * x)


def test_a_run_that_fails_leaves_the_network_usable():
    network, x = corefield.Network(DENSE), normal(8, 64)
    with pytest.raises(corefield.CycleLimit):
        network.run(x, calibrate=SAMPLES, max_cycles=100)
    with pytest.raises(corefield.CycleLimit):
        network.run_all(SAMPLES, calibrate=SAMPLES, max_cycles=100)
    expected = corefield.Network(DENSE).run(x, calibrate=SAMPLES)
    assert_same(network.run(x, calibrate=SAMPLES, check=True), expected)


def test_threads_may_share_a_network():
    network = corefield.Network(DENSE)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: network.run(x, calibrate=SAMPLES), SAMPLES))
    for x, result in zip(SAMPLES, results, strict=True):
        assert_right(DENSE, {"x": x}, result.outputs)


@pytest.mark.parametrize("machine", ["q16", "myriad2"])
def test_run_all_gives_each_inputs_outputs_and_saves_its_calibration(tmp_path, machine):
    network, inputs, saved = corefield.Network(DENSE), normal(4, 1, 64), tmp_path / "c.json"
    session = onnxruntime.InferenceSession(DENSE.SerializeToString())
    labels = np.array([session.run(None, {"x": x})[0].argmax() for x in inputs])
    labels[0] += 1
    result = network.run_all(inputs, machine, labels=labels, save_calibration=saved)
    assert result.record["network"]["folder"]["float_top1"] == 0.75
    assert len(result.record.frame("network.folder.runs")) == 4 and "steady state" in str(result)
    for x, outputs in zip(inputs, result.outputs, strict=True):
        assert_right(DENSE, {"x": x}, outputs)
        alone = corefield.Network(DENSE).run(x, machine, calibrate=saved)
        np.testing.assert_array_equal(outputs["y"], alone.outputs["y"])
    with pytest.raises(corefield.InputError, match="3 labels for 4 inputs"):
        network.run_all(inputs, machine, labels=labels[1:])


WITH_DEFAULT = parsed(
    "(float[8] x, float[8] w) => (float[8] y) { v = Neg(w) y = Add(x, v) }", w=normal(8)
)
WITH_AND_WITHOUT = [{name: normal(8) for name in names} for names in ["x", "xw", "x", "xw"]]


def test_an_input_with_a_default_may_be_given_in_some_runs():
    network = corefield.Network(WITH_DEFAULT)
    for inputs in WITH_AND_WITHOUT:
        assert_right(WITH_DEFAULT, inputs, network.run(inputs).outputs)


def test_an_input_with_a_default_is_no_run_of_its_own():
    found = corefield.Network(WITH_DEFAULT).run_all(WITH_AND_WITHOUT).outputs
    for inputs, outputs in zip(WITH_AND_WITHOUT, found, strict=True):
        assert_right(WITH_DEFAULT, inputs, outputs)
