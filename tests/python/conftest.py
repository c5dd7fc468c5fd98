"""Imports the package from the checkout, with the extension that `cargo build` made."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
COREFIELD = os.environ.get("COREFIELD", str(REPOSITORY / "target/debug/corefield"))

subprocess.run([REPOSITORY / "scripts/link-extension"], check=True)
sys.path.insert(0, str(REPOSITORY / "python"))
os.environ["PYTHONPATH"] = str(REPOSITORY / "python")


@pytest.fixture
def repository():
    return REPOSITORY


@pytest.fixture
def program():
    return COREFIELD


@pytest.fixture
def command_record(tmp_path):
    """Runs the command line, and gives its record without the host's time."""

    def run(*words):
        path = tmp_path / "command.json"
        subprocess.run([COREFIELD, *words, "--record", path], check=True, capture_output=True)
        return {**json.loads(path.read_text()), "wall": None}

    return run


@pytest.fixture
def interpreter(tmp_path):
    """Runs code in an interpreter of its own, which must end well, and gives what it printed."""

    def run(code, *arguments):
        result = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(code), *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == 0 and "panicked" not in result.stderr, result.stderr
        return result.stdout

    return run
