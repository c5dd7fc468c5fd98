/* These stand in front of the C library's sleeps and waits. Once the program has joined a board, a
   sleep lasts for that much simulated time, however long or short that takes. */

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

/* Linux wakes a sleeper up to this much late, in order to batch its timers, and on an idle board
   it always does. */
#define TIMER_SLACK_NANOSECONDS 50000

/* Nobody sleeps for a year in order to wait for the cores. */
#define MAX_SECONDS (365 * 86400)

static int64_t to_nanoseconds(const struct timespec *time)
{
    return (int64_t)time->tv_sec * NANOSECONDS_PER_SECOND + time->tv_nsec;
}

static struct timespec to_timespec(int64_t nanoseconds)
{
    nanoseconds = nanoseconds < 0 ? 0 : nanoseconds;
    return (struct timespec){nanoseconds / NANOSECONDS_PER_SECOND,
                             nanoseconds % NANOSECONDS_PER_SECOND};
}

static bool is_valid(const struct timespec *time)
{
    return time->tv_sec >= 0 && (unsigned long)time->tv_nsec < NANOSECONDS_PER_SECOND;
}

/* Returns 0 or a value for errno. */
static int sleep_for_real(clockid_t clock, int flags, const struct timespec *time,
                          struct timespec *remaining)
{
    return syscall(SYS_clock_nanosleep, clock, flags, time, remaining) == 0 ? 0 : errno;
}

/* Sleeps until the program's monotonic clock reads `end`. Says whether the sleep is then over, or
   must last as long by the wall clock too. */
static bool sleep_until(int64_t end)
{
    corefield_lock();
    int64_t start = corefield_clock(CLOCK_MONOTONIC);
    struct timespec length = to_timespec(end - start);
    length = to_timespec(to_nanoseconds(&length) + TIMER_SLACK_NANOSECONDS);
    struct call call = {.request = {SLEEP, .arguments = {length.tv_sec, length.tv_nsec}}};
    bool is_over = corefield_is_connected() && corefield_call(&call) &&
                   !(call.reply.flags & SLEEP_FOR_REAL);
    corefield_note_sleep(corefield_clock(CLOCK_MONOTONIC) - start);
    corefield_unlock();
    return is_over;
}

PUBLIC int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *remaining)
{
    if (!is_valid(time) || time->tv_sec > INT32_MAX - 1)
        return sleep_for_real(clock, flags, time, remaining);
    int64_t length = to_nanoseconds(time) - (flags & TIMER_ABSTIME ? corefield_clock(clock) : 0);
    int64_t real_end = corefield_real_clock(CLOCK_MONOTONIC) + length;
    if (length / NANOSECONDS_PER_SECOND <= MAX_SECONDS &&
        sleep_until(corefield_clock(CLOCK_MONOTONIC) + length))
        return 0;
    struct timespec rest = to_timespec(real_end - corefield_real_clock(CLOCK_MONOTONIC));
    return sleep_for_real(CLOCK_MONOTONIC, 0, &rest, flags & TIMER_ABSTIME ? NULL : remaining);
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

/* Makes the system call ppoll or pselect6, whose other arguments are in `words`. Files are real, so
   the wait for them is. If it times out, as much simulated time passes. */
static int await_files(long number, const long words[4], struct timespec *limit,
                       const sigset_t *mask)
{
    bool has_files = words[number == SYS_ppoll] != 0;
    bool is_timed = limit != NULL && is_valid(limit) && to_nanoseconds(limit) > 0;
    if (is_timed && !has_files && mask == NULL) {
        int result = nanosleep(limit, limit);
        *limit = result == 0 ? (struct timespec){0} : *limit;
        return result;
    }
    int64_t end = is_timed ? corefield_clock(CLOCK_MONOTONIC) + to_nanoseconds(limit) : 0;
    long mask_and_size[] = {(long)mask, _NSIG / 8};
    pthread_testcancel();
    int result = number == SYS_ppoll
                     ? syscall(number, words[0], words[1], limit, mask, mask_and_size[1])
                     : syscall(number, words[0], words[1], words[2], words[3], limit, mask_and_size);
    if (result == 0 && is_timed)
        sleep_until(end);
    else
        corefield_tick();
    return result;
}

PUBLIC int ppoll(struct pollfd *files, nfds_t count, const struct timespec *limit,
                 const sigset_t *mask)
{
    struct timespec copy = limit != NULL ? *limit : (struct timespec){0};
    return await_files(SYS_ppoll, (long[4]){(long)files, count}, limit ? &copy : NULL, mask);
}

PUBLIC int poll(struct pollfd *files, nfds_t count, int milliseconds)
{
    struct timespec limit = to_timespec(milliseconds * 1000000LL);
    return await_files(SYS_ppoll, (long[4]){(long)files, count}, milliseconds < 0 ? NULL : &limit,
                       NULL);
}

PUBLIC int pselect(int count, fd_set *reads, fd_set *writes, fd_set *errors,
                   const struct timespec *limit, const sigset_t *mask)
{
    struct timespec copy = limit != NULL ? *limit : (struct timespec){0};
    long words[] = {reads || writes || errors ? count : 0, (long)reads, (long)writes, (long)errors};
    return await_files(SYS_pselect6, words, limit ? &copy : NULL, mask);
}

PUBLIC int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *limit)
{
    long words[] = {reads || writes || errors ? count : 0, (long)reads, (long)writes, (long)errors};
    if (limit == NULL)
        return await_files(SYS_pselect6, words, NULL, NULL);
    struct timespec rest = {limit->tv_sec + limit->tv_usec / 1000000, limit->tv_usec % 1000000 * 1000};
    int result = await_files(SYS_pselect6, words, &rest, NULL);
    *limit = (struct timeval){rest.tv_sec, rest.tv_nsec / 1000};
    return result;
}

#if __SIZEOF_POINTER__ == 4
/* What a 32-bit program calls if its time_t has 64 bits. */
PUBLIC int __nanosleep64(const int64_t length[2], int64_t remaining[2])
{
    struct timespec rest = {length[0] > INT32_MAX ? INT32_MAX : length[0], length[1]};
    int result = nanosleep(&rest, &rest);
    if (result != 0 && remaining != NULL)
        remaining[0] = rest.tv_sec, remaining[1] = rest.tv_nsec;
    return result;
}
#endif

#ifdef COREFIELD_SHARED
/* Threads wait for each other until a reading of a simulated clock, which the kernel would take for
   one of its own. A static program has no way to reach the functions behind these. */

static void *function_behind(const char *name)
{
    /* Asked for no version, an older loader gives the condition variables of 2002. */
    void *function = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    return function != NULL ? function : dlsym(RTLD_NEXT, name);
}

#define TIMED_WAIT(name, parameters, clock, ...) \
    PUBLIC int name parameters \
    { \
        static __typeof__(name) *behind; \
        behind = behind != NULL ? behind : function_behind(#name); \
        int64_t length = is_valid(time) && time->tv_sec < INT32_MAX \
                             ? to_nanoseconds(time) - corefield_clock(clock) : INT64_MAX; \
        if (length > (int64_t)MAX_SECONDS * NANOSECONDS_PER_SECOND) \
            return behind(__VA_ARGS__, time); \
        int64_t end = corefield_clock(CLOCK_MONOTONIC) + length; \
        struct timespec real = to_timespec(corefield_real_clock(clock) + length); \
        int result = behind(__VA_ARGS__, &real); \
        if ((result < 0 ? errno : result) == ETIMEDOUT) \
            sleep_until(end); \
        return result; \
    }

/* A condition variable does not tell its clock. The two that it may have are decades apart. */
static clockid_t nearer_clock(const struct timespec *time)
{
    int64_t middle = corefield_clock(CLOCK_REALTIME) / 2 / NANOSECONDS_PER_SECOND;
    return time->tv_sec > middle ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

TIMED_WAIT(sem_timedwait, (sem_t *semaphore, const struct timespec *time), CLOCK_REALTIME, semaphore)
TIMED_WAIT(pthread_mutex_timedlock, (pthread_mutex_t *mutex, const struct timespec *time),
           CLOCK_REALTIME, mutex)
TIMED_WAIT(pthread_cond_timedwait,
           (pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *time),
           nearer_clock(time), condition, mutex)
TIMED_WAIT(pthread_cond_clockwait,
           (pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
            const struct timespec *time),
           clock, condition, mutex, clock)
#endif
