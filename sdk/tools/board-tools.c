/* e-read, e-write, e-reset, e-loader and sleep: one program, which acts by the name it is given. */

#include <e-hal.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EXIT_USAGE 2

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
    e_bool_t start = take_flag("-s") || take_flag("--start");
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

static double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Lets the cores run for that long. A script may be waiting for something else, so the wait also
   lasts at least that long by the wall clock, which poll measures. */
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
        poll(NULL, 0, left < 1 ? 1 + left * 1000 : 1000);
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
     "e-loader [-s|--start] FILE [ROW COL [ROWS COLS]]\n"
     "Resets the chip, then loads an ELF or SREC file on a work group.",
     load},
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
    fputs("error: run this as e-read, e-write, e-reset or e-loader\n", stderr);
    return EXIT_USAGE;
}
