// From the PVH entry to GuestMain(start info) in ring 3, with the first 8 GiB mapped to themselves.
#include "pvh_note.h"

PVH_NOTE

        .text
        .code32
        .globl start
start:  lgdt gdt_pointer
        mov $0x20, %eax                 // CR4.PAE
        mov %eax, %cr4
        mov $pml4, %eax
        mov %eax, %cr3
        mov $0xc0000080, %ecx           // EFER.LME
        mov $0x100, %eax
        xor %edx, %edx
        wrmsr
        mov $0x80000011, %eax           // CR0.PG, ET and PE
        mov %eax, %cr0
        ljmp $0x08, $1f

        .code64
1:      mov $stack_top, %esp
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

gdt:    .quad 0
        .quad 0x00af9b000000ffff, 0x00cf93000000ffff    // Ring 0 code and data
        .quad 0x00cff3000000ffff, 0x00affb000000ffff    // Ring 3 data and code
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
