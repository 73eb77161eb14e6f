// RUN: rosec-opt %s --split-input-file -p 'pack-weights{cpu=x86-64-v3}' | filecheck %s

// CHECK-LABEL: @reading_order
// CHECK-NEXT:  %[[W:.*]] = nn.constant [0, 2, 1, 3, 4, 6, 5, 7] : i32[2, 2, 2]
// CHECK-NOT:   nn.constant
// CHECK:       kernel.load %[[W]][%i, %k, %lane]
func.func @reading_order() -> !nn.tensor<i32[4]> {
  %w = nn.constant [0, 1, 2, 3, 4, 5, 6, 7] : i32[4, 2]
  %y = kernel.generic (%i < 2, %lane < 2 lanes) : i32[4] {
    %sum = kernel.reduce add (%k < 2) {
      %v = kernel.load %w[2*%i + %lane, %k]
      kernel.yield %v
    }
    kernel.store %sum at [2*%i + %lane]
  }
  func.return %y : !nn.tensor<i32[4]>
}

// -----

// Tiles of one vector and of two read one copy, in the order of the wider.
// CHECK-LABEL: @shared
// CHECK-NEXT:  %[[W:.*]] = nn.constant [0, 2, 4, 6, 1, 3, 5, 7] : i32[1, 2, 2, 2]
// CHECK-NOT:   nn.constant
// CHECK:       kernel.load %[[W]][0, %k, %i, %lane]
// CHECK:       kernel.load %[[W]][0, %k_1, %row, %lane_1]
func.func @shared() -> (!nn.tensor<i32[4]>, !nn.tensor<i32[4]>) {
  %w = nn.constant [0, 1, 2, 3, 4, 5, 6, 7] : i32[4, 2]
  %narrow = kernel.generic (%i < 2, %lane < 2 lanes) : i32[4] {
    %sum = kernel.reduce add (%k < 2) {
      %v = kernel.load %w[2*%i + %lane, %k]
      kernel.yield %v
    }
    kernel.store %sum at [2*%i + %lane]
  }
  %wide = kernel.generic (%row < 2 unrolled, %lane < 2 lanes) : i32[4] {
    %sum = kernel.reduce add (%k < 2) {
      %v = kernel.load %w[2*%row + %lane, %k]
      kernel.yield %v
    }
    kernel.store %sum at [2*%row + %lane]
  }
  func.return %narrow, %wide : !nn.tensor<i32[4]>, !nn.tensor<i32[4]>
}

// -----

// A sliding window would repeat the constant, and a size hides the order.
// CHECK-LABEL: @left_alone
// CHECK-NEXT:  %w = nn.constant {{.*}} : f32[200]
// CHECK:       kernel.load %w[%i + %k]
// CHECK:       kernel.load %w[min(
func.func @left_alone(%x: !nn.tensor<f32[n]>) -> (!nn.tensor<f32[100]>, !nn.tensor<f32[n]>) {
  %w = nn.constant [0.5] : f32[200]
  %sliding = kernel.generic (%i < 100) : f32[100] {
    %sum = kernel.reduce add (%k < 100) {
      %v = kernel.load %w[%i + %k]
      kernel.yield %v
    }
    kernel.store %sum at [%i]
  }
  %open = kernel.generic (%j < n) : f32[n] {
    %v = kernel.load %w[min(%j, 199)]
    kernel.store %v at [%j]
  }
  func.return %sliding, %open : !nn.tensor<f32[100]>, !nn.tensor<f32[n]>
}
