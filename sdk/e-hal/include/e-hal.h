/* The library for host programs. Link with -le-hal.

   Functions return E_OK or E_ERR unless they say otherwise, and explain an error on standard
   error. Rows and columns count within the group, except where a group is opened. */
#ifndef COREFIELD_E_HAL_H
#define COREFIELD_E_HAL_H

#include <semaphore.h>

#include "epiphany-hal-data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Connects to the board that `hdf` describes. NULL means $EPIPHANY_HDF. */
int e_init(char *hdf);
int e_finalize(void);

/* Copies e_platform, without its `chip` and `emem` pointers. */
int e_get_platform_info(e_platform_t *platform);

/* Describes a work group, counted from the platform's first core. Touches no core. */
int e_open(e_epiphany_t *group, unsigned row, unsigned col, unsigned rows, unsigned cols);
int e_close(e_epiphany_t *group);

/* Opens a window on external memory. Nothing is reserved or cleared. */
int e_alloc(e_mem_t *window, off_t offset, size_t size);
int e_free(e_mem_t *window);

/* Named regions of external memory, with reference counts. They set errno, and print nothing. */
int e_shm_alloc(e_mem_t *region, const char *name, size_t size);
int e_shm_attach(e_mem_t *region, const char *name);
int e_shm_release(const char *name);
e_shmtable_t *e_shm_get_shmtable(void);

/* `handle` is a group, a window or a region. In a group, `place` is a local address or a register,
   which is always one word. They return the number of bytes copied, or E_ERR. */
ssize_t e_read(void *handle, unsigned row, unsigned col, off_t place, void *to, size_t size);
ssize_t e_write(void *handle, unsigned row, unsigned col, off_t place, const void *from,
                size_t size);

/* Load an ELF or SREC file on one core, or on a rectangle of the group. */
int e_load(const char *file, e_epiphany_t *group, unsigned row, unsigned col, e_bool_t start);
int e_load_group(const char *file, e_epiphany_t *group, unsigned row, unsigned col, unsigned rows,
                 unsigned cols, e_bool_t start);

/* Resets leave memory as it is. e_reset_chip does nothing, as on the board. */
int e_reset_system(void);
#define e_reset e_reset_system
int e_reset_chip(void);
int e_reset_group(e_epiphany_t *group);

int e_start(e_epiphany_t *group, unsigned row, unsigned col);
int e_start_group(e_epiphany_t *group);
/* Raises E_USER_INT. */
int e_signal(e_epiphany_t *group, unsigned row, unsigned col);
int e_halt(e_epiphany_t *group, unsigned row, unsigned col);
int e_resume(e_epiphany_t *group, unsigned row, unsigned col);

/* Cores are numbered in row-major order. */
unsigned e_get_num_from_coords(e_epiphany_t *group, unsigned row, unsigned col);
void e_get_coords_from_num(e_epiphany_t *group, unsigned number, unsigned *row, unsigned *col);

/* These take addresses as the cores see them. */
e_bool_t e_is_addr_on_chip(void *address);
e_bool_t e_is_addr_on_group(e_epiphany_t *group, void *address);
e_bool_t e_is_addr_in_emem(uintptr_t address);

/* Above level 0, the library says what it opens and loads. They return the old level. */
e_hal_diag_t e_set_host_verbosity(e_hal_diag_t level);
e_loader_diag_t e_set_loader_verbosity(e_loader_diag_t level);

/* The eSDK's inner functions, which many programs call without declaring them. */
int ee_read_word(e_epiphany_t *group, unsigned row, unsigned col, off_t place);
int ee_read_reg(e_epiphany_t *group, unsigned row, unsigned col, off_t place);
ssize_t ee_write_word(e_epiphany_t *group, unsigned row, unsigned col, off_t place, int value);
ssize_t ee_write_reg(e_epiphany_t *group, unsigned row, unsigned col, off_t place, int value);
ssize_t ee_read_buf(e_epiphany_t *group, unsigned row, unsigned col, off_t place, void *to,
                    size_t size);
ssize_t ee_write_buf(e_epiphany_t *group, unsigned row, unsigned col, off_t place,
                     const void *from, size_t size);
int ee_mread_word(e_mem_t *window, off_t place);
ssize_t ee_mwrite_word(e_mem_t *window, off_t place, int value);
ssize_t ee_mread(e_mem_t *window, off_t place, void *to, size_t size);
ssize_t ee_mread_buf(e_mem_t *window, off_t place, void *to, size_t size);
ssize_t ee_mwrite(e_mem_t *window, off_t place, const void *from, size_t size);
ssize_t ee_mwrite_buf(e_mem_t *window, off_t place, const void *from, size_t size);

int ee_reset_core(e_epiphany_t *group, unsigned row, unsigned col);
int ee_soft_reset_core(e_epiphany_t *group, unsigned row, unsigned col);
int ee_reset_group(e_epiphany_t *group, unsigned row, unsigned col, unsigned rows, unsigned cols);
/* Writes e_group_config and e_emem_config, as the loader does. */
int ee_set_core_config(e_epiphany_t *group, e_mem_t *window, int row, int col);

unsigned ee_get_id_from_coords(e_epiphany_t *group, unsigned row, unsigned col);
unsigned ee_get_id_from_num(e_epiphany_t *group, unsigned number);
unsigned ee_get_num_from_id(e_epiphany_t *group, unsigned id);
void ee_get_coords_from_id(e_epiphany_t *group, unsigned id, unsigned *row, unsigned *col);

/* The FPGA's registers. A write to E_SYS_RESET resets the chip; the others only hold a value. */
int ee_read_esys(off_t id);
ssize_t ee_write_esys(off_t id, int value);

#ifdef __cplusplus
}
#endif

#endif
