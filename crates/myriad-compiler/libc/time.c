/* Clocks and pauses. Time is simulated time since the run began. */
#include <errno.h>
#include <reent.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#include "services.h"

#define LONGEST_PAUSE (1u << 30)

static unsigned long long microseconds(void) { return __myriad_cycles() * 1000 / __myriad_clock_khz(); }

int _gettimeofday_r(struct _reent *state, struct timeval *time, void *zone)
{
    unsigned long long now = microseconds();
    if (time)
        *time = (struct timeval){.tv_sec = now / 1000000, .tv_usec = now % 1000000};
    return 0;
}

_CLOCK_T_ _times_r(struct _reent *state, struct tms *times)
{
    *times = (struct tms){.tms_utime = microseconds()};
    return times->tms_utime;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    unsigned long long cycles = __myriad_cycles(), khz = __myriad_clock_khz(), hertz = 1000 * khz;
    *time = (struct timespec){.tv_sec = cycles / hertz, .tv_nsec = cycles % hertz * 1000000 / khz};
    return 0;
}

static int pause_for(unsigned long long seconds, unsigned long long nanoseconds)
{
    unsigned long long khz = __myriad_clock_khz();
    unsigned long long cycles = seconds * 1000 * khz + (nanoseconds * khz + 999999) / 1000000;
    for (; cycles > LONGEST_PAUSE; cycles -= LONGEST_PAUSE)
        __myriad_pause(LONGEST_PAUSE);
    __myriad_pause(cycles);
    return 0;
}

int nanosleep(const struct timespec *time, struct timespec *rest)
{
    if (time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < 1000000000)
        return pause_for(time->tv_sec, time->tv_nsec);
    errno = EINVAL;
    return -1;
}

int usleep(useconds_t length) { return pause_for(0, 1000ull * length); }

unsigned sleep(unsigned seconds) { return pause_for(seconds, 0); }
