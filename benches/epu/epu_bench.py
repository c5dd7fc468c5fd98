"""Prints the EPU's figures: MAC utilisation, and host time beside onnxruntime and OpenCV.

Usage: python benches/epu/epu_bench.py [utilisation] [convolution] [gaussian] [host]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "epu"))
from epu_driver import Driver, Outcome, build_driver

MACHINES = ["q8", "q16", "q32"]
# The peer and the simulator take turns, so that both meet the same noise. The best time counts.
ROUNDS, REPEATS = 4, 5
RNG = np.random.default_rng(0)
# Outputs are the sums times MULTIPLIER / 2^SHIFT, plus ZERO_POINT.
MULTIPLIER, SHIFT, ZERO_POINT = 3, 14, 128


class Layer:
    """A quantised convolution with "same" padding, on random data."""

    def __init__(self, channels: int, filters: int, side: int, size: int, stride: int = 1) -> None:
        self.name = f"{size}x{size}/{stride}, {channels} to {filters} channels, {side} x {side}"
        self.size, self.stride = size, stride
        self.input = RNG.integers(0, 256, (1, channels, side, side), np.uint8)
        self.weights = RNG.integers(-64, 64, (filters, channels, size, size), np.int8)
        self.bias = RNG.integers(-9999, 9999, filters, np.int32)
        self.shape = (1, filters, -(-side // stride), -(-side // stride))

    def simulate(self, driver: Driver, **fields: Any) -> Outcome:
        rows = [[bias, MULTIPLIER, SHIFT] for bias in self.bias]
        inputs = [self.input, self.weights, np.array([[rows]], np.int32)]
        window = [[n, n] for n in (self.size, self.stride, 1, self.size // 2, self.size // 2)]
        fields |= {"window": window, "groups": 1, "zero_point": ZERO_POINT}
        return driver.run("convolve", inputs, [(self.shape, np.uint8)], **fields)

    def session(self) -> Any:
        constants: dict[str, Any] = {
            "x_scale": np.float32(1),
            "x_zero": np.uint8(0),
            "w": self.weights,
            "w_scale": np.float32(MULTIPLIER / 2**SHIFT),
            "w_zero": np.int8(0),
            "y_scale": np.float32(1),
            "y_zero": np.uint8(ZERO_POINT),
            "bias": self.bias,
        }
        pads, strides = [self.size // 2] * 4, [self.stride] * 2
        graph = helper.make_graph(
            [helper.make_node("QLinearConv", ["x", *constants], ["y"], pads=pads, strides=strides)],
            "layer",
            [helper.make_tensor_value_info("x", TensorProto.UINT8, self.input.shape)],
            [helper.make_tensor_value_info("y", TensorProto.UINT8, self.shape)],
            [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        return onnxruntime.InferenceSession(model.SerializeToString(), options)


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(2 * REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def race(
    native: Callable[[], object], simulate: Callable[..., Outcome], expected: NDArray[Any]
) -> list[float]:
    """The peer's best time and then each machine's, whose results must be `expected`."""
    rounds = []
    for _ in range(ROUNDS):
        times = [best_time(native)]
        for machine in MACHINES:
            outcome = simulate(machine=machine)
            assert np.array_equal(outcome.outputs[0], expected), f"{machine} is wrong"
            times.append(min(outcome.seconds))
        rounds.append(times)
    return [min(times) for times in zip(*rounds, strict=True)]


def beside_peer(times: list[float]) -> list[str]:
    peer, *ours = times
    return [f"{peer * 1e3:.2f} ms", *(f"{t * 1e3:.2f} ms ({t / peer:.1f}x)" for t in ours)]


def utilisation(driver: Driver) -> None:
    header("Window", "Vendor", "Channels", *MACHINES, "q16, operands in DDR")
    for size, vendor in {1: 73.8, 3: 75.4, 5: 83.6, 7: 85.2}.items():
        for channels in (64, 256):
            run = partial(Layer(channels, channels, 64, size).simulate, driver, cycles_only=True)
            runs = [run(machine=machine, in_ocm=range(4)) for machine in MACHINES] + [run()]
            shares = [f"{100 * run.profile['mac_utilisation']:.1f} %" for run in runs]
            row(f"{size}x{size}", f"{vendor} %", channels, *shares)


def convolution(driver: Driver) -> None:
    header("int8 layer", "onnxruntime", *MACHINES)
    for layer in [
        Layer(3, 64, 224, 7, 2),
        Layer(64, 64, 56, 3),
        Layer(128, 128, 28, 3),
        Layer(256, 256, 14, 3),
        Layer(512, 512, 7, 3),
        Layer(64, 256, 56, 1),
    ]:
        native = partial(layer.session().run, None, {"x": layer.input})
        simulate = partial(layer.simulate, driver, repeats=REPEATS)
        row(layer.name, *beside_peer(race(native, simulate, native()[0])))


def blur(driver: Driver, picture: NDArray[np.uint8], **fields: Any) -> Outcome:
    planes = picture.transpose(2, 0, 1)[None]
    fields |= {"size": 3, "repeats": 3}
    return driver.run("gaussian", [planes], [(planes.shape, np.uint8)], **fields)


def gaussian(driver: Driver) -> None:
    header("3x3 Gaussian", "OpenCV", *MACHINES, "q16, ns a sample")
    for width, height, colours in [
        (960, 540, 1),
        (1920, 1080, 1),
        (3840, 2160, 1),
        (7680, 4320, 1),
        (3840, 2160, 3),
    ]:
        picture = RNG.integers(0, 256, (height, width, colours), np.uint8)
        blurred = np.empty_like(picture)
        native = partial(cv2.GaussianBlur, picture, (3, 3), 0, blurred)
        native()
        times = race(native, partial(blur, driver, picture), blurred.transpose(2, 0, 1)[None])
        name = f"{width} x {height}, {'grey' if colours == 1 else 'colour'}"
        row(name, *beside_peer(times), f"{times[2] * 1e9 / picture.size:.2f}")


def host(driver: Driver) -> None:
    layer, picture = Layer(256, 256, 56, 3), RNG.integers(0, 256, (2160, 3840, 1), np.uint8)
    header("Host path", "Convolution, q16", "Convolution, 64 x 64 cores", "Gaussian, q16")
    paths: dict[str, dict[str, Any]] = {
        "Portable": {"vectors": "portable"},
        "AVX2": {"vectors": "avx2"},
        "AVX2, 2 threads": {"vectors": "avx2", "threads": 2},
        "AVX-512": {"vectors": "avx512"},
        "AVX-512, 2 threads": {"vectors": "avx512", "threads": 2},
        "Cycles only": {"cycles_only": True},
    }
    # A path that this host lacks would silently be timed as a plainer one.
    for name, fields in list(paths.items()):
        used = blur(driver, picture[:1], **fields).vectors
        if fields.get("vectors", used) != used:
            del paths[name]
    large = ["grid.size=64", "broadcast.min_partition_rows=64"]
    best = {name: [np.inf] * 3 for name in paths}
    for name, fields in list(paths.items()) * ROUNDS:
        run = partial(layer.simulate, driver, repeats=2, **fields)
        runs = [run(), run(settings=large, in_ocm=range(4)), blur(driver, picture, **fields)]
        best[name] = [min(old, *new.seconds) for old, new in zip(best[name], runs, strict=True)]
    for name, times in best.items():
        row(name, *(f"{seconds * 1e3:.1f} ms" for seconds in times))


def main() -> None:
    tables = {table.__name__: table for table in (utilisation, convolution, gaussian, host)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--driver", help="crates/epu/examples/driver, if it is built already")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"there is no table {min(unknown)}")
    cv2.setNumThreads(1)
    print(f"onnxruntime {onnxruntime.__version__}, OpenCV {cv2.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        driver = Driver(arguments.driver or build_driver("release"), Path(folder))
        for name in arguments.tables:
            tables[name](driver)
        driver.close()


if __name__ == "__main__":
    main()
