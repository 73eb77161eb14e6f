// RUN: rosec-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: nn.map is not legal in the kernel level
func.func @f(%x: !nn.tensor<f32[]>) -> !nn.tensor<f32[]> {
  %negated = nn.map neg %x : f32[]
  %y = kernel.generic () : f32[] {
    %v = kernel.load %negated[]
    kernel.store %v at []
  }
  func.return %y : !nn.tensor<f32[]>
}

// -----

// CHECK: nn.constant is not legal in the loop level
func.func @f() {
  %w = nn.constant [1.0] : f32[1]
  %pool = loop.pool : f32[1]
  func.return
}

// -----

// CHECK: loop.alloc is not legal in the library level
builtin.module attributes {lib.name = "net"} {
  lib.func private @f() {
    %unplaced = loop.alloc : f32[1]
    lib.return
  }
}
