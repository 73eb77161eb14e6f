// RUN: rosec-opt %s | rosec-opt | filecheck %s

func.func @run(%x: !nn.tensor<f32[n, 8]>, %at: !nn.tensor<i64[]>) -> !nn.tensor<f32[n, 8]> {
  // CHECK: %empty = kernel.empty : f32[n, 8]
  %empty = kernel.empty : f32[n, 8]
  // CHECK-NEXT: kernel.loop %tile < n carry(%all = %empty) {
  %y = kernel.loop %tile < n carry(%all = %empty) {
    // CHECK-NEXT: %first = scalar.let [n - %tile - 1] < n
    %first = scalar.let [n - 1 - %tile] < n
    // CHECK-NEXT: kernel.generic (%row < 2 unrolled, %lane < 4 lanes) into %all : f32[n, 8] {
    %next = kernel.generic (%row < 2 unrolled, %lane < 4 lanes) into %all : f32[n, 8] {
      // CHECK-NEXT: kernel.reduce max (%k < 2) {
      %most = kernel.reduce max (%k < 2) {
        // The bounds of %lane and %row fold the quotient.
        // CHECK-NEXT: %v = kernel.load %x[%first, 2*%row + %k]
        %v = kernel.load %x[%first, 2*floordiv(4*%row + %lane, 4) + %k]
        // CHECK-NEXT: kernel.yield %v
        kernel.yield %v
      }
      // CHECK: kernel.store %most at [%first, 4*%row + %lane]
      kernel.store %most at [%first, %lane + 4*%row]
    }
    kernel.yield %next
  }
  // CHECK: kernel.generic (%i < n serial) into %y : f32[n, 8] {
  %z = kernel.generic (%i < n serial) into %y : f32[n, 8] {
    // CHECK-NEXT: scalar.constant 1.5 : f32
    %c = scalar.constant 1.5 : f32
    // CHECK-NEXT: %j = scalar.from_index [min(%i, 7)]
    %j = scalar.from_index [min(7, %i)]
    // CHECK-NEXT: scalar.apply cast(%j) : f32
    %f = scalar.apply cast(%j) : f32
    // CHECK-NEXT: %column = scalar.to_index %j < 8
    %column = scalar.to_index %j < 8
    // CHECK-NEXT: kernel.store add %c at [0, %column]
    kernel.store add %c at [0, %column]
  }
  func.return %z : !nn.tensor<f32[n, 8]>
}

func.func @short_axes(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
  %y = kernel.generic (%i < 2, %w < 2) : f32[2] {
    %v = kernel.load %x[%w]
    // CHECK: %a = kernel.peek %v where %w = 0
    %a = kernel.peek %v where %w = 0
    %b = kernel.peek %v where %w = 1
    // CHECK: %swapped = kernel.pick %i (%b, %a)
    %swapped = kernel.pick %i (%b, %a)
    kernel.store %swapped at [%i]
  }
  func.return %y : !nn.tensor<f32[2]>
}

func.func @microkernel(%x: !nn.tensor<i8[4]>, %filters: !nn.tensor<i32[20]>) -> !nn.tensor<i8[4]> {
  // CHECK: %y, %scratch = kernel.call <depthwise [window [y [extent 1, {{.*}}], channels 4, padding -3], output [zero 2, low -128, high 127, rounding quick_away]]> %x, %filters : i8[4], i8[4]
  %y, %scratch = kernel.call <depthwise [
      window [y [extent 1, positions 1, taps 1, stride 1, dilation 1, before 0],
              x [extent 1, positions 1, taps 1, stride 1, dilation 1, before 0], channels 4, padding -3],
      output [zero 2, low -128, high 127, rounding quick_away]]> %x, %filters : i8[4], i8[4]
  func.return %y : !nn.tensor<i8[4]>
}

func.func @checked(%in_range: !nn.tensor<i1[n]>) {
  // CHECK: kernel.require %in_range : !nn.tensor<i1[n]>
  kernel.require %in_range : !nn.tensor<i1[n]>
  func.return
}
