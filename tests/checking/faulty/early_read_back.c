// ordering in `setting` on 4x4: a remote write is read back at once.
#include "../group.h"

int setting;

int main(void)
{
    if (SELF != 0)
        return 0;
    volatile int *remote = &ON(15, setting);
    *remote = 3; //~
#ifdef FIXED
    while (*remote != 3)
        continue;
#endif
    return *remote != 3; //~
}
