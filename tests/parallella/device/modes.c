/* Upstream GCC returns from such a function with the FPU still in integer mode. */
#include "expect.h"

__attribute__((noipa)) static void clear(volatile char *flags, unsigned rows, unsigned cols)
{
    if (rows == 0) {
        while (flags[0] == 0)
            continue;
        return;
    }
    unsigned count = rows * cols;
    for (unsigned i = 1; i < count; i++)
        flags[i] = 0;
}

int main(void)
{
    static char flags[6];
    unsigned before = e_reg_read(E_REG_CONFIG);
    /* It restores the mode through a mask that it has not loaded, and zero happens to work. */
    __asm__ volatile(".irp r, r3, ip, r16, r17, r18, r19, r20\n mov \\r, #0\n sub \\r, \\r, #1\n .endr"
                     :
                     :
                     : "r3", "ip", "r16", "r17", "r18", "r19", "r20", "cc");
    clear(flags, 2, 3);
    EXPECT(e_reg_read(E_REG_CONFIG) == before);
    return 0;
}
