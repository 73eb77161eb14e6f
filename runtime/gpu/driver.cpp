/* Answers requests, from standard input to standard output, with the arrays on a GPU. */
#include <cuda_runtime.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

extern "C" {
#include "rosec-driver.h"
}

namespace {

constexpr int64_t ROUND_NANOSECONDS = 2000000, LEAST_ROUNDS = 3;

struct Report {
    int64_t status;
    double nanoseconds_a_call;
};

/* It does not wait for the default stream, so a launch that strays there shows. */
cudaStream_t stream;

void require(bool condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "%s\n", complaint);
        _Exit(EXIT_FAILURE);
    }
}

void check(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

/* The standard containers would double the time that this file takes to compile. */
template <class T> struct Buffer {
    T *const data;
    const size_t bytes;

    explicit Buffer(int64_t count) : data(new T[count]), bytes((size_t)count * sizeof(T)) {}
    Buffer(const Buffer &) = delete;
    ~Buffer() { delete[] data; }

    void read() { require(fread(data, 1, bytes, stdin) == bytes, "the request is cut short"); }
};

void write_response(const void *data, size_t bytes) {
    require(fwrite(data, 1, bytes, stdout) == bytes, "the response could not be written");
}

void transfer(void *to, const void *from, int64_t bytes, cudaMemcpyKind kind) {
    if (bytes)
        check(cudaMemcpyAsync(to, from, (size_t)bytes, kind, stream));
    check(cudaStreamSynchronize(stream));
}

int launch(const int64_t *dims, void **arrays) {
#ifdef ROSEC_EMULATOR
    const rosec_emulator::Counters before = rosec_emulator::counters;
    const int status = rosec_driver_launch(dims, arrays, stream);
    const rosec_emulator::Counters after = rosec_emulator::counters;
    require(after.allocations == before.allocations, "the call allocated device memory");
    require(after.transfers == before.transfers, "the call copied to or from the host");
    require(after.synchronisations == before.synchronisations, "the call waited for the device");
    return status;
#else
    return rosec_driver_launch(dims, arrays, stream);
#endif
}

/* The first status that is not 0. */
int call_and_wait(const int64_t *dims, void **arrays, int64_t calls) {
    int status = 0;
    for (int64_t call = 0; call < calls && !status; call++)
        status = launch(dims, arrays);
    const int later = rosec_driver_wait(stream);
    return status ? status : later;
}

int64_t now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Rounds are long enough to hide the one wait that ends each. */
Report best_round(const int64_t *dims, void **arrays, int64_t budget) {
    Report best = {0, 0};
    int64_t calls = 1, rounds = 0;
    const int64_t deadline = now() + budget;
    while (!best.status && (rounds < LEAST_ROUNDS || now() < deadline)) {
        const int64_t start = now();
        best.status = call_and_wait(dims, arrays, calls);
        const int64_t elapsed = now() - start;
        const double each = (double)elapsed / (double)calls;
        if (elapsed < ROUND_NANOSECONDS)
            calls *= 2;
        else if (rounds++ == 0 || each < best.nanoseconds_a_call)
            best.nanoseconds_a_call = each;
    }
    return best;
}

/* Returns how many requests are left. */
int64_t answer(int opening_status) {
    Buffer<rosec_request> head(1);
    head.read();
    const rosec_request &request = *head.data;
    const int64_t total = request.inputs + request.outputs;
    Buffer<int64_t> dims(request.dims), sizes(total);
    dims.read();
    sizes.read();
    int64_t input_bytes = 0;
    for (int64_t index = 0; index < request.inputs; index++)
        input_bytes += sizes.data[index];
    Buffer<char> inputs(input_bytes);
    inputs.read();

    Buffer<void *> arrays(total);
    for (int64_t index = 0, at = 0; index < total; at += sizes.data[index++]) {
        void *&array = arrays.data[index];
        const int64_t bytes = sizes.data[index];
        check(cudaMalloc(&array, (size_t)bytes));
        if (index < request.inputs)
            transfer(array, inputs.data + at, bytes, cudaMemcpyHostToDevice);
        else if (bytes)
            check(cudaMemset(array, ROSEC_UNWRITTEN, (size_t)bytes));
    }
    check(cudaDeviceSynchronize());

    Report report = {opening_status ? opening_status : call_and_wait(dims.data, arrays.data, 1), 0};
    if (report.status == 0 && request.timed_nanoseconds)
        report = best_round(dims.data, arrays.data, request.timed_nanoseconds);

    write_response(&report, sizeof report);
    for (int64_t index = 0, at = 0; index < total; at += sizes.data[index++]) {
        Buffer<char> found(sizes.data[index]);
        transfer(found.data, arrays.data[index], sizes.data[index], cudaMemcpyDeviceToHost);
        if (index < request.inputs)
            require(!memcmp(found.data, inputs.data + at, found.bytes), "the model wrote an input");
        else
            write_response(found.data, found.bytes);
    }
    for (int64_t index = 0; index < total; index++)
        check(cudaFree(arrays.data[index]));
    return request.following;
}

} // namespace

int main(int, char **arguments) {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    const int opening_status = rosec_driver_open(arguments + 1, nullptr);
    while (answer(opening_status)) {}
    check(cudaStreamDestroy(stream));
    return EXIT_SUCCESS;
}
