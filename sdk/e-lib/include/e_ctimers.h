/* The two event timers. They count down, and interrupt on reaching zero. */
#ifndef COREFIELD_E_CTIMERS_H
#define COREFIELD_E_CTIMERS_H

#include "e_regs.h"

#ifdef __cplusplus
extern "C" {
#endif

#define E_CTIMER_MAX (~0)

typedef enum { E_CTIMER_0 = 0, E_CTIMER_1 = 1 } e_ctimer_id_t;

typedef enum {
    E_CTIMER_OFF = 0,
    E_CTIMER_CLK = 1,
    E_CTIMER_IDLE = 2,
    E_CTIMER_IALU_INST = 4,
    E_CTIMER_FPU_INST = 5,
    E_CTIMER_DUAL_INST = 6,
    E_CTIMER_E1_STALLS = 7,
    E_CTIMER_RA_STALLS = 8,
    E_CTIMER_FETCH_CONFLICT_STALLS = 10, /* These two have no name in the eSDK. */
    E_CTIMER_LOAD_CONFLICT_STALLS = 11,
    E_CTIMER_EXT_FETCH_STALLS = 12,
    E_CTIMER_EXT_LOAD_STALLS = 13
} e_ctimer_config_t;

/* Each returns the timer's count. */
unsigned e_ctimer_get(e_ctimer_id_t timer);
unsigned e_ctimer_set(e_ctimer_id_t timer, unsigned count);
unsigned e_ctimer_start(e_ctimer_id_t timer, e_ctimer_config_t event);
unsigned e_ctimer_stop(e_ctimer_id_t timer);

/* Waits for that many clock cycles, using the timer. */
void e_wait(e_ctimer_id_t timer, unsigned cycles);

#ifdef __cplusplus
}
#endif

#endif
