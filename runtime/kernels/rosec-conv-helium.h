/* An int8 convolution in the layout that suits Helium: a dense layer on each pixel's window.

   The window is copied to scratch first, so the result may begin below the input and grow over the
   part that has been read. */
#ifndef ROSEC_CONV_HELIUM_INCLUDED
#define ROSEC_CONV_HELIUM_INCLUDED

#include "rosec-copy-window.h"
#include "rosec-dense-sums.h"

/* Each four filters have these words of `table`: 4 biases, 4 multipliers, 4 addends, 4 shifts, and
   then the 4 zero points of their weights if there are any. */
struct rosec_conv_helium_settings {
    struct rosec_window window;
    struct rosec_output output;
    bool has_weight_zeros;
    int16_t filters;
    int16_t depth; /* the bytes of a window, rounded up to 16 */
};

#ifdef ROSEC_HELIUM

/* The filters from y to `end`, which are one or more fours with a quick output. */
ROSEC_INLINE void rosec_filter_fours(const int8_t *x, int32_t depth, const int8_t *w,
                                     const int32_t *table, int away, int8_t *y, int8_t *end) {
    /* Sums need even registers, and a store that narrows a low one. `away` and `end` wait in d8,
       so that nine registers do, which no build reserves. GCC fails to find them by itself. */
    const int32_t twice_away = 2 * away, sixteens = depth >> 4;
    register int32_t a __asm__("r0") = twice_away, b __asm__("r2") = (int32_t)(intptr_t)end;
    register int32_t c __asm__("r4"), d __asm__("r6"), steps __asm__("r12") = sixteens;
    register const int8_t *next_x __asm__("r1") = x, *next_w __asm__("r5") = w;
    register const int32_t *words __asm__("r8") = table;
    register int8_t *to __asm__("r3") = y;
    __asm__ volatile(ROSEC_BOUNDS "vmov d8, %[a], %[b]\n"
                     "1: ldm %[table]!, {%[a], %[b], %[c], %[d]}\n"
                     "dls lr, %[steps]\n"
                     "2:" ROSEC_SUM_FOUR_X16 "le lr, 2b\n"
                     "sub %[x], %[x], %[steps], lsl #4\n"
                     "vmov q0[2], q0[0], %[a], %[c]\n"
                     "vmov q0[3], q0[1], %[b], %[d]\n"
                     "vmov %[a], %[b], d8\n"
                     "vshl.i32 q0, q0, #2\n" ROSEC_QUICKLY_X4("%[a]")
                     "cmp %[y], %[b]\n"
                     "bne 1b"
                     : [a] "+&r"(a), [b] "+&r"(b), [c] "=&r"(c), [d] "=&r"(d), [x] "+&r"(next_x),
                       [w] "+&r"(next_w), [table] "+&r"(words), [y] "+&r"(to)
                     : [steps] "r"(steps)
                     : "d8", ROSEC_HELIUM_CLOBBERS);
}

#else

ROSEC_INLINE void rosec_filter_fours(const int8_t *x, int32_t depth, const int8_t *w,
                                     const int32_t *table, int away, int8_t *y, int8_t *end) {
    for (; y != end; y += 4, table += 16) {
        struct rosec_four sums = {table[0], table[1], table[2], table[3]};
        w = rosec_sum_four(depth, ROSEC_BY_VECTOR, 0, x, w, &sums);
        y[0] = rosec_quickly(4 * sums.a, table[4], table[8], table[12], away);
        y[1] = rosec_quickly(4 * sums.b, table[5], table[9], table[13], away);
        y[2] = rosec_quickly(4 * sums.c, table[6], table[10], table[14], away);
        y[3] = rosec_quickly(4 * sums.d, table[7], table[11], table[15], away);
    }
}

#endif

/* Any filters, from y to `end`. */
ROSEC_OUTLINE void rosec_filter_rest(const struct rosec_conv_helium_settings *layer,
                                     const int8_t *window, const int8_t *weights,
                                     const int32_t *table, int8_t *y, const int8_t *end) {
    const struct rosec_window *shape = &layer->window;
    int32_t total = 0;
    if (layer->has_weight_zeros)
        for (int32_t i = 0; i < shape->y.taps * shape->x.taps * shape->channels; i++)
            total += window[i];
    for (; y != end; table += layer->has_weight_zeros ? 20 : 16) {
        struct rosec_four four = {table[0], table[1], table[2], table[3]};
        weights = rosec_sum_four(layer->depth & ~15, ROSEC_BY_VECTOR, 0, window, weights, &four);
        const int32_t sums[4] = {four.a, four.b, four.c, four.d};
        for (int32_t i = 0; i < 4 && y != end; i++) {
            const int32_t sum = sums[i] - (layer->has_weight_zeros ? table[16 + i] * total : 0);
            *y++ = rosec_requantize(sum, table + 4 + i, 4, &layer->output);
        }
    }
}

ROSEC_OUTLINE void rosec_conv_pixels(const struct rosec_conv_helium_settings *layer,
                                     const int8_t *x, const int8_t *weights, const int32_t *table,
                                     int8_t *y, int8_t *scratch) {
    const struct rosec_axis *down = &layer->window.y, *across = &layer->window.x;
    const int32_t filters = layer->filters, depth = layer->depth;
    const int is_plain = rosec_is_quick(&layer->output) && !layer->has_weight_zeros;
    const int32_t fours = is_plain ? filters & ~3 : 0;
    int8_t *to = y;
    for (int32_t i = 0, top = -down->before; i < down->positions; i++, top += down->stride)
        for (int32_t j = 0; j < across->positions; j++, to += filters) {
            const int32_t left = j * across->stride - across->before;
            rosec_copy_window(&layer->window, sizeof *x, x, top, left, scratch);
            if (fours)
                rosec_filter_fours(scratch, depth, weights, table, layer->output.rounding, to,
                                   to + fours);
            if (fours < filters)
                rosec_filter_rest(layer, scratch, weights + fours * depth, table + 4 * fours,
                                  to + fours, to + filters);
        }
}

/* `scratch` holds `depth` bytes. */
ROSEC_INLINE void rosec_conv_helium(const struct rosec_conv_helium_settings *layer, const int8_t *x,
                                    const int8_t *weights, const int32_t *table, int8_t *y,
                                    int8_t *scratch) {
    const int32_t count = rosec_pixels(&layer->window) * layer->filters;
    const struct rosec_output output = layer->output;
    rosec_conv_pixels(layer, x, weights, table, y, scratch);
    rosec_clamp(y, count, output.low, output.high);
}

#endif
