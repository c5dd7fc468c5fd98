/* A program in the style of eSDK 2014.11. */
#include "expect.h"

inline twice(int value)
{
    return 2 * value;
}

int answer(void);
__asm__(".text\n.global _answer\n_answer: mov r0, #21\nrts");

main()
{
    EXPECT(twice(answer()) == 42 && e_group_config.objtype == E_EPI_GROUP);
    return 0;
}
