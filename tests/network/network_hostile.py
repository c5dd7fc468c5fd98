"""Small random graphs with ranges that fixed point finds hard, and a judge of their outputs.

    python tests/network/network_hostile.py FIRST-SEED COUNT

runs more of them than the tests do, and counts the outcomes.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from network_support import Builder, Refused, reference, runners, save_samples
from onnx import TensorProto

# The promise is 2 % of our own float run, from which onnxruntime differs a little too.
BOUND = 0.0205
MASKS = (-30, -1e4, -1e9, -1e20, np.finfo(np.float32).min, -np.inf)


class Graph:
    """A chain of blocks on a matrix, with branches. Each block takes a tensor and gives one."""

    def __init__(self, seed):
        self.b = Builder(opset=18, seed=seed)
        self.random = self.b.random
        self.rows, self.width = self.pick(8, 12, 24), self.pick(16, 24, 48)
        self.makers, self.outputs = {}, []
        self.earlier = [self.matrix()]
        for _ in range(self.random.integers(1, 6)):
            self.earlier.append(self.pick(*self.BLOCKS)(self, self.earlier[-1]))
        self.outputs.append(self.b("Identity", self.earlier[-1]))
        if self.random.random() < 0.5:
            self.outputs.append(self.pick(*self.ENDINGS)(self, self.pick(*self.earlier)))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def size(self, low, high, *shape):
        return 10 ** self.random.uniform(low, high, shape or None)

    def input(self, shape, dtype, make):
        """`make` takes whether this is the input that is run, and not a sample."""
        name = self.b.input(f"x{len(self.makers)}", shape, dtype)
        self.makers[name] = lambda actual: np.asarray(make(actual)).astype(dtype)
        return name

    def feed(self, actual):
        return {name: make(actual) for name, make in self.makers.items()}

    def matrix(self):
        shape, kind = (self.rows, self.width), self.random.integers(6)
        units = [1, 1, self.size(-3, 3, self.width), self.size(-2, 2, self.rows, 1), 1, 1][kind]
        scale, offset = self.pick(1, 1, self.size(-4, 4)), self.size(1, 3) * (kind == 4)
        peak, growth = self.size(1.5, 4.5), self.pick(1, 1, 1, 3, 10, 1000, 0.01)

        def make(actual):
            x = self.random.standard_normal(shape) * units + offset
            if kind == 1 or (kind == 5 and actual):
                x[0, 5] = peak
            return x * scale * (growth if actual else 1)

        return self.input(shape, np.float32, make)

    def weights(self):
        return self.b.normal(self.width, self.width, spread=self.width**-0.5)

    def dense(self, x):
        units = self.pick(1, 1, self.size(-3, 3, self.width), self.size(-2, 2, self.width, 1))
        return self.b("Add", self.b("MatMul", x, self.weights() * units), self.b.normal(self.width))

    def conv(self, x):
        b, groups = self.b, self.pick(1, 4)
        picture = b("Reshape", x, [1, 4, self.rows // 2, -1])
        y = b.conv(picture, 4, 4, group=groups)
        pool = self.pick("MaxPool", "AveragePool", None)
        y = b(pool, y, kernel_shape=[3, 3], pads=[1] * 4) if pool else y
        return b("Reshape", y, [self.rows, self.width])

    def activation(self, x):
        return self.b(self.pick("Relu", "LeakyRelu", "Elu", "Softsign", "Abs", "Tanh", "Erf"), x)

    def residual(self, x):
        return self.b(
            self.pick("Add", "Sub", "Mul", "Max"), x, self.pick(*self.earlier, self.matrix())
        )

    def normalise(self, x):
        b, spelling = self.b, self.random.integers(4)
        if spelling == 0:
            return b("LayerNormalization", x, self.size(-2, 1, self.width))
        if spelling == 1:
            return b("Div", x, b("Add", b("ReduceL2", x, [-1]), 1e-6))
        energy = b("Add", b("ReduceMean", self.pick(b("Mul", x, x), b("Pow", x, 2.0)), [-1]), 1e-6)
        if spelling == 2:
            return b("Mul", b("Pow", energy, -0.5), x)
        return b("Mul", x, b("Reciprocal", b("Sqrt", energy)))

    def attention(self, x):
        b, rows, seen = self.b, self.rows, self.pick(True, False)
        unit = b("LayerNormalization", x, np.ones(self.width))
        scores = b("MatMul", b("MatMul", unit, self.weights() / 3), b("Transpose", unit))

        def keep(actual):
            return np.arange(rows) < (self.random.integers(2, rows) if actual or seen else rows)

        mask, low = self.input([rows], np.int64, keep), float(self.pick(*MASKS))
        if np.isinf(low) or self.pick(True, False):
            scores = b("Where", b("Cast", mask, to=TensorProto.BOOL), scores, low)
        else:
            hidden = b("Mul", b("Sub", 1.0, b("Cast", mask, to=TensorProto.FLOAT)), low)
            scores = b("Add", scores, b("Add", hidden, b.normal(rows, rows)))
        return b("MatMul", b("Softmax", scores), x)

    def logarithm(self, x):
        return self.b("Log", self.b("Add", self.b("Mul", x, x), self.size(-10, -2)))

    def exponential(self, x):
        unit = self.b("LayerNormalization", x, np.full(self.width, self.size(0, 0.7)))
        return self.b(self.pick("Exp", "Softmax", "LogSoftmax", "Softplus"), unit)

    def rotate(self, x):
        b, far = self.b, int(self.size(1, 5))

        def positions(actual):
            return self.random.integers(0, far if actual else 20, (self.rows, 1))

        position = b("Cast", self.input([self.rows, 1], np.int64, positions), to=TensorProto.FLOAT)
        angles = b("Mul", position, 1e4 ** -np.linspace(0, 1, self.width))
        return b("Mul", x, b(self.pick("Sin", "Cos"), angles))

    def units(self, x):
        return self.b(self.pick("Mul", "Div"), x, self.size(-4, 4, self.width))

    def accumulate(self, x):
        return self.b("CumSum", x, self.pick(0, 1))

    def beside(self, x):
        scores = self.b("Sigmoid", self.b("LayerNormalization", x, np.ones(self.width)))
        return self.b("Concat", self.b("Mul", x, 700.0), scores, axis=self.pick(0, 1))

    def best(self, x):
        y = self.dense(
            self.b("LayerNormalization", self.b("Add", x, self.matrix()), np.ones(self.width))
        )
        if self.pick(True, False):
            return self.b("ArgMax", y, axis=1)
        return self.b("TopK", y, [3], outputs=2)[1]

    def buckets(self, _):
        b, most = self.b, int(self.size(1, 6.5))
        count = self.input([40], np.int64, lambda _: self.random.integers(-most, most, 40))
        quotient = b("Div", b("Cast", count, to=TensorProto.FLOAT), float(self.pick(3, 7, 10, 0.1)))
        return b("Cast", b(self.pick("Floor", "Ceil", "Round"), quotient), to=TensorProto.INT64)

    def hashed(self, _):
        def make(actual):
            return self.random.integers(1, 2 ** (31 if actual else 8), 40)

        a, c = self.input([40], np.int64, make), self.input([40], np.int64, make)
        mixed = self.b("Sub", self.b("Mul", a, c), 2**40 + 1)
        return self.b(self.pick("Mod", "Div", "Max", "Less"), mixed, c)

    BLOCKS = (
        *(dense, dense, conv, activation, residual, normalise, attention),
        *(logarithm, exponential, rotate, units, accumulate),
    )
    ENDINGS = (beside, best, buckets, hashed, logarithm)


def worst_error(found, expected):
    """The greatest relative RMS error of the whole, a row or a column, and of a row about its mean."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        return float((found != expected).any())
    if not np.array_equal(np.isfinite(found), np.isfinite(expected)):
        return 1.0
    expected = np.nan_to_num(expected, nan=0, posinf=0, neginf=0).astype(np.float64)
    errors = np.nan_to_num(found, nan=0, posinf=0, neginf=0) - expected
    worst = 0.0
    for axis in (None, 0, 1):
        # What a rectifier leaves of a line may be next to nothing.
        counts = np.count_nonzero(expected, axis) > np.size(expected, axis) / 2
        noise, signal = np.square(errors).mean(axis), np.square(expected).mean(axis)
        worst = max(worst, np.max(np.sqrt(noise / np.maximum(signal, 1e-70)) * counts))
        if axis != 0:
            spread = np.maximum(expected.var(axis), 1e-8 * signal)
            worst = max(
                worst, np.max(np.sqrt(errors.var(axis) / np.maximum(spread, 1e-70)) * counts)
            )
    return worst


def outcome(seed):
    """`right`, `refused` or `wrong`, and the details."""
    graph = Graph(seed)
    model, inputs = graph.b.model(*graph.outputs), graph.feed(actual=True)
    expected = reference(model, inputs)
    with tempfile.TemporaryDirectory() as folder:
        samples = save_samples(Path(folder), [graph.feed(actual=False) for _ in range(3)])
        try:
            run = runners.run_corefield(
                model, inputs, *(["--calibrate", samples] if seed % 4 else [])
            )
        except Refused as refusal:
            return "refused", str(refusal)
    worst = max(worst_error(run.outputs[name], expected[name]) for name in expected)
    operators = " ".join(node.op_type for node in model.graph.node)
    details = {"worst": worst, "plans": run.record["network"]["plans"], "operators": operators}
    return "right" if worst <= BOUND else "wrong", details


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    verdicts, plans = Counter(), Counter()
    for seed in range(first, first + count):
        verdict, details = outcome(seed)
        verdicts[verdict] += 1
        if verdict == "right":
            plans[details["plans"]] += 1
        else:
            print(seed, verdict, details, flush=True)
    print(dict(verdicts), "; plans run:", dict(sorted(plans.items())))
