"""OpenCL C kernels: their arguments, their copies and their faults."""

import re

import corefield
import numpy as np
import pytest
from corefield.myriad import Kernel


@pytest.fixture
def kernel(tmp_path):
    def compile(source, name=None):
        (tmp_path / "k.cl").write_text(source)
        return Kernel(tmp_path / "k.cl", name)

    return compile


def test_the_example_matches_numpy_on_both_engines_and_on_the_command_line(
    repository, tmp_path, command_record
):
    path = repository / "examples/myriad/normalise.cl"
    rows = np.random.default_rng(0).standard_normal((30, 128)).astype(np.float16)
    expected = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    np.save(tmp_path / "rows.npy", rows)
    words = (
        "--global",
        "480",
        "--local",
        "16",
        "--arg",
        "scaled=zeros:30,128",
        "-o",
        tmp_path / "out",
    )
    stored = command_record("opencl", path, "--arg", f"rows={tmp_path}/rows.npy", *words)
    assert [it.name for it in (tmp_path / "out").iterdir()] == ["scaled.npy"]
    assert (stored["opencl"]["groups"], stored["opencl"]["shaves"]) == ([30, 1, 1], 12)
    for options in {"engine": "jit"}, {"engine": "interp"}, {"check": True, "profile": True}:
        scaled = np.zeros_like(rows)
        done = Kernel(path).run({"rows": rows, "scaled": scaled}, 480, 16, **options)
        np.testing.assert_allclose(scaled, expected, rtol=2**-10, atol=2**-24)
        np.testing.assert_array_equal(scaled, np.load(tmp_path / "out/scaled.npy"))
        assert done.record.cycles == stored["cycles"]


def test_every_item_knows_its_position(kernel):
    where = kernel("""kernel void where(global uint *out, uint axis) {
        uint at = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0);
        vstore8((uint8)(get_global_id(axis), get_local_id(axis), get_group_id(axis), get_local_size(axis),
                        get_num_groups(axis), get_global_size(axis), get_work_dim(), get_global_offset(axis)),
                at + get_global_id(0), out);
    }""")
    sizes, local = (6, 10, 9, 1), (3, 2, 3, 1)
    for axis, (size, width) in enumerate(zip(sizes, local)):
        out, ids = np.zeros((9, 10, 6, 8), np.uint32), np.indices(sizes[::-1])[3 - axis][0]
        where.run([out, axis], sizes[:3], local[:3], shaves=7)
        columns = ids, ids % width, ids // width, width, size // width, size, 3, 0
        np.testing.assert_array_equal(out, np.stack(np.broadcast_arrays(*columns), -1))


def test_each_item_and_each_group_takes_time(kernel):
    count = kernel("kernel void count(local int *own) { own[get_local_id(0)] = 1; }")
    shapes = (100, 100, 1), (300, 300, 1), (1200, 100, 1), (1200, 100, 12)
    few, more, serial, shared = (count.run([1200], *it[:2], shaves=it[2]).record for it in shapes)
    assert more.cycles - few.cycles >= 200 and serial.cycles - few.cycles >= 1100
    assert [it["busy_cycles"] > 0 for it in shared["myriad"]["shaves"]] == [True] * 12


def test_arguments_of_every_kind(kernel):
    mixed = kernel("""typedef struct { int count; float weight; } Pair;
    constant short table[] = {5, 6, 7};
    kernel void mixed(global float *out, global const float *in, char a, ulong b, half c, float3 d,
                      int8 e, long2 f, constant uchar *g, Pair h, global Pair *i, local int *j) {
        j[1] = table[g[0]];
        float all[] = {in[11], a, b >> 40, c, d.z, e.s7, f.y, j[1], h.weight, i[1].count};
        for (int at = 0; at < 10; at++) out[at] = all[at];
        i[0] = h;
    }""")
    pairs = np.array([(1, 0.5), (9, 2.5)], [("count", "i4"), ("weight", "f4")])
    out = np.arange(24, dtype=">f4")[::2]
    numbers = [-3, 2**63, np.float16(1.5), (1, 2, 3.25), np.arange(8) * 2, -7]
    mixed.run([out, out, *numbers, np.uint8([2]), pairs[1].copy(), pairs, 8], 1, check=True)
    assert [*out] == [22, -3, 2**23, 1.5, 3.25, 14, -7, 7, 2.5, 9, 20, 22]
    assert pairs[0] == pairs[1]


def test_the_asynchronous_copies_move_what_numpy_slices(kernel):
    copies = kernel("""kernel void copies(global const short *in, global short *out) {
        local short a[4], b[6], c[12], d[4];
        event_t events[2];
        events[0] = async_work_group_strided_copy(a, in + 1, 4, 7, 0);
        async_work_group_copy_2D2D(b, in + 8, 3, 2, 4, 0, events[0]);
        events[1] = async_work_group_copy_3D3D(c, in + 2, 2, 2, 5, 0, 3, 21, 0, 0);
        wait_group_events(2, events);
        d[3 - get_local_id(0)] = a[get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        event_t all = async_work_group_strided_copy(out + 18, d, 4, 2, 0);
        async_work_group_copy(out, b, 6, all);
        async_work_group_copy(out + 6, c, 12, all);
        wait_group_events(1, &all);
    }""")
    cube, out = np.arange(105, dtype=np.int16).reshape(3, 5, 7), np.zeros(25, np.int16)
    record = copies.run([cube, out], 4, 4, check=True).record
    assert [*out[:18]] == [*cube[0, 1:3, 1:4].ravel(), *cube[:, :2, 2:4].ravel()]
    assert [*out[18::2]] == [*cube[0, 3::-1, 1]]
    assert record["myriad"]["dma_bytes"] == 2 * 2 * 22


def test_companions_and_the_guides_dma_calls(kernel):
    parameters = "(global const int *in, global int *out, local int *tile)"
    twice = kernel(f"""kernel void __dma_preload_twice{parameters} {{
        WorkGroupDmaCreate3DTransaction(in + 2 * get_group_id(0), tile, 8, 8, 24, 8, 2, 96, 24, 24, 0);
    }}
    kernel void twice{parameters} {{
        int own[2], item = get_local_id(0);
        item_dma_event_t event = WorkItemDmaCreateTransaction(in + item, own, sizeof own, 0);
        WaitWorkItemDmaEvents(1, &event);
        tile[item] = 2 * tile[item] + own[1];
    }}
    kernel void __dma_postwrite_twice{parameters} {{
        WorkGroupDmaCreateStrideTransaction(tile, out + 2 * get_group_id(0), 8, 8, 8, 24, 48, 0);
    }}""")
    cube, out = np.arange(48, dtype=np.int32).reshape(2, 4, 6), np.zeros((2, 3, 6), np.int32)
    twice.run([cube, out, 48], 36, 12, shaves=2, check=True)
    np.testing.assert_array_equal(
        out, 2 * cube[:, :3] + np.tile(np.arange(1, 13).reshape(2, 3, 2), 3)
    )


@pytest.mark.parametrize("inlining", ["always_inline", "noinline"])
def test_a_barrier_shows_what_other_items_stored_through_restrict(kernel, inlining):
    share = kernel(f"""__attribute__(({inlining})) static void meet(void) {{ barrier(CLK_LOCAL_MEM_FENCE); }}
    kernel void share(global int *restrict out, local int *restrict own) {{
        local int flag;
        int item = get_local_id(0);
        flag = 0; own[item] = item;
        meet();
        int before = own[2];
        meet();
        if (item == 1) own[2] = 40, flag = 100;
        meet();
        out[item] = before + own[2] + flag;
    }}""")
    out = np.zeros(4, np.int32)
    share.run([out, 16], 4, 4)
    assert [*out] == [142] * 4


def test_atomics_lose_no_update(kernel):
    histogram = kernel("""kernel void histogram(global const uchar *in, global int *bins) {
        local int most, own[4];
        if (get_local_id(0) < 4) own[get_local_id(0)] = most = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_inc(&own[in[get_global_id(0)] % 4]);
        atomic_max(&most, (int)in[get_global_id(0)]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) < 4) atom_add(&bins[get_local_id(0)], own[get_local_id(0)]);
        atomic_max(&bins[4], most);
        atomic_sub(&bins[5], atomic_cmpxchg(&bins[6], 0, 1) == 0);
    }""")
    data, bins = np.random.default_rng(1).integers(0, 200, 480, np.uint8), np.zeros(7, np.int32)
    histogram.run([data, bins], 480, 8, check=True)
    assert [*bins] == [*np.bincount(data % 4), data.max(), -1, 1]


def test_printf_takes_vectors(kernel):
    show = kernel(r"""kernel void show(float x, half y) {
        printf("%s %d%% %5.1f %g [%v3hlg] [%v2hhd] %#lx\n", "at", -4, x, y, (float3)(x, 1, 2), (char2)(-1, 2), 1UL << 40);
    }""")
    assert show.run([2.25, 0.5], 1).output == "at -4%   2.2 0.5 [2.25,1,2] [-1,2] 0x10000000000\n"


@pytest.mark.parametrize(
    ("statement", "kind", "cause"),
    [
        ("out[item + 1] = 1", "bad-access", "out"),
        ("out[item] = in[item + 1]", "bad-access", "in"),
        ("out[item] = in[item - 1]", "bad-access", "in"),
        ("async_work_group_copy(own, in, 6, 0)", "dma-out-of-bounds", "in"),
        ("if (item < 2) barrier(CLK_LOCAL_MEM_FENCE); out[item] = 1", "trap", "must all reach"),
        ("async_work_group_copy(own + item, in, 1, 0)", "trap", "same arguments"),
        ("out[item] = 7 / in[item]", "division-by-zero", "zero"),
    ],
)
def test_a_mistake_is_a_fault_with_its_line(kernel, statement, kind, cause):
    faulty = kernel(f"""kernel void faulty(global const int *in, global int *out) {{
        local int own[8]; int item = get_local_id(0); out[item] = 5;
        {statement};
    }}""")
    out = np.zeros(5, np.int32)
    with pytest.raises(corefield.Fault, match=rf"(?s){cause}.*k\.cl:3") as caught:
        faulty.run([out.copy(), out], 5, 5)
    assert caught.value.kind == kind and not out.any()


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("out[0] = get_group_id(0)", "race"),
        ("async_work_group_copy(own, out, 1, 0); own[0] = 1", "race"),
        ("out[get_group_id(0)] = own[out[get_group_id(0)]]", "uninitialised"),
    ],
)
def test_the_checker_finds_mistakes(kernel, statement, kind):
    faulty = kernel(f"kernel void faulty(global int *out, local int *own) {{\n{statement}; }}")
    with pytest.raises(corefield.CheckError, match=r"k\.cl:2") as caught:
        faulty.run([np.zeros(2, np.int32), 8], 2, 1, check=True)
    assert caught.value.kind == kind


def test_wrong_arguments_and_sizes_are_refused(kernel):
    add = kernel("""kernel void add(global half *x, uchar n, local int *own) {
        int kept[64]; kept[n] = n; barrier(CLK_LOCAL_MEM_FENCE); x[get_global_id(0)] += kept[n % 64]; }""")
    x = np.zeros(512, np.float16)
    for arguments, sizes, error, message in [
        (
            [x, 1],
            [4],
            TypeError,
            "`add(half* x, uchar n, local int* own)` takes 3 arguments, not 2",
        ),
        ({"x": x, "m": 1, "own": 4}, [4], TypeError, "has no parameter 'm'"),
        ([[0.0], 1, 4], [4], TypeError, "`x` needs a NumPy array, not list"),
        ([x, "1", 4], [4], TypeError, "`n` cannot be str"),
        (
            [np.zeros(4), 1, 4],
            [4],
            ValueError,
            "needs an array of float16, not an array of float64",
        ),
        ([x, 256, 4], [4], ValueError, "`uchar n` needs a number that fits uint8, not 256"),
        ([x, 1.5, 4], [4], ValueError, "not 1.5"),
        ([x, 1, 0], [4], ValueError, "needs its size in bytes"),
        ([x, 1, 102400], [4], ValueError, "needs 102400 bytes of local memory"),
        ([x, 1, 4], [512, 512], ValueError, "each of its 512 items keeps 256 private bytes"),
        ([x, 1, 4], [6, 4], ValueError, "is not a multiple of the local size"),
        ([x, 1, 4], [(2, 2), 2], ValueError, "differ in their dimensions"),
        ([x, 1, 4], [0], ValueError, "numbers from 1"),
        ([np.broadcast_to(x, (2, 512)), 1, 4], [4], ValueError, "that array is read-only"),
    ]:
        with pytest.raises(error, match=re.escape(message)):
            add.run(arguments, *sizes)
    assert not x.any()


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("kernel void a() {} kernel void b() {}", None, "name one of them: a, b"),
        ("kernel void blur() {}", "blue", "did you mean `blur`"),
        ("void f() {}", None, "it has no kernel"),
        (
            "kernel void a() {} kernel void __dma_preload_a(int x) {}",
            None,
            "must have the parameters",
        ),
        ("kernel void a(global int *x) {\n*x = read_imagei(1); }", None, "k.cl:2"),
        ("kernel void a(global double *x) { *x = 1; }", None, "cl_khr_fp64"),
        (
            "void f(int n) { if (n) { f(n - 1); barrier(1); f(n - 2); } } kernel void a(int n) { f(n); }",
            None,
            "recursive",
        ),
    ],
)
def test_a_kernel_that_cannot_be_built_is_refused(kernel, source, name, message):
    with pytest.raises(corefield.ProgramError, match=re.escape(message)):
        kernel(source, name)
