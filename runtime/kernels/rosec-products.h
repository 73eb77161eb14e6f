/* The high words of 64-bit products, with which integers are rescaled. */
#ifndef ROSEC_PRODUCTS_INCLUDED
#define ROSEC_PRODUCTS_INCLUDED

#include "rosec-cpu.h"

#ifdef ROSEC_THUMB1
/* Its multiplier gives 32 bits. The nudge counts in 2^16, and no partial sum overflows. */
ROSEC_OUTLINE int32_t rosec_high_word_by_halves(int32_t a, int32_t b, int32_t nudge) {
    __asm__("" : "+l"(b)); /* GCC would spell a product with a constant as a dozen shifts. */
    const int32_t a_low = a & 0xFFFF, a_high = a >> 16, b_low = b & 0xFFFF, b_high = b >> 16;
    const uint32_t lowest = (uint32_t)a_low * (uint32_t)b_low;
    const int32_t first = a_high * b_low + (int32_t)(lowest >> 16) + nudge;
    const int32_t second = a_low * b_high + (first & 0xFFFF);
    return a_high * b_high + (first >> 16) + (second >> 16);
}
#endif

/* addend + (a b + nudge) / 2^32, rounded down. The nudge is 2^31 if `rounds`, and otherwise 0. */
ROSEC_INLINE int32_t rosec_add_high_word(int32_t addend, int32_t a, int32_t b, int rounds) {
#if defined(ROSEC_DSP)
    if (rounds)
        __asm__("smmlar %0, %1, %2, %3" : "=r"(addend) : "r"(a), "r"(b), "r"(addend));
    else
        __asm__("smmla %0, %1, %2, %3" : "=r"(addend) : "r"(a), "r"(b), "r"(addend));
    return addend;
#elif defined(ROSEC_THUMB1)
    return addend + rosec_high_word_by_halves(a, b, rounds << 15);
#else
    return addend + (int32_t)(((int64_t)a * b + (rounds ? INT64_C(1) << 31 : 0)) >> 32);
#endif
}

ROSEC_INLINE int32_t rosec_mul_high(int32_t a, int32_t b) { return rosec_add_high_word(0, a, b, 0); }

/* a b / 2^31 with ties up, where b is not negative. If 2 b wraps, it lacks 2^32: one more a. */
ROSEC_INLINE int32_t rosec_mul_q31(int32_t a, int32_t b) {
    const int32_t twice = (int32_t)((uint32_t)b << 1);
    return rosec_add_high_word(a & (twice >> 31), a, twice, 1);
}

#endif
