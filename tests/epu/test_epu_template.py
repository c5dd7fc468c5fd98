"""The template builds outside the repository, and does what the tutorial says."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from epu_driver import ROOT
from scipy import ndimage

TUTORIAL = (ROOT / "docs/epu/tutorial.md").read_text()
SOURCE = (ROOT / "templates" / "epu-kernel" / "src" / "main.rs").read_text()


@pytest.fixture(scope="module")
def crate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template") / "life"
    ignore = shutil.ignore_patterns("target")
    shutil.copytree(ROOT / "templates" / "epu-kernel", folder, ignore=ignore)
    shutil.copy(ROOT / "Cargo.lock", folder)
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace("../..", str(ROOT)))
    return folder


def cargo_run(crate, *options, edit=("", "")):
    assert edit[0] in SOURCE
    (crate / "src" / "main.rs").write_text(SOURCE.replace(*edit))
    environment = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target")}
    command = ["cargo", "run", "--quiet", "--", *options]
    return subprocess.run(
        command, check=False, cwd=crate, env=environment, capture_output=True, text=True
    )


def board_of(run):
    assert run.returncode == 0, run.stderr
    return np.array([[cell == "#" for cell in line] for line in run.stdout.split()])


def life():
    board = np.zeros((20, 40), bool)
    board[[1, 2, 3, 3, 3], [2, 3, 1, 2, 3]] = True
    for _ in range(40):
        around = ndimage.correlate(board.astype(int), np.ones((3, 3)), mode="constant") - board
        board = (around == 3) | (board & (around == 2))
    return board


@pytest.mark.parametrize("machine", ["q8", "q16", "q32"])
def test_the_template_plays_life(crate, machine):
    run = cargo_run(crate, "--machine", machine, "--check", "--record", "run.json")
    np.testing.assert_array_equal(board_of(run), life())
    record = json.loads((crate / "run.json").read_text())
    assert record["cycles"] == sum(record["epu"]["cycles"].values()) > 0
    if machine == "q16":
        assert run.stderr in TUTORIAL


def test_the_tutorial_s_mistake_gives_the_message_shown(crate):
    run = cargo_run(crate, edit=(".border(true)", ".border(false)"))
    assert run.returncode == 1
    assert run.stderr.split() == re.search(r"error: .*?(?=```)", TUTORIAL, re.DOTALL)[0].split()


def test_the_tutorial_s_other_versions_work(crate):
    *_, pipelined, stencil = re.findall(r"```rust\n(.*?)```", TUTORIAL, re.DOTALL)
    original = SOURCE[SOURCE.index("fn generation") :]
    run = cargo_run(crate, edit=(original, pipelined))
    np.testing.assert_array_equal(board_of(run), life())
    assert f"That takes {re.search(r'[0-9]+ cycles', run.stderr)[0]}." in TUTORIAL
    run = cargo_run(crate, edit=(original, original.splitlines()[0] + "\n" + stencil + "}"))
    np.testing.assert_array_equal(board_of(run), life())
