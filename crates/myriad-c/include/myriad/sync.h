/* Mutexes, mailboxes and the clock, for any core. */
#pragma once

#include <myriad/services.h>

/* Waits until this core holds that mutex. They are numbered from 0. */
__MYRIAD_INLINE void myriad_lock(u32 mutex) { __myriad_lock_mutex(mutex); }
/* Releases a mutex that this core holds. */
__MYRIAD_INLINE void myriad_unlock(u32 mutex) { __myriad_unlock_mutex(mutex); }

/* Puts a word in one of the mailboxes 0 to 63, and waits while that is full. */
__MYRIAD_INLINE void myriad_send(u32 mailbox, u32 message) { __myriad_send(mailbox, message); }
/* Takes the oldest word from a mailbox, and waits while that is empty. */
__MYRIAD_INLINE u32 myriad_receive(u32 mailbox) { return __myriad_receive(mailbox); }

/* The cycles since the chip started. */
__MYRIAD_INLINE u64 myriad_cycles(void) { return __myriad_cycles(); }
/* Does nothing for this many cycles. */
__MYRIAD_INLINE void myriad_pause(u32 cycles) { __myriad_pause(cycles); }
