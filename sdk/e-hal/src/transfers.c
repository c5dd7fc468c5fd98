/* e_read, e_write and their relatives.

   Places are cut to 32 bits throughout: a program written for a 32-bit host may keep one in an
   int, which then arrives with its sign extended. */

#include "internal.h"

/* These give the global address of a place, or 0 after a message. */

static uint32_t in_core(const char *function, const e_epiphany_t *group, unsigned row, unsigned col,
                        uint32_t place, size_t *size)
{
    unsigned core = corefield_core_id(function, group, row, col);
    uint32_t memory_size = corefield_board.core_size;
    if (core == 0)
        return 0;
    if (place - REGISTERS_BASE < REGISTERS_SIZE) {
        static bool has_warned;
        if (place % 4 != 0 && !has_warned)
            corefield_warning("%s: 0x%x is in the middle of a register", function, place);
        has_warned |= place % 4 != 0;
        place -= place % 4;
        *size = 4;
    } else if (place >= memory_size) {
        corefield_error("%s: address 0x%x is neither in a core's memory (0 to 0x%x) nor a "
                        "register%s", function, place, memory_size - 1,
                        place >> 20 ? "; pass a local address, not a global one" : "");
        return 0;
    } else if (*size > memory_size - place) {
        corefield_error("%s: %zu bytes from address 0x%x pass the end of the core's memory, at "
                        "0x%x", function, *size, place, memory_size);
        return 0;
    }
    return core << 20 | place;
}

static uint32_t in_window(const char *function, const e_mem_t *window, uint32_t place, size_t size)
{
    /* The bound is the eSDK's, which for an unaligned window is a little generous. */
    uint32_t start = window->ephy_base;
    size_t room = corefield_board.external_base + corefield_board.external_size - start;
    room = window->map_size < room ? window->map_size : room;
    if (is_external(start) && place <= room && size <= room - place)
        return start + place;
    corefield_error("%s: %zu bytes from offset 0x%x pass the end of the buffer, which has %zu",
                    function, size, place, window->emap_size);
    return 0;
}

static uint32_t locate(const char *function, const void *handle, unsigned row, unsigned col,
                       uint32_t place, size_t *size)
{
    switch (handle != NULL ? *(const e_objtype_t *)handle : E_NULL) {
    case E_EPI_GROUP:
        return in_core(function, handle, row, col, place, size);
    case E_EXT_MEM:
    case E_SHARED_MEM:
        return in_window(function, handle, place, *size);
    default:
        corefield_error("%s: the first argument is not an open group or an allocated buffer",
                        function);
        return 0;
    }
}

ssize_t e_read(void *handle, unsigned row, unsigned col, off_t place, void *to, size_t size)
{
    corefield_note_caller(__builtin_return_address(0));
    uint32_t address = locate(__func__, handle, row, col, place, &size);
    return address != 0 && (size == 0 || corefield_read(address, to, size)) ? (ssize_t)size : E_ERR;
}

ssize_t e_write(void *handle, unsigned row, unsigned col, off_t place, const void *from, size_t size)
{
    corefield_note_caller(__builtin_return_address(0));
    uint32_t address = locate(__func__, handle, row, col, place, &size);
    return address != 0 && (size == 0 || corefield_write(address, from, size)) ? (ssize_t)size : E_ERR;
}

static int read_word(void *handle, unsigned row, unsigned col, off_t place)
{
    int value = E_ERR;
    e_read(handle, row, col, place, &value, sizeof value);
    return value;
}

int ee_read_word(e_epiphany_t *group, unsigned row, unsigned col, off_t place)
{
    return read_word(group, row, col, place);
}

int ee_read_reg(e_epiphany_t *group, unsigned row, unsigned col, off_t place)
{
    return read_word(group, row, col, place | REGISTERS_BASE);
}

int ee_mread_word(e_mem_t *window, off_t place)
{
    return read_word(window, 0, 0, place);
}

ssize_t ee_write_word(e_epiphany_t *group, unsigned row, unsigned col, off_t place, int value)
{
    return e_write(group, row, col, place, &value, sizeof value);
}

ssize_t ee_write_reg(e_epiphany_t *group, unsigned row, unsigned col, off_t place, int value)
{
    return e_write(group, row, col, place | REGISTERS_BASE, &value, sizeof value);
}

ssize_t ee_mwrite_word(e_mem_t *window, off_t place, int value)
{
    return e_write(window, 0, 0, place, &value, sizeof value);
}

ssize_t ee_read_buf(e_epiphany_t *group, unsigned row, unsigned col, off_t place, void *to,
                    size_t size)
{
    return e_read(group, row, col, place, to, size);
}

ssize_t ee_write_buf(e_epiphany_t *group, unsigned row, unsigned col, off_t place,
                     const void *from, size_t size)
{
    return e_write(group, row, col, place, from, size);
}

ssize_t ee_mread(e_mem_t *window, off_t place, void *to, size_t size)
{
    return e_read(window, 0, 0, place, to, size);
}

ssize_t ee_mread_buf(e_mem_t *window, off_t place, void *to, size_t size)
{
    return e_read(window, 0, 0, place, to, size);
}

ssize_t ee_mwrite(e_mem_t *window, off_t place, const void *from, size_t size)
{
    return e_write(window, 0, 0, place, from, size);
}

ssize_t ee_mwrite_buf(e_mem_t *window, off_t place, const void *from, size_t size)
{
    return e_write(window, 0, 0, place, from, size);
}

/* These reach any memory or register by its global address. */
static ssize_t transfer_at(const char *function, uint32_t address, char *bytes, size_t size,
                           bool is_write)
{
    const struct board *board = &corefield_board;
    e_epiphany_t chip;
    e_mem_t memory;
    if (!corefield_ready(function) || e_open(&chip, 0, 0, board->rows, board->cols) != E_OK ||
        e_alloc(&memory, 0, board->external_size) != E_OK)
        return E_ERR;
    if (address - board->external_host_base < board->external_size)
        address += board->external_base - board->external_host_base;
    void *handle = is_external(address) ? (void *)&memory : &chip;
    uint32_t place = is_external(address) ? address - board->external_base : address & 0xfffff;
    unsigned row, col;
    ee_get_coords_from_id(&chip, address >> 20, &row, &col);
    /* Registers go one at a time. */
    for (size_t done = 0, step; done < size; done += step) {
        step = size - done;
        address = locate(function, handle, row, col, place + done, &step);
        if (address != 0 && step > size - done)
            return corefield_error("%s: registers are whole words", function);
        if (address == 0 || !(is_write ? corefield_write(address, bytes + done, step)
                                       : corefield_read(address, bytes + done, step)))
            return E_ERR;
    }
    return size;
}

ssize_t ee_read_abs(unsigned address, void *to, size_t size)
{
    corefield_note_caller(__builtin_return_address(0));
    return transfer_at(__func__, address, to, size, false);
}

ssize_t ee_write_abs(unsigned address, void *from, size_t size)
{
    corefield_note_caller(__builtin_return_address(0));
    return transfer_at(__func__, address, from, size, true);
}
