/* From a microphone's samples to a keyword. The host's file stands in for the microphone. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "classifier.h"
#include "frontend.h"

static const char *const labels[] = {
#include "labels.inc"
};

enum {
    SAMPLES_IN_A_MS = 16,
    STEP = 20 * SAMPLES_IN_A_MS, /* from one window to the next */
    WINDOW = FRONTEND_INPUT_0_SIZE,
    CHANNELS = FRONTEND_OUTPUT_0_SIZE,
    FRAMES = CLASSIFIER_INPUT_0_SIZE / CHANNELS,
    FRAMES_BETWEEN_SCORES = 5,
    LABELS = sizeof labels / sizeof *labels,
};

_Static_assert(WINDOW >= STEP, "the first model must take a window of at least 20 ms");
_Static_assert(FRAMES * CHANNELS == CLASSIFIER_INPUT_0_SIZE, "the second must take whole frames");
_Static_assert(LABELS == CLASSIFIER_OUTPUT_0_SIZE, "give as many labels as there are scores");
_Static_assert(sizeof *frontend_input_0() == 2 && sizeof *frontend_output_0() == 1
                   && sizeof *classifier_input_0() == 1 && sizeof *classifier_output_0() == 1,
               "samples must be int16, and features and scores int8");

/* A run overwrites its arena, so what lasts from one to the next is kept here. */
static int16_t window[WINDOW];
static int8_t spectrogram[FRAMES][CHANNELS];

static const char *keyword;
static int keyword_score;

/* Slides the window on, and says whether the sound lasted. Silence follows it. */
static int hear(FILE *microphone, size_t count) {
    int16_t *newest = window + WINDOW - count;
    memmove(window, window + count, (WINDOW - count) * sizeof *window);
    memset(newest, 0, count * sizeof *window);
    return fread(newest, sizeof *window, count, microphone) == count;
}

static void add_frame(void) {
    memmove(spectrogram, spectrogram + 1, sizeof spectrogram - CHANNELS);
    if (frontend_run(window, spectrogram[FRAMES - 1]) != FRONTEND_OK)
        exit(EXIT_FAILURE);
}

static void classify(int milliseconds) {
    int8_t scores[LABELS];
    int best = 0;
    if (classifier_run((const int8_t *)spectrogram, scores) != CLASSIFIER_OK)
        exit(EXIT_FAILURE);
    printf("%5d ms:", milliseconds);
    for (int i = 0; i < LABELS; i++) {
        printf("  %s %4d", labels[i], scores[i]);
        best = scores[i] > scores[best] ? i : best;
    }
    printf("\n");
    if (labels[best][0] != '_' && (!keyword || scores[best] > keyword_score)) {
        keyword = labels[best];
        keyword_score = scores[best];
    }
}

int main(void) {
    FILE *microphone = fopen("sound.pcm", "rb");
    if (!microphone)
        return EXIT_FAILURE;
    for (int frame = 0;; frame++) {
        const int goes_on = hear(microphone, frame ? STEP : WINDOW);
        const int since_full = frame + 1 - FRAMES;
        add_frame();
        if (since_full >= 0 && since_full % FRAMES_BETWEEN_SCORES == 0) {
            classify((WINDOW + frame * STEP) / SAMPLES_IN_A_MS);
            if (!goes_on)
                break;
        }
    }
    printf("keyword: %s\n", keyword ? keyword : "none");
    return EXIT_SUCCESS;
}
