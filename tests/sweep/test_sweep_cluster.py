"""Sweeps on a real Dask scheduler with two worker processes, on loopback."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import distributed
import psutil
import pytest
from distributed import Client
from sweep_support import EXAMPLES, wait_until, without_host_times


@pytest.fixture
def cluster(project, tmp_path_factory):
    """Each process has a folder of its own, and the workers have no corefield."""
    project.environment["COREFIELD_PYTHON"] = sys.executable
    environment = {**project.environment, "PATH": "/usr/bin:/bin", "PYTHONPATH": ""}
    file = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    with ExitStack() as stack:

        def start(role, *options):
            words = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host=127.0.0.1"]
            words += ["--no-dashboard", "--dashboard-address=127.0.0.1:0", *options]
            words += [f"--scheduler-file={file}"]
            home = tmp_path_factory.mktemp(role)
            process = stack.enter_context(subprocess.Popen(words, cwd=home, env=environment))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        options = ["--nthreads=1", "--no-nanny", "--local-directory=."]
        workers = [start("worker", *options) for _ in range(2)]
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address) as client:
            client.wait_for_workers(2)
        option = f"--scheduler={address}"
        yield SimpleNamespace(scheduler=scheduler, workers=workers, address=address, option=option)


def test_a_worker_killed_midway_loses_and_doubles_nothing(project, cluster):
    shutil.copy(EXAMPLES / "sweeps/membrane.mtx", project.folder)
    (project.folder / "mine.toml").write_text('extends = "myriad2"\nclock_mhz = 300')
    project.write("""command = "solve membrane.mtx -o x.npy"
        keep = true
        [grid]
        machine = ["myriad1", "mine.toml"]
        --tile = [16, 32, 7]
        shave.count = { from = 1, to = 8 }""")
    project.run("--output=local")

    sweep = project.start(cluster.option)
    points = project.folder / "s.results/points"
    victim = psutil.Process(cluster.workers[0].pid)
    wait_until(lambda: len(list(points.glob("*.json"))) >= 6)
    # Nothing can come from these any more.
    (project.folder / "membrane.mtx").unlink()
    (project.folder / "mine.toml").unlink()
    wait_until(victim.children)
    victim.kill()
    assert len(list(points.glob("*.json"))) < 48
    output = "".join(sweep.communicate(timeout=120))

    assert "48 points: 32 ok, 16 failed" in output
    assert "48 run and 0 reused" in output
    rows = project.rows()
    assert without_host_times(rows) == without_host_times(project.rows("local"))
    assert sorted(it.stem for it in points.glob("*.json")) == sorted(row["key"] for row in rows)
    for row in rows[:8]:
        solution = f"points/{row['key']}/x.npy"
        local = (project.folder / "local" / solution).read_bytes()
        assert (project.folder / "s.results" / solution).read_bytes() == local


def test_ctrl_c_ends_the_workers_points_and_a_lost_scheduler_is_an_error(project, cluster):
    project.write('command = "./kernel {case}"\n[grid]\ncase = ["gated1", "gated2"]')
    sweep = project.start(cluster.option)
    wait_until(lambda: len(project.starts()) == 2)
    # Each point runs in its own worker's folder.
    homes = {psutil.Process(worker.pid).cwd() for worker in cluster.workers}
    assert {home for home in homes for it in project.starts() if it[2].startswith(home)} == homes
    children = psutil.Process(sweep.pid).children()
    sweep.send_signal(signal.SIGINT)
    sweep.communicate()
    assert sweep.returncode == 130
    assert not any(child.is_running() for child in children)
    wait_until(lambda: not project.survivors())
    assert len(project.starts()) == 2

    sweep = project.start(cluster.option)
    wait_until(lambda: len(project.starts()) == 4)
    cluster.scheduler.kill()
    assert "error: the Dask cluster at" in sweep.communicate(timeout=120)[1]
    wait_until(lambda: not project.survivors())


NOISY_AND_FOREIGN = """
import types, cloudpickle
print("a greeting from the site's set-up", flush=True)
def refuse(code):
    raise TypeError("another version of Python could not run this bytecode")
cloudpickle.Pickler.dispatch_table[types.CodeType] = refuse
"""


def test_no_bytecode_travels_and_what_others_print_does_not_matter(project, cluster):
    (project.folder / "site").mkdir()
    (project.folder / "site/sitecustomize.py").write_text(NOISY_AND_FOREIGN)
    project.environment["PYTHONPATH"] = str(project.folder / "site")
    project.write('command = "./kernel {case}"\n[grid]\ncase = ["gated1", "gated2"]')
    sweep = project.start(cluster.option)
    wait_until(lambda: len(project.starts()) == 2 or sweep.poll() is not None)
    with Client(cluster.address) as stranger:
        stranger.run(distributed.print, '{"error": "not ours"}', flush=True)
        stranger.run(distributed.warn, "not ours")
        project.gate.touch()
        output = "".join(sweep.communicate(timeout=120))
    assert "2 points: 2 ok" in output and "not ours" not in output
    homes = [Path(psutil.Process(worker.pid).cwd()) for worker in cluster.workers]
    assert not [left for home in homes for left in home.rglob("corefield-*")]


def test_without_python_or_dask(project):
    project.write('command = "./kernel a"\n[grid]\n--perturb = 1')
    project.environment["COREFIELD_PYTHON"] = "./missing"
    assert "needs Python with Dask" in project.run("--scheduler=unused", status=1)
    (project.folder / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"')
    (project.folder / "bare").chmod(0o755)
    project.environment["COREFIELD_PYTHON"] = "./bare"
    assert "pip install distributed" in project.run("--scheduler=unused", status=1)
