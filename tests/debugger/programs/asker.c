/* The host of doubler.c. */
#include <e-hal.h>
#include <e-loader.h>
#include <stdio.h>

int main(int argc, char **argv) {
    e_epiphany_t group;
    int question = 21, answer = 0;
    e_init(NULL);
    e_reset_system();
    e_open(&group, 0, 0, 1, 2);
    if (argc < 2 || e_load_group(argv[1], &group, 0, 0, 1, 2, E_TRUE) != E_OK)
        return 9;
    e_write(&group, 0, 1, 0x4000, &question, sizeof question);
    while (answer == 0)
        e_read(&group, 0, 1, 0x6000, &answer, sizeof answer);
    printf("answer %d\n", answer);
    e_close(&group);
    e_finalize();
    return answer == 42 ? 0 : 3;
}
