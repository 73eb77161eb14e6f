// RUN: rosec-opt %s -p widen-recurrent-weights | filecheck %s

// The step gets floats. The layer after the loop reads its weights once, and keeps the bytes.
// CHECK:      nn.scan
// CHECK-NEXT:   %[[FLOATS:.*]] = nn.constant [0.5, 1.0, 1.5, 2.0] : f32[2, 2]
// CHECK-NEXT:   nn.contract %h, %[[FLOATS]]
// CHECK:      nn.contract %last, %w
func.func @run(%x: !nn.tensor<f32[1, 2]>) -> !nn.tensor<f32[1, 2]> {
  %stored = nn.constant [1, 2, 3, 4] : i8[2, 2]
  %scale = nn.constant [0.5] : f32[]
  %steps = nn.map cast %stored : f32[2, 2]
  %w = nn.map mul %steps, %scale : f32[2, 2]
  %last = nn.scan %t < 3 carry(%h = %x) {
    %next = nn.contract %h, %w equation "mk,nk->mn" : f32[1, 2]
    nn.yield %next
  }
  %y = nn.contract %last, %w equation "mk,nk->mn" : f32[1, 2]
  func.return %y : !nn.tensor<f32[1, 2]>
}
