"""Sweeps of a network over a folder of inputs, with one calibration for all points."""

import json
import subprocess

import numpy as np
import onnx.parser
from sweep_support import COREFIELD


def test_points_share_a_calibration_and_give_the_results_of_lone_runs(project):
    random, folder = np.random.default_rng(0), project.folder
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        net (float[4, 32] x) => (float[4, 32] y) { h = MatMul(x, w) y = Tanh(h) }""")
    weights = random.uniform(-0.3, 0.3, (32, 32)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, folder / "net.onnx")
    for name in "in", "samples":
        (folder / name).mkdir()
        for number in range(3):
            np.save(folder / name / f"{number}.npy", random.random((4, 32), np.float32))
    command = "infer net.onnx --input in --calibrate samples"
    project.write(f'command = "{command}"\n[grid]\nmachine = ["q8", "q16", "myriad2"]\n')
    output = project.run()
    assert output.count("calibrating once for 3 points") == 1 and "on its own" not in output

    for row in project.rows():
        words = [COREFIELD, *command.split(), "--machine", row["machine"], "--record", "r.json"]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        network = json.loads((folder / "r.json").read_text())["network"]
        assert float(row["network.error"]) == network["error"]
        assert float(row["network.folder.steady_cycles"]) == network["folder"]["steady_cycles"]
        stored = json.loads((folder / f"s.results/points/{row['key']}.json").read_text())
        assert "--calibrate samples" in stored["command"]

    (folder / "samples/1.npy").write_text("no array")
    project.start().communicate()
    assert all("samples/1.npy" in row["error"] for row in project.rows())
