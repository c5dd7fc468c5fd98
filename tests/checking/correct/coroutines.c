// Correct on 1x1: coroutines with stacks in an array, at a fixed address, filled, and in main's frame.
#include <string.h>

#include "../tasks.h"

static unsigned array[256] ALIGN(8), *scheduler, *tasks[4], current;
static volatile int sum, length = 100;

static void task(void)
{
    for (int depth = 0;; depth++) {
        sum += descend(depth);
        swap(&tasks[current], scheduler);
    }
}

NOINLINE static int with_variable_array(int size)
{
    volatile int numbers[size];
    numbers[0] = descend(3);
    return numbers[0];
}

int main(void)
{
    unsigned local[256] ALIGN(8);
    memset((void *)0x5000, 0xa5, 1024);
    unsigned *ends[] = {array + 256, (unsigned *)0x6000, (unsigned *)0x5400, local + 256};
    for (int i = 0; i < 4; i++)
        tasks[i] = prepare_task(ends[i], task);
    for (int round = 0; round < 5; round++) {
        for (current = 0; current < 4; current++)
            swap(&scheduler, tasks[current]);
        with_variable_array(length);
        descend(8 * round);
    }
    return sum != 4 * (0 + 1 + 3 + 6 + 10);
}
