/* ONNX Runtime behind the driver that times generated code, so that both are timed by one loop.
 *
 * Arguments: its library, the model, the numbers of inputs and of outputs, and then for each of
 * those its name, ONNX element type, size in bytes, rank and extents.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "rosec-driver.h"

/* The wheel has no header. OrtApi is a table of functions that only ever grows at its end, and
 * these are the places of the few that are needed. All are in version 5. */
enum {
    GET_ERROR_MESSAGE = 2,
    CREATE_ENV = 3,
    DISABLE_TELEMETRY_EVENTS = 6,
    CREATE_SESSION = 7,
    RUN = 9,
    CREATE_SESSION_OPTIONS = 10,
    SET_SESSION_GRAPH_OPTIMIZATION_LEVEL = 23,
    SET_INTRA_OP_NUM_THREADS = 24,
    SET_INTER_OP_NUM_THREADS = 25,
    CREATE_TENSOR_WITH_DATA = 49,
    CREATE_CPU_MEMORY_INFO = 69,
    ADD_SESSION_CONFIG_ENTRY = 130
};
enum { API_VERSION = 5, LOG_ERRORS = 3, ALL_OPTIMIZATIONS = 99 };
enum { ARENA_ALLOCATOR = 1, DEFAULT_MEMORY = 0 };

typedef void (*slot)(void);
struct api_base {
    const slot *(*get_api)(uint32_t version);
};

static const slot *api;
static void *session, **values;
static const char **names;
static size_t inputs, outputs;

#define CALL(place, parameters, ...) check(((void *(*)parameters)api[place])(__VA_ARGS__))

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void check(void *status) {
    if (status)
        fail(((const char *(*)(void *))api[GET_ERROR_MESSAGE])(status));
}

static void open_session(const char *library_path, const char *model_path) {
    void *library = dlopen(library_path, RTLD_NOW), *environment, *options;
    if (!library)
        fail(dlerror());
    const struct api_base *(*get_base)(void) = dlsym(library, "OrtGetApiBase");
    api = get_base()->get_api(API_VERSION);
    CALL(CREATE_ENV, (int, const char *, void **), LOG_ERRORS, "benchmark", &environment);
    CALL(DISABLE_TELEMETRY_EVENTS, (void *), environment);
    CALL(CREATE_SESSION_OPTIONS, (void **), &options);
    CALL(SET_SESSION_GRAPH_OPTIMIZATION_LEVEL, (void *, int), options, ALL_OPTIMIZATIONS);
    CALL(SET_INTRA_OP_NUM_THREADS, (void *, int), options, 1);
    CALL(SET_INTER_OP_NUM_THREADS, (void *, int), options, 1);
    /* Without VNNI, its int8 sums would saturate. Elsewhere this changes nothing. */
    CALL(ADD_SESSION_CONFIG_ENTRY, (void *, const char *, const char *), options,
         "session.x64quantprecision", "1");
    CALL(CREATE_SESSION, (void *, const char *, void *, void **), environment, model_path, options,
         &session);
}

int rosec_driver_open(char **arguments, void **arrays) {
    open_session(arguments[0], arguments[1]);
    inputs = (size_t)atoll(arguments[2]);
    outputs = (size_t)atoll(arguments[3]);
    arguments += 4;

    void *memory;
    CALL(CREATE_CPU_MEMORY_INFO, (int, int, void **), ARENA_ALLOCATOR, DEFAULT_MEMORY, &memory);
    names = calloc(inputs + outputs, sizeof *names);
    values = calloc(inputs + outputs, sizeof *values);
    for (size_t index = 0; index < inputs + outputs; index++) {
        names[index] = *arguments++;
        int type = atoi(*arguments++);
        size_t bytes = (size_t)atoll(*arguments++);
        size_t rank = (size_t)atoll(*arguments++);
        int64_t shape[rank + 1];
        for (size_t axis = 0; axis < rank; axis++)
            shape[axis] = atoll(*arguments++);
        CALL(CREATE_TENSOR_WITH_DATA, (void *, void *, size_t, int64_t *, size_t, int, void **),
             memory, arrays[index], bytes, shape, rank, type, &values[index]);
    }
    return 0;
}

int rosec_driver_call(const int64_t *dims, void **arrays) {
    (void)dims, (void)arrays;
    CALL(RUN, (void *, void *, const char **, void **, size_t, const char **, size_t, void **),
         session, NULL, names, values, inputs, names + inputs, outputs, values + inputs);
    return 0;
}
