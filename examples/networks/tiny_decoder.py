"""Writes a tiny language model with random weights, as a folder for `corefield generate`.

    python examples/networks/tiny_decoder.py FOLDER [--style plain|fused|int4]

The model has the shape of a Llama: rotary positions, grouped heads, RMS normalisation and a gated
feed-forward layer. `plain` spells it in standard operators, as Optimum does. `fused` and `int4` use
onnxruntime's own operators, as onnxruntime-genai's builder does. Its text is nonsense.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

LAYERS, HEADS, KEY_HEADS, HEAD, HIDDEN, CONTEXT, BLOCK = 2, 4, 2, 32, 256, 512, 32
WIDTH, GROUP = HEADS * HEAD, HEADS // KEY_HEADS
MERGES = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "n"), ("Ġ", "a"), ("o", "n"), ("r", "e")]
END = 256 + len(MERGES)
VOCABULARY = END + 1
EPSILON = 1e-5

Operand = str | float | list[int] | NDArray[Any]


def tokenizer() -> dict[str, Any]:
    """A byte-level BPE, in which token n below 256 is the byte n."""
    unprintable = [*range(33), *range(127, 161), 173]
    tokens = [chr(256 + unprintable.index(n) if n in unprintable else n) for n in range(256)]
    tokens += [first + second for first, second in MERGES]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": END, "content": "<|end|>", "special": True, **plain}],
        "pre_tokenizer": {**byte_level, "use_regex": True},
        "decoder": {**byte_level, "use_regex": True},
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": MERGES,
        },
    }


class Writer:
    """Writes the graph a node at a time. Numbers and arrays among a node's inputs become weights."""

    def __init__(self, style: str, seed: int) -> None:
        self.style, self.random = style, np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        angles = np.outer(np.arange(CONTEXT), 10_000.0 ** (-np.arange(0, HEAD, 2) / HEAD))
        self.cos, self.sin = self.name(np.cos(angles)), self.name(np.sin(angles))

    def name(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def __call__(self, operator: str, *inputs: Operand, to_names: str = "", **fields: Any) -> str:
        """Gives the first output. `to_names` names the outputs, with spaces between."""
        name = f"{operator}_{len(self.nodes)}"
        outputs = to_names.split() or [name]
        names = [self.name(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **fields))
        return outputs[0]

    def linear(self, x: str, depth: int, columns: int, gain: float = 1.0) -> str:
        spread = gain / depth**0.5
        if self.style != "int4":
            return self("MatMul", x, self.random.normal(0, spread, (depth, columns)))
        codes = self.random.integers(1, 16, (columns, depth // BLOCK, BLOCK), np.uint8)
        packed = codes[..., ::2] | codes[..., 1::2] << 4
        scales = self.random.uniform(0.15, 0.3, columns * depth // BLOCK) * spread
        sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
        return self("MatMulNBits", x, packed, scales, domain="com.microsoft", **sizes)

    def normalise(self, x: str) -> str:
        gain = self.random.uniform(0.5, 1.5, WIDTH)
        if self.style != "plain":
            return self("SimplifiedLayerNormalization", x, gain, axis=-1, epsilon=EPSILON)
        mean_square = self("ReduceMean", self("Pow", x, 2.0), [-1])
        return self("Mul", self("Div", x, self("Sqrt", self("Add", mean_square, EPSILON))), gain)

    def heads(self, x: str) -> str:
        return self("Transpose", self("Reshape", x, [0, 0, -1, HEAD]), perm=[0, 2, 1, 3])

    def rotate(self, x: str) -> str:
        cos, sin = (self("Gather", table, "position_ids") for table in (self.cos, self.sin))
        low, high = (self("Slice", x, [at], [at + HEAD // 2], [3]) for at in (0, HEAD // 2))
        first = self("Sub", self("Mul", low, cos), self("Mul", high, sin))
        return self(
            "Concat", first, self("Add", self("Mul", high, cos), self("Mul", low, sin)), axis=3
        )

    def plain_attention(self, layer: int, query: str, key: str, value: str) -> str:
        def cached(kind: str, new: str) -> str:
            past, present = f"past_key_values.{layer}.{kind}", f"present.{layer}.{kind}"
            whole = self("Unsqueeze", self("Concat", past, new, axis=2, to_names=present), [2])
            return self("Reshape", self("Expand", whole, [1, 1, GROUP, 1, 1]), [0, HEADS, -1, HEAD])

        keys, values = (
            cached("key", self.rotate(self.heads(key))),
            cached("value", self.heads(value)),
        )
        turned = self("Transpose", keys, perm=[0, 1, 3, 2])
        scores = self("Mul", self("MatMul", self.rotate(self.heads(query)), turned), HEAD**-0.5)
        places = self("CumSum", "attention_mask", np.array(1), exclusive=1)
        is_seen = self("LessOrEqual", places, self("Unsqueeze", "position_ids", [2]))
        mask = self("Where", is_seen, 0.0, np.array(np.finfo(np.float32).min))
        mixed = self("MatMul", self("Softmax", self("Add", scores, mask), axis=-1), values)
        return self("Reshape", self("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def fused_attention(self, layer: int, query: str, key: str, value: str) -> str:
        last = self("Sub", self("ReduceSum", "attention_mask", [1]), [1])
        total = self("Gather", self("Shape", "attention_mask"), np.array(1))
        lengths = [self("Cast", length, to=TensorProto.INT32) for length in (last, total)]
        past = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        return self(
            "GroupQueryAttention",
            *[query, key, value, *past, *lengths, self.cos, self.sin],
            to_names=f"attention.{layer} present.{layer}.key present.{layer}.value",
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
        )

    def block(self, layer: int, x: str) -> str:
        attend = self.plain_attention if self.style == "plain" else self.fused_attention
        y, sizes = self.normalise(x), (WIDTH, KEY_HEADS * HEAD, KEY_HEADS * HEAD)
        mixed = attend(layer, *[self.linear(y, WIDTH, size, gain=1.5) for size in sizes])
        x = self("Add", x, self.linear(mixed, WIDTH, WIDTH))
        y = self.normalise(x)
        gate, up = self.linear(y, WIDTH, HIDDEN), self.linear(y, WIDTH, HIDDEN)
        hidden = self("Mul", self("Mul", gate, self("Sigmoid", gate)), up)
        return self("Add", x, self.linear(hidden, HIDDEN, WIDTH))


def network(style: str, seed: int) -> onnx.ModelProto:
    write = Writer(style, seed)
    x = write("Gather", write.random.normal(0, 1, (VOCABULARY, WIDTH)), "input_ids")
    for layer in range(LAYERS):
        x = write.block(layer, x)
    write("Identity", write.linear(write.normalise(x), WIDTH, VOCABULARY, 4), to_names="logits")

    port, real = helper.make_tensor_value_info, TensorProto.FLOAT
    lengths = {"input_ids": "sequence_length", "attention_mask": "total_sequence_length"}
    lengths |= {"position_ids": "sequence_length"} if style == "plain" else {}
    inputs = [port(name, TensorProto.INT64, ["batch_size", size]) for name, size in lengths.items()]
    outputs = [port("logits", real, ["batch_size", "sequence_length", VOCABULARY])]
    for name in [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]:
        for ports, prefix, size in (
            (inputs, "past_key_values", "past"),
            (outputs, "present", "total"),
        ):
            shape: list[str | int] = ["batch_size", KEY_HEADS, f"{size}_sequence_length", HEAD]
            ports.append(port(f"{prefix}.{name}", real, shape))
    graph = helper.make_graph(write.nodes, "tiny decoder", inputs, outputs, write.weights)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def write_folder(folder: Path, style: str = "plain", seed: int = 0) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(network(style, seed), folder / "model.onnx")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    config: dict[str, Any] = {"bos_token_id": END, "eos_token_id": END}
    if style == "plain":
        config |= {"max_position_embeddings": CONTEXT, "num_key_value_heads": KEY_HEADS}
        (folder / "config.json").write_text(json.dumps({**config, "head_dim": HEAD}))
    else:
        decoder = {"filename": "model.onnx", "head_size": HEAD, "num_key_value_heads": KEY_HEADS}
        config |= {"context_length": CONTEXT, "decoder": decoder}
        (folder / "genai_config.json").write_text(json.dumps({"model": config}))
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--style", choices=["plain", "fused", "int4"], default="plain")
    arguments = parser.parse_args()
    write_folder(arguments.folder, arguments.style)
