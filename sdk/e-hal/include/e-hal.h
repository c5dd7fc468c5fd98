/* The library for host programs. Link with -le-hal. The loader is in e-loader.h.

   Functions return E_OK or E_ERR unless they say otherwise, and explain an error on standard
   error. Rows and columns count within the group, except where a group is opened. */
#ifndef COREFIELD_E_HAL_H
#define COREFIELD_E_HAL_H

#include <semaphore.h>

#include "epiphany-hal-data.h"
#include "epiphany-shm-manager.h"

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

/* Above level 0, the library says what it opens and loads. It returns the old level. */
e_hal_diag_t e_set_host_verbosity(e_hal_diag_t level);

#ifdef __cplusplus
}
#endif

/* The eSDK of 2013 brought the loader in here, and C++ cannot call a function undeclared. */
#if defined __cplusplus && defined COREFIELD_ESDK_2015
#include "e-loader.h"
#endif

#endif
