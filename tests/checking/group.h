/* What the checker's test programs share. A program with a host side holds both in one file. */
#define NOINLINE __attribute__((noipa))
#define FRAMELESS __attribute__((noipa, optimize("O2,omit-frame-pointer")))
#define COMPILER_FENCE() __asm__ volatile("" : : : "memory")

#ifdef __epiphany__
#include <e-lib.h>

#define COLS e_group_config.group_cols
#define CORES (e_group_config.group_rows * COLS)
#define SELF (e_group_config.core_row * COLS + e_group_config.core_col)

/* The copy of a variable that lies in another core of the group. */
#define ON(core, variable) \
    (*(volatile __typeof__(variable) *)e_get_global_address((core) / COLS, (core) % COLS, \
                                                            (void *)&(variable)))

static inline void work(unsigned turns)
{
    while (turns--)
        __asm__ volatile("nop");
}

static inline void describe_copy(e_dma_desc_t *descriptor, unsigned mode, volatile void *to,
                                 volatile void *from, unsigned words)
{
    *descriptor = (e_dma_desc_t){E_DMA_ENABLE | E_DMA_MASTER | E_DMA_WORD | mode, 0x40004,
                                 0x10000 | words, 0, (void *)from, (void *)to};
}

static inline void __attribute__((interrupt, unused)) leave_wand(void)
{
    __asm__ volatile("movfs r16, status\n and r16, r16, %0\n movts status, r16"
                     : : "r"(~8) : "r16", "cc");
}

static inline void prepare_wand(void)
{
    e_irq_attach(8, leave_wand);
    e_irq_mask(8, E_FALSE);
}

#define WAND_BARRIER() __asm__ volatile("wand\n idle" : : : "memory")
#else
#include <e-loader.h>
#include <unistd.h>

static e_epiphany_t group;

static inline void load(const char *program, unsigned rows, unsigned cols)
{
    e_init(NULL);
    e_reset_system();
    e_open(&group, 0, 0, rows, cols);
    e_load_group(program, &group, 0, 0, rows, cols, E_FALSE);
}

static inline void await(unsigned row, unsigned col, unsigned address, unsigned value)
{
    unsigned word;
    do
        e_read(&group, row, col, address, &word, sizeof word);
    while (word != value);
}
#endif
