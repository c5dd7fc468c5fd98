"""A point runs again when any file that it reads has changed, however it came to read it."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from sweep_support import COREFIELD, wait_until

LOOP = "int main(void) { for (volatile int i = 0; i < N; i++); return 0; }\n"
INCBIN = """extern const char n[];
__asm__(".data\\n.global n\\nn: .incbin \\"@/n.h\\"\\n.text");
#define N n[10]
"""
EXTERN = "extern int turns;\n#define N turns\n"
# The start of the source, and the options. `@` is a folder outside the sweep's.
WAYS = {
    "absolute -I": ('#include "n.h"\n', "-I@"),
    "-isystem": ("#include <n.h>\n", "-isystem @"),
    "-include": ("", "-include @/n.h"),
    "absolute name": ('#include "@/n.h"\n', "-O1"),
    "computed name": ('#define NAME "../away/n.h"\n#include NAME\n', "-O1"),
    "relative -iquote": ('#include "n.h"\n', "-iquote../away"),
    "CPATH": ("#include <n.h>\n", "-O1"),
    ".incbin": (INCBIN, "-O1"),
    "second source": (EXTERN, "-O1 @/n.c"),
    "library": (EXTERN, "-L@ -ln"),
    "options in a file": ("", "-O1 @@/options"),
}


@pytest.fixture
def away(project):
    """A folder beside the sweep's own."""
    away = project.folder / "away"
    project.folder /= "sweep"
    away.mkdir()
    project.folder.mkdir()
    return away


def write_program(project, away, start, flags):
    (project.folder / "p.c").write_text(start.replace("@", str(away)) + LOOP)
    flags = flags.replace("@/", f"{away}/") if "@/" in flags else flags.replace("@", str(away))
    project.write(f'command = ["run", "p.c", "--cflags", "{flags}"]\n[grid]\nmachine = "e16"')


@pytest.mark.parametrize("way", WAYS)
def test_whatever_the_compiler_reads_is_in_the_key(project, away, way):
    write_program(project, away, *WAYS[way])
    (away / "n.c").write_text('#include "n.h"\nint turns = N;')
    if way == "CPATH":
        project.environment["CPATH"] = str(away)

    def cycles(turns, expected):
        (away / "n.h").write_text(f"#define N {turns}\n")
        (away / "options").write_text(f"-DN={turns}")
        if way == "library":
            build = 'eval "$("$0" sdk env)" && e-gcc -c n.c && e-ar Drc libn.a n.o'
            subprocess.run(["sh", "-c", build, COREFIELD], cwd=away, check=True)
        assert expected in project.run()
        return int(project.rows()[0]["cycles"])

    first = cycles(100, "1 run and 0 reused")
    assert cycles(900, "1 run and 0 reused") > first
    assert cycles(100, "0 run and 1 reused") == first


def test_a_header_that_is_missing_or_wrong_at_first(project, away):
    write_program(project, away, *WAYS["absolute -I"])
    assert "1 point: 1 failed" in project.run(status=1)
    (away / "n.h").write_text("#error not yet\n")
    project.run(status=1)
    assert "not yet" in project.rows()[0]["error"]
    (away / "n.h").write_text("#define N 1\n")
    assert "1 point: 1 ok" in project.run()


def test_a_header_edited_during_the_sweep_stores_nothing(project, away):
    (away / "n.h").write_text("#define N 2000000000\n")
    write_program(project, away, *WAYS["absolute -I"])
    project.write("timeout = 2\n" + (project.folder / "s.toml").read_text())
    sweep = project.start()
    wait_until(lambda: list(project.folder.glob("s.results/points/.scratch/.tmp*")))
    (away / "n.h").write_text("#define N 2\n")
    assert "not what it was when the sweep started" in sweep.communicate(timeout=120)[1]
    assert not list(project.folder.glob("s.results/points/*.json"))


def test_a_host_program_on_the_search_path_is_in_the_key(project, away):
    project.environment["PATH"] = f"{away}:{project.environment['PATH']}"
    project.write('command = "host my-host"\n[grid]\nmachine = "e16"')
    for status in (0, 3):
        (away / "my-host").write_text(f"#!/bin/sh\nexit {status}")
        (away / "my-host").chmod(0o755)
        assert "1 run and 0 reused" in project.run(status=min(status, 1))
    assert project.rows()[0]["error"] == "the program exited with status 3"


@pytest.mark.parametrize("name", ["m.onnx", "m.pb"])
def test_weights_are_those_that_the_model_names(project, name):
    random = np.random.default_rng(1)
    tensors = [numpy_helper.from_array(random.random((32, 32), np.float32), it) for it in "uv"]
    (project.folder / "deep").mkdir()
    files = [project.folder / "weights.bin", project.folder / "deep/constant"]
    for tensor, file in zip(tensors, files, strict=True):
        file.write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, str(file.relative_to(project.folder)))
        tensor.ClearField("raw_data")
    nodes = [
        helper.make_node("Constant", [], ["v"], value=tensors[1]),
        helper.make_node("MatMul", ["x", "u"], ["a"]),
        helper.make_node("MatMul", ["a", "v"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(it, onnx.TensorProto.FLOAT, [1, 32]) for it in "xy")
    graph = helper.make_graph(nodes, "net", [x], [y], tensors[:1])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    (project.folder / name).write_bytes(model.SerializeToString())
    project.write(f'command = "infer {name}"\n[grid]\nmachine = "q8"')
    assert "1 point: 1 ok" in project.run()
    for file in files:
        file.write_bytes(random.random((32, 32), np.float32).tobytes())
        assert "1 run and 0 reused" in project.run()
    (project.folder / "m.data").write_text("The model does not name this.")
    assert "0 run and 1 reused" in project.run()
