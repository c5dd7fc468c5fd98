/* The eSDK's tools for the board, and sleep: one program, which acts by the name it is given. */

#include <e-loader.h>
#include <e-trace.h>
#include <epiphany-hal-api-local.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXIT_USAGE 2

const bool corefield_is_tool = true;

static const char *usage;
static char **arguments; /* those not yet taken */

static _Noreturn void refuse(const char *problem, const char *word)
{
    fprintf(stderr, "error: %s%s\nusage: %s\n", problem, word, usage);
    exit(EXIT_USAGE);
}

static void check(bool succeeded)
{
    if (!succeeded)
        exit(EXIT_FAILURE);
}

static bool take_flag(const char *flag)
{
    bool is_present = *arguments != NULL && strcmp(*arguments, flag) == 0;
    arguments += is_present;
    return is_present;
}

static uint32_t parse_number(const char *word, int base)
{
    char *end;
    long long value = strtoll(word, &end, base);
    if (end == word || *end != '\0' || value < INT32_MIN || value > UINT32_MAX)
        refuse(base == 16 ? "not a 32-bit hexadecimal number: " : "not a number: ", word);
    return value;
}

static uint32_t take_number(const char *name, int base)
{
    if (*arguments == NULL)
        refuse("missing ", name);
    return parse_number(*arguments++, base);
}

static void expect_end(void)
{
    if (*arguments != NULL)
        refuse("unexpected argument ", *arguments);
}

/* A word in a core, or in external memory. */
struct place {
    bool is_external;
    unsigned row, col;
    uint32_t address;
    union {
        e_epiphany_t core;
        e_mem_t memory;
    } handle;
};

static struct place take_place(void)
{
    struct place place = {.row = take_number("ROW", 10)};
    place.is_external = (int)place.row < 0;
    place.col = place.is_external ? 0 : take_number("COL", 10);
    place.address = take_number("ADDRESS", 16) & ~3u;
    return place;
}

static void open_place(struct place *place, bool is_verbose)
{
    extern e_platform_t e_platform;
    check(e_init(NULL) == E_OK);
    if (place->is_external)
        check(e_alloc(&place->handle.memory, 0, e_platform.emem[0].size) == E_OK);
    else
        check(e_open(&place->handle.core, place->row, place->col, 1, 1) == E_OK);
    if (is_verbose && place->is_external)
        printf("External memory, from offset 0x%x:\n", place->address);
    else if (is_verbose)
        printf("Core (%u,%u), from address 0x%x:\n", place->row, place->col, place->address);
}

static void read_words(void)
{
    bool is_verbose = take_flag("-v"), is_raw = take_flag("-r");
    struct place place = take_place();
    uint32_t count = *arguments != NULL ? take_number("WORDS", 10) : 1;
    expect_end();
    open_place(&place, is_verbose);
    for (uint32_t value; count > 0; count--, place.address += sizeof value) {
        check(e_read(&place.handle, 0, 0, place.address, &value, sizeof value) == sizeof value);
        if (!is_raw)
            printf("[0x%08x] = ", place.address);
        printf("0x%08x\n", value);
    }
}

static void write_word(struct place *place, uint32_t value, bool is_verbose)
{
    check(e_write(&place->handle, 0, 0, place->address, &value, sizeof value) == sizeof value);
    if (is_verbose)
        printf("[0x%08x] = 0x%08x\n", place->address, value);
    place->address += sizeof value;
}

static void write_words(void)
{
    bool is_verbose = take_flag("-v");
    struct place place = take_place();
    bool must_ask = *arguments == NULL;
    /* A mistake in a later value must not leave the earlier ones written. */
    for (char **word = arguments; *word != NULL; word++)
        parse_number(*word, 16);
    open_place(&place, is_verbose);
    while (*arguments != NULL)
        write_word(&place, take_number("VALUE", 16), is_verbose);
    while (must_ask) {
        char line[80], word[80];
        if (isatty(STDIN_FILENO))
            fprintf(stderr, "[0x%08x] = ", place.address);
        must_ask = fgets(line, sizeof line, stdin) != NULL && sscanf(line, "%79s", word) == 1;
        if (must_ask)
            write_word(&place, parse_number(word, 16), is_verbose);
    }
}

static void reset(void)
{
    expect_end();
    check(e_init(NULL) == E_OK && e_reset_system() == E_OK);
}

static void load(void)
{
    /* The chip is reset with or without -r, as since eSDK 2015.1. */
    e_bool_t start = E_FALSE;
    do
        start |= take_flag("-s") || take_flag("--start");
    while (take_flag("-r") || take_flag("--reset"));
    if (*arguments == NULL)
        refuse("missing ", "FILE");
    const char *file = *arguments++;
    unsigned row = 0, col = 0, rows = 1, cols = 1;
    if (*arguments != NULL) {
        row = take_number("ROW", 10);
        col = take_number("COL", 10);
    }
    if (*arguments != NULL) {
        rows = take_number("ROWS", 10);
        cols = take_number("COLS", 10);
    }
    reset();
    e_epiphany_t group;
    check(e_open(&group, row, col, rows, cols) == E_OK);
    check(e_load_group(file, &group, 0, 0, rows, cols, start) == E_OK);
}

static void show_revision(void)
{
    expect_end();
    check(e_init(NULL) == E_OK);
    unsigned version = ee_read_esys(E_SYS_VERSION);
    printf("Epiphany Hardware Version: %02x.%02x.%02x.%02x\n\nSimulated by corefield\n",
           version >> 24, version >> 16 & 0xff, version >> 8 & 0xff, version & 0xff);
}

static void dump_registers(void)
{
    /* Runs of consecutive registers. */
    static const struct {
        e_core_reg_id_t first;
        const char *prefix, *names;
    } runs[] = {
        {E_REG_CONFIG, "", "config status pc debugstatus"},
        {E_REG_LC, "", "lc ls le iret imask ilat ilatst ilatcl ipend ctimer0 ctimer1 fstatus"},
        {E_REG_DEBUGCMD, "", "debugcmd"},
        {E_REG_DMA0CONFIG, "dma0", "config stride count srcaddr dstaddr autodma0 autodma1 status"},
        {E_REG_DMA1CONFIG, "dma1", "config stride count srcaddr dstaddr autodma0 autodma1 status"},
        {E_REG_MEMSTATUS, "", "memstatus memprotect"},
        {E_REG_MESHCONFIG, "", "meshconfig coreid multicast resetcore cmeshroute xmeshroute rmeshroute"},
    };
    bool only_special = take_flag("-s");
    unsigned row = take_number("ROW", 10), col = take_number("COL", 10);
    expect_end();
    e_epiphany_t core;
    check(e_init(NULL) == E_OK && e_open(&core, row, col, 1, 1) == E_OK);
    printf("%-12s\tValue\n========================================\n", "Register");
    for (unsigned number = 0; number < 64 && !only_special; number++)
        printf("r%-11u\t0x%08x\n", number, ee_read_reg(&core, 0, 0, E_REG_R0 + 4 * number));
    for (size_t run = 0; run < sizeof runs / sizeof *runs; run++) {
        char *rest = strdupa(runs[run].names), *name;
        for (unsigned id = runs[run].first; (name = strsep(&rest, " ")) != NULL; id += 4)
            printf("%s%-*s\t0x%08x\n", runs[run].prefix, 12 - (int)strlen(runs[run].prefix), name,
                   ee_read_reg(&core, 0, 0, id));
    }
}

static void clear_regions(void)
{
    reset();
    e_shmtable_t *table = e_shm_get_shmtable();
    check(table != NULL);
    unsigned count = 0;
    for (e_shmseg_pvt_t *region = table->regions; region < table->regions + MAX_SHM_REGIONS; region++) {
        if (!region->valid)
            continue;
        char name[sizeof region->shm_seg.name] = "";
        memcpy(name, region->shm_seg.name, sizeof name - 1);
        printf("Releasing segment: %s\n", name);
        while (region->valid)
            check(e_shm_release(name) == E_OK);
        count++;
    }
    printf("Released %u allocated regions\n", count);
}

static void record_trace(void)
{
    if (*arguments == NULL)
        refuse("missing ", "LABEL");
    char *label = *arguments++;
    expect_end();
    check(trace_init() == E_OK && trace_start() == 0 && trace_file_open(label) == 0);
    puts("Press Return to start the capture, and again to end it");
    setbuf(stdin, NULL);
    for (int key = 0; key != '\n' && key != EOF;)
        key = getchar();
    struct pollfd keys = {.fd = STDIN_FILENO, .events = POLLIN};
    for (bool is_last = false; !is_last;) {
        is_last = poll(&keys, 1, 100) != 0;
        unsigned long long events[1024];
        for (int count; (count = trace_read_n(events, 1024)) > 0;)
            check(trace_file_write_n(events, count) == 0);
    }
    check(trace_file_close() == 0);
    trace_finalize();
}

static void list_trace(void)
{
    if (arguments[0] == NULL || arguments[1] == NULL)
        refuse("missing ", arguments[0] == NULL ? "TRACE" : "LISTING");
    char **files = arguments;
    arguments += 2;
    expect_end();
    check(trace_file_read_open(files[0], files[1]) == 0);
}

/* The library's own clocks and waits follow simulated time. */
static double wall_clock(void)
{
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Lets the cores run for that long. A script may be waiting for something else, so the wait also
   lasts at least that long by the wall clock. */
static void pass_time(void)
{
    static const char units[] = "smhd";
    static const double seconds_in[] = {1, 60, 3600, 86400};
    double seconds = 0;
    do {
        if (*arguments == NULL)
            refuse("missing ", "SECONDS");
        char *end;
        double number = strtod(*arguments, &end);
        const char *unit = *end == '\0' ? units : end[1] == '\0' ? strchr(units, *end) : NULL;
        if (end == *arguments || unit == NULL || !(number >= 0))
            refuse("not a length of time: ", *arguments);
        seconds += number * seconds_in[unit - units];
    } while (*++arguments != NULL);

    check(e_init(NULL) == E_OK);
    double end = wall_clock() + seconds;
    long long nanoseconds = (seconds < 1e9 ? seconds : 1e9) * 1e9;
    nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
    for (double left; (left = end - wall_clock()) > 0;)
        syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0,
                &(struct timespec){.tv_nsec = (left < 0.5 ? left : 0.5) * 1e9}, NULL);
}

static const struct {
    const char *name, *usage;
    void (*run)(void);
} tools[] = {
    {"e-read",
     "e-read [-v|-r] ROW COL ADDRESS [WORDS]\n"
     "       e-read [-v|-r] -1 OFFSET [WORDS]      (external memory)\n"
     "Addresses are hexadecimal. -r prints only the values.",
     read_words},
    {"e-write",
     "e-write [-v] ROW COL ADDRESS [VALUE...]\n"
     "       e-write [-v] -1 OFFSET [VALUE...]     (external memory)\n"
     "Addresses and values are hexadecimal. Given no values, it reads one from each line of input.",
     write_words},
    {"e-reset", "e-reset", reset},
    {"e-loader",
     "e-loader [-r|--reset] [-s|--start] FILE [ROW COL [ROWS COLS]]\n"
     "Resets the chip, then loads an ELF or SREC file on a work group.",
     load},
    {"e-hw-rev", "e-hw-rev", show_revision},
    {"e-dump-regs", "e-dump-regs [-s] ROW COL\n-s prints only the special registers.", dump_registers},
    {"e-clear-shmtable", "e-clear-shmtable\nResets the chip, and frees every named region.", clear_regions},
    {"e-trace-server", "e-trace-server LABEL\nWrites the cores' events to trace_DATE_TIME_LABEL.etr.", record_trace},
    {"e-trace-dump", "e-trace-dump TRACE LISTING", list_trace},
    {"sleep", "sleep SECONDS[s|m|h|d]...", pass_time},
};

int main(int count, char **words)
{
    for (size_t i = 0; count > 0 && i < sizeof tools / sizeof *tools; i++) {
        if (strcmp(program_invocation_short_name, tools[i].name) != 0)
            continue;
        usage = tools[i].usage;
        arguments = words + 1;
        if (take_flag("-h") || take_flag("--help"))
            printf("usage: %s\n", usage);
        else
            tools[i].run();
        return EXIT_SUCCESS;
    }
    fputs("error: run this by the name of a tool, such as e-read\n", stderr);
    return EXIT_USAGE;
}
