/* Coroutines for the checker's test programs. */
#include "group.h"

#define SAVED_WORDS 16
#define SAVED_LINK 14

/* Saves the registers that outlive a call, and goes on from where `to` was saved. */
void swap(unsigned **from, unsigned *to);
__asm__(".text\n .balign 4\n .global swap\n swap: sub sp, sp, #64\n"
        ".irp n, 4, 5, 6, 7, 8, 9, 10, 11, 14, 15\n str r\\n, [sp, #\\n]\n .endr\n"
        "str sp, [r0]\n mov sp, r1\n"
        ".irp n, 4, 5, 6, 7, 8, 9, 10, 11, 14, 15\n ldr r\\n, [sp, #\\n]\n .endr\n"
        "add sp, sp, #64\n rts\n");

static inline unsigned *prepare_task(unsigned *end, void (*task)(void))
{
    unsigned *saved = end - SAVED_WORDS - 4;
    saved[SAVED_LINK] = (unsigned)task;
    return saved;
}

NOINLINE static int descend(int depth)
{
    volatile int frame[4];
    frame[0] = depth;
    return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}
