"""GoogLeNet as in Szegedy et al., "Going Deeper with Convolutions", with seeded random weights.

The nodes have the names of the Caffe model's layers. Times do not depend on the weights.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# The filters of each module's 1x1, 3x3_reduce, 3x3, 5x5_reduce, 5x5 and pool_proj.
MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}
POOL_AFTER = {"3b": "pool3/3x3_s2", "4e": "pool4/3x3_s2"}


class Writer:
    """Writes the model a layer at a time. Each output has its node's name."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.channels = {"data": 3}

    def node(self, operator: str, name: str, inputs: list[str], **attributes: object) -> str:
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        self.channels[name] = self.channels[inputs[0]]
        return name

    def parameters(self, name: str, shape: tuple[int, ...], gain: float) -> list[str]:
        """Weights that keep the activations' size about the same, and a bias."""
        spread = gain / np.sqrt(np.prod(shape[1:]))
        arrays = {
            f"{name}_w": self.random.standard_normal(shape) * spread,
            f"{name}_b": self.random.standard_normal(shape[0]) * 0.1,
        }
        for key, array in arrays.items():
            self.weights.append(numpy_helper.from_array(array.astype(np.float32), key))
        return list(arrays)

    def conv(self, name: str, x: str, filters: int, size: int, stride: int = 1) -> str:
        own = self.parameters(name, (filters, self.channels[x], size, size), 1.3)
        self.node("Conv", name, [x, *own], strides=[stride] * 2, pads=[size // 2] * 4)
        self.channels[name] = filters
        return self.node("Relu", f"{name}_relu", [name])

    def shrink(self, name: str, x: str) -> str:
        return self.node("MaxPool", name, [x], kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)

    def module(self, name: str, x: str, filters: tuple[int, ...]) -> str:
        branches = [self.conv(f"{name}/1x1", x, filters[0], 1)]
        for size, (narrow, wide) in ((3, filters[1:3]), (5, filters[3:5])):
            reduced = self.conv(f"{name}/{size}x{size}_reduce", x, narrow, 1)
            branches.append(self.conv(f"{name}/{size}x{size}", reduced, wide, size))
        pooled = self.node("MaxPool", f"{name}/pool", [x], kernel_shape=[3, 3], pads=[1] * 4)
        branches.append(self.conv(f"{name}/pool_proj", pooled, filters[5], 1))
        joined = self.node("Concat", f"{name}/output", branches, axis=1)
        self.channels[joined] = sum(self.channels[branch] for branch in branches)
        return joined


def model() -> onnx.ModelProto:
    """The network from `data`, a picture of 224 x 224, to `prob`."""
    w = Writer()
    x = w.shrink("pool1/3x3_s2", w.conv("conv1/7x7_s2", "data", 64, 7, stride=2))
    x = w.conv("conv2/3x3_reduce", w.node("LRN", "pool1/norm1", [x], size=5), 64, 1)
    x = w.node("LRN", "conv2/norm2", [w.conv("conv2/3x3", x, 192, 3)], size=5)
    x = w.shrink("pool2/3x3_s2", x)
    for name, filters in MODULES.items():
        x = w.module(f"inception_{name}", x, filters)
        if name in POOL_AFTER:
            x = w.shrink(POOL_AFTER[name], x)
    x = w.node("Flatten", "flat", [w.node("AveragePool", "pool5/7x7_s1", [x], kernel_shape=[7, 7])])
    own = w.parameters("loss3/classifier", (1000, 1024), 1.0)
    w.node("Softmax", "prob", [w.node("Gemm", "loss3/classifier", [x, *own], transB=1)])

    data = helper.make_tensor_value_info("data", TensorProto.FLOAT, [1, 3, 224, 224])
    prob = helper.make_tensor_value_info("prob", TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(w.nodes, "googlenet", [data], [prob], w.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
