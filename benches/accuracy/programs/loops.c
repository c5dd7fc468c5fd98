/* P1 and P2: cycles of loops in local memory. Prints the totals for the dot product with a hardware
   loop and with a branch, and then for 100 and for 612 butterflies. */
#include "common.h"

int left[1024] SECTION(".data_bank1"), right[1024] SECTION(".data_bank2");

#define DOT_BODY \
    "ldr r46, [r16], #1 ` ldr r48, [r17], #1 ` ldr r47, [r16], #1 ` ldr r49, [r17], #1\n" \
    "imul r50, r46, r48 ` imul r51, r47, r49 ` iadd r44, r50, r44\n" \
    "2: iadd r44, r51, r44\n"
#define LOOP_ENDS "mov r18, 1f ` movts ls, r18 ` mov r18, 2f ` movts le, r18\n"
#define START "mov r16, %0 ` mov r17, %1 ` mov r45, %2\n"
#define LOOP(text, turns) \
    __asm__ volatile("gid\n" START text "gie" \
                     : \
                     : "r"(left), "r"(right), "r"(turns) \
                     : "r16", "r17", "r18", "r44", "r45", "r46", "r47", "r48", "r49", "r50", \
                       "r51", "r52", "r53", "r54", "cc", "memory")

static void __attribute__((noinline)) hardware_dot(void)
{
    LOOP(LOOP_ENDS "movts lc, r45 ` .balignw 8, 0x01a2\n1:" DOT_BODY, 512);
}

static void __attribute__((noinline)) branching_dot(void)
{
    LOOP(".balignw 8, 0x01a2\n1:" DOT_BODY "sub r45, r45, #1 ` bne 1b\n", 512);
}

/* Five accumulators in turn keep each FPU instruction five cycles from its producer. */
#define PAIR(sum, other) "fmadd r" #sum ", r52, r53 ` " other "\n"
#define LOAD(to) "ldr r" #to ", [r16]"
#define ADD "add r18, r18, #1"
#define STORE "str r45, [r17]"

static void __attribute__((noinline)) butterflies(unsigned turns)
{
    LOOP(LOOP_ENDS "movts lc, r45 ` .balignw 8, 0x01a2\n1:"
         PAIR(46, LOAD(44)) PAIR(47, LOAD(54)) PAIR(48, ADD) PAIR(49, ADD) ADD "\n"
         PAIR(50, STORE) PAIR(46, STORE) PAIR(47, ADD) PAIR(48, ADD) ADD "\n"
         PAIR(49, LOAD(44)) PAIR(50, LOAD(54)) PAIR(46, ADD) PAIR(47, ADD)
         PAIR(48, STORE) PAIR(49, ADD) PAIR(50, ADD) PAIR(51, "2:" STORE), turns);
}

#define REPORT_CYCLES(call) \
    do { \
        unsigned before = timer_now(); \
        call; \
        report(before - timer_now()); \
    } while (0)

int main(void)
{
    start_clock();
    unsigned config = e_reg_read(E_REG_CONFIG) & ~1u;
    e_reg_write(E_REG_CONFIG, config | 1 << 19);
    REPORT_CYCLES(hardware_dot());
    REPORT_CYCLES(branching_dot());
    e_reg_write(E_REG_CONFIG, config & ~(7u << 17));
    REPORT_CYCLES(butterflies(100));
    REPORT_CYCLES(butterflies(612));
    return 0;
}
