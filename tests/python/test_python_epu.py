"""EPU kernels in Python, against NumPy and against the same kernels in Rust."""

import inspect
import operator

import corefield
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from corefield.epu import Epu, Fixed, Run, Tile, Window

TYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32]


def noise(dtype, shape=(8, 8), seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def put(epu, array, dtype=None):
    return epu.fetch(epu.load(array, dtype))


def get(epu, value):
    tensor = epu.allocate((epu.size, epu.size), value.dtype)
    epu.write(tensor, Tile(), value)
    return epu.store(tensor).numpy()


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_life_is_right_and_takes_the_cycles_of_the_rust_template(repository):
    cells = np.zeros((20, 40), np.uint8)
    cells[[1, 2, 3, 3, 3], [2, 3, 1, 2, 3]] = 1
    epu = Epu("q16")
    board = epu.ddr(cells)
    now, after = epu.load(board), epu.allocate(cells.shape, np.uint8)
    for _ in range(40):
        for tile in epu.tiles(now.shape):
            cell = epu.fetch(now, tile, border=True)
            across = cell.west() + cell + cell.east()
            around = across.north() + across + across.south() - cell
            with epu.when(around == 3):
                cell.assign(1)
            with epu.when((around < 2) | (around > 3)):
                cell.assign(0)
            epu.write(after, tile, cell)
        now, after = after, now
    epu.copy(now, board)
    np.testing.assert_array_equal(board, np.roll(cells, (10, 10), (0, 1)))
    assert f"q16: {epu.finish().cycles} cycles" in (repository / "docs/epu/tutorial.md").read_text()


@pytest.mark.parametrize("dtype", TYPES)
def test_operators_agree_with_numpy(dtype):
    epu = Epu("q8")
    a, b = noise(dtype), noise(dtype, seed=1) | 2
    x, y = put(epu, a), put(epu, b)
    for name in ["add", "sub", "mul", "and_", "or_", "xor"]:
        plain, assigning = getattr(operator, name), getattr(operator, "i" + name.rstrip("_"))
        np.testing.assert_array_equal(get(epu, plain(x, y)), plain(a, b))
        np.testing.assert_array_equal(get(epu, plain(x, 7)), plain(a, 7))
        np.testing.assert_array_equal(get(epu, plain(dtype(7), x)), plain(7, a))
        z = x.copy()
        with epu.when(x > y):
            assert assigning(z, z) is z
        np.testing.assert_array_equal(get(epu, z), np.where(a > b, plain(a, a), a))
    for name in ["lt", "le", "eq", "ne", "ge", "gt"]:
        compare = getattr(operator, name)
        np.testing.assert_array_equal(get(epu, compare(x, y).select(1, 0)), compare(a, b))
    for function in operator.neg, operator.invert, abs, lambda v: v << 3, lambda v: v >> 3:
        np.testing.assert_array_equal(get(epu, function(x)), function(a))
    np.testing.assert_array_equal(get(epu, x / y), np.trunc(a / b))
    np.testing.assert_array_equal(get(epu, x % y), np.fmod(a, b))
    np.testing.assert_array_equal(get(epu, x.min(y).max(9)), np.minimum(a, b).clip(9))
    for other in TYPES:
        limits = np.iinfo(other)
        np.testing.assert_array_equal(get(epu, x.cast(other)), a.astype(other))
        expected = a.astype(int).clip(limits.min, limits.max)
        np.testing.assert_array_equal(get(epu, x.saturate(other)), expected)


def test_widening_is_free_and_leaves_the_narrow_value_alone():
    epu = Epu("q8")
    narrow = epu.splat(200, np.uint8)
    before = epu.cycles, epu.free_register_words
    wide = narrow.widen()
    assert (epu.cycles, epu.free_register_words) == before
    wide += 100
    assert (get(epu, wide)[0, 0], get(epu, narrow)[0, 0]) == (300, 200)


def test_fixed_point_agrees_with_floats():
    epu = Epu("q8")
    a = np.linspace(0.25, 3, 64).reshape(8, 8)
    x = put(epu, a, Fixed(20))
    cases = [
        (1.5 - x * x / (x + 1), 1.5 - a * a / (a + 1)),
        (2 / x, 2 / a),
        (x.sqrt(), np.sqrt(a)),
        (x.exp(), np.exp(a)),
        (x.log(), np.log(a)),
        (x.hypot(2), np.hypot(a, 2)),
        (x.atan2(x - 1), np.arctan2(a, a - 1)),
        *zip(x.sin_cos(), (np.sin(a), np.cos(a))),
    ]
    for value, expected in cases:
        np.testing.assert_allclose(get(epu, value), expected, rtol=0, atol=3e-5)
    assert "0.25" in str(x)


def test_views_agree_with_numpy():
    epu = Epu("q8")
    array = noise(np.int16, (2, 3, 10, 12))
    tensor = epu.ddr(array)
    for key in [1, (..., 3), (0, slice(1, None), ..., slice(2, 99, 3)), (-1, -1, -1), slice(5, 2)]:
        np.testing.assert_array_equal(epu.store(epu.load(tensor[key])), array[key], strict=True)
    np.testing.assert_array_equal(tensor[0].transpose(2, 0, 1), array[0].transpose(2, 0, 1))
    np.testing.assert_array_equal(tensor.reshape((-1, 24)), array.reshape(-1, 24))
    np.testing.assert_array_equal(tensor[0, 0, 0].expand((4, 12)), [array[0, 0, 0]] * 4)
    np.testing.assert_array_equal(tensor.strided(1, 5, 13), array.ravel()[1:66:13])
    np.testing.assert_array_equal(tensor.view(np.uint16), array.view(np.uint16))


def test_neighbours_edges_and_strides():
    epu = Epu("q8")
    array = noise(np.uint8)
    for edge, mode in ("replicate", "edge"), ("mirror", "reflect"), (0, "constant"):
        around = epu.fetch(epu.load(array), border=True, edge=edge).neighbours()
        padded = np.pad(array, 1, mode)
        np.testing.assert_array_equal(get(epu, around.north), padded[:-2, 1:-1])
        np.testing.assert_array_equal(get(epu, around.east), padded[1:-1, 2:])
    large = noise(np.uint8, (20, 30))
    sampled = epu.fetch(epu.load(large), stride=(2, 3), offset=1)
    np.testing.assert_array_equal(get(epu, sampled), large[1:17:2, 1:25:3])
    assert get(epu, sampled.reduce())[0, 0] == large[1:17:2, 1:25:3].sum()


def test_a_convolution_on_the_mac_units():
    epu = Epu("q8")
    picture, weights = noise(np.uint8, (2, 10, 10)), noise(np.int8, (3, 2, 3, 3))
    window = Window(3)
    assert window.positions(10, 10) == (8, 8)
    patches = epu.fetch_patches(epu.load(picture), window, Run(0, 64))
    epu.stage(epu.load(weights), Run(0, 18, rows=3, pitch=18))
    sums = [epu.accumulator() for _ in weights]
    epu.mac(sums, patches)
    for total, kernel in zip(sums, weights):
        expected = scipy.signal.correlate(picture.astype(int), kernel.astype(int), "valid")[0]
        np.testing.assert_array_equal(get(epu, total.into_low()), expected)
    with pytest.raises(ValueError, match="used up"):
        sums[0].into_low()


def test_random_access_tables_and_local_arrays():
    epu = Epu("q8")
    values, order = noise(np.int16, 64), np.random.default_rng(0).permutation(64)
    source, index = epu.load(values), put(epu, order.reshape(8, 8))
    np.testing.assert_array_equal(get(epu, epu.gather(source, index)).ravel(), values[order])
    np.testing.assert_array_equal(get(epu, epu.table(source)[index]).ravel(), values[order])
    target = epu.allocate(64, np.int16)
    epu.scatter(target, index, epu.fetch_run(source, next(epu.runs(64))))
    np.testing.assert_array_equal(target.numpy()[order], values)
    own = epu.local_array(4, 9)
    own[epu.row() & 3] = epu.col()
    np.testing.assert_array_equal(get(epu, own[1])[:3], [[9] * 8, range(8), [9] * 8])


def test_a_library_filter():
    picture = noise(np.uint8, (30, 50))
    epu = Epu()
    expected = scipy.ndimage.median_filter(picture, 3, mode="nearest")
    np.testing.assert_array_equal(epu.filter("median", epu.ddr(picture)), expected)


def test_a_fault_raises_at_its_python_line_and_stops_the_chip():
    epu = Epu("q8")
    x = put(epu, noise(np.int8))
    with pytest.raises(corefield.Fault, match="border=True") as caught:
        line = next_line()
        x.west()
    assert caught.value.kind == "unfetched-border" and str(caught.value).startswith(line)
    with pytest.raises(corefield.Fault):
        epu.finish()
    assert [finding.kind for finding in epu.record().findings] == ["unfetched-border"]


def test_values_hold_their_registers_and_tensors_their_memory_until_dropped():
    epu = Epu("q8")
    tensor, value = epu.allocate(1000), epu.splat(1)
    view = tensor[:10]
    del tensor, value
    assert (epu.free_ocm < epu.ocm_bytes, epu.free_register_words) == (True, epu.register_words)
    del view
    assert epu.free_ocm == epu.ocm_bytes
    with pytest.raises(corefield.Fault) as caught:
        line = next_line()
        [epu.splat(number) for number in range(epu.register_words + 1)]
    assert f"held by {line}" in str(caught.value)


@pytest.mark.parametrize(
    "misuse, error",
    [
        (lambda epu, x: x + epu.splat(1, np.int16), TypeError),
        (lambda epu, x: x + 256, OverflowError),
        (lambda epu, x: x + 0.5, TypeError),
        (lambda epu, x: x + Epu("q8").splat(1, np.uint8), ValueError),
        (lambda epu, x: 1 if x > 0 else 0, TypeError),
        (lambda epu, x: x.exp(), TypeError),
        (lambda epu, x: epu.load(np.ones(3)), TypeError),
        (lambda epu, x: epu.load([300], np.uint8), OverflowError),
        (lambda epu, x: epu.load([np.nan], Fixed(8)), OverflowError),
        (lambda epu, x: epu.fetch(epu.zeros(3)), TypeError),
        (lambda epu, x: epu.allocate(-1), ValueError),
        (lambda epu, x: epu.copy(epu.zeros(3), epu.allocate(4)), ValueError),
    ],
)
def test_misuse_raises_a_fitting_exception_and_leaves_the_chip_running(misuse, error):
    epu = Epu("q8")
    with pytest.raises(error):
        misuse(epu, epu.splat(1, np.uint8))
    assert not epu.finish().findings


def test_the_checker_and_the_profiler_name_python_lines():
    epu = Epu("q8", check=True, profile=True)
    half = epu.allocate((8, 16))
    with epu.scope("fill"):
        line = next_line()
        epu.write(half, Tile(), epu.row() / 3)
    (epu.fetch(half, Tile(col=8)) > 0).any()
    with pytest.raises(corefield.CheckError, match=r"--> \S*test_python_epu\.py:\d+") as caught:
        epu.finish()
    lines = caught.value.record.frame("profile.lines").query("function == 'fill'")
    assert [f"{row.file}:{row.line}" for row in lines.itertuples()] == [line]
    assert "epu.row() / 3" in lines["source"].item()
