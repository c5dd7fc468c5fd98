/* setjmp and longjmp, in place of newlib's, which forget that r40 to r43 outlive a call. */

/* Moves every such register with ldr or str. A jmp_buf is 12 doublewords. */
        .macro  each_register move
        .set    slot, 0
        .irp    pair, r4, r6, r8, r10, lr, r32, r34, r36, r38, r40, r42
        \move\()d \pair, [r0, #slot]
        .set    slot, slot + 1
        .endr
        \move   sp, [r0, #2 * slot]
        .endm

        .macro  function name
        .global \name, _\name
        .type   \name, %function
\name:
_\name:
        .endm

        .text
        .balign 4
        function setjmp
        each_register str
        mov     r0, #0
        rts
        .size   setjmp, . - setjmp

        function longjmp
        each_register ldr
        mov     r0, #1
        orr     r1, r1, r1
        movne   r0, r1
        rts
        .size   longjmp, . - longjmp
