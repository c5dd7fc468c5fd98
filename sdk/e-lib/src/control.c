/* Registers, timers and interrupts. Each L_ block becomes one member of libe-lib.a.

   Programs are timed through these routines, so they make the same calls and register accesses as
   the eSDK's, even where fewer would do. */

#include <e-lib.h>

#include "registers.h"

#ifdef L_e_reg_read
unsigned e_reg_read(e_core_reg_id_t id)
{
    /* The eSDK's, as its compiler built it, also reads each of these before it tests for it. */
    unsigned config = MOVE_FROM(config);
    if (id == E_REG_CONFIG)
        return config;
    unsigned status = MOVE_FROM(status);
    return id == E_REG_STATUS ? status : *own_register(id);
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

#ifdef L_e_ctimer_get
unsigned e_ctimer_get(e_ctimer_id_t timer)
{
    return timer == E_CTIMER_0 ? MOVE_FROM(ctimer0) : MOVE_FROM(ctimer1);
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
static inline void choose_event(e_ctimer_config_t event, unsigned shift)
{
    unsigned stopped = MOVE_FROM(config) & ~(15u << shift);
    MOVE_TO(config, stopped);
    MOVE_TO(config, stopped | event << shift);
}

unsigned e_ctimer_start(e_ctimer_id_t timer, e_ctimer_config_t event)
{
    if (timer == E_CTIMER_0) {
        choose_event(event, 4);
        return MOVE_FROM(ctimer0);
    }
    choose_event(event, 8);
    return MOVE_FROM(ctimer1);
}
#endif

#ifdef L_e_ctimer_stop
unsigned e_ctimer_stop(e_ctimer_id_t timer)
{
    unsigned event_bits = timer == E_CTIMER_0 ? 0xf0 : 0xf00;
    e_reg_write(E_REG_CONFIG, e_reg_read(E_REG_CONFIG) & ~event_bits);
    return e_reg_read(timer == E_CTIMER_0 ? E_REG_CTIMER0 : E_REG_CTIMER1);
}
#endif

#ifdef L_e_wait
void e_wait(e_ctimer_id_t timer, unsigned cycles)
{
    e_ctimer_stop(timer);
    e_ctimer_set(timer, cycles);
    e_ctimer_start(timer, E_CTIMER_CLK);
    while (e_ctimer_get(timer) != 0)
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
    unsigned mask = e_reg_read(E_REG_IMASK);
    e_reg_write(E_REG_IMASK, masked ? mask | 1u << irq : mask & ~(1u << irq));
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
