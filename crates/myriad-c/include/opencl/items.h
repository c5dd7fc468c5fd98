/* Where a work item is, and how it waits for the others.
 *
 * corefield replaces each call of a `__position_` function with a counter or a parameter of its
 * loops. These functions have bodies, which never run, since clang takes an undefined function to be
 * `convergent`, and will then neither move a call out of a loop nor unroll around it. */

static __constant uint __unknown = 0;
#define __POSITION(name)                                                          \
    static __attribute__((const, noinline, unused)) uint __position_##name(void) { \
        return *(volatile __constant uint *)&__unknown;                           \
    }
#define __BY_AXIS(name, otherwise)                                                                   \
    __POSITION(name##_0) __POSITION(name##_1) __POSITION(name##_2)                                   \
    __INLINE size_t get_##name(uint _axis) {                                                         \
        return _axis == 0 ? __position_##name##_0() : _axis == 1 ? __position_##name##_1()           \
             : _axis == 2 ? __position_##name##_2() : otherwise;                                     \
    }
__BY_AXIS(local_id, 0)
__BY_AXIS(group_id, 0)
__BY_AXIS(local_size, 1)
__BY_AXIS(num_groups, 1)
__POSITION(work_dim_0)

__INLINE uint get_work_dim(void) { return __position_work_dim_0(); }
__INLINE size_t get_global_offset(uint _axis) { return 0; }
__INLINE size_t get_global_size(uint _axis) { return get_num_groups(_axis) * get_local_size(_axis); }
__INLINE size_t get_global_id(uint _axis) { return get_group_id(_axis) * get_local_size(_axis) + get_local_id(_axis); }

void __myriad_group_barrier(void) __attribute__((convergent));
/* Without the fence, clang would assume that memory behind a `restrict` pointer stays as it is. */
__INLINE void barrier(cl_mem_fence_flags _flags) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __myriad_group_barrier();
}

/* One core runs a group's items in turn, and its accesses take effect in order. */
__INLINE void mem_fence(cl_mem_fence_flags _flags) {}
__INLINE void read_mem_fence(cl_mem_fence_flags _flags) {}
__INLINE void write_mem_fence(cl_mem_fence_flags _flags) {}
