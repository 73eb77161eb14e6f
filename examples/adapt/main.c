/* A classifier of vibrations is fitted to a machine that turns faster than the one that it knows.
   A technician names the machine's condition for a while, and the last layer learns from that. */
#include <math.h>
#include <stdio.h>

#include "vibration.h"

enum { CONDITIONS = 3, ROUNDS = 4, STEPS = 50, BATCH = 6, TRIALS = 150 };

static vibration_adam_optimizer adam;

static float uniform(void) {
    static uint32_t state = 1;
    state = state * 1664525u + 1013904223u;
    return (float)(state >> 8) / (1 << 24);
}

/* Stands in for the sensor: the shaft's own turning, the tone of a fault, and noise. */
static void sense(int condition, float *readings) {
    static const float faults[CONDITIONS] = {0, 0.12f, 0.3f};
    const float turn = 6.2831853f, speed = 1.7f + 0.1f * uniform();
    const float start = uniform(), onset = uniform(), loudness = condition ? 0.7f : 0;
    for (int t = 0; t < VIBRATION_INPUT_0_SIZE; t++)
        readings[t] = sinf(turn * (0.03f * speed * (float)t + start))
                      + loudness * sinf(turn * (faults[condition] * speed * (float)t + onset))
                      + 0.7f * (uniform() - 0.5f);
}

static int percent_right(void) {
    float *readings = vibration_input_0(), *scores = vibration_output_0();
    int right = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        int best = 0;
        sense(trial % CONDITIONS, readings);
        vibration_run(readings, scores);
        for (int i = 1; i < CONDITIONS; i++)
            best = scores[i] > scores[best] ? i : best;
        right += best == trial % CONDITIONS;
    }
    return 100 * right / TRIALS;
}

static int learn_a_batch(float *total) {
    float *readings = vibration_cross_entropy_input_0(), scores[CONDITIONS], loss;
    for (int sample = 0; sample < BATCH; sample++) {
        const int64_t condition = sample % CONDITIONS;
        sense(sample % CONDITIONS, readings);
        if (vibration_cross_entropy(readings, &condition, scores, &loss) == VIBRATION_OK)
            *total += loss;
    }
    return vibration_adam_step(&adam);
}

int main(void) {
    printf("before: %d%% right\n", percent_right());
    vibration_adam(&adam);
    vibration_adam_set(&adam, VIBRATION_LR, 0.2f);
    for (int round = 1; round <= ROUNDS; round++) {
        float total = 0;
        for (int step = 0; step < STEPS; step++)
            if (learn_a_batch(&total) != VIBRATION_OK)
                return 1;
        printf("%d steps: a mean loss of %d thousandths\n", round * STEPS,
               (int)(1000 * total / (STEPS * BATCH)));
    }
    printf("after: %d%% right\n", percent_right());
    printf("RAM: %d bytes of arena, %d of parameters and their gradient, and %d for Adam\n",
           VIBRATION_ARENA_BYTES, VIBRATION_TRAINING_BYTES, (int)sizeof adam);

    /* A file of the host's stands in for flash, or for the radio. */
    FILE *file = fopen("learned.bin", "wb");
    return !file || !fwrite(vibration_parameters_get(), sizeof(vibration_parameters), 1, file)
           || fclose(file);
}
