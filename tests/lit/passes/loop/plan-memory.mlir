// RUN: rosec-opt %s --split-input-file -p 'lower-to-kernels,insert-copies,lower-to-loops,plan-memory' | filecheck %s
// RUN: not rosec-opt %s --split-input-file -p 'lower-to-kernels,insert-copies,lower-to-loops,plan-memory{alignment=4 arena=true}' 2>&1 | filecheck %s --check-prefix=ARENA

// The third temporary takes the place of the first. Neighbours are live together.
// CHECK-LABEL: func.func @chain
// CHECK-NEXT:  %[[POOL:.*]] = loop.pool : f32[32]
// CHECK-NEXT:  loop.view %[[POOL]][0] : f32[10]
// CHECK:       loop.view %[[POOL]][16] : f32[10]
// CHECK:       loop.view %[[POOL]][0] : f32[10]

// ARENA-LABEL: func.func @chain()
// ARENA-NEXT:  %[[POOL:.*]] = loop.pool : f32[20]
// ARENA-NEXT:  loop.view %[[POOL]][0] : f32[10] argument 0
// ARENA-NEXT:  loop.view %[[POOL]][0] : f32[10] argument 1
func.func @chain(%x: !nn.tensor<f32[10]>) -> !nn.tensor<f32[10]> {
  %a = nn.map exp %x : f32[10]
  %b = nn.map exp %a : f32[10]
  %c = nn.map exp %b : f32[10]
  %y = nn.map exp %c : f32[10]
  func.return %y : !nn.tensor<f32[10]>
}

// -----

// %e is last read at the top of the loop, and needed again in the next trip.
// CHECK-LABEL: func.func @across_a_loop
// CHECK-NEXT:  loop.pool : f32[48]
func.func @across_a_loop(%x: !nn.tensor<f32[16]>) -> !nn.tensor<f32[16]> {
  %e = nn.map exp %x : f32[16]
  %y = nn.scan %t < 3 carry(%h = %x) {
    %a = nn.map add %h, %e : f32[16]
    %b = nn.map neg %a : f32[16]
    %next = nn.map neg %b : f32[16]
    nn.yield %next
  }
  func.return %y : !nn.tensor<f32[16]>
}

// -----

// In an arena, types share memory. The caller's arrays of two types stay apart.
// ARENA-LABEL: func.func @union
// ARENA-DAG:   loop.view %{{.*}}[0] : f32[8] argument 0
// ARENA-DAG:   loop.view %{{.*}}[0] : i16[8]{{$}}
// ARENA-DAG:   loop.view %{{.*}}[8] : i32[8] argument 1
func.func @union(%x: !nn.tensor<f32[8]>) -> !nn.tensor<i32[8]> {
  %a = nn.map cast %x : i8[8]
  %b = nn.map cast %a : i16[8]
  %y = nn.map cast %b : i32[8]
  func.return %y : !nn.tensor<i32[8]>
}

// -----

// ARENA: error: an arena needs fixed shapes
// CHECK-LABEL: func.func @types_and_sizes
// CHECK-DAG:   loop.pool : f32[32*n]
// CHECK-DAG:   loop.pool : i32[16*n]
func.func @types_and_sizes(%x: !nn.tensor<f32[n, 16]>) -> !nn.tensor<f32[n, 16]> {
  %a = nn.map exp %x : f32[n, 16]
  %b = nn.map exp %a : f32[n, 16]
  %c = nn.map exp %b : f32[n, 16]
  %i = nn.map cast %c : i32[n, 16]
  %y = nn.map cast %i : f32[n, 16]
  func.return %y : !nn.tensor<f32[n, 16]>
}
