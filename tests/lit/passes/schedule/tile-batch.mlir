// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,fold-views,insert-copies,tile-batch{cpu=x86-64-v3 sizes=16}' | filecheck %s

// CHECK-LABEL: @independent
// CHECK-SAME:  batch n>
// What all samples share is computed once.
// CHECK-NEXT:  %e = kernel.generic (%i < 3)
// CHECK:       %[[EMPTY:.*]] = kernel.empty : f32[n, 3]
// CHECK-NEXT:  %[[WIDE:.*]] = kernel.loop %tile < {{.*}} carry(%[[Y:.*]] = %[[EMPTY]]) {
// CHECK-NEXT:    %first = scalar.let [min(16*%tile, n - 16)] < n - 15
// CHECK-NEXT:    kernel.generic (%[[B:.*]] < 16, %[[J:.*]] < 3) : f32[16, 3] {
// CHECK-NEXT:      kernel.load %x[{{%first \+ %i_1|%i_1 \+ %first}}, %[[J]]]
// CHECK:         kernel.generic ({{.*}}) into %[[Y]] : f32[n, 3]
// CHECK:       kernel.loop %tile_1 < {{.*}} = %[[WIDE]]) {
// CHECK:         kernel.generic ({{.*}}) : f32[1, 3] {
func.func @independent(%x: !nn.tensor<f32[n, 3]>, %s: !nn.tensor<f32[3]>) -> !nn.tensor<f32[n, 3]> {
  %e = nn.map exp %s : f32[3]
  %a = nn.map mul %x, %e : f32[n, 3]
  %y = nn.map tanh %a : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}

// -----

// Time comes first, but its steps are summed.
// CHECK-LABEL: @second_size
// CHECK-SAME:  batch n>
// CHECK:       kernel.generic (%i < 16) into
// CHECK-NEXT:    kernel.reduce add (%k < time)
func.func @second_size(%x: !nn.tensor<f32[time, n]>) -> !nn.tensor<f32[n]> {
  %y = nn.reduce add %x axes [0] : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// CHECK-LABEL: @fixed_batch
// CHECK:       kernel.loop %tile < 4
// CHECK-NOT:   kernel.loop
func.func @fixed_batch(%x: !nn.tensor<f32[60, 3]>) -> !nn.tensor<f32[60, 3]> {
  %y = nn.map exp %x : f32[60, 3]
  func.return %y : !nn.tensor<f32[60, 3]>
}

// -----

// CHECK-LABEL: @mean_over_samples
// CHECK-NOT:   batch n
// CHECK-NOT:   kernel.loop
func.func @mean_over_samples(%x: !nn.tensor<f32[n, 3]>) -> !nn.tensor<f32[n, 3]> {
  %sum = nn.reduce add %x axes [0] : f32[3]
  %y = nn.map sub %x, %sum : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}

// -----

// CHECK-LABEL: @reversed_samples
// CHECK-NOT:   kernel.loop
func.func @reversed_samples(%x: !nn.tensor<f32[n]>) -> !nn.tensor<f32[n]> {
  %y = nn.slice %x starts [n - 1] steps [-1] : f32[n]
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// CHECK-LABEL: @position_matters
// CHECK-NOT:   kernel.loop
func.func @position_matters(%x: !nn.tensor<i64[n]>) -> !nn.tensor<i64[n]> {
  %i = nn.iota : i64[n]
  %y = nn.map add %x, %i : i64[n]
  func.return %y : !nn.tensor<i64[n]>
}

// -----

// CHECK-LABEL: @count_matters
// CHECK-NOT:   kernel.loop
func.func @count_matters(%x: !nn.tensor<i64[n]>) -> !nn.tensor<i64[n]> {
  %count = nn.index [n]
  %y = nn.map add %x, %count : i64[n]
  func.return %y : !nn.tensor<i64[n]>
}

// -----

// The loop overwrites its flag, which has no batch axis, so each tile needs a new one.
// CHECK-LABEL: @counter_restarts
// CHECK:       kernel.loop %tile
// CHECK:         %[[FLAG:.*]] = kernel.generic () : i1[]
// CHECK:         nn.while carry({{.*}} = %[[FLAG]],
func.func @counter_restarts(%x: !nn.tensor<f32[n]>, %go: !nn.tensor<i1[]>) -> !nn.tensor<f32[n]> {
  %done, %y = nn.while carry(%flag = %go, %v = %x) {
    %stop = nn.map not %flag : i1[]
    %next = nn.map exp %v : f32[n]
    nn.yield %stop, %next
  }
  func.return %y : !nn.tensor<f32[n]>
}

// -----

// Each tile adds to its places in a summed output, in float32. What stays 0 is only filled once.
// CHECK-LABEL: @summed
// CHECK-SAME:  batch n summed_block 4096>
// CHECK:       %[[ZEROS:.*]] = kernel.generic (%i < 5) : f32[5]
// CHECK:       %[[WIDE:.*]] = kernel.loop %tile < floordiv(n, 16) carry(%[[SUM:.*]] = %[[ZEROS]]) {
// CHECK-NEXT:    %first = scalar.let [16*%tile]
// CHECK-NOT:     f64
// CHECK:           kernel.reduce add (%k < 16)
// CHECK-NOT:     f64
// CHECK:         kernel.generic (%[[J:.*]] < 3) into %[[SUM]]
// CHECK:           kernel.store add {{.*}} at [%[[J]] + 2]
// CHECK-NEXT:    }
// CHECK-NEXT:    kernel.yield
// CHECK:       kernel.loop %tile_1 < n - 16*floordiv(n, 16) carry({{.*}} = %[[WIDE]]) {
func.func @summed(%x: !nn.tensor<f32[n, 3]>) -> !nn.tensor<f32[5]> attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 3]] outputs ["y" f32[5] summed] batch n>} {
  %sum = nn.reduce add %x axes [0] : f32[3]
  %none = nn.constant [0.0] : f32[]
  %frozen = nn.broadcast %none : f32[2]
  %y = nn.concat %frozen, %sum axis 0 : f32[5]
  func.return %y : !nn.tensor<f32[5]>
}

// -----

// CHECK-LABEL: @sum_given_back
// CHECK-NOT:   kernel.loop
func.func @sum_given_back(%x: !nn.tensor<f32[n, 3]>) -> !nn.tensor<f32[3]> attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 3]] outputs ["y" f32[3] summed]>} {
  %sum = nn.reduce add %x axes [0] : f32[3]
  %scaled = nn.map mul %x, %sum : f32[n, 3]
  %y = nn.reduce add %scaled axes [0] : f32[3]
  func.return %y : !nn.tensor<f32[3]>
}
