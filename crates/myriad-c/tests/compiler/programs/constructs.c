/* The parts of C that need more of a compiler than arithmetic does. */
#include <complex.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

#define APART __attribute__((noinline))

typedef struct { char tag; double value; short rest[9]; } Record;
typedef float float8 __attribute__((vector_size(32)));
typedef _Float16 half8 __attribute__((vector_size(16)));

static volatile int three = 3;

APART Record changed(Record record)
{
    record.value *= 2, record.rest[three]++;
    return record;
}

APART double total(const char *kinds, ...)
{
    va_list first, list;
    va_start(first, kinds);
    va_copy(list, first);
    double sum = 0;
    for (; *kinds; kinds++)
        sum = 3 * sum + (*kinds == 'i'   ? va_arg(list, int)
                         : *kinds == 'l' ? va_arg(list, long long)
                         : *kinds == 'd' ? va_arg(list, double)
                                         : va_arg(list, Record).value);
    va_end(list);
    va_end(first);
    return sum;
}

APART int chosen(long long key)
{
    switch (key) {
    case -5: return putchar('a');
    case 1: case 2: putchar('b');
    case 3: return putchar('c');
    case 4: return putchar('d') + 1;
    case 6: return putchar('e') + 2;
    case 7: return putchar('f') + 3;
    case 1000: return putchar('g') + 4;
    case 0x100000003: return putchar('h') + 5;
    default: return 0;
    }
}

APART int interpret(const char *code)
{
    static void *const steps[] = {&&stop, &&twice, &&more};
    int value = 1;
    goto *steps[*code++ - '0'];
twice:
    value *= 2;
    goto *steps[*code++ - '0'];
more:
    value += three;
    goto *steps[*code++ - '0'];
stop:
    return value;
}

APART int stacks(int turns)
{
    _Alignas(128) volatile char aligned[3] = {1};
    int sum = (uintptr_t)aligned % 128;
    for (int turn = 1; turn <= turns; turn++) {
        volatile int row[1000 + turn];
        row[turn] = turn;
        sum += row[turn] + sizeof row;
    }
    __asm__("" : "+r"(sum));
    return sum;
}

APART half8 halves(half8 a, float8 b)
{
    return __builtin_convertvector(__builtin_convertvector(a, float8) * b, half8) + a;
}

static void show(double complex z)
{
    if (isinf(creal(z)) || isinf(cimag(z)))
        puts("infinite");
    else
        printf("%.6g %.6g\n", creal(z) + 0.0, cimag(z) + 0.0);
}

int main(void)
{
    Record record = {'r', 1.25, {0, 1, 2, 3}}, other = changed(record);
    double (*volatile pointer)(const char *, ...) = total;
    printf("%g %d %g %d\n", record.value, record.rest[3], other.value, other.rest[3]);
    printf("%g %g\n", total("idilr", 1, 2.5, 3, 1LL << 33, other), pointer("rd", record, 0.5));

    int sum = chosen(0x100000003) + chosen(1000) + chosen(0x100000004);
    for (int key = -6; key < 9; key++)
        sum += chosen(key);
    printf(" %d %d %d\n", sum, interpret("1211220"), stacks(1000 * three));

    struct __attribute__((packed)) { unsigned a : 3; long long b : 61; int c : 17; } volatile fields = {5, -77, -9};
    fields.b *= 1LL << 40, fields.c -= 3;
    printf("%d %lld %d\n", fields.a, (long long)fields.b, fields.c);

    half8 result = halves((half8){1, 2, 1000, -0.1f, 6e-8f, 60000, 3, 4}, (float8){0.1f, 3, 7.7f, 1, 2, 2, 0, -1});
    for (int lane = 0; lane < 8; lane++)
        printf("%g ", (double)result[lane]);

    volatile double numbers[] = {0, -0.0, 1e-310, -2, 1e300, INFINITY, -INFINITY, NAN};
    for (int at = 0; at < 8; at++) {
        double x = numbers[at], y = numbers[(at + 3) % 8];
        printf("%d%d%d%d%d %d%d%d%d ", !!isnormal(x), !!isfinite(x), !!isinf(x), !!signbit(x),
               fpclassify(x) == FP_SUBNORMAL, !(x < y), !(x >= y), islessgreater(x, y), isunordered(x, y));
    }
    volatile double complex a = 3 + 4 * I, large = 1e300 - 2e300 * I, infinite = __builtin_complex((double)INFINITY, (double)NAN);
    show(a * a), show(a / (a + 1)), show(large / (large + 1e300)), show(infinite * a), show(a / infinite);
    show(a / (a - a)), show((float complex)a / (float complex)(a * a)), show(csqrt(a));

    _Atomic short counter = 5;
    short expected = 9;
    printf("%d", atomic_fetch_sub(&counter, 7));
    printf(" %d", atomic_compare_exchange_strong(&counter, &expected, 1));
    printf(" %d %d\n", expected, atomic_exchange(&counter, 2));
}
