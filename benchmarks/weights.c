/* Usage: weights FILE BATCH INPUTS OUTPUTS
   Prints the best seconds of each of the actions below, and then the bytes that a set takes. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "net.h"

enum { OWN, OBJECT, READ, READ_AGAIN, LOAD, ACTIONS };
enum { TURNS = 48, WARMING = 3 };

static const char *path;
static size_t bytes;
static char *content;
static int64_t batch;
static float *x, *y;
static net_weights *set;

static void require(int condition) {
    if (!condition) {
        fputs("a call failed\n", stderr);
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void read_into(char *room) {
    FILE *file = fopen(path, "rb");
    require(file && room && fread(room, 1, bytes, file) == bytes && !fclose(file));
}

static void act(int action) {
    net_weights *loaded;
    char *room;
    switch (action) {
    case OWN: require(net_run(batch, x, y) == NET_OK); break;
    case OBJECT: require(net_run_with(set, NULL, batch, x, y) == NET_OK); break;
    case READ: read_into(room = malloc(bytes)), free(room); break;
    case READ_AGAIN: read_into(content); break;
    case LOAD: require(net_weights_load(&loaded, path) == NET_OK), net_weights_free(loaded);
    }
}

/* The first calls fill the caches, and show how many make a millisecond. */
static double seconds(int action) {
    double start = now();
    for (int call = 0; call < WARMING; call++) act(action);
    const int calls = 1 + (int)(1e-3 * WARMING / (now() - start + 1e-8));
    start = now();
    for (int call = 0; call < calls; call++) act(action);
    return (now() - start) / calls;
}

static size_t allocated(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

int main(int count, char **words) {
    struct stat facts;
    require(count == 5 && !stat(path = words[1], &facts) && net_init(path) == NET_OK);
    batch = atoi(words[2]), content = malloc(bytes = facts.st_size);
    const size_t inputs = batch * atoi(words[3]), outputs = batch * atoi(words[4]);
    x = malloc(inputs * sizeof *x), y = malloc(2 * outputs * sizeof *y);
    for (size_t at = 0; at < inputs; at++) x[at] = (float)(at % 17) / 17;

    const size_t before = allocated();
    require(net_weights_load(&set, path) == NET_OK);
    const size_t set_bytes = allocated() - before;
    act(OWN), memcpy(y + outputs, y, outputs * sizeof *y), memset(y, 0, outputs * sizeof *y);
    act(OBJECT), require(!memcmp(y + outputs, y, outputs * sizeof *y));

    double best[ACTIONS];
    for (int turn = 0; turn < TURNS; turn++)
        for (int action = 0; action < (turn < TURNS / 6 ? ACTIONS : READ); action++) {
            const double taken = seconds(action);
            if (!turn || taken < best[action]) best[action] = taken;
        }
    for (int action = 0; action < ACTIONS; action++) printf("%g ", best[action]);
    printf("%zu\n", set_bytes);
}
