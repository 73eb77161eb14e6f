// RUN: rosec-opt %s -p 'lower-to-kernels,insert-copies,tile-grid,tile-threads,lower-to-loops,plan-memory' -t gpu | filecheck %s

// CHECK:      namespace Rosec_net {
// CHECK:      static __device__ __align__(16) const float w_constant[4] = {
// CHECK:        for (int32_t thread = (int32_t)threadIdx.x; thread < 256; thread += 128) {
// CHECK:        if (const int32_t thread = (int32_t)threadIdx.x; thread < 128) {
// CHECK:      static __device__ __forceinline__ int run_layers(
// CHECK:        __shared__ __align__(16) float scratch_f32[
// CHECK:        for (int64_t tile = (int64_t)blockIdx.x; tile < {{.*}}; tile += (int64_t)gridDim.x) {
// CHECK:          __syncthreads();
// CHECK:      static __global__ __launch_bounds__(128, 1) void net_run_kernel(
// CHECK:      } /* namespace Rosec_net */
// CHECK:        rosec_launch(Rosec_net::net_run_kernel,
// CHECK:      int net_run_device(int64_t n, const float *x0, float *y0, void *stream) {
func.func @run(%x: !nn.tensor<f32[n, 2]>) -> !nn.tensor<f32[n, 2]> {
  %w = nn.constant [0.5, 1.0, 1.5, 2.0] : f32[2, 2]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 2]
  func.return %y : !nn.tensor<f32[n, 2]>
}
