/* The system calls beneath newlib. Each L_ block becomes one member of libepiphany.a. */

#include <errno.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

/* newlib's wrappers copy this plain variable into the real errno. */
#undef errno
extern int errno;

/* The eSDK's linker scripts place this section beside the C library. */
#define SYSTEM __attribute__((section("libgloss_epiphany")))

enum call {
    OPEN = 2,
    CLOSE = 3,
    READ = 4,
    WRITE = 5,
    LSEEK = 6,
    UNLINK = 7,
    FSTAT = 10,
    STAT = 15,
    GETTIMEOFDAY = 19,
    LINK = 21,
};

int __system_call(long first, long second, long third, enum call call);
int _fstat(int file, struct stat *status);
int _stat(const char *path, struct stat *status);
int _gettimeofday(struct timeval *time, void *zone);

static inline int fail(int cause)
{
    errno = cause;
    return -1;
}

#ifdef L_system_call
SYSTEM int __system_call(long first, long second, long third, enum call call)
{
    register long r0 __asm__("r0") = first;
    register long r1 __asm__("r1") = second;
    register long r2 __asm__("r2") = third;
    register long r3 __asm__("r3") = call;
    __asm__ volatile("trap 7" : "+r"(r0), "+r"(r3) : "r"(r1), "r"(r2) : "memory");
    if (r3 != 0)
        errno = r3;
    return r0;
}
#endif

#ifdef L_streams
SYSTEM int _close(int file)
{
    return __system_call(file, 0, 0, CLOSE);
}

SYSTEM int _read(int file, void *buffer, size_t size)
{
    return __system_call(file, (long)buffer, size, READ);
}

SYSTEM int _write(int file, const void *buffer, size_t size)
{
    return __system_call(file, (long)buffer, size, WRITE);
}

SYSTEM off_t _lseek(int file, off_t offset, int origin)
{
    return __system_call(file, offset, origin, LSEEK);
}
#endif

#ifdef L_status
SYSTEM int _fstat(int file, struct stat *status)
{
    *status = (struct stat){0};
    return __system_call(file, (long)status, 0, FSTAT);
}

SYSTEM int _isatty(int file)
{
    struct stat status;
    return _fstat(file, &status) == 0 && S_ISCHR(status.st_mode);
}
#endif

#ifdef L_paths
SYSTEM int _open(const char *path, int flags, int mode)
{
    return __system_call((long)path, flags, mode, OPEN);
}

SYSTEM int _stat(const char *path, struct stat *status)
{
    *status = (struct stat){0};
    return __system_call((long)path, (long)status, 0, STAT);
}

SYSTEM int _link(const char *old_path, const char *new_path)
{
    return __system_call((long)old_path, (long)new_path, 0, LINK);
}

SYSTEM int _unlink(const char *path)
{
    return __system_call((long)path, 0, 0, UNLINK);
}
#endif

#ifdef L_access
SYSTEM int access(const char *path, int mode)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    /* R_OK, W_OK and X_OK have the order of the owner's permission bits. */
    if (((status.st_mode >> 6) & mode) == (unsigned)mode)
        return 0;
    *__errno() = EACCES;
    return -1;
}
#endif

#ifdef L_time
SYSTEM int _gettimeofday(struct timeval *time, void *zone)
{
    return __system_call((long)time, (long)zone, 0, GETTIMEOFDAY);
}
#endif

#ifdef L_times
SYSTEM clock_t _times(struct tms *times)
{
    struct timeval now;
    if (_gettimeofday(&now, NULL) != 0)
        return -1;
    clock_t ticks = now.tv_sec * CLOCKS_PER_SEC + now.tv_usec / (1000000 / CLOCKS_PER_SEC);
    *times = (struct tms){.tms_utime = ticks};
    return ticks;
}
#endif

#ifdef L_heap
/* Scripts define one spelling or both. */
extern char __heap_start[] __attribute__((weak)), ___heap_start[] __attribute__((weak));
extern char __heap_end[] __attribute__((weak)), ___heap_end[] __attribute__((weak));

/* If this is defined, each core of the work group has its own part of the heap. The loader's words
   at 0x28 give the group's size and the core's place in it. */
extern char __split_heap[] __attribute__((weak));
#define GROUP_WORD(index) ((const unsigned *)0x28)[index]

SYSTEM void *_sbrk(ptrdiff_t growth)
{
    static size_t used;
    size_t start = (size_t)(__heap_start ? __heap_start : ___heap_start);
    size_t end = (size_t)(__heap_end ? __heap_end : ___heap_end);
    if (__split_heap) {
        /* Each side is rounded up to a power of two, so that no division is needed. */
        size_t size = end - start;
        for (unsigned side = 0; side < 2; side++) {
            for (unsigned parts = 1; parts < GROUP_WORD(5 + side); parts *= 2)
                size /= 2;
            start += size * GROUP_WORD(7 + side);
        }
        end = start + size;
    }
    if (growth >= 0 ? (size_t)growth > end - start - used : -(size_t)growth > used)
        return (void *)fail(ENOMEM);
    used += growth;
    return (void *)(start + used - growth);
}
#endif

#ifdef L_processes
/* A core runs one program: there are no others to start or to wait for. */
SYSTEM int _fork(void)
{
    return fail(ENOSYS);
}

SYSTEM int _execve(const char *path, char *const *arguments, char *const *environment)
{
    (void)path, (void)arguments, (void)environment;
    return fail(ENOSYS);
}

SYSTEM int _wait(int *status)
{
    (void)status;
    return fail(ECHILD);
}
#endif
