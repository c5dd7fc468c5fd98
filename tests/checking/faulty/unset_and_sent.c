// uninitialised in `job.limit` on 1x2: one core copies the value, and another acts on it.
#include "../group.h"

struct job {
    int first, limit;
};
volatile struct job inbox;
volatile int ready;

NOINLINE static void send(const volatile struct job *job)
{
    ON(1, inbox.first) = job->first;
    ON(1, inbox.limit) = job->limit; //~
    ON(1, ready) = 1;
}

int main(void)
{
    if (SELF == 0) {
        struct job job;
        job.first = 1;
#ifdef FIXED
        job.limit = 2;
#endif
        send(&job);
        return 0;
    }
    while (!ready)
        continue;
    if (inbox.limit > 5) //~
        work(10);
    return 0;
}
