/* Sorting: recursive quicksort of random words. */

#include "common.h"

#ifndef ROUNDS
#define ROUNDS 2500
#endif
#define COUNT 4096

static uint32_t items[COUNT];

ROUND void quicksort(int low, int high) {
    while (low < high) {
        uint32_t pivot = items[(low + high) / 2];
        int i = low, j = high;
        while (i <= j) {
            while (items[i] < pivot)
                i++;
            while (items[j] > pivot)
                j--;
            if (i <= j) {
                uint32_t held = items[i];
                items[i++] = items[j];
                items[j--] = held;
            }
        }
        quicksort(low, j);
        low = i;
    }
}

int main(void) {
    uint32_t sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COUNT; i++)
            items[i] = next_random();
        quicksort(0, COUNT - 1);
        sum += items[round & (COUNT - 1)];
    }
    return report(sum);
}
