// Correct with a host: it polls words, with sleeps and without, and a whole mailbox; and it sleeps.
#include "../group.h"

struct mailbox {
    unsigned input[80], output[80], go, sum, done;
};
#define MAILBOX 0x4000
#define ROUNDS 8

#ifdef __epiphany__
int main(void)
{
    volatile struct mailbox *box = (void *)MAILBOX;
    for (unsigned round = 1; round <= ROUNDS; round++) {
        while (box->go != round)
            continue;
        work(round % 2 * 20000);
        for (unsigned word = 0; word < 80; word++)
            box->output[word] = box->input[word] + 1;
        box->sum = round;
        box->done = round;
    }
    return 0;
}
#else
#include <stddef.h>

#define AT(member) (MAILBOX + offsetof(struct mailbox, member))

static void await_round(unsigned col, unsigned round)
{
    unsigned words[2];
    switch ((round - 1) / 2) {
    case 0:
        await(0, col, AT(done), round);
        break;
    case 1:
        while (e_read(&group, 0, col, AT(done), words, 4), words[0] != round)
            usleep(10);
        break;
    case 2:
        do
            e_read(&group, 0, col, AT(sum), words, sizeof words);
        while (words[1] != round);
        break;
    default:
        usleep(10000);
    }
}

int main(int argc, char **argv)
{
    load(argv[1], 1, 2);
    e_start_group(&group);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        unsigned words[80] = {[79] = round};
        for (unsigned col = 0; col < 2; col++) {
            e_write(&group, 0, col, AT(input), words, sizeof words);
            e_write(&group, 0, col, AT(go), &round, sizeof round);
        }
        for (unsigned col = 0; col < 2; col++) {
            await_round(col, round);
            e_read(&group, 0, col, AT(output), words, sizeof words);
            if (words[79] != round + 1)
                return 1;
        }
    }
    return 0;
}
#endif
