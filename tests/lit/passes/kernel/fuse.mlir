// RUN: rosec-opt %s --split-input-file -p lower-to-kernels,fold-views,fuse --print-debuginfo | filecheck %s

// CHECK-LABEL: @layer
// CHECK-NEXT:  kernel.generic
// CHECK-NEXT:    %[[SUM:.*]] = kernel.reduce add
// CHECK:         %[[BIAS:.*]] = kernel.load %b
// CHECK-NEXT:    %[[Z:.*]] = scalar.apply add(%[[SUM]], %[[BIAS]])
// CHECK-NEXT:    %[[S:.*]] = scalar.apply sigmoid(%[[Z]])
// CHECK-NEXT:    scalar.apply mul(%[[Z]], %[[S]])
// CHECK-NEXT:    kernel.store
// CHECK-NEXT:  } loc("fc, silu")
// CHECK-NEXT:  func.return
func.func @layer(%x: !nn.tensor<f32[n, 3]>, %w: !nn.tensor<f32[3, 8]>, %b: !nn.tensor<f32[8]>) -> !nn.tensor<f32[n, 8]> {
  %m = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 8] loc("fc")
  %z = nn.map add %m, %b : f32[n, 8] loc("fc")
  %s = nn.map sigmoid %z : f32[n, 8] loc("silu")
  %y = nn.map mul %z, %s : f32[n, 8] loc("silu")
  func.return %y : !nn.tensor<f32[n, 8]>
}

// -----

// The activation stays with its layer, though the next one reads each element once.
// CHECK-LABEL: @two_layers
// CHECK-NEXT:  kernel.generic
// CHECK:         scalar.apply abs
// CHECK:       kernel.generic
// CHECK-NOT:     scalar.apply abs
func.func @two_layers(%x: !nn.tensor<f32[n, 3]>, %w: !nn.tensor<f32[3, 8]>, %v: !nn.tensor<f32[8]>) -> !nn.tensor<f32[n]> {
  %m = nn.contract %x, %w equation "mk,kn->mn" : f32[n, 8]
  %a = nn.map abs %m : f32[n, 8]
  %y = nn.contract %a, %v equation "mk,k->m" : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// CHECK-LABEL: @sum_of_squares
// CHECK-NEXT:  kernel.generic ()
// CHECK-NEXT:    kernel.reduce add
// CHECK-NEXT:      kernel.load %x
// CHECK-NEXT:      scalar.apply mul
func.func @sum_of_squares(%x: !nn.tensor<f32[8]>) -> !nn.tensor<f32[]> {
  %square = nn.map mul %x, %x : f32[8]
  %y = nn.reduce add %square axes [0] : f32[]
  func.return %y : !nn.tensor<f32[]>
}

// -----

// CHECK-LABEL: @would_recompute
// CHECK-NEXT:  kernel.generic (%i < 8)
// CHECK:         scalar.apply exp
// CHECK:       kernel.generic (%i_1 < n, %i_2 < 8)
// CHECK-NOT:     scalar.apply exp
func.func @would_recompute(%x: !nn.tensor<f32[n, 8]>, %s: !nn.tensor<f32[8]>) -> !nn.tensor<f32[n, 8]> {
  %e = nn.map exp %s : f32[8]
  %y = nn.map mul %x, %e : f32[n, 8]
  func.return %y : !nn.tensor<f32[n, 8]>
}

// -----

// CHECK-LABEL: @also_an_output
// CHECK-COUNT-2: kernel.generic
func.func @also_an_output(%x: !nn.tensor<f32[8]>) -> (!nn.tensor<f32[8]>, !nn.tensor<f32[8]>) {
  %a = nn.map exp %x : f32[8]
  %b = nn.map neg %a : f32[8]
  func.return %a, %b : !nn.tensor<f32[8]>, !nn.tensor<f32[8]>
}

// -----

// CHECK-LABEL: @outside_a_loop
// CHECK:       scalar.apply exp
// CHECK:       kernel.loop
// CHECK-NOT:     scalar.apply exp
func.func @outside_a_loop(%x: !nn.tensor<f32[8]>) -> !nn.tensor<f32[8]> {
  %e = nn.map exp %x : f32[8]
  %y = nn.scan %t < 4 carry(%h = %x) {
    %next = nn.map add %h, %e : f32[8]
    nn.yield %next
  }
  func.return %y : !nn.tensor<f32[8]>
}

// -----

// Each piece is computed where it belongs in the result.
// CHECK-LABEL: @into_a_concatenation
// CHECK-NEXT:  kernel.empty
// CHECK-NEXT:  kernel.generic (%i < 4) into
// CHECK:         scalar.apply exp
// CHECK:       kernel.generic (%i_1 < 4) into
// CHECK:         scalar.apply neg
// CHECK-NEXT:    kernel.store %{{.*}} at [%i_1 + 4]
func.func @into_a_concatenation(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[8]> {
  %a = nn.map exp %x : f32[4]
  %b = nn.map neg %x : f32[4]
  %y = nn.concat %a, %b axis 0 : f32[8]
  func.return %y : !nn.tensor<f32[8]>
}
