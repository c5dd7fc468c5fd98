"""Text generation with a language model on the simulated EPU."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path as FilePath
from typing import Literal, Unpack

from . import _native
from ._support import Path, RunOptions, protect_inputs, run_options
from .records import Record, _Reporter


@dataclass(frozen=True, eq=False)
class Generation:
    """The outcome of `generate`. Printing it gives the table of tokens."""

    record: Record
    """``record.frame("generate.tokens")`` has a row for each token."""
    table: str

    @property
    def text(self) -> str:
        """The text after the prompt."""
        return str(self.record["generate"]["text"])

    @property
    def tokens(self) -> list[int]:
        """The generated tokens, by their numbers in the vocabulary."""
        return [token["id"] for token in self.record["generate"]["tokens"]]

    def __str__(self) -> str:
        return self.table

    def __repr__(self) -> str:
        return f"<Generation of {len(self.tokens)} tokens, {self.record.cycles} cycles>"


def generate(
    folder: Path,
    prompt: str,
    tokens: int = 32,
    machine: Path = "q16",
    *,
    on_text: Callable[[str], object] | None = None,
    ignore_eos: bool = False,
    temperature: float | None = None,
    seed: int | None = None,
    onnx: Path | None = None,
    precision: Literal["auto", 8, 16, 32, "float"] = "auto",
    tolerance: float | None = None,
    cycles_only: bool = False,
    **options: Unpack[RunOptions],
) -> Generation:
    """Continue ``prompt`` by at most ``tokens`` tokens, as ``corefield generate`` does.

    An exception that ends a run early, such as ``KeyboardInterrupt``, has the `Generation` so far
    as its attribute ``generation``.

    Parameters
    ----------
    folder
        What Optimum or onnxruntime-genai's builder wrote, with its ``tokenizer.json``.
    on_text
        Called with the text of each token as it is made, on another thread.
    ignore_eos
        Go on after the model's end-of-text token.
    temperature, seed
        With both, tokens are drawn at random. With neither, each is the best.
    onnx
        The model's file within the folder, if there are several.
    precision, tolerance, cycles_only
        As for `Network.run`.
    **options
        The common `RunOptions`.
    """
    if options.get("trace") is not None:
        protect_inputs(options, FilePath(folder).rglob("*"))
    keywords = run_options(
        machine,
        options,
        prompt=prompt,
        tokens=tokens,
        ignore_eos=ignore_eos,
        temperature=temperature,
        seed=seed,
        onnx=onnx,
        precision=precision,
        tolerance=tolerance,
        cycles_only=cycles_only,
    )
    made: list[Generation] = []

    def keep(record: str, table: str) -> None:
        made.append(Generation(Record(json.loads(record)), table))

    try:
        _native.generate(folder, keywords, on_text or (lambda text: None), keep)
        _Reporter().tell(made[0].record)
    except BaseException as error:
        if made:
            vars(error)["generation"] = made[0]
        raise
    return made[0]
