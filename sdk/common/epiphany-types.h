/* Types that mean the same on the host and on the cores. */
#ifndef COREFIELD_EPIPHANY_TYPES_H
#define COREFIELD_EPIPHANY_TYPES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifndef ALIGN
#define ALIGN(bytes) __attribute__((aligned(bytes)))
#endif

typedef enum { E_FALSE = 0, E_TRUE = 1 } e_bool_t;
typedef enum { E_OK = 0, E_ERR = -1, E_WARN = -2 } e_return_stat_t;
typedef enum { E_E16G301 = 0, E_E64G401 = 1, E_ESIM = 2 } e_chiptype_t;
typedef enum { E_RD = 1, E_WR = 2, E_RDWR = 3 } e_memtype_t;

/* The first word of every handle. e_read and e_write dispatch on it. */
typedef enum {
    E_NULL = 0,
    E_EPI_PLATFORM = 1,
    E_EPI_CHIP = 2,
    E_EPI_GROUP = 3,
    E_EPI_CORE = 4,
    E_EXT_MEM = 5,
    E_MAPPING = 6,
    E_SHARED_MEM = 7
} e_objtype_t;

/* 64 * row + column */
typedef unsigned e_coreid_t;

/* What the loader tells each core about its work group. */
typedef struct {
    e_objtype_t objtype;
    e_chiptype_t chiptype;
    e_coreid_t group_id; /* of the group's first core */
    unsigned group_row, group_col; /* absolute */
    unsigned group_rows, group_cols;
    unsigned core_row, core_col; /* within the group */
    unsigned alignment_padding;
} e_group_config_t;

typedef struct {
    e_objtype_t objtype;
    unsigned base;
} e_emem_config_t;

/* A piece of external memory. */
typedef struct {
    e_objtype_t objtype;
    off_t phy_base; /* as the host sees it */
    off_t ephy_base; /* as the cores see it */
    size_t size;
    e_memtype_t type;
} e_memseg_t;

/* The table of named shared regions, at 0x8f000000. Pointers and sizes sit in 8-byte slots, so
   the layout is the same for the cores and for every host. */
#define MAX_SHM_REGIONS 64
#define SHM_MAGIC 0xabcdef00

typedef struct e_shmseg {
    __extension__ union { void *addr; uint64_t addr_slot; };
    char name[256];
    __extension__ union { size_t size; uint64_t size_slot; };
    __extension__ union { void *paddr; uint64_t paddr_slot; }; /* as the cores see it */
    uint64_t offset; /* from the table */
} ALIGN(8) e_shmseg_t;

typedef struct e_shmseg_pvt {
    e_shmseg_t shm_seg;
    uint32_t refcnt;
    uint32_t valid;
} e_shmseg_pvt_t;

typedef struct e_shmtable {
    uint32_t magic;
    uint32_t initialized;
    e_shmseg_pvt_t regions[MAX_SHM_REGIONS];
    uint64_t free_space;
    uint64_t next_free_offset;
    uint64_t paddr_epi;
    uint64_t paddr_cpu;
    __extension__ union { char *heap; uint64_t heap_slot; };
    __extension__ union { void *lock; uint64_t lock_slot; };
} e_shmtable_t;

#endif
