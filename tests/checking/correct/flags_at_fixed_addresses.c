// Correct on 2x2: flags outside every section, which only the loader has cleared.
#include "../group.h"

struct mailbox {
    unsigned value, is_full;
};
#define BOXES ((volatile struct mailbox *)0x6000)

int main(void)
{
    ON(0, BOXES[SELF].value) = SELF + 1;
    ON(0, BOXES[SELF].is_full) = 1;
    if (SELF != 0)
        return 0;
    unsigned sum = 0;
    for (unsigned core = 0; core < CORES; core++) {
        while (!BOXES[core].is_full)
            continue;
        sum += BOXES[core].value;
    }
    return sum != 10;
}
