#pragma OPENCL EXTENSION cl_khr_fp16 : enable

/* Scales each row of a matrix to a length of 1. A work group takes one row, and each of its items
 * takes eight columns. The number of items is a power of two, and at most 256. */
kernel void normalise(global const half8 *rows, global half8 *scaled) {
    local half8 row[256];
    local float squares[256];
    int item = get_local_id(0), items = get_local_size(0), first = get_group_id(0) * items;

    event_t fetched = async_work_group_copy(row, rows + first, items, 0);
    wait_group_events(1, &fetched);

    float8 own = convert_float8(row[item]);
    squares[item] = dot(own.lo, own.lo) + dot(own.hi, own.hi);
    for (int step = items / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < step)
            squares[item] += squares[item + step];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    row[item] = convert_half8(own * rsqrt(squares[0]));
    barrier(CLK_LOCAL_MEM_FENCE);

    event_t stored = async_work_group_copy(scaled + first, row, items, 0);
    wait_group_events(1, &stored);
}
