/* Two microphones share one copy of the weights, which are then replaced over the air.
   The host's files stand in for the microphones and for the radio. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wake.h"

enum { MICROPHONES = 2, SLOT_BYTES = 1 << 20 };

/* On this board, flash is written as RAM is. */
extern unsigned char factory_slot[], update_slot[];

static wake_weights *weights;
static wake_state streams[MICROPHONES];

static FILE *opened(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        exit(EXIT_FAILURE);
    return file;
}

/* A recording has a frame of each microphone in turn, and after each, the reference's result. */
static int listen(const char *path) {
    unsigned char expected[WAKE_OUTPUT_0_SIZE * sizeof *wake_output_0()];
    const size_t frame_bytes = WAKE_INPUT_0_SIZE * sizeof *wake_input_0();
    FILE *recording = opened(path);
    int frames = 0, wrong = 0;
    for (; fread(wake_input_0(), frame_bytes, 1, recording); frames++) {
        wake_state *stream = &streams[frames % MICROPHONES];
        wrong += wake_run_with(weights, stream, wake_input_0(), wake_output_0()) != WAKE_OK
                 || !fread(expected, sizeof expected, 1, recording)
                 || memcmp(expected, wake_output_0(), sizeof expected);
    }
    fclose(recording);
    printf("%s: %d of %d results differ from TensorFlow Lite Micro's\n", path, wrong, frames);
    return frames > 0 && wrong == 0;
}

/* After a failure, the weights and the streams are as they were. */
static int switch_to(const void *image, size_t bytes) {
    const int status = wake_weights_from_bytes(&weights, image, bytes);
    /* What a stream remembers is in the scales of the weights that computed it. */
    for (int i = 0; status == WAKE_OK && i < MICROPHONES; i++)
        wake_state_reset(&streams[i]);
    return status;
}

static int update(const char *path) {
    FILE *radio = opened(path);
    const size_t bytes = fread(update_slot, 1, SLOT_BYTES, radio);
    fclose(radio);
    const int status = switch_to(update_slot, bytes);
    printf("%s: %s\n", path,
           status == WAKE_OK                  ? "accepted"
           : status == WAKE_ERROR_OTHER_MODEL ? "rejected, as it needs other firmware"
                                              : "rejected, as it is damaged");
    return status;
}

int main(void) {
    const int has_passed = switch_to(factory_slot, WAKE_IMAGE_BYTES) == WAKE_OK
                           && listen("before.frames")
                           && update("damaged.weights") != WAKE_OK
                           && listen("meanwhile.frames")
                           && update("update.weights") == WAKE_OK
                           && listen("after.frames");
    printf("an image takes %d bytes of flash, a stream %d of RAM, and the arena %d\n",
           WAKE_IMAGE_BYTES, WAKE_STATE_BYTES, WAKE_ARENA_BYTES);
    return !has_passed;
}
