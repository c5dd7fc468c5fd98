; The frame around the fuzzer's code. Timer 0 interrupts it, and the handlers mix the time and place
; into r59. r0-r3 and r8-r15 hold awkward numbers; r4-r7 point at memories and at registers.
        .macro li reg, value
        mov \reg, %low(\value)
        movt \reg, %high(\value)
        .endm

        b.l begin
        b.l handler
        b.l handler
        b.l tick
        .org 0x60
tick:   mov r60, #900
        movts ctimer0, r60
handler:
        movfs r60, status
        movfs r61, iret
        add r59, r59, r61
        eor r59, r59, r60
        movts status, r60
        rti

begin:  mov r4, #0x4000
        movfs r5, coreid
        mov r0, #1
        eor r5, r5, r0
        lsl r5, r5, #20
        orr r5, r5, r4
        li r6, 0x8e000000
        li r7, 0xf0500
        mov r0, #999
        movts ctimer0, r0
        mov r0, #0x10
        movts config, r0
        mov r0, #0x3f1
        movts imask, r0
        mov r0, body
        movts iret, r0
        mov r0, #8
        li r1, 0x3fc00001
        li r2, 0xc0490fdb
        li r3, 0x7fffffff
        li r8, 0x7f800000
        li r9, 0x7f7fffff
        li r10, 0x00800000
        li r11, 0x00007000
        li r12, 0x80000000
        li r13, 0x4b800001
        li r15, 0xffffffff
        rti

        .org 0x200
body:   nop
