// Maps the first 8 GiB to themselves, for every ring.
        .data
        .globl pml4
        .balign 4096
pml4:   .quad pdpt + 7
        .balign 4096
pdpt:   .set i, 0
        .rept 8
        .quad directories + i * 4096 + 7
        .set i, i + 1
        .endr
        .balign 4096
directories:
        .set i, 0
        .rept 8 * 512
        .quad i * 0x200000 + 0xe7       // Large, dirty, accessed, user, writable, present
        .set i, i + 1
        .endr

        .section .note.GNU-stack, "", @progbits
