"""Times five multi-core programs on 1, 16 and 1024 cores, on one host thread and on two.

    cargo build --release && python3 benches/scale/scale.py

Needs the SDK. Prints Markdown tables.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLOCK_HZ = 600e6
# Rounds on 16 cores. One core makes 16 times as many, and 1024 cores a sixteenth.
ROUNDS = {"compute": 2000, "stencil": 2000, "cannon": 800, "locks": 4000, "ring": 6000}


@dataclass
class Run:
    seconds: float
    cycles: int
    executed: int
    output: bytes
    mebibytes: float

    @property
    def mips(self) -> float:
        return self.executed / self.seconds / 1e6


@dataclass
class Bench:
    corefield: str
    folder: Path
    repeats: int

    def build(self, name: str, rounds: int) -> Path:
        program = self.folder / f"{name}-{rounds}.elf"
        script = (
            'eval "$("$0" sdk env)" && e-gcc -T "$EPIPHANY_HOME/bsps/current/internal.ldf" "$@"'
        )
        source = HERE / "programs" / f"{name}.c"
        options = ["-O2", f"-DROUNDS={rounds}", str(source), "-le-lib", "-o", str(program)]
        subprocess.run(["sh", "-c", script, self.corefield, *options], check=True)
        return program

    def once(self, program: Path, options: str) -> Run:
        path = self.folder / "record.json"
        command = [self.corefield, "run", str(program), *options.split(), "--record", str(path)]
        done = subprocess.run(["time", "-f%M", *command], capture_output=True, check=True)
        record = json.loads(path.read_text())
        executed = record["instructions"] - record["skipped_instructions"]
        mebibytes = int(done.stderr.split()[-1]) / 1024
        return Run(record["wall"]["seconds"], record["cycles"], executed, done.stdout, mebibytes)

    def best(self, program: Path, *choices: str) -> list[Run]:
        """The quickest run with each choice of options, taken in turns. All must agree."""
        rounds = [[self.once(program, options) for options in choices] for _ in range(self.repeats)]
        if len({(run.cycles, run.output) for runs in rounds for run in runs}) != 1:
            raise SystemExit(f"{program.name}: the runs differ")
        return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds)]


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def speeds(bench: Bench, names: list[str]) -> None:
    heading(
        "Program",
        "1 core, MIPS",
        "16 cores / 1",
        "1024 cores / 16",
        "2 threads / 1, e16",
        "2 threads / 1, e1024",
        "Time / real E16's",
    )
    for name in names:
        rounds, both = ROUNDS[name], ["--cores all --threads 1", "--cores all --threads 2"]
        [alone] = bench.best(bench.build(name, 16 * rounds), "--machine e16")
        one, two = bench.best(bench.build(name, rounds), *both)
        few = 2 if name == "locks" else rounds // 16
        many = bench.best(bench.build(name, few), *(f"--machine e1024 {each}" for each in both))
        row(
            name,
            f"{alone.mips:.0f}",
            f"{one.mips / alone.mips:.0%}",
            f"{many[0].mips / one.mips:.0%}",
            f"{one.seconds / two.seconds:.2f}",
            f"{many[0].seconds / many[1].seconds:.2f}",
            f"{min(one.seconds, two.seconds) * CLOCK_HZ / one.cycles:.1f}",
        )


def start(bench: Bench) -> None:
    (bench.folder / "exit.s").write_text("mov r0, #0\ntrap 3\n")
    [run] = bench.best(bench.folder / "exit.s", "--machine e1024 --cores all")
    print(f"Starting and ending all of e1024: {run.seconds * 1e3:.0f} ms, {run.mebibytes:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(ROUNDS))
    parser.add_argument("--corefield", default=str(HERE.parents[1] / "target/release/corefield"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.corefield, Path(folder), arguments.repeats)
        speeds(bench, arguments.programs)
        print()
        start(bench)


if __name__ == "__main__":
    main()
