/* Formats, conversions, strings and the heap. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static uint64_t next(void)
{
    static uint64_t state = 88172645463325252;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static unsigned sum(const unsigned char *bytes, int count)
{
    unsigned hash = 0;
    while (count--)
        hash = hash * 31 + *bytes++;
    return hash;
}

int main(void)
{
    char text[512];
    for (int turn = 0; turn < 200; turn++) {
        uint64_t bits = next(), whole = next() >> turn % 64;
        double any, moderate = (double)(int64_t)whole / (1 << turn % 30);
        memcpy(&any, &bits, sizeof any);
        if (!isnormal(any))
            continue;
        printf("%.17g %e %a %g | %f %12.3f %-+14.0f %G\n", any, any, any, any, moderate, moderate, moderate, moderate);
        printf("%lld %" PRIu64 " %#llo %08x %hhd %hu %*d %zu\n", (long long)bits, whole, (unsigned long long)whole,
               (unsigned)bits, (int)bits, (int)bits, turn % 20 - 10, (int)whole, (size_t)turn);
        snprintf(text, sizeof text, "%.17g %llx word%d", any, (unsigned long long)whole, turn);
        double read;
        unsigned long long number;
        char word[16];
        int count = sscanf(text, "%lf %llx %5[a-z]", &read, &number, word);
        printf("%d %d %d %s %d\n", count, read == any, number == whole, word, strtod(text, NULL) == any);
        snprintf(text, sizeof text, "%.9g", moderate);
        printf("%a\n", strtof(text, NULL));
    }
    printf("%f %f %5.2s|%c|%%|%Lf|%.0f %.0f\n", INFINITY, -0.0, "abc", 'x', 1.5L, 0.5, 1.5);

    unsigned char bytes[128];
    for (int turn = 0; turn < 400; turn++) {
        int to = next() % 32, from = next() % 32, count = next() % 60;
        for (int at = 0; at < 128; at++)
            bytes[at] = at * 7 + turn;
        memmove(bytes + to, bytes + from, count);
        memcpy(bytes + 64 + to, bytes + from, count / 2);
        memset(bytes + from + 40, turn - 200, to);
        printf("%x\n", sum(bytes, 128));
    }

    int *numbers = NULL;
    for (int count = 1; count <= 300; count++) {
        numbers = realloc(numbers, count * sizeof *numbers);
        numbers[count - 1] = next() % 1000;
        void *aligned = aligned_alloc(64, 64 * count), *plain = calloc(count, 3);
        if ((uintptr_t)aligned % 64 || (uintptr_t)plain % 16 || sum(plain, 3 * count))
            return 1;
        memset(plain, 1, 3 * count);
        free(count % 2 ? aligned : plain);
    }
    qsort(numbers, 300, sizeof *numbers, ascending);
    printf("%x\n", sum((unsigned char *)numbers, 1200));
    volatile size_t half_of_all = SIZE_MAX / 2 + 2;
    printf("%d %d %d\n", !calloc(half_of_all, 2), !malloc(half_of_all * 2 - 8), !aligned_alloc(64, half_of_all * 2 - 66));

    strcpy(text, "One, two;three");
    for (char *word = strtok(text, ", ;"); word; word = strtok(NULL, ", ;"))
        printf("%c%s %d %d\n", toupper(*word), word + 1, (int)strlen(word), strstr(word, "re") != NULL);
    time_t moment = 1700000000;
    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %a", gmtime(&moment));
    printf("%s", text);
}
