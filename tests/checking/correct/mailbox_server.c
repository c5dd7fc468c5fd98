// Correct on 2x2: one core serves whichever of the others has asked.
#include "../group.h"

#define ROUNDS 5

volatile unsigned questions[4], asked[4], answer, answered;

int main(void)
{
    if (SELF == 0) {
        for (unsigned served = 0; served < 3 * ROUNDS;)
            for (unsigned core = 1; core < 4; core++)
                if (asked[core]) {
                    asked[core] = 0;
                    ON(core, answer) = 2 * questions[core];
                    ON(core, answered) = 1;
                    served++;
                }
        return 0;
    }
    for (unsigned round = 1; round <= ROUNDS; round++) {
        ON(0, questions[SELF]) = round;
        ON(0, asked[SELF]) = 1;
        while (!answered)
            continue;
        answered = 0;
        if (answer != 2 * round)
            return 1;
    }
    return 0;
}
