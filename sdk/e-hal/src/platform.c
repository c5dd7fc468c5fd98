/* The board as a whole. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define HAL_VERSION 0x050d0705
#define FPGA_RESET_SINCE_2015 0x40

e_platform_t e_platform;

static e_chip_t chips[256];
static e_memseg_t external_memory;
static e_hal_diag_t host_verbosity;
static e_loader_diag_t loader_verbosity;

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
    e_hal_diag_t previous = host_verbosity;
    host_verbosity = level;
    return previous;
}

e_loader_diag_t e_set_loader_verbosity(e_loader_diag_t level)
{
    e_loader_diag_t previous = loader_verbosity;
    loader_verbosity = level;
    host_verbosity = (e_hal_diag_t)level;
    return previous;
}

void corefield_trace(const char *format, ...)
{
    if (host_verbosity == H_D0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}
