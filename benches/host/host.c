/* Measures the link between a host and the simulator. Run it through run.sh. */
#include <e-loader.h>
#include <epiphany-hal-api-local.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TURNS = 0x4000, IS_DONE = 0x4008 };
enum waiting { SLEEP, POLL_CALLS, POLL_POINTER };

static e_epiphany_t chip;

/* By the wall clock, since the C library's clocks follow simulated time. */
static double now(void)
{
    struct timespec time;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static double lesser(double a, double b)
{
    return a < b ? a : b;
}

static long resident_kib(pid_t process)
{
    char path[64];
    long pages = 0;
    snprintf(path, sizeof path, "/proc/%d/statm", process);
    FILE *file = fopen(path, "r");
    if (file == NULL || fscanf(file, "%*d %ld", &pages) != 1)
        abort();
    fclose(file);
    return pages * (getpagesize() / 1024);
}

/* Loads, starts and awaits `side` x `side` cores, and returns the seconds that they ran. */
static double run(unsigned side, unsigned turns, enum waiting waiting)
{
    e_epiphany_t group;
    e_open(&group, 0, 0, side, side);
    e_reset_group(&group);
    e_load_group("device.elf", &group, 0, 0, side, side, E_FALSE);
    for (unsigned core = 0; core < side * side; core++)
        ee_write_word(&group, core / side, core % side, TURNS, turns);
    double start = now();
    e_start_group(&group);
    if (waiting == SLEEP)
        sleep(9);
    for (unsigned core = 0; core < side * side; core++) {
        volatile char *memory = group.core[core / side][core % side].mems.base;
        while (waiting == POLL_POINTER && memory[IS_DONE] == 0)
            continue;
        while (ee_read_word(&group, core / side, core % side, IS_DONE) == 0)
            if (waiting == SLEEP)
                abort();
    }
    e_close(&group);
    return now() - start;
}

static void rounds(void)
{
    puts("Load and run on 16 cores\n  rounds      ms each   host KiB   simulator KiB");
    for (int hundred = 0; hundred < 10; hundred++) {
        double start = now();
        for (int round = 0; round < 100; round++)
            run(4, 2000, SLEEP);
        double each = (now() - start) * 10;
        printf("  %4d-%-4d %9.3f %10ld %15ld\n", hundred * 100 + 1, hundred * 100 + 100, each,
               resident_kib(getpid()), resident_kib(getppid()));
    }
}

/* Each time is the best of 9, over enough copies to move 64 MiB. */
static void copies(const char *place, void *handle, size_t size)
{
    char *buffer = memset(malloc(size), 1, size), *other = memset(malloc(size), 2, size);
    double best[3] = {1e9, 1e9, 1e9};
    for (int trial = 0; trial < 27; trial++) {
        double start = now();
        for (size_t done = 0; done < 64 << 20; done += size) {
            if (trial % 3 == 0)
                memcpy(other, buffer, size);
            else if (trial % 3 == 1)
                e_read(handle, 0, 0, 0, buffer, size);
            else
                e_write(handle, 0, 0, 0, buffer, size);
            __asm__ volatile("" : : "r"(other) : "memory");
        }
        best[trial % 3] = lesser(best[trial % 3], now() - start);
    }
    printf("  %6zu KiB, %-9s %7.2f %8.2f\n", size >> 10, place, best[1] / best[0], best[2] / best[0]);
    free(buffer);
    free(other);
}

/* Pointers come last in all: after one use, the simulator looks for their writes at every call. */
static void polling(void)
{
    const struct { unsigned side, turns; } jobs[] = {{1, 4000000}, {1, 200000000}, {4, 12000000}};
    double best[3][3];
    for (enum waiting waiting = SLEEP; waiting <= POLL_POINTER; waiting++) {
        for (int job = 0; job < 3; job++) {
            best[job][waiting] = 1e9;
            for (int trial = 0; trial < 5; trial++) {
                double seconds = run(jobs[job].side, jobs[job].turns, waiting);
                best[job][waiting] = lesser(best[job][waiting], seconds);
            }
        }
    }
    puts("Time for a job, over its time while the host sleeps\n  cores   sleeping, ms   e_read loop   pointer loop");
    for (int job = 0; job < 3; job++)
        printf("  %5u %14.1f %13.2f %14.2f\n", jobs[job].side * jobs[job].side, best[job][SLEEP] * 1e3,
               best[job][POLL_CALLS] / best[job][SLEEP], best[job][POLL_POINTER] / best[job][SLEEP]);
}

int main(void)
{
    e_mem_t window;
    if (e_init(NULL) || e_reset_system() || e_open(&chip, 0, 0, 4, 4) || e_alloc(&window, 0, 16 << 20))
        return EXIT_FAILURE;
    rounds();
    puts("Time for a copy, over memcpy's\n                         e_read  e_write");
    copies("core", &chip, 32 << 10);
    copies("external", &window, 1 << 20);
    copies("external", &window, 16 << 20);
    polling();
    return e_finalize();
}
