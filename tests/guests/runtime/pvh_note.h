// Marks `start` as a 32-bit PVH entry point.
#pragma once

// clang-format off
#define PVH_NOTE                            \
  .pushsection .note.Xen, "a", @note;       \
  .balign 4;                                \
  .long 4, 4, 18; /* PHYS32_ENTRY */        \
  .asciz "Xen";                             \
  .long start;                              \
  .popsection
// clang-format on
