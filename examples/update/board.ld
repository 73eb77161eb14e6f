/* QEMU's mps2-an386, with its flash divided between the firmware and two slots for images. */
ENTRY(reset)

MEMORY {
    FLASH (rx) : ORIGIN = 0, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 1M
}

factory_slot = 0x100000;
update_slot = 0x200000;

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM

    data_image = LOADADDR(.data);
    end = bss_end; /* where printf's heap starts */
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
