#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
int net_run_device(int64_t batch, const float *x, float *y, void *stream);
int net_device_status(void *stream);
#ifdef __cplusplus
}
#endif
