/* The sum of two int8 tensors as TensorFlow Lite rounds it. The result may take either's place. */
#ifndef ROSEC_ADD_SCALED_INCLUDED
#define ROSEC_ADD_SCALED_INCLUDED

#include "rosec-requantize.h"

#ifdef ROSEC_HELIUM
#include <arm_mve.h>
#endif

/* The arguments of rosec_scale. */
struct rosec_quick_scale {
    int32_t multiplier, addend, shift;
    bool is_away;
};

/* last(a * a_factor + offset + b_weight * first(b * b_factor + b_offset)). `a` has the larger
   scale, and needs no rounding. */
struct rosec_add_scaled_settings {
    int32_t count, a_factor, offset, b_factor, b_offset, b_weight;
    struct rosec_quick_scale first, last;
    int8_t low, high;
    bool is_swapped; /* `a` is the second input */
};

#ifdef ROSEC_HELIUM
ROSEC_INLINE int32x4_t rosec_rescale_x4(int32x4_t fourfold, const struct rosec_quick_scale *scale) {
    int32x4_t high = vmulhq_s32(fourfold, vdupq_n_s32(scale->multiplier));
    if (scale->is_away)
        high = vmlaq_n_s32(high, vshrq_n_s32(fourfold, 31), 2);
    return vshlq_r_s32(vaddq_n_s32(high, scale->addend), -scale->shift);
}
#endif

ROSEC_INLINE int32_t rosec_rescale(int32_t fourfold, const struct rosec_quick_scale *scale) {
    return rosec_scale(fourfold, scale->multiplier, scale->addend, scale->shift, scale->is_away);
}

ROSEC_INLINE void rosec_add_scaled(const struct rosec_add_scaled_settings *layer, const int8_t *left,
                                   const int8_t *right, int8_t *y) {
    const struct rosec_add_scaled_settings own = *layer; /* which the stores cannot change */
    const int8_t *a = own.is_swapped ? right : left, *b = own.is_swapped ? left : right;
    int32_t i = 0;
#ifdef ROSEC_HELIUM
    for (; i < (own.count & ~3); i += 4) {
        int32x4_t x = vaddq_n_s32(vmulq_n_s32(vldrbq_s32(b + i), own.b_factor), own.b_offset);
        x = vaddq_n_s32(vmulq_n_s32(rosec_rescale_x4(x, &own.first), own.b_weight), own.offset);
        x = rosec_rescale_x4(vmlaq_n_s32(x, vldrbq_s32(a + i), own.a_factor), &own.last);
        vstrbq_s32(y + i, vminq_s32(vmaxq_s32(x, vdupq_n_s32(-128)), vdupq_n_s32(127)));
    }
#endif
    for (; i < own.count; i++) {
        const int32_t second = rosec_rescale(b[i] * own.b_factor + own.b_offset, &own.first);
        const int32_t sum = a[i] * own.a_factor + own.offset + own.b_weight * second;
        y[i] = rosec_saturate(rosec_rescale(sum, &own.last));
    }
    rosec_clamp(y, own.count, own.low, own.high);
}

#endif
