"""Builds the programs that the debugger's tests share, and runs commands on them."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
COREFIELD = os.environ.get("COREFIELD", str(PROGRAMS.parents[2] / "target/debug/corefield"))
BUILT = tempfile.TemporaryDirectory()
PROMPT = "(corefield) "


def shell(command: str) -> str:
    """Runs a command in the SDK's environment."""
    script = f'eval "$("{COREFIELD}" sdk env)" && {command}'
    return subprocess.run(
        ["sh", "-c", script], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@functools.cache
def build(name: str, flags: str = "-O0") -> str:
    path = tempfile.mkdtemp(dir=BUILT.name) + "/program"
    if name == "asker":
        tools = '"$EPIPHANY_HOME/tools/host"'
        shell(f'gcc "{PROGRAMS}/asker.c" -I{tools}/include -L{tools}/lib -le-hal -o {path}')
    else:
        is_flat = name in ("calls", "faults")
        script = "" if is_flat else '-T "$EPIPHANY_HOME/bsps/current/internal.ldf" -le-lib'
        shell(f'e-gcc -g {flags} "{PROGRAMS}/{name}.c" {script} -o {path}')
    return path


def line_of(name: str, mark: str) -> int:
    """The number of the line with this comment."""
    lines = (PROGRAMS / f"{name}.c").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if f"/* {mark} */" in text)


def corefield(*words: object, script: str = "") -> subprocess.CompletedProcess[str]:
    command = [COREFIELD, *map(str, words)]
    return subprocess.run(
        command, input=script, cwd=PROGRAMS, capture_output=True, text=True, timeout=60, check=False
    )


def debug(commands: list[str], *words: object) -> list[str]:
    """The answer to each command, with whatever the guests printed meanwhile."""
    result = corefield("debug", *words, script="\n".join(commands))
    answers = [part.partition("\n")[2].rstrip() for part in result.stdout.split(PROMPT)[1:]]
    assert len(answers) == len(commands), result.stdout + result.stderr
    return answers


def mark_in(answer: str) -> str:
    """The comment on the source line that an answer shows."""
    found = re.search(r"^ *\d+  .*/\* (\w+) \*/$", answer, re.MULTILINE)
    return found[1] if found else answer
