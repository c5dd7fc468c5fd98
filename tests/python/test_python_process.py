"""Threads, signals and forks, and the package's script."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import corefield
import numpy as np
import pytest
from corefield.epiphany import Board, Program
from corefield.epu import Epu


def test_ctrl_c_stops_each_kind_of_long_work_while_other_threads_run(interpreter):
    # No piece of work would end in minutes, and the signal comes from a thread that needs the GIL.
    interpreter("""
        import os, signal, threading
        import corefield, numpy as np, onnx.parser, pytest
        from corefield import epiphany, epu, myriad

        def interrupt(work, *arguments, **options):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                work(*arguments, **options)

        board = epiphany.Board()
        board.load(epiphany.Program.assemble("a: add r0, r0, #1 \\n str r0, [r1, #999] \\n b a"))
        board.start()
        interrupt(board.run)
        interrupt(board.step, 1 << 60)
        before = board.cycles
        assert board.step(1000) and board.cycles == before + 1000 > 1000

        a = np.eye(1500) + 1
        interrupt(corefield.solve, a, np.ones((1500, 1500)), machine="myriad2")

        def spin(leon):
            while True:
                leon.add(1, 2)
        interrupt(myriad.Myriad().run, spin)

        steps = " ".join(f"x{n + 1} = MatMul(x{n}, x0)" for n in range(4000))
        network = corefield.Network(onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["" : 17]>'
            f"net (float[1200, 1200] x0) => (float[1200, 1200] x4000) {{ {steps} }}"
        ))
        interrupt(network.run, np.eye(1200, dtype=np.float32), cycles_only=True)
        assert corefield.solve([[2]], [4]) == 2
    """)


def test_a_signal_handler_that_returns_lets_the_work_go_on(interpreter):
    interpreter("""
        import signal
        from corefield import epiphany

        board, refusals = epiphany.Board(), []
        board.load(epiphany.Program.assemble("a: add r0, r0, #1 \\n str r0, [r1, #999] \\n b a"))
        board.start()

        def handler(*_):
            try:
                board.cycles
            except RuntimeError as refusal:
                refusals.append(refusal)
            if len(refusals) == 3:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise TimeoutError

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            board.run()
        except TimeoutError:
            assert "middle of another call" in str(refusals[0])
    """)


def test_chips_and_their_values_move_between_threads():
    with ThreadPoolExecutor(1) as other:
        epu, board = other.submit(Epu, "q8").result(), other.submit(Board).result()
        values = [epu.splat(2)]
        values.append(other.submit(lambda: values[0] * 21).result())
        assert "42" in str(values[1])
        other.submit(values.clear).result()
    assert epu.free_register_words == epu.register_words
    board.load(Program.assemble("mov r0, #9 \n trap 3"))
    board.start()
    assert board.run() == 9


def test_threads_share_a_factorisation():
    a = np.eye(300) + 1
    factor, start = corefield.cho_factor(a), threading.Barrier(4)

    def solve(scale):
        start.wait()
        return [factor.solve(scale * a[0])[0] for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(np.array([*pool.map(solve, range(4))]).T, [range(4)] * 20)


def test_a_forked_process_solves_on_threads_of_its_own(interpreter):
    interpreter("""
        import multiprocessing
        import corefield, numpy as np
        from corefield.epiphany import Board

        a, board = np.eye(1000) + 1, Board()

        def work(_):
            try:
                board.step()
            except RuntimeError as refusal:
                assert "fork" in str(refusal) and not Board().step()
                return corefield.solve(a, a[0], threads=2).tolist()

        expected = corefield.solve(a, a[0], threads=2).tolist()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(work, range(2)).get(100) == [expected] * 2
    """)


def test_the_script_is_the_command_line_and_starts_without_numpy(tmp_path):
    def command(*words):
        prefix = sys.executable, "-X", "importtime", "-m", "corefield"
        return subprocess.run([*prefix, *words], capture_output=True, text=True, check=False)

    (tmp_path / "a.s").write_text("mov r0, #42 \n trap 3")
    result = command("run", tmp_path / "a.s")
    assert result.returncode == 42 and "numpy" not in result.stderr
    assert command("--version").stdout == f"corefield {corefield.__version__}\n"
    assert command("frobnicate").returncode == 2
    assert sys.executable not in command("sdk", "env").stdout


@pytest.mark.parametrize("name", corefield.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert getattr(corefield, name).__doc__


def test_random_misuse_raises_only_ordinary_exceptions(interpreter, repository):
    script = repository / "tests/python/python_misuse.py"
    run = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    assert int(interpreter(run, "1", "60")) > 1000
