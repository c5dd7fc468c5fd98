import functools
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from profile_support import COREFIELD, MANDELBROT, ROOT, Run
from selenium import webdriver


@pytest.fixture(scope="session")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's sandbox does not start for root, or in most containers.
    for flag in ["headless", "no-sandbox", "disable-gpu", "window-size=1400,1100"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options=options, service=service) as driver:
        yield driver


def save_inputs(folder):
    random = np.random.default_rng(1)
    (folder / "in.pgm").write_bytes(b"P5 96 64 255\n" + random.bytes(96 * 64))
    # The Myriad uses its DMA only for the larger.
    for name, order in [("A", 48), ("larger", 128)]:
        square = random.uniform(-1, 1, (order, order))
        np.save(folder / f"{name}.npy", square @ square.T + np.eye(order))
    weights = numpy_helper.from_array(random.normal(size=(8, 8, 3, 3)).astype(np.float32), "w")
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], "first"),
        helper.make_node("MaxPool", ["a"], ["b"], "pool", kernel_shape=[2, 2]),
        helper.make_node("Conv", ["b", "w"], ["y"], "second"),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 8, 24, 24])
    graph = helper.make_graph(nodes, "net", [x], [onnx.ValueInfoProto(name="y")], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "net.onnx")


def build_host_program(folder):
    script = 'eval "$("$0" sdk env)" && make -s -C "$1" OUT="$2" "$2/cannon" "$2/cannon.elf"'
    examples = ROOT / "examples/parallella"
    subprocess.run(["sh", "-c", script, COREFIELD, examples, folder], check=True)


SMALL_TILES = "--cflags=-DTILE=4 -DFRAMES=2"
COMMANDS = {
    "e16": ("run", MANDELBROT, "--cores", "all"),
    "e1024": ("run", MANDELBROT, "--cores", "all", "--machine", "e1024", SMALL_TILES),
    "filter": ("filter", "median", "in.pgm", "-o", "out.pgm"),
    "network": ("infer", "net.onnx", "--precision=8", "--output", "outputs"),
    "myriad": ("solve", "larger.npy", "-o", "x.npy", "--machine=myriad2", "--residual=float-float"),
    "e16-solve": ("solve", "A.npy", "-o", "x.npy", "--machine", "e16"),
    "q8-solve": ("solve", "A.npy", "-o", "x.npy", "--machine", "q8"),
    "host": ("host", "--", "./cannon"),
    "native": ("solve", "A.npy", "-o", "x.npy", "--method", "plain"),
}


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """Gives the profiled run of each kind of workload, which is made once."""
    folder = tmp_path_factory.mktemp("profiles")
    save_inputs(folder)

    @functools.cache
    def run(name):
        trace = () if name == "native" else ("--trace", f"{name}.pftrace")
        if name == "host":
            build_host_program(folder)
        command, *rest = COMMANDS[name]
        return Run(folder, name, command, *trace, *rest)

    return run
