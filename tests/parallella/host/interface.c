/* The library's calls, used rightly. */
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>

#include "scenario.h"

SCENARIO(layout)
{
    /* The sizes that the eSDK's headers give, for 32-bit and for 64-bit hosts. */
    int wide = sizeof(void *) == 8;
    EXPECT(sizeof(e_platform_t) == (wide ? 112 : 88) && sizeof(e_chip_t) == (wide ? 120 : 100));
    EXPECT(sizeof(e_memseg_t) == (wide ? 40 : 20) && sizeof(e_epiphany_t) == (wide ? 56 : 44));
    EXPECT(sizeof(e_core_t) == (wide ? 128 : 72) && sizeof(e_mem_t) == (wide ? 88 : 44));
    EXPECT(sizeof(e_shmtable_t) == 19000 && offsetof(e_shmseg_t, paddr) == 272);

    extern e_platform_t e_platform;
    e_platform_t copy;
    EXPECT(e_get_platform_info(&copy) == E_OK && copy.chip == NULL && copy.row == 32);
    EXPECT(copy.type == E_PARALLELLA1601 && strcmp(copy.version, "PARALLELLA1601") == 0);
    EXPECT(e_platform.chip[0].ioregs_e == 0x083f0000 && e_platform.chip[0].ioregs_s == 0x0c2f0000);
    EXPECT(e_platform.emem[0].size == 32 << 20);
    EXPECT(chip.row == 32 && chip.core[1][2].row == 1 && chip.core[1][2].id == 0x84a);
    EXPECT(e_is_addr_on_chip((void *)0x8cb00000) && !e_is_addr_on_chip((void *)0x80c00000));
}

SCENARIO(groups)
{
    e_epiphany_t group;
    EXPECT(e_open(&group, 1, 2, 3, 2) == E_OK);
    EXPECT(e_load_group(worker, &group, 1, 0, 2, 2, E_TRUE) == E_OK);
    usleep(1000);
    for (unsigned core = 0; core < 6; core++) {
        unsigned row, col;
        struct mailbox mailbox;
        e_get_coords_from_num(&group, core, &row, &col);
        EXPECT(e_read(&group, row, col, MAILBOX_ADDRESS, &mailbox, sizeof mailbox) == 16);
        unsigned expected = (0x84a + 64 * row + col) << 16 | 0x84a << 4 | 1;
        EXPECT(mailbox.result == (row > 0 ? expected : 0));
    }
}

SCENARIO(copies)
{
    static unsigned char out[1 << 20], in[1 << 20];
    e_mem_t window, overlap;
    for (size_t i = 0; i < sizeof out; i++)
        out[i] = i * 7 + i / 251;
    EXPECT(e_alloc(&window, 0x1001, sizeof out) == E_OK && e_alloc(&overlap, 0x1002, 4) == E_OK);
    for (size_t size = 1; size <= sizeof out; size *= 4) {
        EXPECT(e_write(&window, 9, 9, 0, out, size) == (ssize_t)size);
        EXPECT(e_read(&window, 9, 9, 0, in, size) == (ssize_t)size && memcmp(in, out, size) == 0);
    }
    EXPECT(e_read(&overlap, 0, 0, 0, in, 4) == 4 && memcmp(in, out + 1, 4) == 0);
    EXPECT(e_write(&chip, 3, 2, 0, out, 0x8000) == 0x8000 && ee_read_word(&chip, 3, 3, 0) == 0);
    EXPECT(e_read(&chip, 3, 2, 0x7ffd, in, 3) == 3 && memcmp(in, out + 0x7ffd, 3) == 0);
    /* A register is one word, whatever the size. */
    EXPECT(e_read(&chip, 3, 2, E_REG_COREID, in, 64) == 4 && ee_read_reg(&chip, 3, 2, 0x704) == 0x8ca);
}

SCENARIO(long_write_wakes_core)
{
    unsigned block[1024] = {AWAIT_ARGUMENT, 41};
    start(AWAIT_ARGUMENT, 0);
    usleep(1000);
    EXPECT(e_write(&chip, 0, 0, MAILBOX_ADDRESS, block, sizeof block) == sizeof block);
    while (block[2] == 0)
        e_read(&chip, 0, 0, MAILBOX_ADDRESS, block, sizeof block);
    EXPECT(block[2] == 42);
}

/* The library stops reporting each word of such a sweep, but must not miss one that matters. */
SCENARIO(sweeps)
{
    for (unsigned place = 0; place < 0x8000; place += 4) {
        ee_write_word(&chip, 1, 1, place, place);
        EXPECT(ee_read_word(&chip, 1, 1, place) == (int)place);
    }
    EXPECT(ee_read_reg(&chip, 1, 1, E_REG_COREID) == 0x849);
    start(AWAIT_ARGUMENT, 0);
    usleep(1000);
    for (unsigned place = 0; place < 0x8000; place += 4)
        EXPECT(ee_read_word(&chip, 1, 1, place) == (int)place);
    /* A pulse, which the core must see. */
    ee_write_word(&chip, 0, 0, MAILBOX_ADDRESS + 4, 41);
    ee_write_word(&chip, 0, 0, MAILBOX_ADDRESS + 4, 0);
    EXPECT(result() == 42);
}

SCENARIO(absolute_addresses)
{
    unsigned words[2] = {0x1234, 0x5678}, back[2];
    EXPECT(ee_write_abs(0x84a02000, words, 8) == 8 && ee_read_word(&chip, 1, 2, 0x2004) == 0x5678);
    EXPECT(ee_write_abs(0x8e000010, words, 8) == 8 && ee_read_abs(0x8e000014, back, 4) == 4);
    EXPECT(back[0] == 0x5678 && ee_read_abs(0x84af0700, back, 8) == 8 && back[1] == 0x84a);
    e_chip_t known = {.version = "E64G401"};
    EXPECT(ee_set_chip_params(&known) == E_OK && known.num_cores == 64);
    EXPECT(known.ioregs_e == 0x087f0000 && e_chip_params_table[0].ioregs_s == 0x0c2f0000);
}

SCENARIO(regions)
{
    e_mem_t region, again;
    EXPECT(e_shm_alloc(&region, "mailbox", 64) == E_OK);
    EXPECT(e_shm_alloc(&again, "mailbox", 64) == E_ERR && errno == EEXIST);
    EXPECT(e_shm_attach(&again, "mailbox") == E_OK && again.emap_size == 64);
    EXPECT(e_shm_get_shmtable()->regions[0].shm_seg.paddr == (void *)0x8f004a40);
    start(FILL_REGION, 0);
    usleep(1000);
    EXPECT(ee_mread_word(&again, 60) == 0x600d);
    EXPECT(e_shm_release("mailbox") == E_OK && e_shm_release("mailbox") == E_OK);
    EXPECT(e_shm_release("mailbox") == E_ERR);
}

/* 600 cycles are a microsecond. */
SCENARIO(sleeps)
{
    start(WAIT_CYCLES, 600 * 3500);
    usleep(1000);
    nanosleep(&(struct timespec){0, 1000000}, NULL);
    clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){0, 1000000}, NULL);
    EXPECT(result() == 0);
    usleep(600);
    EXPECT(result() == 1);
    sleep(3600);
}

/* Hosts count on their own slowness: on a board, each of these takes over a millisecond. */
SCENARIO(slow_calls)
{
    static char bytes[256 << 10];
    e_mem_t window;
    e_alloc(&window, 0, sizeof bytes);
    start(WAIT_CYCLES, 600000);
    EXPECT(result() == 0 && e_write(&window, 0, 0, 0, bytes, sizeof bytes) > 0 && result() == 1);
    start(WAIT_CYCLES, 600000);
    EXPECT(result() == 0 && e_write(&chip, 1, 1, 0, bytes, 32 << 10) > 0 && result() == 1);
    start(WAIT_CYCLES, 600000);
    EXPECT(result() == 0 && e_load(worker, &chip, 2, 2, E_FALSE) == E_OK && result() == 1);
}

SCENARIO(polls)
{
    start(WAIT_CYCLES, 6000000);
    unsigned reads = 1;
    while (result() == 0)
        reads++;
    /* Each takes a microsecond. The board runs up to a millisecond ahead, and skips those. */
    EXPECT(reads > 8900 && reads <= 10000);
}

SCENARIO(control)
{
    start(COUNT, 0);
    usleep(100);
    EXPECT(e_halt(&chip, 0, 0) == E_OK);
    unsigned count = result();
    usleep(100);
    EXPECT(count > 0 && result() == count && e_resume(&chip, 0, 0) == E_OK);
    usleep(100);
    EXPECT(result() > count && e_reset_group(&chip) == E_OK);
    count = result();
    usleep(100);
    EXPECT(result() == count);

    start(COUNT_SIGNALS, 0);
    for (unsigned sent = 0; sent < 3; sent++) {
        usleep(100);
        EXPECT(result() == sent && e_signal(&chip, 0, 0) == E_OK);
    }
}

SCENARIO(register_pointer)
{
    volatile uint32_t *registers = chip.core[0][0].regs.base;
    EXPECT(e_load(worker, &chip, 0, 0, E_FALSE) == E_OK && registers[0x704 / 4] == 0x808);
    registers[0x42c / 4] = 1;
    usleep(1000);
    EXPECT(result() == 0x08088081);
}

SCENARIO(pointer_polls)
{
    volatile struct mailbox *mailbox = mapped_mailbox();
    start(ECHO, 0);
    for (unsigned round = 1; round <= 20; round++) {
        mailbox->argument = round;
        while (mailbox->result != round)
            continue;
    }
}

SCENARIO(pointer_wakes_core)
{
    start(AWAIT_ARGUMENT, 0);
    usleep(1000);
    mapped_mailbox()->argument = 41;
    usleep(1000);
    EXPECT(result() == 42);
}

SCENARIO(pointer_as_buffer)
{
    int ends[2];
    start(AWAIT_ARGUMENT, 0);
    usleep(1000);
    EXPECT(pipe(ends) == 0 && write(ends[1], &(unsigned){41}, 4) == 4);
    EXPECT(read(ends[0], (void *)&mapped_mailbox()->argument, 4) == 4);
    usleep(1000);
    EXPECT(result() == 42);
}

/* The code is `mov r0, #N` and `rts`, hot enough to be translated before it changes. */
SCENARIO(pointer_changes_code)
{
    uint16_t code[] = {0x0003 | 1 << 5, 0x194f, 0x0402};
    e_load(worker, &chip, 0, 0, E_FALSE);
    e_write(&chip, 0, 0, CODE_ADDRESS, code, sizeof code);
    ee_write_word(&chip, 0, 0, MAILBOX_ADDRESS, CALL_CODE);
    e_start(&chip, 0, 0);
    usleep(5000);
    EXPECT(result() == 1);
    *(volatile uint16_t *)((char *)chip.core[0][0].mems.base + CODE_ADDRESS) = 0x0003 | 2 << 5;
    while (mapped_mailbox()->result != 2)
        continue;
}

static void *await_result(void *unused)
{
    while (result() == 0)
        usleep(100);
    return unused;
}

SCENARIO(threads)
{
    pthread_t threads[3];
    start(WAIT_CYCLES, 600000);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, await_result, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void *await_by_pointer(void *unused)
{
    mapped_mailbox()->argument = 41;
    while (mapped_mailbox()->result != 42)
        continue;
    return unused;
}

/* The simulator is not told of this thread, since no call follows its start. */
SCENARIO(late_thread)
{
    pthread_t thread;
    start(AWAIT_ARGUMENT, 0);
    pthread_create(&thread, NULL, await_by_pointer, NULL);
    pthread_exit(NULL);
}

SCENARIO(forks)
{
    int status;
    start(AWAIT_ARGUMENT, 0);
    if (fork() == 0) {
        ee_write_word(&chip, 0, 0, MAILBOX_ADDRESS + 4, 41);
        await_result(NULL);
        exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0 && wait(NULL) < 0 && result() == 42);
}
