/* What a firmware provides when it is built with a stack protector or with instrumentation. */
#include <stdint.h>

#include "semihosting.h"

__attribute__((weak)) const uintptr_t __stack_chk_guard = 0x5AFE57ACu;

__attribute__((weak)) void __stack_chk_fail(void) {
    semihosting_fail("the stack protector found an overwritten frame\n");
}

__attribute__((weak)) void __cyg_profile_func_enter(void *function, void *caller) {
    (void)function, (void)caller;
}

__attribute__((weak)) void __cyg_profile_func_exit(void *function, void *caller) {
    (void)function, (void)caller;
}
