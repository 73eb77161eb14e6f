// RUN: rosec-opt %s -p mark-weights | filecheck %s
// RUN: rosec-opt %s -p mark-weights,fold-constants,canonicalize | rosec-opt -p lower-to-kernels | filecheck %s --check-prefix=KEPT
// RUN: rosec-opt %s -p fold-constants,canonicalize,lower-to-kernels | filecheck %s --check-prefix=FOLDED

// CHECK:      nn.constant [1.0] : f32[1] weight
// CHECK-NEXT: nn.constant [1.0] : f32[1] weight
// CHECK-NEXT: nn.constant [0.5] : f32[]{{$}}
// CHECK-NEXT: nn.constant [3] : i64[1]{{$}}

// Equal weights stay apart, a factor of 1 stays, and what is computed from a weight is one too.
// KEPT:     %[[SCALE:.*]] = nn.constant [1.0] : f32[1] weight
// KEPT:     %[[BIAS:.*]] = nn.constant [-1.0] : f32[1] weight
// KEPT:     kernel.load %[[SCALE]][0]
// KEPT:     kernel.load %[[BIAS]][0]

// FOLDED-NOT: mul
// FOLDED:     scalar.constant -1.0
func.func @run(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %scale = nn.constant [1.0] : f32[1]
  %bias = nn.constant [1.0] : f32[1]
  %half = nn.constant [0.5] : f32[]
  %count = nn.constant [3] : i64[1]
  %minus = nn.map neg %bias : f32[1]
  %scaled = nn.map mul %x, %scale : f32[4]
  %y = nn.map add %scaled, %minus : f32[4]
  func.return %y : !nn.tensor<f32[4]>
}
