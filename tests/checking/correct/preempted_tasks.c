// Correct on 1x1: a timer's handler switches between two tasks, each on its own stack.
#include "../tasks.h"

#define FRAME_WORDS 68
#define SAVED_IRET 64
#define EACH_REGISTER \
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,14,15,16,17,18,19,20,21,22,23,24,25,26,27,32,33\n"

static unsigned array[512] ALIGN(8);
unsigned *other;
static volatile int turns;

void tick(void);
__asm__(".text\n .balign 4\n tick: str r0, [sp, #-68]\n mov r0, sp\n str r1, [sp, #-67]\n"
        "movfs r1, status\n sub sp, sp, #272\n str r1, [sp, #65]\n ldr r0, [sp]\n ldr r1, [sp, #1]\n"
        EACH_REGISTER "str r\\n, [sp, #\\n]\n .endr\n"
        "movfs r0, iret\n str r0, [sp, #64]\n"
        "mov r0, %low(other)\n ldr r1, [r0]\n str sp, [r0]\n mov sp, r1\n"
        "mov r0, #700\n movts ctimer0, r0\n ldr r0, [sp, #64]\n movts iret, r0\n"
        "add sp, sp, #272\n ldr r0, [sp, #-3]\n movts status, r0\n"
        EACH_REGISTER "ldr r\\n, [sp, #-(68 - \\n)]\n .endr\n rti\n");

static void task(void)
{
    for (;;)
        turns += descend(turns % 8) >= 0;
}

int main(void)
{
    other = array + 512 - FRAME_WORDS - 4;
    other[SAVED_IRET] = (unsigned)task;
    other[SAVED_IRET + 1] = 3;
    e_irq_attach(E_TIMER0_INT, tick);
    e_irq_mask(E_TIMER0_INT, E_FALSE);
    e_ctimer_set(E_CTIMER_0, 700);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);
    for (int depth = 0; turns < 40; depth++)
        if (descend(depth % 16) != depth % 16 * (depth % 16 + 1) / 2)
            return 1;
    e_irq_global_mask(E_TRUE);
    return 0;
}
