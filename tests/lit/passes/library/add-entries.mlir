// RUN: rosec-opt %s -p 'form-functions,add-entries' | filecheck %s
// RUN: rosec-opt %s -p 'form-functions,add-entries{parallel=true layout=reversed}' | filecheck %s --check-prefixes=CHECK,MORE

func.func @run(%x: !loop.buffer<f32[3*n]>, %y: !loop.buffer<f32[3*n]>) attributes {interface = #nn.interface<dims [n] inputs ["x" f32[n, 3]] outputs ["y" f32[n, 3]] batch n>} {
  func.return
}

// When the output is the input, the network reads a copy, of as many samples as the stack holds.
// CHECK-LABEL: lib.func private @run_staged(
// CHECK-NEXT:    %[[POOL:.*]] = lib.allocate stack : f32[8160]
// CHECK-NEXT:    %[[COPY:.*]] = loop.view %[[POOL]][0]
// CHECK-NEXT:    loop.for %chunk < floordiv(n + 2719, 2720) {
// CHECK-NEXT:      lib.call @copy_array([min(2720, n - 2720*%chunk)], %x[8160*%chunk], %[[COPY]])
// CHECK-NEXT:      lib.call @run_layers([min(2720, n - 2720*%chunk)], %[[COPY]], %y[8160*%chunk])

// A negative size is refused, an empty call is done at once, and a huge one is refused.
// CHECK-LABEL: lib.func private @run_checked(
// CHECK:         lib.exit_if {{.*}} ERROR_SIZE
// CHECK:         lib.exit_if {{.*}} OK
// CHECK:         lib.exit_if {{.*}} ERROR_SIZE
// Arrays that overlap must be the same one.
// CHECK:         lib.address %x
// CHECK:         lib.address %y
// CHECK:         loop.if
// CHECK:           lib.exit_if {{.*}} ERROR_OVERLAP
// CHECK-NEXT:      lib.call @run_staged([n], %x, %y)
// CHECK:         lib.call @run_layers([n], %x, %y)

// CHECK:       lib.func public @net_run(%n : !lib.size<n>, {{.*}}roles = ["C run"]
// CHECK-NEXT:    lib.call @run_checked([n], %x, %y)

// Fortran may pass the other kind of real, which is checked before it is narrowed.
// MORE-LABEL:  lib.func private @run_real64_staged(
// MORE:          lib.call @check_range(
// MORE:          lib.call @convert_to_float32(
// MORE-NEXT:     lib.call @run_layers(
// MORE:          lib.call @convert_to_float64(
// MORE:        lib.func private @run_real64_checked({{.*}}roles = ["run float64"]

// Each thread takes an equal share of the batch, and the last what is left.
// MORE:          lib.call @run_some([%thread*share], [min(n - %thread*share, share)], [n], %x, %y)
// MORE-LABEL:  lib.func private @run_parallel_checked(
// MORE:          lib.threads
// MORE:          lib.launch threads @run_share(
// MORE:        lib.func public @net_run_parallel(
