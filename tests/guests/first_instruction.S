// Sends one byte as soon as it can, and halts.
#include "runtime/macros.h"

PVH_NOTE

        .text
        .code32
        .globl start
start:  mov $0x3f8, %dx
        out %al, %dx
1:      hlt
        jmp 1b

        .section .note.GNU-stack, "", @progbits
