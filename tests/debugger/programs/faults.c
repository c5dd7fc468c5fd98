/* Goes wrong in the way that its first argument names. */
#include <stdio.h>

int target;
int *volatile pointer = &target;
volatile int flag;

__attribute__((noinline)) void spoil(void) {
    pointer = (int *)0x40000000; /* spoil */
}

int main(int argc, char **argv) {
    char line[32];
    switch (argc > 1 ? argv[1][0] : 0) {
    case 'w':
        spoil();
        *pointer = 1; /* wild */
        break;
    case 'h':
        while (!flag) { /* hang */
        }
        break;
    case 'e':
        for (;;)
            target++; /* endless */
    case 'b':
        __asm__ volatile("bkpt");
        return 7;
    case 'i':
        while (fgets(line, sizeof line, stdin))
            printf("got %s", line); /* echo */
    }
    return 0; /* last */
}
