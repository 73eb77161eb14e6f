// RUN: rosec-opt %s --split-input-file --remarks -o /dev/null -p 'lower-to-kernels,fold-views,fuse,fuse-pools,insert-copies,tile-batch{cpu=x86-64-v3},tile-registers{cpu=x86-64-v3}' 2>&1 | filecheck %s

// What fuses and tiles well draws no remark, so the first line is the next function's.
// CHECK-NOT: quiet
func.func @f(%x: !nn.tensor<f32[n, 64]>) -> !nn.tensor<f32[n, 64]> {
  %a = nn.map exp %x : f32[n, 64] loc("quiet exp")
  %y = nn.map neg %a : f32[n, 64] loc("quiet neg")
  func.return %y : !nn.tensor<f32[n, 64]>
}

// -----

// CHECK: fuse: 'wave': not fused into 'dense': its elements would be computed more than once
// CHECK: tile-batch: no tiles along 64: an input has it on more than one axis
func.func @f(%x: !nn.tensor<f32[64]>, %w: !nn.tensor<f32[64, 64]>) -> !nn.tensor<f32[64]> {
  %a = nn.map sin %x : f32[64] loc("wave")
  %y = nn.contract %a, %w equation "k,kn->n" : f32[64] loc("dense")
  func.return %y : !nn.tensor<f32[64]>
}

// -----

// CHECK: fuse: 'kept': not fused into 'next': an output, a loop or a microkernel needs it in memory
// CHECK: tile-batch: no tiles: the model takes one sample; --batch gives it more
// CHECK: tile-registers: 'kept': no lanes: no axis that could run across them is long enough
func.func @f(%x: !nn.tensor<f32[]>) -> (!nn.tensor<f32[]>, !nn.tensor<f32[]>) {
  %a = nn.map sin %x : f32[] loc("kept")
  %y = nn.map neg %a : f32[] loc("next")
  func.return %a, %y : !nn.tensor<f32[]>, !nn.tensor<f32[]>
}

// -----

// CHECK: fuse: 'growth': not fused into 'total': a costly function would move into a reduction
// CHECK: tile-batch: 'total': no tiles along n: this node is not shown to keep samples apart
func.func @f(%x: !nn.tensor<f32[n, 8]>) -> !nn.tensor<f32[8]> {
  %a = nn.map exp %x : f32[n, 8] loc("growth")
  %y = nn.reduce add %a axes [0] : f32[8] loc("total")
  func.return %y : !nn.tensor<f32[8]>
}

// -----

// CHECK: fuse-pools: 'pool': not fused with 'conv': the windows overlap
func.func @f(%x: !nn.tensor<f32[1, 2, 18]>, %w: !nn.tensor<f32[8, 2, 3]>) -> !nn.tensor<f32[1, 8, 14]> {
  %a = nn.conv %x, %w strides [1] dilations [1] groups 1 : f32[1, 8, 16] loc("conv")
  %y = nn.pool max %a window [1, 1, 3] strides [1, 1, 1] dilations [1, 1, 1] : f32[1, 8, 14] loc("pool")
  func.return %y : !nn.tensor<f32[1, 8, 14]>
}

// -----

// CHECK: tile-registers: 'count': not tiled: two of its points may store to one element
func.func @f(%x: !nn.tensor<f32[8]>, %v: !nn.tensor<f32[16]>, %at: !nn.tensor<i64[16]>) -> !nn.tensor<f32[8]> {
  %y = nn.scatter add %x, %v, %at : f32[8] loc("count")
  func.return %y : !nn.tensor<f32[8]>
}
