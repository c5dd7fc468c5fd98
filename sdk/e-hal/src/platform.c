/* The board as a whole. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"

#define HAL_VERSION 0x050d0705
#define FPGA_RESET_SINCE_2015 0x40

/* The links' registers lie at the third core along each edge. */
#define CHIP(type, name, generation, side, edge) \
    {E_EPI_CHIP, type, name, generation, side, side, 0, 0x8000, REGISTERS_BASE, REGISTERS_SIZE, \
     2 << 20 | REGISTERS_BASE, (2 * 64 + edge) << 20 | REGISTERS_BASE, \
     (edge * 64 + 2) << 20 | REGISTERS_BASE, (2 * 64) << 20 | REGISTERS_BASE}

e_platform_t e_platform;
e_chip_db_t e_chip_params_table[E_CHIP_DB_NUM_CHIP_VERSIONS] = {
    CHIP(E_E16G301, "E16G301", 3, 4, 3),
    CHIP(E_E64G401, "E64G401", 4, 8, 7),
    CHIP(E_ESIM, "ESIM", 0, 4, 7),
};
PUBLIC int e_host_verbose, e_load_verbose;

static e_chip_t chips[256];
static e_memseg_t external_memory;

static e_chip_t describe_chip(unsigned row, unsigned col)
{
    const struct board *board = &corefield_board;
    bool is_e64 = board->chip_type == E_E64G401;
    e_chip_t chip = {
        .objtype = E_EPI_CHIP,
        .type = board->chip_type,
        .arch = is_e64 ? 4 : 3,
        .base_coreid = row * 64 + col,
        .row = row,
        .col = col,
        .rows = board->chip_rows,
        .cols = board->chip_cols,
        .num_cores = board->chip_rows * board->chip_cols,
        .sram_size = board->core_size,
        .regs_base = REGISTERS_BASE,
        .regs_size = REGISTERS_SIZE,
        .ioregs_n = 2 << 20 | REGISTERS_BASE,
        .ioregs_e = (2 * 64 + board->chip_cols - 1) << 20 | REGISTERS_BASE,
        .ioregs_s = ((board->chip_rows - 1) * 64 + 2) << 20 | REGISTERS_BASE,
        .ioregs_w = (2 * 64) << 20 | REGISTERS_BASE,
    };
    strcpy(chip.version, is_e64 ? "E64G401" : "E16G301");
    return chip;
}

int ee_set_chip_params(e_chip_t *chip)
{
    const e_chip_db_t *known = &e_chip_params_table[E_CHIP_DB_NUM_CHIP_VERSIONS - 1];
    while (known > e_chip_params_table && strcmp(known->version, chip->version) != 0)
        known--;
    chip->type = known->type, chip->arch = known->arch;
    chip->rows = known->rows, chip->cols = known->cols, chip->num_cores = known->rows * known->cols;
    chip->sram_base = known->sram_base, chip->sram_size = known->sram_size;
    chip->regs_base = known->regs_base, chip->regs_size = known->regs_size;
    chip->ioregs_n = known->ioregs_n, chip->ioregs_e = known->ioregs_e;
    chip->ioregs_s = known->ioregs_s, chip->ioregs_w = known->ioregs_w;
    return E_OK;
}

static int load_without_starting(const char *file, e_epiphany_t *group, unsigned row, unsigned col,
                                 unsigned rows, unsigned cols)
{
    return e_load_group(file, group, row, col, rows, cols, E_FALSE);
}

__attribute__((unused)) static const e_target_ops_t back_end = {
    ee_read_word, ee_write_word, ee_read_buf, ee_write_buf, ee_read_reg, ee_write_reg,
    ee_mread_word, ee_mwrite_word, ee_mread_buf, ee_mwrite_buf, e_reset_system, ee_parse_hdf,
    .open = e_open, .close = e_close, .load_group = load_without_starting,
    .start_group = ee_start_group, .free = e_free,
};

static void describe_platform(void)
{
    const struct board *board = &corefield_board;
    int count = 0;
    for (unsigned row = 0; row < board->rows; row += board->chip_rows)
        for (unsigned col = 0; col < board->cols; col += board->chip_cols)
            chips[count++] = describe_chip(board->row + row, board->col + col);
    external_memory = (e_memseg_t){
        .objtype = E_EXT_MEM,
        .phy_base = board->external_host_base,
        .ephy_base = board->external_base,
        .size = board->external_size,
        .type = E_RDWR,
    };
    e_platform = (e_platform_t){
        .objtype = E_EPI_PLATFORM,
        .type = board->platform_type,
        .hal_ver = HAL_VERSION,
        .initialized = E_TRUE,
        .num_chips = count,
        .chip = chips,
        .row = board->row,
        .col = board->col,
        .rows = board->rows,
        .cols = board->cols,
        .num_emems = 1,
        .emem = &external_memory,
#ifndef COREFIELD_ESDK_2015_LAYOUT
        .target_ops = &back_end,
#endif
    };
    memcpy(e_platform.version, board->platform_version, sizeof e_platform.version);
}

int e_init(char *hdf)
{
    if (hdf == NULL)
        hdf = getenv("EPIPHANY_HDF");
    if (!corefield_connect(hdf != NULL && *hdf != '\0' ? hdf : NULL))
        return E_ERR;
    describe_platform();
    return E_OK;
}

int ee_parse_hdf(e_platform_t *platform, char *hdf)
{
    int result = e_init(hdf);
    *platform = e_platform;
    return result;
}

int ee_parse_simple_hdf(e_platform_t *platform, char *hdf)
{
    return ee_parse_hdf(platform, hdf);
}

bool corefield_ready(const char *function)
{
    if (e_platform.objtype == E_EPI_PLATFORM)
        return true;
    if (e_init(NULL) != E_OK)
        return false;
    corefield_warning("%s was called without a successful e_init", function);
    return true;
}

/* Cores and memory stay as they are: the next program may want to see them. */
int e_finalize(void)
{
    if (!e_platform.initialized)
        return corefield_error("e_finalize: there is no e_init to undo");
    e_platform.initialized = E_FALSE;
    return E_OK;
}

int e_get_platform_info(e_platform_t *platform)
{
    if (!corefield_ready(__func__))
        return E_ERR;
    *platform = e_platform;
    platform->chip = NULL;
    platform->emem = NULL;
    return E_OK;
}

int e_reset_system(void)
{
    struct call call = {.request = {.operation = RESET_SYSTEM}};
    return corefield_ready(__func__) && corefield_call(&call) ? E_OK : E_ERR;
}

bool ee_native_target_p(void)
{
    return true;
}

bool ee_esim_target_p(void)
{
    return false;
}

bool ee_pal_target_p(void)
{
    return false;
}

unsigned long ee_rndl_page(unsigned long size)
{
    return size - size % getpagesize();
}

unsigned long ee_rndu_page(unsigned long size)
{
    return ee_rndl_page(size + getpagesize() - 1);
}

int ee_disable_system(void)
{
    return e_reset_system();
}

int e_reset_chip(void)
{
    return E_OK;
}

int ee_read_esys(off_t id)
{
    int value;
    struct call call = {.request = {READ_FPGA, .arguments = {id}},
                        .result = &value,
                        .result_size = sizeof value};
    return corefield_ready(__func__) && corefield_call(&call) ? value : E_ERR;
}

ssize_t ee_write_esys(off_t id, int value)
{
    struct call call = {.request = {WRITE_FPGA, .arguments = {id, value}}};
    if ((uint32_t)id == E_SYS_RESET || (uint32_t)id == FPGA_RESET_SINCE_2015)
        call.request.operation = RESET_SYSTEM;
    return corefield_ready(__func__) && corefield_call(&call) ? (ssize_t)sizeof value : E_ERR;
}

e_bool_t e_is_addr_on_chip(void *address)
{
    unsigned id = (uint32_t)(uintptr_t)address >> 20;
    return id / 64 - e_platform.row < e_platform.rows && id % 64 - e_platform.col < e_platform.cols;
}

/* The eSDK accepts the address just past the end. */
e_bool_t e_is_addr_in_emem(uintptr_t address)
{
    return is_external(address) || is_external(address - 1);
}

e_hal_diag_t e_set_host_verbosity(e_hal_diag_t level)
{
    e_hal_diag_t previous = e_host_verbose;
    e_host_verbose = level;
    return previous;
}

e_loader_diag_t e_set_loader_verbosity(e_loader_diag_t level)
{
    e_loader_diag_t previous = e_load_verbose;
    e_load_verbose = level;
    e_host_verbose = (e_hal_diag_t)level;
    return previous;
}

void corefield_trace(const char *format, ...)
{
    if (e_host_verbose == H_D0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}
