/* What the library and the simulator say to each other, one packet for each call and one for its
   reply. crates/host/src/protocol.rs is the other side, and describes each operation. */
#ifndef COREFIELD_PROTOCOL_H
#define COREFIELD_PROTOCOL_H

#include <stdint.h>

#define PROTOCOL_VERSION 2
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
    SPIN = 18,
};

enum request_flag {
    WROTE_MEMORY = 1,
    HAD_PAGE_FAULT = 2,
    IS_CONCURRENT = 4,
    CAN_PROBE = 8,
};

enum reply_flag {
    BOARD_IS_QUIET = 1,
    SLEEP_FOR_REAL = 2,
    BOARD_IGNORES_WRITES = 4,
    BOARD_IS_CHECKED = 8,
    KEEPS_POLLS = 16,
    IS_WATCHED_BY_POINTER = 32,
    HAS_RUN_FREELY = 64,
};

/* A status is one of these, or else a value for errno. */
enum status { DONE = 0, REFUSED = -1, STOPPED = -2 };

struct request {
    uint32_t operation;
    uint32_t flags;
    uint64_t time; /* the host's, in nanoseconds since the board was made */
    uint32_t pointer_bytes; /* 0 for the SDK's own tools */
    uint32_t arguments[8];
} __attribute__((packed));

struct reply {
    int32_t status;
    uint32_t flags;
    uint64_t time; /* when the call ends */
    uint64_t board_time; /* later, if the board has run on and nothing that is polled has changed */
};

/* Bytes at a global address. The payload of SPIN is a list of them. */
struct span {
    uint32_t address, size;
};

/* The payload of the reply to HELLO. Offsets are into the shared memory. */
struct board {
    uint32_t row, col, rows, cols;
    uint32_t chip_type, chip_rows, chip_cols;
    uint32_t platform_type;
    uint32_t shared_size;
    uint32_t core_offset, core_stride, core_size;
    uint32_t external_offset, external_base, external_size, external_host_base;
    uint32_t call_nanoseconds, start_nanoseconds;
    uint32_t bytes_per_millisecond[2]; /* of the cores, and of external memory */
    char platform_version[32];
};

#endif
