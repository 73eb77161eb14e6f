// RUN: rosec-opt %s -p 'differentiate-loss,fold-constants,canonicalize' | filecheck %s --check-prefix=MSE
// RUN: rosec-opt %s -p 'differentiate-loss{loss=cross_entropy},fold-constants,canonicalize' | filecheck %s --check-prefix=LABELS
// RUN: not rosec-opt %s -p 'differentiate-loss{loss=huber}' 2>&1 | filecheck %s --check-prefix=REFUSED

// One product forwards and one backwards. The loss and the gradient are sums over the samples.
// MSE:         inputs ["x" f32[n, 2], "y_target" f32[n, 3], "y_weight" f32[n, 3], "factors" f32[2]]
// MSE-SAME:    outputs ["y" f32[n, 3], "loss" f32[] summed, "gradient" f32[6] summed]
// MSE-COUNT-2: nn.contract
// MSE-NOT:     nn.contract

// LABELS:      inputs ["x" f32[n, 2], "y_labels" i64[n], "factors" f32[1]]
// LABELS:      nn.map checked_index
// LABELS:      nn.map log

// REFUSED: the loss 'huber' is not supported
func.func @run(%x: !nn.tensor<f32[n, 2]>) -> !nn.tensor<f32[n, 3]> attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 2]] outputs ["y" f32[n, 3]] parameters ["w" [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : f32[2, 3]] [0] 42 []>} {
  %w = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : f32[2, 3] from <given 0 : f32[2, 3]>
  %y = nn.contract %x, %w equation "nk,km->nm" : f32[n, 3]
  func.return %y : !nn.tensor<f32[n, 3]>
}
