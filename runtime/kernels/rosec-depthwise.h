/* An int8 convolution with one filter for each channel, four channels at a time.

   The result may begin below the input, and grow over the rows that have been read. */
#ifndef ROSEC_DEPTHWISE_INCLUDED
#define ROSEC_DEPTHWISE_INCLUDED

#include <string.h>

#include "rosec-requantize.h"
#include "rosec-window.h"

enum { ROSEC_MOST_TAPS = 49 };

/* Each four channels have these words of `filters`: 4 biases; for each two taps, 4 words with the
   int16 weights of both (low half first); 4 multipliers, 4 addends and 4 shifts. Where the output is
   quick, biases and weights are fourfold. With more than four channels, the last four are whole:
   they move back, and repeat some of those before. */
struct rosec_depthwise_settings {
    struct rosec_window window;
    struct rosec_output output;
};

#ifdef ROSEC_HELIUM

ROSEC_INLINE void rosec_depthwise_fours(const int8_t *const *taps, int32_t count, int32_t at,
                                        const int32_t *w, int8_t *y, int8_t *end, int away) {
    const int32_t pairs = (count + 1) / 2, twice_away = 2 * away;
    /* Loads that widen and stores that narrow need low registers. */
    register const int8_t *one __asm__("r0"), *other __asm__("r1");
    register int8_t *to __asm__("r3") = y;
    if (y != end)
        __asm__ volatile(ROSEC_BOUNDS "1: vldrw.u32 q0, [%[table]], #16\n"
                         "dls lr, %[pairs]\n"
                         "2: ldrd %[one], %[other], [%[taps]], #8\n"
                         "vldrw.u32 q1, [%[table]], #16\n"
                         "add %[one], %[one], %[at]\n"
                         "vldrb.s32 q4, [%[one]]\n"
                         "vmullb.s16 q5, q1, q4\n"
                         "add %[other], %[other], %[at]\n"
                         "vadd.i32 q0, q0, q5\n"
                         "vldrb.s32 q4, [%[other]]\n"
                         "vshr.s32 q1, q1, #16\n"
                         "vmul.i32 q1, q1, q4\n"
                         "vadd.i32 q0, q0, q1\n"
                         "le lr, 2b\n"
                         "sub %[taps], %[taps], %[pairs], lsl #3\n"
                         "add %[at], %[at], #4\n" ROSEC_QUICKLY_X4("%[away]")
                         "cmp %[y], %[end]\n"
                         "bne 1b"
                         : [table] "+&r"(w), [y] "+&r"(to), [one] "=&r"(one), [other] "=&r"(other),
                           [taps] "+&r"(taps), [at] "+&r"(at)
                         : [pairs] "r"(pairs), [away] "r"(twice_away), [end] "r"(end)
                         : "q4", "q5", ROSEC_HELIUM_CLOBBERS);
}

#else

struct rosec_lanes {
    int32_t a, b, c, d;
};

#ifdef ROSEC_DSP

/* The halves of `x` are the same two channels of two taps. */
#define ROSEC_TWO_CHANNELS(low, high, x)                                                          \
    "ldrd %[u], %[v], [%[w]], #8\n"                                                               \
    "sxtb16 %[t], %[" x "]\n"                                                                     \
    "sxtb16 %[" x "], %[" x "], ror #8\n"                                                         \
    "smlad %[" low "], %[t], %[u], %[" low "]\n"                                                  \
    "smlad %[" high "], %[" x "], %[v], %[" high "]\n"

#define ROSEC_TAP_OPERANDS                                                                        \
    [a] "+r"(sums->a), [b] "+r"(sums->b), [c] "+r"(sums->c), [d] "+r"(sums->d), [w] "+r"(*w),     \
        [taps] "+r"(*taps), [ab] "=&r"(ab), [cd] "=&r"(cd), [t] "=&r"(t), [u] "=&r"(u),           \
        [v] "=&r"(v)

ROSEC_INLINE void rosec_take_biases(const int32_t **w, struct rosec_lanes *sums) {
    __asm__ volatile("ldrd %[a], %[b], [%[w]], #16\n ldrd %[c], %[d], [%[w], #-8]"
                     : [a] "=&r"(sums->a), [b] "=&r"(sums->b), [c] "=&r"(sums->c),
                       [d] "=&r"(sums->d), [w] "+r"(*w)
                     :
                     : "memory");
}

/* Adds the products of the next two taps, or of a last one. */
ROSEC_INLINE void rosec_add_taps(const int8_t *const **taps, int is_last, int32_t at,
                                 const int32_t **w, struct rosec_lanes *sums) {
    int32_t ab, cd, t, u, v;
    if (is_last)
        __asm__ volatile("ldr %[t], [%[taps]]\n"
                         "ldr %[t], [%[t], %[at]]\n"
                         "ldrd %[u], %[v], [%[w]], #8\n"
                         "sxtb16 %[ab], %[t]\n"
                         "sxtb16 %[cd], %[t], ror #8\n"
                         "smlabb %[a], %[ab], %[u], %[a]\n"
                         "smlabb %[b], %[cd], %[v], %[b]\n"
                         "ldrd %[u], %[v], [%[w]], #8\n"
                         "smlatb %[c], %[ab], %[u], %[c]\n"
                         "smlatb %[d], %[cd], %[v], %[d]"
                         : ROSEC_TAP_OPERANDS
                         : [at] "r"(at)
                         : "memory");
    else
        __asm__ volatile("ldrd %[u], %[v], [%[taps]], #8\n"
                         "ldr %[u], [%[u], %[at]]\n"
                         "ldr %[v], [%[v], %[at]]\n"
                         "pkhbt %[ab], %[u], %[v], lsl #16\n"
                         "pkhtb %[cd], %[v], %[u], asr #16\n"
                         ROSEC_TWO_CHANNELS("a", "b", "ab") ROSEC_TWO_CHANNELS("c", "d", "cd")
                         : ROSEC_TAP_OPERANDS
                         : [at] "r"(at)
                         : "memory");
}

#else

ROSEC_INLINE void rosec_take_biases(const int32_t **w, struct rosec_lanes *sums) {
    sums->a = (*w)[0], sums->b = (*w)[1], sums->c = (*w)[2], sums->d = (*w)[3];
    *w += 4;
}

ROSEC_INLINE void rosec_add_taps(const int8_t *const **taps, int is_last, int32_t at,
                                 const int32_t **w, struct rosec_lanes *sums) {
    const int8_t *x = *(*taps)++ + at;
    const int32_t a = (*w)[0], b = (*w)[1], c = (*w)[2], d = (*w)[3];
    sums->a += x[0] * (int16_t)a, sums->b += x[1] * (int16_t)b;
    sums->c += x[2] * (int16_t)c, sums->d += x[3] * (int16_t)d;
    if (!is_last) {
        x = *(*taps)++ + at;
        sums->a += x[0] * (a >> 16), sums->b += x[1] * (b >> 16);
        sums->c += x[2] * (c >> 16), sums->d += x[3] * (d >> 16);
    }
    *w += 4;
}

#endif

ROSEC_INLINE void rosec_store_lanes(const struct rosec_lanes *sums, const int32_t *scale, int away,
                                    int8_t *y) {
    const int8_t a = rosec_quickly(sums->a, scale[0], scale[4], scale[8], away);
    const int8_t b = rosec_quickly(sums->b, scale[1], scale[5], scale[9], away);
    const int8_t c = rosec_quickly(sums->c, scale[2], scale[6], scale[10], away);
    const int8_t d = rosec_quickly(sums->d, scale[3], scale[7], scale[11], away);
    y[0] = a, y[1] = b, y[2] = c, y[3] = d;
}

ROSEC_INLINE void rosec_depthwise_fours(const int8_t *const *taps, int32_t count, int32_t at,
                                        const int32_t *w, int8_t *y, int8_t *end, int away) {
    for (; y != end; y += 4, at += 4, w += 4 * ROSEC_SCALE_WORDS) {
        struct rosec_lanes sums;
        const int8_t *const *next = taps;
        const int32_t pairs = count / 2;
        rosec_take_biases(&w, &sums);
#pragma GCC unroll 4
        for (int32_t pair = 0; pair < pairs; pair++)
            rosec_add_taps(&next, 0, at, &w, &sums);
        if (count & 1)
            rosec_add_taps(&next, 1, at, &w, &sums);
        if (away)
            rosec_store_lanes(&sums, w, 1, y);
        else
            rosec_store_lanes(&sums, w, 0, y);
    }
}

#endif

/* The channels from `first` on of one pixel. Each tap's pixel is taps[i] + at. */
ROSEC_OUTLINE void rosec_depthwise_rest(const struct rosec_depthwise_settings *layer,
                                        const int8_t *const *taps, int32_t at,
                                        const int32_t *filters, int8_t *y, int32_t first,
                                        int by_fours) {
    const int32_t channels = layer->window.channels, whole = channels & ~3;
    const int32_t count = layer->window.y.taps * layer->window.x.taps, pairs = (count + 1) / 2;
    while (first < channels) {
        const int32_t moved = whole && first >= whole ? -channels & 3 : 0, slot = first + moved;
        const int32_t *w = filters + (slot >> 2) * (16 + 4 * pairs);
        if (by_fours) {
            const int32_t start = first - moved;
            first = moved ? channels : whole;
            rosec_depthwise_fours(taps, count, at + start, w, y + start, y + first,
                                  layer->output.rounding);
            continue;
        }
        int32_t sum = *(w += slot & 3);
        for (const int8_t *const *tap = taps; w += 4, tap < taps + 2 * pairs; tap += 2)
            sum += (int16_t)*w * tap[0][at + first] + (*w >> 16) * tap[1][at + first];
        y[first++] = rosec_is_quick(&layer->output)
                         ? rosec_quickly(sum, w[0], w[4], w[8], layer->output.rounding)
                         : rosec_in_full(sum, w[0], w[8], &layer->output);
    }
}

ROSEC_INLINE int rosec_goes_by_fours(const struct rosec_depthwise_settings *layer,
                                     const int8_t *x) {
    const int32_t channels = layer->window.channels;
    const int has_words = rosec_may_load_word((uintptr_t)x | (uintptr_t)channels);
    return has_words && rosec_is_quick(&layer->output) && channels >= 4;
}

/* A plain layer goes by whole fours, and has nine taps. */
ROSEC_INLINE void rosec_depthwise_pixels(const struct rosec_depthwise_settings *layer,
                                         const int8_t *x, const int32_t *filters, int8_t *y,
                                         int8_t *scratch, int is_plain) {
    const struct rosec_axis *down = &layer->window.y, *across = &layer->window.x;
    const int32_t channels = layer->window.channels, count = down->taps * across->taps;
    const int by_fours = rosec_goes_by_fours(layer, x);
    const int32_t fours = is_plain ? channels : by_fours && count == 9 ? channels & ~3 : 0;
    const int away = layer->output.rounding;
    const int8_t *taps[ROSEC_MOST_TAPS + 1];
    memset(scratch, layer->window.padding, (size_t)channels);
    for (int32_t i = 0, top = -down->before; i < down->positions; i++, top += down->stride) {
        /* While windows lie wholly inside the image, `at` moves all their taps along. */
        int32_t at = 0, last_inside = INT32_MIN, left = -across->before;
        for (int32_t j = 0; j < across->positions; j++, left += across->stride, y += channels) {
            if (left <= last_inside) {
                at += across->stride * channels;
            } else {
                const int8_t **tap = taps;
                at = 0, last_inside = across->extent - 1 - (across->taps - 1) * across->dilation;
                for (int32_t m = down->taps, row = top; m; m--, row += down->dilation)
                    for (int32_t n = across->taps, place = left; n; n--, place += across->dilation)
                        if (row >= 0 && row < down->extent && place >= 0 && place < across->extent)
                            *tap++ = x + (row * across->extent + place) * channels;
                        else
                            *tap++ = scratch, last_inside = INT32_MIN;
                *tap = taps[0]; /* fills up a pair, with weights of 0 */
            }
            rosec_depthwise_fours(taps, 9, at, filters, y, y + fours, away);
            if (fours < channels)
                rosec_depthwise_rest(layer, taps, at, filters, y, fours, by_fours);
        }
    }
}

ROSEC_OUTLINE void rosec_depthwise_plain(const struct rosec_depthwise_settings *layer,
                                         const int8_t *x, const int32_t *filters, int8_t *y,
                                         int8_t *scratch) {
    rosec_depthwise_pixels(layer, x, filters, y, scratch, 1);
}

ROSEC_OUTLINE void rosec_depthwise_any(const struct rosec_depthwise_settings *layer,
                                       const int8_t *x, const int32_t *filters, int8_t *y,
                                       int8_t *scratch) {
    rosec_depthwise_pixels(layer, x, filters, y, scratch, 0);
}

/* `scratch` holds a byte for each channel, and is aligned to 4 bytes. Where the settings are
   constants, only the code that they need is linked. */
ROSEC_INLINE void rosec_depthwise(const struct rosec_depthwise_settings *layer, const int8_t *x,
                                  const int32_t *filters, int8_t *y, int8_t *scratch) {
    const struct rosec_window *window = &layer->window;
    const int32_t count = rosec_pixels(window) * window->channels;
    const struct rosec_output output = layer->output;
    if (rosec_goes_by_fours(layer, x) && window->channels % 4 == 0 &&
        window->y.taps * window->x.taps == 9)
        rosec_depthwise_plain(layer, x, filters, y, scratch);
    else
        rosec_depthwise_any(layer, x, filters, y, scratch);
    rosec_clamp(y, count, output.low, output.high);
}

#endif
