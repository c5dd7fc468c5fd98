"""C programs on the Myriad: the headers, and the services behind them."""

import re

import corefield
import numpy as np
import pytest
from corefield import myriad

HEADERS = "#include <myriad.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"


@pytest.fixture
def run(tmp_path):
    """Runs a program whose first line is line 1 of main.c."""

    def run(source, **keywords):
        (tmp_path / "main.c").write_text(f"{HEADERS}#line 1\n{source}")
        return myriad.run(tmp_path / "main.c", **keywords)

    return run


def test_the_example_gives_the_command_lines_record(repository, command_record):
    path = repository / "examples/myriad/squares.c"
    done = myriad.run(path, machine="myriad2")
    assert (done.status, done.output.split(",")[0]) == (0, f"the sum is {49152 // 4 * 14}")
    stored = command_record("run", path, "--machine", "myriad2")
    assert (done.record.cycles, stored["exit_status"]) == (stored["cycles"], 0)
    assert myriad.run(path, machine="myriad2", check=True).record.cycles == stored["cycles"]


@pytest.mark.parametrize("core", ["leon", "shave"])
def test_arguments_input_and_status(run, core):
    source = """int main(int count, char **words) {
        char line[20];
        printf("%d %s %s %d %s", count, words[0], words[2], myriad_shave_index(), fgets(line, 20, stdin));
        return words[count] ? 1 : 7;
    }"""
    done = run(source, args=["a", "b c"], input="typed\n", main_on=core)
    assert (done.status, done.output) == (7, f"3 main.c b c {-(core == 'leon')} typed\n")


def test_only_granted_files_can_be_used(run, tmp_path):
    source = """int main(int count, char **words) {
        FILE *file = fopen(words[1], "w+");
        if (!file) return 1;
        fputs("0123456789", file);
        fseek(file, -3, SEEK_END);
        return fgetc(file) + fclose(file);
    }"""
    (tmp_path / "open").mkdir()
    assert run(source, args=["kept.txt"], dirs=tmp_path / "open").status == ord("7")
    assert (tmp_path / "open/kept.txt").read_text() == "0123456789"
    with pytest.warns(corefield.CorefieldWarning, match=r"(?s)refused a file.*main\.c:2"):
        assert run(source, args=["../escaped.txt"], dirs=tmp_path / "open").status == 1
    assert not (tmp_path / "escaped.txt").exists()


def test_strided_and_linked_dma_moves_what_numpy_slices(run):
    source = """static u8 picture[12][20], back[64];
    static MYRIAD_LOCAL u8 tile[4][8];
    static void gather(int row, float column) {
        dmaTransactionList_t in, out;
        memset(tile, 255, sizeof tile);
        myriad_dma_strided(&in, &picture[row][(int)column], tile, 20, 5, 5, 20, 8);
        myriad_dma_link(&in, dmaCreateTransaction(dmaInitRequester(1), &out, tile, back, 32));
        dmaStartListTask(&in);
        dmaWaitTask(&out);
        SHAVE_HALT;
        back[0] = 0;
    }
    int main(void) {
        osDrvSvuHandler_t shave;
        for (int at = 0; at < 240; at++) picture[at / 20][at % 20] = at;
        OsDrvSvuOpenShave(&shave, 3, OS_MYR_PROTECTION_SEM);
        OsDrvSvuStartShaveCC(&shave, gather, "if", 2, 7.0f);
        OsDrvSvuWaitShaves(1, &shave, OS_DRV_SVU_WAIT_FOREVER, NULL);
        for (int at = 0; at < 32; at++) printf("%d ", back[at]);
    }"""
    done, expected = run(source, check=True), np.full((4, 8), 255)
    expected[:, :5] = np.arange(240).reshape(12, 20)[2:6, 7:12]
    assert [*map(int, done.output.split())] == [*expected.ravel()]
    assert done.record["myriad"]["dma_descriptors"] == 2


def test_vectors_and_intrinsics_agree_with_numpy(run):
    source = """volatile float data[] = {0, 9, -2, 4, 1.5, 7, -8, 3, 2.25};
    #define SHOW(v, n) for (int at = 0; at < n; at++) printf("%a ", (double)(v)[at]);
    int main(void) {
        float4 a = myriad_load(float4, (float *)data + 1), b = myriad_load(float4, (float *)data + 5);
        half8 h = myriad_convert(half8, myriad_shuffle(a, b, 0, 1, 2, 3, 4, 5, 6, 7));
        short8 s = myriad_convert(short8, h);
        float rest[9] = {myriad_sum(a), __builtin_shave_sau_sumx_f16_r(h), myriad_sum(s),
            __builtin_shave_sau_exp2_f16_l_r(h[3]), __builtin_shave_cmu_min_i32_rr_int(s[0], s[5])};
        myriad_store(rest + 5, myriad_sqrt(myriad_abs(b)));
        SHOW(myriad_select(a < b, a * 2, myriad_max(a, b)), 4)
        SHOW(__builtin_shave_cmu_alignvec_rri_short8(s, -s, 6), 8)
        SHOW(rest, 9)
    }"""
    a, b = np.float32([[9, -2, 4, 1.5], [7, -8, 3, 2.25]])
    s = np.r_[a, b].astype(int)
    rest = [a.sum(), a.sum() + b.sum(), s.sum(), np.float16(2**1.5), -8, *np.sqrt(abs(b))]
    expected = [*np.where(a < b, a * 2, np.maximum(a, b)), *np.r_[s, -s][3:11], *rest]
    assert [*map(float.fromhex, run(source, main_on="shave").output.split())] == expected


COUNTER = """static MYRIAD_CMX int count;
static void add(void) { LOCK; count++; UNLOCK; myriad_send(5, myriad_shave_index()); }
int main(void) {
    int sum = 0;
    for (int at = 0; at < 8; at++) swcStartShaveCC(at, add, "");
    for (int at = 0; at < 8; at++) sum += myriad_receive(5);
    for (int at = 0; at < 8; at++) swcWaitShave(at);
    return count + sum;
}"""


def test_a_mutex_orders_what_would_race(run):
    locks = "-DLOCK=myriad_lock(30) -DUNLOCK=myriad_unlock(30)"
    assert run(COUNTER, cflags=locks, check=True).status == 8 + 28
    with pytest.raises(corefield.CheckError, match=r"(?s)count.*main\.c:2"):
        run(COUNTER, cflags="-DLOCK= -DUNLOCK=", check=True)


def test_timers_and_the_second_leon(run):
    source = """static void nap(void) { DrvTimerSleepMs(2); DrvLeonRTSignalStop(); }
    int main(void) {
        tyTimeStamp timer; u64 cycles;
        swcLeonDataCacheFlush();
        OsDrvTimerStartTicksCount(&timer);
        DrvLeonRTStartup(nap);
        DrvLeonRTWaitExecution();
        OsDrvTimerGetElapsedTicks(&timer, &cycles);
        printf("%.2f %u", DrvTimerTicksToMs(cycles), (unsigned)DrvCprGetClockFreqKhz(SYS_CLK, NULL));
    }"""
    assert run(source, machine="myriad2").output == "2.00 600000"


def test_ending_before_a_shave_is_a_warning(run):
    source = 'static void work(void) {}\nint main(void) { swcStartShaveCC(2, work, ""); }'
    with pytest.warns(corefield.CorefieldWarning, match="without waiting for SHAVE 2"):
        run(source)


@pytest.mark.parametrize(
    ("statement", "kind", "cause"),
    [
        ('swcStartShaveCC(8, work, "i", 1)', "misuse", "there is no SHAVE 8"),
        ('swcStartShaveCC(0, work, "f", 1.0)', "misuse", '`work` needs the format "i", not "f"'),
        ('swcStartShaveCC(0, bytes, "")', "bad-access", "not the address of a function"),
        ('swcStartShaveCC(0, work, "i", 1); swcWaitShave(0)', "misuse", "only a LEON can wait"),
        ("DrvLeonRTStartup(work)", "misuse", "there is no LEON 1"),
        ("SHAVE_HALT", "misuse", "runs `main` cannot halt"),
        ("myriad_lock(31)", "misuse", "there is no mutex 31"),
        ("myriad_unlock(1)", "misuse", "which it does not hold"),
        ("myriad_send(64, 0)", "misuse", "there is no mailbox 64"),
        ("myriad_receive(0)", "deadlock", "mailbox"),
        ("dmaWaitTask(&task)", "misuse", "that nobody started"),
        ("myriad_dma_copy(bytes, NULL, 4)", "dma-out-of-bounds", "null pointer"),
        ("myriad_dma_link(&task, &task); dmaStartListTask(&task)", "misuse", "is a ring"),
        (
            "dmaStartListTask(myriad_dma_strided(&task, bytes, bytes, 9, 2, 9, 4, 9))",
            "misuse",
            "rows of 2",
        ),
        ("abort()", "trap", "abort"),
        ("volatile char big[1 << 24]; big[*bytes] = 1", "out-of-stack", "stack overflow"),
        ("for (;;) myriad_pause(100)", "cycle-limit", "cycles"),
    ],
)
def test_a_mistake_is_a_fault_with_its_line(run, statement, kind, cause):
    source = f"""char bytes[64]; dmaTransactionList_t task;
    void work(int other) {{ swcWaitShave(other); }} int main(void) {{ {statement}; }}"""
    with pytest.raises(corefield.Fault, match=re.escape(cause)) as caught:
        run(source, max_cycles=10**6)
    assert caught.value.kind == kind and "main.c:2" in str(caught.value)


def test_a_listing_shows_the_source_and_the_core(repository):
    path = repository / "examples/myriad/squares.c"
    text = myriad.listing(path, "add_squares")
    assert "add_squares on a SHAVE" in text and "sums += block[i] * block[i]" in text
    assert "main on the LEON" in myriad.listing(path, "main")
    assert "main on a SHAVE" in myriad.listing(path, "main@shave")
    with pytest.raises(corefield.InputError, match="did you mean `add_squares`"):
        myriad.listing(path, "add_square")
