"""Each limit of docs/start/limits.md is refused by name, within caps on memory and time."""

import gzip
import os
import struct

import pytest

CAPS = {"DATA": 640 << 20, "CPU": 20}
GIB = 1 << 30


def elf(memory_bytes):
    header = struct.pack(
        "<16s2H5I6H", b"\x7fELF\1\1\1", 2, 0x1223, 1, 0, 52, 0, 0, 52, 32, 1, 40, 0, 0
    )
    return header + struct.pack("<8I", 1, 0, 0x80000000, 0, 0, memory_bytes, 7, 8)


def npy(shape):
    header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


def endless(start, filler, megabytes):
    """A small gzip file that unpacks to a large one."""
    return gzip.compress(start) + gzip.compress(filler * ((1 << 20) // len(filler))) * megabytes


def sweep(grid, more=""):
    return f'command = "run hello.s"\n[grid]\n{grid}\n{more}'


# The command, whose file is called `in` and something; its content; the size to which zeros pad
# it; and words of the refusal.
FILES = [
    ("run in.elf", elf(4), GIB, "at most 256 MiB"),
    ("run in.elf", elf(GIB), 0, "over 256 MiB of memory"),
    ("run in.srec", "S0030000FC\n", GIB, "at most 256 MiB"),
    ("run in.S", "nop\n", GIB, "at most 256 MiB"),
    ("run in.s", ".space 1 << 40", 0, "at most 32 MiB"),
    ("run in.s", ".rept 1 << 40 ` b . ` .endr", 0, "at most 2097152"),
    ("run in.s", ".rept 1 << 40 ` .word " + "x," * 999 + "x ` .endr", 0, "at most 2097152"),
    ("run in.s", ".rept 1 << 40 ` y = " + "x+" * 90 + "x ` .endr", 0, "at most 2097152"),
    ("run in.s", ".rept 1 << 40 ` .endr", 0, "more than 64 MiB"),
    ("run in.s", "a`" * (30 << 20), 0, "more than 64 MiB"),
    ("run in.s", ".macro m ` m ` .endm ` m", 0, "at most 100 deep"),
    ("run in.s", '.include "in.s"', 0, "at most 100 deep"),
    ("run in.s", ".macro m x ` m \\x\\x ` .endm ` m 1", 0, "past 1 MiB"),
    ("run in.s", ".word " + "(" * 10**6, 0, "at most 200 parts"),
    ("run in.s", ".macro m ` .section s\\@ ` .endm ` .rept 5000 ` m ` .endr", 0, "4096 sections"),
    ("machines in.toml", "", GIB, "at most 1 MiB"),
    ("machines in.toml", 'extends = "in.toml"', 0, "over 16 files deep"),
    ("machines in.toml", "a = " + "[" * 10**5, 0, "in.toml:1"),
    (
        "machines in.toml",
        'extends = "e16"\n' + "".join(f"k{n}=1\n" for n in range(10**5)),
        0,
        "`k0`",
    ),
    (
        "solve in.mtx",
        "%%MatrixMarket matrix coordinate real general\n999999 999999 0",
        0,
        "too large",
    ),
    ("solve in.npy", npy((10**6, 10**6)), 0, "too large"),
    ("solve in.npy", npy((1,) * 65), 0, "more than 64 axes"),
    ("solve in.npy", b"\x93NUMPY\2\0\xff\xff\xff\x7f", 0, "over 1 MiB"),
    ("solve in.csv.gz", endless(b"", b"1", 300), 0, "longer than 256 MiB"),
    ("filter sobel in.pgm -o out.png", "P5 99999 99999 255\n", 0, "268435456 pixels"),
    ("filter sobel in.pgm -o out.png", "P5 9 9 255\n", 3 * GIB, "at most 2 GiB"),
    ("infer in.onnx", "", 3 * GIB, "at most 2 GiB"),
    ("sweep in.toml", "", GIB, "at most 1 MiB"),
    ("sweep in.toml", sweep("--perturb = { from = 0, to = 1000000000000 }"), 0, "100000 points"),
    ("sweep in.toml", sweep("".join(f"k{n} = [1, 2]\n" for n in range(64))), 0, "100000 points"),
    ("sweep in.toml", sweep("".join(f"k{n} = 1\n" for n in range(9999))), 0, "100 keys"),
    ("sweep in.toml", sweep("clock_mhz = 1", f"[columns]\na = '{'(' * 10**5}'"), 0, "1000 bytes"),
    ("debug hello.s -x in.txt", "", GIB, "64 MiB"),
    ("debug hello.s --input in.txt", "", GIB, "64 MiB"),
    ("report in.json", "", GIB, "at most 256 MiB"),
    ("report in.json", "[" * 10**6, 0, "recursion limit"),
    ("filter sobel grey.pgm -o out.png --check --suppress in.txt", "", GIB, "at most 1 MiB"),
]


def assert_refused(desk, command, words):
    with open(desk.folder / "messages", "w") as both:
        status, _ = desk.run(command, limits=CAPS, stdout=both, stderr=both)
    messages = (desk.folder / "messages").read_text()
    assert status == 1 and words in messages and len(messages) < 1200, messages[:1200]


@pytest.mark.parametrize(
    ("command", "content", "size", "words"), FILES, ids=[f"{row[0]}: {row[3]}" for row in FILES]
)
def test_a_file_past_a_limit(desk, command, content, size, words):
    name = next(word for word in command.split() if word.startswith("in."))
    path = desk.write(name, content)
    os.truncate(path, size or path.stat().st_size)
    assert_refused(desk, command, words)
    path.unlink()


@pytest.mark.parametrize(
    "command",
    [
        "run /dev/zero",
        "machines /dev/zero",
        "solve /dev/zero",
        "filter sobel /dev/zero -o out.png",
        "infer /dev/zero",
        "sweep /dev/zero -o out",
        "debug hello.s -x /dev/zero",
        "report /dev/zero -o out.html",
        "infer relu.onnx --input /dev/zero",
    ],
)
def test_a_file_that_never_ends(desk, command):
    assert_refused(desk, command, "/dev/zero")


@pytest.mark.parametrize(
    ("shape", "words"), [("20000, 20000", "268435456 elements"), ("1, " * 16 + "1", "limit is 16")]
)
def test_a_tensor_past_a_limit(desk, shape, words):
    desk.model("in.onnx", f"(float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}")
    assert_refused(desk, "infer in.onnx", words)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run hello.s --set grid.rows=65", "from 1 to 64"),
        ("run hello.s --set local.bytes=0x100000", "to 983040"),
        ("run hello.s --set external.bytes=0x40100000", "to 1073741824"),
        ("infer relu.onnx --set grid.size=129", "from 1 to 128"),
        ("infer relu.onnx --set ocm.bytes=0x40000001", "to 1073741824"),
        ("solve a.npy --machine myriad1 --set shave.count=65", "from 1 to 64"),
        ("solve a.npy --machine myriad1 --set ddr.size_mib=2049", "to 2048"),
        ("study refinement --systems 10000001", "to 10000000"),
    ],
)
def test_an_option_past_a_limit(desk, command, words):
    assert_refused(desk, command, words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("print " + "1" * 10**6, "4096 characters"),
        ("print " + "1+" * 500 + "1", "1000 characters"),
        ("print " + "(" * 400 + "1" + ")" * 400, "64 deep"),
        ("x/99999999 0", "65536 items"),
    ],
    ids=["command", "expression", "nesting", "items"],
)
def test_a_debugger_command_past_a_limit(desk, line, words):
    desk.write("in.txt", line + "\n")
    assert_refused(desk, "debug hello.s -x in.txt", words)
