// Correct on 1x2: a flag is polled through a function that ends in memcpy, as the eSDK's e_read does.
#include <string.h>

#include "../group.h"

int data[2], flag;

// One of its calls never runs, and so is known only by its code.
NOINLINE static void *locate(unsigned core, const void *local)
{
    return (void *)((core == E_SELF ? e_get_coreid() : e_coreid_from_coords(0, core)) << 20 | (unsigned)local);
}

NOINLINE static void *fetch(void *to, unsigned core, const void *from, size_t size)
{
    void *address = locate(core, from);
    memcpy(to, address, size);
    return address;
}

int main(void)
{
    if (SELF == 0) {
        work(2000);
        data[0] = 4, data[1] = 5;
        COMPILER_FENCE();
        flag = 1;
        return 0;
    }
    int seen, copy[2];
    do
        fetch(&seen, 0, &flag, sizeof seen);
    while (!seen);
    fetch(copy, 0, data, sizeof copy);
    return copy[0] + copy[1] != 9;
}
