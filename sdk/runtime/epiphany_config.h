/* The numbers by which signal() knows the interrupt vectors. */
#ifndef COREFIELD_EPIPHANY_CONFIG_H
#define COREFIELD_EPIPHANY_CONFIG_H

enum ECORE_SIGNALS {
    SIG_RESET = 3,
    SIG_SW_EXCEPTION,
    SIG_PAGE_MISS,
    SIG_TIMER0,
    SIG_TIMER1,
    SIG_MESSAGE,
    SIG_DMA0,
    SIG_DMA1,
    SIG_WAND,
    SIG_USR1
};

/* Raises the interrupt with that number on this core. */
int e_raise(int number);

#endif
