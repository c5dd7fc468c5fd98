"""Every library kernel against NumPy or SciPy, over seeded shapes, on q8, q16 and q32.

Each case also draws where its tensors lie, how small the memories are and which host instructions
are used, and is run again cycles-only, which must give the same profile.
"""

import zlib
from fractions import Fraction
from math import comb, floor

import numpy as np
import pytest
from epu_driver import Driver, build_driver
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

CASES = 40
TYPES = [np.uint8, np.int16, np.int32]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    running = Driver(build_driver(), tmp_path_factory.mktemp("tensors"), check=True)
    yield running
    running.close()


class Trial:
    def __init__(self, driver, size, seed):
        self.driver, self.size, self.rng = driver, size, np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def side(self):
        n = self.size
        return self.pick([1, 2, 3, 7, 13, 53, 101, n - 1, n, n + 1, 2 * n - 1, 2 * n + 1])

    def shape(self):
        return (self.pick([1, 1, 2]), self.pick([1, 2, 3, 5]), self.side(), self.side())

    def array(self, shape, dtype):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def window(self, shape):
        """[size, stride, dilation, before, after], fitting rows and columns of `shape`."""
        while True:
            ranges = [(1, 8), (1, 4), (1, 3), (0, 4), (0, 4)]
            size, stride, dilation, before, after = (self.rng.integers(*r, 2) for r in ranges)
            if all((size - 1) * dilation < before + shape[2:] + after):
                return [list(pair) for pair in (size, stride, dilation, before, after)]

    def run(self, kernel, inputs, outputs, least_ocm=4096, **fields):
        settings, in_ocm = [f"grid.border={self.pick([2, 2, 2, 0, 1, 4])}"], []
        if self.rng.random() < 0.5:
            settings += [f"ocm.bytes={least_ocm}", "core.register_words=96"]
        else:
            in_ocm = np.flatnonzero(self.rng.random(len(inputs) + len(outputs)) < 0.4).tolist()
        fields |= {"machine": f"q{self.size}", "settings": settings}
        fields |= {"vectors": self.pick(["portable", "avx2", "avx512"])}
        full = self.driver.run(kernel, inputs, outputs, in_ocm, **fields)
        counted = self.driver.run(kernel, inputs, outputs, in_ocm, cycles_only=True, **fields)
        assert counted.profile == full.profile
        return full.outputs

    def expect(self, kernel, inputs, expected, **fields):
        (found,) = self.run(kernel, inputs, [(expected.shape, expected.dtype)], **fields)
        np.testing.assert_array_equal(found, expected, f"{kernel} {fields}")


@pytest.fixture(params=[8, 16, 32], ids="q{}".format)
def trials(request, driver):
    seed = zlib.crc32(request.node.name.encode())
    return [Trial(driver, request.param, [seed, case]) for case in range(CASES)]


@pytest.mark.parametrize("kernel", ["add", "subtract", "multiply"])
def test_elementwise(trials, kernel):
    for trial in trials:
        shape, dtype = trial.shape(), trial.pick(TYPES)
        a = trial.array(shape, dtype)
        b = trial.array([trial.pick([size, size, 1]) for size in shape], dtype)
        trial.expect(kernel, [a, b], getattr(np, kernel)(a, b))


@pytest.mark.parametrize("reduction", ["sum", "max", "min"])
def test_reduce(trials, reduction):
    for trial in trials:
        x = trial.array(trial.shape(), trial.pick(TYPES))
        axes = tuple(axis for axis in range(4) if trial.rng.random() < 0.6)
        expected = getattr(np, reduction)(x.astype(np.int64), axes, keepdims=True)
        trial.expect("reduce", [x], expected.astype(np.int32), reduction=reduction)


def test_transpose(trials):
    for trial in trials:
        x = trial.array(trial.shape(), trial.pick(TYPES))
        trial.expect("transpose", [x], x.swapaxes(2, 3))


def requantised(trial, sums, axis, dtype):
    """Parameters that spread `sums` over the range of `dtype`, and the exact result."""
    channels = sums.shape[axis]
    bias = trial.rng.integers(-1000, 1000, channels)
    multiplier = trial.rng.integers(1 << 10, 1 << 11, channels)
    shift = 11 + max(0, int(np.abs(sums).max()).bit_length() - np.iinfo(dtype).bits)
    parameters = np.stack([bias, multiplier, np.full(channels, shift)], axis=1)
    # Doubles hold these products exactly.
    scaled = (np.moveaxis(sums, axis, -1) + bias) * multiplier / 2.0**shift
    result = np.clip(np.rint(scaled) + 100, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return parameters[None, None].astype(np.int32), np.moveaxis(result, -1, axis).astype(dtype)


def test_matmul(trials):
    for trial in trials:
        a_type, b_type = trial.pick([(np.uint8, np.int8), (np.int16, np.int16)])
        shape = trial.shape()
        a = trial.array(shape, a_type)
        b = trial.array((1, trial.pick([1, shape[1]]), shape[3], trial.side()), b_type)
        parameters, expected = requantised(trial, a.astype(np.int64) @ b, 3, a_type)
        trial.expect("matmul", [a, b, parameters], expected, zero_point=100)


def padded(x, window, value):
    return np.pad(x, [(0, 0), (0, 0), *zip(*window[3:], strict=True)], constant_values=value)


def test_convolve(trials):
    for trial in trials:
        x_type, w_type = trial.pick([(np.uint8, np.int8), (np.int16, np.int16)])
        batches, depth, *sides = trial.shape()
        groups, filters = trial.pick([1, 1, 2, 7]), trial.pick([1, 2, 5, 11])
        x = trial.array((batches, groups * depth, *sides), x_type)
        size, stride, dilation, *_ = window = trial.window(x.shape)
        weights = trial.array((groups * filters, depth, *size), w_type)
        spread = np.zeros((*weights.shape[:2], *((np.array(size) - 1) * dilation + 1)), np.int64)
        spread[..., :: dilation[0], :: dilation[1]] = weights
        sums = [
            [
                signal.correlate(image[m // filters * depth :][:depth], taps, "valid", "direct")[0]
                for m, taps in enumerate(spread)
            ]
            for image in padded(x.astype(np.int64), window, 0)
        ]
        sums = np.array(sums)[..., :: stride[0], :: stride[1]]
        parameters, expected = requantised(trial, sums, 1, x_type)
        fields = {"window": window, "groups": groups, "zero_point": 100, "least_ocm": 8192}
        trial.expect("convolve", [x, weights, parameters], expected, **fields)


@pytest.mark.parametrize("pooling", ["max", "average", "padded"])
def test_pool(trials, pooling):
    for trial in trials:
        x = trial.array(trial.shape(), trial.pick(TYPES if pooling == "max" else TYPES[:2]))
        size, stride, dilation, *_ = window = trial.window(x.shape)
        outside = {"max": np.iinfo(x.dtype).min, "average": np.nan, "padded": 0}[pooling]
        span = (np.array(size) - 1) * dilation + 1
        taps = sliding_window_view(padded(x.astype(float), window, outside), span, (2, 3))
        taps = taps[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
        if pooling == "max":
            expected = taps.max((4, 5))
        else:
            mean = np.nansum(taps, (4, 5)) / np.maximum(1, np.isfinite(taps).sum((4, 5)))
            expected = np.copysign(np.floor(np.abs(mean) + 0.5), mean)
        trial.expect("pool", [x], expected.astype(x.dtype), window=window, pooling=pooling)


def places(sampling, n, m):
    """Where ONNX's Resize puts each of `m` outputs among `n` inputs."""
    return [
        {
            "half_pixel": (x + Fraction(1, 2)) * n / m - Fraction(1, 2),
            "align_corners": Fraction(x * (n - 1), max(m - 1, 1)),
            "asymmetric": Fraction(x * n, m),
        }[sampling]
        for x in range(m)
    ]


@pytest.mark.parametrize("sampling", ["half_pixel", "align_corners", "asymmetric"])
def test_resize(trials, sampling):
    for trial in trials:
        x = trial.array(trial.shape(), trial.pick(TYPES[:2]))
        rows, cols = (places(sampling, n, trial.side()) for n in x.shape[2:])
        half = 0 if sampling == "asymmetric" else Fraction(1, 2)
        nearest = x.take([floor(y + half) for y in rows], 2, mode="clip")
        nearest = nearest.take([floor(x + half) for x in cols], 3, mode="clip")
        trial.expect("resize", [x], nearest, interpolation="nearest", sampling=sampling)

        fields = {"interpolation": "bilinear", "sampling": sampling}
        (found,) = trial.run("resize", [x], [(nearest.shape, x.dtype)], **fields)
        axes = [range(x.shape[0]), range(x.shape[1]), rows, cols]
        grid = np.meshgrid(*(np.array(axis, float) for axis in axes), indexing="ij")
        exact = ndimage.map_coordinates(x.astype(float), grid, order=1, mode="nearest")
        assert np.abs(found - exact).max() <= 0.51


def test_histogram(trials):
    for trial in trials:
        x = trial.array(trial.shape(), trial.pick(TYPES))
        bins, limits = trial.pick([1, 7, 256, 1031]), np.iinfo(x.dtype)
        low = int(trial.pick([limits.min, limits.max // 2]))
        width = max(1, trial.pick([1, limits.max // bins]))
        counts, _ = np.histogram(x, low - 0.5 + width * np.arange(bins + 1))
        expected = counts.astype(np.int32).reshape(1, 1, 1, bins)
        trial.expect("histogram", [x], expected, low=low, width=width)


@pytest.mark.parametrize("direction", ["forward", "inverse"])
def test_fft(trials, direction):
    for trial in trials:
        length = trial.pick([trial.side(), 2 ** int(trial.rng.integers(13))])
        shape = (1, trial.pick([1, 2]), trial.side() if length < 40 else 3, length)
        # The largest parts for which every magnitude stays under 2^30.
        most = int(2**29.5) // (1 if direction == "forward" else length)
        parts = [trial.rng.integers(-most, most, shape, np.int32) for _ in range(2)]
        re, im = trial.run("fft", parts, [(shape, np.int32)] * 2, 8192, direction=direction)
        transform = np.fft.fft if direction == "forward" else np.fft.ifft
        exact = transform(parts[0] + 1j * parts[1], norm="forward")
        bound = 2 + np.log2(length) if direction == "forward" else length
        assert np.abs(re + 1j * im - exact).max() <= bound


def separable(x, across, down):
    rows = ndimage.correlate1d(x.astype(np.int64), across, axis=3, mode="mirror")
    return ndimage.correlate1d(rows, down, axis=2, mode="mirror")


def filtered(kernel, x, size):
    if kernel == "median":
        return ndimage.median_filter(x, (1, 1, size, size), mode="nearest")
    binomial = [comb(size - 1, k) for k in range(size)]
    if kernel == "gaussian":
        taps = [2, 7, 14, 18, 14, 7, 2] if size == 7 else binomial
        return np.floor(separable(x, taps, taps) / sum(taps) ** 2 + 0.5)
    slope = np.convolve([-1, 0, 1], [comb(size - 3, k) for k in range(size - 2)])
    parts = [separable(x, slope, binomial), separable(x, binomial, slope)]
    return np.sqrt(sum((part // 4 ** (size - 3)) ** 2 for part in parts)).clip(max=255)


@pytest.mark.parametrize("kernel", ["gaussian", "sobel", "median"])
def test_filter(trials, kernel):
    for trial in trials:
        # Halving the contrast at random keeps many gradients from saturating.
        x = trial.array(trial.shape(), np.uint8) >> trial.pick([0, 1, 2])
        size = trial.pick([3, 3, 5, 7])
        trial.expect(kernel, [x], filtered(kernel, x, size).astype(np.uint8), size=size)
