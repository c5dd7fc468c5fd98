/* The eSDK's inner functions, which many programs call. */
#ifndef COREFIELD_EPIPHANY_HAL_API_LOCAL_H
#define COREFIELD_EPIPHANY_HAL_API_LOCAL_H

#include <stdbool.h>

#include "e-hal.h"

#define EPIPHANY_DEV "/dev/epiphany/mesh0"

#ifdef __cplusplus
extern "C" {
#endif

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

/* These take a global address, of memory or of registers. */
ssize_t ee_read_abs(unsigned address, void *to, size_t size);
ssize_t ee_write_abs(unsigned address, void *from, size_t size);

int ee_start_group(e_epiphany_t *group, unsigned row, unsigned col, unsigned rows, unsigned cols);
int ee_soft_reset_dma(e_epiphany_t *group, unsigned row, unsigned col);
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

/* Resets the chip. */
int ee_disable_system(void);
int e_shm_put_shmtable(void);

/* These two are e_init, and then copy e_platform whole. */
int ee_parse_hdf(e_platform_t *platform, char *hdf);
int ee_parse_simple_hdf(e_platform_t *platform, char *hdf);
/* Fills in what e_chip_params_table has for the chip's `version`. */
int ee_set_chip_params(e_chip_t *chip);

/* Round up and down to whole pages. */
unsigned long ee_rndu_page(unsigned long size);
unsigned long ee_rndl_page(unsigned long size);

/* The simulated board passes for a real one. */
bool ee_native_target_p(void);
bool ee_esim_target_p(void);
bool ee_pal_target_p(void);

#ifdef __cplusplus
}
#endif

#endif
