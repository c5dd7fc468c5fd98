"""Times awkward programs beside their ordinary twins, for each simulated instruction.

    cargo build --release && python3 benches/awkward/awkward.py [WORD...]

Needs the SDK. With words, it runs only the pairs whose names hold one. Prints a Markdown table.
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLOCK_HZ = 600e6


@dataclass(frozen=True)
class Variant:
    """A source under programs/, how it is built, and how it is run."""

    source: str
    flags: str = ""
    options: str = ""
    linker_script: str = "internal"
    # With commands, it runs under the debugger.
    commands: str = ""


FLOATS, WORDS, NUMBERS = Variant("floats"), Variant("words"), Variant("numbers")
SIXTEEN = Variant("stores", "-DNEXT=1 -DROUNDS=1500", "--cores all")
PAIRS = {
    "A switch over 80 functions, not 4": (Variant("switch", "-DUSED=80"), Variant("switch")),
    "NaN": (Variant("floats", "-DSEED=(0.0f/0.0f)"), FLOATS),
    "Infinity": (Variant("floats", "-DSEED=(1.0f/0.0f)"), FLOATS),
    "Results that overflow": (Variant("floats", "-DSEED=1e30f -DGAIN=1e30f"), FLOATS),
    "Denormal operands": (Variant("floats", "-DSEED=1e-40f"), FLOATS),
    "Results that underflow": (Variant("floats", "-DSEED=1e-30f -DGAIN=1e-10f"), FLOATS),
    "Rounding toward zero": (Variant("floats", "-DCONFIG=1 -mfp-mode=truncate"), FLOATS),
    "Timers that count events": (Variant("floats", "-DCONFIG=0x850"), FLOATS),
    "Soft float": (Variant("numbers", "-DNUMBER=double -DROUNDS=150000"), NUMBERS),
    "64-bit integers": (Variant("numbers", "-DNUMBER=uint64_t -DROUNDS=500000"), NUMBERS),
    "A timer interrupt every 10 microseconds": (Variant("words", "-DTICK=6000"), WORDS),
    "A memory of 48 KiB": (Variant("words", "-DPLACE=0xb000", "--set local.bytes=49152"), WORDS),
    "A breakpoint that is not reached": (
        Variant("words", commands="break unreached\ncontinue\n"),
        WORDS,
    ),
    "A lone core that stores to a neighbour": (
        Variant("stores", "-DNEXT=1 -DROUNDS=24000"),
        SIXTEEN,
    ),
    "A lone core that stores to itself": (Variant("stores", "-DNEXT=0 -DROUNDS=24000"), SIXTEEN),
    "Data in external memory": (Variant("words", "-DPLACE=0x8f000000 -DROUNDS=20000"), WORDS),
    "Code in external memory": (Variant("words", "-DROUNDS=4000", "", "legacy"), WORDS),
}


@dataclass
class Run:
    seconds: float
    instructions: int
    cycles: int

    @property
    def nanoseconds(self) -> float:
        return self.seconds * 1e9 / self.instructions


def build(corefield: str, variant: Variant, program: Path) -> None:
    layout = f'"$EPIPHANY_HOME/bsps/current/{variant.linker_script}.ldf"'
    script = f'eval "$("$0" sdk env)" && e-gcc -g -O2 -T {layout} "$@" -le-lib'
    source = HERE / "programs" / f"{variant.source}.c"
    words = [*variant.flags.split(), str(source), "-o", str(program)]
    subprocess.run(["sh", "-c", script, corefield, *words], check=True)


def once(corefield: str, variant: Variant, program: Path) -> Run:
    path = program.with_suffix(".json")
    command = [corefield, "debug" if variant.commands else "run", str(program), "--threads", "1"]
    command += [*variant.options.split(), "--record", str(path)]
    start = time.perf_counter()
    subprocess.run(command, input=variant.commands, text=True, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    record = json.loads(path.read_text())
    return Run(seconds, record["instructions"] - record["skipped_instructions"], record["cycles"])


def compare(corefield: str, pair: tuple[Variant, Variant], folder: Path, repeats: int) -> list[Run]:
    """The best run of each, taken in turns."""
    programs = [folder / "awkward.elf", folder / "ordinary.elf"]
    for variant, program in zip(pair, programs):
        build(corefield, variant, program)
    rounds = [[once(corefield, *both) for both in zip(pair, programs)] for _ in range(repeats)]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--corefield", default=str(HERE.parents[1] / "target/release/corefield"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(
        "| Program | Nanoseconds for an instruction | Over its twin's | Time over a real chip's |"
    )
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, pair in PAIRS.items():
            if any(word in name for word in arguments.words):
                awkward, twin = compare(arguments.corefield, pair, Path(folder), arguments.repeats)
                ratio = awkward.nanoseconds / twin.nanoseconds
                real = awkward.seconds * CLOCK_HZ / awkward.cycles
                print(
                    f"| {name} | {awkward.nanoseconds:.2f} | {ratio:.1f} | {real:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
