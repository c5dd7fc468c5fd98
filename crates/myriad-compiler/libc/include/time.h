/* newlib's time.h, with those of POSIX's calls that it declares only for an operating system. */
#include_next <time.h>

#if __POSIX_VISIBLE >= 199309 && !defined(CLOCK_MONOTONIC)
#define CLOCK_PROCESS_CPUTIME_ID ((clockid_t)2)
#define CLOCK_MONOTONIC ((clockid_t)4)

int clock_gettime(clockid_t, struct timespec *);
int nanosleep(const struct timespec *, struct timespec *);
#endif
