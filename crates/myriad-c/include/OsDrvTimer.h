/* Timers, which count simulated cycles. */
#pragma once

#include <myriad/services.h>

typedef struct {
    u64 start;
} tyTimeStamp;

__MYRIAD_INLINE int OsDrvTimerInit(void) { return 0; }

__MYRIAD_INLINE int OsDrvTimerStartTicksCount(tyTimeStamp *timer) {
    timer->start = __myriad_cycles();
    return 0;
}

__MYRIAD_INLINE int OsDrvTimerGetElapsedTicks(const tyTimeStamp *timer, u64 *cycles) {
    *cycles = __myriad_cycles() - timer->start;
    return 0;
}

__MYRIAD_INLINE double DrvTimerTicksToMs(u64 cycles) { return (double)cycles / __myriad_clock_khz(); }

__MYRIAD_INLINE void __sleep(u64 cycles) {
    for (; cycles > INT32_MAX; cycles -= INT32_MAX)
        __myriad_pause(INT32_MAX);
    __myriad_pause((u32)cycles);
}

__MYRIAD_INLINE void DrvTimerSleepMs(u32 time) { __sleep((u64)time * __myriad_clock_khz()); }
__MYRIAD_INLINE void DrvTimerSleepMicro(u32 time) { __sleep((u64)time * __myriad_clock_khz() / 1000); }
