"""Prints the simulated cycles of depthwise layers, pools and resizes in networks with random weights.

    python benches/network/dataflow.py [--against PROGRAM]

With `--against`, another build of corefield runs each network too.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

COREFIELD = os.environ.get("COREFIELD", "target/release/corefield")


class Network:
    """A model under construction, whose one input is `x`."""

    def __init__(self, *shape: int) -> None:
        self.input = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def constant(self, values: np.ndarray) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def add(self, operator: str, *inputs: str, kind: str = "", **attributes: Any) -> str:
        """Adds a node, whose name starts with `kind` or else with its operator."""
        name = f"{kind or operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(
        self, x: str, channels: int, filters: int, size: int, stride: int = 1, groups: int = 1
    ) -> str:
        shape = (filters, channels // groups, size, size)
        weights = self.constant(self.random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape))
        window: dict[str, Any] = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        kind = "depthwise" if groups > 1 else ""
        return self.add("Relu", self.add("Conv", x, weights, kind=kind, **window))

    def layers(self, program: str, precision: str) -> list[dict[str, Any]]:
        outputs = [onnx.ValueInfoProto(name=self.nodes[-1].name)]
        graph = helper.make_graph(self.nodes, "bench", [self.input], outputs, self.weights)
        with tempfile.TemporaryDirectory() as folder:
            model, record = Path(folder, "model.onnx"), Path(folder, "record.json")
            onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), model)
            words = ["infer", str(model), "--cycles-only", f"--precision={precision}"]
            subprocess.run([program, *words, f"--record={record}"], check=True, capture_output=True)
            return list(json.loads(record.read_text())["network"]["layers"])


def mobilenet() -> Network:
    """The convolutions of MobileNetV2, without its residual connections."""
    net, channels = Network(1, 3, 224, 224), 32
    x = net.conv("x", 3, channels, 3, 2)
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for filters, count, stride in stages:
        for block in range(count):
            wide = channels if filters == 16 else 6 * channels
            x = x if filters == 16 else net.conv(x, channels, wide, 1)
            x = net.conv(x, wide, wide, 3, 1 if block else stride, wide)
            x, channels = net.conv(x, wide, filters, 1), filters
    net.add("GlobalAveragePool", net.conv(x, channels, 1280, 1))
    return net


def unet(mode: str) -> Network:
    """Three levels from 128 x 128, with one convolution at each on the way down and one up."""
    net, x, channels, skips = Network(1, 3, 128, 128), "x", 3, []
    for filters in (16, 32, 64):
        skips.append((net.conv(x, channels, filters, 3), filters))
        x, channels = net.add("MaxPool", skips[-1][0], kernel_shape=[2, 2], strides=[2, 2]), filters
    for skip, filters in reversed(skips):
        x = net.add("Resize", x, "", net.constant(np.array([1, 1, 2, 2])), mode=mode)
        x = net.conv(net.add("Concat", x, skip, axis=1), channels + filters, filters, 3)
        channels = filters
    return net


def depthwise(side: int, size: int, stride: int) -> Network:
    """192 channels, between layers that keep its input and its output in OCM."""
    net = Network(1, 16, side, side)
    net.conv(net.conv(net.conv("x", 16, 192, 3), 192, 192, size, stride, 192), 192, 8, 1)
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PROGRAM")
    other = parser.parse_args().against
    networks = [
        ("MobileNetV2", mobilenet(), "depthwise"),
        ("bilinear U-Net", unet("linear"), "Resize"),
        ("nearest U-Net", unet("nearest"), "Resize"),
    ]
    shapes = [(56, 3, 1), (56, 3, 2), (56, 7, 1), (28, 5, 1), (14, 3, 1), (7, 3, 1), (7, 7, 1)]
    for program in [COREFIELD, *([other] if other else [])]:
        print(program)
        for precision in ("8", "16"):
            for name, network, kind in networks:
                layers = network.layers(program, precision)
                total = sum(own["total_cycles"] for own in layers)
                part = sum(own["total_cycles"] for own in layers if own["name"].startswith(kind))
                print(f"  {name}, {precision} bits: {total} cycles, {part / total:.1%} in {kind}")
            for side, size, stride in shapes:
                used = depthwise(side, size, stride).layers(program, precision)[1][
                    "mac_utilisation"
                ]
                print(f"  {size}x{size}/{stride} on {side}: {used:.1%} of the {precision}-bit peak")


if __name__ == "__main__":
    main()
