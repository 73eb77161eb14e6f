// RUN: rosec-opt %s --split-input-file -p stack-twins | filecheck %s

// A short table repeats its last row, which a gather would have been clamped to.
// CHECK-LABEL: @alike
// CHECK:       nn.constant [2, 1, 1, 0, 0, 0, 1, 2, 0, 1, 0, 0] : i64[4, 3]
// CHECK:       nn.scan
// CHECK-NOT:   nn.scan
// CHECK:       nn.reduce add {{.*}} axes [0] : i64[n]
func.func @alike(%x: !nn.tensor<i64[n]>) -> !nn.tensor<i64[n]> {
  %table0 = nn.constant [1, 0] : i64[2]
  %at0 = nn.scan %t0 < 3 carry(%now0 = %x) {
    %next0 = nn.gather %table0, %now0 : i64[n]
    nn.yield %next0
  }
  %table1 = nn.constant [1, 2, 0] : i64[3]
  %at1 = nn.scan %t1 < 3 carry(%now1 = %x) {
    %next1 = nn.gather %table1, %now1 : i64[n]
    nn.yield %next1
  }
  %table2 = nn.constant [0, 0] : i64[2]
  %at2 = nn.scan %t2 < 3 carry(%now2 = %x) {
    %next2 = nn.gather %table2, %now2 : i64[n]
    nn.yield %next2
  }
  %table3 = nn.constant [2, 1, 1] : i64[3]
  %at3 = nn.scan %t3 < 3 carry(%now3 = %x) {
    %next3 = nn.gather %table3, %now3 : i64[n]
    nn.yield %next3
  }
  %two = nn.map add %at0, %at1 : i64[n]
  %three = nn.map add %two, %at2 : i64[n]
  %y = nn.map add %three, %at3 : i64[n]
  func.return %y : !nn.tensor<i64[n]>
}

// -----

// CHECK-LABEL:   @one_is_deeper
// CHECK-COUNT-4: nn.scan
func.func @one_is_deeper(%x: !nn.tensor<i64[n]>) -> !nn.tensor<i64[n]> {
  %table0 = nn.constant [1, 0] : i64[2]
  %at0 = nn.scan %t0 < 3 carry(%now0 = %x) {
    %next0 = nn.gather %table0, %now0 : i64[n]
    nn.yield %next0
  }
  %table1 = nn.constant [1, 2, 0] : i64[3]
  %at1 = nn.scan %t1 < 3 carry(%now1 = %x) {
    %next1 = nn.gather %table1, %now1 : i64[n]
    nn.yield %next1
  }
  %table2 = nn.constant [0, 0] : i64[2]
  %at2 = nn.scan %t2 < 3 carry(%now2 = %x) {
    %next2 = nn.gather %table2, %now2 : i64[n]
    nn.yield %next2
  }
  %table3 = nn.constant [2, 1, 1] : i64[3]
  %at3 = nn.scan %t3 < 4 carry(%now3 = %x) {
    %next3 = nn.gather %table3, %now3 : i64[n]
    nn.yield %next3
  }
  %two = nn.map add %at0, %at1 : i64[n]
  %three = nn.map add %two, %at2 : i64[n]
  %y = nn.map add %three, %at3 : i64[n]
  func.return %y : !nn.tensor<i64[n]>
}

// -----

// CHECK-LABEL:   @another_result
// CHECK-COUNT-4: nn.scan
func.func @another_result(%x: !nn.tensor<i64[n]>) -> !nn.tensor<i64[n]> {
  %a0, %b0 = nn.scan %t0 < 3 carry(%p0 = %x, %q0 = %x) {
    %next0 = nn.map add %p0, %q0 : i64[n]
    nn.yield %next0, %p0
  }
  %a1, %b1 = nn.scan %t1 < 3 carry(%p1 = %x, %q1 = %x) {
    %next1 = nn.map add %p1, %q1 : i64[n]
    nn.yield %next1, %p1
  }
  %a2, %b2 = nn.scan %t2 < 3 carry(%p2 = %x, %q2 = %x) {
    %next2 = nn.map add %p2, %q2 : i64[n]
    nn.yield %next2, %p2
  }
  %a3, %b3 = nn.scan %t3 < 3 carry(%p3 = %x, %q3 = %x) {
    %next3 = nn.map add %p3, %q3 : i64[n]
    nn.yield %next3, %p3
  }
  %two = nn.map add %a0, %b1 : i64[n]
  %three = nn.map add %two, %a2 : i64[n]
  %y = nn.map add %three, %b3 : i64[n]
  func.return %y : !nn.tensor<i64[n]>
}
