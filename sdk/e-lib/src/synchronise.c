/* Mutexes and barriers. Each L_ block becomes one member of libe-lib.a. */

#include <e-lib.h>

/* Stores `value` if the word is zero, and returns what it held. */
static inline unsigned test_and_set(void *global_address, unsigned value)
{
    __asm__ volatile("testset %0, [%1, %2]" : "+r"(value) : "r"(global_address), "r"(0) : "memory");
    return value;
}

#ifdef L_e_mutex_init
void e_mutex_init(unsigned row, unsigned col, e_mutex_t *mutex, e_mutexattr_t *attributes)
{
    (void)row, (void)col, (void)mutex, (void)attributes;
#ifdef COREFIELD_ESDK_2015
    *(volatile e_mutex_t *)e_get_global_address(row, col, mutex) = 0;
#endif
}
#endif

#ifdef L_e_mutex_lock
void e_mutex_lock(unsigned row, unsigned col, e_mutex_t *mutex)
{
    e_coreid_t self = e_get_coreid();
    void *address = e_get_global_address(row, col, mutex);
    while (test_and_set(address, self) != 0)
        continue;
}
#endif

#ifdef L_e_mutex_trylock
unsigned e_mutex_trylock(unsigned row, unsigned col, e_mutex_t *mutex)
{
    e_coreid_t self = e_get_coreid();
    return test_and_set(e_get_global_address(row, col, mutex), self);
}
#endif

#ifdef L_e_mutex_unlock
void e_mutex_unlock(unsigned row, unsigned col, e_mutex_t *mutex)
{
    *(volatile e_mutex_t *)e_get_global_address(row, col, mutex) = 0;
}
#endif

/* The group's first core gathers a flag from each of the others, then releases them. */
static inline unsigned own_number(void)
{
    return e_group_config.core_row * e_group_config.group_cols + e_group_config.core_col;
}

#ifdef L_e_barrier_init
void(e_barrier_init)(volatile e_barrier_t flags[], volatile e_barrier_t *targets[])
{
#ifdef COREFIELD_ESDK_2015
    for (unsigned core = 0; core < e_group_config.group_rows * e_group_config.group_cols; core++)
        flags[core] = 0;
#endif
    unsigned self = own_number();
    if (self != 0) {
        targets[0] = e_get_global_address(0, 0, (void *)&flags[self]);
        return;
    }
    for (unsigned row = 0; row < e_group_config.group_rows; row++)
        for (unsigned col = 0; col < e_group_config.group_cols; col++)
            *targets++ = e_get_global_address(row, col, (void *)flags);
}
#endif

#ifdef L_e_barrier
void(e_barrier)(volatile e_barrier_t flags[], volatile e_barrier_t *targets[])
{
    if (own_number() != 0) {
        *targets[0] = 1;
        while (flags[0] == 0)
            continue;
        flags[0] = 0;
        return;
    }
    unsigned cores = e_group_config.group_rows * e_group_config.group_cols;
    for (unsigned core = 1; core < cores; core++)
        while (flags[core] == 0)
            continue;
    for (unsigned core = 0; core < cores; core++)
        flags[core] = 0;
    for (unsigned core = 1; core < cores; core++)
        *targets[core] = 1;
}
#endif
