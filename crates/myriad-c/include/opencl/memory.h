/* Copies by DMA, loads and stores of vectors, and atomics. */

/* The arguments are the source and the destination; the width of a row of each, and then their
 * strides; the number of planes and their two strides; the size of a plane; and an event to join.
 * All sizes are in bytes. */
typedef uint item_dma_event_t;
event_t __myriad_group_copy(uint, uint, uint, uint, uint, uint, uint, uint, uint, uint, event_t);
item_dma_event_t __myriad_item_copy(uint, uint, uint, uint, uint, uint, uint, uint, uint, uint, item_dma_event_t);
void __myriad_group_wait(event_t);
void __myriad_item_wait(item_dma_event_t);

/* Lines of `_width` elements of `_size` bytes, with gaps that are counted in elements. */
__INLINE event_t __copy_with_gaps(uint _size, uint _to, uint _from, uint _width, uint _lines, uint _from_gap,
                                  uint _to_gap, uint _planes, uint _from_plane_gap, uint _to_plane_gap, event_t _event) {
    uint _from_stride = (_width + _from_gap) * _size, _to_stride = (_width + _to_gap) * _size;
    return __myriad_group_copy(_from, _to, _width * _size, _width * _size, _from_stride, _to_stride, _planes,
                               _lines * _from_stride + _from_plane_gap * _size,
                               _lines * _to_stride + _to_plane_gap * _size, _lines * _width * _size, _event);
}

/* These are macros, since published kernels copy to pointers that are `const`. */
#define __ELEMENT_SIZE(to, from)                                                                            \
    (sizeof(*(to)) + 0 * sizeof(struct {                                                                    \
        _Static_assert(sizeof(*(to)) == sizeof(*(from)), "both ends of a copy must have one type"); int _; }))
#define async_work_group_copy_3D3D(to, from, ...) \
    __copy_with_gaps(__ELEMENT_SIZE(to, from), (uint)(to), (uint)(from), __VA_ARGS__)
#define async_work_group_copy_2D2D(to, from, width, lines, from_gap, to_gap, event) \
    async_work_group_copy_3D3D(to, from, width, lines, from_gap, to_gap, 1, 0, 0, event)
#define async_work_group_copy(to, from, count, event) \
    async_work_group_copy_3D3D(to, from, count, 1, 0, 0, 1, 0, 0, event)

/* The stride is that of the end in global memory. */
__BUILTIN event_t __copy_strided(uint _size, const __local void *_to, const __global void *_from, uint _count,
                                 uint _stride, event_t _event) {
    return __copy_with_gaps(_size, (uint)_to, (uint)_from, 1, _count, _stride - 1, 0, 1, 0, 0, _event);
}
__BUILTIN event_t __copy_strided(uint _size, const __global void *_to, const __local void *_from, uint _count,
                                 uint _stride, event_t _event) {
    return __copy_with_gaps(_size, (uint)_to, (uint)_from, 1, _count, 0, _stride - 1, 1, 0, 0, _event);
}
#define async_work_group_strided_copy(to, from, ...) __copy_strided(__ELEMENT_SIZE(to, from), to, from, __VA_ARGS__)

#define prefetch(from, count) ((void)(from), (void)(count))

/* The first few are spelled out, so that a short list of events can stay in registers. */
#define __WAIT(name, Event, wait)                                     \
    __INLINE void name(int _count, Event *_events) {                  \
        if (_count > 0) wait(_events[0]);                             \
        if (_count > 1) wait(_events[1]);                             \
        if (_count > 2) wait(_events[2]);                             \
        if (_count > 3) wait(_events[3]);                             \
        for (int _at = 4; _at < _count; _at++) wait(_events[_at]);    \
    }
__WAIT(wait_group_events, event_t, __myriad_group_wait)
__WAIT(WaitWorkItemDmaEvents, item_dma_event_t, __myriad_item_wait)

/* The calls of Intel's guide to custom layers, whose sizes and strides are in bytes. */
#define WorkGroupDmaCreate3DTransaction(from, to, ...) __myriad_group_copy((uint)(from), (uint)(to), __VA_ARGS__)
#define WorkItemDmaCreate3DTransaction(from, to, ...) __myriad_item_copy((uint)(from), (uint)(to), __VA_ARGS__)
#define WorkGroupDmaCreateStrideTransaction(from, to, from_width, to_width, from_stride, to_stride, size, event) \
    WorkGroupDmaCreate3DTransaction(from, to, from_width, to_width, from_stride, to_stride, 1, 0, 0, size, event)
#define WorkItemDmaCreateStrideTransaction(from, to, from_width, to_width, from_stride, to_stride, size, event) \
    WorkItemDmaCreate3DTransaction(from, to, from_width, to_width, from_stride, to_stride, 1, 0, 0, size, event)
#define WorkItemDmaCreateTransaction(from, to, size, event) \
    WorkItemDmaCreate3DTransaction(from, to, 0, 0, 0, 0, 1, 0, 0, size, event)

/* Lanes in memory, with only the alignment of one. Three lanes take the room of three. */
#define __UNALIGNED(V) struct __attribute__((packed, may_alias)) { V _lanes; }
#define __LOAD(T, n, space, from) __load_##n(T##n, space, (from))
#define __load_(V, space, from) *from
#define __load_3(V, space, from) (V)(from[0], from[1], from[2])
#define __load_2(V, space, from) ((const space __UNALIGNED(V) *)from)->_lanes
#define __load_4 __load_2
#define __load_8 __load_2
#define __load_16 __load_2
#define __STORE(T, n, space, to, x) __store_##n(T##n, space, (to), x)
#define __store_(V, space, to, x) *to = x
#define __store_3(V, space, to, x) to[0] = x.s0, to[1] = x.s1, to[2] = x.s2
#define __store_2(V, space, to, x) ((space __UNALIGNED(V) *)to)->_lanes = x
#define __store_4 __store_2
#define __store_8 __store_2
#define __store_16 __store_2

/* Each moves `n` lanes between a `V` and elements `T` in memory. An offset counts `step` elements. */
#define __WRITABLE(M, ...) M(__global, __VA_ARGS__) M(__local, __VA_ARGS__) M(__private, __VA_ARGS__)
#define __READABLE(M, ...) M(__constant, __VA_ARGS__) __WRITABLE(M, __VA_ARGS__)
#define __LOADER(space, name, V, T, n, step)                    \
    __BUILTIN V##n name(size_t _offset, const space T *_from) { \
        return __TO(V, n, __LOAD(T, n, space, _from + _offset * step)); \
    }
#define __STORER(space, name, V, T, n, step, convert)           \
    __BUILTIN void name(V##n _x, size_t _offset, space T *_to) { \
        T##n _y = convert(_x);                                  \
        __STORE(T, n, space, _to + _offset * step, _y);         \
    }
#define __VLOAD_OF(T, none, name, n) __READABLE(__LOADER, name, T, T, n, n)
#define __VSTORE_OF(T, none, name, n) __WRITABLE(__STORER, name, T, T, n, n, )
#define __VLOAD(name, n) __NUMBERS(__SCALAR, __VLOAD_OF, name, n)
#define __VSTORE(name, n) __NUMBERS(__SCALAR, __VSTORE_OF, name, n)
#define __VLOAD_HALF(name, n, step) __READABLE(__LOADER, name, float, half, n, step)
#define __VSTORE_HALF(name, n, step, mode)                \
    __ROUNDED(float, n, __for_##name, half, mode, __FLOAT_ABOVE, __FLOAT_BELOW) \
    __WRITABLE(__STORER, name, float, half, n, step, __for_##name)

/* Items of one group take turns, so only global memory needs a mutex. It is the C library's. */
void __myriad_lock(int);
void __myriad_unlock(int);
#define __ATOMIC_IN(space, T, name, new, lock, unlock, ...)     \
    __BUILTIN T name(volatile space T *_at, ##__VA_ARGS__) {    \
        lock;                                                   \
        T _old = *_at;                                          \
        *_at = new;                                             \
        unlock;                                                 \
        return _old;                                            \
    }
#define __ATOMIC_OF(T, name, new, ...)                                                          \
    __ATOMIC_IN(__global, T, name, new, __myriad_lock(-1), __myriad_unlock(-1), ##__VA_ARGS__) \
    __ATOMIC_IN(__local, T, name, new, , , ##__VA_ARGS__)
#define __ATOMIC_0(name, new) __ATOMIC_OF(int, name, new) __ATOMIC_OF(uint, name, new)
#define __ATOMIC_1(name, new) __ATOMIC_OF(int, name, new, int _x) __ATOMIC_OF(uint, name, new, uint _x)
#define __ATOMIC_2(name, new) __ATOMIC_OF(int, name, new, int _x, int _y) __ATOMIC_OF(uint, name, new, uint _x, uint _y)

#define __define_atomic_add __ATOMIC_1(atomic_add, (uint)_old + _x)
#define __define_atomic_sub __ATOMIC_1(atomic_sub, (uint)_old - _x)
#define __define_atomic_inc __ATOMIC_0(atomic_inc, (uint)_old + 1)
#define __define_atomic_dec __ATOMIC_0(atomic_dec, (uint)_old - 1)
#define __define_atomic_min __ATOMIC_1(atomic_min, __MIN(_old, _x))
#define __define_atomic_max __ATOMIC_1(atomic_max, __MAX(_old, _x))
#define __define_atomic_and __ATOMIC_1(atomic_and, _old & _x)
#define __define_atomic_or __ATOMIC_1(atomic_or, _old | _x)
#define __define_atomic_xor __ATOMIC_1(atomic_xor, _old ^ _x)
#define __define_atomic_xchg __ATOMIC_1(atomic_xchg, _x) __ATOMIC_OF(float, atomic_xchg, _x, float _x)
#define __define_atomic_cmpxchg __ATOMIC_2(atomic_cmpxchg, _old == _x ? _y : _old)

/* The names of OpenCL 1.0. */
#define atom_add atomic_add
#define atom_sub atomic_sub
#define atom_inc atomic_inc
#define atom_dec atomic_dec
#define atom_min atomic_min
#define atom_max atomic_max
#define atom_and atomic_and
#define atom_or atomic_or
#define atom_xor atomic_xor
#define atom_xchg atomic_xchg
#define atom_cmpxchg atomic_cmpxchg
