/* A whole step of training as one call of the driver: the loss and its gradient, then Adam. */
#include <stddef.h>

#include "net.h"
#include "rosec-driver.h"

static net_optimizer *optimizer;

int rosec_driver_open(char **arguments, void **arrays) {
    int status = net_init(arguments[0]);
    (void)arrays;
    return status ? status : net_adam(&optimizer);
}

/* The arrays are x and the target, and then y, the loss and the gradient. */
int rosec_driver_call(const int64_t *dims, void **arrays) {
    int status = net_mse(dims[0], arrays[0], arrays[1], arrays[2], arrays[3], arrays[4]);
    return status ? status : net_step(optimizer, NULL, arrays[4]);
}
