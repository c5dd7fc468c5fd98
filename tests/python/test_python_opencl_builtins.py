"""OpenCL's built-in functions, against NumPy, SciPy and Python's integers."""

import math
import os
from fractions import Fraction

import numpy as np
import pytest
from corefield.myriad import Kernel
from scipy import special

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"long": "i8", "ulong": "u8", "half": "f2", "float": "f4"}
COUNT = 96
EVERYTHING = bool(os.environ.get("COREFIELD_SEEDS"))


def variants(usual, kinds):
    """A few pairs of a type and a width, or in a long run all of them."""
    every = [(kind, width) for kind in kinds for width in ("", "2", "3", "4", "8", "16")]
    return pytest.mark.parametrize(("kind", "width"), every if EVERYTHING else usual)


@pytest.fixture
def evaluate(tmp_path):
    """Gives each expression of `x`, `y`, `z` and the ints `n`, whose type is paired with it."""

    def evaluate(kind, width, expressions, x, y=None, z=None, n=None):
        def load(name):
            return f"vload{width}(at, {name}s)" if width else f"{name}s[at]"

        def store(text, result, name):
            value = f"({{ {result}{width} value = {text}; value; }})"
            return f"vstore{width}({value}, at, {name});" if width else f"{name}[at] = {value};"

        outputs = "".join(
            f", global {result} *out{at}" for at, (_, result) in enumerate(expressions)
        )
        (tmp_path / "k.cl").write_text(f"""kernel void k(global {kind} *xs, global {kind} *ys,
                global {kind} *zs, global int *ns{outputs}) {{
            int at = get_global_id(0); int{width} n = {load("n")}, ints;
            {kind}{width} x = {load("x")}, y = {load("y")}, z = {load("z")}, other;
            {"".join(store(*pair, f"out{at}") for at, pair in enumerate(expressions))} }}""")
        results = [np.zeros(COUNT, TYPES[result]) for _, result in expressions]
        inputs = [
            x,
            x if y is None else y,
            x if z is None else z,
            np.zeros(COUNT, "i4") if n is None else n,
        ]
        # There is room for the code of many functions at once.
        Kernel(tmp_path / "k.cl").run(
            [*inputs, *results], COUNT // int(width or 1), set={"cmx.slice_kib": 512}, shaves=1
        )
        return results

    return evaluate


def floats(kind, seed):
    random, limits = np.random.default_rng(seed), np.finfo(TYPES[kind])
    edges = [
        0,
        -0.0,
        1,
        -1,
        0.5,
        -2.5,
        3.5,
        np.inf,
        -np.inf,
        np.nan,
        limits.max,
        limits.smallest_subnormal,
    ]
    values = np.r_[edges, random.uniform(-1, 1, 34), random.standard_normal(50) * 8]
    return random.permutation(values).astype(TYPES[kind])


def turns(function, x):
    """`function` of x half turns. The last step makes the zeros exact."""
    value = function(np.pi * np.fmod(x, 2))
    return np.where(np.fmod(2 * x, 1) == 0, np.round(value) + 0.0, value)


def math_cases(x, y, z, n, dtype):
    """For each call, its value and the error that OpenCL 1.2 allows, in units in the last place."""
    small, whole = np.minimum(np.abs(x), 8), np.floor(x)
    root_sign = np.where(n % 2, np.copysign(1, x), np.where(x < 0, np.nan, 1))
    cases = {
        f"{name}(x)": (getattr(np, name)(x), 0)
        for name in ["ceil", "floor", "trunc", "rint", "fabs"]
    }
    for name in "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt":
        cases[f"{name}(x)"] = getattr(np, name)(x), 3
    for name in "cbrt", "degrees", "radians":
        cases[f"{name}(x)"] = getattr(np, name)(x), 2
    for name in "cos", "sin", "tan", "cosh", "sinh", "tanh":
        cases[f"{name}(x)"] = getattr(np, name)(x), 4
        cases[f"a{name}(x)"] = getattr(np, f"arc{name}")(x), 4
    for name in "cos", "sin", "tan":
        cases[f"a{name}pi(x)"] = getattr(np, f"arc{name}")(x) / np.pi, 5
    for name in "fmax", "fmin", "fmod", "copysign":
        cases[f"{name}(x, y)"] = getattr(np, name)(x, y), 0
    for prefix, name in (
        ("native", "exp"),
        ("half", "exp2"),
        ("native", "log"),
        ("half", "log10"),
        ("half", "sin"),
    ):
        cases[f"{prefix}_{name}(fmin(fabs(x), 8))"] = (
            getattr(np, name)(np.where(np.isnan(x), 8, small)),
            16,
        )
    remainder = np.vectorize(
        lambda a, b: math.remainder(a, b) if b and math.isfinite(a) else np.nan
    )(x, y)
    return cases | {
        "round(x)": (np.copysign(np.floor(abs(x) + 0.5), x), 0),
        "rsqrt(x)": (1 / np.sqrt(x), 2),
        "exp10(x)": (10**x, 3),
        "erf(x)": (special.erf(x), 16),
        "erfc(x)": (special.erfc(x), 16),
        "tgamma(fabs(x))": (special.gamma(abs(x)), 16),
        "sinpi(x)": (turns(np.sin, x), 4),
        "cospi(x)": (turns(np.cos, x), 4),
        "tanpi(x)": (turns(np.sin, x) / turns(np.cos, x), 6),
        "atan2(x, y)": (np.arctan2(x, y), 6),
        "atan2pi(x, y)": (np.arctan2(x, y) / np.pi, 6),
        "hypot(x, y)": (np.hypot(x, y), 4),
        "pow(x, y)": (x**y, 16),
        "pown(x, n)": (x**n, 16),
        "rootn(x, n)": (root_sign * abs(x) ** (1 / n), 16),
        "ldexp(x, n)": (np.ldexp(x, n), 0),
        "fdim(x, y)": (np.where(x <= y, 0, x - y), 0),
        "fma(x, y, z)": (x * y + z, 1),
        "maxmag(x, y)": (
            np.where(abs(x) > abs(y), x, np.where(abs(y) > abs(x), y, np.fmax(x, y))),
            0,
        ),
        "nextafter(x, y)": (np.nextafter(x.astype(dtype), y.astype(dtype)), 0),
        "remainder(x, y)": (remainder, 0),
        "remquo(x, y, &ints)": (remainder, 0),
        "fract(x, &other)": (
            np.where(np.isinf(x), 0, np.minimum(x - whole, 1 - np.finfo(dtype).epsneg)),
            0,
        ),
        "(fract(x, &other), other)": (whole, 0),
        "modf(x, &other)": (np.modf(x)[0], 0),
        "frexp(x, &ints)": (np.frexp(x)[0], 0),
        "ldexp(frexp(x, &ints), ints)": (x, 0),
        "(sincos(x, &other), other)": (np.cos(x), 4),
        "logb(x)": (np.floor(np.log2(abs(x))), 0),
        "sign(x)": (np.nan_to_num(np.sign(x)), 0),
        "step(x, y)": (1.0 - (y < x), 0),
        "clamp(x, (ELEMENT)-1, (ELEMENT)2)": (np.fmin(np.fmax(x, -1), 2), 0),
        "select(x, y, LESS)": (np.where(x < z, y, x), 0),
    }


@variants([("float", ""), ("half", "4")], ["float", "half"])
def test_math_is_within_opencls_limits(evaluate, kind, width):
    x, y, z = (floats(kind, seed) for seed in range(3))
    n = np.random.default_rng(0).choice(np.int32([-3, -2, 1, 2, 3, 5]), COUNT)
    with np.errstate(all="ignore"):
        cases = math_cases(x.astype(float), y.astype(float), z.astype(float), n, x.dtype)
        mask = "isless(x, z)" if width or kind == "float" else "(short)isless(x, z)"
        texts = [
            text.replace("ELEMENT", kind).replace("LESS", mask).replace(", 8)", f", ({kind})8)")
            for text in cases
        ]
        results, wrong = evaluate(kind, width, [(text, kind) for text in texts], x, y, z, n), {}
        for (text, (exact, limit)), result in zip(cases.items(), results):
            rounded = exact.astype(x.dtype)
            is_near = abs(result - exact.astype(float)) <= limit * abs(
                np.spacing(rounded).astype(float)
            )
            for at in np.flatnonzero(
                ~(is_near | (result == rounded) | np.isnan(result) & np.isnan(exact))
            ):
                wrong[text] = x[at], y[at], n[at], result[at], exact[at]
    assert wrong == {}


@variants([("float", "3"), ("half", "")], ["float", "half"])
def test_relations(evaluate, kind, width):
    x, y = floats(kind, 0), floats(kind, 1)
    y[::5] = x[::5]
    tests = {"isequal(x, y)": x == y, "isnotequal(x, y)": x != y, "isgreater(x, y)": x > y}
    tests |= {"islessequal(x, y)": x <= y, "islessgreater(x, y)": (x < y) | (x > y)}
    tests |= {"isunordered(x, y)": np.isnan(x) | np.isnan(y), "signbit(x)": np.signbit(x)}
    tests |= {f"is{name}(x)": getattr(np, f"is{name}")(x) for name in ("finite", "inf", "nan")}
    tests["isnormal(x)"] = np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny)
    results = evaluate(
        kind, width, [(f"convert_int{width}({text})", "int") for text in tests], x, y
    )
    for (text, holds), result in zip(tests.items(), results):
        assert [*result] == [*holds * (-1 if width else 1)], text


def integers(kind, seed):
    random, limits = np.random.default_rng(seed), np.iinfo(TYPES[kind])
    values = random.integers(limits.min, limits.max, COUNT, limits.dtype, endpoint=True)
    values[:32] >>= random.integers(0, limits.bits, 32).astype(limits.dtype)
    values[:8] = [limits.min, limits.max, 0, 1] * 2
    return random.permutation(values)


@variants(
    [("char", "16"), ("ushort", ""), ("int", "3"), ("long", ""), ("ulong", "2")], [*TYPES][:8]
)
def test_integer_functions_are_exact(evaluate, kind, width):
    inputs, limits = [integers(kind, seed) for seed in range(3)], np.iinfo(TYPES[kind])
    bits, span = limits.bits, 2**limits.bits

    def saturate(value):
        return min(max(value, limits.min), limits.max)

    cases = {
        "abs(x)": lambda x, y, z: abs(x),
        "abs_diff(x, y)": lambda x, y, z: abs(x - y),
        "add_sat(x, y)": lambda x, y, z: saturate(x + y),
        "sub_sat(x, y)": lambda x, y, z: saturate(x - y),
        "mad_sat(x, y, z)": lambda x, y, z: saturate(x * y + z),
        "hadd(x, y)": lambda x, y, z: (x + y) >> 1,
        "rhadd(x, y)": lambda x, y, z: (x + y + 1) >> 1,
        "clamp(x, min(y, z), max(y, z))": lambda x, y, z: sorted([x, y, z])[1],
        "clz(x)": lambda x, y, z: bits - (x % span).bit_length(),
        "popcount(x)": lambda x, y, z: (x % span).bit_count(),
        "mul_hi(x, y)": lambda x, y, z: x * y >> bits,
        "mad_hi(x, y, z)": lambda x, y, z: (x * y >> bits) + z,
        "rotate(x, y)": lambda x, y, z: (x % span * (span + 1)) << (y % bits) >> bits,
        "bitselect(x, y, z)": lambda x, y, z: x & ~z | y & z,
        "select(x, y, z)": lambda x, y, z: y if (z >> (bits - 1) & 1 if width else z) else x,
    }
    results = evaluate(
        kind, width, [(f"as_{kind}{width}({text})", kind) for text in cases], *inputs
    )
    for (text, exact), result in zip(cases.items(), results):
        expected = [exact(*row) % span for row in zip(*(it.tolist() for it in inputs))]
        assert [value % span for value in result.tolist()] == expected, text


def converted(value, kind, mode):
    """`value` in the type `kind`, rounded by `mode` and saturated, by exact arithmetic."""
    dtype = np.dtype(TYPES[kind])
    if dtype.kind != "f":
        rounding = {"_rte": round, "_rtp": math.ceil, "_rtn": math.floor}.get(mode, math.trunc)
        whole = 0 if math.isnan(value) else value if math.isinf(value) else rounding(value)
        return min(max(whole, np.iinfo(dtype).min), np.iinfo(dtype).max)
    nearest = np.array(value).astype(dtype)[()]
    if mode in ("", "_rte") or not math.isfinite(value):
        return nearest
    is_up = mode == "_rtp" or mode == "_rtz" and value < 0
    exact = float(nearest) if np.isinf(nearest) else Fraction(float(nearest))
    is_past = exact < value if is_up else exact > value
    return np.nextafter(nearest, dtype.type(np.inf if is_up else -np.inf)) if is_past else nearest


@variants([("float", "2"), ("half", ""), ("int", "4"), ("ulong", "")], TYPES)
def test_conversions_round_and_saturate(evaluate, kind, width):
    is_float = TYPES[kind][0] == "f"
    with np.errstate(all="ignore"):
        x = floats(kind, 0) if is_float else integers(kind, 0)
        if is_float:
            x[::2] *= (2.0 ** np.random.default_rng(0).integers(-20, 66, COUNT // 2)).astype(
                x.dtype
            )
        cases = [(to, mode) for to in TYPES for mode in ("", "_rte", "_rtz", "_rtp", "_rtn")]
        calls = [
            (f"convert_{to}{width}{'_sat' * (TYPES[to][0] != 'f')}{mode}(x)", to)
            for to, mode in cases
        ]
        for (to, mode), result in zip(cases, evaluate(kind, width, calls, x)):
            expected = np.array([converted(value, to, mode) for value in x.tolist()], TYPES[to])
            np.testing.assert_array_equal(result, expected, f"{to}{mode}")


def test_geometry_shuffles_and_halves_in_memory(tmp_path):
    (
        tmp_path / "k.cl"
    ).write_text("""kernel void k(global float4 *in, global float *out, global half *halves, uint4 picks) {
        float4 a = in[0], b = in[1];
        vstore4((float4)(dot(a, b), length(a * 0x1p100f), distance(a.xyz, b.xyz), fast_length(a.xy)), 0, out);
        vstore4(cross(a, b), 1, out);
        vstore4(normalize(a * 0x1p-100f), 2, out);
        vstore4(shuffle2(a, b, picks), 3, out);
        vstore4(shuffle(a.xy, picks), 4, out);
        vstore4(mix(a, b, 0.25f) + smoothstep(-4.0f, 4.0f, b), 5, out);
        vstore4((float4)(vloada_half3(1, halves), vload_half(3, halves)), 6, out);
        vstore4(convert_float4((int4)(any(a < b), all(a < b), mad24(-3, (int)picks.x, 1), upsample((short)-1, (ushort)picks.y))), 7, out);
        vstore_half3_rtn(a.xyz / 3, 1, halves);
    }""")
    a, b = given = np.float32([[1, -2, 3, 4], [2, 0.5, -1, 3]])
    out, halves, norm = np.zeros((8, 4), np.float32), np.arange(8, dtype=np.float16), np.linalg.norm
    Kernel(tmp_path / "k.cl").run([given, out, halves, (5, 2, 15, 0)], 1)
    t = (b + 4) / 8
    expected = [
        [a @ b, norm(a) * 2.0**100, norm((a - b)[:3]), norm(a[:2])],
        [*np.cross(a[:3], b[:3]), 0],
        a / norm(a),
        given.ravel()[[5, 2, 7, 0]],
        a[[1, 0, 1, 0]],
        a + (b - a) / 4 + t * t * (3 - 2 * t),
        [4, 5, 6, 3],
        [1, 0, -14, -65534],
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    assert [*halves] == [
        0,
        1,
        2,
        *(converted(value / 3, "half", "_rtn") for value in (1, -2, 3)),
        6,
        7,
    ]
