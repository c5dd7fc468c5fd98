"""No output replaces an input, another output, or a file of another kind."""

import itertools
import os
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

TINY_DECODER = Path(__file__).parents[2] / "examples/networks/tiny_decoder.py"
COMMON = {"--record": "out.json", "--report": "out.html", "--trace": "out.trace"}
BOARD = "--machine board.toml --check --suppress quiet.txt"
EPU = "--machine epu.toml --check --suppress quiet.txt"
BOARD_FILES = "board.toml board-base.toml quiet.txt"
EPU_FILES = "epu.toml quiet.txt"

# For each subcommand: a line that works, every file that it reads, and its output options, each
# with a file that it writes. An option that names a folder is given the folder of that file.
COMMANDS = {
    "run": (
        f"{BOARD} main.s@0,0 hello.s@0,1",
        f"main.s hello.s part.inc {BOARD_FILES}",
        COMMON,
    ),
    "debug": (
        f"{BOARD} hello.s -x commands.txt --input typed.txt",
        f"hello.s commands.txt typed.txt {BOARD_FILES}",
        COMMON,
    ),
    "host": (f"{BOARD} -- ./host.sh", f"host.sh hello.s {BOARD_FILES}", COMMON),
    "asm": ("main.s", "main.s part.inc", {"--output": "out.elf"}),
    "report": ("record.json other.json", "record.json other.json", {"--output": "out.html"}),
    "filter": (f"{EPU} sobel grey.pgm", f"grey.pgm {EPU_FILES}", {"--output": "out.png", **COMMON}),
    "solve": (f"{EPU} a.npy b.csv", f"a.npy b.csv {EPU_FILES}", {"--output": "out.csv", **COMMON}),
    "infer": (
        f"{EPU} net.onnx --input x.npy --calibrate samples",
        f"net.onnx weights x.npy samples/1.npy {EPU_FILES}",
        {"--output": "out/y.npy", "--save-calibration": "calibration.json", **COMMON},
    ),
    "generate": (
        f"{EPU} decoder --prompt a --tokens 1",
        f"decoder/model.onnx decoder/tokenizer.json decoder/config.json {EPU_FILES}",
        COMMON,
    ),
    "opencl": (
        "--machine myriad.toml copy.cl --global 4 --arg x=x.npy --arg y=zeros:4",
        "copy.cl copy.h x.npy myriad.toml",
        {"--output": "out/y.npy", **COMMON},
    ),
    "study refinement": (
        "--machine myriad.toml --systems 150 small.csv",
        "small.csv myriad.toml",
        {"--output": "out/real-life.csv", "--record": "out.json"},
    ),
    "sweep": ("solves.toml", "solves.toml small.csv epu.toml", {"--output": "out/results.csv"}),
}
# A study makes thousands of runs, and refuses these whatever they name.
NOT_APPLICABLE = {"study refinement": {"--report", "--trace"}}


@pytest.fixture
def stocked(desk):
    for name, text in {
        "main.s": '.include "part.inc"\ntrap 3\n',
        "part.inc": "mov r0, #0\n",
        "board.toml": 'extends = "board-base.toml"\n',
        "board-base.toml": 'extends = "e16"\n',
        "epu.toml": 'extends = "q8"\n',
        "myriad.toml": 'extends = "myriad1"\n',
        "copy.cl": '#include "copy.h"\nkernel void copy(IN *x, global float *y) { *y = *x; }\n',
        "copy.h": "#define IN global const float\n",
        "quiet.txt": "format = 1\n",
        "typed.txt": "hello\n",
        "host.sh": "#!/bin/sh\ne-reset && e-loader hello.s 0 0\n",
        "other.json": desk.files()["record.json"],
        "b.csv": "1\n" * 30,
        "small.csv": "4,1\n1,3\n",
        "solves.toml": 'command = "solve small.csv"\n[grid]\nmachine = ["epu.toml"]\n',
    }.items():
        desk.write(name, text)
    (desk.folder / "host.sh").chmod(0o755)
    for folder in "samples", "out":
        (desk.folder / folder).mkdir()
    for name in "x.npy", "samples/1.npy":
        np.save(desk.folder / name, np.ones((1, 4), np.float32))
    desk.model("net.onnx", "(float[1, 4] x) => (float[1, 4] y) { y = MatMul(x, w) }")
    model = onnx.load(desk.folder / "net.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32), "w"))
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, desk.folder / "net.onnx", **external)
    runpy.run_path(str(TINY_DECODER))["write_folder"](desk.folder / "decoder")
    return desk


def line(command, **changes):
    """The command with its own `--output`, and with `changes`."""
    words, _, outputs = COMMANDS[command]
    options = {option: outputs[option] for option in outputs.keys() & {"--output"}} | changes
    given = " ".join(
        f"{option} {re.sub('^out/.*', 'out', path)}" for option, path in options.items()
    )
    return f"{command} {given} {words}"


def assert_refused(desk, words, cause="would replace"):
    before = desk.files()
    status, messages = desk.run(words)
    assert status == 1 and cause in messages, f"{words}: {messages}"
    after = desk.files()
    assert {name: after.get(name) for name in before} == before, words


def test_the_table_has_every_output_option(desk):
    def outputs(command):
        text = desk.start(f"{command} -h").communicate()[0]
        section = re.search(r"^Commands:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL)
        for name in re.findall(r"^  (?!help)(\w+)", section[1] if section else "", re.MULTILINE):
            yield from outputs(f"{command} {name}".strip())
        for option, meaning in re.findall(r"(--[\w-]+) <.*?>\s+(.*)", text):
            if option == "--output" or re.search(r"\bwrite\b", meaning, re.IGNORECASE):
                yield command, option

    known = {(command, option) for command, row in COMMANDS.items() for option in row[2]}
    known |= {
        (command, option) for command, options in NOT_APPLICABLE.items() for option in options
    }
    assert set(outputs("")) == known


@pytest.mark.parametrize("command", COMMANDS)
def test_every_output_is_refused_over_every_input_under_any_name(stocked, command):
    _, inputs, outputs = COMMANDS[command]
    for source, (option, usual) in itertools.product(inputs.split(), outputs.items()):
        if command in ("filter", "solve") and option == "--output":
            # Only some names are those of a picture or a matrix.
            is_nameable = source.endswith(".pgm" if command == "filter" else (".npy", ".csv"))
        else:
            is_nameable = not usual.startswith("out/")
        for name in [source, f"tmp/../{source}"] * is_nameable:
            assert_refused(stocked, line(command, **{option: name}))
        # Under the usual name of the output, the kind of a file does not give it away.
        for link in os.symlink, os.link:
            link(stocked.folder / source, stocked.folder / usual)
            assert_refused(stocked, line(command, **{option: usual}))
            (stocked.folder / usual).unlink()


@pytest.mark.parametrize("command", [name for name, row in COMMANDS.items() if len(row[2]) > 1])
def test_two_outputs_are_never_one_file(stocked, command):
    outputs = COMMANDS[command][2]
    for (option, path), (other, _) in itertools.combinations(outputs.items(), 2):
        words = line(command, **{option: path, other: f"tmp/../{path}"})
        assert_refused(stocked, words, "would write the same file")


# A study takes seconds.
@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"study refinement"}))
def test_outputs_replace_their_own_kind(stocked, command):
    outputs = COMMANDS[command][2]
    # Names that say nothing, so that the contents must be recognised.
    named = {option: option[2:] for option in outputs.keys() & COMMON.keys()}
    for _ in range(2):
        status, messages = stocked.run(line(command, **named))
        assert status == 0, messages
    assert {*named.values()} <= stocked.files().keys()


@pytest.mark.parametrize(
    "words",
    [
        "run --trace busy.s hello.s@0,1",
        "run hello.s --record package.json",
        "run hello.s --report record.json",
        "asm hello.s -o host.sh",
        "solve a.npy -o typed.txt",
        "sweep grid.toml -o .",
    ],
)
def test_a_file_of_another_kind_is_kept(stocked, words):
    stocked.write("package.json", '{"name": "mine"}')
    stocked.write("results.csv", "day,rain\n1,0.5\n")
    assert_refused(stocked, words, "would replace a file that is not")


def test_standard_streams_count_as_files(desk):
    with open(desk.folder / "out.json", "w") as output:
        status, messages = desk.run("solve a.npy --record out.json", stdout=output)
    assert status == 1 and "--record and standard output would write the same file" in messages
    with open(desk.folder / "record.json") as typed:
        status, messages = desk.run("run hello.s --record record.json", stdin=typed)
    assert status == 1 and "would replace the input" in messages
    process = desk.start("run hello.s --record /dev/stdout", stderr=subprocess.DEVNULL)
    assert '"machine"' in process.communicate()[0] and process.returncode == 0


def test_a_file_that_the_guest_opens_is_kept(desk):
    desk.write("reader.c", '#include <stdio.h>\nint main() { return !fopen("record.json", "r"); }')
    assert_refused(desk, "run reader.c --dir . --record record.json", "would replace the input")


def test_a_networks_output_is_refused_before_the_run(stocked):
    stocked.write("out/y.npy", "#!/bin/sh\n")
    # The run would end at its limit, with another message.
    assert_refused(stocked, "infer net.onnx --output out --max-cycles 1")
