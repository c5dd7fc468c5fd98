// deadlock in `right` on 1x2: two cores take two mutexes in opposite orders.
#include "../group.h"

e_mutex_t left, right;

int main(void)
{
#ifdef FIXED
    int is_crossed = 0;
#else
    int is_crossed = SELF;
#endif
    e_mutex_lock(0, 0, is_crossed ? &right : &left); //~ with --check
    work(5000);
    e_mutex_lock(0, 0, is_crossed ? &left : &right); //~
    e_mutex_unlock(0, 0, &left);
    e_mutex_unlock(0, 0, &right);
    return 0;
}
