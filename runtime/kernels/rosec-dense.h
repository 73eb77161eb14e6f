/* An int8 dense layer on one sample. It is inlined, to be specialised. */
#ifndef ROSEC_DENSE_INCLUDED
#define ROSEC_DENSE_INCLUDED

#include "rosec-dense-sums.h"

struct rosec_dense_settings {
    struct rosec_dense_sums_settings sums;
    struct rosec_output output;
    uint8_t scale_step;
};

#define ROSEC_SUMS_AT_ONCE 32

/* Rescales as many of the sums as vectors can take, and returns that number. */
ROSEC_INLINE int32_t rosec_scale_fours(const struct rosec_dense_settings *layer,
                                       const int32_t *sums, int32_t count, const int32_t *scale,
                                       int8_t *y) {
#ifdef ROSEC_HELIUM
    if (count >= 4 && !layer->sums.is_paired && rosec_is_quick(&layer->output)) {
        const int32_t step = layer->scale_step * (int32_t)sizeof *scale;
        const int32_t away = 2 * layer->output.rounding, fours = count >> 2;
        register int8_t *to __asm__("r3") = y; /* a store that narrows needs a low register */
        register int32_t stride __asm__("r0") = 0; /* and vidup an even one */
        /* Each lane of q4 has the address of its scale. */
        __asm__ volatile("vidup.u32 q4, %[stride], #1\n"
                         "vmul.i32 q4, q4, %[step]\n"
                         "vadd.i32 q4, q4, %[scale]\n"
                         "lsl %[stride], %[step], #2\n" ROSEC_BOUNDS "dls lr, %[fours]\n"
                         "1: vldrw.u32 q0, [%[sums]], #16\n"
                         "vshl.i32 q0, q0, #2\n"
                         ROSEC_QUICKLY_X4_FROM("%[away]", "[q4]", "[q4, #4]", "[q4, #8]")
                         "vadd.i32 q4, q4, %[stride]\n"
                         "le lr, 1b"
                         : [stride] "+&r"(stride), [sums] "+&r"(sums), [y] "+&r"(to)
                         : [scale] "r"(scale), [step] "r"(step), [away] "r"(away),
                           [fours] "r"(fours)
                         : "q4", ROSEC_HELIUM_CLOBBERS);
        return count & ~3;
    }
#endif
    (void)layer, (void)sums, (void)count, (void)scale, (void)y;
    return 0;
}

/* `x` and `weights` are aligned to 4 bytes. They and `bias` have whole fours of filters. */
ROSEC_INLINE void rosec_dense(const struct rosec_dense_settings *layer, const int8_t *x,
                              const int8_t *weights, const int32_t *bias, const int32_t *scale,
                              int8_t *y) {
    const struct rosec_output *output = &layer->output;
    const int32_t filters = layer->sums.filters, total = rosec_total(&layer->sums, x);
    int32_t sums[ROSEC_SUMS_AT_ONCE];
    for (int32_t first = 0; first < filters; first += ROSEC_SUMS_AT_ONCE) {
        const int32_t rest = filters - first;
        const int32_t count = rest < ROSEC_SUMS_AT_ONCE ? rest : ROSEC_SUMS_AT_ONCE;
        rosec_sum_filters(&layer->sums, x, weights, bias, total, first, (count + 3) & ~3, sums);
        int32_t i = rosec_scale_fours(layer, sums, count, scale, y + first);
        for (scale += i * layer->scale_step; i < count; i++, scale += layer->scale_step)
            if (layer->sums.is_paired && rosec_is_quick(output))
                y[first + i] =
                    rosec_quickly(sums[i] >> 6, scale[0], scale[1], scale[2], output->rounding);
            else
                y[first + i] =
                    rosec_requantize(sums[i] >> 8 * layer->sums.is_paired, scale, 1, output);
    }
    rosec_clamp(y, filters, output->low, output->high);
}

#endif
