/* Mutexes and barriers. */
#ifndef COREFIELD_E_MUTEX_H
#define COREFIELD_E_MUTEX_H

#include "e_coreid.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int e_mutex_t;
typedef int e_mutexattr_t;
typedef char e_barrier_t;

#define MUTEX_NULL (0)
#define MUTEXATTR_NULL (0)
#define MUTEXATTR_DEFAULT (0)

/* A mutex lives on core (row, col) and must start as zero. e_mutex_init does not clear it, since
   a faster core may hold it already. With -fleading-underscore it does, as in eSDK 2015.1. */
void e_mutex_init(unsigned row, unsigned col, e_mutex_t *mutex, e_mutexattr_t *attributes);
void e_mutex_lock(unsigned row, unsigned col, e_mutex_t *mutex);
void e_mutex_unlock(unsigned row, unsigned col, e_mutex_t *mutex);

/* Returns 0 on success, or else the id of the holder. */
unsigned e_mutex_trylock(unsigned row, unsigned col, e_mutex_t *mutex);

/* A barrier for the whole group. Each array has an entry for each core. `flags` must start as
   zeros, and have the same address on all cores. With -fleading-underscore, e_barrier_init
   clears them. */
void e_barrier_init(volatile e_barrier_t flags[], volatile e_barrier_t *targets[]);
void e_barrier(volatile e_barrier_t flags[], volatile e_barrier_t *targets[]);

/* Up to eSDK 2015.1 the targets were not volatile. */
#define e_barrier_init(flags, targets) e_barrier_init(flags, (volatile e_barrier_t **)(targets))
#define e_barrier(flags, targets) e_barrier(flags, (volatile e_barrier_t **)(targets))

#ifdef __cplusplus
}
#endif

#endif
