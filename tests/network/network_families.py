"""Small networks with random weights, made of the blocks that each family is known for."""

import numpy as np
from network_support import Builder
from onnx import TensorProto


def start(opset=17, size=32):
    b = Builder(opset)
    return b, b.conv(b.input("x", [1, 3, size, size]), 3, 16, stride=2)


def classify(b, x, channels):
    pooled = b("Flatten", b("GlobalAveragePool", x))
    weights = b.normal(10, channels, spread=channels**-0.5)
    return b.model(b("Gemm", pooled, weights, b.normal(10, spread=0.1), transB=1))


def resnet():
    b, x = start(opset=13)
    x = b("MaxPool", b("Relu", x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = b("Relu", b("Add", b.conv(b("Relu", b.conv(x, 16, 16)), 16, 16), x))
    branch = b.conv(b("Relu", b.conv(x, 16, 24, stride=2)), 24, 24)
    return classify(b, b("Relu", b("Add", branch, b.conv(x, 16, 24, 1, stride=2))), 24)


def mobilenet_v2():
    b, x = start(opset=10)

    def relu6(x):
        return b("Clip", b.batch_norm(x, 48), min=0.0, max=6.0)

    wide = relu6(b.conv(relu6(b.conv(x, 16, 48, 1)), 48, 48, group=48))
    return classify(b, b("Add", x, b.conv(wide, 48, 16, 1)), 16)


def excite(b, x, channels, gate):
    squeezed = b("Relu", b.conv(b("GlobalAveragePool", x), channels, 8, 1))
    return b("Mul", x, b(gate, b.conv(squeezed, 8, channels, 1)))


def mobilenet_v3():
    b, x = start()
    x = b.conv(b("HardSwish", x), 16, 16, 5, stride=2, group=16)
    x = b("Div", b("Mul", x, b("Clip", b("Add", x, 3.0), 0.0, 6.0)), 6.0)
    return classify(b, excite(b, x, 16, "HardSigmoid"), 16)


def silu(b, x):
    return b("Mul", x, b("Sigmoid", x))


def efficientnet():
    b, x = start()
    x = b("Pad", silu(b, x), [0, 0, 0, 0, 0, 0, 1, 1])
    x = silu(b, b.conv(x, 16, 16, stride=2, group=16, pads=[0] * 4))
    return classify(b, b.conv(excite(b, x, 16, "Sigmoid"), 16, 24, 1), 24)


def inception():
    b, x = start(opset=9)
    x = b("LRN", b("Relu", x), size=5, alpha=0.1)
    pooled = b("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)
    branches = [b.conv(x, 16, 8, 1), b.conv(x, 16, 8, 5), b.conv(pooled, 16, 8, 1)]
    return classify(b, b("Dropout", b("Concat", *branches, axis=1)), 24)


def densenet():
    b, x = start()
    for channels in (16, 24):
        x = b(
            "Concat",
            x,
            b.conv(b("Relu", b.batch_norm(x, channels)), channels, 8),
            axis=1,
        )
    return classify(b, b("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]), 32)


def shufflenet():
    b, x = start()
    kept, changed = b("Split", x, axis=1, outputs=2)
    x = b("Concat", kept, b("Relu", b.conv(changed, 8, 8, 1, group=2)), axis=1)
    x = b("Transpose", b("Reshape", x, [1, 2, 8, 16, 16]), perm=[0, 2, 1, 3, 4])
    x = b.conv(b("Reshape", x, [1, -1, 16, 16]), 16, 16)
    return b.model(b.dense(b("ReduceMean", x, axes=[2, 3], keepdims=0), 16, 10))


def unet():
    b, top = start()
    x = b("MaxPool", b("LeakyRelu", top), kernel_shape=[2, 2], strides=[2, 2])
    x = b(
        "Relu",
        b("InstanceNormalization", b.conv(x, 16, 24), b.normal(24), b.normal(24)),
    )
    x = b(
        "ConvTranspose",
        x,
        b.normal(24, 8, 2, 2, spread=0.2),
        b.normal(8),
        strides=[2, 2],
    )
    x = b(
        "PRelu",
        b.conv(b("Concat", x, top, axis=1), 24, 8),
        b.normal(8, 1, 1, spread=0.3),
    )
    x = b("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    overlapping = b.normal(8, 1, 4, 4, spread=0.2)
    x = b("ConvTranspose", x, overlapping, strides=[2, 2], pads=[1] * 4, group=2)
    return b.model(b("Softmax", x, axis=1))


def yolo():
    b = Builder()
    x = b.input("x", [1, 3, 32, 32])
    corners = [b("Slice", x, [i, j], [32, 32], [2, 3], [2, 2]) for i in (0, 1) for j in (0, 1)]
    fine = silu(b, b.conv(b("Concat", *corners, axis=1), 12, 16))
    coarse = b(
        "MaxPool",
        silu(b, b.conv(fine, 16, 16, stride=2)),
        kernel_shape=[5, 5],
        pads=[2] * 4,
    )
    doubled = b("Resize", coarse, "", [1.0, 1.0, 2.0, 2.0], nearest_mode="floor")
    x = b(
        "Reshape",
        b.conv(b("Concat", doubled, fine, axis=1), 32, 21, 1),
        [1, 3, 7, 16, 16],
    )
    x = b("Sigmoid", b("Transpose", x, perm=[0, 1, 3, 4, 2]))
    centre, size, scores = b("Split", x, [2, 2, 3], axis=4, outputs=3)
    grid = np.stack(np.meshgrid(np.arange(16.0), np.arange(16.0)), axis=-1) - 0.5
    centre = b("Mul", b("Add", b("Mul", centre, 2.0), grid), 2.0)
    size = b("Mul", b("Pow", b("Mul", size, 2.0), 2.0), b.random.uniform(2, 8, (3, 1, 1, 2)))
    return b.model(b("Reshape", b("Concat", centre, size, scores, axis=4), [1, -1, 7]))


def bert(opset=17):
    """One encoder layer. Before opset 17 its normalisation and GELU are spelled out."""
    b = Builder(opset)
    tokens, mask = (b.input(name, [1, "length"], np.int64) for name in ("tokens", "mask"))

    def normalise(x):
        scale, shift = 1 + b.normal(32, spread=0.1), b.normal(32, spread=0.1)
        if opset >= 17:
            return b("LayerNormalization", x, scale, shift)
        x = b("Sub", x, b("ReduceMean", x, axes=[-1]))
        spread = b("Sqrt", b("Add", b("ReduceMean", b("Pow", x, 2.0), axes=[-1]), 1e-12))
        return b("Add", b("Mul", b("Div", x, spread), scale), shift)

    def heads(order):
        return b("Transpose", b("Reshape", b.dense(x, 32, 32), [0, 0, 4, 8]), perm=order)

    x = normalise(b("Gather", b.normal(50, 32), tokens))
    hidden = b("Sub", 1.0, b("Cast", b("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT))
    scores = b("Div", b("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 8**0.5)
    scores = b("Add", scores, b("Mul", hidden, np.finfo(np.float32).min))
    mixed = b("MatMul", b("Softmax", scores, axis=-1), heads([0, 2, 1, 3]))
    mixed = b("Reshape", b("Transpose", mixed, perm=[0, 2, 1, 3]), b("Shape", x))
    x = normalise(b("Add", x, b.dense(mixed, 32, 32)))
    wide = b.dense(x, 32, 64)
    if opset >= 20:
        wide = b("Gelu", wide)
    else:
        wide = b("Mul", b("Mul", wide, b("Add", b("Erf", b("Div", wide, 2**0.5)), 1.0)), 0.5)
    return b.model(normalise(b("Add", x, b.dense(wide, 64, 32))))


def pictures(count, seed):
    random = np.random.default_rng(seed)
    return [{"x": random.standard_normal((1, 3, 32, 32), np.float32)} for _ in range(count)]


def sentences(count, seed, padding=0):
    random = np.random.default_rng(seed)
    return [
        {
            "tokens": random.integers(0, 50, (1, length)),
            "mask": (np.arange(length) < length - padding).astype(np.int64)[None],
        }
        for length in random.integers(8, 20, count)
    ]


VISION = [
    resnet,
    mobilenet_v2,
    mobilenet_v3,
    efficientnet,
    inception,
    densenet,
    shufflenet,
]
VISION += [unet, yolo]
