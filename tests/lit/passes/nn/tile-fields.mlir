// RUN: rosec-opt %s --split-input-file -p 'tile-fields{most_bytes=1200}' | filecheck %s

// Of 1,200 bytes, a crop takes 100 elements, and overlaps the next by the reach of both windows.
// CHECK-LABEL: @any_length
// CHECK-SAME:  derived [h_tiles = max(1, floordiv(h + 91, 96)), h_tile =
// CHECK:       kernel.loop %crop < h_tiles
// CHECK:         %origin = scalar.let [min(
// CHECK:         kernel.load %x[{{.*}}%origin
// CHECK:         : f32[n, 1, h_tile - 2]
// CHECK:         into {{.*}} : f32[n, 1, h - 4]
func.func @any_length(%x: !nn.tensor<f32[n, 1, h]>) -> !nn.tensor<f32[n, 1, h - 4]> {
  %w = nn.constant [0.5] : f32[1, 1, 3]
  %a = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[n, 1, h - 2]
  %y = nn.conv %a, %w strides [1] dilations [1] groups 1 : f32[n, 1, h - 4]
  func.return %y : !nn.tensor<f32[n, 1, h - 4]>
}

// -----

// CHECK-LABEL: @long
// CHECK:       kernel.loop %crop < 3
// CHECK:         : f32[1, 1, 70]
func.func @long(%x: !nn.tensor<f32[1, 1, 200]>) -> !nn.tensor<f32[1, 1, 196]> {
  %w = nn.constant [0.5] : f32[1, 1, 3]
  %a = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 1, 198]
  %y = nn.conv %a, %w strides [1] dilations [1] groups 1 : f32[1, 1, 196]
  func.return %y : !nn.tensor<f32[1, 1, 196]>
}

// -----

// CHECK-LABEL: @short
// CHECK-NOT:   kernel
func.func @short(%x: !nn.tensor<f32[1, 1, 100]>) -> !nn.tensor<f32[1, 1, 96]> {
  %w = nn.constant [0.5] : f32[1, 1, 3]
  %a = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 1, 98]
  %y = nn.conv %a, %w strides [1] dilations [1] groups 1 : f32[1, 1, 96]
  func.return %y : !nn.tensor<f32[1, 1, 96]>
}

// -----

// Each place has a bias of its own.
// CHECK-LABEL: @by_position
// CHECK-NOT:   kernel
func.func @by_position(%x: !nn.tensor<f32[1, 1, 200]>) -> !nn.tensor<f32[1, 1, 196]> {
  %w = nn.constant [0.5] : f32[1, 1, 3]
  %bias = nn.constant [0.5] : f32[198]
  %a = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 1, 198]
  %b = nn.map add %a, %bias : f32[1, 1, 198]
  %y = nn.conv %b, %w strides [1] dilations [1] groups 1 : f32[1, 1, 196]
  func.return %y : !nn.tensor<f32[1, 1, 196]>
}
