// RUN: rosec-opt %s -p share-constants | filecheck %s

builtin.module attributes {lib.name = "net"} {
  // CHECK-LABEL: @forward
  // CHECK-NEXT:  %w = lib.get @w_fc_weight : !loop.buffer<f32[2]>
  lib.func private @forward() {
    %w = loop.constant [1.0, 2.0] : f32[2] loc("fc.weight")
    lib.return
  }

  // A derivative reads the same copy. The same weight in another order gets a name of its own.
  // CHECK-LABEL: @backward
  // CHECK-NEXT:  %w = lib.get @w_fc_weight :
  // CHECK-NEXT:  %packed = lib.get @[[PACKED:w_fc_weight_.+]] :
  lib.func private @backward() {
    %w = loop.constant [1.0, 2.0] : f32[2] loc("fc.weight")
    %packed = loop.constant [2.0, 1.0] : f32[2] loc("fc.weight")
    lib.return
  }

  // CHECK:      lib.constant @w_fc_weight [1.0, 2.0] : f32[2] of_model
  // CHECK-NEXT: lib.constant @[[PACKED]] [2.0, 1.0] : f32[2] of_model
  // CHECK-NOT:  lib.constant
}
