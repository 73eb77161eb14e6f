// RUN: rosec-opt %s --split-input-file -p lower-to-loops | filecheck %s --check-prefixes=CHECK,OUTER
// RUN: rosec-opt %s --split-input-file -p 'lower-to-loops{loops-in-lanes=0 most-unrolled=0}' | filecheck %s --check-prefix=INNER

// CHECK-LABEL: func.func private @fc
// CHECK:       %tile = loop.local : f32[16]
// OUTER:       loop.lanes %lane < 8
// OUTER-NEXT:    loop.for %k < 5 carry(%acc = {{.*}}, %acc_1 = {{.*}})
// OUTER-NOT:   loop.for
// OUTER-COUNT-2: scalar.apply abs
// CHECK-LABEL: func.func @tile
// CHECK-NEXT:  func.call @fc

// INNER-LABEL: func.func private @fc
// INNER:       loop.for %k < 5 {
// INNER-NEXT:    loop.lanes
// INNER-NEXT:      loop.load %tile
// INNER:       loop.for %row < 2
// INNER-NEXT:    loop.lanes
// INNER:           scalar.apply abs
// INNER-NOT:       scalar.apply abs
func.func @tile(%x: !nn.tensor<f32[2, 5, 8]>) -> !nn.tensor<f32[2, 8]> {
  %y = kernel.generic (%row < 2 unrolled, %lane < 8 lanes) : f32[2, 8] {
    %sum = kernel.reduce add (%k < 5) {
      %v = kernel.load %x[%row, %k, %lane]
      kernel.yield %v
    }
    %size = scalar.apply abs(%sum) : f32
    kernel.store %size at [%row, %lane]
  } loc("fc")
  func.return %y : !nn.tensor<f32[2, 8]>
}

// -----

// Both points of a picked axis share their loads.
// CHECK-LABEL: func.func private @butterfly
// CHECK-COUNT-2: loop.load
// CHECK-NEXT:  scalar.apply add
// CHECK-NEXT:  loop.store {{.*}}[0]
// CHECK-NEXT:  scalar.apply sub
// CHECK-NEXT:  loop.store {{.*}}[1]
func.func @pick(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
  %y = kernel.generic (%i < 2) : f32[2] {
    %a = kernel.load %x[0]
    %b = kernel.load %x[1]
    %sum = scalar.apply add(%a, %b) : f32
    %difference = scalar.apply sub(%a, %b) : f32
    %v = kernel.pick %i (%sum, %difference)
    kernel.store %v at [%i]
  } loc("butterfly")
  func.return %y : !nn.tensor<f32[2]>
}

// -----

// The third kernel differs only in an index, which is enough to need its own function.
// CHECK-LABEL: func.func @shared
// CHECK:       func.call @first
// CHECK:       func.call @first
// CHECK:       func.call @third
func.func @shared(%x: !nn.tensor<f32[4]>) -> !nn.tensor<f32[4]> {
  %a = kernel.generic (%i < 4) : f32[4] {
    %v = kernel.load %x[3 - %i]
    kernel.store %v at [%i]
  } loc("first")
  %b = kernel.generic (%i < 4) : f32[4] {
    %v = kernel.load %a[3 - %i]
    kernel.store %v at [%i]
  } loc("second")
  %c = kernel.generic (%i < 4) : f32[4] {
    %v = kernel.load %b[%i]
    kernel.store %v at [%i]
  } loc("third")
  func.return %c : !nn.tensor<f32[4]>
}

// -----

// CHECK-LABEL: func.func @one_copy
// CHECK-NEXT:  %[[W:.*]] = loop.constant [1, 2]
// CHECK-NEXT:  func.call @{{.*}}(%[[W]], %[[W]],
func.func @one_copy() -> !nn.tensor<i32[2]> {
  %row = nn.constant [1, 2] : i32[1, 2] loc("w")
  %column = nn.constant [1, 2] : i32[2, 1] loc("w")
  %y = kernel.generic (%i < 2) : i32[2] {
    %a = kernel.load %row[0, %i]
    %b = kernel.load %column[%i, 0]
    %v = scalar.apply add(%a, %b) : i32
    kernel.store %v at [%i]
  }
  func.return %y : !nn.tensor<i32[2]>
}
