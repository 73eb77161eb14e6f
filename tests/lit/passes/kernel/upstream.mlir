// RUN: rosec-opt %s -p cse,dce | filecheck %s

// Equal buffers and kernels stay apart. Equal arithmetic merges, and an unused kernel goes.
// CHECK:      %a = kernel.empty
// CHECK-NEXT: %b = kernel.empty
// CHECK-NEXT: %y = kernel.generic (%i < 4) into %a
// CHECK-NEXT:   %u = kernel.load %x[%i]
// CHECK-NEXT:   scalar.apply mul(%u, %u)
// CHECK:      %z = kernel.generic ({{.*}}) into %b
// CHECK:      %first = kernel.generic
// CHECK:      %second = kernel.generic
// CHECK-NOT:  kernel.generic
// CHECK:      func.return %y, %z, %first, %second
func.func @run(%x: !nn.tensor<f32[4]>) -> (!nn.tensor<f32[4]>, !nn.tensor<f32[4]>, !nn.tensor<f32[]>, !nn.tensor<f32[]>) {
  %a = kernel.empty : f32[4]
  %b = kernel.empty : f32[4]
  %y = kernel.generic (%i < 4) into %a : f32[4] {
    %u = kernel.load %x[%i]
    %v = kernel.load %x[%i]
    %p = scalar.apply mul(%u, %v) : f32
    kernel.store %p at [%i]
  }
  %z = kernel.generic (%i < 4) into %b : f32[4] {
    %u = kernel.load %x[%i]
    kernel.store %u at [%i]
  }
  %first = kernel.generic () : f32[] {
    %u = kernel.load %x[0]
    kernel.store %u at []
  }
  %second = kernel.generic () : f32[] {
    %u = kernel.load %x[0]
    kernel.store %u at []
  }
  %unused = kernel.generic () : f32[] {
    %u = kernel.load %x[1]
    kernel.store %u at []
  }
  func.return %y, %z, %first, %second : !nn.tensor<f32[4]>, !nn.tensor<f32[4]>, !nn.tensor<f32[]>, !nn.tensor<f32[]>
}
