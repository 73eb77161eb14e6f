// RUN: rosec-opt %s --print-debuginfo | rosec-opt --print-debuginfo | filecheck %s

// CHECK: #nn.interface<dims [n] inputs ["d%C3%A9bit" f32[n, 4, 9]] outputs ["y" f32[n, 4, 9]] requires [n - 2 "two samples"] batch n obstacles ["along m, 'y' mixes"]>
func.func @run(%x: !nn.tensor<f32[n, 4, 9]>) -> !nn.tensor<f32[n, 4, 9]> attributes {interface = #nn.interface<dims [n] inputs ["d%C3%A9bit" f32[n, 4, 9]] outputs ["y" f32[n, 4, 9]] requires [n - 2 "two samples"] batch n obstacles ["along m, 'y' mixes"]>} {
  // CHECK: %special = nn.constant [-inf, nan, -0.0, 1.0e-45] : f32[4] loc("bias")
  %special = nn.constant [-inf, nan, -0.0, 1.0e-45] : f32[4] loc("bias")
  // CHECK: %zero = nn.constant [0.0] : f32[]
  %zero = nn.constant "00000000" : f32[]
  %w = nn.constant [0.5] : f32[2, 2, 3]
  // CHECK: nn.iota : i64[n]
  %iota = nn.iota : i64[n]
  // CHECK: %last = nn.index [floordiv(n + 1, 2) - 1]
  %last = nn.index [floordiv(n - 1, 2)]
  // CHECK: nn.map lt %x, %zero : i1[n, 4, 9]
  %map = nn.map lt %x, %zero : i1[n, 4, 9]
  // CHECK: nn.reduce max %x axes [0, 2] : f32[4]
  %reduce = nn.reduce max %x axes [0, 2] : f32[4]
  // CHECK: nn.contract %x, %special equation "nci,c->in" : f32[9, n]
  %contract = nn.contract %x, %special equation "nci,c->in" : f32[9, n]
  // CHECK: nn.conv %x, %w strides [2] dilations [1] groups 2 : f32[n, 2, 4]
  %conv = nn.conv %x, %w strides [2] dilations [1] groups 2 : f32[n, 2, 4]
  // CHECK: nn.pool add %x window [1, 1, 3] strides [1, 1, 3] dilations [1, 1, 1] : f32[n, 4, 3]
  %pool = nn.pool add %x window [1, 1, 3] strides [1, 1, 3] dilations [1, 1, 1] : f32[n, 4, 3]
  // CHECK: nn.reshape %x : f32[4*n, 9]
  %reshape = nn.reshape %x : f32[n*4, 9]
  // CHECK: nn.transpose %x permutation [2, 0, 1] : f32[9, n, 4]
  %transpose = nn.transpose %x permutation [2, 0, 1] : f32[9, n, 4]
  // CHECK: nn.broadcast %special : f32[n, 4]
  %broadcast = nn.broadcast %special : f32[n, 4]
  // CHECK: nn.slice %iota starts [n - 1] steps [-1] : i64[min(5, n)]
  %slice = nn.slice %iota starts [n - 1] steps [-1] : i64[min(n, 5)]
  // CHECK: nn.pad %special, %zero before [1] after [n] : f32[n + 5]
  %pad = nn.pad %special, %zero before [1] after [n] : f32[n + 5]
  // CHECK: nn.concat %x, %x axis 0 : f32[2*n, 4, 9]
  %concat = nn.concat %x, %x axis 0 : f32[2*n, 4, 9]
  // CHECK: nn.gather %special, %iota : f32[n]
  %gather = nn.gather %special, %iota : f32[n]
  // CHECK: nn.scatter set %special, %zero, %last : f32[4]
  %scatter = nn.scatter set %special, %zero, %last : f32[4]
  // CHECK:      nn.scan %t < n carry(%h = %x) {
  // CHECK-NEXT:   %back = nn.index [n - %t - 1]
  // CHECK-NEXT:   nn.yield %h, %back
  %final, %steps = nn.scan %t < n carry(%h = %x) {
    %back = nn.index [n - %t - 1]
    nn.yield %h, %back
  }
  %sum = nn.constant [1000] : i32[]
  %multiplier = nn.constant [1073741824] : i32[]
  %shift = nn.constant [35] : i32[]
  // CHECK: nn.requantize %sum, %multiplier, %shift rounding "even" zero -3 low -128 high 127 : i8[]
  %byte = nn.requantize %sum, %multiplier, %shift rounding "even" zero -3 low -128 high 127 : i8[]
  %no = nn.constant [false] : i1[]
  // CHECK: nn.while carry(%go = %no) {
  %stop = nn.while carry(%go = %no) {
    nn.yield %go
  }
  // CHECK: nn.if %stop {
  // CHECK: } else {
  %y = nn.if %stop {
    nn.yield %x
  } else {
    nn.yield %final
  }
  // CHECK: nn.if %stop sparse {
  %some = nn.if %stop sparse {
    nn.yield %x
  } else {
    nn.yield %x
  }
  // CHECK: nn.if %stop versioned {
  %same = nn.if %stop versioned {
    nn.yield %x
  } else {
    nn.yield %x
  }
  func.return %y : !nn.tensor<f32[n, 4, 9]>
}
