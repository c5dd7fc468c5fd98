"""Holds `corefield generate` to onnxruntime's tokens, time and memory, on exported models.

    python benches/network/generate.py FOLDER... [--only tokens|speed]

docs/networks/generating.md says how to export the folders. Peak memory needs GNU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

COREFIELD = os.environ.get("COREFIELD", "target/release/corefield")
EXAMPLES = Path(__file__).resolve().parents[2] / "examples/networks"
TOKENS, ROUNDS, NEAR_TIE = 64, 3, 0.05
LONG_PROMPT = (
    "A scratchpad is a small memory that a program fills for itself. Unlike a cache, it never "
    "guesses: the program says what to fetch and when, and a DMA engine moves the data while the "
    "cores compute. This makes such chips simple and frugal, but hard to program, because every "
    "transfer has to be planned. A chip for neural networks usually has three levels of memory. "
    "Each core has a few kilobytes of its own, all the cores share some megabytes, and the weights "
    "of a large model lie outside the chip, in DDR. When such a chip generates text, it reads every "
    "weight once for each token, and uses it for a single multiplication. Its speed then depends on "
    "the link to DDR, and hardly at all on the number of its multipliers. Reading the prompt is "
    "different, because all of its tokens can share one pass over the weights. For that reason, "
    "architects measure the time to the first token and the rate of the later ones separately. They "
    "also like to store weights in four bits, with one scale for each small block, because"
)
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "Preis: 12,50 € für 3 Äpfel. 2 + 2 =",
    LONG_PROMPT,
]


def corefield(folder: Path, prompt: str) -> list[str | Path]:
    options = [f"--tokens={TOKENS}", "--ignore-eos", "--threads=1"]
    return [COREFIELD, "generate", folder, "--prompt", prompt, *options]


def compare_tokens(folder: Path, scratch: Path) -> bool:
    """Prints a line for each prompt, and says whether every token is onnxruntime's or a near tie."""
    sys.path.insert(0, str(EXAMPLES))
    reference, worst = import_module("reference_decoder").ReferenceDecoder(folder), 0.0
    for prompt in PROMPTS:
        command = [*corefield(folder, prompt), "--record", scratch / "record.json"]
        subprocess.run(command, check=True, capture_output=True)
        made = json.loads((scratch / "record.json").read_text())["generate"]
        gaps = reference.shortfalls(prompt, [token["id"] for token in made["tokens"]])
        worst = max(worst, *gaps)
        print(
            f"  prompt of {made['prompt_tokens']:3}: {gaps.count(0)} of {len(gaps)} tokens are the "
            f"best, and the rest within {max(gaps):.3f}; {made['seconds_to_first_token'] * 1e3:.1f} "
            f"ms to the first, then {made['tokens_per_second']:.1f} a second, with "
            f"{made['ddr_bytes_per_token'] / 1e6:.1f} MB and {made['joules_per_token'] * 1e3:.1f} mJ",
            flush=True,
        )
    return worst <= NEAR_TIE


def measure(command: list[str | Path]) -> tuple[float, int]:
    """The seconds and the peak bytes of a whole process."""
    started = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
    return time.perf_counter() - started, 1024 * int(done.stderr.split()[-1])


def compare_speed(folder: Path) -> None:
    peer: list[str | Path] = [sys.executable, EXAMPLES / "reference_decoder.py"]
    commands = corefield(folder, PROMPTS[0]), [*peer, folder, PROMPTS[0], str(TOKENS)]
    rounds = [[measure(command) for command in commands] for _ in range(ROUNDS)]
    (seconds, peak), (peer_seconds, peer_peak) = map(min, zip(*rounds, strict=True))
    print(f"  time: {seconds:.2f} s against {peer_seconds:.2f}, {seconds / peer_seconds:.2f} times")
    print(
        f"  memory: {peak / 1e6:.0f} MB against {peer_peak / 1e6:.0f}, {peak / peer_peak:.2f} times"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", choices=["tokens", "speed"])
    arguments, agrees = parser.parse_args(), True
    for folder in arguments.folders:
        print(folder.name, flush=True)
        if arguments.only != "tokens":
            compare_speed(folder)
        if arguments.only != "speed":
            with tempfile.TemporaryDirectory() as scratch:
                agrees &= compare_tokens(folder, Path(scratch))
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
