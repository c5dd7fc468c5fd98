/* The host's clocks and waits. 600 cycles are a microsecond. */
#define _GNU_SOURCE
#include <e-trace.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <time.h>

#include "scenario.h"

static double reading(clockid_t clock)
{
    static time_t origins[16];
    struct timespec now;
    clock_gettime(clock, &now);
    origins[clock] = origins[clock] ? origins[clock] : now.tv_sec;
    return now.tv_sec - origins[clock] + now.tv_nsec * 1e-9;
}

static double seconds(struct timeval time)
{
    return time.tv_sec + time.tv_usec * 1e-6;
}

/* Every clock, in seconds. The last three count processor time. */
static void read_all(double clocks[7])
{
    struct timeval now;
    struct rusage usage;
    gettimeofday(&now, NULL);
    getrusage(RUSAGE_SELF, &usage);
    double all[] = {time(NULL), seconds(now), reading(CLOCK_REALTIME), reading(CLOCK_MONOTONIC),
                    reading(CLOCK_PROCESS_CPUTIME_ID), (double)clock() / CLOCKS_PER_SEC,
                    seconds(usage.ru_utime) + seconds(usage.ru_stime)};
    memcpy(clocks, all, sizeof all);
}

static int is_near(double value, double wanted, double margin)
{
    return value >= wanted - margin && value <= wanted + margin;
}

SCENARIO(clocks)
{
    double before[7], polled[7], slept[7];
    start(WAIT_CYCLES, 600 * 50000);
    read_all(before);
    while (result() == 0)
        continue;
    read_all(polled);
    sleep(7);
    read_all(slept);
    EXPECT(is_near(slept[0] - before[0], 7.5, 0.5));
    for (int i = 1; i < 7; i++) {
        EXPECT(is_near(polled[i] - before[i], 0.05, 1e-4));
        EXPECT(is_near(slept[i] - polled[i], i < 4 ? 7 : 0, 1e-4));
    }
}

/* A fixed number of reads takes a fixed time, however the simulator serves them. */
SCENARIO(counted_reads)
{
    start(WAIT_CYCLES, 600 * 100000);
    result();
    double before = reading(CLOCK_MONOTONIC);
    for (int i = 0; i < 20000; i++)
        EXPECT(result() == 0);
    EXPECT(is_near(reading(CLOCK_MONOTONIC) - before, 0.02, 1e-5));
}

/* However the host waits, the core's own timer reads the same. */
SCENARIO(polling_costs_the_core_nothing)
{
    unsigned cycles[3];
    for (int way = 0; way < 3; way++) {
        start(TIME_STORES, 0);
        if (way == 0)
            usleep(10000);
        while (way == 1 ? result() == 0 : way == 2 && mapped_mailbox()->result == 0)
            ee_read_word(&chip, 0, 0, MAILBOX_ADDRESS + offsetof(struct mailbox, spare));
        cycles[way] = result();
    }
    EXPECT(cycles[0] > 600 * 1000 && cycles[1] == cycles[0] && cycles[2] == cycles[0]);
}

SCENARIO(short_sleeps)
{
    double before = reading(CLOCK_MONOTONIC);
    for (int i = 0; i < 100; i++)
        usleep(1);
    EXPECT(is_near(reading(CLOCK_MONOTONIC) - before, 100 * 51e-6, 1e-5));
}

/* Each way to wait for 2 ms lets a job of 1.5 ms finish. */
SCENARIO(other_waits)
{
    int ends[2];
    sem_t never;
    EXPECT(pipe(ends) == 0 && sem_init(&never, 0, 0) == 0);
    for (int way = 0; way < 7; way++) {
        fd_set files;
        struct timespec end;
        FD_ZERO(&files);
        FD_SET(ends[0], &files);
        start(WAIT_CYCLES, 600 * 1500);
        double before = reading(CLOCK_MONOTONIC);
        clock_gettime(CLOCK_REALTIME, &end);
        end.tv_sec += (end.tv_nsec + 2000000) / 1000000000;
        end.tv_nsec = (end.tv_nsec + 2000000) % 1000000000;
        switch (way) {
        case 0: select(0, NULL, NULL, NULL, &(struct timeval){0, 2000}); break;
        case 1: select(ends[0] + 1, &files, NULL, NULL, &(struct timeval){0, 2000}); break;
        case 2: poll(NULL, 0, 2); break;
        case 3: poll(&(struct pollfd){ends[0], POLLIN}, 1, 2); break;
        case 4: clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL); break;
        case 5: EXPECT(sem_timedwait(&never, &end) < 0 && errno == ETIMEDOUT); break;
        case 6: while (reading(CLOCK_MONOTONIC) < before + 0.0020005) continue;
        }
        EXPECT(result() == 1 && is_near(reading(CLOCK_MONOTONIC) - before, 0.002, 1e-4));
    }
}

SCENARIO(read_after_start)
{
    start(WAIT_CYCLES, 600 * 10);
    EXPECT(result() == 1);
    start(WAIT_CYCLES, 600 * 30);
    EXPECT(result() == 0);
}

#define SEE_PULSES(wait) \
    start(PULSES, 600 * 20000); \
    for (unsigned value = 1; value <= 6; value++) \
        wait

SCENARIO(pulses_by_call) { SEE_PULSES(while (result() != value) ee_read_word(&chip, 1, 1, 0)); }
SCENARIO(pulses_by_pointer) { SEE_PULSES(while (mapped_mailbox()->result != value) continue); }
SCENARIO(pulses_by_copy)
{
    struct mailbox copy;
    SEE_PULSES(do memcpy(&copy, (void *)mapped_mailbox(), sizeof copy); while (copy.result != value));
}

/* While the host computes, the cores stand still, though it has used a pointer. */
SCENARIO(pointer_keeps_time)
{
    start(WAIT_CYCLES, 600 * 1000);
    EXPECT(mapped_mailbox()->result == 0);
    for (volatile unsigned i = 0; i < 20000000; i++)
        continue;
    usleep(900);
    EXPECT(mapped_mailbox()->result == 0);
    while (mapped_mailbox()->result == 0)
        sched_yield();
}

SCENARIO(counting_spin)
{
    volatile unsigned turns = 0;
    for (start(WAIT_CYCLES, 600 * 1000); mapped_mailbox()->result == 0;)
        turns++;
}

/* A lap this long is not followed, so the cores are left to run freely. */
SCENARIO(slow_spin)
{
    for (start(WAIT_CYCLES, 600 * 1000); mapped_mailbox()->result == 0;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

SCENARIO(own_computing)
{
    for (int round = 0; round < 2; round++) {
        reading(CLOCK_MONOTONIC);
        for (volatile unsigned i = 0; i < 100000000; i++)
            continue;
        reading(CLOCK_MONOTONIC);
    }
}

SCENARIO(trace)
{
    trace_event_t parts;
    EXPECT(trace_init() == E_OK && trace_file_open("test") == 0);
    start(TRACE, 0);
    unsigned long long event = trace_read(100);
    EXPECT(trace_event_to_struct(&parts, event) == 0 && parts.coreId == 0x808 && parts.data == 77);
    EXPECT(trace_read(10) == 0 && trace_file_write(event) == 0 && trace_file_close() == 0);
}
