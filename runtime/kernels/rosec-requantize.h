/* From int32 sums to int8, for every microkernel of rosec. */
#ifndef ROSEC_REQUANTIZE_INCLUDED
#define ROSEC_REQUANTIZE_INCLUDED

#include "rosec-products.h"

/* A scale is three words: a multiplier, an addend and a shift. It stands for the factor
   multiplier / 2^(30 + shift). */
enum { ROSEC_SCALE_WORDS = 3 };

/* The words from one filter's scale to the next one's. */
enum { ROSEC_PER_TENSOR = 0, ROSEC_PER_CHANNEL = ROSEC_SCALE_WORDS };

/* The first two are quick: all that rounding and the zero point add is in the addend, except that
   ROSEC_QUICK_AWAY takes 2 off it where the sum is negative. The rest have no use for an addend. */
enum { ROSEC_QUICK, ROSEC_QUICK_AWAY, ROSEC_TIES_UP, ROSEC_TIES_TO_EVEN, ROSEC_ROUND_TWICE };

struct rosec_output {
    int8_t zero, low, high;
    uint8_t rounding;
};

ROSEC_INLINE int rosec_is_quick(const struct rosec_output *output) {
    return output->rounding <= ROSEC_QUICK_AWAY;
}

ROSEC_INLINE int8_t rosec_saturate(int32_t value) {
#ifdef ROSEC_DSP
    __asm__("ssat %0, #8, %0" : "+r"(value));
    return (int8_t)value;
#else
    return (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value);
#endif
}

/* `fourfold` is 4 times the sum. That brings the bit at which TensorFlow Lite first rounds into
   the high word of the product. */
ROSEC_INLINE int32_t rosec_scale(int32_t fourfold, int32_t multiplier, int32_t addend,
                                 int32_t shift, int away) {
    if (away)
        addend += 2 * (fourfold >> 31);
    return rosec_add_high_word(addend, fourfold, multiplier, 0) >> shift;
}

/* These leave narrower bounds than int8's to rosec_clamp. */
ROSEC_INLINE int8_t rosec_quickly(int32_t fourfold, int32_t multiplier, int32_t addend,
                                  int32_t shift, int away) {
    return rosec_saturate(rosec_scale(fourfold, multiplier, addend, shift, away));
}

ROSEC_INLINE int64_t rosec_rounded(int32_t sum, int32_t multiplier, int32_t shift, int rounding) {
    const int64_t product = (int64_t)sum * multiplier;
    int64_t half = (int64_t)1 << (shift + 29);
    if (rounding == ROSEC_TIES_TO_EVEN)
        half -= 1 - ((product >> (shift + 30)) & 1);
    if (rounding == ROSEC_ROUND_TWICE && shift > 1)
        half += product < 0 ? -((int64_t)1 << 30) : (int64_t)1 << 30;
    return (product + half) >> (shift + 30);
}

ROSEC_OUTLINE int8_t rosec_in_full(int32_t sum, int32_t multiplier, int32_t shift,
                                   const struct rosec_output *output) {
    const int64_t value = rosec_rounded(sum, multiplier, shift, output->rounding) + output->zero;
    return (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value);
}

/* The words of the scale lie `step` apart. */
ROSEC_INLINE int8_t rosec_requantize(int32_t sum, const int32_t *scale, int32_t step,
                                     const struct rosec_output *output) {
    return rosec_is_quick(output)
               ? rosec_quickly(4 * sum, scale[0], scale[step], scale[2 * step], output->rounding)
               : rosec_in_full(sum, scale[0], scale[2 * step], output);
}

ROSEC_OUTLINE void rosec_clamp_all(int8_t *y, int32_t count, int32_t low, int32_t high) {
#if defined(ROSEC_HELIUM)
    __asm__ volatile("vdup.8 q1, %[low]\n vdup.8 q2, %[high]\n"
                     "wlstp.8 lr, %[count], 2f\n"
                     "1: vldrb.u8 q0, [%[y]]\n"
                     "vmax.s8 q0, q0, q1\n vmin.s8 q0, q0, q2\n"
                     "vstrb.8 q0, [%[y]], #16\n"
                     "letp lr, 1b\n 2:"
                     : [y] "+&r"(y)
                     : [count] "r"(count), [low] "r"(low), [high] "r"(high)
                     : "q0", "q1", "q2", "lr", "memory");
#else
#ifdef ROSEC_DSP
    const uint32_t lows = (uint8_t)low * 0x01010101u, highs = (uint8_t)high * 0x01010101u;
    uint32_t word, difference;
    if (count >= 4 && rosec_may_load_word((uintptr_t)y))
        __asm__ volatile("1: ldr %[word], [%[y]]\n"
                         "ssub8 %[t], %[word], %[lows]\n sel %[word], %[word], %[lows]\n"
                         "ssub8 %[t], %[word], %[highs]\n sel %[word], %[highs], %[word]\n"
                         "str %[word], [%[y]], #4\n"
                         "subs %[count], #4\n cmp %[count], #4\n bge 1b"
                         : [y] "+&r"(y), [count] "+&r"(count), [word] "=&r"(word),
                           [t] "=&r"(difference)
                         : [lows] "r"(lows), [highs] "r"(highs)
                         : "cc", "memory");
#endif
    for (int32_t i = 0; i < count; i++)
        y[i] = (int8_t)(y[i] < low ? low : y[i] > high ? high : y[i]);
#endif
}

/* Quantisers usually make an activation's range that of int8, and then this does nothing. */
ROSEC_INLINE void rosec_clamp(int8_t *y, int32_t count, int8_t low, int8_t high) {
    if (low > -128 || high < 127)
        rosec_clamp_all(y, count, low, high);
}

#ifdef ROSEC_HELIUM
/* Saturates the four lanes of q0 and stores them at y, after ROSEC_BOUNDS has filled q2 and q3. */
#define ROSEC_BOUNDS "vmvn.i32 q2, #127\n vmov.i32 q3, #127\n"
#define ROSEC_STORE_X4                                                                            \
    "vmax.s32 q0, q0, q2\n"                                                                       \
    "vmin.s32 q0, q0, q3\n"                                                                       \
    "vstrb.32 q0, [%[y]], #4\n"

/* Four lanes of rosec_quickly, given a register with 2 or 0 and the addresses of their scales. */
#define ROSEC_QUICKLY_X4_FROM(away, multipliers, addends, shifts)                                 \
    "vldrw.u32 q1, " multipliers "\n"                                                             \
    "vmulh.s32 q1, q0, q1\n"                                                                      \
    "vshr.s32 q0, q0, #31\n"                                                                      \
    "vmla.s32 q1, q0, " away "\n"                                                                 \
    "vldrw.u32 q0, " addends "\n"                                                                 \
    "vadd.i32 q0, q0, q1\n"                                                                       \
    "vldrw.u32 q1, " shifts "\n"                                                                  \
    "vneg.s32 q1, q1\n"                                                                           \
    "vshl.s32 q0, q0, q1\n" ROSEC_STORE_X4

/* `table` points at 4 multipliers, 4 addends and 4 shifts, and moves on. */
#define ROSEC_QUICKLY_X4(away)                                                                    \
    ROSEC_QUICKLY_X4_FROM(away, "[%[table]], #16", "[%[table]], #16", "[%[table]], #16")

#define ROSEC_HELIUM_CLOBBERS "q0", "q1", "q2", "q3", "lr", "cc", "memory"
#endif

#endif
