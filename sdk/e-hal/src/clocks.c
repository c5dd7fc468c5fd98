/* These stand in front of the C library's clocks. Each goes on from its real reading at e_init, at
   the pace of simulated time. The processor clocks stand still while the program sleeps. */

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timeb.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

#define CLOCKS (CLOCK_TAI + 1)

/* A program that only watches a clock lets the board catch up this often. The interval grows with
   the wait, unless the program may be looking at running cores through a pointer. */
#define MIN_CATCH_UP_NANOSECONDS 10000
#define MAX_CATCH_UP_NANOSECONDS 1000000

/* The processor time that one call may take by itself, and the least computing worth a note. */
#define CALL_OVERHEAD_NANOSECONDS 200000
#define MIN_NOTED_NANOSECONDS 5000000

static bool has_started;
static int64_t origins[CLOCKS];
/* The time on the clocks since their origins is the sum of the stretches on and off a board. */
static int64_t earlier_stretches, stretch_start, slept;

/* The host's time after its last tick, and since when it has done nothing but tick. */
static uint64_t last_tick, ticking_since;
static int64_t last_real_catch_up;

/* Since the program last read a clock. */
static int64_t own_computing, last_reading = -1;

int64_t corefield_real_clock(int clock)
{
    struct timespec now = {0};
    syscall(SYS_clock_gettime, clock, &now);
    return (int64_t)now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

static int64_t elapsed(void)
{
    bool is_on_board = corefield_is_connected();
    int64_t now = is_on_board ? (int64_t)corefield_time : corefield_real_clock(CLOCK_MONOTONIC);
    return earlier_stretches + now - stretch_start;
}

void corefield_start_clocks(void)
{
    int saved_errno = errno;
    if (has_started)
        earlier_stretches += corefield_real_clock(CLOCK_MONOTONIC) - stretch_start;
    /* Whole milliseconds, so that intervals round alike in every run. */
    for (int clock = 0; clock < CLOCKS && !has_started; clock++)
        origins[clock] = (corefield_real_clock(clock) / 1000000 + 1) * 1000000;
    stretch_start = corefield_time;
    has_started = true;
    errno = saved_errno;
}

void corefield_release_clocks(void)
{
    earlier_stretches = elapsed();
    stretch_start = corefield_real_clock(CLOCK_MONOTONIC);
}

static bool is_simulated(int clock)
{
    return has_started && (unsigned)clock < CLOCKS;
}

int64_t corefield_clock(int clock)
{
    if (!is_simulated(clock))
        return corefield_real_clock(clock);
    bool is_processor = clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
    return origins[clock] + elapsed() - (is_processor ? slept : 0);
}

void corefield_note_sleep(uint64_t nanoseconds)
{
    slept += nanoseconds;
}

void corefield_note_processor_time(int64_t nanoseconds, bool has_waited)
{
    static int64_t before;
    if (!has_waited && nanoseconds - before > CALL_OVERHEAD_NANOSECONDS)
        own_computing += nanoseconds - before;
    before = nanoseconds;
}

static bool should_catch_up(void)
{
    /* The cores run on by themselves beside threads, so the board's time may be the later. */
    if (corefield_is_concurrent() || corefield_state & HAS_RUN_FREELY) {
        int64_t now = corefield_real_clock(CLOCK_MONOTONIC);
        if (now - last_real_catch_up > 10 * MIN_CATCH_UP_NANOSECONDS) {
            last_real_catch_up = now;
            return true;
        }
    }
    uint64_t interval = (corefield_time - ticking_since) / 8;
    if (interval < MIN_CATCH_UP_NANOSECONDS || corefield_state & IS_WATCHED_BY_POINTER)
        interval = MIN_CATCH_UP_NANOSECONDS;
    else if (interval > MAX_CATCH_UP_NANOSECONDS)
        interval = MAX_CATCH_UP_NANOSECONDS;
    return corefield_time >= corefield_board_time + interval;
}

void corefield_tick(void)
{
    corefield_lock();
    if (corefield_is_connected()) {
        int saved_errno = errno;
        ticking_since = corefield_time == last_tick ? ticking_since : corefield_time;
        corefield_time += corefield_board.call_nanoseconds;
        if (should_catch_up())
            corefield_pass(0);
        last_tick = corefield_time;
        errno = saved_errno;
    }
    corefield_unlock();
}

/* Says once that the interval since the last reading lacks most of what the program did in it. */
static void look_at_interval(void)
{
    static bool has_noted;
    static int64_t last_look;
    /* The processor clock is slow to read, and a short interval cannot hold enough computing. */
    int64_t real = corefield_real_clock(CLOCK_MONOTONIC);
    if (real - last_look > CALL_OVERHEAD_NANOSECONDS) {
        int64_t computed = own_computing, used = corefield_real_clock(CLOCK_PROCESS_CPUTIME_ID);
        corefield_note_processor_time(used, false);
        own_computing = computed + (own_computing - computed < real - last_look
                                        ? own_computing - computed
                                        : real - last_look);
    }
    last_look = real;
    /* Beside cores that run freely, processor time may have gone on waiting for them. */
    int64_t interval = elapsed() - last_reading;
    int64_t doubt = corefield_state & HAS_RUN_FREELY ? 1000 : 1;
    if (last_reading >= 0 && own_computing > MIN_NOTED_NANOSECONDS &&
        own_computing / doubt > interval && !has_noted) {
        has_noted = true;
        dprintf(STDERR_FILENO,
                "note: the host timed an interval that was mostly its own computing, which is not "
                "simulated: its clock showed %.3f ms, and left out %.0f ms on this machine\n",
                interval * 1e-6, own_computing * 1e-6);
    }
    own_computing = 0;
    last_reading = elapsed();
}

/* The program reads a clock. */
static int64_t take_reading(int clock)
{
    corefield_lock();
    corefield_tick();
    if (corefield_is_connected())
        look_at_interval();
    int64_t reading = corefield_clock(clock);
    corefield_unlock();
    return reading;
}

PUBLIC int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!is_simulated(clock))
        return syscall(SYS_clock_gettime, clock, time);
    int64_t now = take_reading(clock);
    *time = (struct timespec){now / NANOSECONDS_PER_SECOND, now % NANOSECONDS_PER_SECOND};
    return 0;
}

static struct timeval to_timeval(int64_t nanoseconds)
{
    return (struct timeval){nanoseconds / NANOSECONDS_PER_SECOND, nanoseconds / 1000 % 1000000};
}

/* The C library's header says that `time` is never null, but the system allows it. */
PUBLIC int corefield_gettimeofday(struct timeval *time, void *zone) __asm__("gettimeofday");
int corefield_gettimeofday(struct timeval *time, void *zone)
{
    if (time != NULL)
        *time = to_timeval(take_reading(CLOCK_REALTIME));
    if (zone != NULL)
        *(struct timezone *)zone = (struct timezone){0};
    return 0;
}

PUBLIC time_t time(time_t *copy)
{
    /* Most programs read this one only for a date or a seed, so it ends no interval. */
    corefield_lock();
    corefield_tick();
    time_t now = corefield_clock(CLOCK_REALTIME) / NANOSECONDS_PER_SECOND;
    corefield_unlock();
    return copy != NULL ? *copy = now : now;
}

PUBLIC int timespec_get(struct timespec *time, int base)
{
    return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, time) == 0 ? base : 0;
}

PUBLIC int ftime(struct timeb *time)
{
    struct timeval now = to_timeval(take_reading(CLOCK_REALTIME));
    *time = (struct timeb){now.tv_sec, now.tv_usec / 1000};
    return 0;
}

PUBLIC clock_t clock(void)
{
    return take_reading(CLOCK_PROCESS_CPUTIME_ID) / (NANOSECONDS_PER_SECOND / CLOCKS_PER_SEC);
}

PUBLIC clock_t times(struct tms *times)
{
    int64_t tick = NANOSECONDS_PER_SECOND / sysconf(_SC_CLK_TCK);
    syscall(SYS_times, times);
    times->tms_utime = take_reading(CLOCK_PROCESS_CPUTIME_ID) / tick;
    times->tms_stime = 0;
    return corefield_clock(CLOCK_MONOTONIC) / tick;
}

PUBLIC int getrusage(__rusage_who_t who, struct rusage *usage)
{
    int result = syscall(SYS_getrusage, who, usage);
    if (result == 0 && who != RUSAGE_CHILDREN) {
        usage->ru_utime = to_timeval(take_reading(CLOCK_PROCESS_CPUTIME_ID));
        usage->ru_stime = (struct timeval){0};
    }
    return result;
}

PUBLIC int sched_yield(void)
{
    corefield_tick();
    return syscall(SYS_sched_yield);
}

#if __SIZEOF_POINTER__ == 4
/* What a 32-bit program calls if its time_t has 64 bits, as is the default on recent systems. */

PUBLIC int __clock_gettime64(clockid_t clock, int64_t time[2])
{
    int64_t now = take_reading(clock);
    time[0] = now / NANOSECONDS_PER_SECOND, time[1] = now % NANOSECONDS_PER_SECOND;
    return 0;
}

PUBLIC int __gettimeofday64(int64_t time[2], void *zone)
{
    if (time != NULL && __clock_gettime64(CLOCK_REALTIME, time) == 0)
        time[1] /= 1000;
    return corefield_gettimeofday(NULL, zone);
}

PUBLIC int64_t __time64(int64_t *copy)
{
    int64_t now = (uint32_t)time(NULL);
    return copy != NULL ? *copy = now : now;
}
#endif
