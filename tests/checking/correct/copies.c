// Correct on 1x2: padding, bit-fields, spare room and the ends of strings are copied but never used.
#include <string.h>

#include "../group.h"

struct record {
    char tag;
    int value;
    unsigned is_new : 1, level : 3;
    char name[13];
};
struct record inbox[2];
volatile int ready;

NOINLINE static void fill(struct record *record)
{
    record->tag = 'x', record->value = 5, record->is_new = 1, record->level = 6;
    strcpy(record->name, "abcde");
}

NOINLINE static int is_right(struct record record)
{
    return record.tag == 'x' && record.value == 5 && record.is_new && record.level == 6 &&
           strlen(record.name) == 5 && strcmp(record.name, "abcde") == 0;
}

int main(void)
{
    if (SELF == 1) {
        while (!ready)
            continue;
        COMPILER_FENCE();
        return !is_right(inbox[0]) || !is_right(inbox[1]);
    }
    struct record record, copy;
    fill(&record);
    copy = record;
    e_write(&e_group_config, &copy, 0, 1, &inbox[0], sizeof copy);
    e_dma_copy((void *)&ON(1, inbox[1]), &record, sizeof record);
    ON(1, ready) = 1;
    return !is_right(copy);
}
