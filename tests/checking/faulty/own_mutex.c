// race in `total` on 1x2: each core locks its own copy of the mutex.
#include "../group.h"

int total;
e_mutex_t lock;

int main(void)
{
#ifdef FIXED
    unsigned home = 0;
#else
    unsigned home = SELF;
#endif
    e_mutex_lock(0, home, &lock);
    ON(0, total) += 1; //~
    e_mutex_unlock(0, home, &lock);
    return 0;
}
