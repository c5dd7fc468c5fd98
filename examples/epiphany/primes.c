/* Counts the primes below LIMIT on 16 cores. docs/epiphany/tutorial.md walks through it.
 *
 *     corefield run examples/epiphany/primes.c --cores all
 */

#include <e-lib.h>
#include <stdio.h>

#define CORES 16
#define LIMIT 4000

/* Every core has its own copy of this array. Only the copy in core (0,0) is used. */
struct mailbox {
    volatile int count, ready;
} mailboxes[CORES];

static int is_prime(int number) {
    for (int factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0)
            return 0;
    return number >= 2;
}

int main(void) {
    int self = e_group_config.core_row * e_group_config.group_cols + e_group_config.core_col;
    int count = 0;
    for (int number = self; number < LIMIT; number += CORES)
        count += is_prime(number);

    struct mailbox *mailbox = e_get_global_address(0, 0, &mailboxes[self]);
    mailbox->count = count;
    mailbox->ready = 1;

    if (self == 0) {
        int total = 0;
        for (int core = 0; core < CORES; core++) {
            while (!mailboxes[core].ready) {
            }
            total += mailboxes[core].count;
        }
        printf("%d primes\n", total);
    }
    return 0;
}
