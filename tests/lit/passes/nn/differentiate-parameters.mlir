// RUN: rosec-opt %s -p 'differentiate{function=gradient frozen="gain*"},fold-constants,canonicalize' | filecheck %s
// RUN: rosec-opt %s -p 'differentiate{function=hessian}' | rosec-opt | filecheck %s --check-prefix=HESSIAN

// Only `w` is trained: `val_1` is frozen by its other name, and `mean` is a statistic.
// CHECK:      outputs ["y" f32[2], "gradient" f32[6]]
// CHECK:      %[[BY_W:.*]] = nn.map mul %1, %{{.*}} : f32[2]
// CHECK-NOT:  nn.map
// CHECK:      nn.concat %{{[^,]*}}, %{{[^,]*}}, %[[BY_W]]

// HESSIAN:      "d2y_dx_dx" f32[2, 2, 2] block 1 1 1]
// HESSIAN-SAME: alias 1 "gain.weight" unlearned 0 "statistic">
func.func @run(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> attributes {interface = #nn.interface<
    dims [] inputs ["x" f32[2]] outputs ["y" f32[2]]
    parameters ["mean" [1.0, 2.0] : f32[2], "val_1" [3.0, 4.0] : f32[2], "w" [5.0, 6.0] : f32[2]] [0, 1, 2] 42 []
    alias 1 "gain.weight" unlearned 0 "statistic">} {
  %mean = nn.constant [1.0, 2.0] : f32[2] from <given 0 : f32[2]>
  %gain = nn.constant [3.0, 4.0] : f32[2] from <given 1 : f32[2]>
  %w = nn.constant [5.0, 6.0] : f32[2] from <given 2 : f32[2]>
  %centred = nn.map sub %x, %mean : f32[2]
  %scaled = nn.map mul %centred, %gain : f32[2]
  %y = nn.map mul %scaled, %w : f32[2]
  func.return %y : !nn.tensor<f32[2]>
}
