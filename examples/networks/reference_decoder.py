"""Decodes with onnxruntime, to give the tokens and logits that `corefield generate` is held to.

    python examples/networks/reference_decoder.py FOLDER PROMPT TOKENS

prints the greedy text.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer


class ReferenceDecoder:
    """The model in a folder, on one thread of onnxruntime, with its cache."""

    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.folder = folder
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self.restart()

    def restart(self) -> None:
        """Empties the cache."""
        self.context = 0
        self.past: dict[str, NDArray[Any]] = {}
        for port in self.session.get_inputs():
            if port.name.startswith("past_key_values"):
                _, heads, _, size = port.shape
                if isinstance(size, str):
                    config = json.loads((self.folder / "genai_config.json").read_text())
                    size = config["model"]["decoder"]["head_size"]
                self.past[port.name] = np.zeros((1, heads, 0, size), np.float32)

    def step(self, tokens: Sequence[int]) -> NDArray[Any]:
        """Reads more tokens, and gives the logits of the one after them."""
        start, self.context = self.context, self.context + len(tokens)
        feed = self.past | {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, self.context), np.int64),
            "position_ids": np.arange(start, self.context)[None],
        }
        feed = {port.name: feed[port.name] for port in self.session.get_inputs()}
        presents = [name.replace("past_key_values", "present") for name in self.past]
        logits, *cache = self.session.run(["logits", *presents], feed)
        self.past = dict(zip(self.past, cache, strict=True))
        return np.array(logits[0, -1])

    def greedy(self, prompt: str, count: int) -> list[int]:
        self.restart()
        tokens = [int(self.step(self.tokenizer.encode(prompt).ids).argmax())]
        while len(tokens) < count:
            tokens.append(int(self.step(tokens[-1:]).argmax()))
        return tokens

    def shortfalls(self, prompt: str, tokens: Sequence[int]) -> list[float]:
        """How far each token's logit is below the best, given the tokens before it."""
        self.restart()
        unread, gaps = self.tokenizer.encode(prompt).ids, []
        for token in tokens:
            logits, unread = self.step(unread), [token]
            gaps.append(float(logits.max() - logits[token]))
        return gaps


if __name__ == "__main__":
    decoder = ReferenceDecoder(Path(sys.argv[1]))
    print(decoder.tokenizer.decode(decoder.greedy(sys.argv[2], int(sys.argv[3]))))
