/* Usage: diffusion STEPS
 *
 * Three species diffuse and react on a periodic grid, in CUDA or HIP. A network stands in for one
 * second of their stiff chemistry. Each step is Strang's splitting: react for a second, diffuse
 * for two, and react for another. The first reaction is a batch; the second is inside the solver's
 * own kernel. The field stays on the GPU, and ends in field.bin as float32 [ROWS, COLUMNS, SPECIES].
 */
#include <stdio.h>
#include <stdlib.h>

#include "chemistry.cuh"

#ifdef __HIPCC__
#define GPU(name) hip##name
#define KERNEL(name) (const void *)name
#else
#define GPU(name) cuda##name
#define KERNEL(name) name
#endif

constexpr int ROWS = 30, COLUMNS = 50, CELLS = ROWS * COLUMNS, SPECIES = CHEMISTRY_INPUT_0_DIM_1;
constexpr int THREADS = 128, BLOCKS = (CELLS + THREADS - 1) / THREADS;
/* D dt / dx^2. The explicit step is stable up to a quarter. */
constexpr float DIFFUSION = 0.2f;

static void require(bool condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "diffusion: %s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static void check(GPU(Error_t) error) { require(error == GPU(Success), GPU(GetErrorString)(error)); }

__device__ int cell_at(int row, int column) {
    return (row + ROWS) % ROWS * COLUMNS + (column + COLUMNS) % COLUMNS;
}

__global__ void diffuse_and_react(const float *field, float *next) {
    const int cell = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    if (cell >= CELLS) return;
    const int row = cell / COLUMNS, column = cell % COLUMNS;
    const int neighbours[] = {cell_at(row - 1, column), cell_at(row + 1, column),
                              cell_at(row, column - 1), cell_at(row, column + 1)};
    float mixed[SPECIES];
    for (int species = 0; species < SPECIES; species++) {
        const float own = field[cell * SPECIES + species];
        float inflow = 0;
        for (int other : neighbours) inflow += field[other * SPECIES + species] - own;
        mixed[species] = own + DIFFUSION * inflow;
    }
    chemistry_run_sample(mixed, &next[cell * SPECIES]);
}

/* It only queues work: nothing is copied, allocated or waited for. */
static void advance(long steps, float *field, float *reacted, GPU(Stream_t) stream) {
    for (long step = 0; step < steps; step++) {
        const int status = chemistry_run_device(CELLS, field, reacted, stream);
        require(status == CHEMISTRY_OK, "the network could not be launched");
        /* As diffuse_and_react<<<BLOCKS, THREADS, 0, stream>>>, which the emulator cannot parse. */
        void *arguments[] = {&reacted, &field};
        check(GPU(LaunchKernel)(KERNEL(diffuse_and_react), BLOCKS, THREADS, arguments, 0, stream));
    }
}

/* A patch of fresh reactant in a mixture that is mostly spent. */
static void fill(float (*field)[SPECIES]) {
    for (int cell = 0; cell < CELLS; cell++) {
        const bool is_fresh = cell / COLUMNS < ROWS / 3 && cell % COLUMNS < COLUMNS / 2;
        field[cell][0] = is_fresh ? 1.0f : 0.25f;
        field[cell][1] = 0;
        field[cell][2] = 1 - field[cell][0];
    }
}

static void report(const float (*field)[SPECIES]) {
    FILE *file = fopen("field.bin", "wb");
    require(file && fwrite(field, sizeof *field, CELLS, file) == CELLS && !fclose(file),
            "field.bin cannot be written");
    for (int species = 0; species < SPECIES; species++) {
        double sum = 0;
        for (int cell = 0; cell < CELLS; cell++) sum += field[cell][species];
        printf("mean fraction of %c: %.4g\n", 'A' + species, sum / CELLS);
    }
}

int main(int count, char **words) {
    char *end = nullptr;
    const long steps = count == 2 ? strtol(words[1], &end, 10) : 0;
    require(steps > 0 && !*end, "give the number of steps, which is 1 or more");

    static float on_host[CELLS][SPECIES];
    fill(on_host);
    float *field, *reacted;
    GPU(Stream_t) stream;
    check(GPU(StreamCreate)(&stream));
    check(GPU(Malloc)(&field, sizeof on_host));
    check(GPU(Malloc)(&reacted, sizeof on_host));
    check(GPU(Memcpy)(field, on_host, sizeof on_host, GPU(MemcpyHostToDevice)));

    advance(steps, field, reacted, stream);

    require(chemistry_device_status(stream) == CHEMISTRY_OK, "the GPU has failed");
    check(GPU(Memcpy)(on_host, field, sizeof on_host, GPU(MemcpyDeviceToHost)));
    check(GPU(Free)(field));
    check(GPU(Free)(reacted));
    check(GPU(StreamDestroy)(stream));
    report(on_host);
}
