/* The LEON hands each task to an idle SHAVE as soon as the task's inputs are final.
 *
 * Each tile is a chain: its updates, in order, and then the triangular task that finishes it. So the
 * answer does not depend on the schedule. A solve treats the vector as one more row of tiles, below a
 * factor that is finished. */
#include "solver.h"

typedef struct {
    /* The updates that have been handed out, and whether it is queued, on a SHAVE or finished. */
    u8 issued, is_taken;
} Chain;

static MYRIAD_CMX Chain chains[MAX_TILES + 1][MAX_TILES];
/* The finished tiles of each row, which finish from the left. */
static MYRIAD_CMX int finished[MAX_TILES + 1];
/* The chains that have a task ready, the most urgent last. Those further left are the more urgent. */
static MYRIAD_CMX u16 queue[MAX_TILES * MAX_TILES];
static MYRIAD_CMX int queued;
/* What each SHAVE is doing, the SHAVEs that have nothing to do, and how many have been started. */
static MYRIAD_CMX Task running[REPORTS];
static MYRIAD_CMX int idle[REPORTS], idle_count, started;

/* The updates of an unfinished chain whose inputs are final. */
static int available(int row, int column) { return myriad_min(finished[row], finished[column]); }

/* Queues a chain if it can go on. */
static void examine(int row, int column) {
    Chain *chain = &chains[row][column];
    if (chain->is_taken)
        return;
    int can_finish = chain->issued == column && (row == column || finished[column] > column);
    if (!can_finish && chain->issued == available(row, column))
        return;
    chain->is_taken = 1;
    int key = column << 8 | row, at = queued++;
    for (; at > 0 && queue[at - 1] < key; at--)
        queue[at] = queue[at - 1];
    queue[at] = key;
}

/* A SHAVE is started when it is first needed, since that takes the LEON's time. */
static void hand_out(enum Pass pass) {
    int shave = idle_count ? idle[--idle_count] : started;
    if (shave == started)
        swcStartShaveCC(started++, serve, "");
    int key = queue[--queued], row = key & 255, column = key >> 8;
    Task task = {{pass, row, column, chains[row][column].issued, available(row, column)}};
    chains[row][column].issued = task.end;
    running[shave] = task;
    myriad_send(shave, task.word);
}

/* Examines the chains that may have been waiting for a task. */
static void complete(Task task) {
    int row = task.row, column = task.column, count = factor.count;
    if (task.first < task.end) {
        chains[row][column].is_taken = 0;
        examine(row, column);
        return;
    }
    finished[row]++;
    for (int later = column + 1; later <= row && later < count; later++)
        examine(row, later);
    for (int below = row + 1; below < count; below++)
        examine(below, row);
}

static int run_pass(enum Pass pass) {
    int count = factor.count, shaves = myriad_shave_count(), is_positive = 1;
    int first = pass == FACTOR ? 0 : count, last = pass == FACTOR ? count - 1 : count;
    for (int row = first; row <= last; row++) {
        finished[row] = 0;
        for (int column = 0; column <= row && column < count; column++)
            chains[row][column] = (Chain){0};
    }
    queued = 0;
    examine(first, 0);
    for (;;) {
        while (queued && is_positive && (idle_count || started < shaves))
            hand_out(pass);
        if (idle_count == started)
            return is_positive;
        u32 report = myriad_receive(REPORTS), shave = report % FAILED;
        is_positive &= report < FAILED;
        idle[idle_count++] = shave;
        complete(running[shave]);
    }
}

int run_passes(enum Pass first, enum Pass last) {
    int is_positive = 1;
    started = idle_count = 0;
    for (enum Pass pass = first; pass <= last; pass++)
        is_positive &= run_pass(pass);
    for (int shave = 0; shave < started; shave++)
        myriad_send(shave, STOP);
    for (int shave = 0; shave < started; shave++)
        swcWaitShave(shave);
    return is_positive;
}
