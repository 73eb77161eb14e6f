/* What joins a model to a program that runs it for `rosec verify` and `rosec bench`.
 *
 * A request is little-endian: struct rosec_request; the dimensions and the size in bytes of each
 * input and output, all int64_t; then the inputs. A response is the driver's own report, and then
 * the outputs. The hyphen in this file's name keeps it apart from any model's header.
 */
#ifndef ROSEC_DRIVER_INCLUDED
#define ROSEC_DRIVER_INCLUDED

#include <stdint.h>

/* Outputs start as this byte. It is far from zero in every type, so a missed store shows. */
#define ROSEC_UNWRITTEN 0x7B

struct rosec_request {
    int64_t dims, inputs, outputs;
    int64_t timed_nanoseconds; /* how long to go on calling the model, after the first call */
    int64_t following;         /* how many requests come after this one */
};

/* `arrays` holds the inputs and then the outputs. On a board, opening points it into the arena.
 * Both return the model's status. */
int rosec_driver_open(char **arguments, void **arrays);
int rosec_driver_call(const int64_t *dims, void **arrays);

/* A GPU's driver has these in place of the call: NAME_run_device and NAME_device_status. */
int rosec_driver_launch(const int64_t *dims, void **arrays, void *stream);
int rosec_driver_wait(void *stream);

#endif
