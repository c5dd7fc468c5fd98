/* A recursive quicksort of integers. */
#include "common.h"

enum { N = 8192 };
DATA static int keys[N];

static void prepare(void) {}

static void sort(int *low, int *high) {
    if (low >= high) return;
    int pivot = low[(high - low) / 2], *left = low, *right = high;
    while (left <= right) {
        while (*left < pivot) left++;
        while (*right > pivot) right--;
        if (left <= right) {
            int key = *left;
            *left++ = *right;
            *right-- = key;
        }
    }
    sort(low, right);
    sort(left, high);
}

static unsigned turn(unsigned number) {
    for (int i = 0; i < N; i++) keys[i] = next_random();
    sort(keys, keys + N - 1);
    return keys[number % N];
}
