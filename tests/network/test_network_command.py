"""The command line: inputs, outputs, and what it says of bad ones."""

import json
import os
import subprocess

import network_families as families
import numpy as np
import onnx
import pytest
from network_support import Builder, Refused, command, infer, reference, relative_error
from PIL import Image


@pytest.fixture
def resnet(tmp_path):
    onnx.save(families.resnet(), tmp_path / "resnet.onnx")
    return tmp_path / "resnet.onnx"


def message(*arguments):
    with pytest.raises(Refused) as refusal:
        command(*arguments)
    return str(refusal.value)


def test_without_inputs_the_data_is_seeded_and_the_user_is_told(resnet):
    first, second = infer(resnet, {}), infer(resnet, {}, "--threads", "1")
    assert "seeded random data is used for `x` float32 [1, 3, 32, 32]" in first.stderr
    assert first.record["findings"][0]["kind"] == "random-input"
    np.testing.assert_array_equal(first.output, second.output)
    assert {**first.record, "wall": None} == {**second.record, "wall": None}
    assert "chosen to suit random data" in first.stderr and "suit random data" in first.stdout
    rate = first.record["network"]["inferences_per_second"]
    assert rate == pytest.approx(1e9 / first.cycles)
    assert f"{first.cycles} cycles" in first.stdout
    assert f"{rate:.1f} inferences a second" in first.stdout


def test_dim_sizes_random_data():
    assert infer(families.bert(), {}, "--dim", "length=7").output.shape == (1, 7, 32)
    with pytest.raises(Refused, match=r"no input has a dimension `lenght`.*\[1, length\]"):
        infer(families.bert(), {}, "--dim", "lenght=7")


def test_unsupported_operators_are_listed_with_their_counts():
    b = Builder()
    x = b.input("x", [4, 4])
    model = b.model(b("Det", b("Relu", x)), b("Unique", x), b("Det", x))
    with pytest.raises(Refused) as refusal:
        infer(model, {})
    lines = str(refusal.value).splitlines()[1:-1]
    assert lines == ["  Det: 2 nodes, the first `Det_1`", "  Unique: 1 node, `Unique_2`"]
    assert "random" not in str(refusal.value)


def test_every_node_that_cannot_run_as_written_is_listed():
    b = Builder()
    x = b.input("x", [1, 1, 4, 4])
    computed_weights = b("Conv", x, b("Relu", x))
    model = b.model(b("Relu", computed_weights), b("Pad", x, [0] * 8, mode="spiral"))
    with pytest.raises(Refused, match=r"2 nodes cannot run:\n.*Conv_1.*before the run.*\n.*spiral"):
        infer(model, {})


def test_an_input_that_shapes_the_plan_is_reported():
    b = Builder()
    model = b.model(b("Reshape", b("Relu", b.input("x", [6])), b.input("shape", [2], np.int64)))
    run = infer(model, {"x": b.normal(6), "shape": np.array([2, 3])})
    assert run.output.shape == (2, 3)
    assert "read while planning, as weights, scales or shapes: input `shape`" in run.stderr


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (
            {"y": np.zeros(1)},
            "no input `y`; the model takes `x` (float32 [1, 3, 32, 32])",
        ),
        (
            {"x": np.zeros((1, 3, 32, 32))},
            "expects float32 [1, 3, 32, 32], but this is float64",
        ),
        ({"x": np.zeros((3, 32, 32), np.float32)}, "but this is float32 [3, 32, 32]"),
        (
            {"x": np.zeros((1, 3, 32, 31), np.float32)},
            "but this is float32 [1, 3, 32, 31]",
        ),
    ],
)
def test_wrong_inputs(resnet, inputs, expected):
    with pytest.raises(Refused) as refusal:
        infer(resnet, inputs)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("tokens", "mask", "expected"),
    [
        ([[1, 2]], None, "input `mask` is missing"),
        ([[1, 2]], [[1, 1, 1]], "input `mask` makes length 3"),
        ([[1, 50]], [[1, 1]], r"Gather.*index 50 is outside an axis of 50"),
    ],
)
def test_wrong_tokens(tokens, mask, expected):
    inputs = {"tokens": np.array(tokens)} | ({"mask": np.array(mask)} if mask else {})
    with pytest.raises(Refused, match=expected):
        infer(families.bert(), inputs)


def test_what_no_format_holds_is_refused(resnet):
    b = Builder()
    with pytest.raises(Refused, match=r"input `x`: a uint64 of 2\^63 or more"):
        infer(b.model(b("Identity", b.input("x", [1], np.uint64))), {"x": np.uint64([2**63])})
    with pytest.raises(Refused, match="element 0 is NaN"):
        infer(resnet, {"x": np.full((1, 3, 32, 32), np.nan, np.float32)}, "--precision", "16")


def test_files_that_are_not_models(resnet, tmp_path):
    whole, path = resnet.read_bytes(), tmp_path / "bad.onnx"
    for contents in [
        b"",
        b"<html>Not Found</html>",
        whole[: len(whole) // 2],
        whole[:-4],
    ]:
        path.write_bytes(contents)
        assert message(path).startswith(f"error: {path}: it ")
    assert "cannot read it" in message(tmp_path / "absent.onnx")
    future = onnx.load(resnet)
    future.opset_import[0].version = 30
    with pytest.raises(Refused, match="opset 30, and opsets 7 to 29"):
        infer(future, {})


@pytest.mark.parametrize("family", [families.resnet, families.unet, families.yolo, families.bert])
def test_damaged_models_run_or_are_refused(family):
    random, refused = np.random.default_rng(0), 0
    odd_numbers = [0, -1, 1, 2, 5, -7, 2**31, 2**63 - 1, -(2**63)]
    for _ in range(int(os.environ.get("NETWORK_DAMAGE_ROUNDS", "40"))):
        model = family()
        node = model.graph.node[random.integers(len(model.graph.node))]
        lists = [a.ints for a in node.attribute if a.ints]
        tensors = [w for w in model.graph.initializer if w.name in node.input and w.raw_data]
        number, kind = (
            odd_numbers[random.integers(len(odd_numbers))],
            random.integers(4),
        )
        if kind == 0 and lists:
            entries = lists[random.integers(len(lists))]
            entries[random.integers(len(entries))] = number
        elif kind == 1 and tensors:
            tensor = tensors[random.integers(len(tensors))]
            array = onnx.numpy_helper.to_array(tensor).copy()
            array.flat[random.integers(array.size)] = number
            tensor.raw_data = array.tobytes()
        elif kind == 2:
            node.op_type = random.choice([other.op_type for other in model.graph.node])
        else:
            names = [
                "",
                *(w.name for w in model.graph.initializer),
                model.graph.input[0].name,
            ]
            node.input[random.integers(len(node.input))] = random.choice(names)
        try:
            infer(model, {})
        except Refused as refusal:
            assert "model.onnx: " in str(refusal)
            refused += 1
    assert refused > 10


class TestExternalWeights:
    @pytest.fixture
    def path(self, tmp_path):
        (tmp_path / "model").mkdir()
        path = tmp_path / "model/net.onnx"
        onnx.save(families.resnet(), path, save_as_external_data=True, location="net.data")
        return path

    def relocate(self, path, location):
        model = onnx.load(path, load_external_data=False)
        for entry in (entry for w in model.graph.initializer for entry in w.external_data):
            if entry.key == "location":
                entry.value = location
        path.write_bytes(model.SerializeToString())

    def test_they_give_the_same_bits(self, path, resnet):
        np.testing.assert_array_equal(infer(path, {}).output, infer(resnet, {}).output)

    def test_missing_or_short(self, path):
        weights = path.with_name("net.data")
        weights.write_bytes(weights.read_bytes()[:-1])
        assert "of `net.data`, which has only" in message(path)
        weights.unlink()
        assert f"weight file `net.data` was expected in {path.parent}" in message(path)

    def test_they_stay_inside_the_folder(self, path, tmp_path):
        outside = path.with_name("net.data").rename(tmp_path / "net.data")
        path.with_name("link.data").symlink_to(outside)
        for location in ["../net.data", str(outside), "link.data"]:
            self.relocate(path, location)
            assert "is outside the model's folder" in message(path)

    def test_a_model_cache_may_link_both_into_its_store(self, path, tmp_path):
        (tmp_path / "snapshot").mkdir()
        for name in ("net.onnx", "net.data"):
            (tmp_path / "snapshot" / name).symlink_to(path.with_name(name))
        assert infer(tmp_path / "snapshot/net.onnx", {}).output.shape == (1, 10)


def test_outputs_stay_inside_their_folder_under_distinct_names(tmp_path):
    b = Builder()
    x = b.input("x", [3], np.int32)
    model = b.model(b("Neg", x), b("Abs", x))
    for node, output, name in zip(
        model.graph.node, model.graph.output, ["../a", ".._a"], strict=True
    ):
        node.output[0] = output.name = name
    outputs = infer(model, {"x": np.array([1, -2, 3], np.int32)}).outputs
    assert {name: array.tolist() for name, array in outputs.items()} == {
        ".._a": [-1, 2, -3],
        ".._a_": [1, 2, 3],
    }


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_picture_is_cropped_scaled_and_normalised(channels_last, tmp_path):
    b = Builder()
    shape = [1, 20, 20, 3] if channels_last else [1, 3, 20, 20]
    onnx.save(b.model(b("Identity", b.input("x", shape))), tmp_path / "same.onnx")
    picture = Image.fromarray(b.random.integers(0, 256, (50, 70, 3), np.uint8))
    picture.save(tmp_path / "Photo.PNG")
    options = ["--mean", "0.1,0.2,0.3", "--std", "0.5", "--output", tmp_path]
    command(tmp_path / "same.onnx", "--input", tmp_path / "Photo.PNG", *options)
    found = np.load(tmp_path / "Identity_0_0.npy")[0]
    square = np.asarray(picture.resize((20, 20), Image.Resampling.BILINEAR, (10, 0, 60, 50)))
    expected = (square / 255 - [0.1, 0.2, 0.3]) / 0.5
    # Pillow rounds to a byte after each of its two passes.
    np.testing.assert_allclose(
        found if channels_last else found.transpose(1, 2, 0), expected, atol=0.009
    )


def test_calibration_folders(resnet, tmp_path):
    folder = tmp_path / "samples"
    assert "cannot read the folder" in message(resnet, "--calibrate", folder)
    folder.mkdir()
    (folder / "notes.txt").write_text("not a sample")
    (folder / "._one.png").write_text("what macOS leaves behind")
    assert "holds no .npy files or pictures" in message(resnet, "--calibrate", folder)
    noise = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
    Image.fromarray(noise).save(folder / "one.png")
    inputs = {"x": np.broadcast_to(noise.T / np.float32(255), (1, 3, 32, 32)).copy()}
    run = infer(resnet, inputs, "--calibrate", folder)
    assert relative_error(run.output, *reference(resnet, inputs).values()) < 0.03
    np.save(folder / "two.npy", np.zeros(3, np.float32))
    assert "two.npy: input `x`: the model expects" in message(resnet, "--calibrate", folder)


def test_the_cycle_limit_names_the_layer_and_leaves_a_record(resnet, tmp_path):
    text = message(resnet, "--max-cycles", "100", "--record", tmp_path / "r.json")
    assert "`Conv_0` (Conv)" in text
    assert "--max-cycles 100" in text
    assert (
        "--max-cycles" in json.loads((tmp_path / "r.json").read_text())["findings"][-1]["message"]
    )


def test_a_closed_pipe_is_not_an_error(resnet):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [os.environ["COREFIELD"], "infer", resnet]
    assert subprocess.run(arguments, stdout=writer, stderr=writer, check=False).returncode == 0
    os.close(writer)
