"""A folder of inputs, and saved calibrations."""

import json

import network_families as families
import numpy as np
import onnx
import pytest
from network_support import Builder, Refused, command, infer, reference, relative_error

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.random((5, 1, 3, 32, 32), np.float32)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(families.resnet(), "net.onnx")
    for folder, pictures in ("in", PICTURES[:3]), ("samples", PICTURES[2:]):
        (tmp_path / folder).mkdir()
        for number, picture in enumerate(pictures):
            np.save(f"{folder}/{number}.npy", picture)
    return tmp_path


def run_folder(desk, *options, model="net.onnx"):
    done = command(model, "--input", "in", "--record", "r.json", *options)
    return done, json.loads((desk / "r.json").read_text())


def message(*arguments):
    with pytest.raises(Refused) as refusal:
        command(*arguments)
    return str(refusal.value)


@pytest.mark.parametrize("machine", ["q8", "myriad2"])
def test_each_input_gets_the_outputs_of_a_run_of_its_own(desk, machine):
    options = "--calibrate", "samples", "--machine", machine
    _, record = run_folder(desk, "--output", "out", "--check", *options)
    network, errors = record["network"], []
    for number, picture in enumerate(PICTURES[:3]):
        alone = infer(desk / "net.onnx", {"x": picture}, *options)
        (name,) = alone.outputs
        found = np.load(f"out/{number}/{name}.npy")
        np.testing.assert_array_equal(found, alone.output)
        assert relative_error(found, reference(desk / "net.onnx", {"x": picture})[name]) < 0.02
        errors.append(alone.record["network"]["error"])
    assert [run["error"] for run in network["folder"]["runs"]] == errors
    assert network["error"] == max(errors)
    assert network["folder"]["mean_error"] == pytest.approx(np.mean(errors))


def test_weights_that_stay_in_ocm_cost_no_traffic(desk):
    b = Builder()
    y = b.dense(b("Relu", b.dense(b.input("x", [1, 256]), 256, 512)), 512, 128)
    onnx.save(b.model(y), "dense.onnx")
    for number in range(3):
        np.save(f"in/{number}.npy", b.normal(1, 256))
    weights = 2 * (256 * 512 + 512 * 128)
    done, record = run_folder(desk, "--precision", "16", model="dense.onnx")
    network, folder = record["network"], record["network"]["folder"]
    assert folder["first_ddr_bytes"] > folder["resident_bytes"] >= weights
    assert folder["steady_ddr_bytes"] == 2 * (256 + 128), "only the input and the output move"
    assert folder["steady_cycles"] < folder["first_cycles"]
    assert record["cycles"] == sum(run["cycles"] for run in folder["runs"])
    assert network["inferences_per_second"] == pytest.approx(1e9 / folder["steady_cycles"])
    assert f"{network['inferences_per_second']:.1f} inferences a second" in done.stdout
    assert network["calibrated_on"] == "inputs" and done.stderr.count("inputs themselves") == 1

    small = "--precision", "16", "--set", "ocm.bytes=300000"
    partly = run_folder(desk, *small, model="dense.onnx")[1]["network"]["folder"]
    assert 0 < partly["resident_bytes"] < weights
    assert partly["steady_ddr_bytes"] == partly["first_ddr_bytes"] - partly["resident_bytes"]
    counted = run_folder(desk, *small, "--cycles-only", model="dense.onnx")[1]["network"]["folder"]
    assert counted["steady_cycles"] == partly["steady_cycles"]


def test_inputs_of_several_shapes_and_files_share_their_weights(desk):
    b = Builder()
    y = b("Add", b.dense(b.input("a", ["n", 128]), 128, 256), b.input("b", ["n", 1]))
    onnx.save(b.model(y), "two.onnx")
    inputs = [{"a": b.normal(rows, 128), "b": b.normal(rows, 1)} for rows in (3, 5, 3)]
    for number, own in enumerate(inputs):
        (desk / f"in/{number}.npy").unlink()
        (desk / f"in/{number}").mkdir()
        for name, array in own.items():
            np.save(f"in/{number}/{name}.npy", array)
    _, record = run_folder(desk, "--output", "out", "--precision", "16", model="two.onnx")
    for number, own in enumerate(inputs):
        expected = reference(desk / "two.onnx", own)[y]
        assert relative_error(np.load(f"out/{number}/{y}.npy"), expected) < 1e-3
    assert record["network"]["folder"]["steady_ddr_bytes"] < 128 * 256


def test_a_lone_input_is_run_twice_for_the_steady_state(desk):
    for number in 1, 2:
        (desk / f"in/{number}.npy").unlink()
    _, record = run_folder(desk)
    folder = record["network"]["folder"]
    assert folder["inputs"] == 1 and folder["steady_ddr_bytes"] < folder["first_ddr_bytes"]
    assert record["cycles"] == folder["first_cycles"] + folder["steady_cycles"]


def test_an_input_that_outgrows_the_samples_is_replanned_alone(desk):
    np.save("in/1.npy", 1000 * PICTURES[1])
    done, record = run_folder(desk, "--calibrate", "samples", "--output", "out")
    assert [run["replanned"] for run in record["network"]["folder"]["runs"]] == [False, True, False]
    assert "1.npy: the network is planned again" in done.stderr
    for number, picture in (1, 1000 * PICTURES[1]), (2, PICTURES[2]):
        alone = infer(desk / "net.onnx", {"x": picture}, "--calibrate", "samples")
        np.testing.assert_array_equal(np.load(*desk.glob(f"out/{number}/*")), alone.output)


@pytest.mark.parametrize(
    "lines", ["file,class\r\n0.npy,{}\r\n1.npy,{}\r\n\r\n2.npy,{}", "\ufeff0 {}.0\n1 {}\n2\t{}\n"]
)
def test_labels_give_the_top_1_accuracy(desk, lines):
    scores = [reference(desk / "net.onnx", {"x": x}).popitem()[1] for x in PICTURES[:3]]
    first, second, third = (int(own.argmax()) for own in scores)
    (desk / "labels.csv").write_text(lines.format(first, (second + 1) % scores[1].size, third))
    done, record = run_folder(desk, "--labels", "labels.csv", "--tolerance", "0.1")
    folder = record["network"]["folder"]
    assert [folder[name] for name in ("top1", "float_top1", "agreement")] == [2 / 3, 2 / 3, 1]
    assert "top-1 accuracy: 66.7 %" in done.stdout


def test_bad_folders_and_labels(desk):
    start = "net.onnx", "--input", "in"
    for text, cause in [
        ("0,1\n1,1\n", "labels.csv: no line gives the class of `2.npy`"),
        ("0,1\n1,cat\n", "labels.csv: line 2: expected"),
        ("0,1\n1,5000\n2,1\n", "1.npy: its label is 5000, but the model's classes count from 0"),
        ("0,1\n0,2\n", "line 2: `0` has two classes"),
    ]:
        (desk / "labels.csv").write_text(text)
        assert cause in message(*start, "--labels", "labels.csv")
    assert "needs a folder" in message("net.onnx", "--input", "in/0.npy", "--labels", "labels.csv")
    assert "must be the only --input" in message(*start, "--input", "in/0.npy")
    assert "is the folder of inputs" in message(*start, "--output", "in")
    (desk / "empty").mkdir()
    assert "holds no .npy files or pictures to run" in message("net.onnx", "--input", "empty")

    np.save("in/1.npy", np.zeros(3, np.float32))
    text = message(*start, "--calibrate", "samples", "--output", "out", "--record", "r.json")
    assert "in/1.npy: input `x`: the model expects" in text
    assert [path.name for path in (desk / "out").iterdir()] == ["0"]
    assert json.loads((desk / "r.json").read_text())["network"]["folder"]["inputs"] == 1


def save_calibration():
    return command(
        "net.onnx", "--calibrate", "samples", "--save-calibration", "c.json", "--calibrate-only"
    )


@pytest.mark.parametrize("options", [[], ["--precision", "8"], ["--machine", "myriad2"]])
def test_a_saved_calibration_gives_the_results_of_its_samples(desk, options):
    assert "calibration on 3 samples -> c.json" in save_calibration().stdout
    # As an editor or a script might save it again.
    again = json.dumps(json.loads((desk / "c.json").read_text()), indent=1, sort_keys=True)
    (desk / "again.json").write_text(again, "utf-16", newline="\r\n")
    direct, *saved = (
        infer(desk / "net.onnx", {"x": PICTURES[0]}, "--calibrate", source, *options)
        for source in ("samples", "c.json", "again.json")
    )
    for run in saved:
        np.testing.assert_array_equal(run.output, direct.output)
        assert {**run.record, "wall": None} == {**direct.record, "wall": None}


def test_a_calibration_that_does_not_fit_is_refused(desk):
    save_calibration()
    text = (desk / "c.json").read_text()
    changed = json.loads(text)
    changed["tables"]["ranges"]["rows"][0][3] *= 2
    for contents, cause in [
        (text[: len(text) // 2], "it is damaged (EOF"),
        (json.dumps(changed), "its tables do not match its checksum"),
        (text.replace('"format": 1', '"format": 2'), "it has format 2, and this corefield reads"),
        ('{"format": 1, "machine": "q16"}', "it is not a calibration"),
        ("", "it is not a calibration"),
    ]:
        (desk / "bad.json").write_text(contents)
        refusal = message("net.onnx", "--calibrate", "bad.json")
        assert "bad.json: " in refusal and cause in refusal

    model = onnx.load("net.onnx")
    weights = model.graph.initializer[0]
    weights.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * 2, weights.name)
    )
    onnx.save(model, "other.onnx")
    assert "made for another model, `net.onnx`" in message("other.onnx", "--calibrate", "c.json")
    assert "needs samples" in message("net.onnx", "--save-calibration", "d.json")


def test_a_calibration_replaces_only_another(desk):
    save_calibration()
    save_calibration()
    assert "would replace a file that is not" in message("net.onnx", "--record", "c.json")
    (desk / "c.json").unlink()
    command("net.onnx", "--record", "c.json")
    with pytest.raises(Refused, match="is not a calibration"):
        save_calibration()
