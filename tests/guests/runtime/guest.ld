ENTRY(start)
SECTIONS {
  . = 0x100000;
  .text : { *(.text .text.*) }
  .notes : { *(.note.Xen) }
  .data : { *(.rodata .rodata.* .data .data.*) }
  .bss : { *(.bss .bss.*) }
  /DISCARD/ : { *(.eh_frame .note.* .comment) }
}
