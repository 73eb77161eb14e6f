/* An int8 convolution, in tiles of four pixels and two filters.

   The windows of four pixels are copied to scratch before any of their results is stored, so the
   result may begin below the input and grow over the part that has been read. */
#ifndef ROSEC_CONV_INCLUDED
#define ROSEC_CONV_INCLUDED

#include <string.h>

#include "rosec-requantize.h"
#include "rosec-window.h"

struct rosec_conv_settings {
    struct rosec_window window;
    struct rosec_output output;
    bool has_weight_zeros;
    bool is_paired;
    uint8_t scale_step;
    int16_t filters;
    int16_t row_bytes; /* a row of the window, rounded up to 4 */
    int16_t depth;     /* all the rows, rounded up to 8 */
};

/* The sums of some pairs of filters over four windows, as sums[filter][pixel]. Four weights w0 to
   w3 of the filters a and b lie in the order a0 b0 a2 b2 a1 b1 a3 b3.

   Where the sums are small enough, the weights are paired: two bytes are the int16 256 b + a, which
   needs no widening. The second filter's sums are then 256 times its own, plus the first's.

   A call leaves `sums` and `bias` undefined. */
struct rosec_tiles {
    struct rosec_frame frame; /* with the end of the columns */
    const int8_t *columns;
    int32_t *sums_end, *sums;
    const int32_t *bias;
    int32_t depth;
    const int8_t *weights;
};

#ifdef ROSEC_DSP

#define ROSEC_COLUMN_START(depth) 4
#define ROSEC_COLUMN_STEP 8

/* A pixel's bytes 0 and 2 become the halves of one word, and 1 and 3 of the word 16 bytes on. */
ROSEC_INLINE void rosec_widen(const int8_t *from, int8_t *columns, int32_t count) {
    const int8_t *end = from + count;
    int32_t even, odd;
    __asm__ volatile("1: ldr %[odd], [%[from]], #4\n"
                     "sxtb16 %[even], %[odd]\n"
                     "sxtb16 %[odd], %[odd], ror #8\n"
                     "str %[odd], [%[to], #16]\n"
                     "str %[even], [%[to]], #32\n"
                     "cmp %[from], %[end]\n"
                     "bne 1b"
                     : [from] "+r"(from), [to] "+r"(columns), [even] "=&r"(even), [odd] "=&r"(odd)
                     : [end] "r"(end)
                     : "cc", "memory");
}

/* Two weights of each filter, times four pixels. r3 to r6 are the first filter's sums, and r7, r8,
   r10 and r11 the second's. */
#define ROSEC_CONV_STEP(widen_second)                                                             \
    "ldr lr, [r0], #4\n"                                                                          \
    "ldrd r2, r12, [r1], #16\n"                                                                   \
    "sxtb16 r9, lr\n" widen_second                                                                \
    "smlad r3, r2, r9, r3\n"                                                                      \
    "smlad r7, r2, lr, r7\n"                                                                      \
    "smlad r4, r12, r9, r4\n"                                                                     \
    "smlad r8, r12, lr, r8\n"                                                                     \
    "ldrd r2, r12, [r1, #-8]\n"                                                                   \
    "smlad r5, r2, r9, r5\n"                                                                      \
    "smlad r10, r2, lr, r10\n"                                                                    \
    "smlad r6, r12, r9, r6\n"                                                                     \
    "smlad r11, r12, lr, r11\n"

/* Without r9, only one filter's weights have a register, and they are loaded twice. */
#define ROSEC_CONV_STEP_WITHOUT_R9(widen_second)                                                  \
    "ldr lr, [r0]\n"                                                                              \
    "ldrd r2, r12, [r1], #16\n" widen_second                                                      \
    "smlad r7, r2, lr, r7\n"                                                                      \
    "smlad r8, r12, lr, r8\n"                                                                     \
    "ldrd r2, r12, [r1, #-8]\n"                                                                   \
    "smlad r10, r2, lr, r10\n"                                                                    \
    "smlad r11, r12, lr, r11\n"                                                                   \
    "ldr lr, [r0], #4\n"                                                                          \
    "sxtb16 lr, lr\n"                                                                             \
    "smlad r5, r2, lr, r5\n"                                                                      \
    "smlad r6, r12, lr, r6\n"                                                                     \
    "ldrd r2, r12, [r1, #-16]\n"                                                                  \
    "smlad r3, r2, lr, r3\n"                                                                      \
    "smlad r4, r12, lr, r4\n"

/* A trip takes 16 bytes of each window, and the first enters halfway if only 8 are left over. */
#define ROSEC_CONV_TRIP(step) "bcs 3f\n 2:\n" step step step step "3:\n" step step step step

#define ROSEC_SUM_TILES(widen_second)                                                             \
    "ldr r0, [r2, #20]\n" /* weights */                                                           \
    "ldm r2, {r1, r12, lr}\n" /* columns, sums_end, sums */                                       \
    "1: ldrd r4, r5, [r2, #12]\n" /* bias, depth */                                               \
    "ldrd r3, r7, [r4], #8\n"                                                                     \
    "strd lr, r4, [r2, #8]\n"                                                                     \
    "lsls r5, r5, #29\n" /* carries if depth & 8 */                                               \
    "mov r4, r3\n mov r5, r3\n mov r6, r3\n"                                                      \
    "mov r8, r7\n mov r10, r7\n mov r11, r7\n"                                                    \
    ROSEC_IF_R9(ROSEC_CONV_TRIP(ROSEC_CONV_STEP(widen_second)),                                   \
                ROSEC_CONV_TRIP(ROSEC_CONV_STEP_WITHOUT_R9(widen_second)))                        \
    "ldr r2, [sp, #4]\n"                                                                          \
    "cmp r1, r2\n"                                                                                \
    "bne 2b\n"                                                                                    \
    "ldr r2, [sp]\n"                                                                              \
    "ldm r2, {r1, r12, lr}\n"                                                                     \
    "stm lr!, {r3-r8, r10, r11}\n"                                                                \
    "cmp lr, r12\n"                                                                               \
    "bne 1b\n"

ROSEC_OUTLINE void rosec_sum_tiles(struct rosec_tiles *job) {
    ROSEC_WITH_ALL_REGISTERS(job, ROSEC_SUM_TILES("sxtb16 lr, lr, ror #8\n"));
}

ROSEC_OUTLINE void rosec_sum_paired_tiles(struct rosec_tiles *job) {
    ROSEC_WITH_ALL_REGISTERS(job, ROSEC_SUM_TILES(""));
}

#else

/* Each pixel has a column of its own, whose bytes lie as far apart as a filter's weights do, and
   in their order. One index then serves all. */
#define ROSEC_COLUMN_START(depth) (2 * (depth))
#define ROSEC_COLUMN_STEP 2

ROSEC_INLINE void rosec_widen(const int8_t *from, int8_t *columns, int32_t count) {
    for (const int8_t *end = from + count; from < end; from += 4, columns += 8) {
        columns[0] = from[0], columns[2] = from[2];
        columns[4] = from[1], columns[6] = from[3];
    }
}

#ifdef ROSEC_THUMB1
/* Compilers cannot keep sums in the high registers, to which Thumb-1 can only add. r7, r9, r10 and
   r11 may be reserved, so the last three are saved by hand, and r9 is left alone. */
#define ROSEC_THUMB1_TERM(column, sum) "ldrsb r6, [" column ", r0]\n muls r6, r7\n add " sum ", r6\n"
#define ROSEC_THUMB1_STEP                                                                         \
    "ldrsb r7, [r1, r0]\n" ROSEC_THUMB1_TERM("r2", "r8") ROSEC_THUMB1_TERM("r3", "r10")           \
    ROSEC_THUMB1_TERM("r4", "r11") ROSEC_THUMB1_TERM("r5", "r12") "adds r0, #2\n"

/* `words` has a negative index, the ends of the weights and of the four columns, and the bias. It
   gets the sums in place of the first four, and has room for three more. */
ROSEC_OUTLINE void rosec_sum_columns(intptr_t *words) {
    register intptr_t *next __asm__("r6") = words;
    __asm__ volatile(".syntax unified\n"
                     "mov lr, r6\n"
                     "mov r0, r10\n mov r1, r11\n str r0, [r6, #28]\n str r1, [r6, #32]\n"
                     "str r7, [r6, #36]\n"
                     "ldm r6!, {r0-r5, r7}\n"
                     "mov r8, r7\n mov r10, r7\n mov r11, r7\n mov r12, r7\n"
                     "1:" ROSEC_THUMB1_STEP ROSEC_THUMB1_STEP ROSEC_THUMB1_STEP ROSEC_THUMB1_STEP
                     "bne 1b\n"
                     "mov r6, lr\n mov r0, r8\n mov r1, r10\n mov r2, r11\n mov r3, r12\n"
                     "stm r6!, {r0-r3}\n"
                     "ldr r0, [r6, #12]\n ldr r1, [r6, #16]\n mov r10, r0\n mov r11, r1\n"
                     "ldr r7, [r6, #20]"
                     : "+l"(next)
                     :
                     : "r0", "r1", "r2", "r3", "r4", "r5", "r8", "r12", "lr", "cc", "memory");
}
#endif

ROSEC_INLINE void rosec_sum_any_tiles(const struct rosec_tiles *job, int is_paired) {
    const int32_t *bias = job->bias, span = 2 * job->depth;
    const int8_t *pair = job->weights, *const x = job->columns;
    for (int32_t *sums = job->sums; sums < job->sums_end; pair += span)
        for (int32_t filter = 0; filter < 2; filter++, sums += 4) {
#ifdef ROSEC_THUMB1
            if (!is_paired) {
                intptr_t words[10];
                words[0] = -span, words[1] = (intptr_t)pair + span + filter, words[6] = *bias++;
                words[2] = (intptr_t)x + span, words[3] = words[2] + span;
                words[4] = words[3] + span, words[5] = words[4] + span;
                rosec_sum_columns(words);
                sums[0] = words[0], sums[1] = words[1], sums[2] = words[2], sums[3] = words[3];
                continue;
            }
#endif
            int32_t a = *bias++, b = a, c = a, d = a;
            const int8_t *p = x, *q = p + span, *r = q + span, *s = r + span;
            for (const int8_t *w = pair; w < pair + span; w += 8, p += 8, q += 8, r += 8, s += 8)
#ifndef ROSEC_THUMB1
#pragma GCC unroll 4
#endif
                for (int32_t i = 0; i < 8; i += 2) {
                    const int32_t weight =
                        is_paired && filter ? 256 * w[i + 1] + (uint8_t)w[i] : w[i + filter];
                    a += weight * p[i], b += weight * q[i], c += weight * r[i], d += weight * s[i];
                }
            sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
        }
}

ROSEC_OUTLINE void rosec_sum_tiles(struct rosec_tiles *job) { rosec_sum_any_tiles(job, 0); }

ROSEC_OUTLINE void rosec_sum_paired_tiles(struct rosec_tiles *job) { rosec_sum_any_tiles(job, 1); }

#endif

/* Copies one pixel's window to its column. A row that is not whole in memory goes by `spare`. */
ROSEC_INLINE void rosec_gather(const struct rosec_conv_settings *layer, const int8_t *x,
                               int32_t top, int32_t left, int8_t *column, int8_t *spare) {
    const struct rosec_window *window = &layer->window;
    const int32_t channels = window->channels, width = window->x.extent, bytes = layer->row_bytes;
    const int32_t pitch = width * channels, last = window->y.extent * pitch - bytes;
    const int is_whole = left >= 0 && left + window->x.taps <= width && window->x.dilation == 1;
    for (int32_t rows = window->y.taps, row = top; rows; rows--, row += window->y.dilation) {
        const int32_t at = row * pitch + left * channels;
        const int8_t *from = spare;
        if (is_whole && at >= 0 && at <= last && rosec_may_load_word((uintptr_t)(x + at))) {
            from = x + at;
        } else {
            memset(spare, window->padding, (size_t)bytes);
            if (row >= 0 && row < window->y.extent)
                for (int32_t tap = 0; tap < window->x.taps; tap++) {
                    const int32_t place = left + tap * window->x.dilation;
                    if (place >= 0 && place < width)
                        memcpy(spare + tap * channels, x + row * pitch + place * channels,
                               (size_t)channels);
                }
        }
        rosec_widen(from, column, bytes);
        column += ROSEC_COLUMN_STEP * bytes;
    }
}

/* Stores one filter's results, `pitch` apart. */
ROSEC_INLINE void rosec_store_four(int32_t a, int32_t b, int32_t c, int32_t d, const int32_t *scale,
                                   int away, int8_t *y, int32_t pitch) {
    const int32_t multiplier = scale[0], addend = scale[1], shift = scale[2];
    y[0] = rosec_quickly(a, multiplier, addend, shift, away);
    y[pitch] = rosec_quickly(b, multiplier, addend, shift, away);
    y += 2 * pitch;
    y[0] = rosec_quickly(c, multiplier, addend, shift, away);
    y[pitch] = rosec_quickly(d, multiplier, addend, shift, away);
}

ROSEC_INLINE void rosec_store_pairs(const struct rosec_conv_settings *layer, const int32_t *sums,
                                    const int32_t *end, const int32_t *scale, int8_t *y,
                                    int is_paired, int away) {
    const int32_t pitch = layer->filters, step = layer->scale_step;
    do {
        const int32_t a = sums[0], b = sums[1], c = sums[2], d = sums[3];
        rosec_store_four(4 * a, 4 * b, 4 * c, 4 * d, scale, away, y++, pitch);
        scale += step, sums += 4;
        if (is_paired) {
            rosec_store_four((sums[0] - a) >> 6, (sums[1] - b) >> 6, (sums[2] - c) >> 6,
                             (sums[3] - d) >> 6, scale, away, y++, pitch);
            scale += step, sums += 4;
        }
    } while (sums != end);
}

/* The results of some filters, from their sums. */
ROSEC_OUTLINE void rosec_store_tiles(const struct rosec_conv_settings *layer, const int32_t *sums,
                                     int32_t count, int32_t pixels, const int32_t *scale,
                                     int8_t *y) {
    const int32_t *const end = sums + 4 * count;
    const int away = layer->output.rounding == ROSEC_QUICK_AWAY;
    if (pixels == 4 && rosec_is_quick(&layer->output)) {
        if (layer->is_paired)
            away ? rosec_store_pairs(layer, sums, end, scale, y, 1, 1)
                 : rosec_store_pairs(layer, sums, end, scale, y, 1, 0);
        else
            away ? rosec_store_pairs(layer, sums, end, scale, y, 0, 1)
                 : rosec_store_pairs(layer, sums, end, scale, y, 0, 0);
        return;
    }
    for (int32_t filter = 0; filter < count; filter++, sums += 4, scale += layer->scale_step)
        for (int32_t pixel = 0; pixel < pixels; pixel++) {
            const int is_second = layer->is_paired & filter;
            const int32_t sum = is_second ? (sums[pixel] - sums[pixel - 4]) >> 8 : sums[pixel];
            y[pixel * layer->filters + filter] = rosec_requantize(sum, scale, 1, &layer->output);
        }
}

#define ROSEC_FILTERS_AT_ONCE 16

/* Where weights have zero points, those follow the biases, and a first pair of filters with
   weights of 1 and no bias gives the sum of each window. */
ROSEC_INLINE void rosec_filter(const struct rosec_conv_settings *layer, const int8_t *weights,
                               const int32_t *bias, const int32_t *scale, int8_t *y,
                               const int8_t *columns, int32_t pixels) {
    const int32_t filters = layer->filters;
    int32_t sums[4 * ROSEC_FILTERS_AT_ONCE], totals[8];
    struct rosec_tiles job;
    job.columns = columns, job.frame.end = columns + 8 * layer->depth;
    job.depth = layer->depth, job.weights = weights;
    if (layer->has_weight_zeros) {
        job.bias = bias, job.sums = totals, job.sums_end = totals + 8;
        rosec_sum_tiles(&job);
        job.weights += 2 * job.depth, bias += 2;
    }
    for (int32_t first = 0; first < filters; first += ROSEC_FILTERS_AT_ONCE) {
        const int32_t rest = filters - first;
        const int32_t count = rest < ROSEC_FILTERS_AT_ONCE ? rest : ROSEC_FILTERS_AT_ONCE;
        job.bias = bias + first, job.sums = sums, job.sums_end = sums + 4 * (count + (count & 1));
        layer->is_paired ? rosec_sum_paired_tiles(&job) : rosec_sum_tiles(&job);
        if (layer->has_weight_zeros)
            for (int32_t i = 0; i < 4 * count; i++)
                sums[i] -= bias[filters + (filters & 1) + first + i / 4] * totals[i & 3];
        rosec_store_tiles(layer, sums, count, pixels, scale, y + first);
        job.weights += count * job.depth;
        scale += count * layer->scale_step;
    }
}

ROSEC_OUTLINE void rosec_conv_tiles(const struct rosec_conv_settings *layer, const int8_t *x,
                                    const int8_t *weights, const int32_t *bias,
                                    const int32_t *scale, int8_t *y, int8_t *scratch) {
    const struct rosec_axis *down = &layer->window.y, *across = &layer->window.x;
    int8_t *spare = scratch + 8 * layer->depth;
    int32_t top = -down->before, left = -across->before, rest_of_row = across->positions;
    for (int32_t rest = down->positions * across->positions; rest > 0; rest -= 4) {
        const int32_t pixels = rest < 4 ? rest : 4;
        for (int32_t pixel = 0; pixel < 4; pixel++) {
            int8_t *const column = scratch + ROSEC_COLUMN_START(layer->depth) * pixel;
            rosec_gather(layer, x, top, left, column, spare);
            /* The last pixel fills up its tile. */
            if (pixel + 1 >= rest)
                continue;
            left += across->stride;
            if (--rest_of_row == 0)
                top += down->stride, left = -across->before, rest_of_row = across->positions;
        }
        rosec_filter(layer, weights, bias, scale, y, scratch, pixels);
        y += pixels * layer->filters;
    }
}

/* `scratch` holds 8 * depth + row_bytes bytes. It and `weights` are aligned to 4 bytes. */
ROSEC_INLINE void rosec_conv(const struct rosec_conv_settings *layer, const int8_t *x,
                             const int8_t *weights, const int32_t *bias, const int32_t *scale,
                             int8_t *y, int8_t *scratch) {
    const int32_t count = rosec_pixels(&layer->window) * layer->filters;
    const struct rosec_output output = layer->output;
    rosec_conv_tiles(layer, x, weights, bias, scale, y, scratch);
    rosec_clamp(y, count, output.low, output.high);
}

#endif
