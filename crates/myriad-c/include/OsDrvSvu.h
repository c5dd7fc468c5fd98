/* How a LEON starts functions on the SHAVEs, in the vendor's bare-metal style and in that of RTEMS. */
#pragma once

#include <myriad/services.h>
#include <stdarg.h>

#define __MYRIAD_MAX_ARGUMENTS 16

static inline __attribute__((unused)) void __start_shave(u32 shave, u32 entry, const char *format, ...) {
    u32 words[__MYRIAD_MAX_ARGUMENTS];
    va_list arguments;
    va_start(arguments, format);
    /* The simulator refuses a format that is too long or has another letter. */
    for (int at = 0; format && format[at] && at < __MYRIAD_MAX_ARGUMENTS; at++) {
        if (format[at] == 'i')
            words[at] = va_arg(arguments, u32);
        else if (format[at] == 'f')
            words[at] = __builtin_bit_cast(u32, (float)va_arg(arguments, double));
    }
    va_end(arguments);
    __myriad_start_shave(shave, entry, format, words);
}

/* Starts the function `entry` on a SHAVE. A format comes next, and then the function's arguments.
 * The format has an `i` for each 32-bit integer or pointer, and an `f` for each float. */
#define swcStartShaveCC(shave, entry, ...) __start_shave(shave, (u32)(entry), __VA_ARGS__)

/* Waits until all that was started on that SHAVE has ended. */
__MYRIAD_INLINE void swcWaitShave(u32 shave) { __myriad_wait_shave(shave); }

/* Every task starts with an empty stack, so these have nothing to do. */
__MYRIAD_INLINE void swcResetShave(u32 shave) { (void)shave; }
__MYRIAD_INLINE void swcSetAbsoluteDefaultStack(u32 shave) { (void)shave; }

/* Each of these gives 0, for success. A mistake ends the run with a fault. */
typedef struct {
    u32 shave;
} osDrvSvuHandler_t;

#define OS_MYR_DRV_SUCCESS 0
#define OS_MYR_PROTECTION_SEM 0
#define OS_DRV_SVU_WAIT_FOREVER (-1)

__MYRIAD_INLINE int OsDrvSvuInit(void) { return 0; }
__MYRIAD_INLINE int OsDrvSvuOpenShave(osDrvSvuHandler_t *handle, u32 shave, int protection) {
    (void)protection;
    handle->shave = shave;
    return 0;
}
__MYRIAD_INLINE int OsDrvSvuResetShave(osDrvSvuHandler_t *handle) { return (void)handle, 0; }
__MYRIAD_INLINE int OsDrvSvuSetAbsoluteDefaultStack(osDrvSvuHandler_t *handle) { return (void)handle, 0; }
__MYRIAD_INLINE int OsDrvSvuCloseShave(osDrvSvuHandler_t *handle) { return (void)handle, 0; }
#define OsDrvSvuStartShaveCC(handle, entry, ...) \
    __extension__({ swcStartShaveCC((handle)->shave, entry, __VA_ARGS__); 0; })

__MYRIAD_INLINE int OsDrvSvuWaitShaves(u32 count, osDrvSvuHandler_t *handles, int timeout, u32 *running) {
    if (timeout != OS_DRV_SVU_WAIT_FOREVER)
        __myriad_abort("OsDrvSvuWaitShaves takes no timeout here but OS_DRV_SVU_WAIT_FOREVER");
    for (u32 at = 0; at < count; at++)
        __myriad_wait_shave(handles[at].shave);
    if (running)
        *running = 0;
    return 0;
}

/* Starts `void entry(void)` on the second LEON of a Myriad 2, waits for it, and ends it from within. */
#define DrvLeonRTStartup(entry) __myriad_start_leon((u32)(entry))
__MYRIAD_INLINE void DrvLeonRTWaitExecution(void) { __myriad_wait_leon(); }
__MYRIAD_INLINE void DrvLeonRTSignalStop(void) { __myriad_halt(); }
