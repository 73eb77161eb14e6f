// RUN: rosec-opt %s -p add-self-test | filecheck %s

// The example has n = 2, an input, two outputs, and the slack of each.
builtin.module attributes {lib.name = "net", lib.example = [
  [#nn.array<[2] : i64[1]>, #nn.array<[0.125, 0.0] : f64[2]>],
  [#nn.array<[1.0, 2.0] : f32[2]>],
  [#nn.array<[3.0, 4.0] : f32[2]>, #nn.array<[1] : i64[1]>],
  [#nn.array<[0.5] : f32[]>, #nn.array<[false] : i1[]>]]} {
  lib.func public @net_run(%n : !lib.size<n>, %x : !loop.buffer<f32[n]>, %y : !loop.buffer<f32[n]> written, %label : !loop.buffer<i64[1]> written) -> i32 attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n]] outputs ["y" f32[n], "label" i64[1]]>, roles = ["C run"]} {
    %ok = scalar.constant 0 : i32
    lib.return %ok : i32
  }
}

// The example leaves the module's attributes, and becomes constants.
// CHECK:       builtin.module attributes {lib.name = "net"} {
// CHECK:       lib.constant @example_input_0 [1.0, 2.0] : f32[2]
// CHECK-NEXT:  lib.constant @example_output_0 [3.0, 4.0] : f32[2]
// CHECK-NEXT:  lib.constant @example_slack_0 [0.5] : f32[1]
// CHECK-NEXT:  lib.constant @example_output_1 [1] : i64[1]

// The test calls the export, as a user would.
// CHECK-LABEL: lib.func public @net_self_test() -> i32
// CHECK-NEXT:    %[[X:.*]] = lib.get @example_input_0
// CHECK-NEXT:    %y0, %y1 = lib.allocate heap : f32[2], i64[1]
// CHECK-NEXT:    %[[STATUS:.*]] = lib.call @net_run([2], %[[X]], %y0, %y1)
// CHECK-NEXT:    lib.check %[[STATUS]]

// A real's error is compared by its bits, so that NaN fails under fast-math too.
// CHECK:         scalar.constant 0.125 : f32
// CHECK:         %[[ERROR:.*]] = scalar.apply sub(
// CHECK-NEXT:    scalar.apply bitcast(%[[ERROR]]) : i32
// CHECK:         lib.exit_if {{.*}} ERROR_SELF_TEST

// An integer must be equal.
// CHECK:         loop.load %y1[0]
// CHECK:         scalar.apply eq(
// CHECK:         lib.exit_if {{.*}} ERROR_SELF_TEST
