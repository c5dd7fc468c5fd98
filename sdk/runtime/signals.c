/* signal() and raise(). Numbers 3 to 12 stand for the ten interrupt vectors. Each L_ block becomes
   one member of libepiphany.a. */

#include <machine/epiphany_config.h>
#include <signal.h>
#include <unistd.h>

#define SYSTEM __attribute__((section("libgloss_epiphany")))

typedef void (*handler_t)(int);

#ifdef L_kill
extern handler_t __signal_handlers[NSIG] __attribute__((weak));

SYSTEM int _getpid(void)
{
    return 1;
}

SYSTEM int _kill(int process, int number)
{
    (void)process;
    if (number <= 0 || number >= NSIG)
        return number == 0 ? 0 : -1;
    handler_t handler = __signal_handlers ? __signal_handlers[number] : SIG_DFL;
    if (handler == SIG_DFL)
        _exit(128 + number);
    if (handler != SIG_IGN)
        handler(number);
    return 0;
}
#endif

#ifdef L_signal
handler_t __signal_handlers[NSIG];

/* This section stays in local memory, within reach of the vectors. */
__attribute__((interrupt, section("RESERVED_CRT0"))) static void dispatch(void)
{
    unsigned in_progress;
    int number = SIG_RESET;
    __asm__ volatile("movfs %0, ipend" : "=r"(in_progress));
    for (; in_progress != 0 && (in_progress & 1) == 0; in_progress >>= 1)
        number++;
    handler_t handler = __signal_handlers[number];
    if (handler != SIG_DFL && handler != SIG_IGN)
        handler(number);
}

SYSTEM handler_t signal(int number, handler_t handler)
{
    if (number <= 0 || number >= NSIG)
        return SIG_ERR;
    handler_t previous = __signal_handlers[number];
    __signal_handlers[number] = handler;

    /* The compiler's default script leaves the dispatcher beyond a branch's reach. */
    if (number > SIG_RESET && number <= SIG_USR1 && (unsigned)dispatch < 1u << 24) {
        unsigned vector = number - SIG_RESET, mask;
        *(volatile unsigned *)(4 * vector) = ((unsigned)dispatch - 4 * vector) << 7 | 0xe8;
        __asm__ volatile("movfs %0, imask" : "=r"(mask));
        __asm__ volatile("movts imask, %0" : : "r"(mask & ~(1u << vector)) : "memory");
    }
    return previous;
}
#endif

#ifdef L_e_raise
SYSTEM int e_raise(int number)
{
    if (number < SIG_RESET || number > SIG_USR1)
        return -1;
    if (number == SIG_WAND)
        __asm__ volatile("wand" : : : "memory");
    else
        __asm__ volatile("movts ilatst, %0" : : "r"(1u << (number - SIG_RESET)) : "memory");
    return 0;
}
#endif
