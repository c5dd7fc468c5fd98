"""Builds the experiments' programs with the SDK, and runs them."""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
REPOSITORY = PROGRAMS.parents[2]


class Rig:
    """Keeps its files in `folder`. `options` go to every run, as in `--set dma.item=3`."""

    def __init__(self, folder: Path, options: Sequence[str] = ()) -> None:
        self.folder = folder
        self.options = list(options)
        self.corefield = os.environ.get("COREFIELD", str(REPOSITORY / "target/debug/corefield"))
        self.environment = dict(os.environ)
        exports = self.output(self.corefield, "sdk", "env")
        listing = self.output("sh", "-c", f"{exports}\nenv -0")
        self.environment = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
        self.home = Path(self.environment["EPIPHANY_HOME"])

    def output(self, *command: str | Path) -> str:
        words = [str(word) for word in command]
        done = subprocess.run(
            words, env=self.environment, capture_output=True, text=True, timeout=600, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{shlex.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def build(self, source: str, flags: str, script: str = "internal") -> Path:
        """Compiles for the cores, unless the folder holds that program already."""
        program = self.folder / f"{source}{flags.replace(' ', '')}.elf"
        if not program.exists():
            placing = ("-T", self.home / f"bsps/current/{script}.ldf")
            files = (PROGRAMS / f"{source}.c", "-le-lib", "-o", program)
            self.output("e-gcc", *flags.split(), *placing, *files)
        return program

    def build_for_host(self, source: str) -> Path:
        program, tools = self.folder / source, self.home / "tools/host"
        paths = (f"-I{tools}/include", f"-L{tools}/lib")
        self.output("cc", PROGRAMS / f"{source}.c", *paths, "-le-hal", "-o", program)
        return program

    def run(
        self, program: Path, *arguments: str, cores: str = "1x1", machine: str = "e16"
    ) -> list[int]:
        """The numbers that the program prints."""
        options = ("--machine", machine, "--cores", cores, *self.options)
        printed = self.output(self.corefield, "run", program, *options, "--", *arguments)
        return [int(word) for word in printed.split()]

    def host_cycles(self, *command: str | Path) -> int:
        record = self.folder / "record.json"
        self.output(self.corefield, "host", "--record", record, *self.options, "--", *command)
        return int(json.loads(record.read_text())["cycles"])
