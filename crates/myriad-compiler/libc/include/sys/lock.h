/* All of the C library's locks are one recursive lock, so no order of taking them can deadlock. */
#ifndef __SYS_LOCK_H__
#define __SYS_LOCK_H__

#include <_ansi.h>

typedef int _LOCK_T;
typedef int _LOCK_RECURSIVE_T;

int __lock_library(void);
int __unlock_library(void);

#define __LOCK_INIT(class, lock) static int lock;
#define __LOCK_INIT_RECURSIVE(class, lock) static int lock;
#define __lock_init(lock) ((void)0)
#define __lock_init_recursive(lock) ((void)0)
#define __lock_close(lock) ((void)0)
#define __lock_close_recursive(lock) ((void)0)
#define __lock_acquire(lock) __lock_library()
#define __lock_acquire_recursive(lock) __lock_library()
#define __lock_try_acquire(lock) __lock_library()
#define __lock_try_acquire_recursive(lock) __lock_library()
#define __lock_release(lock) __unlock_library()
#define __lock_release_recursive(lock) __unlock_library()

/* newlib's own macros read a stream's flags before they lock it, which is a race. */
#define _flockfile(stream) __lock_library()
#define _funlockfile(stream) __unlock_library()

#endif
