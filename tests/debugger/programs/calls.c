/* One core: calls, recursion and data of every kind. Tests find lines by their comments. */
#include <stdio.h>

enum colour { RED, GREEN = 5, BLUE };
typedef struct point {
    short x, y;
} point;
struct shape {
    const char *name;
    enum colour colour;
    point corners[3];
    unsigned is_filled : 1;
    int tilt : 5;
    union {
        float area;
        unsigned bits;
    };
    struct shape *next;
};

struct shape square = {"square", RED, {{0, 0}}, 0, 3, {1.0f}, 0};
struct shape triangle = {"triangle", BLUE, {{1, 2}, {3, 4}, {-5, 6}}, 1, -7, {2.5f}, &square};
int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
long long large = -5000000000;
unsigned char small = 200;
double third = 1.0 / 3;
char word[8] = "mesh";
int total;

__attribute__((noinline)) int factorial(int n) {
    if (n <= 1)                  /* test */
        return 1;                /* base */
    return n * factorial(n - 1); /* recurse */
}

static inline __attribute__((always_inline)) void add(int amount) {
    *(volatile int *)&total += amount; /* add */
}

int main(void) {
    int limit = 3;                    /* first */
    for (int i = 1; i <= limit; i++) { /* loop */
        int term = factorial(i);      /* call */
        add(term);                    /* inline */
    }
    printf("total %d\n", total); /* print */
#ifdef EXPRESSIONS
#define SHOW(expression) printf("%lld\n", (long long)(expression));
#include EXPRESSIONS
#endif
    return total; /* last */
}
