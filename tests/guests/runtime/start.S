// From the PVH entry to GuestMain(start info) in ring 3.
#include "macros.h"

PVH_NOTE

        .text
        .code32
        .globl start
start:  ENTER_LONG_MODE
        mov $stack_top, %esp
        mov $tss, %eax                  // The linker cannot split an address over a descriptor
        mov %ax, tss_descriptor + 2
        shr $16, %eax
        mov %al, tss_descriptor + 4
        mov $0x28, %ax
        ltr %ax
        mov %ebx, %edi
        push $0x1b                      // SS
        push $stack_top - 8             // RSP, aligned as after a call
        push $2                         // RFLAGS
        push $0x23                      // CS
        push $GuestMain
        iretq

        .data
        .balign 8
gdt:    FLAT_SEGMENTS
tss_descriptor:
        .quad 0x0000890000000000 + tss_end - tss - 1, 0
gdt_pointer:
        .word gdt_pointer - gdt - 1
        .quad gdt

tss:    .skip 102
        .word 104                       // The I/O bitmap, which lets ring 3 use every port
        .skip 8192 + 1
tss_end:

        .bss
        .balign 4096
        .skip 16384
stack_top:

        .section .note.GNU-stack, "", @progbits
