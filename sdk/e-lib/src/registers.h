/* How the library reaches special registers. */
#ifndef COREFIELD_E_LIB_REGISTERS_H
#define COREFIELD_E_LIB_REGISTERS_H

#define MOVE_FROM(name) \
    ({ \
        unsigned value_; \
        __asm__ volatile("movfs %0, " #name : "=r"(value_)); \
        value_; \
    })

#define MOVE_TO(name, value) __asm__ volatile("movts " #name ", %0" : : "r"(value) : "memory")

/* A register of this core, through its global address. */
static inline volatile unsigned *own_register(unsigned id)
{
    return (volatile unsigned *)(MOVE_FROM(coreid) << 20 | id);
}

#endif
