// race in `total` on 4x4: every core adds to one counter.
#include "../group.h"

int total;
e_mutex_t lock;

int main(void)
{
#ifdef FIXED
    e_mutex_lock(0, 0, &lock);
#endif
    ON(0, total) += SELF + 1; //~
#ifdef FIXED
    e_mutex_unlock(0, 0, &lock);
#endif
    return 0;
}
