// RUN: rosec-opt %s --split-input-file -p 'keep-parameters{frozen="gain"}' | rosec-opt --split-input-file | filecheck %s

// What is trained is a slice of a new state. What is frozen loses its recipe.
// CHECK:      func.func @run(%x: !nn.tensor<f32[2]>, %[[FLAT:.*]]: !nn.tensor<f32[4]>)
// CHECK-SAME:   inputs ["x" f32[2], "values" f32[4] in parameters]
// CHECK-SAME:   states {{\[\[}}1.0, 2.0, 5.0, 6.0] : f32[4]]>
// CHECK-NEXT:   nn.slice %[[FLAT]] starts [0]
// CHECK-NEXT:   nn.constant [3.0, 4.0] : f32[2]{{$}}
// CHECK-NEXT:   nn.slice %[[FLAT]] starts [2]
// CHECK:        func.return %y, %[[FLAT]]
func.func @run(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> attributes {interface = #nn.interface<inputs ["x" f32[2]] outputs ["y" f32[2]]
    parameters ["w" [1.0, 2.0] : f32[2], "gain" [3.0, 4.0] : f32[2], "b" [5.0, 6.0] : f32[2]] [0, 1, 2] 42 []>} {
  %w = nn.constant [1.0, 2.0] : f32[2] from <given 0 : f32[2]>
  %gain = nn.constant [3.0, 4.0] : f32[2] from <given 1 : f32[2]>
  %b = nn.constant [5.0, 6.0] : f32[2] from <given 2 : f32[2]>
  %p = nn.map mul %x, %w : f32[2]
  %q = nn.map mul %p, %gain : f32[2]
  %y = nn.map add %q, %b : f32[2]
  func.return %y : !nn.tensor<f32[2]>
}

// -----

// A model that lists no parameters stays as it is.
// CHECK:      func.func @plain(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
// CHECK-NEXT:   func.return %x
func.func @plain(%x: !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> {
  func.return %x : !nn.tensor<f32[2]>
}
