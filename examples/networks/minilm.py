"""Embeds sentences with Xenova/all-MiniLM-L6-v2 on the EPU, beside onnxruntime.

    python examples/networks/minilm.py WORK-FOLDER [SENTENCE...]

It runs the float file and the dynamically quantised one. No sentence that it embeds is among
those that it calibrates on.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from runners import Tensors, run_corefield, run_onnxruntime
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("onnx/model.onnx", "onnx/model_quantized.onnx")
LEAST_COSINE = 0.99
TO_CALIBRATE = (
    "The train to the coast leaves at a quarter past six.",
    "How do I replace the chain on a bicycle?",
    "Prices rose by 3.2 % in March, the statistics office said on Tuesday.",
    "Whisk two eggs with the sugar, then fold in the flour and bake for twenty minutes.",
    "Thanks!",
    "A compiler turns source text into instructions that a processor can run.",
    "She had never seen so much snow, and she did not want to go back inside.",
    "The patient was given antibiotics and discharged after three days.",
)
TO_EMBED = (
    "A cat is asleep on the windowsill.",
    "Each core has a small memory of its own, and data moves only when the program asks.",
    "Where can I buy tickets for tonight's concert?",
    "Heavy rain flooded several roads in the north of the country.",
    "No.",
)


def tokenise(sentences: list[str]) -> Tensors:
    """One batch, padded to its longest sentence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    encodings = tokenizer.compile().encode_batch(sentences)
    masks = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    longest = masks.sum(axis=1).max()
    tokens = np.array([encoding.ids for encoding in encodings], np.int64)[:, :longest]
    return {
        "input_ids": tokens,
        "attention_mask": masks[:, :longest],
        "token_type_ids": np.zeros_like(tokens),
    }


def embeddings(outputs: Tensors, inputs: Tensors) -> np.ndarray:
    """The mean of each sentence's token vectors, at unit length."""
    sums = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the calibration samples are written")
    parser.add_argument("sentences", nargs="*", default=list(TO_EMBED))
    arguments = parser.parse_args()
    calibration = arguments.folder / "sentences"
    for index, sentence in enumerate(TO_CALIBRATE):
        (calibration / str(index)).mkdir(parents=True, exist_ok=True)
        for name, array in tokenise([sentence]).items():
            np.save(calibration / str(index) / f"{name}.npy", array)

    inputs = tokenise(arguments.sentences)
    real, dynamic = (Path(hf_hub_download(REPOSITORY, file)) for file in FILES)
    runs = [run_corefield(model, inputs, "--calibrate", calibration) for model in (real, dynamic)]
    expected = embeddings(run_onnxruntime(real, inputs), inputs)
    outputs = [runs[0].outputs, runs[1].outputs, run_onnxruntime(dynamic, inputs)]
    cosines = np.array([(embeddings(each, inputs) * expected).sum(axis=1) for each in outputs])
    print(f"{real.name} took {runs[0].cycles} cycles on q16, and {dynamic.name} {runs[1].cycles}.")
    print("Cosines to onnxruntime's embedding from the float file:")
    print("float file   quantised file   quantised file on onnxruntime")
    for (ours, quantised, theirs), sentence in zip(cosines.T, arguments.sentences, strict=True):
        print(f"{ours:10.4f}{quantised:17.4f}{theirs:17.4f}   {sentence}")
    return 0 if cosines[0].min() >= LEAST_COSINE else 1


if __name__ == "__main__":
    sys.exit(main())
