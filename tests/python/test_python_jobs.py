"""Each job gives the same record, and the same refusals, from Python as from the command line."""

import json
import os
import subprocess

import corefield
import numpy as np
import onnx.parser
import pytest
from corefield import epiphany
from corefield.epu import Epu
from PIL import Image

A = np.eye(24) + 1
FILES = {
    "count.s": "mov r0, #40 \n loop: sub r0, r0, #1 \n bne loop \n trap 3",
    "fails.s": "mov r0, #7 \n trap 3",
    "unaligned.s": "mov r0, #1 \n ldr r0, [r0]",
    "argc.c": "int main(int argc, char **argv) { return argc * N; }",
    "s.toml": 'command = "solve a.npy"\ngrid.machine = "q8"',
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    np.save("a.npy", A)
    np.save("a32.npy", A.astype(np.float32))
    np.save("b.npy", np.arange(24.0))
    np.save("x.npy", np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8))
    Image.fromarray(np.arange(600).astype(np.uint8).reshape(20, 30)).save("grey.png")
    model = """<ir_version: 8, opset_import: ["" : 17]>
        net (float[N, 8] x) => (float[N, 8] y) { square = Mul(x, x) y = Relu(square) }"""
    onnx.save(onnx.parser.parse_model(model), "net.onnx")


def run(program, **keywords):
    return epiphany.run(program, **keywords).record


def infer(*inputs, **keywords):
    return corefield.Network("net.onnx").run(*inputs, **keywords).record


def solve(a=A, **keywords):
    return corefield.solve(a, np.arange(24), full_output=True, **keywords)[1]


def sobel():
    epu = Epu("q8")
    epu.filter("sobel", epu.ddr(np.asarray(Image.open("grey.png"))))
    return epu.finish()


def sweep():
    results = corefield.sweep("s.toml", progress=False)
    return results.record(results.rows[0])


SAME = {
    "run count.s --cores 2x2 --profile": lambda: run("count.s", cores=(2, 2), profile=True),
    "run count.s --engine interp --check": lambda: run("count.s", engine="interp", check=True),
    "run count.s --max-cycles 20": lambda: run("count.s", max_cycles=20),
    "run fails.s": lambda: run("fails.s"),
    "run unaligned.s": lambda: run("unaligned.s"),
    "run argc.c --cflags=-DN=3 -- x": lambda: run("argc.c", cflags="-DN=3", args=["x"]),
    "run argc.c --cflags=-DN=0 --machine e16": lambda: run("argc.c", cflags="-DN=0", machine="e16"),
    "infer net.onnx --input x.npy --precision 16": lambda: infer(np.load("x.npy"), precision=16),
    "infer net.onnx --dim N=3 --cycles-only": lambda: infer(dims={"N": 3}, cycles_only=True),
    "infer net.onnx --input x.npy --max-cycles 5": lambda: infer("x.npy", max_cycles=5),
    "solve a.npy b.npy --accuracy forward": lambda: solve(accuracy="forward"),
    "solve a32.npy b.npy --method mixed": lambda: solve(A.astype(np.float32), method="mixed"),
    "solve a.npy b.npy --method plain --max-iterations 0": lambda: solve(
        method="plain", max_iterations=0
    ),
    "solve a.npy b.npy --machine myriad1 --tier naive --set shave.count=2": lambda: solve(
        machine="myriad1", tier="naive", set={"shave.count": 2}
    ),
    "solve a.npy b.npy --machine q8 --max-cycles 5": lambda: solve(machine="q8", max_cycles=5),
    "filter sobel grey.png -o edges.png --machine q8": sobel,
    "solve a.npy --machine q8": sweep,
}


@pytest.mark.filterwarnings("ignore::corefield.CorefieldWarning")
@pytest.mark.parametrize("line", SAME)
def test_the_record_is_the_command_lines(line, program, tmp_path):
    job, *words = line.split()
    subprocess.run([program, job, "--record=r.json", *words], capture_output=True, check=False)
    try:
        record = SAME[line]()
    except corefield.Fault as fault:
        record = fault.record
    assert {**record, "wall": 0} == {**json.loads((tmp_path / "r.json").read_text()), "wall": 0}


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: run("count.s", threads=0), corefield.InputError, "^threads cannot be 0"),
        (lambda: run("count.s", max_cycles=-1), corefield.InputError, "^max_cycles cannot be -1"),
        (lambda: run("count.s", perturb=0.5), TypeError, r"^perturb cannot be 0\.5"),
        (lambda: run("count.s", engine="fast"), corefield.InputError, '^engine .*"interp"'),
        (lambda: run("count.s", cores="some"), corefield.InputError, "^cores cannot be 'some'"),
        (lambda: run("count.s", cores=(9, 9)), IndexError, "9"),
        (lambda: run("count.s", machine="q8"), corefield.MachineError, "epiphany"),
        (lambda: run("count.s", set=3), TypeError, "^set cannot be 3"),
        (lambda: infer(dims={"N": 0}), corefield.InputError, "^dims cannot be"),
        (lambda: infer(tolerance=200), corefield.InputError, "^tolerance must be from 0 to 100"),
        (lambda: infer(check=True, cycles_only=True), corefield.InputError, "^check .*cycles_only"),
        (lambda: infer(compare=True, cycles_only=True), corefield.InputError, "^compare "),
        (lambda: solve(symmetry_tolerance=1), corefield.InputError, "^symmetry_tolerance must"),
        (lambda: solve(method="plain", accuracy="forward"), corefield.InputError, "^method plain"),
        (lambda: solve(machine="myriad1", tier="best"), corefield.InputError, "^tier cannot be"),
        (lambda: corefield.sweep("s.toml", workers=0), corefield.SweepError, "^workers cannot"),
    ],
)
def test_a_refusal_names_the_keyword(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_compilers_warnings_go_to_pythons_stream(tmp_path, capsys):
    (tmp_path / "w.c").write_text("#warning mind the gap\nint main(void) { return 0; }")
    assert epiphany.run("w.c").status == 0
    assert "mind the gap" in capsys.readouterr().err


def test_a_sweeps_points_are_children_of_this_process(tmp_path, capsys):
    (tmp_path / "kernel").write_text('#!/bin/sh\necho "{\\"parent\\": $PPID}" >"${1#--record=}"')
    (tmp_path / "kernel").chmod(0o755)
    results = corefield.sweep({"command": "./kernel", "grid": {"--perturb": [1, 2]}})
    assert [row["parent"] for row in results] == [os.getpid()] * 2
    assert "2/2 points" in capsys.readouterr().err
    with pytest.raises(corefield.SweepError, match="^unknown key `seed`; .* `--perturb`"):
        corefield.sweep({"command": "./kernel", "grid": {"seed": 1}})
    with pytest.raises(corefield.SweepError, match="^`ocm.bytes` is -1"):
        corefield.sweep({"command": "infer net.onnx", "grid": {"ocm.bytes": -1}})
