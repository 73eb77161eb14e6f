// RUN: rosec-opt %s -p lower-to-kernels,fuse,split-axes --print-between-passes --print-diff --time-passes -o /dev/null 2>&1 | filecheck %s

// CHECK:      // IR after lower-to-kernels:
// CHECK:      %wave = kernel.generic
// CHECK:      --- before lower-to-kernels
// CHECK-NEXT: +++ after lower-to-kernels
// CHECK:      -    %wave = nn.map sin
// CHECK:      ms {{ *[0-9]+}} operations  lower-to-kernels

// Values are named after their nodes, so the kernel that stays has no line in the difference.
// CHECK:      --- before fuse
// CHECK:      -    %wave = kernel.generic
// CHECK:      +      %2 = scalar.apply neg(%1)
// CHECK-NOT:  {{^[-+]}}{{.*}}exp
// CHECK:      operations  fuse

// CHECK:      // split-axes changed no line
// CHECK:      ms in all
func.func @f(%x: !nn.tensor<f32[8]>) -> (!nn.tensor<f32[8]>, !nn.tensor<f32[8]>) {
  %0 = nn.map sin %x : f32[8] loc("wave")
  %1 = nn.map neg %0 : f32[8] loc("flip")
  %2 = nn.map exp %x : f32[8] loc("growth")
  func.return %1, %2 : !nn.tensor<f32[8]>, !nn.tensor<f32[8]>
}
