"""`corefield.sweep`."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import corefield
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from distributed.comm import inproc

FILTER = ["filter", "sobel", Path(__file__).parents[2] / "examples/sweeps/rings.png"]


def test_a_dictionary_gives_the_table_of_the_files(tmp_path):
    grid = {"machine": ("q8", "q16"), "ddr.bytes_per_cycle": 2 ** np.arange(2, 4)}
    results = corefield.sweep({"command": FILTER, "grid": grid}, output=tmp_path)
    assert (len(results), results.ran, results.reused) == (4, 4, 0)
    stored = pd.read_parquet(tmp_path / "results.parquet").dropna(axis="columns")
    pd.testing.assert_frame_equal(results.frame().dropna(axis="columns"), stored)
    fastest = min(results, key=lambda row: row["cycles"])
    assert fastest in results.pareto
    assert results.record(fastest)["cycles"] == fastest["cycles"]
    assert "Pareto front" in results._repr_html_()
    assert corefield.sweep({"command": FILTER, "grid": [grid]}, output=tmp_path).reused == 4


def test_mistakes_raise_and_failures_warn(tmp_path):
    with pytest.raises(corefield.SweepError, match=r"^unknown key `ocm.byte`; did you mean"):
        corefield.sweep({"command": FILTER, "grid": {"ocm.byte": [1]}}, output=tmp_path)
    with pytest.raises(FileNotFoundError):
        corefield.sweep(tmp_path / "missing.toml")
    with pytest.warns(RuntimeWarning, match="1 of 2 points did not succeed"):
        results = corefield.sweep(
            {"command": FILTER, "grid": {"--max-cycles": [10, None]}}, output=tmp_path
        )
    assert [row["status"] for row in results] == ["failed", "ok"]


@pytest.mark.parametrize("kind", [{"protocol": "tcp"}, {"protocol": "inproc"}, {"security": True}])
def test_a_dask_client_or_cluster_is_used_as_it_is(tmp_path, monkeypatch, kind):
    # Dask would look for this machine's outward address, to name its in-process channels.
    monkeypatch.setattr(inproc.global_manager, "_ip", "127.0.0.1")
    spec = {"command": FILTER, "grid": {"machine": ["q8", "q16"]}}
    local = [row["cycles"] for row in corefield.sweep(spec, output=tmp_path / "local")]
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False}
    options |= {f"{whose}dashboard_address": "127.0.0.1:0" for whose in ("", "worker_")}
    options |= {"local_directory": tmp_path / "worker"}
    with LocalCluster(**options, **kind) as cluster, Client(cluster) as client:
        sockets = psutil.Process().net_connections()
        assert {it.laddr.ip for it in sockets if it.status == "LISTEN"} == {"127.0.0.1"}
        for name, scheduler in [("client", client), ("cluster", cluster)]:
            remote = corefield.sweep(spec, output=tmp_path / name, scheduler=scheduler)
            assert ([row["cycles"] for row in remote], remote.ran) == (local, 2)
        assert cluster.workers[0].state.executed_count >= 4
        assert corefield.sweep(spec, output=tmp_path / "client", scheduler=client).reused == 2
        assert not list((tmp_path / "worker").rglob("corefield-*"))
        assert client.submit(abs, -3).result() == 3
    with pytest.raises(corefield.SweepError, match="the Dask client is closed"):
        corefield.sweep(spec, output=tmp_path / "late", scheduler=client)


def test_ctrl_c_raises_and_leaves_no_process(tmp_path):
    os.mkfifo(tmp_path / "alive")
    (tmp_path / "kernel").write_text(f"#!/bin/sh\nexec sleep 100 >'{tmp_path}/alive'")
    (tmp_path / "kernel").chmod(0o755)
    script = "import corefield; corefield.sweep({'command': './kernel', 'grid': {'--perturb': 1}})"
    words = [sys.executable, "-c", script]
    python = subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    # The pipe opens when the point starts, and ends when the point does.
    with (tmp_path / "alive").open() as alive:
        python.send_signal(signal.SIGINT)
        assert python.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        assert select.select([alive], [], [], 30)[0]
