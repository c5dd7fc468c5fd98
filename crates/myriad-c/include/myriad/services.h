/* The functions that the simulator provides. Programs reach them through the other headers. */
#pragma once

#include <mv_types.h>

#define __MYRIAD_INLINE static inline __attribute__((always_inline, unused))

void __myriad_abort(const char *why) __attribute__((noreturn));
u64 __myriad_cycles(void);
u32 __myriad_clock_khz(void);
void __myriad_pause(u32 cycles);

int __myriad_shave_index(void);
int __myriad_shave_count(void);
void __myriad_start_shave(u32 shave, u32 entry, const char *format, const u32 *arguments);
void __myriad_wait_shave(u32 shave);
void __myriad_start_leon(u32 entry);
void __myriad_wait_leon(void);
void __myriad_halt(void) __attribute__((noreturn));

void __myriad_lock_mutex(u32 mutex);
void __myriad_unlock_mutex(u32 mutex);
void __myriad_send(u32 mailbox, u32 message);
u32 __myriad_receive(u32 mailbox);

void __myriad_dma_start_list(const void *first);
void __myriad_dma_wait_list(const void *any);
