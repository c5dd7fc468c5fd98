// deadlock in `0x80a (0,2) has not arrived` on 4x4: one core leaves before a WAND barrier.
#include "../group.h"

int main(void)
{
    prepare_wand();
#ifndef FIXED
    if (SELF == 2)
        return 0;
#endif
    WAND_BARRIER(); //~
    return 0;
}
