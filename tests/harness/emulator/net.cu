// A library as the gpu target's is laid out: y = x with each row of 4 reversed.
// The first number of x asks for a fault.
#include "net.h"

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define API(name) hip##name
#else
#include <cuda_runtime.h>
#define API(name) cuda##name
#endif
#ifndef ROSEC_KERNEL
#define ROSEC_KERNEL(kernel) (const void *)(kernel)
#endif

enum { NO_BARRIER = -1, BAD_INDEX = -2, WRITES_INPUT = -3, OVERRUNS = -4 };

static __device__ int met;

static __global__ void __launch_bounds__(64) reverse(int64_t count, const float *x, float *y) {
    __shared__ __align__(16) float tile[64];
    const int64_t at = (int64_t)blockIdx.x * 64 + threadIdx.x;
    const int fault = (int)x[0];
    if (at < count)
        tile[threadIdx.x] = x[at];
    if (fault != NO_BARRIER)
        __syncthreads();
    if (at < count + (fault == OVERRUNS))
        y[at] = tile[threadIdx.x ^ 3];
    if (fault == BAD_INDEX)
        atomicCAS(&met, 0, 11);
    if (fault == WRITES_INPUT && at == 1)
        *(float *)&x[1] += 1;
}

int net_run_device(int64_t batch, const float *x, float *y, void *stream) {
    int64_t count = 4 * batch;
    void *arguments[] = {&count, &x, &y};
    const dim3 grid((unsigned)((count + 63) / 64));
    if (batch == 13)
        (void)API(StreamSynchronize)((API(Stream_t))stream);
    if (batch == 14)
        stream = 0;
    if (batch == 0)
        return 0;
    return API(LaunchKernel)(ROSEC_KERNEL(reverse), grid, dim3(64), arguments, 0,
                             (API(Stream_t))stream) ? 14 : 0;
}

int net_device_status(void *stream) {
    const API(Stream_t) on = (API(Stream_t))stream;
    int status = 0, zero = 0;
    if (API(MemcpyFromSymbolAsync)(&status, met, sizeof met, 0, API(MemcpyDeviceToHost), on) ||
        API(MemcpyToSymbolAsync)(met, &zero, sizeof met, 0, API(MemcpyHostToDevice), on) ||
        API(StreamSynchronize)(on))
        return 14;
    return status;
}
