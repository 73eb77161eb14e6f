// RUN: rosec-opt %s --split-input-file -p 'form-functions,allocate-scratch,place-block-scratch' | filecheck %s

// CHECK: lib.allocate shared : f32[12288]
func.func @run() attributes {interface = #nn.interface<dims [] inputs [] outputs []>} {
  %pool = loop.pool : f32[12288]
  %part = loop.view %pool[0] : f32[8]
  func.return
}

// -----

// It has one block, so a few calls at once need a few slots.
// CHECK: lib.allocate slots 4 : f32[262144]
func.func @run() attributes {interface = #nn.interface<dims [] inputs [] outputs []>} {
  %pool = loop.pool : f32[262144]
  %part = loop.view %pool[0] : f32[8]
  func.return
}
