// Correct on 4x4: a mutex, a try-lock, and a lock that reads before it tries TESTSET.
#include "../group.h"

volatile e_barrier_t flags[16], *targets[16];
e_mutex_t locks[3];
volatile unsigned counts[3];

static int test_and_set(volatile int *lock)
{
    int value = 1;
    __asm__ volatile("testset %0, [%1, %2]" : "+r"(value) : "r"(lock), "r"(0) : "memory");
    return value;
}

int main(void)
{
    e_barrier_init(flags, targets);
    for (int round = 0; round < 2; round++) {
        e_mutex_lock(0, 0, &locks[0]);
        ON(0, counts[0]) += 1;
        e_mutex_unlock(0, 0, &locks[0]);

        while (e_mutex_trylock(0, 0, &locks[1]))
            work(30);
        ON(0, counts[1]) += 1;
        e_mutex_unlock(0, 0, &locks[1]);

        volatile int *lock = &ON(0, locks[2]);
        while (*lock || test_and_set(lock))
            continue;
        ON(0, counts[2]) += 1;
        *lock = 0;
    }
    e_barrier(flags, targets);
    return SELF == 0 && (counts[0] != 32 || counts[1] != 32 || counts[2] != 32);
}
