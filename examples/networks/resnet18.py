"""Classifies photographs with a pretrained ResNet-18 on q8, q16 and q32, beside onnxruntime.

    python examples/networks/resnet18.py WORK-FOLDER [PICTURE...]

It downloads timm/resnet18.a1_in1k, writes it as ONNX, and quantises a copy with onnxruntime's
quantiser. Without pictures of your own it classifies photographs that come with scikit-image.
None of those is among the ones that it calibrates on.
"""

import argparse
import logging
import sys
from pathlib import Path

import numpy as np
import onnx
import skimage.data
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from PIL import Image
from runners import Tensors, run_corefield, run_onnxruntime, worst_layer_steps
from safetensors.numpy import load_file

MACHINES = ("q8", "q16", "q32")
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
PHOTOGRAPHS = Path(skimage.data.__file__).parent
TO_CLASSIFY = (
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "camera.png",
    "rocket.jpg",
)
TO_CALIBRATE = (
    "astronaut.png",
    "brick.png",
    "coins.png",
    "grass.png",
    "hubble_deep_field.jpg",
)
TO_CALIBRATE_TOO = ("ihc.png", "moon.png", "page.png", "retina.jpg", "clock_motion.png")


class Writer:
    """Writes a classifier's nodes, with each batch normalisation folded in as exporters do."""

    def __init__(self, state: Tensors) -> None:
        self.state = state
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, operator: str, name: str, *inputs: str, **attributes: int | list[int]) -> str:
        self.nodes.append(
            helper.make_node(operator, inputs, [name], name, None, None, None, **attributes)
        )
        return name

    def weight(self, name: str, array: np.ndarray) -> str:
        self.weights.append(numpy_helper.from_array(array, name))
        return name

    def conv(self, x: str, name: str, norm: str, stride: int, group: int = 1) -> str:
        state = self.state
        gain = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + np.float32(1e-5))
        filters = state[f"{name}.weight"] * gain[:, None, None, None]
        bias = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * gain
        operands = (
            x,
            self.weight(f"{name}.weight", filters),
            self.weight(f"{name}.bias", bias),
        )
        pads = [filters.shape[2] // 2] * 4
        return self.node("Conv", name, *operands, strides=[stride] * 2, pads=pads, group=group)

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", f"{name}.act1", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.act2", self.node("Add", f"{name}.add", y, x))

    def save(self, x: str, head: str, path: Path) -> Path:
        """Ends the network with a pool and the dense layer called `head`, and writes it."""
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        dense = [self.weight(name, self.state[name]) for name in (f"{head}.weight", f"{head}.bias")]
        self.node("Gemm", "logits", x, *dense, transB=1)
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])
        graph = helper.make_graph(self.nodes, path.stem, [image], [logits], self.weights)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def build(path: Path) -> Path:
    """Writes the float model."""
    w = Writer(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    x = w.node("Relu", "act1", w.conv("image", "conv1", "bn1", 2))
    x = w.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        x = w.block(x, f"layer{stage}.0", 1 if stage == 1 else 2)
        x = w.block(x, f"layer{stage}.1", 1)
    return w.save(x, "fc", path)


def prepare(picture: Path) -> Tensors:
    """The model's input: the middle square of a picture, at 224 x 224 and normalised."""
    image = Image.open(picture).convert("RGB")
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.resize(
        (224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)
    )
    pixels = (np.asarray(square, np.float32) / 255 - MEAN) / STD
    return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])}


class Samples:
    """Hands calibration samples to onnxruntime's quantiser."""

    def __init__(self, samples: list[Tensors]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self.samples, None)


def make_models(folder: Path) -> tuple[Path, Path]:
    """Writes the calibration folder, and returns the float model and the int8 one."""
    (folder / "calibration").mkdir(parents=True, exist_ok=True)
    samples = [prepare(PHOTOGRAPHS / name) for name in TO_CALIBRATE + TO_CALIBRATE_TOO]
    for index, sample in enumerate(samples):
        np.save(folder / "calibration" / f"{index}.npy", sample["image"])
    real, int8 = build(folder / "resnet18.onnx"), folder / "resnet18-int8.onnx"
    logging.disable(logging.WARNING)
    quantization.quantize_static(
        real,
        int8,
        Samples(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return real, int8


def compare(model: Path, picture: Path, *options: str) -> bool:
    """Prints one line of the table, and says whether all answers agree."""
    inputs = prepare(picture)
    expected = run_onnxruntime(model, inputs)["logits"]
    runs = [run_corefield(model, inputs, "--machine", machine, *options) for machine in MACHINES]
    logits = runs[0].outputs["logits"]
    same_bits = all(run.outputs["logits"].tobytes() == logits.tobytes() for run in runs)
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    cycles = "".join(f"{run.cycles:>10}" for run in runs)
    answers = f"{expected.argmax():>12}{logits.argmax():>10}{error:>8.2%}{same_bits!s:>10}"
    print(f"{model.name:20}{picture.name:20}{answers}{cycles}", flush=True)
    return bool(same_bits and logits.argmax() == expected.argmax())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the models are written")
    parser.add_argument("pictures", type=Path, nargs="*", help="photographs to classify")
    arguments = parser.parse_args()
    pictures = arguments.pictures or [PHOTOGRAPHS / name for name in TO_CLASSIFY]
    real, int8 = make_models(arguments.folder)

    cycles = "".join(f"{machine:>10}" for machine in MACHINES)
    print(f"{'model':20}{'picture':20} onnxruntime corefield   error same bits{cycles}")
    calibrate = ("--calibrate", str(arguments.folder / "calibration"))
    agreed = [compare(int8, picture) for picture in pictures]
    agreed += [compare(real, picture, *calibrate) for picture in pictures]
    steps = worst_layer_steps(int8, prepare(pictures[0]))
    print(
        f"Given onnxruntime's inputs, {len(steps)} quantised tensors differ from its own",
        end=" ",
    )
    print(f"by at most {max(steps.values())} step(s).")
    return 0 if all(agreed) and max(steps.values()) <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
