/* The sum of two int8 tensors with scales of their own. The result may take either's place. */
#ifndef ROSEC_ADD_INCLUDED
#define ROSEC_ADD_INCLUDED

#include "rosec-requantize.h"

/* (a * a_factor + b * b_factor + offset) / 2^shift, with ties to even. */
struct rosec_add_settings {
    int32_t count, a_factor, b_factor, offset, shift;
    int8_t zero, low, high;
};

ROSEC_INLINE void rosec_add(const struct rosec_add_settings *layer, const int8_t *a,
                            const int8_t *b, int8_t *y) {
    const int32_t shift = layer->shift;
    /* With just under half a step, a tie goes up if 1 is added, which it is to an odd number. */
    const int32_t offset = layer->offset + ((int32_t)1 << (shift - 1)) - 1;
    int32_t i = 0;
#ifdef ROSEC_HELIUM
    if (layer->count >= 4) {
        i = layer->count & ~3;
        const struct rosec_add_settings own = *layer;
        const int32_t minus_shift = -shift, steps = i >> 2;
        /* Loads that widen and stores that narrow need low registers. Unoptimised, GCC wants those
           for every operand that it places. */
        register const int8_t *next_a __asm__("r0") = a, *next_b __asm__("r1") = b;
        register int8_t *to __asm__("r3") = y;
        register int32_t left __asm__("r8") = minus_shift, zero __asm__("r12") = own.zero;
        __asm__ volatile(ROSEC_BOUNDS "vmov.i32 q4, #1\n"
                         "dls lr, %[steps]\n"
                         "1: vldrb.s32 q0, [%[a]], #4\n"
                         "vmul.i32 q0, q0, %[a_factor]\n"
                         "vldrb.s32 q1, [%[b]], #4\n"
                         "vmla.s32 q0, q1, %[b_factor]\n"
                         "vadd.i32 q0, q0, %[offset]\n"
                         "vmov q1, q0\n"
                         "vshl.s32 q1, %[left]\n"
                         "vand q1, q1, q4\n"
                         "vadd.i32 q0, q0, q1\n"
                         "vshl.s32 q0, %[left]\n"
                         "vadd.i32 q0, q0, %[zero]\n" ROSEC_STORE_X4 "le lr, 1b"
                         : [a] "+&r"(next_a), [b] "+&r"(next_b), [y] "+&r"(to)
                         : [steps] "r"(steps), [a_factor] "r"(own.a_factor),
                           [b_factor] "r"(own.b_factor), [offset] "r"(offset), [left] "r"(left),
                           [zero] "r"(zero)
                         : "q4", ROSEC_HELIUM_CLOBBERS);
    }
#endif
    for (; i < layer->count; i++) {
        const int32_t sum = a[i] * layer->a_factor + b[i] * layer->b_factor + offset;
        const int32_t steps = (sum + ((sum >> shift) & 1)) >> shift;
        y[i] = rosec_saturate(steps + layer->zero);
    }
    rosec_clamp(y, layer->count, layer->low, layer->high);
}

#endif
