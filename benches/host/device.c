/* Runs a checksum for as many turns as the host has asked, then says so. */
#include <stdint.h>

int main(void)
{
    volatile uint32_t *words = (volatile uint32_t *)0x4000;
    uint32_t state = 1;
    for (uint32_t turns = words[0]; turns > 0; turns--)
        state = (state >> 1) ^ (-(state & 1) & 0xedb88320);
    words[1] = state;
    words[2] = 1;
    return 0;
}
