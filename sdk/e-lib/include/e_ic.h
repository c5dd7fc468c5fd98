/* Interrupts. */
#ifndef COREFIELD_E_IC_H
#define COREFIELD_E_IC_H

#include "e_types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    E_SYNC = 0,
    E_SW_EXCEPTION = 1,
    E_MEM_FAULT = 2,
    E_TIMER0_INT = 3,
    E_TIMER1_INT = 4,
    E_MESSAGE_INT = 5,
    E_DMA0_INT = 6,
    E_DMA1_INT = 7,
    /* 8 is WAND, for which programs define a name of their own. */
    E_USER_INT = 9
} e_irq_type_t;

typedef void (*e_irqhandler_t)(void);
typedef void (*sighandler_t)(int);

/* Points the vector at a handler, which needs __attribute__((interrupt)) and must lie in local
   memory. The interrupt stays masked. */
void e_irq_attach(e_irq_type_t irq, e_irqhandler_t handler);
#define e_irq_attach(irq, handler) e_irq_attach((e_irq_type_t)(irq), (e_irqhandler_t)(handler))

/* E_TRUE disables, E_FALSE enables. */
void e_irq_mask(e_irq_type_t irq, e_bool_t masked);
void e_irq_global_mask(e_bool_t masked);

/* Raise or withdraw an interrupt on a core of the group. */
void e_irq_set(unsigned row, unsigned col, e_irq_type_t irq);
void e_irq_clear(unsigned row, unsigned col, e_irq_type_t irq);

#ifdef __cplusplus
}
#endif

#endif
