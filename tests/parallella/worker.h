/* How the tests' hosts talk to device/worker.c. */
#define MAILBOX_ADDRESS 0x4000
#define CODE_ADDRESS 0x5000

enum order {
    REPORT,
    WAIT_CYCLES,
    ECHO,
    AWAIT_ARGUMENT,
    COUNT,
    CALL_CODE,
    COUNT_SIGNALS,
    STORE_AT,
    FILL_REGION,
    PULSES,
    TIME_STORES,
    TRACE,
};

struct mailbox {
    unsigned order, argument, result, spare;
};
