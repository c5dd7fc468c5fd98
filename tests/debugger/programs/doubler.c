/* Doubles the number that the host gives it. */
volatile int question __attribute__((section(".data_bank2")));
#define ANSWER (*(volatile int *)0x6000)

int main(void) {
    while (question == 0) {
    }
    ANSWER = 2 * question; /* answer */
    return 0;
}
