/* Four SHAVEs use the C library and atomic variables at once. */
#include <errno.h>
#include <myriad.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_int narrow;
static _Atomic long long wide;

static void work(int shave)
{
    errno = 100 + shave;
    for (int turn = 0; turn < 50; turn++) {
        volatile char *block = malloc(16 + turn);
        block[turn] = shave;
        narrow++;
        for (long long seen = wide; !atomic_compare_exchange_weak(&wide, &seen, seen + 1);) {}
        if (block[turn] != shave)
            abort();
        free((char *)block);
    }
    char number[16];
    snprintf(number, sizeof number, "%g", shave + 0.25);
    printf("shave %d: %s %d\n", shave, number, errno);
    fputs("", stdout), fwrite("", 1, 0, stdout), fprintf(stderr, "%s", ""), fflush(stdout);
}

int main(void)
{
    for (int shave = 0; shave < 4; shave++)
        swcStartShaveCC(shave, work, "i", shave);
    for (int shave = 0; shave < 4; shave++)
        swcWaitShave(shave);
    printf("total %d %lld errno %d", narrow, wide, errno);
}
