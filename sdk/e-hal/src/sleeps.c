/* These stand in front of the C library's sleeps. Once the program has joined a board, a sleep
   lasts for that much simulated time, however long or short that takes. */

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

#define PUBLIC __attribute__((visibility("default")))
#define NANOSECONDS_PER_SECOND 1000000000

/* Returns 0 or a value for errno. */
static int sleep_for_real(clockid_t clock, int flags, const struct timespec *time,
                          struct timespec *remaining)
{
    return syscall(SYS_clock_nanosleep, clock, flags, time, remaining) == 0 ? 0 : errno;
}

/* `time` less the present reading of a clock, or zero. */
static struct timespec until(clockid_t clock, struct timespec time)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    bool borrows = time.tv_nsec < now.tv_nsec;
    time.tv_sec -= now.tv_sec + borrows;
    time.tv_nsec += borrows * NANOSECONDS_PER_SECOND - now.tv_nsec;
    return time.tv_sec < 0 ? (struct timespec){0} : time;
}

PUBLIC int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *remaining)
{
    bool is_valid = time->tv_sec >= 0 && (unsigned long)time->tv_nsec < NANOSECONDS_PER_SECOND;
    /* Nobody sleeps for a year in order to wait for the cores. */
    struct timespec length = flags & TIMER_ABSTIME ? until(clock, *time) : *time;
    if (!is_valid || length.tv_sec > 365 * 86400 || !corefield_is_connected())
        return sleep_for_real(clock, flags, time, remaining);

    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_nsec += length.tv_nsec;
    end.tv_sec += length.tv_sec + end.tv_nsec / NANOSECONDS_PER_SECOND;
    end.tv_nsec %= NANOSECONDS_PER_SECOND;

    struct call call = {.request = {SLEEP, .arguments = {length.tv_sec, length.tv_nsec}}};
    if (corefield_call(&call) && !(call.reply.flags & SLEEP_FOR_REAL) && !(flags & TIMER_ABSTIME))
        return 0;
    length = until(CLOCK_MONOTONIC, end);
    return sleep_for_real(CLOCK_MONOTONIC, 0, &length, flags & TIMER_ABSTIME ? NULL : remaining);
}

PUBLIC int nanosleep(const struct timespec *length, struct timespec *remaining)
{
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, length, remaining);
    if (error == 0)
        return 0;
    errno = error;
    return -1;
}

PUBLIC int usleep(useconds_t microseconds)
{
    return nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

PUBLIC unsigned sleep(unsigned seconds)
{
    struct timespec length = {.tv_sec = seconds};
    return nanosleep(&length, &length) == 0 ? 0 : length.tv_sec;
}
