; Runs on core (0,1). Stores its core id and a message in the memory of its neighbour to the west.

        .equ    MAILBOX, 0x80803000     ; the neighbour's id, and offset 0x3000 in its memory

_start: mov     r1, %low(MAILBOX)
        movt    r1, %high(MAILBOX)
        movfs   r0, coreid
        str     r0, [r1], #1
        mov     r2, %low(message)
copy:   ldrb    r0, [r2], #1
        strb    r0, [r1], #1
        sub     r0, r0, #0
        bne     copy
        trap    3                       ; exit, with the status in r0

        .section .rodata
message:
        .asciz  "Hello from the east core"
