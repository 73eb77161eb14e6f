/* A GPU emulated on a Linux host: as much of CUDA as rosec's output and a small solver use.
 *
 *     g++ -std=c++17 -I THIS_FOLDER -x c++ net.cu solver.cu
 *
 * It is for finding faults, and its speed means nothing.
 * - ROSEC_GPU_ORDER is the order of blocks, and of threads between barriers: forward, reverse, or
 *   by default random. Every thread of a block has to reach each barrier; none may end before it.
 * - Shared and device memory start as NaN. The host faults on what cudaMalloc returns, and a kernel
 *   that is given a host's address fails. __device__ variables are not protected.
 * - ASan sees overruns of device memory, and with GCC's -fsanitize-sections=rosec_shared those of
 *   shared memory.
 * - Launches and asynchronous copies happen only when something waits for them.
 * - ROSEC_GPU_FAILING_LAUNCH=N refuses the Nth launch. See `counters` for more.
 */
#ifndef ROSEC_EMULATOR
#define ROSEC_EMULATOR

#include <math.h>
#include <pthread.h>

#include <type_traits>

#include "rosec-blocks.h"
#include "rosec-streams.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
/* Empty, since the system's headers use this word inside attributes. */
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("rosec_shared"), used))
#define __syncthreads() rosec_emulator::barrier(__FILE__, __LINE__)
/* With its type, from which a launch learns the arguments. */
#define ROSEC_KERNEL(kernel) (kernel)

/* One thread runs at a time, so everything is atomic. */
inline void __threadfence() {}
inline float atomicAdd(float *at, float value) { return std::exchange(*at, *at + value); }
inline double atomicAdd(double *at, double value) { return std::exchange(*at, *at + value); }
inline int atomicExch(int *at, int value) { return std::exchange(*at, value); }
inline unsigned atomicExch(unsigned *at, unsigned value) { return std::exchange(*at, value); }
inline int atomicCAS(int *at, int old, int value) {
    return *at == old ? atomicExch(at, value) : *at;
}
inline unsigned atomicCAS(unsigned *at, unsigned old, unsigned value) {
    return *at == old ? atomicExch(at, value) : *at;
}

enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorIllegalAddress = 700,
    cudaErrorLaunchOutOfResources = 701
};

enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};

enum : unsigned { cudaStreamDefault, cudaStreamNonBlocking };

namespace rosec_emulator {

struct Counters {
    long launches, allocations, synchronisations;
    long transfers; /* between the host and the device */
};
inline Counters counters;

inline long number_in(const char *variable) {
    return getenv(variable) ? atol(getenv(variable)) : 0;
}

/* A test may set these: the call that brings its counter to this number fails. */
inline long failing_launch = number_in("ROSEC_GPU_FAILING_LAUNCH"), failing_allocation;

inline thread_local cudaError_t last_error;
/* As on a GPU, nothing works again after a kernel's fault. */
inline cudaError_t fault;

inline cudaError_t refused(cudaError_t error) { return last_error = error; }
inline cudaError_t outcome() { return fault ? refused(fault) : cudaSuccess; }

/* The host's threads take turns. */
struct Turn {
    static inline pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    Turn() { pthread_mutex_lock(&mutex); }
    ~Turn() { pthread_mutex_unlock(&mutex); }
};

inline cudaError_t synchronise(cudaStream_t stream, bool whole_device = false) {
    Turn turn;
    counters.synchronisations++;
    finish(stream, whole_device);
    return outcome();
}

template <class Action> struct Deferred final : Work {
    Action action;
    explicit Deferred(Action given) : action(given) {}
    void perform() override {
        if (!fault)
            action();
    }
};

template <class Action> cudaError_t defer(cudaStream_t stream, Action action) {
    enqueue(new Deferred<Action>(action), stream);
    return outcome();
}

/* `symbol` is whichever side is a __device__ variable, if either is. */
inline cudaError_t copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                        cudaStream_t stream, const void *symbol = nullptr) {
    Turn turn;
    if (!bytes)
        return outcome();
    const auto is_cut_short = [=](const void *side) {
        return !side || is_on_device(side) != is_on_device(side, bytes);
    };
    const bool to_device = to == symbol || is_on_device(to);
    const bool from_device = from == symbol || is_on_device(from);
    const bool is_as_stated = kind == cudaMemcpyDefault || kind == to_device + 2 * from_device;
    if (!is_as_stated || is_cut_short(to) || is_cut_short(from))
        return refused(cudaErrorInvalidValue);
    counters.transfers += to_device != from_device;
    return defer(stream, [=] { memcpy(to, from, bytes); });
}

template <class T> void *part_of(const T &symbol, size_t offset, size_t bytes) {
    const bool fits = offset <= sizeof symbol && bytes <= sizeof symbol - offset;
    return fits ? (unsigned char *)&symbol + offset : nullptr;
}

inline cudaError_t admit_launch(dim3 grid, dim3 block, size_t shared_bytes) {
    const bool grid_fits = grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX;
    const bool block_fits = block.x <= MOST_THREADS && block.y <= MOST_THREADS && block.z <= 64 &&
                            volume(block) <= MOST_THREADS;
    if (++counters.launches == failing_launch)
        return refused(cudaErrorLaunchOutOfResources);
    if (!grid_fits || !block_fits || !volume(grid) || !volume(block))
        return refused(cudaErrorInvalidConfiguration);
    return shared_bytes ? refused(cudaErrorInvalidValue) : outcome();
}

template <class T> void check_argument([[maybe_unused]] T value) {
    if constexpr (std::is_pointer_v<T>) {
        if (value && !is_on_device((const void *)value)) {
            fputs("GPU emulator: a kernel was given an address outside device memory\n", stderr);
            fault = cudaErrorIllegalAddress;
        }
    }
}

template <class T> T argument_at(const void *address) {
    T value;
    memcpy(&value, address, sizeof value);
    return value;
}

template <class... Parameters, size_t... numbers>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                   [[maybe_unused]] void **arguments, cudaStream_t stream,
                   std::index_sequence<numbers...>) {
    static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel takes 4 KB of arguments");
    const auto with_copies = [=](Parameters... values) {
        return defer(stream, [=] {
            (check_argument(values), ...);
            const auto thread = [&] { kernel(values...); };
            const auto start = [](const void *given) { (*(decltype(&thread))given)(); };
            if (!fault)
                run_grid(grid, block, {start, &thread});
        });
    };
    return with_copies(argument_at<Parameters>(arguments[numbers])...);
}

} // namespace rosec_emulator

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
    rosec_emulator::Turn turn;
    if (cudaError_t error = rosec_emulator::admit_launch(grid, block, shared_bytes))
        return error;
    return rosec_emulator::launch(kernel, grid, block, arguments, stream,
                                  std::index_sequence_for<Parameters...>());
}

inline cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return cudaSuccess;
}

inline cudaError_t cudaGetLastError() {
    return std::exchange(rosec_emulator::last_error, rosec_emulator::fault);
}

inline const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorLaunchOutOfResources: return "too many resources requested for launch";
    }
    return "unrecognized error code";
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return rosec_emulator::synchronise(stream);
}

inline cudaError_t cudaDeviceSynchronize() { return rosec_emulator::synchronise(nullptr, true); }

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    *stream = new CUstream_st{!(flags & cudaStreamNonBlocking), false};
    return cudaSuccess;
}

inline cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    if (!stream)
        return rosec_emulator::refused(cudaErrorInvalidValue);
    const cudaError_t error = cudaStreamSynchronize(stream);
    delete stream;
    return error;
}

template <class T> cudaError_t cudaMalloc(T **address, size_t bytes) {
    rosec_emulator::Turn turn;
    const bool fails = ++rosec_emulator::counters.allocations == rosec_emulator::failing_allocation;
    *address = bytes && !fails ? (T *)rosec_emulator::allocate(bytes) : nullptr;
    if (fails || (bytes && !*address))
        return rosec_emulator::refused(cudaErrorMemoryAllocation);
    return rosec_emulator::outcome();
}

inline cudaError_t cudaFree(void *address) {
    if (!address)
        return cudaSuccess;
    const cudaError_t error = cudaDeviceSynchronize();
    rosec_emulator::Turn turn;
    const bool was_allocated = rosec_emulator::release(address);
    return was_allocated ? error : rosec_emulator::refused(cudaErrorInvalidValue);
}

inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t stream = nullptr) {
    return rosec_emulator::copy(to, from, bytes, kind, stream);
}

inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
    const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind);
    return error || kind == cudaMemcpyDeviceToDevice ? error : cudaStreamSynchronize(nullptr);
}

template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T &symbol, const void *from, size_t bytes,
                                    size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                    cudaStream_t stream = nullptr) {
    void *to = rosec_emulator::part_of(symbol, offset, bytes);
    return rosec_emulator::copy(to, from, bytes, kind, stream, to);
}

template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void *to, const T &symbol, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                      cudaStream_t stream = nullptr) {
    const void *from = rosec_emulator::part_of(symbol, offset, bytes);
    return rosec_emulator::copy(to, from, bytes, kind, stream, from);
}

inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes,
                                   cudaStream_t stream = nullptr) {
    rosec_emulator::Turn turn;
    if (!bytes)
        return rosec_emulator::outcome();
    if (!rosec_emulator::is_on_device(to, bytes))
        return rosec_emulator::refused(cudaErrorInvalidValue);
    return rosec_emulator::defer(stream, [=] { memset(to, byte, bytes); });
}

inline cudaError_t cudaMemset(void *to, int byte, size_t bytes) {
    return cudaMemsetAsync(to, byte, bytes);
}

#endif
