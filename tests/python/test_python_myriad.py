"""Myriad kernels in Python, against NumPy and against the cycles of the same kernels in Rust."""

import asyncio
import inspect
import operator
import os
import traceback

import corefield
import numpy as np
import pytest
from corefield.myriad import Myriad

TYPES = [np.float32, np.float16, np.int32, np.uint32, np.int16, np.uint16, np.int8, np.uint8]


def on_a_shave(body, *arguments, chip=None):
    async def main(leon):
        return await leon.join(leon.spawn(0, body, *arguments))

    return (chip or Myriad()).run(main)


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_the_order_of_the_source_is_the_schedule(repository):
    def one_at_a_time(shave, data):
        total = shave.constant(0)
        for at in range(0, len(data), 4):
            total += shave.load(data, at)

    def eight_at_a_time(shave, data):
        sums = [shave.constant(0)] * 4
        for at in range(0, len(data), 32):
            for k, x in enumerate([shave.load(data, at + 4 * k) for k in range(8)]):
                sums[k % 4] += x

    tutorial = (repository / "docs/myriad/tutorial.md").read_text()
    for kernel in one_at_a_time, eight_at_a_time:
        chip = Myriad()
        chip.run(lambda leon, *task: leon.spawn(0, *task), kernel, chip.cmx(0, 4096))
        assert f"assert_eq!(cycles({kernel.__name__}), {chip.cycles - 6750});" in tutorial


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.filterwarnings("ignore:overflow")
def test_operators_agree_with_numpy(dtype):
    random, most = np.random.default_rng(1), 16 // np.dtype(dtype).itemsize
    is_float = np.dtype(dtype).kind == "f"

    def check(register, expected):
        np.testing.assert_array_equal(register.read(), expected)

    def body(shave):
        for lanes in {1, 2, most}:
            a, b = random.uniform(1, 120, (2, lanes)).astype(dtype)
            x, y = shave.constant(a, dtype), shave.constant(b, dtype)
            for name in [
                "add",
                "sub",
                "mul",
                *(["truediv"] if is_float else ["and_", "or_", "xor"]),
            ]:
                function = getattr(operator, name)
                check(function(x, y), function(a, b))
                check(function(3, y), function(dtype(3), b))
            check(x.add_product(x, y), a + a * b)
            check(x.sub_product(x, y), a - a * b)
            check(x.min(y), np.minimum(a, b))
            check((x > y).select(x, 1), np.where(a > b, a, dtype(1)))
            check(x.broadcast(-1), np.full(most, a[-1]))
            check(x.shuffle([2 * lanes - 1, 0], y), [b[-1], a[0]])
            check(x.view(np.uint8), a.view(np.uint8))
            check(x.sqrt() if is_float else x << 2 >> 1, np.sqrt(a) if is_float else a << 2 >> 1)
            for other in TYPES:
                if lanes * np.dtype(other).itemsize <= 16:
                    exact = a if np.dtype(other).kind == "f" else np.rint(a)
                    check(x.convert(other), exact.astype(other))
        check(shave.constant(3, dtype).sum(), [3 * most])

    on_a_shave(body)


def test_double_buffering_strided_dma_and_streams():
    chip = Myriad("myriad2")
    matrix = np.arange(48 * 64, dtype=np.int32).reshape(48, 64)
    data, camera, screen = chip.ddr(matrix), chip.source([7, 8, 9, 10]), chip.sink(np.int32)

    async def add_rows(shave, column):
        buffers = [shave.alloc(32, np.int32) for _ in range(2)]
        total, arriving = (
            shave.constant(0, np.int32),
            shave.start(data.rows(column, 4, 8, 64), buffers[0]),
        )
        for block in range(6):
            await shave.wait(arriving)
            if block < 5:
                rows = data.rows(column + 512 * (block + 1), 4, 8, 64)
                arriving = shave.start(rows, buffers[(block + 1) % 2])
            for at in range(0, 32, 4):
                total += shave.load(buffers[block % 2], at)
        return total.read()

    async def relay(shave):
        local = shave.alloc(4, np.int32)
        await shave.wait(shave.start(camera, local, (local[1:], screen)))

    async def main(leon):
        tasks = [leon.spawn(at % leon.shave_count, add_rows, 4 * at) for at in range(16)]
        leon.spawn(0, relay)
        return np.concatenate([await leon.join(task) for task in tasks])

    np.testing.assert_array_equal(chip.run(main), matrix.sum(0))
    assert screen.drain().tolist() == [8, 9, 10]
    assert chip.record()["myriad"]["dma_bytes"] == matrix.nbytes + 16 + 12


def test_mutexes_mailboxes_and_the_leons_fp64():
    chip = Myriad("myriad2", check=True)
    counter, root = chip.cmx(0, 1, np.int32), chip.zeros(1, np.float64)

    async def count(shave, mutex, done):
        await shave.lock(mutex)
        seen = shave.load(counter, 0, lanes=1)
        await shave.pause(1000)
        shave.store(counter, 0, seen + 1)
        shave.unlock(mutex)
        await shave.send(done, [shave.index, await shave.now()])

    async def main(leon):
        mutex, done = leon.mutex(), leon.mailbox(np.int64, 2)
        for index in range(12):
            leon.spawn(index, count, mutex, done)
        messages = [await leon.receive(done) for _ in range(12)]
        leon.spawn_leon(1, lambda other: other.store(root, 0, other.sqrt(other.load(counter, 0))))
        return np.array(messages)

    indices, times = chip.run(main).T
    assert indices.tolist() == list(range(12)) and (np.diff(times) > 1000).all()
    assert (counter.numpy()[0], root.numpy()[0]) == (12, 12**0.5)


def test_a_kernel_with_too_many_live_vectors_pays_for_spills():
    def cycles(live):
        def kernel(shave, data):
            sums = [shave.load(data, 0) for _ in range(live)]
            for turn in range(2000):
                sums[turn % live] += 1

        chip = Myriad()
        on_a_shave(kernel, chip.cmx(0, 4), chip=chip)
        return chip.cycles

    assert cycles(32) - cycles(16) < 50
    assert cycles(40) - cycles(32) > 1500


def test_a_leons_loop_takes_time():
    def cycles(turns):
        chip = Myriad()
        chip.run(lambda leon: [leon.loop_back() for _ in range(turns)])
        return chip.cycles

    assert cycles(200) - cycles(100) >= 100


def test_a_polled_flag_orders_what_was_written_before_it():
    chip = Myriad(check=True)
    data, flag = chip.cmx(0, 4), chip.cmx(0, 1, np.int16)

    async def writer(shave):
        await shave.pause(2000)
        shave.store(data, 0, [1, 2, 3, 4])
        shave.store(flag, 0, -7)

    async def main(leon, is_set):
        leon.spawn(0, writer)
        return await leon.until(flag, 0, is_set), leon.load(data, 3)

    assert chip.run(main, lambda value: value < 0) == (-7, 4)
    with pytest.raises(ZeroDivisionError):
        chip.run(main, lambda value: value / 0)


def test_a_fault_names_the_python_line_and_cannot_be_swallowed():
    lines = []

    async def body(shave):
        local = shave.alloc(8)
        try:
            lines.append(next_line())
            shave.load(local, 6)
        except corefield.Fault:
            await shave.pause()

    with pytest.raises(corefield.Fault, match="SHAVE 0, cycle") as caught:
        on_a_shave(body)
    assert caught.value.kind == caught.value.record.findings[0].kind == "out-of-bounds"
    assert f"at {lines[0]}" in str(caught.value)
    assert "body" in [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)]


def test_a_deadlock_lists_where_each_task_waits():
    lines = []

    async def main(leon):
        lines.append(next_line())
        await leon.receive(leon.mailbox())

    with pytest.raises(corefield.Deadlock) as caught:
        Myriad().run(main)
    assert f"LEON 0 waits at {lines[0]} for a message" in str(caught.value)


def test_an_exception_ends_the_run_and_leaves_the_chip_usable():
    chip, cleaned = Myriad(), []

    async def waiter(shave):
        try:
            await shave.pause(10**6)
        finally:
            cleaned.append(shave.index)
            shave.constant(0)

    async def main(leon):
        leon.spawn(1, waiter)
        await leon.join(leon.spawn(0, lambda shave: 1 / 0))

    with pytest.raises(ZeroDivisionError):
        chip.run(main)
    assert cleaned == [1] and on_a_shave(lambda shave: 5, chip=chip) == 5


async def wait_twice(shave, chip, data):
    ticket = shave.start(data, shave.alloc(4))
    await shave.wait(ticket)
    await shave.wait(ticket)


async def await_asyncio(shave, chip, data):
    await asyncio.sleep(0)


@pytest.mark.parametrize(
    "misuse, error",
    [
        (wait_twice, ValueError),
        (await_asyncio, TypeError),
        (lambda shave, chip, data: shave.load(data, 1), corefield.Fault),
        (lambda shave, chip, data: shave.alloc(10**6), corefield.Fault),
        (lambda shave, chip, data: shave.load(shave.alloc(2, np.float64), 0), TypeError),
        (lambda shave, chip, data: shave.constant(1, np.int32) / 2, TypeError),
        (lambda shave, chip, data: shave.constant(1) + shave.constant(1, np.int32), TypeError),
        (lambda shave, chip, data: shave.constant(1).broadcast(4), IndexError),
        (lambda shave, chip, data: shave.start(data, shave.alloc(4, np.int32)), TypeError),
        (lambda shave, chip, data: shave.start(Myriad().zeros(4), data), ValueError),
        (lambda shave, chip, data: data.numpy(), RuntimeError),
        (lambda shave, chip, data: chip.run(print), RuntimeError),
        (lambda shave, chip, data: Myriad().run(print), RuntimeError),
    ],
)
def test_misuse_raises_a_fitting_exception(misuse, error):
    chip = Myriad()
    with pytest.raises(error):
        on_a_shave(misuse, chip, chip.zeros(4), chip=chip)


def test_nothing_of_a_run_can_be_used_after_it():
    chip = Myriad()
    with pytest.raises(RuntimeError, match="own task"):
        on_a_shave(lambda shave: shave.constant(1), chip=chip) + 1
    mutex = chip.run(lambda leon: leon.mutex())
    with pytest.raises(ValueError, match="earlier run"):
        chip.run(lambda leon: leon.lock(mutex))


def test_a_run_works_inside_an_event_loop():
    async def cell():
        return on_a_shave(lambda shave: shave.now())

    assert asyncio.run(cell()) > 0


def test_the_checker_and_the_profiler_name_python_lines():
    chip, lines = Myriad(check=True, profile=True), []
    shared = chip.cmx(0, 4)

    def racer(shave):
        for _ in range(500):  # Lines are sampled.
            lines.append(next_line())
            shave.store(shared, 0, shave.constant(shave.index + 1).sqrt())

    with pytest.raises(corefield.CheckError) as caught:
        chip.run(lambda leon: [leon.spawn(index, racer) for index in range(2)])
    assert caught.value.kind == "race" and os.path.basename(lines[0]) in str(caught.value)
    table = chip.record().frame("profile.lines")
    assert lines[0] in [f"{row.file}:{row.line}" for row in table.itertuples()]
