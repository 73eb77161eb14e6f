/* A convolution or dense layer on int16, with int8 weights: a dense layer on each pixel's window.

   The result may begin below the input, and grow over the part that has been read. */
#ifndef ROSEC_CONV_16_INCLUDED
#define ROSEC_CONV_16_INCLUDED

#include "rosec-copy-window.h"
#include "rosec-dense-sums.h"

/* Each four filters have these words of `table`: 4 biases, 4 multipliers, 4 addends and 4 shifts.
   Their weights are interleaved. In a word they lie in the order w0 w2 w1 w3, which `sxtb16` turns
   into the order of the inputs. */
struct rosec_conv_16_settings {
    struct rosec_window window;
    int16_t low, high;
    uint8_t rounding, interleave;
    bool copies_windows; /* otherwise their rows are read where they lie */
    int16_t filters;
    int16_t depth; /* a window, rounded up to the interleave */
};

/* Adds the products with `count` inputs, which are whole runs, and returns the next weights. */
ROSEC_INLINE const int8_t *rosec_sum_four_16(int32_t count, int32_t run, const int16_t *x,
                                             const int8_t *w, struct rosec_four *sums) {
    int32_t a = sums->a, b = sums->b, c = sums->c, d = sums->d;
    const int16_t *const end = x + count;
#if defined(ROSEC_HELIUM)
#define ROSEC_SIXTEEN_HALVES(sum)                                                                 \
    "vldrb.s16 q2, [%[w]], #8\n vmladava.s16 %[" sum "], q0, q2\n"                                \
    "vldrb.s16 q2, [%[w]], #8\n vmladava.s16 %[" sum "], q1, q2\n"
    if (run == ROSEC_BY_VECTOR) {
        register const int8_t *next __asm__("r1") = w; /* a load that widens needs a low register */
        __asm__("dls lr, %[steps]\n"
                "1: vldrh.u16 q0, [%[x]], #16\n"
                "vldrh.u16 q1, [%[x]], #16\n"
                ROSEC_SIXTEEN_HALVES("a") ROSEC_SIXTEEN_HALVES("b")
                ROSEC_SIXTEEN_HALVES("c") ROSEC_SIXTEEN_HALVES("d")
                "le lr, 1b"
                : [a] "+&Te"(a), [b] "+&Te"(b), [c] "+&Te"(c), [d] "+&Te"(d), [x] "+&r"(x),
                  [w] "+&r"(next)
                : [steps] "r"(count >> 4)
                : ROSEC_HELIUM_CLOBBERS);
        sums->a = a, sums->b = b, sums->c = c, sums->d = d;
        return next;
    }
#elif defined(ROSEC_DSP)
    if (run == ROSEC_BY_WORD) {
        int32_t even, odd, u, v, t;
        __asm__("1: ldrd %[even], %[odd], [%[x]], #8\n" ROSEC_SUM_FOUR_X4
                : ROSEC_SUM_FOUR_OPERANDS(x)
                : [end] "r"(end)
                : "cc", "memory");
        sums->a = a, sums->b = b, sums->c = c, sums->d = d;
        return w;
    }
#endif
    if (run == ROSEC_BY_WORD)
        for (; x != end; x += 4, w += 16)
#pragma GCC unroll 4
            for (int32_t i = 0; i < 4; i++) {
                const int32_t input = x[i >> 1 | (i & 1) << 1];
                a += input * w[i], b += input * w[4 + i];
                c += input * w[8 + i], d += input * w[12 + i];
            }
    for (; x != end; x += 16, w += 64)
        for (int32_t i = 0; i < 16; i++) {
            a += x[i] * w[i], b += x[i] * w[16 + i];
            c += x[i] * w[32 + i], d += x[i] * w[48 + i];
        }
    sums->a = a, sums->b = b, sums->c = c, sums->d = d;
    return w;
}

ROSEC_OUTLINE int32_t rosec_in_full_16(int32_t sum, const int32_t *scale, int rounding) {
    const int64_t value = rosec_rounded(sum, scale[0], scale[8], rounding);
    return (int32_t)(value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value);
}

ROSEC_INLINE int16_t rosec_requantize_16(int32_t sum, const int32_t *scale, int rounding) {
    int32_t value = rounding <= ROSEC_QUICK_AWAY
                        ? rosec_scale(4 * sum, scale[0], scale[4], scale[8], rounding)
                        : rosec_in_full_16(sum, scale, rounding);
#ifdef ROSEC_DSP
    __asm__("ssat %0, #16, %0" : "+r"(value));
#else
    value = value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value;
#endif
    return (int16_t)value;
}

/* One pixel's results, from `rows` rows of `count` inputs that start `pitch` apart. */
ROSEC_INLINE void rosec_filter_16(const struct rosec_conv_16_settings *layer, const int16_t *x,
                                  int32_t rows, int32_t count, int32_t pitch, const int8_t *w,
                                  const int32_t *table, int16_t *y) {
    for (int32_t rest = layer->filters; rest > 0; rest -= 4, table += 16, y += 4) {
        struct rosec_four sums = {table[0], table[1], table[2], table[3]};
        for (int32_t row = 0; row < rows; row++)
            w = rosec_sum_four_16(count, layer->interleave, x + row * pitch, w, &sums);
        if (rest >= 4 && layer->rounding == ROSEC_QUICK) {
#ifdef ROSEC_HELIUM
            register int16_t *to __asm__("r3") = y; /* a store that narrows needs a low register */
            __asm__ volatile("vmov q0[2], q0[0], %[a], %[c]\n"
                             "vmov q0[3], q0[1], %[b], %[d]\n"
                             "vshl.i32 q0, q0, #2\n"
                             "vldrw.u32 q1, [%[table], #16]\n vmulh.s32 q0, q0, q1\n"
                             "vldrw.u32 q1, [%[table], #32]\n vadd.i32 q0, q0, q1\n"
                             "vldrw.u32 q1, [%[table], #48]\n vneg.s32 q1, q1\n"
                             "vshl.s32 q0, q0, q1\n"
                             "vqmovnb.s32 q0, q0\n"
                             "vstrh.32 q0, [%[y]]"
                             :
                             : [a] "r"(sums.a), [b] "r"(sums.b), [c] "r"(sums.c), [d] "r"(sums.d),
                               [table] "r"(table), [y] "r"(to)
                             : "q0", "q1", "memory");
#else
            y[0] = rosec_requantize_16(sums.a, table + 4, ROSEC_QUICK);
            y[1] = rosec_requantize_16(sums.b, table + 5, ROSEC_QUICK);
            y[2] = rosec_requantize_16(sums.c, table + 6, ROSEC_QUICK);
            y[3] = rosec_requantize_16(sums.d, table + 7, ROSEC_QUICK);
#endif
        } else {
            const int32_t each[4] = {sums.a, sums.b, sums.c, sums.d};
            for (int32_t i = 0; i < 4 && i < rest; i++)
                y[i] = rosec_requantize_16(each[i], table + 4 + i, layer->rounding);
        }
    }
}

/* If windows are copied, `scratch` holds `depth` numbers. All arrays are aligned to 4 bytes. */
ROSEC_OUTLINE void rosec_conv_16(const struct rosec_conv_16_settings *layer, const int16_t *x,
                                 const int8_t *weights, const int32_t *table, int16_t *y,
                                 int16_t *scratch) {
    const struct rosec_axis *down = &layer->window.y, *across = &layer->window.x;
    const int32_t channels = layer->window.channels, pitch = across->extent * channels;
    const int32_t rows = layer->copies_windows ? 1 : down->taps;
    const int32_t count = layer->copies_windows ? layer->depth : across->taps * channels;
    int16_t *to = y;
    for (int32_t i = 0, top = -down->before; i < down->positions; i++, top += down->stride)
        for (int32_t j = 0; j < across->positions; j++, to += layer->filters) {
            const int32_t left = j * across->stride - across->before;
            if (layer->copies_windows)
                rosec_copy_window(&layer->window, sizeof *x, (const int8_t *)x, top, left,
                                  (int8_t *)scratch);
            rosec_filter_16(layer, layer->copies_windows ? scratch : x + top * pitch + left * channels,
                            rows, count, down->dilation * pitch, weights, table, to);
        }
    if (layer->low > INT16_MIN || layer->high < INT16_MAX)
        for (; y != to; y++)
            *y = *y < layer->low ? layer->low : *y > layer->high ? layer->high : *y;
}

#endif
