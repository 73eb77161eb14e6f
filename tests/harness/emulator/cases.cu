// Right and wrong uses of CUDA. The first argument names one.
#include <cuda_runtime.h>

#include "net.h"

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "failed: %s\n", #c); _Exit(1); } } while (0)

using rosec_emulator::counters;

constexpr int COUNT = 512;
static float *device, host[COUNT];

static __global__ void rotate(float *y, int turns) {
    __shared__ float ring[256];
    float held = (float)threadIdx.x;
    for (int turn = 0; turn < turns; turn++) {
        ring[threadIdx.x] = held;
        __syncthreads();
        held = ring[(threadIdx.x + 1) % 256];
        __syncthreads();
    }
    y[blockIdx.x * 256 + threadIdx.x] = held;
}

static __global__ void take_tickets(float *y, int) {
    static int next;
    y[next++] = (float)(blockIdx.x * blockDim.x + threadIdx.x);
}

static __global__ void diverge(float *y, int has_other) {
    if (threadIdx.x < 16) {
        __syncthreads();
    } else if (has_other) {
        y[0] = 1;
        __syncthreads();
    }
}

static __global__ void peek_at_shared(float *y, int at) {
    __shared__ float kept[8];
    const float *volatile start = kept;
    y[blockIdx.x] = start[at];
    __syncthreads();
    kept[0] = 1;
}

static __global__ void store(float *y, int at) { y[at] = (float)at; }

static cudaError_t launch(void (*kernel)(float *, int), dim3 grid, dim3 block, int number = 0,
                          cudaStream_t stream = nullptr, float *y = device) {
    void *arguments[] = {&y, &number};
    return cudaLaunchKernel(kernel, grid, block, arguments, 0, stream);
}

static void fetch(cudaStream_t stream = nullptr) {
    CHECK(!cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDeviceToHost, stream));
    CHECK(!cudaStreamSynchronize(stream));
}

static void streams() {
    cudaStream_t blocking, apart;
    CHECK(!cudaStreamCreate(&blocking));
    CHECK(!cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
    CHECK(!launch(store, 1, 1, 1, apart) && !launch(store, 1, 1, 2));
    CHECK(!launch(store, 1, 1, 3, blocking));
    fetch();
    CHECK(isnan(host[1]) && host[2] == 2 && host[3] == 3);
    CHECK(!launch(store, 1, 1, 4));
    fetch(apart);
    CHECK(host[1] == 1 && isnan(host[4]));
    fetch(blocking);
    CHECK(host[4] == 4);
    CHECK(!cudaMemset(device, 0, sizeof host));
    CHECK(!cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDefault, blocking) && host[4] == 4);
    CHECK(!cudaDeviceSynchronize() && host[4] == 0);
    CHECK(counters.launches == 4 && counters.transfers == 4 && counters.synchronisations == 4);
    CHECK(counters.allocations == 1 && !cudaStreamDestroy(blocking) && !cudaStreamDestroy(apart));
}

static void refusals() {
    CHECK(launch(store, 0, 1) && launch(store, 1, 1025) && launch(store, dim3(1, 65536), 1));
    CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration && !cudaGetLastError());
    rosec_emulator::failing_launch = counters.launches + 2;
    CHECK(!launch(store, 1, 1024) && launch(store, 1, 1) && !launch(store, 1, 1));
    float *other;
    rosec_emulator::failing_allocation = counters.allocations + 1;
    CHECK(cudaMalloc(&other, 4) == cudaErrorMemoryAllocation && cudaFree(host));
    CHECK(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(device + 1, host, sizeof host, cudaMemcpyHostToDevice));
    CHECK(!launch(store, 1, 1, 0, nullptr, host));
    CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    CHECK(launch(store, 1, 1) == cudaErrorIllegalAddress);
}

int main(int, char **words) {
    const auto is = [&](const char *name) { return !strcmp(words[1], name); };
    CHECK(!cudaMalloc(&device, sizeof host));
    if (is("barriers")) {
        CHECK(!launch(rotate, 2, 256, 300));
        // Another translation unit shares the device.
        CHECK(!net_run_device(64, device, device + 256, nullptr));
        fetch();
        for (int at = 0; at < 256; at++)
            CHECK(host[at] == (at + 300) % 256 && host[256 + at] == host[at ^ 3]);
    } else if (is("order")) {
        CHECK(!launch(take_tickets, 8, 4));
        fetch();
        for (int at = 0; at < 32; at++)
            printf("%g\n", host[at]);
    } else if (is("stale-shared")) {
        CHECK(!launch(peek_at_shared, 3, 1));
        fetch();
        CHECK(isnan(host[0]) && isnan(host[1]) && isnan(host[2]));
    } else if (is("streams")) {
        streams();
    } else if (is("refusals")) {
        refusals();
    } else if (is("host-access")) {
        printf("%g\n", device[0]);
    } else {
        if (is("early-end") || is("two-barriers"))
            launch(diverge, 1, 32, is("two-barriers"));
        else if (is("shared-overrun"))
            launch(peek_at_shared, 1, 1, 8);
        else if (is("underrun"))
            launch(store, 1, 1, -1);
        fetch();
    }
}
