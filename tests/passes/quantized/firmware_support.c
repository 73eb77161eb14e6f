/* What a user's firmware supplies under the flags of test_firmware_flags.py. */
#include <stddef.h>
#include <stdint.h>

#include "board/semihosting.h"

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define UNALIGN_TRP (1u << 3)

uintptr_t __stack_chk_guard = 0x12345678;
void __stack_chk_fail(void) { semihosting_fail("a stack canary was overwritten\n"); }

/* The hooks change every register that a call may. */
void __cyg_profile_func_enter(void *function, void *caller) {
    (void)function, (void)caller;
    __asm__ volatile("movs r0, #1\n mov r1, r0\n mov r2, r0\n mov r3, r0\n mov r12, r0" ::: "cc");
}

void __cyg_profile_func_exit(void *function, void *caller) {
    __cyg_profile_func_enter(function, caller);
}

int __real_rosec_driver_call(const int64_t *dims, void **arrays);

int __wrap_rosec_driver_call(const int64_t *dims, void **arrays) {
    CCR |= TRAPS_UNALIGNED ? UNALIGN_TRP : 0;
    const int status = __real_rosec_driver_call(dims, arrays);
    CCR &= ~UNALIGN_TRP;
    return status;
}

/* Newlib's own load unaligned words. */
void *memmove(void *to, const void *from, size_t count) {
    const int is_down = (uintptr_t)to < (uintptr_t)from;
    for (size_t i = 0; i < count; i++) {
        const size_t at = is_down ? i : count - 1 - i;
        ((volatile char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t count) __attribute__((alias("memmove")));
