/* Work groups: opening, loading, starting and resetting. */

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define GROUP_CONFIG_ADDRESS 0x28
#define EMEM_CONFIG_ADDRESS 0x50
#define HEAD_START_NANOSECONDS 100000

/* The `core` table of a rectangle. Each is made once and kept, so a program that opens groups and
   never closes them does not grow, and one that closes a group twice does no harm. */
struct core_table {
    struct core_table *next;
    unsigned first_id, rows, cols;
    e_core_t *row_starts[64];
    e_core_t cores[];
};

static e_mmap_t describe_mapping(uint32_t address, size_t size, void *memory)
{
    return (e_mmap_t){E_MAPPING, address, address, 0, size, memory, memory};
}

static struct core_table *make_table(unsigned first_id, unsigned rows, unsigned cols)
{
    struct core_table *table = malloc(sizeof *table + rows * cols * sizeof(e_core_t));
    if (table == NULL)
        return NULL;
    *table = (struct core_table){.first_id = first_id, .rows = rows, .cols = cols};
    for (unsigned row = 0; row < rows; row++) {
        table->row_starts[row] = &table->cores[row * cols];
        for (unsigned col = 0; col < cols; col++) {
            unsigned id = first_id + row * 64 + col;
            table->row_starts[row][col] = (e_core_t){
                .objtype = E_EPI_CORE,
                .id = id,
                .row = row,
                .col = col,
                .mems = describe_mapping(id << 20, corefield_board.core_size,
                                         corefield_public_pointer(id << 20)),
                .regs = describe_mapping(id << 20 | REGISTERS_BASE, REGISTERS_SIZE,
                                         corefield_registers_pointer(id)),
            };
        }
    }
    return table;
}

static e_core_t **core_table(unsigned first_id, unsigned rows, unsigned cols)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct core_table *tables;
    pthread_mutex_lock(&lock);
    struct core_table *table = tables;
    while (table && (table->first_id != first_id || table->rows != rows || table->cols != cols))
        table = table->next;
    if (table == NULL && (table = make_table(first_id, rows, cols)) != NULL) {
        table->next = tables;
        tables = table;
    }
    pthread_mutex_unlock(&lock);
    return table != NULL ? table->row_starts : NULL;
}

static bool fits(unsigned start, unsigned length, unsigned room)
{
    return length > 0 && start < room && length <= room - start;
}

static bool is_open(const e_epiphany_t *group)
{
    return group != NULL && group->objtype == E_EPI_GROUP &&
           fits(group->row - corefield_board.row, group->rows, corefield_board.rows) &&
           fits(group->col - corefield_board.col, group->cols, corefield_board.cols);
}

static bool holds(const char *function, const e_epiphany_t *group, unsigned row, unsigned col,
                  unsigned rows, unsigned cols)
{
    if (!is_open(group))
        corefield_error("%s: this group was never opened, or its e_open failed", function);
    else if (fits(row, rows, group->rows) && fits(col, cols, group->cols))
        return true;
    else if (rows == 1 && cols == 1)
        corefield_error("%s: core (%d,%d) is outside the group, which is %u x %u", function,
                        (int)row, (int)col, group->rows, group->cols);
    else
        corefield_error("%s: %d x %d cores from (%d,%d) do not fit in the group, which is %u x %u",
                        function, (int)rows, (int)cols, (int)row, (int)col, group->rows,
                        group->cols);
    return false;
}

unsigned corefield_core_id(const char *function, const e_epiphany_t *group, unsigned row,
                           unsigned col)
{
    return holds(function, group, row, col, 1, 1) ? (group->row + row) * 64 + group->col + col : 0;
}

int e_open(e_epiphany_t *group, unsigned row, unsigned col, unsigned rows, unsigned cols)
{
    const struct board *board = &corefield_board;
    *group = (e_epiphany_t){.objtype = E_NULL};
    if (!corefield_ready(__func__))
        return E_ERR;
    if (!fits(row, rows, board->rows) || !fits(col, cols, board->cols))
        return corefield_error("e_open: a group of %d x %d cores at (%d,%d) lies outside the "
                               "chip, whose %u x %u cores count from (0,0)",
                               (int)rows, (int)cols, (int)row, (int)col, board->rows, board->cols);
    unsigned first_id = (board->row + row) * 64 + board->col + col;
    e_core_t **cores = core_table(first_id, rows, cols);
    if (cores == NULL)
        return corefield_error("e_open: out of memory");
    *group = (e_epiphany_t){
        .objtype = E_EPI_GROUP,
        .type = board->chip_type,
        .num_cores = rows * cols,
        .base_coreid = first_id,
        .row = board->row + row,
        .col = board->col + col,
        .rows = rows,
        .cols = cols,
        .core = cores,
        .memfd = -1,
    };
    corefield_trace("e_open: %u x %u cores from 0x%03x", rows, cols, first_id);
    return E_OK;
}

int e_close(e_epiphany_t *group)
{
    if (!is_open(group))
        corefield_warning("e_close: this group was never opened");
    return E_OK;
}

static int write_register(const char *function, e_epiphany_t *group, unsigned row, unsigned col,
                          e_core_reg_id_t id, uint32_t value)
{
    unsigned core = corefield_core_id(function, group, row, col);
    return core != 0 && corefield_write(core << 20 | id, &value, sizeof value) ? E_OK : E_ERR;
}

int e_start(e_epiphany_t *group, unsigned row, unsigned col)
{
    return write_register(__func__, group, row, col, E_REG_ILATST, 1 << E_SYNC);
}

int e_signal(e_epiphany_t *group, unsigned row, unsigned col)
{
    return write_register(__func__, group, row, col, E_REG_ILATST, 1 << E_USER_INT);
}

int e_halt(e_epiphany_t *group, unsigned row, unsigned col)
{
    return write_register(__func__, group, row, col, E_REG_DEBUGCMD, 1);
}

int e_resume(e_epiphany_t *group, unsigned row, unsigned col)
{
    return write_register(__func__, group, row, col, E_REG_DEBUGCMD, 0);
}

int ee_reset_core(e_epiphany_t *group, unsigned row, unsigned col)
{
    unsigned core = corefield_core_id(__func__, group, row, col);
    struct call call = {.request = {RESET_CORE, .arguments = {core}}};
    return core != 0 && corefield_call(&call) ? E_OK : E_ERR;
}

int ee_soft_reset_core(e_epiphany_t *group, unsigned row, unsigned col)
{
    return ee_reset_core(group, row, col);
}

int ee_soft_reset_dma(e_epiphany_t *group, unsigned row, unsigned col)
{
    int result = write_register(__func__, group, row, col, E_REG_DMA0CONFIG, 0);
    return result == E_OK ? write_register(__func__, group, row, col, E_REG_DMA1CONFIG, 0) : result;
}

/* Acts on each core of a rectangle, in row-major order, even after a failure. */
static int for_each(int (*act)(e_epiphany_t *, unsigned, unsigned), e_epiphany_t *group,
                    unsigned row, unsigned col, unsigned rows, unsigned cols)
{
    int result = E_OK;
    for (unsigned core = 0; core < rows * cols; core++)
        if (act(group, row + core / cols, col + core % cols) != E_OK)
            result = E_ERR;
    return result;
}

int ee_start_group(e_epiphany_t *group, unsigned row, unsigned col, unsigned rows, unsigned cols)
{
    if (!holds("e_start_group", group, row, col, rows, cols))
        return E_ERR;
    int result = for_each(e_start, group, row, col, rows, cols);
    /* A read that is a call would wait as long, but one through a pointer cannot be made to. */
    corefield_pass(corefield_board.start_nanoseconds);
    return result;
}

int e_start_group(e_epiphany_t *group)
{
    if (!holds(__func__, group, 0, 0, 1, 1))
        return E_ERR;
    return ee_start_group(group, 0, 0, group->rows, group->cols);
}

int e_reset_group(e_epiphany_t *group)
{
    if (!holds(__func__, group, 0, 0, 1, 1))
        return E_ERR;
    return for_each(ee_reset_core, group, 0, 0, group->rows, group->cols);
}

int ee_reset_group(e_epiphany_t *group, unsigned row, unsigned col, unsigned rows, unsigned cols)
{
    if (!holds(__func__, group, row, col, rows, cols))
        return E_ERR;
    return for_each(ee_reset_core, group, row, col, rows, cols);
}

static int load(const char *function, const char *file, e_epiphany_t *group, unsigned row,
                unsigned col, unsigned rows, unsigned cols, e_bool_t start)
{
    char path[PATH_MAX];
    if (!holds(function, group, row, col, rows, cols))
        return E_ERR;
    if (realpath(file, path) == NULL)
        return corefield_error("%s: cannot read %s: %s", function, file ? file : "a null path",
                               strerror(errno));
    unsigned first_id = corefield_core_id(function, group, row, col);
    corefield_trace("%s: %s on %u x %u cores from 0x%03x", function, file, rows, cols, first_id);
    struct call call = {
        .request = {LOAD, .arguments = {first_id, rows, cols, group->row * 64 + group->col,
                                        group->rows, group->cols}},
        .payload = path,
        .payload_size = strlen(path),
    };
    if (!corefield_call(&call))
        return E_ERR;
    if (!start)
        return E_OK;
    int result = for_each(e_start, group, row, col, rows, cols);
    /* On a board the loader now tidies up, and hosts count on the cores' head start. */
    corefield_call(&(struct call){.request = {SLEEP, .arguments = {0, HEAD_START_NANOSECONDS}}});
    return result;
}

int e_load(const char *file, e_epiphany_t *group, unsigned row, unsigned col, e_bool_t start)
{
    return load(__func__, file, group, row, col, 1, 1, start);
}

int e_load_group(const char *file, e_epiphany_t *group, unsigned row, unsigned col, unsigned rows,
                 unsigned cols, e_bool_t start)
{
    return load(__func__, file, group, row, col, rows, cols, start);
}

int ee_set_core_config(e_epiphany_t *group, e_mem_t *window, int row, int col)
{
    unsigned core = corefield_core_id(__func__, group, row, col);
    if (core == 0)
        return E_ERR;
    e_group_config_t config = {
        E_EPI_GROUP, group->type, group->base_coreid, group->row, group->col,
        group->rows, group->cols, row, col, 0xdeadbeef,
    };
    e_emem_config_t memory = {E_EXT_MEM, window ? (uint32_t)window->ephy_base : corefield_board.external_base};
    bool is_written = corefield_write(core << 20 | GROUP_CONFIG_ADDRESS, &config, sizeof config) &&
                      corefield_write(core << 20 | EMEM_CONFIG_ADDRESS, &memory, sizeof memory);
    return is_written ? E_OK : E_ERR;
}

unsigned e_get_num_from_coords(e_epiphany_t *group, unsigned row, unsigned col)
{
    return row * group->cols + col;
}

void e_get_coords_from_num(e_epiphany_t *group, unsigned number, unsigned *row, unsigned *col)
{
    bool is_valid = holds(__func__, group, 0, 0, 1, 1);
    *row = is_valid ? number / group->cols : 0;
    *col = is_valid ? number % group->cols : 0;
}

unsigned ee_get_id_from_coords(e_epiphany_t *group, unsigned row, unsigned col)
{
    return group->base_coreid + row * 64 + col;
}

void ee_get_coords_from_id(e_epiphany_t *group, unsigned id, unsigned *row, unsigned *col)
{
    *row = id / 64 % 64 - group->row;
    *col = id % 64 - group->col;
}

unsigned ee_get_id_from_num(e_epiphany_t *group, unsigned number)
{
    unsigned row, col;
    e_get_coords_from_num(group, number, &row, &col);
    return ee_get_id_from_coords(group, row, col);
}

unsigned ee_get_num_from_id(e_epiphany_t *group, unsigned id)
{
    unsigned row, col;
    ee_get_coords_from_id(group, id, &row, &col);
    return e_get_num_from_coords(group, row, col);
}

e_bool_t e_is_addr_on_group(e_epiphany_t *group, void *address)
{
    unsigned row, col;
    ee_get_coords_from_id(group, (uint32_t)(uintptr_t)address >> 20, &row, &col);
    return row < group->rows && col < group->cols;
}
