/* longjmp must give back every register that a callee saves, and stay within its buffer. */
#include <setjmp.h>

static struct {
    jmp_buf buffer;
    volatile int after;
} place;

static __attribute__((noinline)) void spoil(int value)
{
    __asm__ volatile("mov r4, #0 ` mov r39, #0 ` mov r40, #0 ` mov r43, #0" ::: "r4", "r39", "r40", "r43");
    longjmp(place.buffer, value);
}

static __attribute__((noinline)) int jump(int value)
{
    switch (setjmp(place.buffer)) {
    case 0:
        spoil(value);
    case 1:
        return 1;
    case 7:
        return 7;
    }
    return -1;
}

int main(void)
{
    int sum;
    __asm__ volatile("mov r4, #1 ` mov r39, #2 ` mov r40, #4 ` mov r43, #8" ::: "r4", "r39", "r40", "r43");
    if (jump(0) != 1 || jump(7) != 7)
        return 1;
    __asm__ volatile("add %0, r4, r39 ` add %0, %0, r40 ` add %0, %0, r43" : "=&r"(sum));
    return sum == 15 && place.after == 0 ? 0 : 2;
}
