"""Classifies photographs with ResNet-18 and MobileNetV2 on the EPU and the Myriads.

    python examples/networks/epu_and_myriad.py WORK-FOLDER [PICTURE...] [--check]

It downloads timm/resnet18.a1_in1k and timm/mobilenetv2_100.ra_in1k, and writes them as ONNX. It
fails unless every chip gives onnxruntime's top class, and the checker finds nothing.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import resnet18
from huggingface_hub import hf_hub_download
from runners import run_corefield, run_onnxruntime
from safetensors.numpy import load_file

MACHINES = ("q16", "myriad1", "myriad2")
# The blocks of each stage of MobileNetV2 after the first, and the stride of its first block.
STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))


def mobilenet(path: Path) -> Path:
    """Writes MobileNetV2."""
    weights = hf_hub_download("timm/mobilenetv2_100.ra_in1k", "model.safetensors")
    w = resnet18.Writer(load_file(weights))
    limits = [w.weight(f"limit{limit}", np.array(limit, np.float32)) for limit in (0, 6)]

    def clipped(x: str, name: str, norm: str, stride: int = 1) -> str:
        filters, depth = w.state[f"{name}.weight"].shape[:2]
        y = w.conv(x, name, norm, stride, group=filters if depth == 1 else 1)
        return w.node("Clip", f"{name}.act", y, *limits)

    x = clipped(clipped("image", "conv_stem", "bn1", 2), "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    x = w.conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", 1)
    for stage, (blocks, stride) in enumerate(STAGES, 1):
        for index in range(blocks):
            name = f"blocks.{stage}.{index}"
            y = clipped(x, f"{name}.conv_pw", f"{name}.bn1")
            y = clipped(y, f"{name}.conv_dw", f"{name}.bn2", 1 if index else stride)
            y = w.conv(y, f"{name}.conv_pwl", f"{name}.bn3", 1)
            x = w.node("Add", f"{name}.add", y, x) if index else y
    return w.save(clipped(x, "conv_head", "bn2"), "classifier", path)


def compare(model: Path, picture: Path, machine: str, options: list[str]) -> bool:
    """Prints one line of the table, and says whether all is well."""
    inputs = resnet18.prepare(picture)
    expected = run_onnxruntime(model, inputs)["logits"]
    run = run_corefield(model, inputs, "--machine", machine, *options)
    error = np.linalg.norm(run.output - expected) / np.linalg.norm(expected)
    findings = [own for own in run.record["findings"] if own["kind"] != "self-calibration"]
    answers = f"{expected.argmax():>12}{run.output.argmax():>10}{error:>8.2%}"
    time = f"{1e3 * run.record['seconds']:>9.1f}{len(findings):>9}"
    print(f"{model.stem:13}{picture.name:20}{machine:8}{answers}{time}", flush=True)
    return bool(run.output.argmax() == expected.argmax()) and not findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the models are written")
    parser.add_argument("pictures", type=Path, nargs="*", help="photographs to classify")
    parser.add_argument("--machines", nargs="+", default=MACHINES, metavar="MACHINE")
    parser.add_argument("--check", action="store_true", help="run the checker too")
    arguments = parser.parse_args()
    folder, options = arguments.folder, ["--check"] * arguments.check
    pictures = arguments.pictures or [resnet18.PHOTOGRAPHS / own for own in resnet18.TO_CLASSIFY]
    folder.mkdir(parents=True, exist_ok=True)
    models = [resnet18.build(folder / "resnet18.onnx"), mobilenet(folder / "mobilenetv2.onnx")]

    print(f"{'model':13}{'picture':20}machine  onnxruntime corefield   error       ms findings")
    agreed = [
        compare(model, picture, machine, options)
        for model in models
        for picture in pictures
        for machine in arguments.machines
    ]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
