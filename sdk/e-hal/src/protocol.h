/* What the library and the simulator say to each other, one packet for each call and one for its
   reply. crates/host/src/protocol.rs is the other side, and describes each operation. */
#ifndef COREFIELD_PROTOCOL_H
#define COREFIELD_PROTOCOL_H

#include <stdint.h>

#define PROTOCOL_VERSION 1
#define MAX_PAYLOAD 4096

/* Longer transfers are copied through shared memory. */
#define MAX_INLINE_TRANSFER 1024

enum operation {
    HELLO = 0,
    GOODBYE = 1,
    READ = 2,
    WRITE = 3,
    CATCH_UP = 4,
    SLEEP = 5,
    LOAD = 6,
    RESET_SYSTEM = 7,
    RESET_CORE = 8,
    SHM_ALLOC = 9,
    SHM_ATTACH = 10,
    SHM_RELEASE = 11,
    SHM_TABLE = 12,
    READ_FPGA = 13,
    WRITE_FPGA = 14,
    REPORT = 15,
    COPIED = 16,
    CALLER = 17,
};

enum request_flag {
    WROTE_MEMORY = 1,
    HAD_PAGE_FAULT = 2,
    HAS_COMPANY = 4,
};

enum reply_flag {
    BOARD_IS_STILL = 1,
    SLEEP_FOR_REAL = 2,
    BOARD_IS_DEAF = 4,
    BOARD_IS_CHECKED = 8,
};

/* A status is one of these, or else a value for errno. */
enum status { DONE = 0, REFUSED = -1, STOPPED = -2 };

struct request {
    uint32_t operation;
    uint32_t flags;
    uint32_t copies; /* made through shared memory since the last request */
    uint32_t copied_bytes[2]; /* in the cores, and in external memory */
    uint32_t arguments[8];
};

struct reply {
    int32_t status;
    uint32_t flags;
};

/* The payload of the reply to HELLO. Offsets are into the shared memory. */
struct board {
    uint32_t row, col, rows, cols;
    uint32_t chip_type, chip_rows, chip_cols;
    uint32_t platform_type;
    uint32_t shared_size;
    uint32_t core_offset, core_stride, core_size;
    uint32_t external_offset, external_base, external_size, external_host_base;
    char platform_version[32];
};

#endif
