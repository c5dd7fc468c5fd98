/* The host library's types. Their layout is the eSDK's, so that its binaries run unchanged. */
#ifndef COREFIELD_EPIPHANY_HAL_DATA_H
#define COREFIELD_EPIPHANY_HAL_DATA_H

#include "epiphany-registers.h"
#include "epiphany-types.h"

#define SIZEOF_IVT 0x28
#define EHAL_TARGET_ENV "EHAL_TARGET"

typedef struct es_state_ es_state;
typedef struct e_target_ops e_target_ops_t;

typedef enum { H_D0 = 0, H_D1 = 1, H_D2 = 2, H_D3 = 3, H_D4 = 4 } e_hal_diag_t;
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

/* What is known of each kind of chip. */
typedef struct {
    e_objtype_t objtype;
    e_chiptype_t type;
    char version[32];
    unsigned arch;
    unsigned rows, cols;
    unsigned sram_base, sram_size;
    unsigned regs_base, regs_size;
    off_t ioregs_n, ioregs_e, ioregs_s, ioregs_w;
} e_chip_db_t;

#define E_CHIP_DB_NUM_CHIP_VERSIONS 3
extern e_chip_db_t e_chip_params_table[E_CHIP_DB_NUM_CHIP_VERSIONS];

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
    const e_target_ops_t *target_ops;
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
typedef struct e_epiphany_t {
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
typedef struct e_mem_t {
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

/* The back end that e_platform.target_ops leads to. Programs with a loader of their own call it.
   The members that only the eSDK's own library calls are null. */
struct e_target_ops {
    int (*ee_read_word)(e_epiphany_t *, unsigned, unsigned, off_t);
    ssize_t (*ee_write_word)(e_epiphany_t *, unsigned, unsigned, off_t, int);
    ssize_t (*ee_read_buf)(e_epiphany_t *, unsigned, unsigned, off_t, void *, size_t);
    ssize_t (*ee_write_buf)(e_epiphany_t *, unsigned, unsigned, off_t, const void *, size_t);
    int (*ee_read_reg)(e_epiphany_t *, unsigned, unsigned, off_t);
    ssize_t (*ee_write_reg)(e_epiphany_t *, unsigned, unsigned, off_t, int);
    int (*ee_mread_word)(e_mem_t *, off_t);
    ssize_t (*ee_mwrite_word)(e_mem_t *, off_t, int);
    ssize_t (*ee_mread_buf)(e_mem_t *, off_t, void *, size_t);
    ssize_t (*ee_mwrite_buf)(e_mem_t *, off_t, const void *, size_t);
    int (*e_reset_system)(void);
    int (*populate_platform)(e_platform_t *, char *);
    int (*init)(void);
    void (*finalize)(void);
    int (*open)(e_epiphany_t *, unsigned, unsigned, unsigned, unsigned);
    int (*close)(e_epiphany_t *);
    int (*load_group)(const char *, e_epiphany_t *, unsigned, unsigned, unsigned, unsigned);
    int (*start_group)(e_epiphany_t *, unsigned, unsigned, unsigned, unsigned);
    void *(*get_raw_pointer)(unsigned long, unsigned long);
    int (*alloc)(e_mem_t *);
    int (*shm_alloc)(e_mem_t *);
    int (*free)(e_mem_t *);
};

/* The FPGA's registers in eSDK 2014.11, then those that 2015.1 added. */
typedef enum {
    E_SYS_REG_BASE = 0x00,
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
    struct { unsigned enable : 1, mmu : 1, mode : 2, ctrlmode : 4, clkmode : 4, resvd : 20; } fields;
} e_syscfg_tx_t;

typedef union {
    unsigned reg;
    struct { unsigned enable : 1, mmu : 1, path : 2, monitor : 1, resvd : 27; } fields;
} e_syscfg_rx_t;

typedef union {
    unsigned reg;
    struct { unsigned divider : 4, pll : 4, resvd : 24; } fields;
} e_syscfg_clk_t;

/* Later releases dropped these, and their tools define some of the names for themselves. */
#ifdef COREFIELD_ESDK_2015
typedef union {
    unsigned reg;
    struct { unsigned col : 6, row : 6, resvd : 20; } fields;
} e_syscfg_coreid_t;

typedef union {
    unsigned reg;
    struct { unsigned revision : 8, type : 8, platform : 8, generation : 8; } fields;
} e_syscfg_version_t;

typedef union {
    unsigned reg;
    struct { unsigned data : 8, frame : 1, wait_rd : 1, wait_wr : 1, resvd : 21; } fields;
} e_syscfg_gpio_t;
#endif

#endif
