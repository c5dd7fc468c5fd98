/* Named shared regions, and tracing into one. Each L_ block becomes one member of libe-lib.a. */

#include <e_trace.h>

#include "registers.h"

#ifdef L_e_shm_attach
#define TABLE ((const volatile e_shmtable_t *)0x8f000000)

_Static_assert(sizeof(e_shmtable_t) == 19000, "the hosts' layout");

static bool is_named(const volatile e_shmseg_t *entry, const char *name)
{
    for (unsigned i = 0; i < sizeof entry->name && entry->name[i] == name[i]; i++)
        if (name[i] == '\0')
            return true;
    return false;
}

int e_shm_attach(e_memseg_t *region, const char *name)
{
    if (region == NULL || name == NULL || TABLE->magic != SHM_MAGIC)
        return E_ERR;
    const volatile e_shmseg_pvt_t *entry = TABLE->regions;
    for (; entry != TABLE->regions + MAX_SHM_REGIONS; entry++) {
        if (entry->valid == 1 && is_named(&entry->shm_seg, name)) {
            region->objtype = E_SHARED_MEM;
            region->phy_base = region->ephy_base = (off_t)entry->shm_seg.paddr;
            region->size = entry->shm_seg.size;
            region->type = E_RDWR;
            return E_OK;
        }
    }
    return E_ERR;
}
#endif

#ifdef L_e_shm_release
int e_shm_release(const char *name)
{
    e_memseg_t region;
    return e_shm_attach(&region, name);
}
#endif

#ifdef L_e_trace
#define WAND_INTERRUPT 8
#define WAND_STATUS 8

static volatile uint64_t *ring;
static unsigned ring_size, next_record;

__attribute__((interrupt)) static void restart_clock(void)
{
    MOVE_TO(ctimer1, E_CTIMER_MAX);
}

__attribute__((interrupt)) static void wake(void)
{
}

int trace_init(void)
{
    e_memseg_t region;
    if (e_shm_attach(&region, "trace_buffer") != E_OK)
        return E_ERR;
    unsigned cores = e_group_config.group_rows * e_group_config.group_cols;
    unsigned self = e_group_config.core_row * e_group_config.group_cols + e_group_config.core_col;
    ring_size = region.size / sizeof *ring / cores;
    ring = (volatile uint64_t *)region.ephy_base + self * ring_size;
    next_record = 0;

    e_ctimer_stop(E_CTIMER_1);
    e_ctimer_set(E_CTIMER_1, E_CTIMER_MAX);
    e_irq_attach(E_TIMER1_INT, restart_clock);
    e_irq_mask(E_TIMER1_INT, E_FALSE);
    return E_OK;
}

int trace_start(void)
{
    e_ctimer_start(E_CTIMER_1, E_CTIMER_CLK);
    return E_OK;
}

int trace_start_wait_all(void)
{
    e_irq_attach(WAND_INTERRUPT, wake);
    e_irq_mask(WAND_INTERRUPT, E_FALSE);
    /* No interrupt comes between an aligned GIE and the IDLE after it. */
    __asm__ volatile("gid\nwand\n.balignw 8, 0x01a2\ngie\nidle" : : : "memory");
    MOVE_TO(status, MOVE_FROM(status) & ~WAND_STATUS);
    return trace_start();
}

int trace_write(unsigned severity, unsigned event, unsigned breakpoint, unsigned data)
{
    if (ring_size == 0)
        return E_ERR;
    unsigned what = severity | event | breakpoint | MOVE_FROM(coreid) << 8 | (data & 0xff);
    ring[next_record] = (uint64_t)what << 32 | MOVE_FROM(ctimer1);
    if (++next_record == ring_size)
        next_record = 0;
    return E_OK;
}

int trace_stop(void)
{
    e_ctimer_stop(E_CTIMER_1);
    return E_OK;
}
#endif
