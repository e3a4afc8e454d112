// For guests that are written in assembly.
#pragma once

// clang-format off
// Marks `start` as a 32-bit PVH entry point.
#define PVH_NOTE                            \
  .pushsection .note.Xen, "a", @note;       \
  .balign 4;                                \
  .long 4, 4, 18; /* PHYS32_ENTRY */        \
  .asciz "Xen";                             \
  .long start;                              \
  .popsection

// From protected mode to 64-bit mode, through the code segment 0x08 of `gdt_pointer`.
#define ENTER_LONG_MODE                     \
  lgdt gdt_pointer;                         \
  mov $0x20, %eax; /* CR4.PAE */            \
  mov %eax, %cr4;                           \
  mov $pml4, %eax;                          \
  mov %eax, %cr3;                           \
  mov $0xc0000080, %ecx; /* EFER.LME */     \
  mov $0x100, %eax;                         \
  xor %edx, %edx;                           \
  wrmsr;                                    \
  mov $0x80000011, %eax; /* CR0.PG, ET, PE */ \
  mov %eax, %cr0;                           \
  ljmp $0x08, $1f;                          \
  .code64;                                  \
  1:

// The null descriptor, ring 0's code and data, and ring 3's data and code.
#define FLAT_SEGMENTS \
  .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cff3000000ffff, 0x00affb000000ffff
// clang-format on
