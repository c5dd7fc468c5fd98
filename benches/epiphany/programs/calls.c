/* Indirect calls: a random program of eight operations, run through a table of functions. */

#include "common.h"

#ifndef ROUNDS
#define ROUNDS 200000
#endif
#define LENGTH 512

typedef uint32_t operation(uint32_t value, uint32_t operand);

static uint32_t add(uint32_t value, uint32_t operand) { return value + operand; }
static uint32_t subtract(uint32_t value, uint32_t operand) { return operand - value; }
static uint32_t flip(uint32_t value, uint32_t operand) { return value ^ operand << 9; }
static uint32_t rotate(uint32_t value, uint32_t operand) { return (value << 7 | value >> 25) + operand; }
static uint32_t fold(uint32_t value, uint32_t operand) { return value ^ value >> 11 ^ operand; }
static uint32_t spread(uint32_t value, uint32_t operand) { return value + (value << 3) + operand; }
static uint32_t invert(uint32_t value, uint32_t operand) { return ~value + operand; }
static uint32_t at_least(uint32_t value, uint32_t operand) { return value < operand ? operand : value; }

static operation *const operations[] = {add, subtract, flip, rotate, fold, spread, invert, at_least};
static operation *program[LENGTH];

ROUND uint32_t run(uint32_t value) {
    for (uint32_t step = 0; step < LENGTH; step++)
        value = program[step](value, step);
    return value;
}

int main(void) {
    for (int step = 0; step < LENGTH; step++)
        program[step] = operations[next_random() & 7];
    uint32_t value = 1;
    for (int round = 0; round < ROUNDS; round++)
        value = run(value);
    return report(value);
}
