// ordering in `total` on 2x2: the unlock goes to one core, and the data that it guards to another.
#include "../group.h"

int total;
e_mutex_t lock;

int main(void)
{
#ifdef FIXED
    unsigned home = 1;
#else
    unsigned home = 0;
#endif
    if (SELF == 1 || SELF == 2) {
        e_mutex_lock(home, home, &lock);
        ON(3, total) += 1; //~
        e_mutex_unlock(home, home, &lock);
    }
    return 0;
}
