"""The operators that onnxruntime's optimisers and model builders write, against onnxruntime."""

import numpy as np
import pytest
from network_support import Builder, Refused, infer, reference, relative_error

MS = {"domain": "com.microsoft"}


def agree(b, outputs, inputs):
    """Compares every output, in floats closely and with the default formats within the promise."""
    model = b.model(*([outputs] if isinstance(outputs, str) else outputs))
    expected = reference(model, inputs)
    for options, limit in [(["--precision", "float"], 1e-4), ([], 0.021)]:
        found = infer(model, inputs, *options).outputs
        for name, wanted in expected.items():
            if wanted.dtype.kind == "i":
                assert found[name].tolist() == wanted.tolist()
            else:
                assert relative_error(found[name], wanted) < limit, name


def feed(b, **arrays):
    for name, array in arrays.items():
        b.input(name, array.shape, array.dtype)
    return arrays


def angles(count, pairs):
    turns = np.outer(np.arange(count), 100.0 ** -(np.arange(pairs) / pairs))
    return np.cos(turns), np.sin(turns)


GROUPED = {
    "plain": {},
    "packed": {"packed": True},
    "rotary": {"do_rotary": 1, "packed": True},
    "interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
    "part-turned": {"do_rotary": 1, "size": 32},
    "positions": {"do_rotary": 1, "positions": True},
    "window": {"local_window_size": 2},
    "softcap": {"softcap": 1.5, "scale": 0.4},
    "bias": {"bias": True, "softcap": 2.0},
    "smooth": {"smooth_softmax": 1},
    "sink": {"sink": True},
    "not-causal": {"causal": 0},
}


def grouped(past, count, lasts, total, packed=False, size=16, **attributes):
    b, batch = Builder(), len(lasts)
    extra = {key: attributes.pop(key, False) for key in ["positions", "bias", "sink"]}
    widths = {"q": 8 * size} if packed else {"q": 4 * size, "k": 2 * size, "v": 2 * size}
    inputs = {name: b.normal(batch, count, width) for name, width in widths.items()}
    inputs |= {name: b.normal(batch, 2, past, size) for name in ["pk", "pv"]}
    inputs = feed(b, **inputs, lasts=np.int32(lasts))
    operands = ["q", *(["", ""] if packed else "kv"), "pk", "pv", "lasts", np.int32(total)]
    operands += angles(20, 8) if attributes.get("do_rotary") else ["", ""]
    places = np.arange(3, 3 + batch * count).reshape(batch, count)
    operands.append(places if extra["positions"] else "")
    operands.append(b.normal(1, 4, count, total) if extra["bias"] else "")
    operands.append(b.normal(4) if extra["sink"] else "")
    attributes |= {"num_heads": 4, "kv_num_heads": 2}
    return b, b("GroupQueryAttention", *operands, outputs=3, **attributes, **MS), inputs


@pytest.mark.parametrize("form", GROUPED)
@pytest.mark.parametrize("past, count, batch", [(0, 5, 2), (6, 1, 2), (4, 3, 1)])
def test_group_query_attention(form, past, count, batch):
    agree(*grouped(past, count, [past + count - 1] * batch, past + count, **GROUPED[form]))


@pytest.mark.parametrize("past, lasts, total", [(6, [6, 3], 7), (10, [4, 2], 5)])
def test_group_query_attention_on_sequences_of_unequal_lengths(past, lasts, total):
    agree(*grouped(past, 1, lasts, total, do_rotary=1))


def test_group_query_attention_normalises_each_head_before_turning_it():
    """onnxruntime's CPU provider lacks this form, so it gets the normalisations as nodes."""

    def model(is_fused):
        b, outputs, inputs = grouped(4, 3, [6], 7, do_rotary=1, qk_norm_epsilon=0.25)
        node, gains = b.nodes.pop(), b.normal(2, 16)
        if is_fused:
            node.input.extend(["", "", *map(b.name_of, gains)])
        for at, gain in enumerate([] if is_fused else gains):
            by_head = b("Reshape", node.input[at], [1, 3, -1, 16])
            unit = b("SimplifiedLayerNormalization", by_head, gain, axis=-1, epsilon=0.25)
            node.input[at] = b("Reshape", unit, [1, 3, -1])
        b.nodes.append(node)
        return b.model(*outputs), inputs

    found = infer(*model(True), "--precision", "float").outputs
    for name, wanted in reference(*model(False)).items():
        assert relative_error(found[name], wanted) < 1e-4


def test_nodes_may_be_out_of_order_as_the_float16_converter_leaves_them():
    b = Builder()
    inputs = feed(b, x=b.normal(3, 8))
    y = b("Add", b.dense(b("Relu", "x"), 8, 8), b("Tanh", "x"))
    b.nodes.reverse()
    agree(b, y, inputs)
    b.nodes[-1].input[0] = y
    with pytest.raises(Refused, match="no earlier node makes its input"):
        infer(b.model(y), inputs)


def test_lengths_that_do_not_suit_the_cache_are_refused():
    b, outputs, inputs = grouped(3, 1, [8], 9)
    with pytest.raises(Refused, match="do not suit 1 sequence.s. of 3 past and 1 new tokens"):
        infer(b.model(*outputs), inputs)


@pytest.mark.parametrize(
    "shape, positions, pairs, attributes",
    [
        ((2, 3, 32), [[1, 2, 3], [7, 0, 4]], 4, {}),
        ((2, 3, 32), [5], 8, {"interleaved": 1}),
        ((1, 2, 3, 16), [[4, 5, 6]], 8, {}),
        ((1, 3, 32), [[4, 5, 6]], 4, {"num_heads": 2, "rotary_embedding_dim": 8}),
    ],
)
def test_rotary_embedding(shape, positions, pairs, attributes):
    b = Builder()
    inputs = feed(b, x=b.normal(*shape), at=np.int64(positions))
    agree(b, b("RotaryEmbedding", "x", "at", *angles(10, pairs), **attributes, **MS), inputs)


MASKS = {
    "none": None,
    "ends": [5, 3],
    "flags": [[1, 1, 0, 1, 1], [0, 1, 1, 1, 0]],
    "rows": np.tri(3, 5, 1)[None].repeat(2, 0),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("form", ["cross", "by-head", "past"])
def test_multi_head_attention(mask, form):
    b = Builder()
    own = {"cross": (2, 5, 16), "by-head": (2, 2, 5, 8), "past": (2, 3, 16)}[form]
    inputs = feed(b, q=b.normal(2, 3, 16), k=b.normal(*own), v=b.normal(*own))
    operands = ["q", "k", "v", "" if form == "by-head" else b.normal(48), ""]
    if MASKS[mask] is not None:
        inputs |= feed(b, mask=np.int32(MASKS[mask]))
        operands[4] = "mask"
    operands.append(b.normal(1, 2, 3, 5))
    attributes = {"num_heads": 2, "scale": 0.2}
    if form == "past":
        inputs |= feed(b, pk=b.normal(2, 2, 2, 8), pv=b.normal(2, 2, 2, 8))
        operands += ["pk", "pv"]
        attributes |= {"unidirectional": 1, "outputs": 3}
    agree(b, b("MultiHeadAttention", *operands, **attributes, **MS), inputs)


@pytest.mark.parametrize("mask", [*MASKS.values(), [5, 4, 0, 1]])
@pytest.mark.parametrize("count", [3, 1])
def test_attention_with_a_past(mask, count):
    b = Builder()
    inputs = feed(b, x=b.normal(2, count, 12), past=b.normal(2, 2, 2, 5 - count, 8))
    if mask is not None:
        inputs |= feed(b, mask=np.int32(mask[:, :count] if np.ndim(mask) == 3 else mask))
    operands = ["x", b.normal(12, 48, spread=0.3), b.normal(48), "" if mask is None else "mask"]
    outputs = b("Attention", *operands, "past", outputs=2, num_heads=2, unidirectional=1, **MS)
    agree(b, outputs, inputs)


def test_attention_with_values_of_their_own_size():
    b = Builder()
    inputs = feed(b, x=b.normal(2, 4, 12))
    operands = ["x", b.normal(12, 40, spread=0.3), b.normal(40), "", "", b.normal(2, 2, 4, 4)]
    agree(b, b("Attention", *operands, num_heads=2, qkv_hidden_sizes=[16, 16, 8], **MS), inputs)


@pytest.mark.parametrize("extras", [0, 1, 2])
@pytest.mark.parametrize("kind", ["", "Simplified"])
def test_skip_normalisations(kind, extras):
    b = Builder()
    inputs = feed(b, x=b.normal(2, 3, 16) + 1, skip=b.normal(*[(2, 3, 16), (3, 16)][extras % 2]))
    vectors = b.normal(1 + min(extras, 1 if kind else 2), 16)
    y, _, _, total = b(f"Skip{kind}LayerNormalization", "x", "skip", *vectors, outputs=4, **MS)
    b.nodes[-1].output[1] = b.nodes[-1].output[2] = ""
    agree(b, [y, total], inputs)


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_normalisation(axis):
    b = Builder()
    inputs = feed(b, x=b.normal(2, 3, 16) + 1)
    gain = b.normal(*(2, 3, 16)[axis:])
    agree(b, b("SimplifiedLayerNormalization", "x", gain, axis=axis, epsilon=0.1), inputs)


@pytest.mark.parametrize("is_whole", [False, True])
def test_embedding_with_normalisation(is_whole):
    b = Builder()
    inputs = feed(b, ids=np.int32([[3, 1, 4], [1, 5, 9]]))
    operands = ["ids", "", b.normal(10, 16), b.normal(6, 16), "", *b.normal(2, 16)]
    if is_whole:
        inputs |= feed(b, part=np.int32([[0, 0, 1]] * 2), mask=np.int32([[1, 1, 1], [1, 1, 0]]))
        operands[1], operands[4] = "part", b.normal(2, 16)
        operands += ["mask", np.int32([[2, 3, 5]])]
    agree(b, b("EmbedLayerNormalization", *operands, outputs=2 + is_whole, **MS), inputs)


def codes(b, *shape):
    return b.random.integers(0, 64, shape).astype(np.uint8)


SMALL = {
    "FastGelu": lambda b: (["x"], {}),
    "FastGelu-bias": lambda b: (["x", b.normal(8)], {}),
    "BiasGelu": lambda b: (["x", b.normal(8)], {}),
    "QuickGelu": lambda b: (["x"], {}),
    "QuickGelu-alpha": lambda b: (["x"], {"alpha": 1.0}),
    "FusedMatMul": lambda b: (["x", "x"], {"transB": 1, "alpha": 0.3}),
    "FusedMatMul-batch": lambda b: (["x", b.normal(3, 2, 5)], {"transA": 1, "transBatchA": 1}),
    "FusedGemm": lambda b: (
        [b("Flatten", "x"), b.normal(24, 5), b.normal(5)],
        {"activation": "LeakyRelu", "activation_alpha": 0.2},
    ),
    "FusedConv": lambda b: (
        ["x", b.normal(3, 3, 1), b.normal(3), "x"],
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
    ),
    "DynamicQuantizeMatMul": lambda b: (
        ["x", codes(b, 8, 5), b.normal(5), codes(b, 5), b.normal(5)],
        {},
    ),
    "MatMulIntegerToFloat": lambda b: (
        [b("QuantizeLinear", "x", 0.05, np.uint8(99)), codes(b, 8, 5), 0.05, 0.1, np.uint8(99)],
        {},
    ),
}


@pytest.mark.parametrize("case", SMALL)
def test_small_fused_operators(case):
    b = Builder()
    inputs = feed(b, x=b.normal(2, 3, 8))
    operands, attributes = SMALL[case](b)
    agree(b, b(case.split("-")[0], *operands, **attributes, **MS), inputs)
