// RUN: rosec-opt %s --split-input-file -p 'form-functions,form-state,form-image' | rosec-opt --split-input-file | filecheck %s

// Constants with recipes become fields, even equal ones. Any other stays in the code.
// CHECK:      lib.func private @run_layers({{.*}}%weights : !lib.object<weights>)
// CHECK-NEXT:   %a = lib.member %weights "gain_0"
// CHECK-NEXT:   %b = lib.member %weights "gain_1"
// CHECK-NEXT:   loop.constant [9] : i8[1]

// A microkernel loads what training decides, and keeps its sizes.
// CHECK-NEXT:   %[[SETTINGS:.*]] = lib.member %weights "sum_settings_2"
// CHECK-NEXT:   %[[FACTOR:.*]] = loop.load %[[SETTINGS]][0]
// CHECK:        loop.call <add [count 3, a_factor 1, {{.*}}]> %a, %b into %y set a_factor %[[FACTOR]] set b_factor

// CHECK:      lib.record @weights image "[[CODE:[0-9a-f]{32}]]" {
// CHECK-NEXT:   lib.field sum_settings_2 = [20, 30, 40, 5, -6, -100, 100] : i32[7]
// CHECK-NEXT:   lib.field gain_0 = [1, 2, 3, 3] : i8[4]
// CHECK-NEXT:   lib.field gain_1 = [1, 2, 3, 3] : i8[4]
func.func @run(%y: !loop.buffer<i8[3]>) attributes {interface = #nn.interface<dims [] inputs [] outputs ["y" i8[3]] retrainable>} {
  %a = loop.constant [1, 2, 3] : i8[3] from <trained : i8[3]> loc("gain")
  %b = loop.constant [1, 2, 3] : i8[3] from <trained : i8[3]> loc("gain")
  %final = loop.constant [9] : i8[1]
  loop.call <add [count 3, a_factor 20, b_factor 30, offset 40, shift 5, zero -6, low -100, high 100]> %a, %b into %y loc("sum")
  func.return
}

// -----

// Other values and names leave the fingerprint as it is.
// CHECK: lib.record @weights image "[[CODE]]"
func.func @run(%z: !loop.buffer<i8[3]>) attributes {interface = #nn.interface<dims [] inputs [] outputs ["z" i8[3]] retrainable>} {
  %c = loop.constant [4, 5, 6] : i8[3] from <trained : i8[3]> loc("left")
  %d = loop.constant [7, 8, 9] : i8[3] from <trained : i8[3]> loc("right")
  %final = loop.constant [9] : i8[1]
  loop.call <add [count 3, a_factor 2, b_factor 3, offset 4, shift 7, zero 0, low -128, high 127]> %c, %d into %z
  func.return
}

// -----

// A constant that stays in the code changes it.
// CHECK:     lib.record @weights image
// CHECK-NOT: [[CODE]]
// CHECK:     lib.field
func.func @run(%z: !loop.buffer<i8[3]>) attributes {interface = #nn.interface<dims [] inputs [] outputs ["z" i8[3]] retrainable>} {
  %c = loop.constant [4, 5, 6] : i8[3] from <trained : i8[3]>
  %d = loop.constant [7, 8, 9] : i8[3] from <trained : i8[3]>
  %final = loop.constant [10] : i8[1]
  loop.call <add [count 3, a_factor 2, b_factor 3, offset 4, shift 7, zero 0, low -128, high 127]> %c, %d into %z
  func.return
}

// -----

// A state takes its first values from the image, in its first run.
// CHECK-LABEL: @stateful_layers(
// CHECK:         %[[FIRST:.*]] = lib.member %weights "first_h_0_0"
// CHECK:         lib.member %state "is_started"
// CHECK:         loop.if
// CHECK:           loop.load %[[FIRST]][0]
// CHECK:         lib.field h_0 = [0, 0, 0, 0, 0, 0, 0, 0] : i8[8]
// CHECK:         lib.field first_h_0_0 = [-7, -7, -7, -7] : i8[4]
func.func @stateful() attributes {interface = #nn.interface<dims [] inputs [] outputs [] retrainable>} {
  %h = loop.variable [-7, -7, -7, -7, -7, -7, -7, -7] : i8[8] loc("h")
  func.return
}
