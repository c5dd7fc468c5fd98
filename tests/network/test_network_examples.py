"""The pretrained examples. Each fails unless its answers agree with onnxruntime's."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import skimage.data
from network_support import EXAMPLES


def example(name, *arguments):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_resnet18_sees_an_espresso(tmp_path):
    table = example("resnet18.py", tmp_path, Path(skimage.data.__file__).with_name("coffee.png"))
    answers = [line.split()[2:4] for line in table.splitlines() if "coffee.png" in line]
    assert answers == [["967", "967"]] * 2


def test_minilm_embeddings(tmp_path):
    lines = example("minilm.py", tmp_path).splitlines()
    real, quantised, theirs = np.array([line.split()[:3] for line in lines[3:]], float).T
    assert len(real) == 5
    assert real.min() >= 0.99
    # Dynamic quantisation loses about as much here as it does on onnxruntime.
    assert ((1 - quantised) < 1.5 * (1 - theirs)).all()


def test_resnet18_and_mobilenet_see_an_espresso_on_the_myriad(tmp_path):
    picture = Path(skimage.data.__file__).with_name("coffee.png")
    table = example("epu_and_myriad.py", tmp_path, picture, "--machines", "myriad2", "--check")
    assert [line.split()[3:5] for line in table.splitlines()[1:]] == [["967", "967"]] * 2
