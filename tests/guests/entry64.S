// Has no PVH note, and so starts in 64-bit mode. Prints the command line that it finds through the
// boot parameters, then jumps to where there is no memory, which KVM cannot emulate.
        .text
        .globl start
start:  mov 0x228(%rsi), %esi           // cmd_line_ptr
        mov $0x3f8, %dx
1:      lodsb
        test %al, %al
        jz 2f
        out %al, %dx
        jmp 1b
2:      mov $0xd0000000, %eax
        jmp *%rax

        .section .note.GNU-stack, "", @progbits
