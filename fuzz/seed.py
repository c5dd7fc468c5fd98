#!/usr/bin/env python3
"""Fills fuzz/corpus with valid inputs for each target.

It needs the test environment's Python packages, and `corefield` on the path or in $COREFIELD.
With the SDK installed, compiled C joins the ELF files, for its DWARF.
"""

import gzip
import hashlib
import io
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import PIL.Image
import scipy.io
import scipy.sparse

ROOT = Path(__file__).resolve().parents[1]
COREFIELD = os.environ.get("COREFIELD", "corefield")
Seeds = Iterator[bytes]


def files(*patterns: str) -> Seeds:
    return (path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern)))


def assemble(source: bytes, suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.s").write_bytes(source)
        subprocess.run([COREFIELD, "asm", "in.s", "-o", "out" + suffix], cwd=folder, check=True)
        return Path(folder, "out" + suffix).read_bytes()


def instruction(pick: random.Random) -> str:
    """One line for the registers that fuzz_targets/jit.s sets up."""
    d, n, m = (f"r{pick.choice([0, 1, 2, 3, 8, 9, 10, 11, 12, 13])}" for _ in range(3))
    size, condition = pick.choice(["b", "h", "", "d"]), pick.choice(["eq", "gtu", "lt", "bne"])
    forms = [
        f"{pick.choice(['add', 'sub', 'and', 'orr', 'eor', 'lsl', 'lsr', 'asr'])} {d}, {n}, {m}",
        f"{pick.choice(['fadd', 'fsub', 'fmul', 'fmadd', 'fmsub'])} {d}, {n}, {m}",
        f"{pick.choice(['add', 'sub', 'lsl', 'asr'])} {d}, {n}, #{pick.randrange(32)}",
        f"{pick.choice(['bitr', 'float', 'fix', 'fabs', 'mov' + condition])} {d}, {n}",
        f"{pick.choice(['ldr', 'str'])}{size} r2, [r4, #{pick.randrange(8)}]",
        f"b{condition} 1f ` mov {d}, #{pick.randrange(999)} ` 1:",
    ]
    rare = [
        f"{pick.choice(['ldr', 'str'])} {d}, [r{pick.choice([5, 6])}, #1]",
        f"mov r16, #8 ` testset {d}, [r5, r16]",
        f"movfs {d}, {pick.choice(['status', 'ctimer0', 'pc'])}",
        f"mov r16, #0x11 ` movt r16, #{pick.choice([0, 8])} ` movts config, r16",
        "bl 1f ` b 2f ` 1: fmul r0, r1, r2 ` rts ` 2:",
        "mov r16, #0x200 ` ldrh r17, [r16] ` strh r17, [r16]",
        "mov r16, #5 ` 1: ldr r0, [r4], #1 ` sub r16, r16, #1 ` bne 1b ` mov r4, #0x4000",
        (
            "mov r16, 1f ` movts ls, r16 ` mov r16, 2f ` movts le, r16 ` mov r16, #6 ` "
            "movts lc, r16 ` .balignw 8, 0x1a2 ` 1: "
            + "fmadd r8, r9, r1 ` " * 7
            + "2: add r8, r8, r9"
        ),
    ]
    return pick.choice(rare if pick.random() < 0.15 else forms)


def jit() -> Seeds:
    for seed in range(60):
        pick = random.Random(seed)
        lines = [instruction(pick) for _ in range(pick.randrange(4, 30))]
        records = assemble("\n".join([".org 0x200", "nop", *lines]).encode(), ".srec").split()
        code = b"".join(bytes.fromhex(line[12:-2].decode()) for line in records[1:-1])
        yield bytes([seed * 13 % 256]) + code[0x200:]


def programs() -> Seeds:
    return files("examples/epiphany/**/*.s", "fuzz/fuzz_targets/*.s")


def assembler() -> Seeds:
    yield from programs()
    for text in files("crates/epiphany/tests/epiphany/*.s", "sdk/runtime/*.S"):
        yield text
        lines = text.splitlines(keepends=True)
        yield from (b"".join(lines[start : start + 12]) for start in range(0, len(lines), 6))


def elf() -> Seeds:
    yield from (assemble(source, ".elf") for source in programs())
    if compiler := shutil.which("e-gcc"):
        source = (
            b"typedef struct node { struct node *next; union { short a[2][3]; unsigned b : 5; }; }"
            b" node_t; enum { A, B } e; node_t x[4]; static int f(int i) { return x[i].b; }"
            b" void start(void) { volatile node_t y; for (int n = 0; !f(e); n++) y.a[1][2] = n; }"
        )
        for version in ("-gdwarf-2", "-gdwarf-5"):
            with tempfile.NamedTemporaryFile() as out:
                options = ["-xc", "-", "-O1", "-nostdlib", "-Wl,-n,-estart", "-o", out.name]
                subprocess.run([compiler, version, *options], input=source, check=True)
                yield Path(out.name).read_bytes()
    else:
        print("e-gcc is not on the path, so no ELF file has DWARF", file=sys.stderr)


def srec() -> Seeds:
    return (assemble(source, ".srec") for source in programs())


def machine() -> Seeds:
    for path in sorted(ROOT.glob("machines/*.toml")):
        lines = [
            line for line in path.read_text().splitlines() if not line.startswith(("#", "ext"))
        ]
        start, table = f'extends = "{path.stem}"\n', ""
        yield (start + "\n".join(lines)).encode()
        for line in filter(None, lines):
            if line.startswith("["):
                table = line + "\n"
            else:
                yield (start + table + line.replace("{ value =", "").split(",")[0]).encode()


def sweep() -> Seeds:
    yield from files("examples/sweeps/*.toml")
    yield b"""command = ["run", "{file}@0,1", "--", "-I.."]
        inputs = ["mine.toml", "."]
        timeout = 1.5
        keep = true
        grid = [{ file = "a.c", mesh.hop = { from = 0.5, to = 2, step = 0.5 }, --check = true }]
        pareto = { maximize = "cycles", per = ["file"] }"""
    yield b"command = 'solve --input=a=a.c'\ngrid.machine = ['native', 'mine.toml']"


def hdf() -> Seeds:
    return files("sdk/bsp/*.hdf")


def host_protocol() -> Seeds:
    def call(number: int, *arguments: int, payload: bytes = b"") -> bytes:
        words = [number, 0, 0, 0, 0, *arguments, *[0] * (8 - len(arguments))]
        return struct.pack("<B13I", len(payload), *words) + payload

    hello, one = call(0, 2), b"\1\0\0\0"
    start = hello + call(7) + call(6, 0x808, 1, 1, 0x808, 4, 4) + call(3, 0x808F042C, payload=one)
    yield start + call(3, 0x80804000, payload=one) + call(5, 0, 9000) + call(2, 0x808F0000, 4)
    yield start + call(4, 0x8E000000, 4) + call(8, 0x808) + call(1)
    yield start + call(18, 1, payload=struct.pack("<2I", 0x80804000, 4))
    yield hello + call(9, 4096, payload=b"a") + call(10, payload=b"a") + call(11, payload=b"a")
    yield hello + call(12) + call(3, 0x8F000000, payload=bytes(64)) + call(9, 1, payload=b"b")
    yield hello + call(14, 4, 9) + call(13, 4) + call(15, 1, payload=b"a message")


def matrix() -> Seeds:
    def saved(save: Callable[[io.BytesIO], object]) -> bytes:
        save(out := io.BytesIO())
        return out.getvalue()

    a = np.array([[4, 1, 0], [1, 3, -0.5], [0, -0.5, 2e1]])
    texts = [b'\xef\xbb\xbf,"x",y\r\nr,4,1\r\ns,1,3\r\n', b"1,5;2\n2;7,25\n", b"# c\n1 2\n2\t5D0\n"]
    texts.append("1,2\n2,5\n".encode("utf-16"))
    for value in (a, a[:, :2], a.astype(int), scipy.sparse.coo_array(a)):
        texts.append(saved(lambda out, value=value: scipy.io.mmwrite(out, value)))  # type: ignore[misc]
    for value in (a, a.T[:2].T.copy("F"), a[0].astype(">f4"), a.astype("i2"), a.astype("f2")[None]):
        texts.append(saved(lambda out, value=value: np.save(out, value)))  # type: ignore[misc]
    yield from (b"\1" + text for text in [*texts, gzip.compress(texts[4], mtime=0)])


def picture() -> Seeds:
    yield from (b"P1 2 2 0 1 1 0", b"P2 # c\n2 1 999 5 999", b"P3 1 1 255 1 2 3")
    image = PIL.Image.fromarray(np.arange(90, dtype=np.uint8).reshape(5, 6, 3))
    exif = PIL.Image.Exif()
    exif[0x112] = 6
    for form, modes in (("PNG", "1 L LA P RGBA"), ("JPEG", "L RGB CMYK"), ("PPM", "1 L RGB")):
        for mode in modes.split():
            image.convert(mode).save(out := io.BytesIO(), form, exif=exif)
            yield out.getvalue()


def models() -> Seeds:
    """The onnx package's node tests, with all inputs but the first as weights."""
    listing = subprocess.run([COREFIELD, "infer", "--list-ops"], capture_output=True, check=True)
    operators = set(listing.stdout.decode().split())
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        graph = (model := onnx.load(path)).graph
        is_plain = all(value.type.HasField("tensor_type") for value in graph.input)
        if is_plain and all(node.op_type in operators for node in graph.node):
            for index, value in list(enumerate(graph.input))[1:]:
                graph.initializer.append(
                    onnx.load_tensor(path.parent / f"test_data_set_0/input_{index}.pb")
                )
                graph.initializer[-1].name = value.name
            del graph.input[1:]
            if model.ByteSize() < 2000:
                yield model.SerializeToString()


def record() -> Seeds:
    yield b"format = 1\n# c\nrace variable=x line=3\n* function=f_* file=a.c\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.s").write_text("mov r0, #0 ` trap 3")
        Path(folder, "a.csv").write_text("4,1\n1,3\n")
        for words in ("run a.s", "run a.s --profile", "solve a.csv --machine q8 --profile"):
            command = [COREFIELD, *words.split(), "--record", "r.json"]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            yield b"".join(map(bytes.strip, Path(folder, "r.json").read_bytes().splitlines()))


def dap() -> Seeds:
    memory = {"memoryReference": "0x100", "offset": 2}
    register = {"variablesReference": 3, "name": "r1"}
    line = {"line": 5, "condition": "$r4 == 2"}
    requests: dict[str, object] = {
        "setBreakpoints": {"source": {"path": "count.s"}, "breakpoints": [line]},
        "setFunctionBreakpoints": {"breakpoints": [{"name": "bump"}]},
        "setInstructionBreakpoints": {"breakpoints": [{"instructionReference": "0x104"}]},
        "dataBreakpointInfo": {"name": "count", "frameId": 1},
        "setDataBreakpoints": {"breakpoints": [{"dataId": "0", "accessType": "read"}]},
        "variables": {"variablesReference": 3, "start": 1, "count": 2},
        "setVariable": {**register, "value": "7"},
        "evaluate": {"expression": "&count", "context": "repl"},
        "readMemory": {**memory, "count": 16},
        "writeMemory": {**memory, "data": "AAAA"},
        "disassemble": {**memory, "instructionOffset": -2, "instructionCount": 4},
    }
    motions = ["continue", "next", "stepIn", "stepOut", "stepBack", "reverseContinue", "pause"]
    for name, arguments in requests.items():
        for motion in motions:
            pair = [(name, arguments), (motion, {"threadId": 0x808})] * 2
            lines = (json.dumps({"type": "request", "command": a, "arguments": b}) for a, b in pair)
            yield "\n".join(lines).encode()
    yield b'Content-Length: 38\r\n\r\n{"type":"request","command":"threads"}'


def debug_commands() -> Seeds:
    commands = """break bump core 0,1 if $r4 == 2; tbreak count.s:6; watch count core all
        rwatch *(char *) 0x100; condition 1 $r0; disable 1; delete; run; continue 2; step 3; next
        stepi; nexti; finish; until again; rc; rs; rn; rsi; reverse-finish; origin; goto 40; cores
        core 1; bt all; up; p/x (short) count << 2 | 'a'; p $r1 ? 1.5e3f : -0x7ull % 3; each $pc
        p *(unsigned long long *) 256@3; p sizeof(int *) && !(&count)[1]; set $pc = bump
        set count = 9; display/t $sp; x/4dh &count; x/2i main; x/s 0; ptype &main; info registers
        list; disassemble bump; help x"""
    each, pick = commands.replace("\n", ";").split(";"), random.Random(0)
    for _ in range(60):
        yield "\n".join(command.strip() for command in pick.sample(each, 5)).encode()


def gdb() -> Seeds:
    packets = """qSupported:multiprocess+ QStartNoAckMode ? qfThreadInfo Hg809 Hc808 T808 g p42
        P1=01000000 m100,10 M200,2:abcd X200,1:a Z0,104,2 z0,104,2 Z2,120,4 Z3,120,4 z2,120,4 c s
        vCont;c vCont;c:808 vCont;s:809;c bs bc qThreadExtraInfo,808 qRcmd,6274 D k"""
    pick = random.Random(0)
    for _ in range(60):
        yield "\n".join(pick.sample(packets.split(), 6)).encode()
    yield b"+$g#67\x03"


TARGETS: dict[str, Callable[[], Seeds]] = {
    "assembler": assembler,
    "dap": dap,
    "debug_commands": debug_commands,
    "elf": elf,
    "gdb": gdb,
    "hdf": hdf,
    "host_protocol": host_protocol,
    "jit": jit,
    "machine": machine,
    "matrix": matrix,
    "onnx": models,
    "picture": picture,
    "record": record,
    "srec": srec,
    "sweep": sweep,
}

if __name__ == "__main__":
    for target in sys.argv[1:] or TARGETS:
        corpus = ROOT / "fuzz/corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        seeds = set(TARGETS[target]())
        for content in seeds:
            (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)
        print(f"{target}: {len(seeds)} seeds")
