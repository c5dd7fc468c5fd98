/* Registers, timers and interrupts. Each L_ block becomes one member of libe-lib.a. */

#include <e-lib.h>

#include "registers.h"

#ifdef L_e_reg_read
unsigned e_reg_read(e_core_reg_id_t id)
{
    if (id == E_REG_CONFIG)
        return MOVE_FROM(config);
    if (id == E_REG_STATUS)
        return MOVE_FROM(status);
    return *own_register(id);
}
#endif

#ifdef L_e_reg_write
void e_reg_write(e_core_reg_id_t id, unsigned value)
{
    if (id == E_REG_CONFIG)
        MOVE_TO(config, value);
    else if (id == E_REG_STATUS)
        MOVE_TO(status, value);
    else
        *own_register(id) = value;
}
#endif

static inline unsigned read_timer(e_ctimer_id_t timer)
{
    return timer == E_CTIMER_0 ? MOVE_FROM(ctimer0) : MOVE_FROM(ctimer1);
}

#ifdef L_e_ctimer_get
unsigned e_ctimer_get(e_ctimer_id_t timer)
{
    return read_timer(timer);
}
#endif

#ifdef L_e_ctimer_set
unsigned e_ctimer_set(e_ctimer_id_t timer, unsigned count)
{
    if (timer == E_CTIMER_0)
        MOVE_TO(ctimer0, count);
    else
        MOVE_TO(ctimer1, count);
    return count;
}
#endif

#ifdef L_e_ctimer_start
unsigned e_ctimer_start(e_ctimer_id_t timer, e_ctimer_config_t event)
{
    unsigned shift = timer == E_CTIMER_0 ? 4 : 8;
    unsigned stopped = MOVE_FROM(config) & ~(15u << shift);
    MOVE_TO(config, stopped);
    MOVE_TO(config, stopped | event << shift);
    return read_timer(timer);
}
#endif

#ifdef L_e_ctimer_stop
unsigned e_ctimer_stop(e_ctimer_id_t timer)
{
    MOVE_TO(config, MOVE_FROM(config) & ~(timer == E_CTIMER_0 ? 0xf0u : 0xf00u));
    return read_timer(timer);
}
#endif

#ifdef L_e_wait
void e_wait(e_ctimer_id_t timer, unsigned cycles)
{
    e_ctimer_stop(timer);
    e_ctimer_set(timer, cycles);
    e_ctimer_start(timer, E_CTIMER_CLK);
    while (read_timer(timer) != 0)
        continue;
}
#endif

#ifdef L_e_irq_attach
void(e_irq_attach)(e_irq_type_t irq, e_irqhandler_t handler)
{
    /* A 32-bit branch, whose upper 24 bits count halfwords. */
    unsigned vector = 4 * irq;
    *(volatile unsigned *)vector = ((unsigned)handler - vector) << 7 | 0xe8;
}
#endif

#ifdef L_e_irq_mask
void e_irq_mask(e_irq_type_t irq, e_bool_t masked)
{
    unsigned mask = MOVE_FROM(imask);
    MOVE_TO(imask, masked ? mask | 1u << irq : mask & ~(1u << irq));
}
#endif

#ifdef L_e_irq_global_mask
void e_irq_global_mask(e_bool_t masked)
{
    if (masked)
        __asm__ volatile("gid" : : : "memory");
    else
        __asm__ volatile("gie" : : : "memory");
}
#endif

#ifdef L_e_irq_set
void e_irq_set(unsigned row, unsigned col, e_irq_type_t irq)
{
    *(volatile unsigned *)e_get_global_address(row, col, (void *)E_REG_ILATST) = 1u << irq;
}
#endif

#ifdef L_e_irq_clear
void e_irq_clear(unsigned row, unsigned col, e_irq_type_t irq)
{
    *(volatile unsigned *)e_get_global_address(row, col, (void *)E_REG_ILATCL) = 1u << irq;
}
#endif
