/* With an argument, it writes beyond its memory. A sanitizer that works can tell the difference. */
#include <cuda_runtime.h>

__global__ void store(int *data, int index) { data[index] = 1; }

int main(int count, char **) {
    int *data, index = count - 1;
    void *arguments[] = {&data, &index};
    return cudaMalloc(&data, sizeof *data) || cudaLaunchKernel(store, 1, 1, arguments, 0, 0) ||
           cudaDeviceSynchronize() || cudaFree(data);
}
