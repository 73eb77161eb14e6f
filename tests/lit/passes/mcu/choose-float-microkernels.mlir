// RUN: rosec-opt %s --split-input-file -p 'choose-float-microkernels' | filecheck %s

// The second convolution stays, so that its activation can be fused with it.
// CHECK:      kernel.call <conv_f32 [{{.*}}, filters 4, has_relu true]> %x, {{.*}} : f32[1, 8, 4], f32[1]
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.conv
// CHECK-NEXT: nn.map tanh
func.func @two(%x: !nn.tensor<f32[1, 1, 8]>) -> !nn.tensor<f32[1, 4, 8]> {
  %zero = nn.constant [0.0] : f32[]
  %v = nn.constant [1.0, 2.0, 3.0, 4.0] : f32[4, 1, 1]
  %w = nn.constant [1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0] : f32[4, 4, 1]
  %a = nn.conv %x, %v strides [1] dilations [1] groups 1 : f32[1, 4, 8]
  %b = nn.map max %a, %zero : f32[1, 4, 8]
  %c = nn.conv %b, %w strides [1] dilations [1] groups 1 : f32[1, 4, 8]
  %y = nn.map tanh %c : f32[1, 4, 8]
  func.return %y : !nn.tensor<f32[1, 4, 8]>
}
