/* The host library's types. Their layout is the eSDK's, so that its binaries run unchanged. */
#ifndef COREFIELD_EPIPHANY_HAL_DATA_H
#define COREFIELD_EPIPHANY_HAL_DATA_H

#include "epiphany-registers.h"
#include "epiphany-types.h"

#define SIZEOF_IVT 0x28

typedef enum { H_D0 = 0, H_D1 = 1, H_D2 = 2, H_D3 = 3, H_D4 = 4 } e_hal_diag_t;
typedef enum { L_D0 = 0, L_D1 = 1, L_D2 = 2, L_D3 = 3, L_D4 = 40 } e_loader_diag_t;
typedef enum { E_SYNC = 0, E_USER_INT = 9 } e_signal_t;

typedef enum {
    E_GENERIC = 0,
    E_EMEK301 = 1,
    E_EMEK401 = 2,
    E_ZEDBOARD1601 = 3,
    E_ZEDBOARD6401 = 4,
    E_PARALLELLA1601 = 5,
    E_PARALLELLA6401 = 6,
    E_PARALLELLASIM = 7
} e_platformtype_t;

typedef struct {
    e_objtype_t objtype;
    e_chiptype_t type;
    char version[32];
    unsigned arch;
    unsigned base_coreid;
    unsigned row, col, rows, cols;
    unsigned num_cores;
    unsigned sram_base, sram_size;
    unsigned regs_base, regs_size;
    off_t ioregs_n, ioregs_e, ioregs_s, ioregs_w; /* from the first core's address */
} e_chip_t;

typedef struct {
    e_objtype_t objtype;
    e_platformtype_t type;
    char version[32];
    unsigned hal_ver;
    int initialized;
#ifdef COREFIELD_ESDK_2015_LAYOUT
    unsigned regs_base;
#endif
    int num_chips;
    e_chip_t *chip;
    unsigned row, col, rows, cols; /* absolute */
    int num_emems;
    e_memseg_t *emem;
#ifndef COREFIELD_ESDK_2015_LAYOUT
    void *target_ops;
    void *priv;
#endif
} e_platform_t;

typedef struct {
    e_objtype_t objtype;
    off_t phy_base;
    off_t page_base, page_offset;
    size_t map_size;
    void *mapped_base;
    void *base; /* the live memory */
} e_mmap_t;

typedef struct {
    e_objtype_t objtype;
    unsigned id;
    unsigned row, col; /* within the group */
    e_mmap_t mems;
    e_mmap_t regs;
} e_core_t;

/* A work group. */
typedef struct {
    e_objtype_t objtype;
    e_chiptype_t type;
    unsigned num_cores;
    unsigned base_coreid;
    unsigned row, col, rows, cols; /* absolute */
    e_core_t **core; /* [row][col] */
    int memfd;
#ifndef COREFIELD_ESDK_2015_LAYOUT
    void *priv;
#endif
} e_epiphany_t;

/* A window on external memory, or a named region of it. */
typedef struct {
    e_objtype_t objtype;
    off_t phy_base;
    off_t page_base, page_offset;
    size_t map_size;
    off_t ephy_base; /* as the cores see it */
    size_t emap_size;
    void *mapped_base;
    void *base; /* the live memory */
    int memfd;
#ifndef COREFIELD_ESDK_2015_LAYOUT
    void *priv;
#endif
} e_mem_t;

/* The FPGA's registers in eSDK 2014.11, then those that 2015.1 added. */
typedef enum {
    E_SYS_CONFIG = 0x00,
    E_SYS_RESET = 0x04,
    E_SYS_VERSION = 0x08,
    E_SYS_FILTERL = 0x0c,
    E_SYS_FILTERH = 0x10,
    E_SYS_FILTERC = 0x14,
    E_SYS_CFGTX = 0x44,
    E_SYS_CFGRX = 0x48,
    E_SYS_CFGCLK = 0x4c,
    E_SYS_COREID = 0x50,
    E_SYS_GPIOIN = 0x58,
    E_SYS_GPIOOUT = 0x5c
} e_sys_reg_id_t;

typedef union {
    unsigned reg;
    struct { unsigned enable : 1, mmu : 1, mode : 2, ctrlmode : 4, clkmode : 4; } fields;
} e_syscfg_tx_t;

typedef union {
    unsigned reg;
    struct { unsigned enable : 1, mmu : 1, path : 2, monitor : 1; } fields;
} e_syscfg_rx_t;

typedef union {
    unsigned reg;
    struct { unsigned divider : 4, pll : 4; } fields;
} e_syscfg_clk_t;

#endif
