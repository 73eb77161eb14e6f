/* The int32 sums of an int8 dense layer on one sample, four at a time. */
#ifndef ROSEC_DENSE_SUMS_INCLUDED
#define ROSEC_DENSE_SUMS_INCLUDED

#include "rosec-requantize.h"

/* The bytes of one filter's weights in a row. Words suit the DSP extension, and vectors Helium. */
enum { ROSEC_BY_WORD = 4, ROSEC_BY_VECTOR = 16 };

/* The weights of four filters are interleaved, and padded with zeros.

   Where the sums are small enough, the weights are paired: those of the inputs x0 and x1 are the
   int16 p = 256 w0 + w1, which needs no widening. With w1 alone, from its low byte,
       p x0 + w1 (256 x1 + 127 - x0) = 256 (w0 x0 + w1 x1) + 127 w1,
   and the second factor is just the two inputs with 7 bits flipped. The bias takes the last term
   off, which leaves 256 times the sum. Inputs past the last whole word have plain weights. */
struct rosec_dense_sums_settings {
    int32_t inputs, filters;
    bool has_weight_zeros; /* which follow the biases */
    uint8_t interleave;
    bool is_paired; /* only by words */
    bool has_nibbles; /* a byte has a weight from 0 to 15 of one filter, and above it the next's */
};

struct rosec_four {
    int32_t a, b, c, d;
};

/* Sixteen products for each of a, b, c and d, with Helium. */
#define ROSEC_SUM_FOUR_X16                                                                        \
    "vldrb.u8 q0, [%[x]], #16\n"                                                                  \
    "vldrb.u8 q1, [%[w]], #16\n vmladava.s8 %[a], q0, q1\n"                                       \
    "vldrb.u8 q1, [%[w]], #16\n vmladava.s8 %[b], q0, q1\n"                                       \
    "vldrb.u8 q1, [%[w]], #16\n vmladava.s8 %[c], q0, q1\n"                                       \
    "vldrb.u8 q1, [%[w]], #16\n vmladava.s8 %[d], q0, q1\n"

/* Four for each, with the DSP extension, of the inputs in `even` and `odd`. It ends loop 1. */
#define ROSEC_DENSE_ROW(sum, word)                                                                \
    "sxtb16 %[t], %[" word "]\n"                                                                  \
    "sxtb16 %[" word "], %[" word "], ror #8\n"                                                   \
    "smlad %[" sum "], %[t], %[even], %[" sum "]\n"                                               \
    "smlad %[" sum "], %[" word "], %[odd], %[" sum "]\n"
#define ROSEC_SUM_FOUR_X4                                                                         \
    "ldrd %[u], %[v], [%[w]], #16\n" ROSEC_DENSE_ROW("a", "u") ROSEC_DENSE_ROW("b", "v")          \
    "ldrd %[u], %[v], [%[w], #-8]\n" ROSEC_DENSE_ROW("c", "u") ROSEC_DENSE_ROW("d", "v")          \
    "cmp %[x], %[end]\n"                                                                          \
    "bne 1b"
#define ROSEC_SUM_FOUR_OPERANDS(inputs)                                                           \
    [a] "+&r"(a), [b] "+&r"(b), [c] "+&r"(c), [d] "+&r"(d), [x] "+&r"(inputs), [w] "+&r"(w),      \
        [even] "=&r"(even), [odd] "=&r"(odd), [u] "=&r"(u), [v] "=&r"(v), [t] "=&r"(t)
#define ROSEC_WIDEN_FOUR_INPUTS                                                                   \
    "ldr %[odd], [%[x]], #4\n"                                                                    \
    "sxtb16 %[even], %[odd]\n"                                                                    \
    "sxtb16 %[odd], %[odd], ror #8\n"

/* Adds the products with plain weights from input `done` on, and returns the next weights. */
ROSEC_INLINE const int8_t *rosec_sum_four(int32_t inputs, int32_t run, int32_t done,
                                          const int8_t *x, const int8_t *w,
                                          struct rosec_four *sums) {
    int32_t a = sums->a, b = sums->b, c = sums->c, d = sums->d;
#ifdef ROSEC_HELIUM
    if (run == ROSEC_BY_VECTOR) {
        const int8_t *next = x;
        done = inputs;
        __asm__("dlstp.8 lr, %[count]\n"
                "1:" ROSEC_SUM_FOUR_X16 "letp lr, 1b"
                : [a] "+&Te"(a), [b] "+&Te"(b), [c] "+&Te"(c), [d] "+&Te"(d), [x] "+&r"(next),
                  [w] "+&r"(w)
                : [count] "r"(inputs)
                : ROSEC_HELIUM_CLOBBERS);
    }
#endif
#ifdef ROSEC_DSP
    if (run == ROSEC_BY_WORD && inputs - done >= 4) {
        const int8_t *next = x + done;
        int32_t even, odd, u, v, t;
        done = inputs & ~3;
        __asm__("1:" ROSEC_WIDEN_FOUR_INPUTS ROSEC_SUM_FOUR_X4
                : ROSEC_SUM_FOUR_OPERANDS(next)
                : [end] "r"(x + done)
                : "cc", "memory");
    }
#endif
    for (; done < inputs; done += run, w += 4 * run)
        for (int32_t i = 0; i < run && done + i < inputs; i++) {
            const int32_t byte = x[done + i];
            a += byte * w[i], b += byte * w[run + i];
            c += byte * w[2 * run + i], d += byte * w[3 * run + i];
        }
    sums->a = a, sums->b = b, sums->c = c, sums->d = d;
    return w;
}

/* The same for weights of four bits, from the first input on. */
ROSEC_INLINE const int8_t *rosec_sum_nibbles(int32_t inputs, int32_t run, const int8_t *x,
                                             const int8_t *w, struct rosec_four *sums) {
    int32_t a = sums->a, b = sums->b, c = sums->c, d = sums->d, done = 0;
#ifdef ROSEC_HELIUM
#define ROSEC_NIBBLES_X16(low, high)                                                              \
    "vldrb.u8 q1, [%[w]], #16\n"                                                                  \
    "vand q2, q1, q3\n vmladava.s8 %[" low "], q0, q2\n"                                          \
    "vshr.u8 q2, q1, #4\n vmladava.s8 %[" high "], q0, q2\n"
    if (run == ROSEC_BY_VECTOR) {
        const int8_t *next = x;
        done = inputs;
        __asm__("vmov.i8 q3, #15\n"
                "dlstp.8 lr, %[count]\n"
                "1: vldrb.u8 q0, [%[x]], #16\n"
                ROSEC_NIBBLES_X16("a", "b") ROSEC_NIBBLES_X16("c", "d")
                "letp lr, 1b"
                : [a] "+&Te"(a), [b] "+&Te"(b), [c] "+&Te"(c), [d] "+&Te"(d), [x] "+&r"(next),
                  [w] "+&r"(w)
                : [count] "r"(inputs)
                : ROSEC_HELIUM_CLOBBERS);
    }
#endif
#ifdef ROSEC_DSP
#define ROSEC_NIBBLES_X2(sum, inputs, shift)                                                      \
    "and %[t], %[v], %[u]" shift "\n smlad %[" sum "], %[t], %[" inputs "], %[" sum "]\n"
#define ROSEC_NIBBLES_X4(low, high)                                                               \
    "ldr %[u], [%[w]], #4\n"                                                                      \
    ROSEC_NIBBLES_X2(low, "even", "") ROSEC_NIBBLES_X2(low, "odd", ", lsr #8")                    \
    ROSEC_NIBBLES_X2(high, "even", ", lsr #4") ROSEC_NIBBLES_X2(high, "odd", ", lsr #12")
    if (run == ROSEC_BY_WORD && inputs >= 4) {
        const int8_t *next = x;
        int32_t even, odd, u, v, t;
        done = inputs & ~3;
        __asm__("mov %[v], #0x000F000F\n"
                "1:" ROSEC_WIDEN_FOUR_INPUTS ROSEC_NIBBLES_X4("a", "b") ROSEC_NIBBLES_X4("c", "d")
                "cmp %[x], %[end]\n"
                "bne 1b"
                : ROSEC_SUM_FOUR_OPERANDS(next)
                : [end] "r"(x + done)
                : "cc", "memory");
    }
#endif
    for (; done < inputs; done += run, w += 2 * run)
        for (int32_t i = 0; i < run && done + i < inputs; i++) {
            const int32_t byte = x[done + i], first = (uint8_t)w[i], second = (uint8_t)w[run + i];
            a += byte * (first & 15), b += byte * (first >> 4);
            c += byte * (second & 15), d += byte * (second >> 4);
        }
    sums->a = a, sums->b = b, sums->c = c, sums->d = d;
    return w;
}

/* Fours of sums, from their biases, over one or more whole words of inputs from `x` on.
   `skip` bytes of weights follow those of each four. A call leaves `bias` and `sums` undefined. */
struct rosec_pairs {
    struct rosec_frame frame; /* with the end of those inputs */
    const int8_t *x;
    const int32_t *bias;
    int32_t *sums, *sums_end;
    int32_t skip;
    const int8_t *weights;
};

#ifdef ROSEC_DSP

#define ROSEC_PAIRS_ROW(sum, word, x)                                                             \
    "smlad " sum ", " word ", r12, " sum "\n"                                                     \
    "sxtb16 " word ", " word "\n"                                                                 \
    "smlad " sum ", " word ", " x ", " sum "\n"
#define ROSEC_PAIRS_STEP(x)                                                                       \
    "ldm r0!, {r2, r8, r10, r11}\n"                                                               \
    "sxtb16 r12, " x "\n"                                                                         \
    "eor " x ", " x ", #0x007F007F\n"                                                             \
    ROSEC_PAIRS_ROW("r4", "r2", x) ROSEC_PAIRS_ROW("r5", "r8", x)                                 \
    ROSEC_PAIRS_ROW("r6", "r10", x) ROSEC_PAIRS_ROW("r7", "r11", x)

/* A trip takes four words of inputs. The first enters at 3, 4 or 5 if fewer are left over. */
ROSEC_OUTLINE void rosec_sum_pairs(struct rosec_pairs *job) {
    ROSEC_WITH_ALL_REGISTERS(job,
        ROSEC_IF_R9("mov r9, r0\n", "")
        "ldr r0, [r2, #20]\n" /* weights */
        "ldm r2, {r1, r3, r8, r10, r11}\n" /* x, bias, sums, sums_end, skip */
        "1: ldm r3!, {r4-r7}\n"
        "strd r3, r8, [r2, #4]\n"
        ROSEC_IF_R9("sub r3, r9, r1\n", "ldr r3, [sp, #4]\n sub r3, r1\n")
        "lsls r3, r3, #29\n" /* carries if the count has an 8, and is negative if it has a 4 */
        "bpl 6f\n"
        "ldr lr, [r1], #4\n"
        "bcs 3f\n"
        "b 5f\n"
        "6: bcs 4f\n"
        "2: ldrd r3, lr, [r1], #8\n" ROSEC_PAIRS_STEP("r3")
        "3:\n" ROSEC_PAIRS_STEP("lr")
        "4: ldrd r3, lr, [r1], #8\n" ROSEC_PAIRS_STEP("r3")
        "5:\n" ROSEC_PAIRS_STEP("lr")
        ROSEC_IF_R9("cmp r1, r9\n", "ldr r2, [sp, #4]\n cmp r1, r2\n")
        "bne 2b\n"
        "ldr r2, [sp]\n"
        "ldm r2, {r1, r3, r8, r10, r11}\n"
        "add r0, r11\n"
        "stm r8!, {r4-r7}\n"
        "cmp r8, r10\n"
        "bne 1b\n");
}

#else

ROSEC_OUTLINE void rosec_sum_pairs(struct rosec_pairs *job) {
    const int8_t *w = job->weights;
    const int32_t *bias = job->bias;
    for (int32_t *sums = job->sums; sums < job->sums_end; sums += 4, bias += 4, w += job->skip) {
        for (int32_t filter = 0; filter < 4; filter++)
            sums[filter] = bias[filter];
        for (const int8_t *x = job->x; x < job->frame.end; x += 4)
            for (int32_t filter = 0; filter < 4; filter++)
                for (int32_t i = 0; i < 4; i += 2, w += 2)
                    sums[filter] += (256 * w[1] + (uint8_t)w[0]) * x[i] +
                                    w[0] * (256 * x[i + 1] + 127 - x[i]);
    }
}

#endif

/* The sum of the inputs, where the weights' zero points need it. */
ROSEC_INLINE int32_t rosec_total(const struct rosec_dense_sums_settings *layer, const int8_t *x) {
    int32_t total = 0;
    if (layer->has_weight_zeros)
        for (int32_t i = 0; i < layer->inputs; i++)
            total += x[i];
    return total;
}

/* `count` sums, a multiple of 4, from the filter `first` on. Paired ones are 256 times too large. */
ROSEC_INLINE void rosec_sum_filters(const struct rosec_dense_sums_settings *layer, const int8_t *x,
                                    const int8_t *weights, const int32_t *bias, int32_t total,
                                    int32_t first, int32_t count, int32_t *sums) {
    const int32_t inputs = layer->inputs, run = layer->interleave, words = inputs & ~3;
    const int32_t depth = (inputs + run - 1) / run * run;
    weights += first * depth >> layer->has_nibbles, bias += first;
    if (layer->is_paired) {
        struct rosec_pairs job;
        job.x = x, job.frame.end = x + words;
        job.weights = weights, job.skip = 4 * (depth - words);
        job.bias = bias, job.sums = sums, job.sums_end = sums + count;
        rosec_sum_pairs(&job);
        if (words == inputs && !layer->has_weight_zeros)
            return;
    }
    for (const int32_t *end = sums + count; sums != end; sums += 4, bias += 4) {
        const int32_t done = layer->is_paired ? words : 0;
        struct rosec_four four = {0, 0, 0, 0};
        if (!layer->is_paired)
            four.a = bias[0], four.b = bias[1], four.c = bias[2], four.d = bias[3];
        weights = layer->has_nibbles ? rosec_sum_nibbles(inputs, run, x, weights, &four)
                                     : rosec_sum_four(inputs, run, done, x, weights + 4 * done, &four);
        if (layer->has_weight_zeros) {
            const int32_t *zero = bias + ((layer->filters + 3) & ~3);
            four.a -= zero[0] * total, four.b -= zero[1] * total;
            four.c -= zero[2] * total, four.d -= zero[3] * total;
        }
        if (layer->is_paired) {
            sums[0] += 256 * four.a, sums[1] += 256 * four.b;
            sums[2] += 256 * four.c, sums[3] += 256 * four.d;
        } else {
            sums[0] = four.a, sums[1] = four.b, sums[2] = four.c, sums[3] = four.d;
        }
    }
}

/* `x` and `weights` are aligned to 4 bytes. They, `bias` and `y` have whole fours of filters. */
ROSEC_INLINE void rosec_dense_sums(const struct rosec_dense_sums_settings *layer, const int8_t *x,
                                   const int8_t *weights, const int32_t *bias, int32_t *y) {
    const int32_t count = (layer->filters + 3) & ~3;
    rosec_sum_filters(layer, x, weights, bias, rosec_total(layer, x), 0, count, y);
}

#endif
