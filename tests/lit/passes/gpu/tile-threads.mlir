// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,tile-threads' | filecheck %s
// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,tile-threads,lower-to-loops' | filecheck %s --check-prefix=LOOP

// Every thread has 32 sums, and its neighbour has the next element of each row.
// CHECK-LABEL: @dense
// CHECK:       kernel.generic (%[[I:.*]] < 8 threads, %[[J:.*]] < 16 threads, %[[R:.*]] < 8 unrolled, %[[C:.*]] < 4 unrolled)
// CHECK:         kernel.store {{.*}} at [%[[I]] + 8*%[[R]], %[[J]] + 16*%[[C]]]
// LOOP:        loop.for threads %thread < 128 {
func.func @dense(%x: !nn.tensor<f32[64, 64]>) -> !nn.tensor<f32[64, 64]> {
  %w = nn.constant [0.5] : f32[64, 64]
  %y = nn.contract %x, %w equation "mk,kn->mn" : f32[64, 64]
  func.return %y : !nn.tensor<f32[64, 64]>
}

// -----

// Two points may meet in a row, but not across columns.
// CHECK-LABEL: @scatter
// CHECK:       kernel.generic (%{{.*}} < 4 threads, %{{.*}} < 6 serial) into
func.func @scatter(%x: !nn.tensor<f32[6, 4]>) -> !nn.tensor<f32[3, 4]> {
  %empty = kernel.empty : f32[3, 4]
  %y = kernel.generic (%i < 6 serial, %j < 4 serial) into %empty : f32[3, 4] {
    %v = kernel.load %x[%i, %j]
    kernel.store add %v at [floordiv(%i, 2), %j]
  }
  func.return %y : !nn.tensor<f32[3, 4]>
}

// -----

// CHECK-LABEL: @one_point
// CHECK:       kernel.generic (%{{.*}} < 1 threads)
func.func @one_point(%x: !nn.tensor<f32[6]>) -> !nn.tensor<f32[]> {
  %y = nn.contract %x, %x equation "k,k->" : f32[]
  func.return %y : !nn.tensor<f32[]>
}
