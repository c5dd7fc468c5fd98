"""`corefield.generate`."""

import json
import runpy
import signal
import subprocess
import time
from pathlib import Path

import corefield
import pytest

TINY_DECODER = Path(__file__).parents[2] / "examples/networks/tiny_decoder.py"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return runpy.run_path(str(TINY_DECODER))["write_folder"](tmp_path_factory.mktemp("decoder"))


def test_the_text_streams_and_the_record_is_the_command_lines(model, program, tmp_path):
    pieces = []
    made = corefield.generate(model, "Hi", 5, "q8", seed=3, temperature=2, on_text=pieces.append)
    options = ["--prompt=Hi", "--tokens=5", "--machine=q8", "--seed=3", "--temperature=2"]
    command = [program, "generate", model, *options, "--record", tmp_path / "r.json"]
    printed = subprocess.run(command, check=True, capture_output=True).stdout.decode()
    assert "".join(pieces) == made.text == printed[:-1]
    assert {**made.record, "wall": 0} == {
        **json.loads((tmp_path / "r.json").read_text()),
        "wall": 0,
    }
    assert made.record.frame("generate.tokens")["id"].tolist() == made.tokens


@pytest.fixture
def ctrl_c_raises():
    """As it does at a prompt, even if these tests run in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_has_the_generation_so_far(model, error):
    pieces = []

    def stop_at_the_third(text):
        pieces.append(text)
        if len(pieces) == 3 and error is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.2)
        elif len(pieces) == 3:
            raise error

    with pytest.raises(error) as caught:
        corefield.generate(model, "Hi", 400, ignore_eos=True, on_text=stop_at_the_third)
    made = caught.value.generation
    assert 3 <= len(made.tokens) < 400 and made.text == "".join(pieces)
    assert made.record.outcome == "cut-short"


def test_a_refusal_names_the_keyword(model):
    with pytest.raises(corefield.InputError, match="^give both seed and temperature"):
        corefield.generate(model, "Hi", seed=1)
    with pytest.raises(corefield.InputError, match="^tokens cannot be -1"):
        corefield.generate(model, "Hi", -1)
