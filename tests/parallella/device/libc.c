/* What a C program expects of the start-up code and the C library. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* With an underscore in front, these would clash with the linker's symbols. */
#ifndef OLD
int start = 6, end = 7;
#else
static int start = 6, end = 7;
#endif

static int constructed;

__attribute__((constructor)) static void before(void)
{
    constructed = 1;
}

__attribute__((destructor)) static void last(void)
{
#ifdef LINE_END
    puts(" last");
#else
    printf(" last");
#endif
}

static void at_end(void)
{
    printf("at exit");
}

int main(void)
{
    volatile float half = 0.5f;
    char *text = malloc(64);
    sprintf(text, "%d %d %.2f %" PRIu64 " %hhd", constructed, start * end, half * half, UINT64_MAX, 257);
    puts(text);
    printf("%d %llu\n", malloc(64 << 20) == NULL, strtoull("12345678901234567890", NULL, 10));
    atexit(at_end);
    return 3;
}
